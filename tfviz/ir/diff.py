"""Compares two modules op by op, so that renumbered values and moved ops are no change."""

import re
from bisect import bisect
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from tfviz.ir import forms
from tfviz.ir.model import Module, Op, Value
from tfviz.ir.syntax import STRING

_NUMBERED_NAME = re.compile(rf"({STRING})|[%^][\w$.\-#]+")
# A value with more users than this, such as a shared constant, says little about which user is which.
_MOST_TELLING_USERS = 64


@dataclass(frozen=True, repr=False)
class Diff:
    added: tuple[Op, ...]
    removed: tuple[Op, ...]
    changed: tuple[tuple[Op, Op], ...]
    """Each op before and after, where its types, attributes or operands differ."""
    kept: tuple[tuple[Op, Op], ...]

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    def __str__(self) -> str:
        lines = [f"{len(self.added)} added, {len(self.removed)} removed, {len(self.changed)} changed"]
        lines += [f"- {op.text}" for op in self.removed]
        lines += [f"+ {op.text}" for op in self.added]
        lines += [f"~ {before.text}\n> {after.text}" for before, after in self.changed]
        return "\n".join(lines)

    def __repr__(self) -> str:
        """The counts by op type. `print` shows each op."""
        lines = [str(self).partition("\n")[0]]
        for mark, ops in (("-", self.removed), ("+", self.added), ("~", [op for _, op in self.changed])):
            lines += [
                f"{mark} {count} {name}" for name, count in Counter(op.name for op in ops).most_common()
            ]
        return "\n".join(lines)


@lru_cache(maxsize=64)
def diff(before: Module, after: Module) -> Diff:
    if before is after:
        return Diff((), (), (), tuple((op, op) for op in before.ops))
    matching = _Matching(before, after)
    pairs = [(matching.old_of[op], op) for op in after.ops if op in matching.old_of]
    differs = [matching.differs(old, new) for old, new in pairs]
    return Diff(
        added=tuple(op for op in after.ops if op not in matching.old_of),
        removed=tuple(op for op in before.ops if op not in matching.new_of),
        changed=tuple(pair for pair, changed in zip(pairs, differs, strict=True) if changed),
        kept=tuple(pair for pair, changed in zip(pairs, differs, strict=True) if not changed),
    )


@lru_cache(maxsize=32)
def _essences(module: Module) -> list[str]:
    """Each op's text without the names that printing renumbers."""
    expand = module.aliases.expand
    return ["".join(filter(None, _NUMBERED_NAME.split(expand(op.body)))) for op in module.ops]


def _is_respelled(old: Op, new: Op) -> bool:
    """For one op in custom and one in generic form. Only a dictionary reads the same in both."""
    custom, generic = (new, old) if old.is_generic else (old, new)
    listed = forms.attributes(custom.body, is_generic=True, is_constant=False)
    types = zip((x.type for x in old.operands), (x.type for x in new.operands), strict=False)
    is_retyped = len(old.operands) != len(new.operands) or any(a and b and a != b for a, b in types)
    return is_retyped or not listed.keys() <= generic.attributes.keys()


