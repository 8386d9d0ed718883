"""What the repairs of a `.tflite` file may ask of the lowering around them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from tfviz.sources.program import FileEdit
from tfviz.targets.formats.model import Rejecter


@dataclass(frozen=True)
class LoweredAlone:
    """A small `tf` module after the target's passes and all repairs."""

    text: str = ""
    """Valid TOSA, or "" if there is an `obstacle`."""
    obstacle: str = ""
    suits_backend: bool = False


@dataclass(frozen=True)
class ConverterRoute:
    edit: Callable[[str, FileEdit], tuple[str, int]]
    """The same as `Converter.edit`."""
    troubles: Callable[[str], Mapping[str, Rejecter]]
    """Tries the converter on a `tfl` module. It returns the origin of each op that fails, is left or lowers
    to something refused, mapped to "backend" if only the backend refuses it."""
    lower: Callable[[str], LoweredAlone]
    asked: tuple[object, ...]
    """The repairs that the user named."""
    source: str
    """The `tfl` module that the converter was given. Before it has run, the latest one."""
