"""The regions that compute on single elements, such as the body of a reduction, applied to whole tensors."""

from collections.abc import Sequence

import numpy as np

from tfviz.ir import Op, Value
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.rules.stablehlo.elementwise import elementwise, spread_constant

# The raising pass also raises the ops in the region of an op that it leaves.
_REDUCTIONS = {
    **dict.fromkeys(("stablehlo.add", "tf.AddV2"), "Sum"),
    **dict.fromkeys(("stablehlo.multiply", "tf.Mul"), "Prod"),
    **dict.fromkeys(("stablehlo.maximum", "tf.Maximum"), "Max"),
    **dict.fromkeys(("stablehlo.minimum", "tf.Minimum"), "Min"),
}
_ON_BOOLEANS = {
    **dict.fromkeys(("stablehlo.or", "tf.LogicalOr", "Sum", "Max"), "Any"),
    **dict.fromkeys(("stablehlo.and", "tf.LogicalAnd", "Prod", "Min"), "All"),
}
JOINS = {
    "Sum": "AddV2",
    "Prod": "Mul",
    "Max": "Maximum",
    "Min": "Minimum",
    "Any": "LogicalOr",
    "All": "LogicalAnd",
}
"""The elementwise op that each reduction repeats."""


def reduction_of(op: Op) -> str:
    """Returns "Sum", "Max" or the like if the region of `op` is that of its two arguments, or else ""."""
    *body, end = op.regions[0].blocks[0].ops
    if len(body) != 1 or len(op.results) != 1 or op.operands[0].element != op.results[0].element:
        return ""
    [inner] = body
    if inner.pieces and (set(inner.operands) != set(op.arguments) or end.operands != inner.results):
        return ""
    name = _REDUCTIONS.get(inner.name, "")
    return _ON_BOOLEANS.get(name or inner.name, "") if op.results[0].element == "i1" else name


def is_neutral(build: Builder, reduction: str, initial: Value) -> bool:
    value = spread_constant(initial)
    return value is not None and bool(np.all(value == build.neutral(reduction, initial)))


def applied(build: Builder, op: Op, arguments: Sequence[Value]) -> list[Value]:
    """Returns what the region of `op` gives for each element of `arguments`, which broadcast together."""
    *body, end = op.regions[0].blocks[0].ops
    if not end.pieces:
        return [elementwise(build, body[0], arguments)]
    values = {own: build.cast(x, own.element) for own, x in zip(op.arguments, arguments, strict=True)}
    for inner in body:
        if (
            inner.regions
            or len(inner.results) != 1
            or any(x.shape for x in (*inner.operands, *inner.results))
        ):
            raise Decline(f"its region holds a {inner.name} that does not work on single elements")
        if inner.is_constant:
            build.point.clone(inner, values)
        else:
            values[inner.results[0]] = _applied_op(build, inner, [values.get(x, x) for x in inner.operands])
    shape = np.broadcast_shapes(*map(build.shape, arguments))
    return [build.broadcast(values.get(x, x), shape) for x in end.operands]


def _applied_op(build: Builder, op: Op, operands: list[Value]) -> Value:
    if op.name in ("stablehlo.reshape", "stablehlo.broadcast_in_dim", "tf.Identity"):
        return operands[0]
    if op.dialect != "tf":
        return elementwise(build, op, operands)
    if op.name in ("tf.Select", "tf.SelectV2"):
        return build.select(operands[0], operands[1], operands[2])
    shape = np.broadcast_shapes(*map(build.shape, operands))
    ranked = [build.with_rank(x, len(shape)) for x in operands]
    return build.point.add(op.name, ranked, [build.type(op.results[0]).with_shape(shape)], op.attributes)[0]
