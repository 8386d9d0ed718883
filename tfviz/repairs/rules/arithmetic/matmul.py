"""Repairs of matrix products.

MatMul(a, b, transpose_b) = MatMul(a, Transpose(b)), with batch axes broadcast beforehand.

The TOSA legalizer ignores the transposition flags, and it takes both batch shapes to be equal.
"""

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.editing.holding import deferred
from tfviz.ir.types import TensorType
from tfviz.probing.specs import OpSpec
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import Order, defect, rule
from tfviz.targets.legalizers import TOSA_LEGALIZER

_BATCHED = ("tf.BatchMatMul", "tf.BatchMatMulV2", "tf.BatchMatMulV3")


@defect(
    TOSA_LEGALIZER,
    "MatMul BatchMatMulV2",
    OpSpec.of("MatMul", "3x3xf32", "3x3xf32", gives="3x3xf32", transpose_b=True),
)
def transposed_operand(op: Op) -> bool:
    """The lowering ignores the attribute that transposes an operand."""
    return any(_flags(op))


@defect(
    TOSA_LEGALIZER, "BatchMatMulV2", OpSpec.of("BatchMatMulV2", "4x3x5xf32", "1x5x7xf32", gives="4x3x7xf32")
)
def broadcast_batch(op: Op) -> bool:
    """The lowering multiplies batches of different sizes without broadcasting them."""
    left, right = ((x.shape or (None,) * 3)[:-2] for x in op.operands)
    return len(left) == len(right) and (left != right or None in left)


def _flags(op: Op) -> list[bool]:
    names = ("adj_x", "adj_y") if op.name in _BATCHED else ("transpose_a", "transpose_b")
    return [op.attribute(name, False) for name in names]


@rule("tf.MatMul", *_BATCHED, owner=TOSA_LEGALIZER, mends=[transposed_operand])
def matmul_transposes(op: Op, build: Builder) -> Value | None:
    """Transposes the operands of a matmul explicitly."""
    if not any(flags := _flags(op)):
        return None
    if build.element(op.results[0]).startswith("complex"):
        raise Decline("TOSA has no complex numbers")
    operands = zip(_widened(op, build), flags, strict=True)
    return build.matmul(*(build.move_axis(x, -1, -2) if flag else x for x, flag in operands))


@rule(*_BATCHED, owner=TOSA_LEGALIZER, mends=[broadcast_batch])
def matmul_broadcast(op: Op, build: Builder) -> Value | None:
    """Gives both operands of a batched matmul the same batch shape."""
    if any(_flags(op)):
        return None
    left, right = (build.type(x).shape or () for x in op.operands)
    if op.name == "tf.BatchMatMulV2" and len(left) > 2 and left[:-2] == right[:-2]:
        return None
    x, y = _widened(op, build)
    left, right = build.shape(x), build.shape(y)
    batch = np.broadcast_shapes(left[:-2], right[:-2])
    if all(size == 1 for size in right[:-2]):
        # One matrix serves the whole batch, as a layer's weights do, so it needs no copies.
        product = build.matmul(build.reshape(x, (-1, left[-1])), build.reshape(y, right[-2:]))
        return build.reshape(product, (*batch, left[-2], right[-1]))
    return build.matmul(build.broadcast(x, batch + left[-2:]), build.broadcast(y, batch + right[-2:]))


@rule("tf.BatchMatMulV3", owner=TOSA_LEGALIZER, order=Order.COMPOSITE)
def int8_matmul(op: Op, build: Builder) -> Value | None:
    """TOSA's own product of `int8` matrices, which sums in `int32`."""
    if [x.element for x in (*op.operands, *op.results)] != ["i8", "i8", "i32"]:
        return None
    x, y = (
        build.move_axis(x, -1, -2) if flag else x for x, flag in zip(op.operands, _flags(op), strict=True)
    )
    batch = np.broadcast_shapes(build.shape(x)[:-2], build.shape(y)[:-2])
    x, y = (
        build.reshape(build.broadcast(matrix, batch + matrix.sizes[-2:]), (-1, *matrix.sizes[-2:]))
        for matrix in (x, y)
    )
    type = TensorType((*x.sizes[:2], y.sizes[2]), "i32")
    return build.reshape(build.op(deferred("tosa.matmul"), [x, y], type), (*batch, *type.sizes[1:]))


def _widened(op: Op, build: Builder) -> list[Value]:
    """Returns the operands cast to the result's type. Only BatchMatMulV3 allows the two to differ."""
    return [build.cast(x, build.element(op.results[0])) for x in op.operands]
