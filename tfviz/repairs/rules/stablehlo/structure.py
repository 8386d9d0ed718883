"""StableHLO's control flow, and XLA's own custom calls, as `tf` ops."""

from tfviz.ir import Op, Value
from tfviz.ir.attributes import decode, encode
from tfviz.ir.dialects.stablehlo import call_target
from tfviz.ir.parsing.forms import dictionary
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import rule
from tfviz.repairs.rules.stablehlo.sorting import largest
from tfviz.repairs.rules.stablehlo.stages import for_unraised

_CALLED = {"mhlo.erf": "Erf", "mhlo.tan": "Tan"}


@for_unraised("case if while")
def raise_control_flow(op: Op, build: Builder) -> list[Value]:
    """Moves the regions of a branch or a loop into the `tf` op of that kind."""
    if not all(x.tensor for x in (*op.operands, *op.results)):
        raise Decline("it carries a token or a tuple")
    bodies = [build.point.region() for _ in op.regions]
    for region, body in zip(op.regions, bodies, strict=True):
        block = region.blocks[0]
        arguments = [body.argument(x.type) for x in op.operands[: len(block.arguments)]]
        body.add("tf.Yield", body.inline(block, arguments))
    name = f"tf.{op.name.removeprefix('stablehlo.').title()}Region"
    return build.point.add(name, op.operands, op.result_types, {"is_stateless": encode(True)}, bodies)


@for_unraised("custom_call")
def raise_custom_call(op: Op, build: Builder) -> Value | list[Value] | None:
    """Turns the calls that stand for `erf`, `tan` and `top_k` into the `tf` ops."""
    target, attributes = call_target(op), dictionary(op.attributes.get("mhlo.attributes", "{}"))
    if target in _CALLED:
        return build.apply(_CALLED[target], *op.operands)
    if target != "mhlo.topk" or not decode(attributes.get("largest", "true")):
        return None
    return largest(build, op.operands[0], decode(attributes["k"]))


@rule("stablehlo.custom_call", stage="source")
def shape_assertions(op: Op, build: Builder) -> list[Value] | None:
    """Drops the run-time checks that JAX puts on symbolic sizes."""
    if call_target(op) != "shape_assertion":
        return None
    build.note(
        "JAX's checks of the symbolic sizes were dropped. Sizes that they refuse give undefined results."
    )
    return []
