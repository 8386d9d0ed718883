"""StableHLO's `reduce_window` as `tf` ops.

A window of 2n elements = two windows of n, so any window takes a number of steps that grows as its logarithm.
"""

import math

from tfviz.ir import Op, Value
from tfviz.ir.attributes import integers
from tfviz.ir.dialects.stablehlo import Window, reduced_operands
from tfviz.ir.editing.holding import deferred
from tfviz.repairs.builder import Builder
from tfviz.repairs.rules.stablehlo.formulas import JOINS, applied, is_neutral, reduction_of
from tfviz.repairs.rules.stablehlo.layout import padded, strided
from tfviz.repairs.rules.stablehlo.stages import for_unraised

_LARGEST_POOL = 8192


@for_unraised("reduce_window")
def raise_reduce_window(op: Op, build: Builder) -> list[Value]:
    """Pools an image, and joins shifted copies for any other window or body."""
    (inputs, initials), window = reduced_operands(op), Window.of(op)
    shape, name = build.shape(op.results[0]), reduction_of(op)
    if 0 in (*shape, *build.shape(inputs[0])):
        return [build.broadcast(initial, shape) for initial in initials]
    starts_neutral = bool(name) and is_neutral(build, name, initials[0])
    if starts_neutral and name in ("Max", "Sum") and (axes := _pooled_axes(inputs[0], window)):
        return [_pooled(build, name, inputs[0], initials[0], window, axes, shape)]
    if name == "Sum" and inputs[0].element in ("f16", "bf16"):
        inputs, initials = [build.cast(inputs[0], "f32")], [build.cast(initials[0], "f32")]
    pairs = zip(inputs, initials, strict=True)
    values = [padded(build, x, initial, window.padding, window.base_dilations) for x, initial in pairs]
    for axis, count in enumerate(shape):
        stride = window.strides[axis]
        values = _along(build, op, values, axis, window.sizes[axis], window.dilations[axis])
        values = [strided(build, x, axis, range(0, count * stride, stride)) for x in values]
    values = values if starts_neutral else _joined(build, op, initials, values)
    return [build.cast(x, result.element) for x, result in zip(values, op.results, strict=True)]


def _joined(build: Builder, op: Op, firsts: list[Value], seconds: list[Value]) -> list[Value]:
    name = reduction_of(op)
    return [build.apply(JOINS[name], *firsts, *seconds)] if name else applied(build, op, [*firsts, *seconds])


def _along(build: Builder, op: Op, values: list[Value], axis: int, size: int, dilation: int) -> list[Value]:
    """Returns the reduction of the window of `size` elements that starts at each position of `axis`."""

    def joined(first: list[Value], second: list[Value], distance: int) -> list[Value]:
        length = build.shape(second[0])[axis] - distance * dilation
        parts = ((first, 0), (second, distance * dilation))
        return _joined(
            build, op, *([build.slice(x, axis, at, at + length) for x in part] for part, at in parts)
        )

    if size == 1:
        return values
    half = _along(build, op, values, axis, size // 2, dilation)
    even = joined(half, half, size // 2)
    return joined(even, values, size - 1) if size % 2 else even


def _pooled_axes(x: Value, window: Window) -> list[int]:
    """Returns the height and the width of the images that the window pools, or nothing if it is no pool."""
    shapes = zip(window.sizes, window.strides, window.padding, strict=True)
    axes = [axis for axis, shape in enumerate(shapes) if shape != (1, 1, (0, 0))]
    is_plain = {*window.dilations, *window.base_dilations} == {1} and max(
        window.sizes + window.strides
    ) <= _LARGEST_POOL
    if not is_plain or x.element not in ("f32", "f16") or len(window.sizes) != 4:
        return []
    # A window as long as its axis, with as much padding, is a scan, which doubling does in fewer steps.
    if any(sum(window.padding[axis]) >= x.sizes[axis] - 1 > 16 for axis in axes):
        return []
    return next((pair for pair in ([1, 2], [2, 3]) if axes and set(axes) <= set(pair)), [])


def _pooled(
    build: Builder,
    name: str,
    x: Value,
    initial: Value,
    window: Window,
    axes: list[int],
    shape: tuple[int, ...],
) -> Value:
    order = [0, *axes, 3 if axes[0] == 1 else 1]
    sizes, strides = ([numbers[axis] for axis in axes] for numbers in (window.sizes, window.strides))
    widths = [window.padding[axis] for axis in order]
    type = build.type(x).with_shape(shape[axis] for axis in order)
    x = build.transpose(x, order)
    if name == "Sum":
        x, type = padded(build, build.cast(x, "f32"), 0, widths, [1] * 4), type.with_element("f32")
        mean = build.op(
            "tf.AvgPool", [x], type, ksize=[1, *sizes, 1], strides=[1, *strides, 1], padding="VALID"
        )
        return build.move_axis(build.cast(build.mul(mean, math.prod(sizes)), initial.element), 3, order[3])
    if not all(0 <= width < size for size, pair in zip(sizes, widths[1:3], strict=True) for width in pair):
        x, widths = padded(build, x, initial, widths, [1] * 4), [(0, 0)] * 4
    # TOSA's own pool lets NaN through as StableHLO does, where `tf.MaxPool` ignores it.
    attributes = {
        "kernel": integers(sizes),
        "stride": integers(strides),
        "pad": integers(widths[1] + widths[2]),
    }
    return build.move_axis(build.op(deferred("tosa.max_pool2d"), [x], type, **attributes), 3, order[3])
