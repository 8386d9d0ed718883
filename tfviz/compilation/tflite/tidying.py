"""Takes out of the converter's dumps what is there only because of how tfviz runs it."""

from collections.abc import Collection

from tfviz.ir import Module, Op, parse
from tfviz.ir.attributes import filled
from tfviz.ir.editing.rewriter import Rewriter

UNFOLDING = "UnfoldLargeSplatConstantPass"
"""This pass turns each stand-in into a `tfl.fill`, so that the converter does not write it out in full."""
FLEX = "Flex"


def fill_types(text: str) -> set[str]:
    return {op.result_types[0] for op in parse(text).ops if op.name == "tfl.fill"}


def refolded(text: str, own_fills: Collection[str]) -> str:
    """Undoes `UNFOLDING`. `own_fills` has the types of the `tfl.fill` ops that were there before it."""
    rewriter = Rewriter(parse(text))
    fills = [op for op in rewriter.module.ops if _is_unfolded(op) and op.result_types[0] not in own_fills]
    for op in fills:
        [result], value = op.results, op.operands[1].constant
        assert value is not None and result.tensor is not None
        literal = filled(value.item(), result.tensor)
        rewriter.replace(op, [rewriter.before(op).constant(literal, result.type, "arith.constant")])
    for x in {x for op in fills for x in op.operands}:
        if x.producer and set(x.users) <= set(fills):
            rewriter.erase(x.producer)
    return rewriter.text()


def _is_unfolded(op: Op) -> bool:
    return op.name == "tfl.fill" and bool(op.results[0].sizes) and all(x.is_constant for x in op.operands)


def unwrapped(text: str) -> str:
    """Returns the module with each op that was set aside in the place of its `tfl.custom_tf` wrapper."""
    if "tfl.custom_tf" not in text:
        return text
    rewriter = Rewriter(parse(text))
    for op in rewriter.module.ops:
        if op.name == "tfl.custom_tf":
            rewriter.replace(op, rewriter.before(op).inline(op.regions[0].blocks[0], op.operands))
    return rewriter.text()


def with_flex_ops_named(module: Module) -> str:
    """Returns an imported file with each op that needs TensorFlow's kernels under its `tf` name."""
    rewriter = Rewriter(module)
    for op in module.ops:
        name = op.attribute("custom_code", "") if op.name == "tfl.custom" else ""
        if name.startswith(FLEX) or name.endswith(".held"):
            rewriter.modify(op, f"tf.{name.removeprefix(FLEX)}", attributes={})
    return rewriter.text()
