"""StableHLO's products and convolutions as `tf` ops, on operands that are first laid out as those need."""

import math

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.dialects.stablehlo import Window, dimension_pairs, layouts
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.rules.stablehlo.layout import padded
from tfviz.repairs.rules.stablehlo.stages import for_unraised


def _computed_in(op: Op) -> str:
    """Returns the element type in which to multiply. Floats of several types need one that holds them all."""
    elements = {x.element for x in (*op.operands, *op.results)}
    if op.results[0].is_float and len(elements) > 1:
        return "f64" if "f64" in elements else "f32"
    return "i32" if op.results[0].element == "i1" else op.results[0].element


@for_unraised("dot_general dot")
def raise_product(op: Op, build: Builder) -> Value:
    """Transposes and reshapes both operands for one batched product."""
    [result], (x, y) = op.results, op.operands
    if 0 in (*build.shape(x), *build.shape(y)):
        return build.full(build.shape(result), 0, result.element)
    batches = dimension_pairs(op, "batching_dims")
    summed = (
        ([build.rank(x) - 1], [0]) if op.name == "stablehlo.dot" else dimension_pairs(op, "contracting_dims")
    )
    element = _computed_in(op)
    matrices = []
    for side, operand in enumerate((x, y)):
        shape = build.shape(operand)
        free = [axis for axis in range(len(shape)) if axis not in (*batches[side], *summed[side])]
        groups = (batches[side], summed[side], free) if side else (batches[side], free, summed[side])
        sizes = [math.prod(shape[axis] for axis in group) for group in groups]
        ordered = build.transpose(operand, [axis for group in groups for axis in group])
        matrices.append(build.reshape(ordered, sizes if batches[0] else sizes[1:]))
    if (x.element, y.element, element) == ("i8", "i8", "i32"):
        matrices = [build.with_rank(matrix, 3) for matrix in matrices]
        type = build.type(result).with_shape((*build.shape(matrices[0])[:2], build.shape(matrices[1])[2]))
        product = build.op("tf.BatchMatMulV3", matrices, type, adj_x=False, adj_y=False)
    else:
        product = build.matmul(*(build.cast(matrix, element) for matrix in matrices))
    return build.cast(build.reshape(product, build.shape(result)), result.element)


@for_unraised("convolution")
def raise_convolution(op: Op, build: Builder) -> Value:
    """Pads and dilates the input, and convolves it with its channels last."""
    [result], window = op.results, Window.of(op)
    if 0 in (*build.shape(op.operands[0]), *build.shape(result)):
        return build.full(build.shape(result), 0, result.element)
    spatial = [str(axis) for axis in range(len(window.sizes))]
    if len(spatial) > 3 or not result.is_float:
        raise Decline("the `tf` dialect convolves only floats for TOSA, along up to three axes")
    wanted = (["b", *spatial, "f"], [*spatial, "i", "o"], ["b", *spatial, "f"])
    orders = [[own.index(label) for label in labels] for own, labels in zip(layouts(op), wanted, strict=True)]
    x, kernel = (
        build.transpose(build.cast(operand, _computed_in(op)), order)
        for operand, order in zip(op.operands, orders, strict=False)
    )
    kernel = build.reverse(kernel, np.flatnonzero(window.is_reversed).tolist())
    x = padded(build, x, 0, [(0, 0), *window.padding, (0, 0)], [1, *window.base_dilations, 1])
    shape = [build.shape(result)[axis] for axis in orders[2]]
    groups = op.attribute("batch_group_count", 1)
    batch, channels = shape[0], shape[-1] // groups
    parts = [
        _convolved(
            build,
            build.slice(x, 0, group * batch, (group + 1) * batch),
            build.slice(kernel, -1, group * channels, (group + 1) * channels),
            window,
            [*shape[:-1], channels],
        )
        for group in range(groups)
    ]
    joined = build.cast(build.concat(parts, -1), result.element)
    return build.transpose(joined, np.argsort(orders[2]).tolist())


def _convolved(build: Builder, x: Value, kernel: Value, window: Window, shape: list[int]) -> Value:
    """Convolves `x`, which has its padding, with `kernel`. Their channels give the groups."""
    added = [1] * max(2 - len(window.sizes), 0)
    (batch, *sizes, channels), (*_, taken, made) = build.shape(x), build.shape(kernel)
    x = build.reshape(x, (batch, *added, *sizes, channels))
    is_depthwise = taken == 1 < channels and len(sizes) < 3
    last = (channels, made // channels) if is_depthwise else (taken, made)
    kernel = build.reshape(kernel, (*added, *window.sizes, *last))
    name = "DepthwiseConv2dNative" if is_depthwise else "Conv3D" if len(sizes) == 3 else "Conv2D"
    convolved = build.op(
        f"tf.{name}",
        [x, kernel],
        build.type(x).with_shape((batch, *added, *shape[1:])),
        strides=[1, *added, *window.strides, 1],
        dilations=[1, *added, *window.dilations, 1],
        padding="VALID",
        data_format="NDHWC" if len(sizes) == 3 else "NHWC",
    )
    return build.reshape(convolved, shape)


@for_unraised("real imag complex")
def raise_complex(op: Op, build: Builder) -> Value:
    """Takes a complex number apart, or puts one together, with the `tf` op of that name."""
    [x, *_], [result] = op.operands, op.results
    if x.type == result.type:
        return x if op.name == "stablehlo.real" else build.full(build.shape(x), 0, x.element)
    return build.op(f"tf.{op.name.removeprefix('stablehlo.').title()}", op.operands, result.type)


@for_unraised("fft")
def raise_fourier(op: Op, build: Builder) -> Value:
    """Spells a Fourier transform as the `tf` op of that kind."""
    kind, lengths = op.attributes["type"].strip(), op.attribute("length")
    operands = [*op.operands, *([build.const(lengths)] if "R" in kind else [])]
    return build.op(f"tf.{kind}{f'{len(lengths)}D' if lengths[1:] else ''}", operands, op.results[0].type)
