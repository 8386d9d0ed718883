"""Trigonometry for TOSA, whose lowering has a 16-bit table for sine and cosine and nothing for the rest."""

import math

from tfviz.ir import Op, Value
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import rule
from tfviz.repairs.rules.arithmetic.formulas import fitted, negated_where, polynomial, square_root, widened
from tfviz.targets.legalizers import TOSA_LEGALIZER
from tfviz.targets.stablehlo import STABLEHLO


def _pi_in_parts() -> list[float]:
    """The first three have so few bits that their products with a count of half turns are exact."""
    parts: list[float] = []
    for bits in (6, 14, 22):
        parts.append(math.floor((math.pi - sum(parts)) * 2**bits) / 2**bits)
    return [*parts, math.pi - sum(parts)]


@rule("tf.Sin", "tf.Cos", "tf.Tan", owner=TOSA_LEGALIZER)
def trigonometric(op: Op, build: Builder) -> Value:
    """Half turns are taken off the angle, and a polynomial gives the sine of the rest."""
    return widened(build, {"tf.Sin": _sin, "tf.Cos": _cos, "tf.Tan": _tan}[op.name], op.operands[0])


@rule("tf.Tan", "tf.Atan2", owner=STABLEHLO)
def tangents(op: Op, build: Builder) -> Value:
    """The same polynomials, since IREE cannot compile `stablehlo.tan` and gives NaN for `atan2(0, 0)`."""
    return widened(build, _tan if op.name == "tf.Tan" else _atan2, *op.operands)


def _sin(build: Builder, x: Value) -> Value:
    turns = build.apply("Floor", build.add(build.mul(x, 1 / math.pi), 0.5))
    return negated_where(build, _is_odd(build, turns), _sin_of_rest(build, x, turns))


def _cos(build: Builder, x: Value) -> Value:
    turns = build.apply("Floor", build.mul(x, 1 / math.pi))
    rest = _sin_of_rest(build, x, build.add(turns, 0.5))
    return build.select(_is_odd(build, turns), rest, build.apply("Neg", rest))


def _tan(build: Builder, x: Value) -> Value:
    return build.div(_sin(build, x), _cos(build, x))


def _is_odd(build: Builder, whole: Value) -> Value:
    half = build.mul(whole, 0.5)
    return build.apply("Greater", half, build.apply("Floor", half))


def _sin_over_x(square: float) -> float:
    return math.sin(math.sqrt(square)) / math.sqrt(square)


def _sin_of_rest(build: Builder, x: Value, half_turns: Value) -> Value:
    for part in _pi_in_parts():
        x = build.sub(x, build.mul(half_turns, part))
    # Neighbouring floats lie more than a turn apart in huge angles, whose rest is then out of range.
    x = build.apply("Maximum", build.apply("Minimum", x, 1.7), -1.7)
    return build.mul(x, polynomial(build, fitted(_sin_over_x, 0, 1.7**2, 5), build.mul(x, x)))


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
    angle = build.mul(slope, polynomial(build, fitted(_atan_over_x, 0, 1, 8), build.mul(slope, slope)))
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
