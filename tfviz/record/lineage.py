"""Tracks what an op became, and what it came from, across the steps of a record."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from tfviz.ir import Module, Op, parse
from tfviz.ir.analysis.census import TextKey
from tfviz.ir.tracking.diff import Diff, diff, diff_of_pairs
from tfviz.record.model import Record, StepRecord

# The parsed modules of a longer log would take gigabytes, so only the links between them are kept.
_LONG_LOG_BYTES = 5_000_000


def is_long_log(record: Record) -> bool:
    """Returns whether `record` is a log with too many modules to keep them all parsed."""
    return record.source_kind == "log" and sum(map(len, {step.ir for step in record.steps})) > _LONG_LOG_BYTES


class Lineage:
    def __init__(self, record: Record) -> None:
        self._steps = record.steps
        self._is_long = is_long_log(record)
        self._links: dict[int, Links | None] = {}
        self._modules: dict[int, Module] = {}
        self._mappings: dict[int, OpMapping | None] = {}

    def module(self, step: int) -> Module:
        if self._is_long:
            parse.shrink()
            return parse(self._steps[step].ir)
        if step not in self._modules:
            self._modules[step] = parse(self._steps[step].ir)
        return self._modules[step]

    def diff(self, before_step: int, after_step: int) -> Diff:
        """Returns the diff of two steps. Ops are paired through each step between, as their lineage is."""
        first, last = sorted((before_step, after_step))
        changes = [
            step for step in range(first + 1, last + 1) if self._steps[step].ir != self._steps[step - 1].ir
        ]
        if len(changes) == 1 and before_step < after_step and (mapping := self.mapping_into(changes[0])):
            return mapping.diff
        old_of = dict(enumerate(self.module(first).ops))
        guessed: set[int] = set()
        for mapping in filter(None, map(self.mapping_into, changes)):
            pairs = (*mapping.diff.kept, *mapping.diff.changed)
            guessed = {new.index for old, new in pairs if old.index in guessed} | {
                op.index for op in mapping.diff.guessed
            }
            old_of = {new.index: old_of[old.index] for old, new in pairs if old.index in old_of}
        later = self.module(last).ops
        if before_step > after_step:
            new_of = {old: later[index] for index, old in old_of.items()}
            doubtful = (old for old, new in new_of.items() if new.index in guessed)
            return diff_of_pairs(self.module(last), self.module(first), new_of, doubtful)
        pairing = {later[index]: old for index, old in old_of.items()}
        return diff_of_pairs(
            self.module(first), self.module(last), pairing, (later[index] for index in guessed)
        )

    def descendants(self, step: int, op: Op, later_step: int) -> list[Op]:
        """Returns the ops of `later_step` that `op` is, or became."""
        indices: Iterable[int] = [op.index]
        for links in filter(None, map(self.links_into, range(step + 1, later_step + 1))):
            indices = {new: None for old in indices for new in links.results_of(old)}
        return self._ops(max(step, later_step), indices)

    def ancestors(self, step: int, op: Op, earlier_step: int) -> list[Op]:
        """Returns the ops of `earlier_step` that `op` is, or came from."""
        return self.all_ancestors(step, [op], earlier_step)

    def all_ancestors(self, step: int, later: Iterable[Op], earlier_step: int) -> list[Op]:
        indices = dict.fromkeys(op.index for op in later)
        if not indices:
            return []
        for links in filter(None, map(self.links_into, range(step, earlier_step, -1))):
            indices = {old: None for new in indices for old in links.sources_of(new)}
        return self._ops(min(step, earlier_step), indices)

    def creation(self, step: int, op: Op) -> tuple[int, list[Op]]:
        """Returns the step that created `op`, and the ops of the step before that it was made from."""
        index = op.index
        for earlier in range(step, 0, -1):
            if links := self.links_into(earlier):
                if index in links.added:
                    return earlier, self._ops(earlier - 1, links.added[index])
                index = links.previous[index]
        return 0, []

    def is_guessed(self, step: int, op: Op) -> bool:
        """Returns whether the answer of `creation` for `op` rests on a guess."""
        index = op.index
        for links in filter(None, map(self.links_into, range(step, 0, -1))):
            if index in links.guessed or index in links.added:
                return index in links.guessed
            index = links.previous[index]
        return False

    def mapping_into(self, step: int) -> "OpMapping | None":
        """Returns the mapping from the previous step to `step`, or None if the module did not change."""
        if step in self._mappings:
            return self._mappings[step]
        if self._steps[step].ir == self._steps[step - 1].ir:
            return self._mappings.setdefault(step, None)
        if self._is_long:
            return mapping_between(self.module(step - 1), self.module(step))
        return self._mappings.setdefault(step, _traced_mapping(_StepKey(self._steps, step)))

    def links_into(self, step: int) -> "Links | None":
        """Returns `mapping_into(step)` as indices, which keep neither module in memory."""
        if step not in self._links:
            before, after = self._steps[step - 1].ir, self._steps[step].ir
            if self._is_long and before != after:
                self._links[step] = _logged_links(TextKey.of(before), TextKey.of(after))
            else:
                self._links[step] = mapping.links if (mapping := self.mapping_into(step)) else None
        return self._links[step]

    def _ops(self, step: int, indices: Iterable[int]) -> list[Op]:
        indices = list(indices)
        ops = self.module(step).ops if indices else []
        return [ops[index] for index in indices]


@dataclass(frozen=True, eq=False)
class Links:
    """A compact form of `OpMapping`, in which each op is its `Op.index`."""

    previous: "array[int]"
    """For each later op, the op that it was, or -1 for one that was added."""
    following: "array[int]"
    """For each earlier op, the op that it is afterwards, or -1 for one that was removed."""
    added: dict[int, tuple[int, ...]]
    """Each new op, with the ops that it came from."""
    changed: "array[int]"
    moved: "array[int]"
    guessed: frozenset[int]
    counts: dict[str, int]
    """The number of ops for each kind of change, from `change_counts`."""
    differs: bool

    def sources_of(self, new: int) -> tuple[int, ...]:
        return self.added[new] if new in self.added else (self.previous[new],)

    def results_of(self, old: int) -> list[int]:
        made = self._made.get(old, [])
        return made if self.following[old] < 0 else [self.following[old], *made]

    @cached_property
    def _made(self) -> dict[int, list[int]]:
        made = defaultdict(list)
        for new, olds in self.added.items():
            for old in olds:
                made[old].append(new)
        return made


@dataclass(frozen=True, eq=False)
class OpMapping:
    """The links between the ops of two modules. Its keys and sets hold `Op.index`."""

    diff: Diff
    sources: dict[int, list[Op]]
    results: dict[int, list[Op]]
    added: frozenset[int]
    guessed: frozenset[int]
    """The later ops whose links are a guess."""

    @cached_property
    def links(self) -> Links:
        change = self.diff
        pairs = (*change.kept, *change.changed)
        previous = array("i", [-1]) * (len(pairs) + len(change.added))
        following = array("i", [-1]) * (len(pairs) + len(change.removed))
        for old, new in pairs:
            previous[new.index], following[old.index] = old.index, new.index
        added = {
            new: tuple(old.index for old in self.sources.get(new, ()))
            for new in (*self.sources, *self.added)
            if new in self.added
        }
        changed, moved = (array("i", (new.index for _, new in own)) for own in (change.changed, change.moved))
        return Links(
            previous, following, added, changed, moved, self.guessed, change_counts(change), bool(change)
        )


def change_counts(change: Diff) -> dict[str, int]:
    """Counts the ops of a diff as every view does: without modules, functions and terminators."""
    kinds = {
        "added": change.added,
        "removed": change.removed,
        "changed": [op for _, op in change.changed],
        "moved": [op for _, op in change.moved],
    }
    return {kind: sum(not op.is_structure for op in ops) for kind, ops in kinds.items()}


@lru_cache(maxsize=1024)
def _logged_links(before: TextKey, after: TextKey) -> Links:
    parse.shrink()
    return mapping_between(parse(before.take()), parse(after.take())).links


class _StepKey:
    """The cache key of a step's mapping. Records with the same texts and ancestry share one mapping."""

    def __init__(self, steps: tuple[StepRecord, ...], index: int) -> None:
        self.before, self.after = steps[index - 1], steps[index]
        self._key = self.before.ir, self.after.ir, id(self.after.ancestry) if self.after.ancestry else 0

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _StepKey) and self._key == other._key


