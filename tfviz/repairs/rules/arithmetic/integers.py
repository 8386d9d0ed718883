"""Repairs of integer overflow and of shifts.

x + y = ((x ^ m) + y) ^ m, where m is the sign bit if both have the same sign, and else 0.

TensorFlow's integers wrap around, and it clamps the amount of a shift. TOSA defines neither.
"""

from tfviz.ir import Op, Value
from tfviz.probing.specs import OpSpec
from tfviz.repairs.analysis.bounds import Bounds
from tfviz.repairs.analysis.ranges import bounds_of, ranges_of
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import defect, rule
from tfviz.repairs.rules.lowered.tosa_building import Tosa
from tfviz.targets.legalizers import TOSA_LEGALIZER

_SIGN = -(2**31)
_VECTOR = "63xi32"
# This many 16-bit numbers can be summed in 32 bits without overflow.
_MOST_TERMS = 2**15


@defect(
    TOSA_LEGALIZER,
    "Add AddV2 AddN BiasAdd Sub SquaredDifference Neg Abs Sum",
    OpSpec.of("AddV2", _VECTOR, _VECTOR, gives=_VECTOR),
    is_edge_case=True,
)
def undefined_overflow(op: Op) -> bool:
    """TOSA defines no result for a sum that overflows, or else saturates, where TensorFlow wraps around."""
    if op.name == "tf.Neg" and op.results[0].element in ("i8", "i16"):
        return True
    return op.results[0].element == "i32" and ranges_of(op.module).may_overflow(op.results[0])


@rule(
    *(f"tosa.{name}" for name in ("add", "sub", "negate", "abs", "reduce_sum")),
    stage="late",
    owner=TOSA_LEGALIZER,
    mends=[undefined_overflow],
)
def wrap_around(op: Op, build: Builder) -> Value | None:
    """Adds and subtracts `int32` without an overflow, where the ranges of the values allow one."""
    if not undefined_overflow.is_present(op) or _is_wrapped(op):
        return None
    tosa, x = Tosa(build), op.operands[0]
    if op.name == "tosa.reduce_sum":
        return _sum(tosa, x, build.attribute("axis"))
    if op.name in ("tosa.negate", "tosa.abs"):
        # The lowest integer is its own negative.
        is_lowest = tosa.apply("equal", x, _SIGN)
        [result] = build.like([tosa.apply("maximum", x, _SIGN + 1)], op.result_types)
        return tosa.apply("select", is_lowest, x, result)
    x, y = (
        tosa.reshape(operand, (1,) * (build.rank(op.results[0]) - build.rank(operand)) + build.shape(operand))
        for operand in op.operands
    )
    differing = tosa.apply("bitwise_xor", x, y)
    flip = tosa.apply(
        "bitwise_and", differing if op.name == "tosa.sub" else tosa.apply("bitwise_not", differing), _SIGN
    )
    [result] = build.like([tosa.apply("bitwise_xor", x, flip), y], op.result_types)
    return tosa.apply("bitwise_xor", result, flip)


def _is_wrapped(op: Op) -> bool:
    first, users = op.operands[0].producer, op.results[0].users
    if first is None or first.name != "tosa.bitwise_xor" or len(users) != 1:
        return False
    flip = first.operands[1]
    if flip.producer is None:
        return False
    is_sign = any(bounds_of(mask) == (_SIGN, _SIGN) for mask in flip.producer.operands)
    return is_sign and users[0].name == first.name and users[0].operands[1] is flip


def _sum(tosa: Tosa, x: Value, axis: int) -> Value:
    """Sums the low and the high 16 bits separately. TOSA's `mul`, which joins them, wraps around."""
    if (size := tosa.build.shape(x)[axis]) > _MOST_TERMS:
        starts = range(0, size, _MOST_TERMS)
        parts = [
            tosa.reduce("sum", tosa.slice(x, axis, at, min(at + _MOST_TERMS, size)), axis) for at in starts
        ]
        return tosa.reduce("sum", tosa.concat(parts, axis), axis)
    low = tosa.apply("bitwise_and", x, 0xFFFF)
    high = tosa.apply("bitwise_and", tosa.apply("logical_right_shift", x, 16), 0xFFFF)
    return tosa.apply(
        "add", tosa.apply("mul", tosa.reduce("sum", high, axis), 2**16), tosa.reduce("sum", low, axis)
    )


def _amounts(op: Op) -> Bounds:
    return Bounds(0, int(op.results[0].element.lstrip("ui")) - 1)


@defect(
    None, "LeftShift RightShift", OpSpec.of("LeftShift", _VECTOR, _VECTOR, gives=_VECTOR), is_edge_case=True
)
def unclamped_shift(op: Op) -> bool:
    """The lowering does not clamp an amount that is negative, or as large as the type is wide."""
    return not bounds_of(op.operands[1]).within(_amounts(op))


@rule(mends=[unclamped_shift])
def shift_amounts(op: Op, build: Builder) -> Value:
    """Clamps the amount of a shift."""
    x, amount = op.operands
    clamped = build.apply("Minimum", build.apply("Maximum", amount, 0), _amounts(op).high)
    return build.like([x, clamped], op.result_types)[0]
