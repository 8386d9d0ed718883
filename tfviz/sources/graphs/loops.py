"""Carries the sizes that the user chose through loops.

A loop that was traced with an open batch size declares that its shapes may vary, and shape inference
believes it. The declaration is dropped if inference then shows that every shape stays the same.
"""

from tfviz.engine.pass_runner import run_pipeline
from tfviz.ir import Module, Op, parse
from tfviz.ir.editing.rewriter import Rewriter

_DECLARATION = "shape_invariant"


def with_chosen_sizes(text: str) -> str:
    """Returns the module with shapes inferred through its loops, or unchanged if that is not sound."""
    rewriter = Rewriter(parse(text))
    loops = [op for op in rewriter.module.ops if op.name == "tf.While" and _DECLARATION in op.attributes]
    for op in loops:
        rewriter.modify(
            op, attributes={key: value for key, value in op.attributes.items() if key != _DECLARATION}
        )
    succeeded, inferred = run_pipeline(rewriter.text(), "tf-shape-inference", None) if loops else (False, "")
    if succeeded:
        module = parse(inferred)
        if all(_keeps_its_shapes(op, module) for op in module.ops if op.name == "tf.While"):
            return inferred
    return text


def _keeps_its_shapes(loop: Op, module: Module) -> bool:
    body = module.functions[loop.attributes["body"].lstrip("@").strip('"')].regions[0].blocks[0]
    return all(
        before.type == after.inner.type or before.holds("variant")
        for before, after in zip(loop.operands, body.ops[-1].operands, strict=True)
    )
