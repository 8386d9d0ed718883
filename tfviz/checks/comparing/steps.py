"""Decides whether one value of a `.tflite` model agrees with TFLite's. A quantized one counts steps."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from tfviz.checks.comparing.arrays import Difference, difference, verdict
from tfviz.checks.comparing.exact import exact_levels
from tfviz.ir import Op, Value
from tfviz.ir.analysis.flow import LOOPS
from tfviz.ir.editing.isolation import called
from tfviz.record.check import OutputCheck
from tfviz.record.quantized import is_hybrid, is_recurrent
from tfviz.repairs.analysis.tflite import view_of

SHARE_OF_HYBRID = 0.03
"""TFLite rounds the input of a dynamically quantized op to 8 bits as it runs, and TOSA does not."""
# By the bits of a value. TFLite and TOSA round in different ways, and have other tables for 16-bit functions.
_ALLOWED_STEPS = {8: 1, 16: 16}
# A recurrent op feeds its own rounding back at each of its steps.
_RECURRENT_FACTOR = 4
# Near zero, TOSA bounds the absolute error of these functions, and of the ops that may hold them.
_ABSOLUTE = (
    *(f"tfl.{name}" for name in ("tanh", "elu", "gelu", "log", "log_softmax", "sin", "cos", "while")),
    *("tfl.unidirectional_sequence_lstm", "tf.If"),
)
_ABSOLUTE_ERROR = 1e-6
_QUOTIENTS = ("tfl.div", "tfl.mean", "tfl.sqrt")
# Few quotients of this size are whole by chance.
_LARGEST_WHOLE = 2**10
_LARGEST = np.finfo(np.float32).max
_MOST_RELATIVE_ERROR = 1e9


@dataclass(frozen=True)
class StepRules:
    """The rules for the values of one call."""

    tolerance: float | None
    compared: Collection[Value]
    """The values that TFLite gives to the ops after them."""
    operands: Mapping[Value, np.ndarray] = field(default_factory=dict)
    """TFLite's inputs and inner values, if each op ran on those. Otherwise empty."""

    def compare(
        self, name: str, value: Value, actual: np.ndarray, expected: np.ndarray
    ) -> tuple[OutputCheck, float]:
        """Returns the verdict on one value, and its largest error as a share of the values' size."""
        if actual.shape != expected.shape:
            return OutputCheck(name, False, None, 0.0, f"has shape {actual.shape}, not {expected.shape}"), 1.0
        if expected.dtype == np.uint8:
            # A TOSA module gives signless bits.
            actual = actual.astype(np.uint8)
        steps = self._in_steps(value, actual, expected)
        found = steps or self._of_numbers(value, actual, expected)
        check = replace(verdict(name, actual, expected, found), counts_steps=steps is not None)
        return check, min(found.relative, _MOST_RELATIVE_ERROR)

    def _in_steps(self, value: Value, actual: np.ndarray, expected: np.ndarray) -> Difference | None:
        op = value.producer
        stored = op.operands[0] if op and op.name == "tfl.dequantize" else value
        levels = stored.quantization
        if (
            not levels
            or len(levels.scales) > 1
            or (bits := int(levels.storage.lstrip("ui"))) not in _ALLOWED_STEPS
        ):
            return None
        errors = np.abs(actual.astype(float) - expected.astype(float))
        steps = errors if stored is value else np.round(errors / levels.scales[0], 2)
        usual = _ALLOWED_STEPS[bits] * (
            _RECURRENT_FACTOR if any(map(is_recurrent, self.behind(value))) else 1
        )
        allowed = np.full(steps.shape, float(usual if self.tolerance is None else self.tolerance))
        is_open = stored is value and self.operands and self.tolerance is None and (steps > allowed).any()
        if op and is_open and (exact := exact_levels(op, self.operands, expected.shape)) is not None:
            # Some of TFLite's kernels are rough, and a module that is no further from the truth is right.
            is_near = np.abs(actual - exact) <= np.maximum(np.abs(expected - exact), usual)
            allowed = np.where(is_near, np.maximum(steps, allowed), allowed)
        return Difference(steps, allowed, float(steps.max(initial=0)) / 2**bits)

    def _of_numbers(self, value: Value, actual: np.ndarray, expected: np.ndarray) -> Difference:
        if expected.dtype == np.float32:
            # TFLite's arithmetic gives the largest float in place of infinity.
            actual, expected = (np.clip(array, -_LARGEST, _LARGEST) for array in (actual, expected))
        found, op = difference(actual, expected, self.tolerance), value.producer
        if self.tolerance is not None or not value.is_float or op is None:
            return found
        behind = self.behind(value)
        inside = (
            inner
            for function in called(op.module, (x for y in behind for x in y.walk()))
            for inner in function.walk()
        )
        if any(map(is_hybrid, (*behind, *inside))):
            repeats = any(is_recurrent(other) or other.name in LOOPS for other in behind)
            share = SHARE_OF_HYBRID * (_RECURRENT_FACTOR if repeats else 1)
            return replace(found, allowed=found.allowed + share * np.abs(expected).max(initial=0))
        if any(other.name in _ABSOLUTE for other in behind):
            return replace(found, allowed=found.allowed + _ABSOLUTE_ERROR)
        if self.operands and op.name in _QUOTIENTS and view_of(op.module).is_decisive(value):
            # The op after it runs on TFLite's value, and so would hide a quotient just below a whole number.
            is_whole = (expected % 1 == 0) & (np.abs(expected) > 0) & (np.abs(expected) < _LARGEST_WHOLE)
            return replace(found, allowed=np.where(is_whole, 0, found.allowed))
        return found

    def behind(self, value: Value) -> list[Op]:
        """Returns the ops between `value` and the nearest values that TFLite gives."""
        ops = [value.producer] if value.producer else []
        for op in ops:
            ops += [
                x.producer
                for x in op.operands
                if x.producer and x not in self.compared and x.producer not in ops
            ]
        return ops
