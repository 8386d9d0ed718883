"""Pairs the ops of two modules, so that a diff can say what became of each."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property, lru_cache

from tfviz.ir.model import Block, Module, Op, Value
from tfviz.ir.parsing import forms
from tfviz.ir.parsing.syntax import STRING
from tfviz.ir.tracking.spellings import are_alike

_NUMBERED_NAME = re.compile(rf"({STRING})|[%^][\w$.\-#]+")
_NAME = re.compile(r"[%^][\w$.\-#]*")
_RESOURCE_USE = re.compile(r"dense_resource<([^>]+)>")
_RESOURCE = re.compile(r'([\w$.\-]+|"[^"\n]*"): ("0x[0-9A-Fa-f]*+")')
# A value with more users than this, such as a shared constant, says little about which user is which.
_MOST_TELLING_USERS = 64


Identities = Mapping[Op, Hashable]
"""A key for the ops of both modules. Two keys are equal if one op is, or was made from, the other."""


@lru_cache(maxsize=2)
def _nameless_texts(module: Module) -> list[str]:
    """Returns each op's text without value and block names, which printing renumbers."""
    expand = module.aliases.expand
    texts = [_without_names(expand(op.body)) for op in module.ops]
    # The bytes of a resource stand at the end of the text, and may change under the same name.
    digests = {name: hash(data) for name, data in _RESOURCE.findall(module.text.partition("{-#")[2])}
    if digests:
        return [_RESOURCE_USE.sub(lambda use: str(digests.get(use[1], use[0])), text) for text in texts]
    return texts


def _without_names(text: str) -> str:
    # The regex is slow, so apply it only up to the last name, which is usually near the start.
    end = max(text.rfind("%"), text.rfind("^"))
    if end < 0:
        return text
    if text.count('"', 0, end) % 2 or "\\" in text:
        return "".join(filter(None, _NUMBERED_NAME.split(text)))
    end = _NAME.match(text, end).end()  # type: ignore[union-attr]
    return "".join(filter(None, _NUMBERED_NAME.split(text[:end]))) + text[end:]


