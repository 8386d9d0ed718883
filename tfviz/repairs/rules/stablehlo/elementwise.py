"""StableHLO's elementwise ops as `tf` ops.

Where StableHLO leaves a result open, as for a division by zero, it is that of XLA.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.dialects.stablehlo import is_total_order
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.rules.arithmetic.signs import sign_bit
from tfviz.repairs.rules.stablehlo.stages import for_unraised
from tfviz.sources.preparing.standins import may_be_stand_in

_SAME = dict(
    pair.split(":")
    for pair in """abs:Abs add:AddV2 and:BitwiseAnd atan2:Atan2 ceil:Ceil cosine:Cos exponential:Exp
    exponential_minus_one:Expm1 floor:Floor is_finite:IsFinite log:Log log_plus_one:Log1p logistic:Sigmoid
    maximum:Maximum minimum:Minimum multiply:Mul negate:Neg not:Invert or:BitwiseOr round_nearest_even:Round
    rsqrt:Rsqrt sign:Sign sine:Sin sqrt:Sqrt subtract:Sub tan:Tan tanh:Tanh xor:BitwiseXor""".split()  # noqa: SIM905
)
_ON_BOOLEANS = {
    **dict.fromkeys(("add", "or", "maximum"), "LogicalOr"),
    **dict.fromkeys(("multiply", "and", "minimum"), "LogicalAnd"),
    "not": "LogicalNot",
    "xor": "NotEqual",
}
_COMPARISONS = {
    "EQ": "Equal",
    "NE": "NotEqual",
    "GT": "Greater",
    "GE": "GreaterEqual",
    "LT": "Less",
    "LE": "LessEqual",
}
SATURATED = ("i8", "i16", "i32", "ui8", "ui16")
_SPREADING = (
    *(f"stablehlo.{name}" for name in ("broadcast_in_dim", "broadcast", "reshape", "convert")),
    *("tf.BroadcastTo", "tf.Reshape"),
)
_FLOAT_OF_FORMAT = {"e5m10": "f16", "e8m7": "bf16", "e8m23": "f32", "e11m52": "f64"}


def elementwise(build: Builder, op: Op, operands: Sequence[Value]) -> Value:
    """Returns what the elementwise `op` gives for `operands`, which may have any shapes that broadcast."""
    name = op.name.removeprefix("stablehlo.")
    if name in _ON_BOOLEANS and operands[0].element == "i1":
        return build.apply(_ON_BOOLEANS[name], *operands)
    if operands[0].element.startswith("complex") and name not in ("add", "subtract", "multiply"):
        raise Decline("it computes on complex numbers")
    if name in _SAME:
        return build.apply(_SAME[name], *operands)
    if name not in _FORMULAS:
        raise Decline(f"it holds a {op.name}")
    return _FORMULAS[name](build, op, *operands)


def _compare(build: Builder, op: Op, x: Value, y: Value) -> Value:
    direction = op.attributes["predicate"]
    if x.element == "i1":
        x, y = build.cast(x, "i32"), build.cast(y, "i32")
    if not (x.is_float and is_total_order(op)):
        return build.apply(_COMPARISONS[direction], x, y)
    if direction in ("EQ", "NE"):
        result = build.apply("LogicalOr", _precedes(build, x, y), _precedes(build, y, x))
    else:
        result = _precedes(build, x, y) if direction in ("LT", "GE") else _precedes(build, y, x)
    return result if direction in ("NE", "LT", "GT") else build.apply("LogicalNot", result)


def _precedes(build: Builder, x: Value, y: Value) -> Value:
    """Returns `x < y` in the total order of floats, in which -0 precedes 0 and NaN comes last."""
    by_sign = build.apply("LogicalAnd", sign_bit(build, x), build.apply("LogicalNot", sign_bit(build, y)))
    ordered = build.select(build.apply("Equal", x, y), by_sign, build.apply("Less", x, y))
    return build.select(build.apply("IsNan", y), build.apply("Equal", x, x), ordered)


def may_be_undefined(divisor: Value) -> bool:
    """Whether an integer `divisor` may be 0, or the -1 by which the lowest number overflows."""
    values = spread_constant(divisor)
    return not divisor.is_float and (values is None or bool(np.isin(values, (0, -1)).any()))


def unspread(x: Value) -> Value:
    """Returns the value that `x` is broadcast or reshaped from."""
    while (op := x.producer) and op.name in _SPREADING and op.operands[0].element == x.element:
        x = op.operands[0]
    return x


def spread_constant(x: Value) -> np.ndarray | None:
    """Returns the constant that `x` is spread from, or None if there is none or it may be a stand-in."""
    values = unspread(x).constant
    return None if values is None or may_be_stand_in(values) else values


def _safe_divisor(build: Builder, y: Value) -> tuple[Value, Value]:
    """Returns whether `y` is 0, and `y` with 1 in the place of 0 and -1."""
    is_zero = build.apply("Equal", y, 0)
    if y.element.startswith("u"):
        return is_zero, build.select(is_zero, 1, y)
    return is_zero, build.select(build.apply("LogicalOr", is_zero, build.apply("Equal", y, -1)), 1, y)


def _divide(build: Builder, op: Op, x: Value, y: Value) -> Value:
    if not may_be_undefined(y):
        return build.apply("RealDiv" if x.is_float else "TruncateDiv", x, y)
    is_zero, safe = _safe_divisor(build, y)
    quotient = build.apply("TruncateDiv", x, safe)
    if x.element.startswith("u"):
        return build.select(is_zero, build.limits(x)[1], quotient)
    return build.select(
        is_zero, -1, build.select(build.apply("Equal", y, -1), build.apply("Neg", x), quotient)
    )


def _remainder(build: Builder, op: Op, x: Value, y: Value) -> Value:
    is_zero, safe = _safe_divisor(build, y) if may_be_undefined(y) else (None, y)
    if x.is_float or x.element in ("i32", "i64"):
        remainder = build.apply("TruncateMod", x, safe)
    else:
        remainder = build.sub(x, build.mul(build.apply("TruncateDiv", x, safe), safe))
    return build.select(is_zero, x, remainder) if is_zero else remainder


def _power(build: Builder, op: Op, x: Value, y: Value) -> Value:
    if x.is_float or x.element.startswith("u"):
        return build.apply("Pow", x, y)
    power = build.apply("Pow", x, build.apply("Maximum", y, 0))
    return build.select(build.apply("Less", y, 0), build.cast(build.apply("Equal", x, 1), x.element), power)


def bits_of(x: Value) -> int:
    return int(x.element.lstrip("ui"))


def _shift(build: Builder, op: Op, x: Value, y: Value) -> Value:
    kind, bits = op.name.rpartition("_")[2], bits_of(x)
    if x.element in ("ui8", "ui16"):
        # In 32 bits, the number has the sign that the kind of shift asks for.
        wide = build.cast(x, "i32")
        if kind == "arithmetic":
            wide = build.select(build.apply("Less", wide, 1 << bits - 1), wide, build.sub(wide, 1 << bits))
        shifted = _shifted(build, kind, wide, build.cast(y, "i32"), bits)
        return build.cast(build.apply("BitwiseAnd", shifted, (1 << bits) - 1), x.element)
    if x.element.startswith("u") and kind == "arithmetic":
        raise Decline(f"no `tf` op shifts the sign into a {x.element}")
    return _shifted(build, kind, x, y, bits)


def _shifted(build: Builder, kind: str, x: Value, y: Value, bits: int) -> Value:
    is_within = build.apply("LogicalAnd", build.apply("GreaterEqual", y, 0), build.apply("Less", y, bits))
    amount = build.select(is_within, y, bits - 1)
    shifted = build.apply("LeftShift" if kind == "left" else "RightShift", x, amount)
    if kind == "arithmetic":
        return shifted
    if kind == "logical" and x.element.startswith("i"):
        # These are the copies of the sign that the shift brought in.
        copies = build.apply("LeftShift", build.apply("RightShift", build.limits(x)[0], amount), 1)
        shifted = build.apply("BitwiseAnd", shifted, build.apply("Invert", copies))
    return build.select(is_within, shifted, 0)


def _bit(build: Builder, x: Value, position: int) -> Value:
    return build.apply("BitwiseAnd", build.apply("RightShift", x, position), 1)


def _count_ones(build: Builder, op: Op, x: Value) -> Value:
    total = _bit(build, x, 0)
    for position in range(1, bits_of(x)):
        total = build.add(total, _bit(build, x, position))
    return total


def _leading_zeros(build: Builder, op: Op, x: Value) -> Value:
    for step in range(int(math.log2(bits_of(x)))):
        x = build.apply("BitwiseOr", x, build.apply("RightShift", x, 1 << step))
    return build.sub(bits_of(x), _count_ones(build, op, x))


def _convert(build: Builder, op: Op, x: Value) -> Value:
    """Casts `x`. A float that does not fit becomes the nearest integer that does, and NaN becomes 0."""
    [result] = op.results
    if not x.is_float or result.element not in SATURATED:
        return build.cast(x, result.element)
    x, (lowest, highest) = x if x.element == "f64" else build.cast(x, "f32"), build.limits(result)
    # The highest `int32` is no `float32`, so the cast gets the one below it.
    edge = (
        float(np.nextafter(np.float32(highest), np.float32(0)))
        if result.element == "i32" and x.element == "f32"
        else highest
    )
    within = build.apply("Minimum", build.apply("Maximum", x, lowest), edge)
    whole = build.cast(build.select(build.apply("Equal", x, x), within, 0), result.element)
    return whole if edge == highest else build.select(build.apply("Greater", x, edge), highest, whole)


def _cube_root(build: Builder, op: Op, x: Value) -> Value:
    wide = x if x.element == "f64" else build.cast(x, "f32")
    root = build.apply("Pow", build.apply("Abs", wide), 1 / 3)
    return build.cast(build.select(build.apply("Less", wide, 0), build.apply("Neg", root), root), x.element)


def _round_away(build: Builder, op: Op, x: Value) -> Value:
    magnitude = build.apply("Abs", x)
    whole = build.apply("Floor", magnitude)
    whole = build.select(
        build.apply("GreaterEqual", build.sub(magnitude, whole), 0.5), build.add(whole, 1), whole
    )
    return build.select(build.apply("Less", x, 0), build.apply("Neg", whole), whole)


def _reduce_precision(build: Builder, op: Op, x: Value) -> Value:
    if (element := _FLOAT_OF_FORMAT.get(op.attributes["format"])) is None:
        raise Decline(f"no element type has the format {op.attributes['format']}")
    if element == "f64" or (element == "f32" and x.element != "f64"):
        return x
    # The identity keeps `canonicalize` from merging the two casts.
    narrow = build.apply("Identity", build.cast(x, element))
    if element == "f16":
        # The op keeps no subnormal number.
        narrow = build.select(build.apply("Less", build.apply("Abs", narrow), 2**-14), 0, narrow)
    return build.cast(narrow, x.element)


_FORMULAS: dict[str, Callable[..., Value]] = {
    "cbrt": _cube_root,
    "clamp": lambda build, _, low, x, high: build.apply("Minimum", build.apply("Maximum", x, low), high),
    "compare": _compare,
    "convert": _convert,
    "count_leading_zeros": _leading_zeros,
    "divide": _divide,
    "popcnt": _count_ones,
    "power": _power,
    "reduce_precision": _reduce_precision,
    "remainder": _remainder,
    "round_nearest_afz": _round_away,
    "select": lambda build, _, condition, x, y: build.select(condition, x, y),
    **dict.fromkeys(("shift_left", "shift_right_arithmetic", "shift_right_logical"), _shift),
}


@for_unraised(" ".join([*_SAME, *_FORMULAS]))
def raise_elementwise(op: Op, build: Builder) -> Value:
    """Spells an elementwise op with `tf` ops, for any divisor, shift and exponent."""
    return elementwise(build, op, op.operands)
