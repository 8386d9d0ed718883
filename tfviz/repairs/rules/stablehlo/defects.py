"""The forms that `tf-legalize-hlo` raises to wrong values, and the repairs that take them before it can."""

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.stablehlo import Window, layouts, numbers, reduced_operands
from tfviz.repairs.definition import defect
from tfviz.repairs.rules.stablehlo import elementwise, indexing, layout, products, reductions, windows
from tfviz.repairs.rules.stablehlo.elementwise import bits_of, may_be_undefined, spread_constant, unspread
from tfviz.repairs.rules.stablehlo.formulas import reduction_of
from tfviz.repairs.rules.stablehlo.stages import before_raising
from tfviz.targets.legalizers import RAISER

_SHIFTS = "shift_left shift_right_arithmetic shift_right_logical"
_NOT_FOR_BOOLEANS = ("add", "multiply", "maximum", "minimum", "compare")


def _is_within(x: Value, lowest: float, highest: float | list[int]) -> bool:
    """Whether `x` is a constant, or is clamped by constants, in that range."""
    clamp = unspread(x).producer
    ends = clamp.operands[::2] if clamp and clamp.name == "stablehlo.clamp" else [x]
    known = [spread_constant(end) for end in ends]
    return all(end is not None and bool(((end >= lowest) & (end <= np.min(highest))).all()) for end in known)


@defect(RAISER, "clamp", "clamp by tensors")
def crossed_bounds(op: Op) -> bool:
    """Where the lower bound is above the upper one, it gives the lower, and StableHLO the upper."""
    low, high = map(spread_constant, op.operands[::2])
    return low is None or high is None or not low.size or not high.size or bool(low.max() > high.min())


@defect(RAISER, _SHIFTS, "shift_right_logical int32 by 3", "shift_right_arithmetic uint8 by 3")
def shift_by_type(op: Op) -> bool:
    """A shift to the right fills in the sign if the type is signed, whichever kind of shift it is."""
    return op.name.endswith("arithmetic" if op.results[0].element.startswith("u") else "logical")


@defect(RAISER, _SHIFTS, "shift_left int32 by any amount")
def long_shift(op: Op) -> bool:
    """A shift by a negative amount, or by the type's width or more, does not shift all bits out."""
    return not _is_within(op.operands[1], 0, bits_of(op.results[0]) - 1)


@defect(RAISER, "power", "power int32 to any power")
def negative_exponent(op: Op) -> bool:
    """An integer has no result for a negative exponent."""
    return op.results[0].element.startswith("i") and not _is_within(op.operands[1], 0, np.inf)


@defect(RAISER, "divide remainder", "divide int32 at the limits", is_edge_case=True)
def division_by_zero(op: Op) -> bool:
    """An integer divided by 0, or the lowest one by -1, has no result, where XLA gives one."""
    return op.results[0].element.startswith(("i", "u")) and may_be_undefined(op.operands[1])


@defect(RAISER, "convert", "convert float32 to int32 at the limits", is_edge_case=True)
def unsaturated_cast(op: Op) -> bool:
    """A float that does not fit the integer type has no defined result, where XLA gives the nearest end."""
    return op.operands[0].is_float and op.results[0].element in elementwise.SATURATED


def _trips_elementwise(op: Op) -> bool:
    name, element = op.name.removeprefix("stablehlo."), op.operands[0].element
    is_unsigned_shift = name in _SHIFTS.split() and element.startswith("u")
    return name == "popcnt" or is_unsigned_shift or (name in _NOT_FOR_BOOLEANS and element == "i1")


_ARITHMETIC = (
    crossed_bounds,
    shift_by_type,
    long_shift,
    negative_exponent,
    division_by_zero,
    unsaturated_cast,
)
early_elementwise = before_raising(elementwise.raise_elementwise, *_ARITHMETIC, trips=_trips_elementwise)


@defect(RAISER, "broadcast_in_dim", "broadcast_in_dim float32[3, 3] on [1, 0]")
def reordering_broadcast(op: Op) -> bool:
    """A broadcast that also reorders its axes is taken for a reshape."""
    axes = [
        axis for axis, size in zip(numbers(op, "dims"), op.operands[0].shape or (), strict=True) if size != 1
    ]
    return axes != sorted(axes)


def _trips_layout(op: Op) -> bool:
    is_iota = op.name == "stablehlo.iota" and op.results[0].element not in ("i32", "i64", "f32")
    has_empty = any(0 in x.sizes for x in (*op.operands, *op.results))
    return is_iota or op.name == "stablehlo.broadcast" or has_empty


early_layout = before_raising(layout.raise_layout, reordering_broadcast, trips=_trips_layout)
early_dynamic_slice = before_raising(
    layout.raise_dynamic_slice, trips=lambda op: op.operands[-1].element != "i32" or not op.results[0].sizes
)


