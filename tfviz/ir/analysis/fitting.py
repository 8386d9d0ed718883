"""Infers the unknown sizes of an input from the ops that use it."""

import math

from tfviz.ir.analysis.flow import SHAPE_READERS, flow_of
from tfviz.ir.model import Op, Value
from tfviz.ir.types import Shape

_BROADCASTING = ("tf.Add", "tf.AddV2", "tf.Sub", "tf.Mul", "tf.RealDiv", "tf.Maximum", "tf.Minimum")
_IMAGE_OPS = ("tf.Conv2D", "tf.DepthwiseConv2dNative")


def fitting_shape(argument: Value) -> Shape | None:
    """Returns the argument's shape with the rank and sizes that its users need. Other sizes stay unknown."""
    shape = argument.tensor.shape if argument.tensor else None
    if shape is not None and None not in (shape[1:] or shape):
        return shape
    uses = [
        use
        for use in flow_of(argument.block.ops[0].module).uses(argument)
        if use[0].name not in SHAPE_READERS
    ]
    for op, position in uses:
        needed = _needed(op, position, shape)
        if needed is not None and (shape is None or len(shape) == len(needed)):
            shape = tuple(
                new if old is None else old for old, new in zip(shape or needed, needed, strict=True)
            )
    is_factor = uses and all(op.name in _BROADCASTING and _is_beside_computed(op, at) for op, at in uses)
    return () if shape is None and is_factor else shape


def _is_beside_computed(op: Op, position: int) -> bool:
    other = op.operands[1 - position].inner.producer
    return other is not None and not other.is_constant


def _needed(op: Op, position: int, shape: Shape | None) -> Shape | None:
    other = op.operands[1].inner if len(op.operands) > 1 and position == 0 else None
    sizes = other.tensor.shape if other and other.tensor else None
    if other is None or not sizes:
        return None
    leading = [None] * (1 if shape is None else len(shape) - 1)
    if op.name == "tf.Reshape" and other.constant is not None:
        wanted = other.constant.tolist()
        count = math.prod(size for size in wanted if size > 0)
        fixed = math.prod(size for size in (shape or ())[1:] if size)
        last = max(at for at, size in enumerate(shape or (None, None)) if size is None)
        # With a size of -1, any multiple fits.
        others, size = None if -1 in wanted else 1, count // math.gcd(count, fixed)
        return tuple(size if at == last and size > 1 else others for at in range(len(leading) + 1))
    if op.name in _IMAGE_OPS and op.attribute("data_format", "NHWC") == "NHWC":
        return (None, None, None, sizes[2])
    if op.name == "tf.MatMul" and not op.attribute("transpose_a", False):
        return (None, sizes[bool(op.attribute("transpose_b", False))])
    return (*leading, sizes[-1]) if op.name == "tf.BiasAdd" else None
