"""x ** y by products, or from abs(x) ** y. TOSA 1.0 defines `pow` only for a base that is not negative."""

import math
from functools import reduce

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.holding import deferred
from tfviz.probing.specs import OpSpec
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import defect, rule, tf_ops
from tfviz.repairs.rules.arithmetic.formulas import is_finite, negated_where, widened
from tfviz.targets.legalizers import TOSA_LEGALIZER

_NEVER_NEGATIVE = tf_ops("Abs Exp Relu Relu6 Rsqrt Sigmoid Softmax Softplus Sqrt Square SquaredDifference")
_OF_THE_FIRST = tf_ops("Identity Max Mean Min Prod Reciprocal Reshape StopGradient Sum Transpose")
_OF_BOTH = tf_ops("Add AddV2 Minimum Mul RealDiv")
_FARTHEST_LOOK = 8
# Each product rounds, so a higher power is left to `pow`.
_HIGHEST_BY_PRODUCTS = 32


def _is_never_negative(x: Value, depth: int = _FARTHEST_LOOK) -> bool:
    op = x.producer
    if (values := x.constant) is not None:
        return bool((values >= 0).all())
    if op is None or not depth or op.name in _NEVER_NEGATIVE:
        return op is not None and op.name in _NEVER_NEGATIVE
    if op.name == "tf.Mul" and op.operands[0] is op.operands[1]:
        return True
    operands = (_is_never_negative(one, depth - 1) for one in op.operands)
    if op.name in _OF_THE_FIRST:
        return next(operands)
    return any(operands) if op.name == "tf.Maximum" else op.name in _OF_BOTH and all(operands)


@defect(TOSA_LEGALIZER, "Pow", OpSpec.of("Pow", "63xf32", 3.0, gives="63xf32"))
def negative_base(op: Op) -> bool:
    """The lowering is TOSA's `pow`, which is undefined for a negative base, as in GELU's `x ** 3`."""
    x, y = op.operands
    # Any other power of a negative number is NaN in TensorFlow.
    may_be_whole = y.constant is None or (y.is_float and bool((y.constant % 1 == 0).any()))
    return x.is_float and may_be_whole and not _is_never_negative(x)


@rule("tf.Pow", owner=TOSA_LEGALIZER, mends=[negative_base])
def float_power(op: Op, build: Builder) -> Value | None:
    """Multiplies for a small whole exponent, and else takes the base's sign and its edge cases apart."""
    x, y = op.operands
    exponents, bases = build.constant(y), build.constant(x)
    if not x.is_float or (bases is not None and (bases > 0).all()):
        return None
    if exponents is None or x.type != op.results[0].type or np.unique(exponents).size != 1:
        return widened(build, _power, x, y)
    exponent = float(exponents.flat[0])
    if exponent.is_integer() and 0 < abs(exponent) <= _HIGHEST_BY_PRODUCTS:
        return _by_products(build, x, int(exponent))
    return None if exponent > 0 and not negative_base(op) else widened(build, _power, x, y)


def _by_products(build: Builder, x: Value, exponent: int) -> Value:
    x = build.apply("Reciprocal", x) if exponent < 0 else x
    factors = []
    for bit in range(abs(exponent).bit_length()):
        x = build.mul(x, x) if bit else x
        factors += [x] if abs(exponent) >> bit & 1 else []
    return reduce(build.mul, factors)


def _power(build: Builder, x: Value, y: Value) -> Value:
    size = build.apply("Abs", x)
    logarithm = build.mul(y, build.apply("Log", size))
    # The logarithm gives the limits at 0 and at infinity, where `pow` is undefined too.
    is_regular = is_finite(build, logarithm)
    operands = [build.select(is_regular, one, 1) for one in (size, y)]
    regular = build.op(deferred("tosa.pow"), operands, logarithm.type)
    is_one = build.apply("LogicalOr", build.apply("Equal", y, 0), build.apply("Equal", size, 1))
    result = build.select(is_one, 1, build.select(is_regular, regular, build.apply("Exp", logarithm)))
    half = build.mul(y, 0.5)
    is_odd = build.apply("Equal", build.sub(half, build.apply("Floor", half)), 0.5)
    has_sign = build.apply("Greater", 0, build.add(x, build.apply("Reciprocal", x)))
    result = negated_where(build, build.apply("LogicalAnd", has_sign, is_odd), result)
    is_negative = build.apply("LogicalAnd", build.apply("Greater", 0, x), is_finite(build, x))
    is_fraction = build.apply("NotEqual", y, build.apply("Floor", y))
    return build.select(build.apply("LogicalAnd", is_negative, is_fraction), math.nan, result)
