"""A loop of n rounds = its body n times = a loop of n - 1 rounds, and then its body once more.

Loops are legal in both targets, but compilers take only the simplest: MLIR's lowering of TOSA refuses a
loop in a loop, and IREE crashes on one that carries a value which it does not read.
"""

from dataclasses import dataclass

from tfviz.ir import Op, Value
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import Order, rule
from tfviz.repairs.patch import Patch
from tfviz.repairs.rules.structure import regions
from tfviz.targets.legalizers import TOSA_LEGALIZER
from tfviz.targets.runners.iree import IREE

_LOOP = "tf.WhileRegion"
_MOST_UNROLLED_OPS = 1_000
_MOST_UNROLLED_OPS_IN_A_LOOP = 20_000


@dataclass(frozen=True)
class _Count:
    """The counter that ends a loop."""

    position: int
    values: range


@rule("tf.XlaDynamicUpdateSlice", owner=IREE, order=Order.STRUCTURE)
def whole_updates(op: Op, build: Builder) -> Value | None:
    """Takes the new value where it overwrites a whole tensor, as in a list of one."""
    old, new, _ = op.operands
    return new if old.type == new.type and regions.is_plain(new) else None


@rule(owner=TOSA_LEGALIZER, tidy="canonicalize,cse")
def unroll_loops(patch: Patch) -> int:
    """Unrolls a loop with a fixed number of rounds, where it is short or lies inside another."""
    rounds = {}
    for op, count in _counted_loops(patch).items():
        most = _MOST_UNROLLED_OPS_IN_A_LOOP if regions.is_nested(op) else _MOST_UNROLLED_OPS
        if len(count.values) * sum(1 for _ in op.walk()) <= most:
            rounds[op] = len(count.values)
    loops = regions.innermost(list(rounds))
    for op in loops:
        point, values = patch.rewriter.before(op), op.operands
        for _ in range(rounds[op]):
            values = point.inline(op.regions[1].blocks[0], values)
        patch.rewriter.replace(op, values)
    return len(loops)


@rule(owner=IREE, tidy="canonicalize,tf-remove-unused-while-results,canonicalize")
def last_rounds(patch: Patch) -> int:
    """Moves the last round out of a loop whose result only that round computes, as in a recurrent layer."""
    counts = {op: count for op, count in _counted_loops(patch).items() if count.values and _keeps_last(op)}
    # One at a time, as the copy of a round may use another loop's results.
    loops = regions.innermost(list(counts))[:1]
    for op in loops:
        counter, build = op.arguments[counts[op].position], patch.before(op.terminator)
        patch.rewriter.modify(op.terminator, operands=[build.apply("Less", counter, counts[op].values[-1])])
        after = patch.rewriter.before(op.block.ops[op.block.ops.index(op) + 1])
        for result, last in zip(op.results, after.inline(op.regions[1].blocks[0], op.results), strict=True):
            patch.rewriter.replace_uses(result, last)
    return len(loops)


@rule(owner=IREE, tidy="tf-remove-unused-while-results,canonicalize")
def loop_counters(patch: Patch) -> int:
    """Removes the counter that `while_loop` adds, where nothing reads it."""
    count = 0
    for op in patch.module.ops:
        for position in range(len(op.results) if op.name == _LOOP else 0):
            tested, carried = (region.blocks[0].arguments[position] for region in op.regions)
            chain = _identities(carried.block.ops[-1].operands[position])
            is_unread = not op.results[position].users and not tested.users
            if is_unread and _step(op, position) and all(len(one.users) == 1 for one in (carried, *chain)):
                # TensorFlow's pass does not look through copies.
                for copied in chain[:-1]:
                    assert copied.producer
                    patch.rewriter.replace(copied.producer, chain[-1:])
                count += 1
    return count


def _counted_loops(patch: Patch) -> dict[Op, _Count]:
    loops = [op for op in patch.module.ops if op.name == _LOOP and regions.is_settled(op)]
    counts = {op: _count(op, op.regions[0].blocks[0].ops[-1].operands[0]) for op in loops}
    return {op: count for op, count in counts.items() if count}


def _keeps_last(loop: Op) -> bool:
    carried = loop.regions[1].blocks[0].arguments
    return any(result.users and not value.users for result, value in zip(loop.results, carried, strict=True))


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


def _count(loop: Op, condition: Value) -> _Count | None:
    """For a condition that holds while counters stay below constants."""
    test = _identities(condition)[-1].producer
    if test and test.name == "tf.LogicalAnd":
        first, second = (_count(loop, side) for side in test.operands)
        return min(second, first, key=lambda count: len(count.values)) if first and second else None
    if not test or test.name != "tf.Less" or test.operands[0] not in loop.regions[0].blocks[0].arguments:
        return None
    position = test.operands[0].position
    start, step, limit = _scalar(loop.operands[position]), _step(loop, position), _scalar(test.operands[1])
    if start is None or limit is None or step is None or step <= 0:
        return None
    return _Count(position, range(start, limit, step))
