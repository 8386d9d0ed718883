"""The forms that `tf-legalize-hlo` raises to wrong values."""

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.dialects.stablehlo import Window, layouts, numbers
from tfviz.repairs.definition import defect
from tfviz.repairs.rules.stablehlo import (
    elementwise,
    indexing,
    reductions,
    sorting,
)
from tfviz.repairs.rules.stablehlo.elementwise import bits_of, may_be_undefined, spread_constant, unspread
from tfviz.repairs.rules.stablehlo.formulas import reduction_of
from tfviz.targets.legalizers import RAISER

_SHIFTS = "shift_left shift_right_arithmetic shift_right_logical"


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
    """The raised power of an integer is undefined for a negative exponent."""
    return op.results[0].element.startswith("i") and not _is_within(op.operands[1], 0, np.inf)


@defect(RAISER, "divide remainder", "divide int32 at the limits", is_edge_case=True)
def division_by_zero(op: Op) -> bool:
    """The raised op is undefined for an integer divided by 0, or the lowest by -1. XLA gives a number."""
    return op.results[0].element.startswith(("i", "u")) and may_be_undefined(op.operands[1])


@defect(RAISER, "convert", "convert float32 to int32 at the limits", is_edge_case=True)
def unsaturated_cast(op: Op) -> bool:
    """A float that does not fit the integer type has no defined result, where XLA gives the nearest end."""
    return op.operands[0].is_float and op.results[0].element in elementwise.SATURATED


@defect(RAISER, "broadcast_in_dim", "broadcast_in_dim float32[3, 3] on [1, 0]")
def reordering_broadcast(op: Op) -> bool:
    """A broadcast that also reorders its axes is taken for a reshape."""
    axes = [
        axis for axis, size in zip(numbers(op, "dims"), op.operands[0].shape or (), strict=True) if size != 1
    ]
    return axes != sorted(axes)


@defect(RAISER, "gather", "gather of rows, anywhere")
def unclamped_index(op: Op) -> bool:
    """The raised op is undefined for an index that is out of range, which StableHLO clamps."""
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


@defect(RAISER, "reduce", "JAX's argmax at the limits", is_edge_case=True)
def searched_nan(op: Op) -> bool:
    """A search for the largest or the smallest becomes `tf.ArgMax` or `tf.ArgMin`, which ignore NaN."""
    return bool(reductions.searched_extreme(op))


@defect(RAISER, "sort", "JAX's descending sort at the limits", is_edge_case=True)
def unsorted_nan(op: Op) -> bool:
    """A descending sort becomes `tf.TopKV2`, which has no order for NaN."""
    return op.operands[0].is_float and sorting.is_descending_with_positions(op)
