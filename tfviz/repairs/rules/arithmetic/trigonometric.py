"""Trigonometry for TOSA, whose lowering has a 16-bit table for sine and cosine and nothing for the rest."""

import math

from tfviz.ir import Op, Value
from tfviz.ir.editing.holding import deferred
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import rule
from tfviz.repairs.rules.arithmetic.formulas import (
    fit_polynomial,
    negated_where,
    polynomial,
    square_root,
    widened,
)
from tfviz.targets.legalizers import TOSA_LEGALIZER


@rule("tf.Sin", "tf.Cos", "tf.Tan", owner=TOSA_LEGALIZER)
def trigonometric(op: Op, build: Builder) -> Value:
    """TOSA's own `sin` and `cos`, and their quotient."""
    [x] = op.operands
    if not build.type(x).is_float:
        raise Decline("TOSA has no complex numbers")
    return widened(build, _tan, x) if op.name == "tf.Tan" else _native(build, op.name[3:].lower(), x)


def _native(build: Builder, name: str, x: Value) -> Value:
    return build.op(deferred(f"tosa.{name}"), [x], x.type)


def _tan(build: Builder, x: Value) -> Value:
    return build.div(_native(build, "sin", x), _native(build, "cos", x))


@rule("tf.Atan", "tf.Atan2", "tf.Asin", "tf.Acos", owner=TOSA_LEGALIZER)
def inverse_trigonometric(op: Op, build: Builder) -> Value:
    """A polynomial gives the angle within an eighth of a turn, and symmetry the rest."""
    unary = {"tf.Atan": _atan, "tf.Asin": _asin, "tf.Acos": _acos}
    return widened(build, _atan2 if op.name == "tf.Atan2" else unary[op.name], *op.operands)


def _atan_over_x(square: float) -> float:
    return math.atan(math.sqrt(square)) / math.sqrt(square)


def _atan(build: Builder, x: Value) -> Value:
    size = build.apply("Abs", x)
    is_steep = build.apply("Greater", size, 1)
    slope = build.select(is_steep, build.apply("Reciprocal", size), size)
    angle = build.mul(
        slope, polynomial(build, fit_polynomial(_atan_over_x, 0, 1, 8), build.mul(slope, slope))
    )
    angle = build.select(is_steep, build.sub(math.pi / 2, angle), angle)
    return negated_where(build, build.apply("Less", x, 0), angle)


def _atan2(build: Builder, y: Value, x: Value) -> Value:
    rise, run = build.apply("Abs", y), build.apply("Abs", x)
    # Two zeros or two infinities have no quotient.
    slope = build.select(build.apply("Equal", rise, run), build.apply("Sign", rise), build.div(rise, run))
    angle = _atan(build, slope)
    angle = build.select(_has_sign_bit(build, x), build.sub(math.pi, angle), angle)
    return negated_where(build, _has_sign_bit(build, y), angle)


def _has_sign_bit(build: Builder, x: Value) -> Value:
    return build.apply("Less", build.add(x, build.apply("Reciprocal", x)), 0)


def _other_leg(build: Builder, x: Value) -> Value:
    return square_root(build, build.mul(build.sub(1, x), build.add(x, 1)))


def _asin(build: Builder, x: Value) -> Value:
    return _atan(build, build.div(x, _other_leg(build, x)))


def _acos(build: Builder, x: Value) -> Value:
    return _atan2(build, _other_leg(build, x), x)