@lru_cache(maxsize=64)
def _traced_mapping(step: _StepKey) -> OpMapping:
    earlier, later = step.before, step.after
    before, after = parse(earlier.ir), parse(later.ir)
    if not later.ancestry or (later.replayed and not earlier.ancestry):
        return mapping_between(before, after)
    lines = {op: later.ancestry.get(_last_line(op), ()) for op in after.ops}
    for op in before.ops:
        lines[op] = earlier.ancestry.get(_last_line(op), ()) if later.replayed else (_last_line(op),)
    mapping = mapping_between(before, after, {op: own for op, own in lines.items() if own})
    return replace(mapping, guessed=mapping.guessed | mapping.added) if later.is_of_converter else mapping


def _last_line(op: Op) -> int:
    """Returns the line that has the op's location. An op that is not printed uses its parent's."""
    return op.end_line if op.pieces or op.parent is None else op.parent.end_line


def mapping_between(
    before: Module, after: Module, ancestry: Mapping[Op, tuple[int, ...]] | None = None
) -> OpMapping:
    """Links the ops of two modules. `ancestry` has the identity stamps of their ops, where known."""
    change = diff(before, after, {op: own[:1] for op, own in ancestry.items()} if ancestry else None)
    old_of = {new: old for old, new in (*change.kept, *change.changed)}
    sources = {new: [old] for new, old in old_of.items()}
    guessed = set(change.guessed)
    if ancestry:
        guessed |= _link_by(lambda op: ancestry.get(op, ()), change, sources)
    for keys in (lambda op: op.origins and (op.origins,), _keys):
        guessed |= _link_by(keys, change, sources)
    # A constant is known by its value, wherever it came from.
    guessed |= {op for op in change.added if op not in sources and not op.is_constant and not op.is_structure}
    _link_by_place(change, old_of, sources)
    results = defaultdict(list)
    for new, olds in sources.items():
        for old in olds:
            results[old.index].append(new)
    by_index = {new.index: olds for new, olds in sources.items()}
    added, doubtful = (frozenset(op.index for op in ops) for ops in (change.added, guessed))
    return OpMapping(change, by_index, results, added, doubtful)


