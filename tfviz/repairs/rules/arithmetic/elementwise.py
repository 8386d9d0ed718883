"""Elementwise ops that TOSA has no lowering for, in terms of those that it has."""

import math

from tfviz.ir import Op, Value
from tfviz.ir.analysis.flow import flow_of
from tfviz.repairs.analysis.moves import moves
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import rule, tf_ops
from tfviz.repairs.rules.arithmetic.formulas import (
    exp_minus_one,
    fit_polynomial,
    in_float32,
    is_finite,
    log_one_plus,
    negated_where,
    polynomial,
    square_root,
    widened,
)
from tfviz.targets.legalizers import TOSA_LEGALIZER

# Past this, erfc is below the smallest float32.
_ERFC_VANISHES = 10.1
_PRODUCTS = tf_ops("MatMul BatchMatMulV2 Einsum Conv2D Conv3D DepthwiseConv2dNative")


@rule("tf.Sqrt", owner=TOSA_LEGALIZER)
def sqrt(op: Op, build: Builder) -> Value:
    """`sqrt(x) = 1 / rsqrt(x)`."""
    return square_root(build, op.operands[0])


@rule("tf.Inv", owner=TOSA_LEGALIZER)
def inv(op: Op, build: Builder) -> Value:
    """`Inv` is the old name of `Reciprocal`."""
    return build.apply("Reciprocal", op.operands[0])


@rule("tf.Expm1", owner=TOSA_LEGALIZER)
@in_float32
def expm1(build: Builder, x: Value) -> Value:
    """`exp(x) - 1`, and a polynomial near 0, where that would lose its digits."""
    return exp_minus_one(build, x)


@rule("tf.Log1p", owner=TOSA_LEGALIZER)
@in_float32
def log1p(build: Builder, x: Value) -> Value:
    """`log(1 + x)`, corrected near 0 for the rounding of the sum."""
    return log_one_plus(build, x)


@rule("tf.Erfc", owner=TOSA_LEGALIZER)
def erfc(op: Op, build: Builder) -> Value:
    """`1 - erf(x)` where it only scales the terms of a matrix product, as in GELU; else a polynomial."""
    ends = flow_of(op.module).ends(op.results[0], lambda user, at: user.name == "tf.Mul" or moves(user, at))
    if all(user.name in _PRODUCTS for user, _ in ends):
        return build.sub(1, build.apply("Erf", op.operands[0]))
    return widened(build, _erfc_with_tail, op.operands[0])


def _scaled_erfc(t: float) -> float:
    x = 2 / t - 2
    return math.erfc(x) * math.exp(x * x) / t


def _erfc_with_tail(build: Builder, x: Value) -> Value:
    t = build.div(2, build.add(build.apply("Abs", x), 2))
    scaled = build.mul(t, polynomial(build, fit_polynomial(_scaled_erfc, 2 / (2 + _ERFC_VANISHES), 1, 9), t))
    tail = build.mul(scaled, build.apply("Exp", build.apply("Neg", build.mul(x, x))))
    return build.select(build.apply("Less", x, 0), build.sub(2, tail), tail)


@rule("tf.Sinh", "tf.Cosh", owner=TOSA_LEGALIZER)
def hyperbolic(op: Op, build: Builder) -> Value:
    """Half the sum or the difference of two exponentials."""
    return widened(build, _cosh if op.name == "tf.Cosh" else _sinh, op.operands[0])


def _halves(build: Builder, x: Value) -> list[Value]:
    # Halving inside the exponential keeps the largest results finite.
    return [build.apply("Exp", build.sub(exponent, math.log(2))) for exponent in (x, build.apply("Neg", x))]


def _cosh(build: Builder, x: Value) -> Value:
    return build.add(*_halves(build, x))


def _sinh(build: Builder, x: Value) -> Value:
    near_zero = build.mul(
        build.sub(exp_minus_one(build, x), exp_minus_one(build, build.apply("Neg", x))), 0.5
    )
    return build.select(
        build.apply("Greater", 1, build.apply("Abs", x)), near_zero, build.sub(*_halves(build, x))
    )


@rule("tf.Asinh", "tf.Acosh", "tf.Atanh", owner=TOSA_LEGALIZER)
def inverse_hyperbolic(op: Op, build: Builder) -> Value:
    """Their definitions as logarithms, in forms that neither cancel nor overflow."""
    formula = {"tf.Asinh": _asinh, "tf.Acosh": _acosh, "tf.Atanh": _atanh}[op.name]
    return widened(build, formula, op.operands[0])


