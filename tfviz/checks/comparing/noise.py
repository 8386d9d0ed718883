"""Puts noise into the last digits inside a StableHLO module, to show how much it amplifies rounding.

The noise is a hash of a value's bits, so equal values stay equal. A value whose last bits are zero, as those
of a whole number are, is taken to be exact and stays as it is.
"""

from itertools import pairwise

from tfviz.ir import Op, Value, parse
from tfviz.ir.attributes import enumerated, filled, integers
from tfviz.ir.dialects.stablehlo import is_in_formula, numbers
from tfviz.ir.editing.building import InsertPoint
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import TensorType

_SUMS = ("dot", "dot_general", "convolution", "reduce", "reduce_window")
_FUNCTIONS = ("exponential", "logistic", "tanh", "log", "rsqrt", "sine", "cosine", "power", "divide")
_ARITHMETIC = ("add", "subtract", "multiply", "convert")
_DECIDING = tuple(
    f"stablehlo.{name}" for name in ("compare", "floor", "ceil", "round_nearest_even", "round_nearest_afz")
)
_MOVING = tuple(
    f"stablehlo.{name}"
    for name in ("broadcast_in_dim", "reshape", "transpose", "convert", "slice", "concatenate")
)
# For each type: the integer of its width, the bits that are zero in an exact value, and how many units in the
# last place each op may be off by.
_HALF = "i16", 0b111, dict.fromkeys((*_SUMS, *_FUNCTIONS, *_ARITHMETIC), 1)
_NOISE = {
    "f32": ("i32", 0xFF, dict.fromkeys(_SUMS, 8) | dict.fromkeys(_FUNCTIONS, 2)),
    "f16": _HALF,
    "bf16": _HALF,
}


def with_noise(text: str) -> str | None:
    """Returns the module with an odd `int32` seed as its last argument, or None if no op can have noise."""
    entry = parse(text).entry
    ops = [op for op in entry.walk() if _units(op)] if entry else []
    if entry is None or not ops:
        return None
    rewriter = Rewriter(entry.module)
    seed = rewriter.add_argument(entry, TensorType((), "i32"))
    following = {op: after for block in {op.block for op in ops} for op, after in pairwise(block.ops)}
    for op in ops:
        point, [x] = rewriter.before(following[op]), op.results
        rewriter.replace_uses(x, _perturbed(point, _summed_widely(point, op) or x, _units(op), seed))
    return rewriter.text()


def _units(op: Op) -> int:
    if op.dialect != "stablehlo" or len(op.results) != 1 or is_in_formula(op):
        return 0
    is_extreme = any(inner.name in ("stablehlo.maximum", "stablehlo.minimum") for inner in op.walk())
    if is_extreme or _decides(op.results[0]):
        return 0
    type = op.results[0].tensor
    is_known = type is not None and type.is_static and type.element in _NOISE
    return _NOISE[op.results[0].element][2].get(op.name.removeprefix("stablehlo."), 0) if is_known else 0


def _decides(x: Value) -> bool:
    """Whether `x` is compared or rounded as it is. Noise would break its ties, and so excuse a wrong op."""
    return any(
        user.name in _DECIDING
        or (user.name == "stablehlo.convert" and not user.results[0].is_float)
        or (user.name in _MOVING and _decides(user.results[0]))
        for user in x.users
    )


def _summed_widely(point: InsertPoint, op: Op) -> Value | None:
    """Returns a 16-bit sum as taken in 32 bits. XLA rounds after each term, which StableHLO does not ask."""
    [x], inner = op.results, [each.name for each in op.walk()][1:]
    if x.element == "f32" or inner != ["stablehlo.add", "stablehlo.return"]:
        return None
    scalar, body = TensorType((), "f32"), point.region()
    body.add(
        "stablehlo.return",
        body.add("stablehlo.add", [body.argument(scalar), body.argument(scalar)], [scalar]),
    )
    wide = [
        point.add("stablehlo.convert", [each], [TensorType(each.sizes, "f32")])[0] for each in op.operands
    ]
    attributes = op.attributes if op.is_generic else {"dimensions": integers(numbers(op, "dimensions"))}
    total = point.add(op.name, wide, [TensorType(x.sizes, "f32")], attributes, [body])
    return point.add("stablehlo.convert", total, [x.type])[0]


def _perturbed(point: InsertPoint, x: Value, units: int, seed: Value) -> Value:
    element, mask, _ = _NOISE[x.element]
    type = TensorType(x.sizes, element)

    def apply(name: str, *operands: Value | int, gives: object = type, **attributes: str) -> Value:
        values = [
            each
            if isinstance(each, Value)
            else point.constant(filled(each, type), type, "stablehlo.constant")
            for each in operands
        ]
        return point.add(f"stablehlo.{name}", values, [gives], attributes)[0]

    bits = apply("bitcast_convert", x)
    factor = apply("convert", seed, gives=type.with_shape(()))
    hashed = apply("multiply", bits, apply("broadcast_in_dim", factor, broadcast_dimensions=integers([])))
    sign = apply("or", apply("shift_right_arithmetic", hashed, int(element[1:]) - 1), 1)
    equal = enumerated("stablehlo", "comparison_direction", "EQ")
    is_exact = apply(
        "compare", apply("and", bits, mask), 0, gives=type.with_element("i1"), comparison_direction=equal
    )
    moved = apply("add", bits, apply("multiply", sign, units))
    return apply("bitcast_convert", apply("select", is_exact, bits, moved), gives=x.type)