@defect(RAISER, "gather", "gather of rows, anywhere")
def unclamped_index(op: Op) -> bool:
    """An index that is out of range has no result, where StableHLO takes the nearest one that is in range."""
    if not all(x.tensor and x.tensor.is_static for x in op.operands):
        return False
    found, known = indexing.Indexing.of(op), op.operands[1].constant
    if known is None:
        return _depends_on_inputs(op.operands[1]) and not _is_within(op.operands[1], 0, found.highest)
    starts = np.moveaxis(known, found.vector_axis, -1) if found.vector_axis < known.ndim else known[..., None]
    return bool(((starts < 0) | (starts > found.highest)).any())


def _depends_on_inputs(x: Value) -> bool:
    waiting, seen = [x], {x}
    for value in waiting:
        if value.producer is None:
            return True
        waiting += (new := [operand for operand in value.producer.operands if operand not in seen])
        seen.update(new)
    return False


# Indices that are computed from constants may be out of range too, so the repair takes every gather.
early_gather = before_raising(indexing.raise_gather, unclamped_index, trips=lambda _: True)


@defect(RAISER, "convolution", "convolution reversed")
def unreversed_kernel(op: Op) -> bool:
    """The reversal of the window is ignored."""
    window = Window.of(op)
    return any(
        is_reversed and size > 1 for is_reversed, size in zip(window.is_reversed, window.sizes, strict=False)
    )


@defect(RAISER, "convolution", "convolution transposed and padded behind")
def shifted_transposed_convolution(op: Op) -> bool:
    """A transposed convolution gets the padding of SAME or VALID, whatever its own is."""
    window = Window.of(op)
    if max(window.base_dilations, default=1) == 1:
        return False
    axes = list(zip(window.sizes, window.base_dilations, window.padding, strict=True))
    is_valid = all(low == size - 1 for size, _, (low, _) in axes)
    return not is_valid and not all(low == high == (size + step) / 2 - 1 for size, step, (low, high) in axes)


@defect(RAISER, "convolution", "convolution transposed as VALID, as b01f,10oi,f10b")
def swapped_spatial_axes(op: Op) -> bool:
    """Spatial axes that are not in ascending order are mixed up."""
    orders = ([label for label in labels if label.isdecimal()] for labels in layouts(op))
    return any(order != sorted(order) for order in orders)


def _trips_convolution(op: Op) -> bool:
    window = Window.of(op)
    is_unusual = max(window.base_dilations, default=1) > 1 or np.min(window.padding, initial=0) < 0
    return is_unusual or _has_mixed_types(op) or op.attribute("batch_group_count", 1) > 1


def _has_mixed_types(op: Op) -> bool:
    return len({x.element for x in (*op.operands, *op.results)}) > 1 or op.results[0].element == "i1"


_CONVOLUTIONS = (unreversed_kernel, shifted_transposed_convolution, swapped_spatial_axes)
early_convolution = before_raising(products.raise_convolution, *_CONVOLUTIONS, trips=_trips_convolution)
early_product = before_raising(products.raise_product, trips=_has_mixed_types)


@defect(
    RAISER, "reduce_window", "reduce_window maximum of float32 of 2 by 2, at the limits", is_edge_case=True
)
def pooled_nan(op: Op) -> bool:
    """It becomes `tf.MaxPool`, which ignores NaN."""
    return op.results[0].is_float and reduction_of(op) == "Max"


@defect(RAISER, "reduce_window", "reduce_window maximum of float32 padded past the window")
def misread_padding(op: Op) -> bool:
    """Some paddings of a max pool are taken for SAME, though they are not."""
    window, shape = Window.of(op), op.operands[0].sizes
    if reduction_of(op) != "Max" or not shape or not np.any(window.padding):
        return False
    axes = zip(shape, window.sizes, window.strides, strict=True)
    totals = [max((-(-length // stride) - 1) * stride + size - length, 0) for length, size, stride in axes]
    return window.padding != [(total // 2, total - total // 2) for total in totals]


# The pass finds mean pools by their neighbours, so no test of the op alone could tell which it gets right.
early_reduce_window = before_raising(
    windows.raise_reduce_window, pooled_nan, misread_padding, trips=lambda _: True
)


@defect(RAISER, "reduce", "JAX's argmax at the limits", is_edge_case=True)
def searched_nan(op: Op) -> bool:
    """A search for the largest or the smallest becomes `tf.ArgMax` or `tf.ArgMin`, which ignore NaN."""
    return bool(reductions.searched_extreme(op))


def _trips_reduce(op: Op) -> bool:
    inputs, _ = reduced_operands(op)
    return not reduction_of(op) or inputs[0].element == "i1" or 0 in inputs[0].sizes


early_reduce = before_raising(reductions.raise_reduce, searched_nan, trips=_trips_reduce)