def _asinh(build: Builder, x: Value) -> Value:
    size = build.apply("Abs", x)
    square = build.mul(x, x)
    excess = build.add(size, build.div(square, build.add(square_root(build, build.add(square, 1)), 1)))
    return negated_where(build, build.apply("Less", x, 0), _log_of_double(build, size, excess))


def _acosh(build: Builder, x: Value) -> Value:
    below = build.sub(x, 1)
    root = build.mul(square_root(build, below), square_root(build, build.add(x, 1)))
    return _log_of_double(build, x, build.add(below, root))


def _log_of_double(build: Builder, x: Value, excess: Value) -> Value:
    """Returns `log(1 + excess)`. For a large `x` it uses `log(2 x)`, which that tends to."""
    far = build.add(build.apply("Log", x), math.log(2))
    return build.select(build.apply("Greater", x, 1e4), far, log_one_plus(build, excess))


def _atanh(build: Builder, x: Value) -> Value:
    return build.mul(build.sub(log_one_plus(build, x), log_one_plus(build, build.apply("Neg", x))), 0.5)


@rule("tf.IsNan", "tf.IsInf", "tf.IsFinite", owner=TOSA_LEGALIZER)
def classify_float(op: Op, build: Builder) -> Value:
    """NaN alone differs from itself; the others compare `abs(x)` with infinity."""
    x = op.operands[0]
    if op.name == "tf.IsNan":
        return build.apply("NotEqual", x, x)
    return (
        is_finite(build, x)
        if op.name == "tf.IsFinite"
        else build.apply("Equal", build.apply("Abs", x), math.inf)
    )


@rule("tf.DivNoNan", "tf.MulNoNan", "tf.Xdivy", "tf.Xlogy", "tf.Xlog1py", owner=TOSA_LEGALIZER)
def zero_guard(op: Op, build: Builder) -> Value:
    """The plain formula, with 0 selected where the guarding operand is 0."""
    x, y = op.operands
    guard = y if op.name.endswith("NoNan") else x
    if op.name in ("tf.Xlogy", "tf.Xlog1py"):
        y = build.apply("Log" if op.name == "tf.Xlogy" else "Log1p", y)
    plain = build.div(x, y) if op.name in ("tf.DivNoNan", "tf.Xdivy") else build.mul(x, y)
    return build.select(build.apply("Equal", guard, 0), 0, plain)


@rule("tf.DivNoNan", "tf.MulNoNan", stage="early")
def zero_by_guard(op: Op, build: Builder) -> Value | None:
    """Zeros where the guarding operand is a constant 0, which `canonicalize` folds to the wrong shape."""
    guard, type = build.constant(op.operands[1]), op.results[0].type
    if guard is None or guard.any():
        return None
    return build.op("tf.ZerosLike", [build.op("tf.AddV2", op.operands, type)], type)


@rule("tf.ClipByValue", owner=TOSA_LEGALIZER)
def clip_by_value(op: Op, build: Builder) -> Value:
    """`max(min(x, high), low)`."""
    x, low, high = op.operands
    return build.apply("Maximum", build.apply("Minimum", x, high), low)


@rule("tf.ApproximateEqual")
def approximate_equal(op: Op, build: Builder) -> Value:
    """`abs(x - y) <= tolerance`."""
    distance = build.apply("Abs", build.sub(*op.operands))
    return build.apply("LessEqual", distance, build.attribute("tolerance", 1e-5))


@rule("tf.Pow", owner=TOSA_LEGALIZER)
def integer_power(op: Op, build: Builder) -> Value | None:
    """Squares and multiplies, one bit of the exponent at a time."""
    base, exponent = op.operands
    if build.type(base).is_float:
        return None
    # A larger power fits in 32 bits only for -1, 0 and 1, where parity is all that counts.
    capped = build.apply("Minimum", exponent, build.add(build.apply("BitwiseAnd", exponent, 1), 30))
    power = build.full([1] * build.rank(base), 1, build.element(base))
    for bit in (1, 2, 4, 8, 16):
        is_clear = build.apply("Equal", build.apply("BitwiseAnd", capped, bit), 0)
        power, base = build.select(is_clear, power, build.mul(power, base)), build.mul(base, base)
    return power


@rule("tf.L2Loss", owner=TOSA_LEGALIZER)
@in_float32
def l2_loss(build: Builder, x: Value) -> Value:
    """Half the sum of squares."""
    return build.mul(build.reduce("Sum", build.mul(x, x), range(build.rank(x))), 0.5)
