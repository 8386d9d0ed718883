"""A loop of n rounds = its body n times.

Loops are legal TOSA, but they need an extension, and MLIR's lowering of TOSA refuses a loop in a loop.
"""

from tfviz.ir import Op, Value
from tfviz.repairs.definition import rule
from tfviz.repairs.patch import Patch
from tfviz.repairs.rules.structure import regions
from tfviz.targets.legalizers import TOSA_LEGALIZER

LOOP = "tf.WhileRegion"
MOST_UNROLLED_OPS = 20_000
_MOST_OPS_OF_A_SHORT_LOOP = 1_000


@rule(owner=TOSA_LEGALIZER, tidy="canonicalize,cse")
def unroll_loops(patch: Patch) -> int:
    """Unrolls a loop with a fixed number of rounds, where it is short or lies inside another."""
    loops = (op for op in patch.module.ops if op.name == LOOP and regions.is_settled(op))
    return unroll(
        patch, {op: MOST_UNROLLED_OPS if regions.is_nested(op) else _MOST_OPS_OF_A_SHORT_LOOP for op in loops}
    )


def unroll(patch: Patch, budgets: dict[Op, int]) -> int:
    """Each of these loops that has a fixed number of rounds, and then stays within its budget of ops."""
    counts = {op: _count(op, op.terminator.operands[0]) for op in budgets}
    rounds = {op: len(count) for op, count in counts.items() if count is not None}
    loops = regions.innermost([op for op in rounds if rounds[op] * sum(1 for _ in op.walk()) <= budgets[op]])
    for op in loops:
        point, values, body = patch.rewriter.before(op), op.operands, op.regions[1].blocks[0]
        for _ in range(rounds[op]):
            values = point.inline(body, list(map(point.cast, values, (x.type for x in body.arguments))))
        patch.rewriter.replace(op, list(map(point.cast, values, op.result_types)))
    return len(loops)


def _identities(value: Value) -> list[Value]:
    """The value, and each one that it is a copy of."""
    chain = [value]
    while chain[-1].producer and chain[-1].producer.name == "tf.Identity":
        chain.append(chain[-1].producer.operands[0])
    return chain


def _scalar(value: Value) -> int | None:
    constant = _identities(value)[-1].constant
    is_integer = constant is not None and not constant.ndim and constant.dtype.kind == "i"
    return int(constant) if constant is not None and is_integer else None


def _step(loop: Op, position: int) -> int | None:
    """The constant that each round adds to a carried value."""
    body = loop.regions[1].blocks[0]
    adding = _identities(body.ops[-1].operands[position])[-1].producer
    if adding and adding.name == "tf.AddV2" and adding.operands[0] is body.arguments[position]:
        return _scalar(adding.operands[1])
    return None


def _count(loop: Op, condition: Value) -> range | None:
    """For a condition that holds while counters stay below constants."""
    test = _identities(condition)[-1].producer
    if test and test.name == "tf.LogicalAnd":
        first, second = (_count(loop, side) for side in test.operands)
        return min(second, first, key=len) if first is not None and second is not None else None
    if not test or test.name != "tf.Less" or test.operands[0] not in loop.regions[0].blocks[0].arguments:
        return None
    position = test.operands[0].position
    start, step, limit = _scalar(loop.operands[position]), _step(loop, position), _scalar(test.operands[1])
    if start is None or limit is None or step is None or step <= 0:
        return None
    return range(start, limit, step)
