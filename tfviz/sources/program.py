"""The one type that every source becomes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tfviz.ir import Module, Op
from tfviz.ir.types import Shape
from tfviz.record.tensor import Tensor
from tfviz.targets.formats.model import Rejection

OWN_TENSORFLOW = "your tensorflow"


@dataclass(frozen=True)
class Tokens:
    """How a tokenizer ends and pads a text."""

    mask: str
    """The name of the input that marks which tokens are not padding."""
    end: int | None
    padding: int | None


@dataclass(frozen=True)
class Domain:
    """The values that an input can take."""

    values: Literal["normal", "uniform", "integers", "mask", "padding mask", "positions", "first"]
    low: int | float = 0
    high: tuple[int | float, ...] = (1,)
    """The exclusive upper bound: one number, or one for each position on the last axis."""
    is_sorted: bool = False
    last_sizes: tuple[int, ...] = ()
    """The sizes to use for the last axes, if the input leaves them unknown."""
    text: Tokens | None = None
    shape: Shape | None = field(default=None, compare=False)
    """The shape that the graph needs, if that is more precise than the input's declared shape."""
    range: tuple[int, int] | None = None
    """The lowest and the highest value that the model's documentation and config allow."""
    is_guess: bool = False
    """Whether the values are only a safe choice, so that the graph may accept others too."""


FileEdit = Literal["dense", "int8", "sizes", "int32"]
"""A change to a source's own file: sparse weights in full, `int4` weights in 8 bits, shapes worked out, or
`int64` in 32 bits."""


@dataclass(frozen=True)
class Converter:
    """A program that takes a source's own file to a target's dialect, in one step."""

    name: str
    convert: Callable[[str, Sequence[Op], Path | None], str]
    """Converts the source's module, repaired or not, and leaves the given ops of it as they are. The weights
    go into the given folder, or else are elided. It raises `PassFailure`."""
    edit: Callable[[str, FileEdit], tuple[str, int]]
    """Edits the file behind a module in which no op is replaced yet. It returns the new module and the
    number of ops that changed, and raises `InputError` with the reason if it cannot."""
    opaque_ops: Callable[[Module], tuple[Rejection, ...]]
    """Returns the ops of its result that a validator accepts, though nothing says what they compute."""


@dataclass(frozen=True)
class Program:
    """A source as MLIR text with stand-in weights, and what is needed to get its real weights."""

    name: str
    """The name to show: the Hub id, the path, or the name of a live object."""
    kind: str
    """Such as `transformers`, `keras`, `function`, `saved-model`, `graphdef`, `mlir` or `tflite`."""
    ir: str
    """The module as TensorFlow printed it, with locations."""
    inputs: tuple[Tensor, ...]
    """The arguments of the entry function, in order."""
    outputs: tuple[Tensor, ...]
    weights: Literal["real", "missing", "none"] = "none"
    """`real`: `ir` has stand-ins, and the source has the values. `missing`: `ir` has stand-ins, and
    the source has no values. `none`: `ir` has no stand-ins, so it is the whole model."""
    weight_bytes: int = 0
    """The total size of the weights that the stand-ins replace."""
    stand_ins: tuple[float, ...] = ()
    """The values that the stand-ins repeat."""
    variable_arguments: tuple[str, ...] = ()
    """The names, among `inputs`, of the variables that had no value and became arguments."""
    variables: tuple[str, ...] = ()
    """The nodes of `ir` that are constants now, and were variables or were computed from some."""
    notes: tuple[str, ...] = ()
    """What the import decided for the user, such as the shapes that it chose."""
    parseable: bool = True
    """False for IR that can be viewed but that TensorFlow cannot read, such as TOSA."""
    domains: dict[str, Domain] = field(default_factory=dict)
    """The allowed values of those inputs for which the source knows more than the IR shows."""
    revision: str | None = None
    """The commit of a model from the Hub."""
    traced_with: dict[str, str] = field(default_factory=dict)
    """For a live model, the versions of the user's libraries, under names such as `your tensorflow`."""