class _Matching:
    """Pairs ops by source node where they have one, and by their operands and order where not."""

    def __init__(self, before: Module, after: Module) -> None:
        self._before, self._after = before, after
        self._essences = {before: _essences(before), after: _essences(after)}
        self.old_of: dict[Op, Op] = {}
        self.new_of: dict[Op, Op] = {}
        self._pair_by(lambda op: op.symbol)
        self._pair_by(lambda op: op.origin and (op.origin, self._essence(op)))
        self._pair_by(lambda op: op.is_constant and (_symbol_around(op), self._essence(op)))
        self._pair_by(lambda op: op.is_constant and op.literal and (_symbol_around(op), op.name, op.literal))
        self._pair_by(lambda op: op.origin and (op.origin, op.name))
        self._pair_along_the_flow()

    def differs(self, old: Op, new: Op) -> bool:
        if old.is_generic == new.is_generic and bool(old.pieces) == bool(new.pieces):
            if self._essence(old) != self._essence(new) and not old.handed_out:
                return True
        elif any(a and b and a != b for a, b in zip(old.result_types, new.result_types, strict=False)) or (
            old.pieces and new.pieces and not old.is_structure and _is_respelled(old, new)
        ):
            return True
        return self._is_rewired(old, new)

    def _is_rewired(self, old: Op, new: Op) -> bool:
        """Taking an operand from an added op, or in place of a removed one, is that op's change."""
        for was, now in zip(old.operands, new.operands, strict=False):
            same = self._old_value(now)
            if same is None or same is was or (was.producer or was.block.owner) not in self.new_of:
                continue
            if not self._are_equal_constants(same.producer, was.producer):
                return True
        return False

    def _are_equal_constants(self, one: Op | None, other: Op | None) -> bool:
        return bool(one and other and one.is_constant and self._essence(one) == self._essence(other))

    def _essence(self, op: Op) -> str:
        return self._essences[op.module][op.index]

    def _pair(self, old: Op, new: Op) -> None:
        self.old_of[new], self.new_of[old] = old, new

    def _pair_by(self, key_of: Callable[[Op], Hashable]) -> None:
        waiting: dict[Hashable, deque[Op]] = defaultdict(deque)
        for op in self._before.ops:
            if op not in self.new_of and (key := key_of(op)):
                waiting[key].append(op)
        for op in self._after.ops if waiting else ():
            if op not in self.old_of and (candidates := waiting.get(key_of(op))):
                self._pair(candidates.popleft(), op)

    def _pair_along_the_flow(self) -> None:
        by_name: dict[tuple[str, str], list[int]] = defaultdict(list)
        for op in self._before.ops:
            if op not in self.new_of:
                by_name[_symbol_around(op), op.name].append(op.index)
        last = -1
        for new in self._after.ops:
            if new not in self.old_of and (indices := by_name.get((_symbol_around(new), new.name))):
                scored = [(self._likeness(old, new), old) for old in self._candidates(new, indices, last)]
                likeness, old = max(scored, key=lambda pair: pair[0], default=(0, new))
                if likeness > 0:
                    self._pair(old, new)
                    del indices[bisect(indices, old.index) - 1]
            if new in self.old_of and not new.is_constant:
                last = self.old_of[new].index

    def _candidates(self, new: Op, indices: list[int], last: int) -> Iterator[Op]:
        """The next few unpaired ops of that name, and those that use the same values."""
        following = bisect(indices, last)
        nearby = [self._before.ops[index] for index in indices[following : following + 4] or indices[:1]]
        values = filter(None, map(self._old_value, new.operands))
        users = [user for value in values if len(value.users) <= _MOST_TELLING_USERS for user in value.users]
        for old in (*nearby, *users):
            is_other_node = old.origin and new.origin and not new.is_structure
            if old.name == new.name and old not in self.new_of and not is_other_node:
                yield old

    def _likeness(self, old: Op, new: Op) -> float:
        same_text = self._essence(old) == self._essence(new)
        if old.is_constant and old.is_generic == new.is_generic:
            return same_text
        shared = sum(
            self._old_value(now) is was for was, now in zip(old.operands, new.operands, strict=False)
        )
        same_types = old.result_types == new.result_types
        return 2 * shared + 1.5 * same_text + 0.5 * same_types + 0.25 * bool(old.regions or old.is_structure)

    def _old_value(self, value: Value) -> Value | None:
        """The counterpart of a value, where its op or its block's op is paired."""
        if value.producer is not None:
            old = self.old_of.get(value.producer)
            values = old.results if old else []
        else:
            values = self._old_arguments(value)
        return values[value.position] if value.position < len(values) else None

    def _old_arguments(self, argument: Value) -> list[Value]:
        owner = argument.block.owner
        if owner is None or owner not in self.old_of:
            return []
        for old, new in zip(self.old_of[owner].regions, owner.regions, strict=False):
            if len(old.blocks) == len(new.blocks) and argument.block in new.blocks:
                values = old.blocks[new.blocks.index(argument.block)].arguments
                return values if len(values) == len(argument.block.arguments) else []
        return []


def _symbol_around(op: Op) -> str:
    function = op.function
    return function.symbol if function else ""
