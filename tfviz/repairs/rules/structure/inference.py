"""tensor<?x4> = tensor<2x4> wherever the inputs' shapes settle it, and Identity(3) = 3.

The stock pipelines infer shapes once, and fold nothing through the Identity that each inlined branch
leaves. So a size that is computed from constants can stay unknown, with every shape that follows from it.
"""

from tfviz.ir import Module, Op, parse
from tfviz.ir.rewriter import Rewriter
from tfviz.repairs.definition import Order, rule
from tfviz.repairs.patch import Patch


@rule(order=Order.STRUCTURE)
def static_shapes(patch: Patch) -> int:
    """Folds computed sizes and infers shapes again, for as long as that settles more of them."""
    module, settled = patch.module, 0
    while (hidden := _hidden_sizes(module)) or _count_unknown(module):
        rewriter = Rewriter(module)
        for op in hidden:
            rewriter.replace(op, op.operands)
        after = parse(patch.run(rewriter.text(), "tf-shape-inference,canonicalize"))
        gain = len(hidden) + max(_count_unknown(module) - _count_unknown(after), 0)
        if not gain:
            break
        module, settled = after, settled + gain
    patch.rewrite_as(module.text)
    return settled


def _hidden_sizes(module: Module) -> list[Op]:
    """The Identity ops that stand between an integer or boolean constant and the ops that compute with it."""
    hidden: dict[Op, None] = {}
    for op in module.ops:
        if op.name == "tf.Identity" and not op.is_wrapped:
            [x], [result] = op.operands, op.results
            is_constant = x.producer is not None and (x.producer.is_constant or x.producer in hidden)
            is_used = any(not user.is_structure or user.dialect == "tf" for user in result.users)
            if is_constant and is_used and x.type == result.type and x.tensor and not x.tensor.is_float:
                hidden[op] = None
    return list(hidden)


def _count_unknown(module: Module) -> int:
    """How many ops have a result whose shape is not static."""
    if not module.has_unknown_sizes:
        return 0
    return sum(any(x.tensor is not None and not x.tensor.is_static for x in op.results) for op in module.ops)
