"""The user's own inputs for a check, checked against the model's signature."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfviz.errors import InputError, unknown
from tfviz.record.quantized import quantized
from tfviz.record.tensor import Tensor
from tfviz.sources.preparing.standins import is_float

Feed = dict[str, np.ndarray]


def given_inputs(inputs: Any, declared: Sequence[Tensor]) -> Feed:
    """Returns `inputs` by name, in the `declared` types. They are a dict of some or all, or a list of all.

    Floats for a quantized input are rounded to its levels.
    """
    by_name = {tensor.name: tensor for tensor in declared}
    return {name: _fitted(value, by_name[name]) for name, value in _by_name(inputs, declared).items()}


def has_floats_for_levels(inputs: Any, declared: Sequence[Tensor]) -> bool:
    """Returns whether `inputs`, which `given_inputs` has accepted, has floats for a quantized input."""
    given = _by_name(inputs, declared)
    return any(
        tensor.scale is not None and is_float(_as_array(given[tensor.name]).dtype)
        for tensor in declared
        if tensor.name in given
    )


def _by_name(inputs: Any, declared: Sequence[Tensor]) -> Mapping[str, Any]:
    by_name = {tensor.name: tensor for tensor in declared}
    if not isinstance(inputs, Mapping):
        values = inputs if _lists_each_input(inputs, declared) else [inputs]
        if len(values) != len(declared):
            raise InputError(
                f"The model has {len(declared)} inputs, but {len(values)} were given. "
                f"Pass a dict with any of these keys: {', '.join(by_name)}."
            )
        inputs = dict(zip(by_name, values, strict=True))
    for name in inputs:
        if name not in by_name:
            raise unknown("input", str(name), by_name)
    return inputs


def _lists_each_input(inputs: Any, declared: Sequence[Tensor]) -> bool:
    if not isinstance(inputs, list | tuple):
        return False
    if len(declared) != 1:
        return True
    # A nested list is the single input itself, unless it is one level too deep for that.
    return len(inputs) == 1 and np.ndim(np.array(inputs[0], object)) == len(declared[0].shape or ())


def _as_array(value: Any) -> np.ndarray:
    try:
        return np.asarray(value.numpy() if hasattr(value, "numpy") else value)
    except ValueError:
        return np.asarray(None)


def _fitted(value: Any, tensor: Tensor) -> np.ndarray:
    array = _as_array(value)
    if array.dtype.kind in "OSU":
        raise InputError(f"Input {tensor.name!r} is not an array of numbers. Pass one that fits {tensor}.")
    if tensor.shape is not None and (
        array.ndim != len(tensor.shape)
        or any(size not in (None, found) for size, found in zip(tensor.shape, array.shape, strict=True))
    ):
        raise InputError(
            f"Input {tensor.name!r} has shape {array.shape}, but the model was lowered for {tensor}. "
            "Pass that shape, or lower the model again with this one."
        )
    if tensor.scale is not None and is_float(array.dtype):
        if np.isnan(array).any():
            raise InputError(f"Input {tensor.name!r} holds NaN, which {tensor.dtype} cannot. Replace it.")
        return quantized(array, tensor.scale, tensor.zero_point or 0, tensor.dtype)
    with np.errstate(all="ignore"):
        converted = array.astype(tensor.dtype)
    if converted.dtype.kind in "biu" and not np.array_equal(converted, array):
        raise InputError(
            f"Input {tensor.name!r} holds values that are not {tensor.dtype}. Convert them first."
        )
    return converted
