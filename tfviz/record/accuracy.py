"""The record of how far a quantized model is from the float model."""

import math
from dataclasses import dataclass

from tfviz.wording import share


@dataclass(frozen=True)
class LayerLoss:
    """How far one op of a quantized model is from the float model. An error may have no number."""

    origin: str
    op: str
    error: float | None
    """The op's own error, on the float model's operands."""
    error_so_far: float | None
    """The error of its result when the whole quantized model runs."""
    dtype: str
    fused: tuple[str, ...] = ()
    """The other source nodes that went into the op."""

    @property
    def is_float(self) -> bool:
        return self.dtype == "float32"

    @property
    def size(self) -> float:
        """The op's own error, which is infinite where it has no number."""
        return math.inf if self.error is None else self.error


@dataclass(frozen=True)
class OutputLoss:
    name: str
    error: float | None
    agreement: float | None = None
    """The share of the samples with the same top class, for an output with one row of scores each."""
    is_softmax: bool = False
    is_whole: bool = False
    """Whether it holds classes, counts or flags. `error` is then the share of its values that differ."""

    def __str__(self) -> str:
        if self.is_whole:
            return f"differs in {share(self.error)} of its values"
        classes = "" if self.agreement is None else f" (its top class agrees for {share(self.agreement)})"
        return f"is off by {share(self.error)}{classes}"


@dataclass(frozen=True)
class Accuracy:
    """How far a quantized model is from the float one. Errors are shares of the values' root mean square."""

    dtype: str
    calibrated_on: int
    measured_on: int
    is_held_out: bool
    """Whether the samples that were measured had no part in calibration."""
    layers_measured_on: int
    outputs: tuple[OutputLoss, ...]
    layers: tuple[LayerLoss, ...]
    """In the order of execution."""

    @property
    def error(self) -> float | None:
        """The largest error of an output."""
        errors = [output.error for output in self.outputs if output.error is not None]
        return max(errors, default=0.0) if len(errors) == len(self.outputs) else None

    @property
    def worst_first(self) -> list[LayerLoss]:
        return sorted(self.layers, key=lambda layer: -layer.size)
