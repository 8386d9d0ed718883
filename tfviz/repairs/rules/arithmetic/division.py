"""Rounding, whole quotients and remainders, which TOSA gets wrong or does not have.

TOSA divides floats by multiplying with a reciprocal, so 41 / 41 is just below 1. That is harmless until
the quotient is rounded down. Its integer division rounds toward zero.
"""

import numpy as np

from tfviz.ir import Op, Value
from tfviz.probing.specs import OpSpec
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import defect, rule, tf_ops
from tfviz.repairs.rules.arithmetic.formulas import negated_where, residual, rounded_quotient, widened
from tfviz.targets.legalizers import TOSA_LEGALIZER, XLA_LEGALIZER

_VECTOR = "63xf32"


@defect(TOSA_LEGALIZER, "Round", OpSpec.of("Round", _VECTOR, gives=_VECTOR))
def halves_rounded_up(op: Op) -> bool:
    """The lowering rounds halves up and not to even: 2.5 becomes 3."""
    return op.results[0].is_float


@rule("tf.Round", "tf.Rint", owner=TOSA_LEGALIZER, mends=[halves_rounded_up])
def round_to_even(op: Op, build: Builder) -> Value | None:
    """Halves go to the even neighbour."""
    return widened(build, _round, op.operands[0]) if build.type(op.operands[0]).is_float else None


def _round(build: Builder, x: Value) -> Value:
    below = build.apply("Floor", x)
    fraction = build.sub(x, below)
    even = build.mul(build.apply("Ceil", build.mul(below, 0.5)), 2)
    nearest = build.select(build.apply("Greater", fraction, 0.5), build.add(below, 1), below)
    return build.select(build.apply("Equal", fraction, 0.5), even, nearest)


@defect(TOSA_LEGALIZER, "FloorDiv", OpSpec.of("FloorDiv", "63xi32", 4, gives="63xi32"))
def truncated_quotient(op: Op) -> bool:
    """The lowering rounds toward zero and not down: -7 // 2 is -3."""
    return not op.results[0].is_float


@defect(TOSA_LEGALIZER, "FloorDiv", OpSpec.of("FloorDiv", _VECTOR, 41.0, gives=_VECTOR))
def inexact_quotient(op: Op) -> bool:
    """The lowering rounds down a product with a rounded reciprocal: 41.0 // 41.0 is 0."""
    divisor = op.operands[1].constant
    is_power_of_two = divisor is not None and (np.abs(np.frexp(divisor.astype(float))[0]) == 0.5).all()
    return op.results[0].is_float and not is_power_of_two


@rule(*tf_ops("FloorDiv Div TruncateDiv"), owner=TOSA_LEGALIZER, mends=[truncated_quotient, inexact_quotient])
def quotient(op: Op, build: Builder) -> Value:
    """TOSA's quotient, corrected by the remainder that it leaves."""
    x, y = op.operands
    if not build.type(x).is_float:
        whole = _divide_integers(build, x, y)
        if op.name != "tf.FloorDiv":
            return whole
        rest = build.sub(x, build.mul(whole, y))
        return build.select(_differ_in_sign(build, rest, y), build.sub(whole, 1), whole)
    if op.name == "tf.Div":
        return build.div(x, y)
    rounded = widened(build, rounded_quotient, x, y)
    if op.name == "tf.FloorDiv":
        return build.apply("Floor", rounded)
    return build.select(
        build.apply("Less", rounded, 0), build.apply("Ceil", rounded), build.apply("Floor", rounded)
    )


@defect(TOSA_LEGALIZER, "FloorMod", OpSpec.of("FloorMod", _VECTOR, 4.0, gives=_VECTOR))
def fraction_for_remainder(op: Op) -> bool:
    """The lowering gives the fraction of `x / y` and not the remainder: 7 mod 4 is 0.75."""
    return True


@rule(*tf_ops("FloorMod Mod TruncateMod"), owner=TOSA_LEGALIZER, mends=[fraction_for_remainder])
def remainder(op: Op, build: Builder) -> Value:
    """`x - q y` for the whole quotient `q`, with the product taken exactly."""
    x, y = op.operands
    if build.type(x).is_float:
        rest = widened(build, _truncated_remainder, x, y)
    else:
        rest = build.sub(x, build.mul(_divide_integers(build, x, y), y))
    if op.name != "tf.FloorMod":
        return rest
    return build.select(_differ_in_sign(build, rest, y), build.add(rest, y), rest)


@rule("tf.TruncateMod", owner=XLA_LEGALIZER)
def truncate_mod(op: Op, build: Builder) -> Value:
    """`TruncateMod` is another name for `Mod`."""
    return build.apply("Mod", *op.operands)


def _divide_integers(build: Builder, x: Value, y: Value) -> Value:
    element = build.element(x)
    if element in ("ui32", "ui64") or element.startswith("complex"):
        raise Decline(f"TOSA cannot divide {element} values")
    wide = element if element == "i64" else "i32"
    return build.cast(build.div(build.cast(x, wide), build.cast(y, wide)), element)


def _differ_in_sign(build: Builder, rest: Value, y: Value) -> Value:
    return build.select(
        build.apply("Less", y, 0), build.apply("Greater", rest, 0), build.apply("Less", rest, 0)
    )


def _truncated_remainder(build: Builder, x: Value, y: Value) -> Value:
    build.note("A float remainder is exact only while the quotient is below 2**22.")
    size, step = build.apply("Abs", x), build.apply("Abs", y)
    nearest = build.apply("Floor", build.add(build.div(size, step), 0.5))
    rest = residual(build, size, nearest, step)
    rest = build.select(build.apply("Less", rest, 0), build.add(rest, step), rest)
    rest = build.select(build.apply("Less", size, step), size, rest)
    return negated_where(build, build.apply("Less", x, 0), rest)
