"""The repair that expands XLA's private custom calls.

custom_call @mhlo.NAME = plain StableHLO. Only XLA knows these calls, and other compilers reject them.

erf(x) = x P(x²) / Q(x²), and top_k(x) = the front of a stable descending sort.
"""

from collections.abc import Callable, Sequence

from tfviz.ir import Op, Value
from tfviz.ir.attributes import decode, encode, enumerated, filled, integers
from tfviz.ir.editing.building import InsertPoint
from tfviz.ir.parsing.forms import dictionary
from tfviz.ir.types import TensorType
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import rule
from tfviz.repairs.patch import Patch
from tfviz.repairs.rules.open_sizes.sizes import Sizes
from tfviz.targets.stablehlo import STABLEHLO

# A minimax fit on [0, 3.9], past which erf rounds to 1. In float32 it is off by at most 4e-7.
_ERF_EDGE = 3.9
_ERF_P = (1.12837915, 0.189667262, 0.0526681406, 0.00373836556, 0.000285062767, 2.06647118e-06)
_ERF_Q = (1.0, 0.501421016, 0.113819139, 0.014914315, 0.0011573812, 3.82700299e-05)


@rule(stage="late", owner=STABLEHLO)
def custom_calls(patch: Patch) -> int:
    """Spells out XLA's private `mhlo.erf` and `mhlo.topk` calls in portable StableHLO."""
    count = 0
    for op in patch.module.ops:
        if op.name != "stablehlo.custom_call":
            continue
        callee = op.callees[0] if op.callees else op.attribute("call_target_name", "")
        if callee in _EXPANSIONS:
            try:
                patch.rewriter.replace(op, _EXPANSIONS[callee](_Hlo(patch, op)))
                count += 1
            except Decline as reason:
                patch.decline(op, str(reason))
    return count


class _Hlo:
    """Builds StableHLO ops in front of a call."""

    def __init__(self, patch: Patch, call: Op) -> None:
        self.call = call
        self.build: Builder = patch.before(call)

    def op(self, name: str, operands: Sequence[Value], type: object, **attributes: str) -> Value:
        return self.build.point.add(f"stablehlo.{name}", operands, [type], attributes)[0]

    def apply(self, name: str, *operands: Value | float) -> Value:
        """Builds the elementwise op `name`. Numbers take the type of the last operand that is a value."""
        like = [x for x in operands if isinstance(x, Value)][-1]
        return self.op(
            name, [x if isinstance(x, Value) else self.splat(x, like) for x in operands], like.type
        )

    def splat(self, number: float, like: Value) -> Value:
        type = self.build.type(like)
        if type.is_static:
            return self.op("constant", [], type, value=filled(number, type))
        sizes, scalar = Sizes(self.build), type.with_shape(())
        return sizes.broadcast(self.op("constant", [], scalar, value=filled(number, scalar)), sizes.of(like))

    def convert(self, x: Value, element: str) -> Value:
        type = self.build.type(x)
        return x if type.element == element else self.op("convert", [x], type.with_element(element))

    def polynomial(self, x: Value, coefficients: Sequence[float]) -> Value:
        result = self.splat(coefficients[-1], x)
        for coefficient in reversed(coefficients[:-1]):
            result = self.apply("add", self.apply("multiply", result, x), coefficient)
        return result

    def sorted_down(self, keys: Value, payload: Value) -> list[Value]:
        """Sorts descending on the last axis. `payload` breaks ties, so `is_stable` is not relied on."""
        comparator = self.build.point.region()
        left, right, left_at, right_at = (
            comparator.argument(TensorType((), x.element)) for x in (keys, keys, payload, payload)
        )
        choices = [("EQ", left, right), ("LT", left_at, right_at), ("GT", left, right)]
        is_first = comparator.add(
            "stablehlo.select", [_compare(comparator, *choice) for choice in choices], [TensorType((), "i1")]
        )
        comparator.add("stablehlo.return", is_first)
        attributes = {"dimension": encode(self.build.rank(keys) - 1), "is_stable": "true"}
        return self.build.point.add(
            "stablehlo.sort", [keys, payload], [keys.type, payload.type], attributes, [comparator]
        )


def _compare(point: InsertPoint, direction: str, x: Value, y: Value) -> Value:
    attributes = {"comparison_direction": enumerated("stablehlo", "comparison_direction", direction)}
    return point.add(
        "stablehlo.compare", [x, y], [TensorType(x.tensor.shape if x.tensor else None, "i1")], attributes
    )[0]


def _erf(hlo: _Hlo) -> list[Value]:
    [operand] = hlo.call.operands
    type = hlo.build.type(operand)
    if type.element == "f64":
        raise Decline("its formula is for floats of up to 32 bits")
    x = hlo.convert(operand, "f32")
    square = hlo.apply("multiply", x, x)
    numerator = hlo.apply("multiply", x, hlo.polynomial(square, _ERF_P))
    near = hlo.apply("divide", numerator, hlo.polynomial(square, _ERF_Q))
    is_far = _compare(hlo.build.point, "GT", square, hlo.splat(_ERF_EDGE**2, x))
    # A clamp would turn NaN into a number on XLA.
    is_over = _compare(hlo.build.point, "GT", hlo.apply("abs", near), hlo.splat(1, x))
    result = hlo.apply("select", hlo.apply("or", is_far, is_over), hlo.apply("sign", x), near)
    return [hlo.convert(result, type.element)]


def _top_k(hlo: _Hlo) -> list[Value]:
    [x] = hlo.call.operands
    shape = hlo.build.shape(x)
    settings = dictionary(hlo.call.attributes.get("mhlo.attributes", "{}"))
    if settings.get("largest") == "false" or "k" not in settings:
        raise Decline("it does not ask for the k largest values")
    kept = (*shape[:-1], decode(settings["k"]))
    positions = hlo.op(
        "iota", [], hlo.build.type(x).with_element("i32"), iota_dimension=encode(len(shape) - 1)
    )
    bounds = {"start_indices": [0] * len(shape), "limit_indices": kept, "strides": [1] * len(shape)}
    attributes = {name: integers(sizes) for name, sizes in bounds.items()}
    return [
        hlo.op("slice", [whole], hlo.build.type(whole).with_shape(kept), **attributes)
        for whole in hlo.sorted_down(x, positions)
    ]


_EXPANSIONS: dict[str, Callable[[_Hlo], list[Value]]] = {"mhlo.erf": _erf, "mhlo.topk": _top_k}
