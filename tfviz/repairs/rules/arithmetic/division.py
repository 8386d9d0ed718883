"""Rounding, whole quotients and remainders, which TOSA gets wrong or does not have.

Its integer division rounds toward zero, and it divides floats by multiplying with a reciprocal.
"""

import math
from functools import partial

import ml_dtypes
import numpy as np

from tfviz.ir import Op, Value
from tfviz.probing.specs import OpSpec
from tfviz.repairs.analysis.ranges import bounds_of
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import defect, rule, tf_ops
from tfviz.repairs.rules.arithmetic.formulas import (
    is_finite,
    is_power_of_two,
    negated_where,
    residual,
    rounded_quotient,
    safe_scale,
    widened,
)
from tfviz.targets.legalizers import TOSA_LEGALIZER, XLA_LEGALIZER

_VECTOR = "63xf32"
# Each round of a float remainder removes this many bits of the quotient.
_BITS = 21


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
    return op.results[0].is_float and not is_power_of_two(op.operands[1].constant)


@rule(*tf_ops("FloorDiv Div TruncateDiv"), owner=TOSA_LEGALIZER, mends=[truncated_quotient, inexact_quotient])
def quotient(op: Op, build: Builder) -> Value:
    """TOSA's quotient, corrected by the remainder that it leaves."""
    x, y = op.operands
    if not build.type(x).is_float:
        whole = _divide_integers(build, x, y)
        if op.name != "tf.FloorDiv":
            return whole
        rest = build.sub(x, build.mul(whole, y))
        return build.sub(whole, build.cast(_differ_in_sign(build, rest, y), whole.element))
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
    """`x - q y` for the whole quotient `q`, with the product taken exactly, 21 bits of `q` at a time."""
    x, y = op.operands
    if build.type(x).is_float:
        limits, (low, high) = ml_dtypes.finfo(str(build.type(x).dtype)), bounds_of(y)
        least = max(low, -high, float(limits.smallest_subnormal), 2.0**-126)
        bits = math.log2(min(max(bounds_of(x).size, least), float(limits.max))) - math.log2(least)
        rounds = int(bits // _BITS) + 1 if math.isfinite(bits) else 1
        rest = widened(build, partial(_truncated_remainder, rounds=rounds), x, y)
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


def _truncated_remainder(build: Builder, x: Value, y: Value, rounds: int) -> Value:
    known, rest = build.constant(y), build.apply("Abs", x)
    if known is not None and is_power_of_two(known):
        step = np.abs(known)
        whole = build.mul(build.apply("Floor", build.mul(rest, 1 / step)), step)
        # Where the quotient overflows, `x` is a multiple, or else not finite.
        rest = build.sub(rest, build.select(is_finite(build, whole), whole, rest))
    else:
        steps = [build.apply("Abs", y)]
        while len(steps) < rounds:
            steps.append(build.mul(steps[-1], 2.0**_BITS))
        for step in reversed(steps):
            rest = _reduced(build, rest, step)
    return negated_where(build, build.apply("Less", x, 0), rest)


def _reduced(build: Builder, size: Value, step: Value) -> Value:
    """Returns `size mod step`. The quotient must have no more than `_BITS` bits."""
    scale = safe_scale(build, step)
    x, y = build.mul(size, scale), build.mul(step, scale)
    nearest = build.apply("Floor", build.add(build.mul(x, build.apply("Reciprocal", y)), 0.5))
    rest = residual(build, x, nearest, y)
    rest = build.select(build.apply("Less", rest, 0), build.add(rest, y), rest)
    return build.select(
        build.apply("Less", size, step), size, build.mul(rest, safe_scale(build, step, is_inverse=True))
    )
