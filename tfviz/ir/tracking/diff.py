"""Compares two modules op by op. Renamed values and changed locations do not count as changes."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from tfviz.ir.model import Block, Module, Op
from tfviz.ir.tracking.matching import Identities, Matching


@dataclass(frozen=True, repr=False)
class Diff:
    """The differences between two modules, op by op. Renumbered values and locations are no change.

    A `Diff` is false if nothing was added, removed, changed or moved. `print` shows each op.

    Attributes:
        added: The ops that only the later module has.
        removed: The ops that only the earlier module has.
        changed: The pairs (before, after) whose types, attributes, operands, block or successors differ.
        kept: The other pairs (before, after).
        guessed: The later ops whose pairing, or lack of one, was guessed from operands and order.

    Example:
        diff = run.steps["tosa-legalize-tf"].diff()
        print([op.name for op in diff.added])
        for before, after in diff.changed:
            print(before.text, "->", after.text)
    """

    added: tuple[Op, ...]
    removed: tuple[Op, ...]
    changed: tuple[tuple[Op, Op], ...]
    kept: tuple[tuple[Op, Op], ...]
    guessed: frozenset[Op] = frozenset()

    @cached_property
    def moved(self) -> tuple[tuple[Op, Op], ...]:
        """The fewest pairs (before, after) of unchanged ops whose moves explain a block's new order.

        Many passes gather the constants at the top, so constants count only if nothing else differs.
        """
        ops = self._reordered(with_constants=False)
        if not (ops or self.added or self.removed or self.changed):
            ops = self._reordered(with_constants=True)
        return tuple((old, new) for old, new in self.kept if new in ops) if ops else ()

    def _reordered(self, with_constants: bool) -> set[Op]:
        pairs = sorted((*self.kept, *self.changed), key=lambda pair: pair[1].index)
        siblings: dict[tuple[Block, Block], list[tuple[Op, Op]]] = defaultdict(list)
        for old, new in pairs:
            if with_constants or not new.is_constant:
                siblings[old.block, new.block].append((old, new))
        return {new for group in siblings.values() for new in _out_of_order(group)}

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed or self.moved)

    def __str__(self) -> str:
        lines = [f"{len(self.added)} added, {len(self.removed)} removed, {len(self.changed)} changed"]
        if self.moved:
            lines[0] += f", {len(self.moved)} moved"
        if self.guessed:
            lines[0] += f" ({len(self.guessed)} ops were paired by a guess)"
        lines += [f"- {op.text}" for op in self.removed]
        lines += [f"+ {op.text}" for op in self.added]
        lines += [f"~ {before.text}\n> {after.text}" for before, after in self.changed]
        lines += [f"^ {after.text}" for _, after in self.moved]
        return "\n".join(lines)

    def __repr__(self) -> str:
        """Returns the counts by op type. `print` shows each op."""
        lines = [str(self).partition("\n")[0]]
        for mark, ops in (("-", self.removed), ("+", self.added), ("~", [op for _, op in self.changed])):
            lines += [
                f"{mark} {count} {name}" for name, count in Counter(op.name for op in ops).most_common()
            ]
        return "\n".join(lines)


def _out_of_order(pairs: list[tuple[Op, Op]]) -> list[Op]:
    """Returns the later ops that are not in a longest subsequence that kept its order."""
    places = [old.index for old, _ in pairs]
    if places == sorted(places):
        return []
    # `ends[n]` is the lowest position at which an increasing subsequence of n + 1 ops can end.
    ends: list[int] = []
    lengths = []
    for place in places:
        lengths.append(length := bisect(ends, place))
        ends[length : length + 1] = [place]
    wanted, moved = len(ends) - 1, []
    for (_, new), length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == wanted:
            wanted -= 1
        else:
            moved.append(new)
    return moved


def diff(before: Module, after: Module, identities: Identities | None = None) -> Diff:
    if before is after:
        return Diff((), (), (), tuple((op, op) for op in before.ops))
    matching = Matching(before, after)
    matching.pair_all(identities or {})
    return _diff_of(matching, before, after)


def diff_of_pairs(before: Module, after: Module, old_of: Mapping[Op, Op], guessed: Iterable[Op]) -> Diff:
    """Returns the diff for a known pairing. `old_of` maps each later op to its earlier one."""
    matching = Matching(before, after)
    for new, old in old_of.items():
        matching.pair(old, new)
    matching.guessed.update(guessed)
    return _diff_of(matching, before, after)


def _diff_of(matching: "Matching", before: Module, after: Module) -> Diff:
    pairs = [(matching.old_of[op], op) for op in after.ops if op in matching.old_of]
    differs = [matching.differs(old, new) for old, new in pairs]
    return Diff(
        guessed=frozenset(matching.guessed),
        added=tuple(op for op in after.ops if op not in matching.old_of),
        removed=tuple(op for op in before.ops if op not in matching.new_of),
        changed=tuple(pair for pair, changed in zip(pairs, differs, strict=True) if changed),
        kept=tuple(pair for pair, changed in zip(pairs, differs, strict=True) if not changed),
    )
