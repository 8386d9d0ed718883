"""What an op became, and what it came from, across the steps of a record."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from tfviz.ir import Module, Op, parse
from tfviz.ir.diff import Diff, diff
from tfviz.record.model import Record


class Lineage:
    def __init__(self, record: Record) -> None:
        self._steps = record.steps
        self._modules: dict[int, Module] = {}
        self._hops: dict[int, _Hop | None] = {}

    def module(self, step: int) -> Module:
        if step not in self._modules:
            self._modules[step] = parse(self._steps[step].ir)
        return self._modules[step]

    def diff(self, before_step: int, after_step: int) -> Diff:
        return diff(self.module(before_step), self.module(after_step))

    def descendants(self, step: int, op: Op, later_step: int) -> list[Op]:
        """The ops of `later_step` that `op` is, or became."""
        ops = [self.module(step).ops[op.index]]
        for hop in filter(None, map(self._hop_into, range(step + 1, later_step + 1))):
            ops = _distinct(new for old in ops for new in hop.results.get(old.index, ()))
        return ops

    def ancestors(self, step: int, op: Op, earlier_step: int) -> list[Op]:
        """The ops of `earlier_step` that `op` is, or came from."""
        ops = [self.module(step).ops[op.index]]
        for hop in filter(None, map(self._hop_into, range(step, earlier_step, -1))):
            ops = _distinct(old for new in ops for old in hop.sources.get(new.index, ()))
        return ops

    def creation(self, step: int, op: Op) -> tuple[int, list[Op]]:
        """The step that made `op`, and the ops of the step before that it was made from."""
        for index in range(step, 0, -1):
            if hop := self._hop_into(index):
                sources = hop.sources.get(op.index, [])
                if op.index in hop.added:
                    return index, sources
                op = sources[0]
        return 0, []

    def _hop_into(self, step: int) -> "_Hop | None":
        if step not in self._hops:
            is_same = self._steps[step].ir == self._steps[step - 1].ir
            self._hops[step] = None if is_same else _hop(self.module(step - 1), self.module(step))
        return self._hops[step]


@dataclass(frozen=True)
class _Hop:
    """One step's links, by `Op.index`."""

    sources: dict[int, list[Op]]
    results: dict[int, list[Op]]
    added: frozenset[int]


@lru_cache(maxsize=64)
def _hop(before: Module, after: Module) -> _Hop:
    change = diff(before, after)
    old_of = {new: old for old, new in (*change.kept, *change.changed)}
    sources = {new: [old] for new, old in old_of.items()}
    _link_by_origin(change, sources)
    _link_by_place(change, old_of, sources)
    results = defaultdict(list)
    for new, olds in sources.items():
        for old in olds:
            results[old.index].append(new)
    by_index = {new.index: olds for new, olds in sources.items()}
    return _Hop(by_index, results, frozenset(op.index for op in change.added))


def _link_by_origin(change: Diff, sources: dict[Op, list[Op]]) -> None:
    """A new op comes from the ops with its source node: those that went, or else those that stayed."""
    gone = _by_key(change.removed)
    stayed = _by_key(old for old, _ in (*change.changed, *change.kept) if not old.is_structure)
    for new in change.added:
        for index in (gone, stayed):
            if found := _distinct(old for key in _keys(new) for old in index.get(key, ())):
                # A constant that TensorFlow folded keeps the location of an op that it did not come from.
                sources[new] = [old for old in found if old.is_constant == new.is_constant] or found
                break


def _by_key(ops: Iterable[Op]) -> dict[str, list[Op]]:
    index = defaultdict(list)
    for op in ops:
        # An island has the location of the op that it wraps.
        for key in () if op.dialect == "tf_executor" else _keys(op):
            index[key].append(op)
    return index


def _keys(op: Op) -> tuple[str, ...]:
    """Constants often lose their location, and are then known by their value."""
    return (*op.origins, op.literal or op.body) if op.is_constant else op.origins


def _link_by_place(change: Diff, old_of: dict[Op, Op], sources: dict[Op, list[Op]]) -> None:
    """With no location to go by, a new op comes from what its users took in its place."""
    removed = set(change.removed)
    for new in reversed(change.added):
        if new not in sources:
            users = [user for value in new.results for user in value.users]
            found = [old for user in users[:1] for old in _replaced_for(user, new, old_of, sources)]
            if found := [old for old in found if old in removed] or found:
                sources[new] = _distinct(found)
    for new in change.added:
        if new not in sources and new.parent in sources and not new.parent.is_structure:
            sources[new] = sources[new.parent]


def _replaced_for(user: Op, new: Op, old_of: dict[Op, Op], sources: dict[Op, list[Op]]) -> list[Op]:
    if user in old_of:
        pairs = zip(old_of[user].operands, user.operands, strict=False)
        return [was.producer for was, now in pairs if now.producer is new and was.producer] or [old_of[user]]
    made_from = sources.get(user, [])
    # Where the user stands for one old op, the new op may stand for an operand of the same type.
    alike = [
        value.producer
        for old in made_from
        for value in old.operands
        if value.producer and value.producer.is_constant == new.is_constant and value.type in new.result_types
    ]
    return made_from if new.is_constant else alike[:1] or made_from


def _distinct(ops: Iterable[Op]) -> list[Op]:
    return list({op.index: op for op in ops}.values())
