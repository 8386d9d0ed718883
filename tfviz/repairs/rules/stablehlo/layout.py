"""StableHLO's ops that move elements, as `tf` ops."""

import math
from collections.abc import Sequence

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.dialects.stablehlo import numbers, slice_ranges
from tfviz.repairs.builder import Builder
from tfviz.repairs.rules.indexing.gathers import saturated_index
from tfviz.repairs.rules.stablehlo.elementwise import spread_constant
from tfviz.repairs.rules.stablehlo.stages import for_unraised


def strided(build: Builder, x: Value, axis: int, positions: range) -> Value:
    """Returns the slices of `x` at `positions` along `axis`."""
    shape, step, count = build.shape(x), positions.step, len(positions)
    if step == 1 or count <= 1:
        return build.slice(x, axis, positions.start, positions.start + count)
    x = build.slice(x, axis, positions.start, min(positions.start + count * step, shape[axis]))
    rows = build.reshape(x, (math.prod(shape[:axis]), -1, math.prod(shape[axis + 1 :])))
    rows = build.pad(rows, [(0, 0), (0, count * step - build.shape(rows)[1]), (0, 0)])
    firsts = build.slice(build.reshape(rows, (build.shape(rows)[0], count, step, -1)), 2, 0, 1)
    return build.reshape(firsts, (*shape[:axis], count, *shape[axis + 1 :]))


def padded(
    build: Builder,
    x: Value,
    value: Value | float,
    widths: Sequence[tuple[int, int]],
    dilations: Sequence[int],
) -> Value:
    """Returns `x` with `dilation - 1` times `value` between its elements, and `widths` at its ends.

    A negative width crops.
    """
    if isinstance(value, Value) and (known := spread_constant(value)) is not None and not known.any():
        value = 0
    for axis, dilation in enumerate(dilations):
        shape = build.shape(x)
        if dilation > 1 and shape[axis] > 1:
            rows = build.reshape(x, (math.prod(shape[: axis + 1]), 1, -1))
            rows = build.pad(rows, [(0, 0), (0, dilation - 1), (0, 0)], value)
            x = build.reshape(rows, (*shape[:axis], shape[axis] * dilation, *shape[axis + 1 :]))
            x = build.slice(x, axis, 0, (shape[axis] - 1) * dilation + 1)
    x = build.pad(x, [(max(low, 0), max(high, 0)) for low, high in widths], value)
    begin = [max(-low, 0) for low, _ in widths]
    sizes = zip(build.shape(x), begin, widths, strict=True)
    return build.window(x, begin, [size - start + min(high, 0) for size, start, (_, high) in sizes])


def clamped_index(build: Builder, index: Value, highest: int | Sequence[int]) -> Value:
    """Returns `index` as `int32`, moved into the range from 0 to `highest`."""
    if (known := build.constant(index)) is not None:
        return build.const(np.clip(known.astype(float), 0, highest))
    return build.apply("Minimum", build.apply("Maximum", saturated_index(build, index), 0), highest)


@for_unraised("pad")
def raise_pad(op: Op, build: Builder) -> Value:
    """Pads between elements by a reshape, and crops where a width is negative."""
    x, value = op.operands
    if 0 in (*build.shape(x), *build.shape(op.results[0])):
        return build.broadcast(value, build.shape(op.results[0]))
    widths = list(zip(numbers(op, "low"), numbers(op, "high"), strict=True))
    return padded(build, x, value, widths, [between + 1 for between in numbers(op, "interior")])


@for_unraised(
    "broadcast broadcast_in_dim iota slice transpose reverse reshape concatenate optimization_barrier"
)
def raise_layout(op: Op, build: Builder) -> Value | list[Value]:
    """Spells broadcasts, slices and the like with the `tf` ops of the same meaning."""
    shape = build.shape(op.results[0])
    match op.name.removeprefix("stablehlo."):
        case "optimization_barrier":
            return op.operands
        case _ if 0 in shape:
            return build.full(shape, 0, op.results[0].element)
        case "iota":
            return build.broadcast(build.iota(shape, op.attribute("dim"), op.results[0].element), shape)
        case "broadcast":
            return build.broadcast(op.operands[0], shape)
        case "broadcast_in_dim":
            [x], axes = op.operands, numbers(op, "dims")
            sizes = dict(zip(axes, build.shape(x), strict=True))
            x = build.transpose(x, np.argsort(axes).tolist())
            return build.broadcast(
                build.reshape(x, [sizes.get(axis, 1) for axis in range(len(shape))]), shape
            )
        case "slice":
            [x] = op.operands
            for axis, positions in enumerate(slice_ranges(op)):
                x = strided(build, x, axis, positions)
            return x
        case "transpose":
            return build.transpose(op.operands[0], numbers(op, "dims"))
        case "reverse":
            return build.reverse(op.operands[0], numbers(op, "dims"))
        case "reshape":
            return build.reshape(op.operands[0], shape)
    return build.concat(op.operands, op.attribute("dim"))


@for_unraised("dynamic_slice dynamic_update_slice")
def raise_dynamic_slice(op: Op, build: Builder) -> Value:
    """Moves each start into its range before it reads or writes a block."""
    is_update = op.name == "stablehlo.dynamic_update_slice"
    x, block = op.operands[0], op.operands[1] if is_update else op.results[0]
    sizes = zip(op.operands[1 + is_update :], build.shape(x), build.shape(block), strict=True)
    starts = [build.reshape(clamped_index(build, start, whole - size), [1]) for start, whole, size in sizes]
    if not starts:
        return block if is_update else x
    if is_update:
        return build.op("tf.XlaDynamicUpdateSlice", [x, block, build.concat(starts, 0)], x.type)
    for axis, (start, size) in enumerate(zip(starts, build.shape(block), strict=True)):
        if size != build.shape(x)[axis]:
            x = build.take(x, build.add(start, np.arange(size)), axis)
    return x
