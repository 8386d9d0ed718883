"""Finds the floats whose last digit matters, as they reach a floor, a cast to an integer or a comparison."""

from functools import lru_cache

import ml_dtypes

from tfviz.ir import Module, Op, Value
from tfviz.ir.analysis.flow import flow_of
from tfviz.repairs.analysis.moves import moves
from tfviz.repairs.definition import tf_ops

QUOTIENTS = tf_ops("RealDiv Div DivNoNan Xdivy Mean Sqrt")
"""Ops that TensorFlow rounds correctly, and TOSA does not."""
STEPS = tf_ops(
    """Floor Ceil Round Rint Sign FloorDiv TruncateDiv FloorMod Mod TruncateMod Bucketize LowerBound
    UpperBound Equal NotEqual Less LessEqual Greater GreaterEqual"""
)
ARITHMETIC = QUOTIENTS + tf_ops(
    """Add AddV2 AddN BiasAdd Sub Mul Neg Abs Square SquaredDifference Maximum Minimum ClipByValue Relu Relu6
    Max Min Sum Cumsum Cast Pad PadV2"""
)
"""Ops whose result is exact for exact operands, such as small whole numbers."""


def is_product(op: Op) -> bool:
    """Return whether `op` sums products, as a matrix product or a convolution does."""
    return any(word in op.name for word in ("MatMul", "Conv", "Einsum"))


def last_digit_matters(value: Value) -> bool:
    return value.producer is not None and value in _decisive(value.producer.module)


@lru_cache(maxsize=8)
def _decisive(module: Module) -> frozenset[Value]:
    stepped = (x for op in module.ops if _is_step(op) for x in op.operands if x.is_float)
    return frozenset(flow_of(module).upstream(stepped, _passes))


def _is_step(op: Op) -> bool:
    if op.name == "tf.Cast":
        return not op.results[0].is_float
    return op.name in STEPS and not any(map(_is_end_of_range, op.operands))


def _is_end_of_range(x: Value) -> bool:
    """Returns whether `x` is the largest float or infinity, as in a test for finiteness."""
    values = x.constant if x.is_float else None
    return values is not None and values.size == 1 and abs(values.item()) >= ml_dtypes.finfo(values.dtype).max


def _passes(op: Op, position: int) -> bool:
    return op.operands[position].is_float and (op.name in ARITHMETIC or moves(op, position))
