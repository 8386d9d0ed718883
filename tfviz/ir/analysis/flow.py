"""Follows data flow through islands, identities, calls, branches and loops, which only rename a tensor."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache

from tfviz.ir.model import Module, Op, Region, Value
from tfviz.ir.parsing.syntax import unquote

CALLS = ("func.call", "tf.PartitionedCall", "tf.StatefulPartitionedCall", "tf.LegacyCall")
BRANCHES = ("tf.If", "tf.IfRegion", "tf.Case", "tf.CaseRegion", "tosa.cond_if")
LOOPS = ("tf.While", "tf.WhileRegion", "tfl.while", "tosa.while_loop", "stablehlo.while")
WRAPPERS = ("tf_executor.graph", "tf_executor.island", "tf_device.cluster", "tf_device.launch")
SHAPE_READERS = ("tf.Shape", "tf.ShapeN", "tf.Size", "tf.Rank")
IDENTITIES = ("tf.Identity", "tf.IdentityN", "tf.StopGradient", "tosa.identity", "tensor.cast")
_NAMED_BODIES = {"tf.If": ("then_branch", "else_branch"), "tf.While": ("cond", "body")}

Use = tuple[Op, int]
"""An op, and the position of one of its operands."""


def bodies_of(op: Op) -> list[Region]:
    """Returns the regions that a call, branch or loop runs, in order. Empty if any of them is undefined."""
    if op.regions:
        return op.regions
    named = (unquote(op.attributes.get(key, "").removeprefix("@")) for key in _NAMED_BODIES.get(op.name, ()))
    functions = [op.module.functions.get(symbol) for symbol in [*named] or op.callees]
    regions = [function.regions[0] for function in functions if function and function.regions]
    return regions if len(regions) == len(functions) else []


def unconditional_ops(module: Module) -> list[Op]:
    """Return the ops that each call runs just once, in their order: none in a branch or a loop."""

    def walk(region: Region, callers: tuple[Op, ...]) -> Iterator[Op]:
        for op in region.blocks[0].ops:
            if op.name in (*WRAPPERS, *CALLS):
                if op not in callers:
                    for body in bodies_of(op)[:1]:
                        yield from walk(body, (*callers, op))
            elif not op.is_structure:
                yield op

    counts = Counter(walk(module.entry.regions[0], ())) if module.entry else Counter()
    return [op for op, count in counts.items() if count == 1]


class Flow:
    """The data flow of a module. A `passes(op, position)` argument says whether to follow that use."""

    def __init__(self, module: Module) -> None:
        self._to: dict[Value, list[Value]] = defaultdict(list)
        self._from: dict[Value, list[Value]] = defaultdict(list)
        self._passing: set[Use] = set()
        for op in module.ops:
            if op.name in WRAPPERS and op.regions and op.regions[0].blocks[-1].ops:
                self._link(op.terminator, op.results)
            elif op.name in IDENTITIES:
                self._link(op, op.results)
            elif op.name in CALLS or op.name in BRANCHES:
                for body in bodies_of(op):
                    self._link(op, body.blocks[0].arguments, op.name in BRANCHES)
                    self._link(body.blocks[-1].ops[-1], op.results)
            elif op.name in LOOPS and len(bodies := bodies_of(op)) == 2:
                for carried in (op.results, *(body.blocks[0].arguments for body in bodies)):
                    self._link(op, carried)
                    self._link(bodies[1].blocks[-1].ops[-1], carried)

    def sources(self, value: Value) -> list[Value]:
        """Returns the op results and model inputs that `value` may be, looking through forwarding ops."""
        return [source for source in _reached([value], self._from.get) if not self._from.get(source)]

    def uses(self, value: Value) -> Iterator[Use]:
        """Yields the uses of `value`, looking through ops that only forward it. A model's return counts."""
        for alias in _reached([value], self._to.get):
            for op in dict.fromkeys(alias.users):
                places = (at for at, operand in enumerate(op.operands) if operand is alias)
                yield from ((op, at) for at in places if (op, at) not in self._passing)

    def downstream(self, values: Iterable[Value], passes: Callable[[Op, int], bool]) -> list[Value]:
        """Returns `values` and all that follows from them, through each use for which `passes` is true."""
        return _reached(
            values, lambda value: [x for op, at in self.uses(value) if passes(op, at) for x in op.results]
        )

    def ends(self, value: Value, passes: Callable[[Op, int], bool]) -> Iterator[Use]:
        """Yields the uses downstream of `value` for which `passes` is false."""
        return (
            use
            for reached in self.downstream([value], passes)
            for use in self.uses(reached)
            if not passes(*use)
        )

    def upstream(self, values: Iterable[Value], passes: Callable[[Op, int], bool]) -> list[Value]:
        """Returns the sources of `values`, and in turn those of each operand that `passes` accepts."""

        def backward(value: Value) -> list[Value]:
            op = value.producer
            taken = [x for at, x in enumerate(op.operands) if passes(op, at)] if op else []
            return self._from.get(value) or taken

        return [value for value in _reached(values, backward) if not self._from.get(value)]

    def is_needed(self, value: Value) -> bool:
        """Whether any op computes with `value`, or the model returns it."""
        return next(self.uses(value), None) is not None

    def _link(self, op: Op, receivers: Sequence[Value], first: int = 0) -> None:
        for at, (value, receiver) in enumerate(zip(op.operands[first:], receivers, strict=False), first):
            self._to[value].append(receiver)
            self._from[receiver].append(value)
            self._passing.add((op, at))


@lru_cache(maxsize=8)
def flow_of(module: Module) -> Flow:
    return Flow(module)


def _reached(start: Iterable[Value], step: Callable[[Value], list[Value] | None]) -> list[Value]:
    found = list(dict.fromkeys(start))
    seen = set(found)
    for value in found:
        new = [neighbour for neighbour in dict.fromkeys(step(value) or ()) if neighbour not in seen]
        found += new
        seen.update(new)
    return found
