"""Reads a shape operand as the sizes that it was computed from."""

from functools import partial, reduce

import numpy as np

from tfviz.ir import Op, Value
from tfviz.repairs.builder import Decline
from tfviz.repairs.rules.open_sizes.sizes import Size, Sizes

_LONGEST_SHAPE = 32
_ARITHMETIC = {
    "AddV2": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Maximum": "maximum",
    "Minimum": "minimum",
}
_REDUCTIONS = {"Prod": "multiply", "Sum": "add", "Max": "maximum", "Min": "minimum"}
_UNCHANGING = ("Identity", "Cast", "Reshape", "ExpandDims", "Squeeze", "StopGradient")
_OTHERS = ("FloorDiv", "Neg", "Pack", "ConcatV2", "Unpack", "GatherV2", "StridedSlice", "Slice")


def known(sizes: Sizes, x: Value, what: str) -> list[Size]:
    if (found := traced(sizes, x)) is None:
        raise Decline(f"its {what} depends on more than the sizes of the inputs")
    return found


def traced(sizes: Sizes, x: Value) -> list[Size] | None:
    """The elements of a scalar or a short vector, where they follow from sizes and whole numbers alone."""
    op, type = x.producer, x.tensor
    if (
        op is None
        or type is None
        or not type.is_static
        or len(type.sizes) > 1
        or type.element_count > _LONGEST_SHAPE
    ):
        return None
    if (values := sizes.build.constant(x)) is not None:
        is_whole = values.dtype.kind in "iuf" and bool((values % 1 == 0).all())
        return (
            np.clip(values.astype(float), -(2**31), 2**31 - 1).astype(int).ravel().tolist()
            if is_whole
            else None
        )
    name = op.name.removeprefix("tf.")
    if name in ("Shape", "Size") and op.operands[0].tensor and op.operands[0].tensor.shape is not None:
        return sizes.of(op.operands[0]) if name == "Shape" else [sizes.product(sizes.of(op.operands[0]))]
    # A narrower type might round or wrap a size.
    if name not in (*_ARITHMETIC, *_REDUCTIONS, *_UNCHANGING, *_OTHERS) or type.element not in (
        "i32",
        "i64",
        "f32",
        "f64",
    ):
        return None
    operands = [found for one in op.operands if (found := traced(sizes, one)) is not None]
    return _computed(sizes, name, x, operands) if len(operands) == len(op.operands) else None


def _computed(sizes: Sizes, name: str, x: Value, operands: list[list[Size]]) -> list[Size] | None:
    first, *others = operands
    if name in _ARITHMETIC or name == "FloorDiv":
        if name == "FloorDiv" and (0 in others[0] or not all(map(sizes.is_count, (*first, *others[0])))):
            return None
        sides = (one * max(map(len, operands)) if len(one) == 1 else one for one in operands)
        return [sizes.apply(_ARITHMETIC.get(name, "divide"), *pair) for pair in zip(*sides, strict=False)]
    if name in ("Pack", "ConcatV2"):
        return [size for one in operands[: -1 if name == "ConcatV2" else None] for size in one]
    if name in ("Neg", "Unpack"):
        return [sizes.apply("subtract", 0, size) for size in first] if name == "Neg" else [first[x.position]]
    numbers = [[size for size in one if isinstance(size, int)] for one in others]
    if name in _UNCHANGING:
        return first
    if numbers != others or x.producer is None:
        return None
    if name in _REDUCTIONS:
        return [reduce(partial(sizes.apply, _REDUCTIONS[name]), first)] if numbers[0] and first else None
    if name == "GatherV2":
        return [first[at] for at in numbers[0]] if all(0 <= at < len(first) for at in numbers[0]) else None
    return first[numbers[0][0] :][: x.sizes[0]] if name == "Slice" else _sliced(x.producer, first, numbers)


def _sliced(op: Op, elements: list[Size], numbers: list[list[int]]) -> list[Size] | None:
    if len(numbers[0]) != 1 or op.attribute("ellipsis_mask") or op.attribute("new_axis_mask"):
        return None
    [begin], [end], [step] = numbers
    if op.attribute("shrink_axis_mask"):
        return [elements[begin]]
    return elements[
        None if op.attribute("begin_mask") else begin : None if op.attribute("end_mask") else end : step
    ]
