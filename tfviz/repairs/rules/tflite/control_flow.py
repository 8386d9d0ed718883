"""Repairs of the branches and loops in what Arm's converter gives."""

from tfviz.ir import Block, Op, Value
from tfviz.ir.analysis.flow import bodies_of
from tfviz.ir.editing.building import InsertPoint
from tfviz.ir.model import outside_values
from tfviz.repairs.definition import Order, rule
from tfviz.repairs.patch import Patch
from tfviz.targets.tosa import TOSA


@rule(owner=TOSA, stage="converted")
def inlined_branches(patch: Patch) -> int:
    """Makes a `tosa.cond_if` of a branch that Arm's converter leaves, with its two functions inside."""
    module = patch.module
    branches = [op for op in module.ops if op.name == "tf.If" and bodies_of(op)]
    # The branches inside a function go first.
    hosts = {op.function.symbol for op in branches if op.function}
    innermost = [op for op in branches if hosts.isdisjoint(op.callees)]
    for op in innermost:
        point = patch.rewriter.before(op)
        bodies = [_copied(point, body.blocks[0], op.operands[1:], []) for body in bodies_of(op)]
        patch.rewriter.replace(op, point.add("tosa.cond_if", op.operands, op.result_types, {}, bodies))
    still_called = {symbol for op in module.ops if op not in innermost for symbol in op.callees}
    for symbol in {symbol for op in innermost for symbol in op.callees} - still_called:
        patch.rewriter.erase(module.functions[symbol])
    return len(innermost)


@rule(owner=TOSA, stage="converted", order=Order.FLATTENING)
def isolated_loops(patch: Patch) -> int:
    """Passes a loop the values that it takes from outside, as TOSA asks."""
    loops = [op for op in patch.module.ops if op.name == "tosa.while_loop" and _captured(op)]
    innermost = [op for op in loops if not any(inner in loops for inner in op.walk() if inner is not op)]
    for op in innermost:
        point, captured = patch.rewriter.before(op), _captured(op)
        bodies = [
            _copied(point, region.blocks[0], op.operands, captured, carries=region is op.regions[1])
            for region in op.regions
        ]
        operands = [*op.operands, *captured]
        results = point.add(op.name, operands, [x.type for x in operands], {}, bodies)
        patch.rewriter.replace(op, results[: len(op.results)])
    return len(innermost)


def _captured(loop: Op) -> list[Value]:
    """Returns the values that the loop's regions take from outside, but for constants."""
    blocks = [region.blocks[0] for region in loop.regions]
    used = outside_values([op for block in blocks for op in block.ops])
    return [x for x in used if not x.is_constant and x.block not in blocks]


def _copied(
    point: InsertPoint, block: Block, given: list[Value], captured: list[Value], carries: bool = False
) -> InsertPoint:
    """Returns a region with the ops of `block`, which takes `given` and `captured` and uses nothing else."""
    body = point.region()
    arguments = [body.argument(x.type) for x in given]
    mapping = {x: body.argument(x.type) for x in captured}
    results = body.inline_with_constants(block, arguments, mapping)
    body.add("tosa.yield", [*results, *(mapping[x] for x in captured if carries)])
    return body
