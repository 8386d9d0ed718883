"""The repair of float powers.

x ** y by products, or from abs(x) ** y. TOSA 1.0 defines `pow` only for a base that is not negative.
"""

import math
from functools import reduce

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.editing.holding import deferred
from tfviz.probing.specs import OpSpec
from tfviz.repairs.analysis.ranges import bounds_of
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import defect, rule
from tfviz.repairs.rules.arithmetic.formulas import is_finite, negated_where, widened
from tfviz.targets.legalizers import TOSA_LEGALIZER

# Each product rounds, so a higher power is left to `pow`.
_HIGHEST_BY_PRODUCTS = 32


@defect(TOSA_LEGALIZER, "Pow", OpSpec.of("Pow", "63xf32", 3.0, gives="63xf32"))
def negative_base(op: Op) -> bool:
    """The lowering is TOSA's `pow`, which is undefined for a negative base, as in GELU's `x ** 3`."""
    x, y = op.operands
    # Any other power of a negative number is NaN in TensorFlow.
    may_be_whole = y.constant is None or (y.is_float and bool((y.constant % 1 == 0).any()))
    return x.is_float and may_be_whole and bounds_of(x).low < 0


@defect(TOSA_LEGALIZER, "Pow", OpSpec.of("Pow", 2.0, "63xf32", gives="63xf32"), is_edge_case=True)
def undefined_power(op: Op) -> bool:
    """TOSA's `pow` is undefined for NaN, for infinity and for a root of a negative number."""
    return op.results[0].is_float and not negative_base(op)


@rule(mends=[negative_base, undefined_power])
def float_power(op: Op, build: Builder) -> Value:
    """Multiplies for a small whole exponent, and else takes the base's sign and its edge cases apart."""
    x, y = op.operands
    exponents = build.constant(y)
    if exponents is not None and x.type == op.results[0].type and np.unique(exponents).size == 1:
        exponent = float(exponents.flat[0])
        if exponent.is_integer() and 0 < abs(exponent) <= _HIGHEST_BY_PRODUCTS:
            return _by_products(build, x, int(exponent))
    return widened(build, _power, x, y)


def _by_products(build: Builder, x: Value, exponent: int) -> Value:
    x = build.apply("Reciprocal", x) if exponent < 0 else x
    factors = []
    for bit in range(abs(exponent).bit_length()):
        x = build.mul(x, x) if bit else x
        if abs(exponent) >> bit & 1:
            factors.append(x)
    return reduce(build.mul, factors)


def _power(build: Builder, x: Value, y: Value) -> Value:
    size = build.apply("Abs", x)
    logarithm = build.mul(y, of_size := build.apply("Log", size))
    # The logarithm gives the limits at 0 and at infinity, where `pow` is undefined too. A product with
    # a constant 0 is folded away, so its factors are tested as well.
    is_regular = is_finite(build, build.add(logarithm, build.add(y, of_size)))
    operands = [build.select(is_regular, operand, 1) for operand in (size, y)]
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
