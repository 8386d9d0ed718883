"""The record of a check: what ran, on which inputs, and how far the values differ."""

from dataclasses import dataclass, field
from typing import Literal

from tfviz.record.tensor import Tensor
from tfviz.wording import counted


@dataclass(frozen=True)
class OutputCheck:
    name: str
    matches: bool
    max_error: float | None
    """The largest absolute difference; None where there is no number, as for NaN or a wrong shape."""
    tolerance: float
    problem: str = ""
    counts_steps: bool = False
    """Whether `max_error` and `tolerance` count the steps of a quantized value."""
    is_amplified: bool = False
    """Whether it is outside the tolerance, but only by rounding that the model amplifies."""
    differing_share: float | None = None
    """For such an output of a `.tflite` model, the share of its values that are not TFLite's."""

    def spell(self, error: float) -> str:
        """Returns an error or a tolerance of this output as text, with its unit."""
        return counted(round(error), "step") if self.counts_steps else f"{error:.2g}"


@dataclass(frozen=True)
class OpCheck:
    """How far the lowered module's value is from that of one op of the source."""

    op: str
    origin: str
    error: float | None
    """The largest error, as a share of the values' size. None if only one side has NaN or an infinity."""
    matches: bool
    """False where it is off by more than the tolerance, in a check that is a mismatch."""


@dataclass(frozen=True)
class RunnerUsed:
    """A program that ran a module in a check."""

    name: str
    title: str
    """Its full name with its version, as messages have it."""
    versions: dict[str, str] = field(default_factory=dict)
    """The version of each Python package that it comes from."""


@dataclass(frozen=True)
class InputSet:
    """One set of inputs of a check, without the values."""

    kind: str
    """`ordinary`, or what is special about the drawn values, such as `large numbers`."""
    tensors: tuple[Tensor, ...]


@dataclass(frozen=True)
class Unexercised:
    """An op of the source, or one of its branches, in which no set of inputs could have shown a fault."""

    op: str
    origin: str
    branch: int | None = None
    """The index of the branch. The true branch is 0, and a loop's body is 1."""


@dataclass(frozen=True)
class FunctionCheck:
    """What a check ran and compared for one public function. None means that the reference cannot tell."""

    symbol: str = ""
    """Empty for the entry function."""
    given: tuple[str, ...] = ()
    """The names of the user's own inputs, which are the same in every set."""
    input_sets: tuple[InputSet, ...] = ()
    inner_compared: int = 0
    """How many of the values inside the source were compared."""
    inner_total: int | None = None
    is_amplified: bool = False
    """Whether an output is outside the tolerance, but only by rounding that the model amplifies."""
    nan_outputs: int = 0
    """How many output values of the source are NaN on the first set."""
    untaken_branches: tuple[Unexercised, ...] | None = None
    idle_ops: tuple[Unexercised, ...] | None = None
    """The compared ops that gave only zeros or NaN."""
    has_state: bool = False
    """Whether the model keeps state, so that the sets of inputs were run as successive calls."""
    largest_op_steps: float | None = None
    """For a quantized model, the most steps by which an op is off on the reference's own operands."""


@dataclass(frozen=True)
class Check:
    """The comparison of the lowered module's values with the source's."""

    outcome: Literal["match", "mismatch", "not run"] = "not run"
    max_error: float | None = None
    reason: str = "No check was asked for."
    """Why it did not run, or what differs. Empty for a match."""
    method: str = ""
    """What ran, with which weights, on which inputs: the fields from `runner` on, in English."""
    outputs: tuple[OutputCheck, ...] = ()
    is_overrun: bool = False
    """Whether the check did not run for lack of time or memory."""
    ops: tuple[OpCheck, ...] = ()
    """The error of each compared op, in the order of execution."""
    steps: dict[int, bool] = field(default_factory=dict)
    """For each step whose module was run, by its index: whether it matches."""
    arguments: dict[str, int | float | str] = field(default_factory=dict)
    """What the user gave: `seed`, `on` and `tolerance`, and as `inputs` the number of their own."""
    runner: RunnerUsed | None = None
    """What ran the lowered module. None if the check did not run, or if an earlier release saved it."""
    reference: RunnerUsed | None = None
    """What ran the source."""
    own_tensorflow: str = ""
    """For a live model, the version of the user's own TensorFlow, if that ran the first set of inputs too."""
    weights: Literal["real", "random", "none"] | None = None
    """`random` if the source lacks its weights, and `none` if no weight of it has a stand-in."""
    seed: int | None = None
    tolerance: float | None = None
    """The user's own, if they gave one."""
    functions: tuple[FunctionCheck, ...] = ()
    """The entry function, and then the other public ones."""
    counts_steps: bool = False
    """Whether the errors of quantized values count quantization steps."""
    hybrid_share: float | None = None
    """The share of its largest value that a dynamically quantized op may be off by, if the source has one."""
    is_unchanged: bool = False
    """Whether no pass changed the module, so that it was compared only with itself."""
    unchecked_steps: tuple[str, ...] = ()
    """The steps that the source went through too, because the reference cannot read it without them."""
