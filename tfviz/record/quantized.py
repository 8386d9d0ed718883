"""The quantized values of a TFLite model, and where they are in the TOSA that was made of it."""

import numpy as np

from tfviz.ir import Module, Op, Value
from tfviz.ir.analysis.cost import is_product
from tfviz.record.tensor import Tensor

LSTM = "tfl.unidirectional_sequence_lstm"
LSTM_STATES = slice(18, 20)
"""The operands of an `LSTM` that hold its output state and its cell state."""


def tosa_values(source: Module, lowered: Module) -> dict[Value, Value]:
    """Returns, for each `tfl` op's result, the TOSA value with the same name, type and users, if any."""
    if source.entry is None or lowered.entry is None:
        return {}
    made = {op.origins: op.results for op in lowered.entry.terminator.block.ops if not op.is_constant}
    found = {}
    for op in source.entry.terminator.block.ops:
        if (
            op.dialect == "tfl"
            and not op.is_constant
            and len(op.origins) == len(made.get(op.origins, ())) == 1
        ):
            old, new = op.results[0], made[op.origins][0]
            if _users(old) == _users(new) - {lowered.entry.origins} and _is_stored_as(old, new):
                found[old] = new
    return found


def calibrated_range(value: Value) -> tuple[float, float]:
    """Returns the range of floats that the levels of a quantized value span."""
    assert value.tensor is not None and value.quantization is not None
    levels, own = np.iinfo(str(value.tensor.stored.dtype)), value.quantization
    scale, zero_point = own.scales[0], own.zero_points[0]
    return scale * (levels.min - zero_point), scale * (levels.max - zero_point)


def quantized(values: np.ndarray, scale: float, zero_point: int, dtype: str) -> np.ndarray:
    """Returns the nearest levels to the float `values`. As in TFLite, a tie goes away from zero."""
    steps, levels = values.astype(np.float32) / np.float32(scale), np.iinfo(dtype)
    rounded = np.trunc(steps + np.copysign(np.float32(0.5), steps))
    return np.asarray(np.clip(rounded + zero_point, levels.min, levels.max), dtype)


def dequantized(values: np.ndarray, tensor: Tensor) -> np.ndarray:
    """Returns the floats that the `values` of `tensor` stand for. A plain tensor's stay as they are."""
    if tensor.scale is None:
        return values
    return np.asarray((values.astype(np.float32) - (tensor.zero_point or 0)) * np.float32(tensor.scale))


def has_quantized_values(module: Module) -> bool:
    """Returns whether any op of `module` gives a value of a quantized type."""
    return any(x.quantization for op in module.ops for x in op.results)


def is_hybrid(op: Op) -> bool:
    """Returns whether `op` has quantized weights and float values, as after dynamic quantization."""
    is_tflite_product = op.dialect == "tfl" and (is_product(op) or is_recurrent(op))
    return is_tflite_product and op.results[0].is_float and any(x.quantization for x in op.operands)


def is_recurrent(op: Op) -> bool:
    """Returns whether `op` is a fused recurrent layer, which keeps a state from one call to the next."""
    return op.dialect == "tfl" and op.name.endswith(("lstm", "rnn", "svdf"))


def _users(value: Value) -> set[tuple[str, ...]]:
    return {op.origins for op in value.users if not op.is_structure}


def _is_stored_as(old: Value, new: Value) -> bool:
    if old.tensor is None or new.tensor is None or not new.tensor.is_static:
        return False
    sizes = zip(old.shape or (), new.sizes, strict=False)
    # The converter computes with signed integers, and moves an unsigned one's zero point. A repair narrows.
    stored = old.tensor.stored.element
    is_typed = stored.removeprefix("u") == new.element or (stored, new.element) == ("i64", "i32")
    return is_typed and old.tensor.rank == new.tensor.rank and all(a in (None, b) for a, b in sizes)