_Keys = Callable[[Op], Iterable[Hashable]]


def _link_by(keys: _Keys, change: Diff, sources: dict[Op, list[Op]]) -> set[Op]:
    """Links each new op to the old ops that share a key with it, and prefers those that were removed.

    Returns the new ops whose link is a guess, because one key matched several old ops.
    """
    waiting = [new for new in change.added if new not in sources and keys(new)]
    gone = _by_key(keys, change.removed if waiting else ())
    others = (old for old, _ in (*change.changed, *change.kept) if not old.is_structure)
    stayed, doubtful = _by_key(keys, others if waiting else ()), set()
    for new in waiting:
        for index in (gone, stayed):
            if found := _distinct(old for key in keys(new) for old in index.get(key, ())):
                # A constant that TensorFlow folded keeps the location of an op that it did not come from.
                sources[new] = [old for old in found if old.is_constant == new.is_constant] or found
                if not new.is_constant and len(sources[new]) > len(list(keys(new))):
                    doubtful.add(new)
                break
    return doubtful


def _by_key(keys: _Keys, ops: Iterable[Op]) -> dict[Hashable, list[Op]]:
    index = defaultdict(list)
    for op in ops:
        if op.dialect == "tf_executor" or not op.pieces:
            # An island, or an op that is not printed, only borrows another op's location.
            continue
        for key in keys(op):
            index[key].append(op)
    return index


def _keys(op: Op) -> tuple[str, ...]:
    """Returns the keys that identify `op`. A constant often loses its location, so its value is one too."""
    return (*op.own_origins, op.literal or op.body) if op.is_constant else op.own_origins


def _link_by_place(change: Diff, old_of: dict[Op, Op], sources: dict[Op, list[Op]]) -> None:
    """Links each new op that has no source yet to the old ops that its first user took instead."""
    removed = set(change.removed)
    effects: dict[Op, list[Op]] = defaultdict(list)
    for old in (op for op in change.removed if not op.results):
        for maker in filter(None, (value.producer for value in old.operands)):
            effects[maker].append(old)
    claimed: set[Op] = set()
    for new in reversed(change.added):
        if new not in sources:
            users = [user for value in new.results for user in value.users]
            found = [old for user in users[:1] for old in _replaced_for(user, new, old_of, sources)]
            if not new.results and not new.is_structure:
                # Nothing uses a store, so it is known by what it reads.
                found = _claim_effect(new, old_of, effects, claimed)
            if found := [old for old in found if old in removed] or found:
                sources[new] = _distinct(found)
    for new in change.added:
        if new not in sources and new.parent in sources and not new.parent.is_structure:
            sources[new] = sources[new.parent]


def _claim_effect(new: Op, old_of: dict[Op, Op], effects: dict[Op, list[Op]], claimed: set[Op]) -> list[Op]:
    """Returns the last removed op without results that shares an operand with `new`, and claims it."""
    for waiting in (effects[old_of[x.producer]] for x in new.operands if x.producer in old_of):
        while waiting:
            if (old := waiting.pop()) not in claimed:
                claimed.add(old)
                return [old]
    return []


def _replaced_for(user: Op, new: Op, old_of: dict[Op, Op], sources: dict[Op, list[Op]]) -> list[Op]:
    if user in old_of:
        pairs = zip(old_of[user].operands, user.operands, strict=False)
        return [was.producer for was, now in pairs if now.producer is new and was.producer] or [old_of[user]]
    made_from = sources.get(user, [])
    # If the user replaced an old op, the new op may have replaced that op's operand of the same type.
    place = next(at for at, value in enumerate(user.operands) if value.producer is new)
    alike = [
        value.producer
        for old in made_from
        for value in (*old.operands[place : place + 1], *old.operands)
        if value.producer and value.producer.is_constant == new.is_constant and value.type in new.result_types
    ]
    return made_from if new.is_constant else alike[:1] or made_from


def _distinct(ops: Iterable[Op]) -> list[Op]:
    return list({op.index: op for op in ops}.values())