class Matching:
    """Pairs ops by identity or source node where they have one, and by their operands and order where not."""

    def __init__(self, before: Module, after: Module) -> None:
        self._before, self._after = before, after
        self._nameless_texts = {before: _nameless_texts(before), after: _nameless_texts(after)}
        self.old_of: dict[Op, Op] = {}
        self.new_of: dict[Op, Op] = {}
        self._unpaired_olds, self._unpaired_news = before.ops, after.ops
        self.guessed: set[Op] = set()
        self._identities: Identities = {}
        self._places: dict[Block, int] = {}

    def pair_all(self, identities: Identities) -> None:
        self._identities = identities
        self._pair_by(lambda op: op.is_function and op.symbol, is_sure=True)
        self._pair_by(lambda op: op in identities and (identities[op], self._nameless_text(op)), is_sure=True)
        self._pair_by(
            lambda op: op.is_constant and (_symbol_around(op), self._nameless_text(op)), is_sure=True
        )
        self._pair_by(
            lambda op: op.is_constant and op.literal and (_symbol_around(op), op.name, op.literal), True
        )
        self._pair_by(lambda op: op in identities and (identities[op], op.name))
        self._pair_by(
            lambda op: self._may_be_guessed(op) and op.origin and (op.origins, self._nameless_text(op))
        )
        self._pair_by(
            lambda op: self._may_be_guessed(op) and op.origin and (op.origin, self._nameless_text(op))
        )
        self._pair_by(lambda op: self._may_be_guessed(op) and op.origin and (op.origin, op.name))
        self._pair_along_the_flow()

    def _may_be_guessed(self, op: Op) -> bool:
        """Whether the op may be paired by a heuristic. A later op with an identity pairs only by that."""
        return op.module is self._before or op not in self._identities

    def differs(self, old: Op, new: Op) -> bool:
        return (
            self._is_rewritten(old, new)
            or (bool(old.regions) and self._has_other_blocks(old, new))
            or self._is_rewired(old, new)
            or self._has_moved(old, new)
        )

    def _is_rewritten(self, old: Op, new: Op) -> bool:
        if old.yielded or not (old.pieces and new.pieces):
            # An island's text only repeats the op inside, and an implied op has no text.
            return bool(old.yielded) and len(old.operands) != len(new.operands)
        if old.is_generic == new.is_generic:
            return self._nameless_text(old) != self._nameless_text(new)
        return not (are_alike(new, old) if old.is_generic else are_alike(old, new))

    def _has_other_blocks(self, old: Op, new: Op) -> bool:
        """Whether blocks were reordered or their arguments changed, which no op's text shows.

        Added and removed blocks need no check, since their ops are in the diff.
        """
        for was, now in zip(old.regions, new.regions, strict=False):
            pairs = [(self._old_blocks[block], block) for block in now.blocks if block in self._old_blocks]
            kept = {block for block, _ in pairs}
            if [block for block, _ in pairs] != [block for block in was.blocks if block in kept]:
                return True
            for before, after in pairs:
                is_shown = before.ops and before.ops[0].pieces and after.ops and after.ops[0].pieces
                if is_shown and _have_other_types(before.arguments, after.arguments):
                    return True
        return False

    def _is_rewired(self, old: Op, new: Op) -> bool:
        """Whether an operand is now another value. Values of added and removed ops do not count."""
        for was, now in zip(old.operands, new.operands, strict=False):
            same = self._old_value(now)
            if same is None or same is was or (was.producer or was.block.owner) not in self.new_of:
                continue
            if not self._are_equal_constants(same.producer, was.producer):
                return True
        return False

    def _has_moved(self, old: Op, new: Op) -> bool:
        """Whether the op has another block or other successors. A replaced parent op does not count."""
        if [self._old_blocks.get(block) for block in new.successors] != old.successors:
            return True
        was, now = _enclosing_block(old), _enclosing_block(new)
        if was.owner is None or now.owner is None:
            return False
        if old.is_function:
            return was.owner in self.new_of and self.old_of.get(now.owner, was.owner) is not was.owner
        is_replaced = was.owner not in self.new_of and now.owner not in self.old_of
        return not is_replaced and self._old_blocks.get(now) is not was

    @cached_property
    def _old_blocks(self) -> dict[Block, Block]:
        """Maps each later block to its earlier one. Entry blocks pair up; others go by most of their ops."""
        found: dict[Block, Block] = {}
        for new, old in self.old_of.items():
            for was, now in zip(old.regions, new.regions, strict=False):
                found[now.blocks[0]], free = was.blocks[0], set(was.blocks[1:])
                for block in now.blocks[1:]:
                    votes = Counter(self.old_of[op].block for op in block.ops if op in self.old_of)
                    if winner := next((voted for voted, _ in votes.most_common() if voted in free), None):
                        found[block] = winner
                        free.remove(winner)
        return found

    def _are_equal_constants(self, op: Op | None, other: Op | None) -> bool:
        return bool(op and other and op.is_constant and self._nameless_text(op) == self._nameless_text(other))

    def _nameless_text(self, op: Op) -> str:
        return self._nameless_texts[op.module][op.index]

    def pair(self, old: Op, new: Op) -> None:
        self.old_of[new], self.new_of[old] = old, new

    def _pair_by(self, key_of: Callable[[Op], Hashable], is_sure: bool = False) -> None:
        """Pairs unpaired ops with equal keys, in order.

        A choice among several is a guess unless `is_sure`.
        """
        waiting: dict[Hashable, list[Op]] = defaultdict(list)
        arriving: dict[Hashable, list[Op]] = defaultdict(list)
        self._unpaired_news = [op for op in self._unpaired_news if op not in self.old_of]
        for op in self._unpaired_news:
            if key := key_of(op):
                arriving[key].append(op)
        if not arriving:
            return
        self._unpaired_olds = [op for op in self._unpaired_olds if op not in self.new_of]
        # Keys are slow to compute, and only ops with the same name can have equal keys.
        names = {op.name for ops in arriving.values() for op in ops}
        for op in self._unpaired_olds:
            if (op.name in names or op.is_function) and (key := key_of(op)) in arriving:
                waiting[key].append(op)
        for key, olds in waiting.items():
            news = arriving[key]
            # With a single earlier op there is no choice: all the later ones are copies of it.
            if not is_sure and len(olds) > 1:
                self.guessed.update(op for op in news if not op.is_structure)
            for old, new in zip(olds, news, strict=False):
                self.pair(old, new)

    def _pair_along_the_flow(self) -> None:
        by_name: dict[tuple[str, str], list[int]] = defaultdict(list)
        for op in self._unpaired_olds:
            if op not in self.new_of:
                by_name[_symbol_around(op), op.name].append(op.index)
        rivals = Counter((_symbol_around(op), op.name) for op in self._unpaired_news if op not in self.old_of)
        is_alone = {key: len(indices) == rivals[key] == 1 for key, indices in by_name.items()}
        last = -1
        for new in self._after.ops:
            key = (
                (_symbol_around(new), new.name)
                if new not in self.old_of and self._may_be_guessed(new)
                else ("", "")
            )
            if key in by_name and not (is_alone[key] or new.is_structure or new.is_constant):
                self.guessed.add(new)
            if indices := by_name.get(key):
                scored = [(self._likeness(old, new), old) for old in self._candidates(new, indices, last)]
                likeness, old = max(scored, key=lambda pair: pair[0], default=(0, new))
                if likeness > 0:
                    self.pair(old, new)
                    del indices[bisect(indices, old.index) - 1]
            if new in self.old_of and not new.is_constant:
                last = self.old_of[new].index

    def _candidates(self, new: Op, indices: list[int], last: int) -> Iterator[Op]:
        """Yields earlier ops that `new` may be: the next few of its name, and those that share operands."""
        following = bisect(indices, last)
        nearby = [self._before.ops[index] for index in indices[following : following + 4] or indices[:1]]
        values = filter(None, map(self._old_value, new.operands))
        users = [user for value in values if len(value.users) <= _MOST_TELLING_USERS for user in value.users]
        for old in (*nearby, *users):
            is_other_node = old.origin and new.origin and not new.is_structure
            if old.name == new.name and old not in self.new_of and not is_other_node:
                yield old

    def _likeness(self, old: Op, new: Op) -> float:
        same_text = self._nameless_text(old) == self._nameless_text(new)
        if old.is_constant and old.is_generic == new.is_generic:
            return same_text
        shared = sum(
            self._old_value(now) is was for was, now in zip(old.operands, new.operands, strict=False)
        )
        same_types = old.result_types == new.result_types
        return 2 * shared + 1.5 * same_text + 0.5 * same_types + 0.25 * bool(old.regions or old.is_structure)

    def _old_value(self, value: Value) -> Value | None:
        """Returns the earlier value that corresponds to `value`, or None if its op is not paired."""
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
            if len(old.blocks) == len(new.blocks) and argument.block.region is new:
                if argument.block not in self._places:
                    self._places |= {block: at for at, block in enumerate(new.blocks)}
                values = old.blocks[self._places[argument.block]].arguments
                return values if len(values) == len(argument.block.arguments) else []
        return []


def _have_other_types(before: list[Value], after: list[Value]) -> bool:
    if len(before) != len(after):
        return True
    return any(old.type and new.type and old.type != new.type for old, new in zip(before, after, strict=True))


def _enclosing_block(op: Op) -> Block:
    """Returns the op's block, looking through executor islands and graphs, which are diffed as ops."""
    block = op.block
    while block.owner is not None and block.owner.name in forms.EXECUTOR_WRAPPERS:
        block = block.owner.block
    return block


def _symbol_around(op: Op) -> str:
    function = op.function
    return function.symbol if function else ""
