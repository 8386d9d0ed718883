"""The types that all formats share: validation results, backend descriptions and file writers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Literal

from tfviz.ir import Op, Value
from tfviz.ir.constants import blobs

Writer = Callable[[str, Path | None], Iterable[bytes]]
"""A function from a module's text and the folder of its blobs to the bytes of a file, in pieces."""


class Means(IntEnum):
    """What a validation may use. Opening a log neither installs the engine nor starts TensorFlow."""

    NONE = 0
    PROGRAMS = 1
    """Arm's programs, from an engine that is installed."""
    TENSORFLOW = 2


Rejecter = Literal["validator", "backend"]


@dataclass(frozen=True)
class Rejection:
    """An op that the format's validator or a described backend does not take."""

    op: int
    """The op's `Op.index` in the module."""
    reason: str
    is_unsettled: bool = False
    """Whether the format allows the op, but its runner cannot infer the op's static shape."""
    needs: tuple[str, ...] = ()
    """All that a backend must gain to take the op: the op itself, such as `tosa.erf`, or `dtype int32`,
    `rank 5`, `extension controlflow` or `form of tosa.erf`. Empty for a validator's rejection."""
    owner: Rejecter = "validator"


@dataclass(frozen=True)
class Estimate:
    """What an NPU's compiler says that a model needs."""

    compiler: str
    """Its name and version."""
    system: str
    """The system and the use of its memories that the compiler assumed."""
    sram_bytes: int
    flash_bytes: int
    dram_bytes: int
    cycles: int
    """For one call."""


@dataclass(frozen=True)
class Validation:
    """What the format's validator, and a backend if there is one, say of a module."""

    validator: str
    """The name of the validator, and the rules that it applied."""
    rejections: tuple[Rejection, ...] = ()
    """The refused ops of the target's dialects. Ops of other dialects are illegal anyway."""
    profiles: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()
    """The TOSA extensions that an accepted module needs, as `profiles` has its profiles."""
    estimate: Estimate | None = None
    """Only for an NPU that takes the whole module, and only with the real weights."""

    def by(self, owner: Rejecter) -> tuple[Rejection, ...]:
        """Returns the rejections of `owner` alone."""
        return tuple(rejection for rejection in self.rejections if rejection.owner == owner)


@dataclass(frozen=True)
class Description:
    """A backend's limits, with ops and types in MLIR's spelling. None sets no limit."""

    name: str
    base: str
    ops: tuple[str, ...] | None = None
    without: tuple[str, ...] = ()
    dtypes: tuple[str, ...] | None = None
    max_rank: int | None = None
    profiles: tuple[str, ...] | None = None
    extensions: tuple[str, ...] | None = None
    level: str | None = None
    has_rule: bool = False
    """Whether the backend also has a `rule` function, which is not saved."""
    file: str = ""
    """The path that it was read from."""
    accelerator: str = ""
    """Vela's name for an Ethos-U NPU. That compiler then says which ops the backend takes."""


def returned_inputs(function: Op) -> list[Value]:
    """Returns the tensors that a function takes and gives back as they are."""
    return [value for value in function.terminator.operands if value.tensor and value in function.arguments]


def write_text(text: str, folder: Path | None) -> Iterable[bytes]:
    return (piece.encode() for piece in (blobs.expand(text, folder) if folder else [text]))
