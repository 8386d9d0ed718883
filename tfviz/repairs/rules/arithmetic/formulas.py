"""Formulas that the repairs of floating-point functions share."""

import math
from collections.abc import Callable
from functools import cache, wraps
from itertools import product

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from tfviz.ir import Op, Value
from tfviz.repairs.builder import Builder, Decline, ValueLike
from tfviz.repairs.definition import OpRewrite

# Multiplying by this splits a float32 into two halves whose products are exact.
_SPLITTER = 2.0**12 + 1


def in_float32(formula: Callable[..., Value]) -> OpRewrite:
    """Turns `formula(build, *operands)` into a rewrite that computes in float32, as TensorFlow does."""

    @wraps(formula)
    def rewrite(op: Op, build: Builder) -> Value:
        return widened(build, formula, *op.operands)

    return rewrite


def widened(build: Builder, formula: Callable[..., Value], *operands: Value) -> Value:
    """Applies `formula` to `operands` in float32, and casts the result back to their type."""
    element = build.element(operands[0])
    if element not in ("f16", "bf16", "f32"):
        raise Decline(f"its formula is for floats of up to 32 bits, not {element}")
    return build.cast(formula(build, *(build.cast(x, "f32") for x in operands)), element)


@cache
def fit_polynomial(
    function: Callable[[float], float], low: float, high: float, degree: int
) -> tuple[float, ...]:
    """Returns the coefficients, lowest power first, that interpolate `function` at Chebyshev points."""
    series = Chebyshev.interpolate(np.vectorize(function), degree, (low, high))
    return tuple(series.convert(kind=Polynomial).coef)


def polynomial(build: Builder, coefficients: tuple[float, ...], x: Value) -> Value:
    total = build.mul(x, coefficients[-1])
    for coefficient in reversed(coefficients[1:-1]):
        total = build.mul(build.add(total, coefficient), x)
    return build.add(total, coefficients[0])


def square_root(build: Builder, x: Value) -> Value:
    # x * rsqrt(x) would be NaN at 0 and at infinity.
    return build.apply("Reciprocal", build.apply("Rsqrt", x))


def _expm1_over_x(x: float) -> float:
    return math.expm1(x) / x if x else 1.0


def exp_minus_one(build: Builder, x: Value) -> Value:
    """Returns `exp(x) - 1`. It avoids `tanh`, which TOSA allows to be inexact near 0."""
    near_zero = build.mul(x, polynomial(build, fit_polynomial(_expm1_over_x, -0.5, 0.5, 6), x))
    is_near = build.apply("Greater", 0.5, build.apply("Abs", x))
    return build.select(is_near, near_zero, build.sub(build.apply("Exp", x), 1))


def log_one_plus(build: Builder, x: Value) -> Value:
    """Returns `log(1 + x)`. Near 0 it corrects for the digits of `x` that the addition loses."""
    total = build.add(x, 1)
    plain = build.apply("Log", total)
    scaled = build.mul(plain, build.div(x, build.sub(total, 1)))
    near_zero = build.select(build.apply("Equal", total, 1), x, scaled)
    return build.select(build.apply("Less", build.apply("Abs", x), 0.5), near_zero, plain)


def is_finite(build: Builder, x: Value) -> Value:
    return build.apply("Less", build.apply("Abs", x), math.inf)


def negated_where(build: Builder, condition: Value, x: Value) -> Value:
    return build.select(condition, build.apply("Neg", x), x)


def clamped(build: Builder, x: Value, low: ValueLike, high: ValueLike) -> Value:
    return build.apply("Maximum", build.apply("Minimum", x, high), low)


def nearest_away(build: Builder, x: Value) -> Value:
    """Rounds `x` to the nearest whole number, with halves away from 0, as C's `round` does."""
    size = build.apply("Abs", x)
    whole = build.apply("Floor", size)
    rounded = build.select(
        build.apply("GreaterEqual", build.sub(size, whole), 0.5), build.add(whole, 1), whole
    )
    return negated_where(build, build.apply("Less", x, 0), rounded)


def is_power_of_two(values: np.ndarray | None) -> bool:
    return values is not None and bool((np.abs(np.frexp(values.astype(float))[0]) == 0.5).all())


def residual(build: Builder, x: Value, quotient: Value, y: Value) -> Value:
    """Returns `x - quotient * y`, without rounding the product."""
    for left, right in product(_halves(build, quotient), _halves(build, y)):
        x = build.sub(x, build.mul(left, right))
    return x


def _halves(build: Builder, x: Value) -> tuple[Value, Value]:
    scaled = build.mul(x, _SPLITTER)
    high = build.sub(scaled, build.sub(scaled, x))
    return high, build.sub(x, high)


def safe_scale(build: Builder, y: Value, is_inverse: bool = False) -> Value:
    """Returns a power of two that scales `y` so that `residual` neither overflows nor underflows.

    Its inverse must come from here too: TensorFlow folds the reciprocal of a vector of ones to 0.99999994.
    """
    size, factor = build.apply("Abs", y), 2.0 ** (-64 if is_inverse else 64)
    upward = build.select(build.apply("Less", size, 2.0**-64), factor, 1, "f32")
    return build.select(build.apply("Greater", size, 2.0**64), 1 / factor, upward)


def rounded_quotient(build: Builder, x: Value, y: Value) -> Value:
    """Returns `x / y` correctly rounded, which a product with the reciprocal is not."""
    known = build.constant(y)
    if known is None or not (np.abs(np.frexp(known.astype(float))[1]) < 64).all():
        scale = safe_scale(build, y)
        x, y = build.mul(x, scale), build.mul(y, scale)
    inverse = build.apply("Reciprocal", y)
    rough = build.mul(x, inverse)
    quotient = _corrected(build, rough, build.mul(residual(build, x, rough, y), inverse))
    # TensorFlow makes a subnormal quotient 0, so that its floor is never -1. The product keeps the sign.
    is_tiny = build.apply("Less", build.apply("Abs", quotient), 2.0**-126)
    return build.select(is_tiny, build.mul(rough, 2.0**-126), quotient)


def rounded_root(build: Builder, x: Value) -> Value:
    """Returns `sqrt(x)` correctly rounded, by one step of Newton's method."""
    inverse = build.apply("Rsqrt", x)
    rough = build.apply("Reciprocal", inverse)
    return _corrected(build, rough, build.mul(residual(build, x, rough, rough), build.mul(inverse, 0.5)))


def _corrected(build: Builder, rough: Value, correction: Value) -> Value:
    return build.select(is_finite(build, correction), build.add(rough, correction), rough)
