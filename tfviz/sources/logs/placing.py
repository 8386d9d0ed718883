"""Works out where in the module a dump belongs. MLIR prints only the op that a pass ran on."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence, Set
from dataclasses import replace

from tfviz.ir.editing.grafting import MODULE, Outline, plain_spelling
from tfviz.ir.parsing.syntax import SYMBOL_USE, without_locations
from tfviz.sources.logs.dumps import Dump

_WORD = re.compile(r"%[\w$.#-]+|([\w.]+)")
# Among ops with the same name, a dump goes to one only if it is this many times closer than the rest.
_CLEAR_LEAD = 2


def own_dumps(dumps: Sequence[Dump], op: Outline) -> list[bool]:
    """Returns for each dump whether it is of `op` itself, and not of an op inside it."""
    flags = []
    for dump in dumps:
        is_own = op.is_function or dump.is_whole or _is_state_of(dump.part, op)
        op = dump.part if is_own else op
        flags.append(is_own)
    return flags


def root_dumps(dumps: Sequence[Dump]) -> list[bool]:
    """Returns for each dump whether it is of the outermost module."""
    flags = [False] * len(dumps)
    modules = [index for index, dump in enumerate(dumps) if dump.is_whole or dump.part.name == MODULE]
    first = _first_root([dumps[index] for index in modules])
    root = None
    for place, index in enumerate(modules[first:], first):
        dump, later = dumps[index], (dumps[other].part for other in modules[place + 1 :])
        if (
            root is None
            or _is_outermost(dump)
            or (_is_state_of(dump.part, root) and not _is_temporary_module(dump.part, root, later))
        ):
            root, flags[index] = dump.part, True
    return flags


def _is_outermost(dump: Dump) -> bool:
    # MLIR prints aliases only for an op that has no parent.
    return dump.is_whole or dump.part.has_aliases


def _first_root(modules: Sequence[Dump]) -> int:
    """Returns the index of the first dump of the outermost module, or `len(modules)` if there is none.

    It is not always 0, since a log may start with passes on inner modules.
    """
    if not modules or _is_outermost(modules[0]):
        return 0
    first = modules[0]
    for index, dump in enumerate(modules[1:], 1):
        if _depth(dump.part) > _depth(first.part) and not _is_state_of(first.part, dump.part):
            if any(_likeness(first.part, inner) for inner in _inner(dump.part, MODULE)):
                return index
        elif _is_outermost(dump):
            return 0 if _is_same_op(first.part, dump.part) or not _has_sibling(modules) else index
    return len(modules) if _has_sibling(modules) else 0


def _has_sibling(modules: Sequence[Dump]) -> bool:
    """Whether the first pass of the log also started on another module."""
    first = modules[0]
    other = next((dump for dump in modules if not _is_same_op(first.part, dump.part)), None)
    return other is not None and other.banner == first.banner and not _is_outermost(other)


def _is_same_op(part: Outline, other: Outline) -> bool:
    return part.symbol == other.symbol and _likeness(part, other) > 0


def _is_state_of(part: Outline, op: Outline) -> bool:
    """Whether `part` fits `op` better than it fits any op of the same kind inside `op`."""
    if part.name != op.name:
        return False
    if not (inner := _inner(op, op.name)):
        return True
    fit, *rivals = ((part.symbol == other.symbol, _likeness(part, other)) for other in (op, *inner))
    if fit[1] or fit[0] != max(rivals)[0]:
        return fit >= max(rivals)
    # A pass has replaced or moved every member. Only `op` itself can have symbols from outside the inner ops.
    inside = {symbol for other in inner for symbol in _symbols(other.children)}
    return bool(_symbols(part.children) & (_symbols(op.children) - inside))


def _is_temporary_module(part: Outline, root: Outline, later: Iterable[Outline]) -> bool:
    """Whether `part` is a module that a pass built for its own use, as IREE does to evaluate constants.

    Such a module lacks most of the members of `root`, and a later dump has them again.
    """
    members = _members(root)
    kept = len(members & _members(part))
    return 2 * kept <= len(members) and any(
        2 * len(members & _members(other)) > len(members) for other in later
    )


def _inner(op: Outline, name: str) -> list[Outline]:
    return [part for child in op.children for part in child.walk() if part.name == name]


def _depth(op: Outline) -> int:
    """Returns how deeply modules nest in `op`."""
    return (op.name == MODULE) + max(map(_depth, op.children), default=0)


def _members(op: Outline) -> set[tuple[str, ...]]:
    """Returns the paths to the nearest named ops inside `op` that passes can run on."""
    members: set[tuple[str, ...]] = set()
    for child in op.children:
        if child.takes_passes:
            members |= {(child.symbol,)} if child.symbol else {("", *path) for path in _members(child)}
    return members


def _symbols(parts: Iterable[Outline]) -> set[str]:
    return {inner.symbol for part in parts for inner in part.walk() if inner.symbol}


def _likeness(part: Outline, other: Outline) -> float:
    return _overlap(_members(part), _members(other))


def _overlap(first: Set[object], second: Set[object]) -> float:
    return len(first & second) / len(first | second) if first or second else 1.0


def _key(part: Outline) -> tuple[str, str]:
    # A conversion keeps a function's name and changes its dialect.
    return "function" if part.is_function and part.symbol else part.name, part.symbol


class Placer:
    """Assigns each dump to the child of `frame` that it shows or lies inside."""

    def __init__(self, frame: Outline, dumps: Sequence[Dump] = ()) -> None:
        """Indexes `frame`. The upcoming `dumps` may show functions that its inner modules no longer have."""
        self.guessed: list[Outline] = []
        """The dumped ops that were matched to one of several ops of the same name by similarity alone."""
        self._states: dict[tuple[str, str], dict[Outline, list[Outline]]] = defaultdict(dict)
        """For each op name and symbol: the children that are or contain such an op, with its last states."""
        self._holders: dict[str, set[Outline]] = defaultdict(set)
        self._first_holders: dict[str, set[Outline]] = defaultdict(set)
        holders = list(dict.fromkeys(dump.part for dump in reversed(dumps) if dump.part.children))
        inner = (part for holder in (*frame.children, *holders) if holder.children for part in holder.walk())
        self._declarations = {_spelling(part) for part in inner if part.is_function and not part.has_regions}
        self._runs: Counter[Hashable] = Counter()
        self._last: dict[Outline, Dump] = {}
        self._effects: set[tuple[str, str, str]] = set()
        """The (pass, text before, text after) of each pass on an op that shares its name with others."""
        for child in frame.children:
            if child.takes_passes:
                self._learn(child, child)
                for part in child.walk():
                    if part.has_regions:
                        self._first_holders[part.symbol].add(child)
        for part in holders:
            if len(candidates := self._candidates(part)) == 1:
                for function in part.walk():
                    if function.is_function and not self._states[_key(function)]:
                        self._learn(next(iter(candidates)), function)

    def knows(self, part: Outline) -> bool:
        """Returns whether any op in the frame could be `part`."""
        return bool(self._candidates(part))

    def by_child(self, dumps: Sequence[Dump]) -> tuple[dict[Outline, list[Dump]], list[Dump]]:
        """Returns the dumps of each child, and the remaining dumps from the first that fits no child."""
        placed = defaultdict(list)
        count = 0
        for dump in dumps:
            if not self._is_idle_declaration(dump):
                if (child := self._place(dump)) is None:
                    break
                placed[child].append(dump)
            count += 1
        # Ops of one kind get the same passes in any order. Other kinds get theirs earlier or later.
        kinds = list(dict.fromkeys(child.name for child in placed))
        children = sorted(placed, key=lambda child: (kinds.index(child.name), child.start))
        return {child: placed[child] for child in children}, list(dumps[count:])

    def _is_idle_declaration(self, dump: Dump) -> bool:
        """Whether the dump is an unchanged function declaration, which many inner modules may share."""
        if dump.part.has_regions or dump.messages or dump.banner.has_failed:
            return False
        return _spelling(dump.part) in self._declarations

    def _place(self, dump: Dump) -> Outline | None:
        """Returns the child that `dump` belongs to, or None if none fits or several fit equally well."""
        candidates = self._candidates(dump.part)
        child = self._choose(dump, candidates) if len(candidates) > 1 else next(iter(candidates), None)
        if child is not None:
            self._learn(child, dump.part)
            self._runs[_run(child, dump)] += 1
            self._last.pop(child, None)
            self._last[child] = dump
        return child

    def _learn(self, child: Outline, part: Outline) -> None:
        found = defaultdict(list)
        for inner in part.walk():
            if inner.takes_passes:
                found[_key(inner)].append(inner)
            if inner.symbol:
                self._holders[inner.symbol].add(child)
        for key, states in found.items():
            self._states[key][child] = states

    def _candidates(self, part: Outline) -> dict[Outline, list[Outline]]:
        named = self._states.get(_key(part), {})
        if part.is_function:
            exact = {
                child: states for child, states in named.items() if any(s.name == part.name for s in states)
            }
            return exact or named
        symbols = _symbols(part.children)
        holders = {
            child for symbol in symbols for child in self._holders.get(symbol, ()) if not child.is_function
        }
        if symbols and not (part.symbol and named):
            named = {child: states for child, states in named.items() if child in holders}
        # Symbols that passes add, such as imports, end up in every child, so prefer the frame's original
        # ones.
        firsts = (self._first_holders.get(symbol, set()) & (named.keys() or holders) for symbol in symbols)
        owners = {child for children in firsts if len(children) == 1 for child in children}
        if len(owners) == 1 and (named or not part.symbol):
            return {child: named.get(child, []) for child in owners}
        return named

    def _choose(self, dump: Dump, candidates: dict[Outline, list[Outline]]) -> Outline | None:
        """Picks among ops of one name by their text."""
        banner, text = dump.banner, _spelling(dump.part)
        if not banner.is_before and (
            running := [child for child in candidates if self._is_running(child, dump)]
        ):
            candidates = {child: candidates[child] for child in running}
        texts = {child: [_spelling(state) for state in states] for child, states in candidates.items()}
        # A pass changes equal ops in the same way, so a change seen on one is expected on the others.
        exact = [
            child
            for child, olds in texts.items()
            if any(old == text or (banner.name, old, text) in self._effects for old in olds)
        ]
        changed = {old for _, old, new in self._effects if old != new}
        others = {
            child: states for child, states in candidates.items() if not changed.issuperset(texts[child])
        }
        nearest = exact or _with_its_symbols(dump.part, others or candidates)
        if not exact and len(nearest) > 1:
            nearest = _with_its_words(dump.part, {child: candidates[child] for child in nearest})
            if len({tuple(texts[child]) for child in nearest}) > 1:
                return None
            self.guessed.append(dump.part)
        elif len({tuple(texts[child]) for child in (candidates if dump.part.symbol else nearest)}) > 1:
            self.guessed.append(dump.part)
        # Equal ops get the same passes, and without threads one child is finished before the next.
        recent = {child: place for place, child in enumerate(self._last, 1)}
        child = min(nearest, key=lambda child: (self._runs[_run(child, dump)], -recent.get(child, 0)))
        self._effects.update((banner.name, old, text) for old in texts[child])
        return child

    def _is_running(self, child: Outline, dump: Dump) -> bool:
        last = self._last.get(child)
        return last is not None and last.banner.is_before and last.banner.name == dump.banner.name


def missing_children(
    frame: Outline, dumps: Sequence[Dump], following: Dump | None, is_unseen: bool
) -> dict[Outline, Outline | None]:
    """Returns the dumped ops that `frame` lacks but that must be its children, each with its successor.

    `following` is the next dump of the op that `frame` outlines. `is_unseen` means that the log has not shown
    that op yet, so `frame` is only a guide.
    """
    placers = [Placer(frame, dumps)]
    parts = list(dict.fromkeys(dump.part for dump in dumps))
    later = {_key(child) for child in following.part.children} if following else set()
    is_flat = not following and not any(child.children for child in frame.children)
    missing: dict[Hashable, Outline] = {}
    # Functions come last, as they may lie inside the others.
    for part in sorted(parts, key=lambda part: part.is_function):
        if _key(part) in missing or any(placer.knows(part) for placer in placers):
            continue
        is_named_function = part.is_function and bool(part.symbol)
        if is_unseen or (is_named_function and (is_flat or _key(part) in later)):
            missing[_key(part) if part.symbol else part] = part
            if not is_named_function:
                placers.append(Placer(replace(frame, children=(part,))))
    # Without threads, ops are dumped in their order in the module.
    children = {_key(child): child for child in frame.children if child.symbol}
    successors: dict[Outline, Outline | None] = {}
    new, successor = set(missing.values()), None
    for part in reversed(parts):
        successor = children.get(_key(part), successor)
        if part in new:
            successors[part] = successor
    return dict(reversed(successors.items()))


def _run(child: Outline, dump: Dump) -> Hashable:
    return child, _key(dump.part), dump.banner


def _spelling(part: Outline) -> str:
    return plain_spelling(part.source)


def _with_its_symbols(part: Outline, candidates: dict[Outline, list[Outline]]) -> list[Outline]:
    """Returns the children with an op whose used symbols best match those of `part`, and close runners-up."""
    used = _used_symbols(part)
    shares = {
        child: max(_overlap(used, _used_symbols(state)) for state in states)
        for child, states in candidates.items()
    }
    best = max(shares.values())
    return [child for child, share in shares.items() if share * _CLEAR_LEAD > best or not best]


def _with_its_words(part: Outline, candidates: dict[Outline, list[Outline]]) -> list[Outline]:
    """Returns the children with an op whose text is nearest to that of `part`, and close runners-up."""
    words = _words(part)
    distances = {
        child: min(((words - other) + (other - words)).total() for other in map(_words, states))
        for child, states in candidates.items()
    }
    least = min(distances.values())
    return [child for child, distance in distances.items() if distance <= least * _CLEAR_LEAD]


def _used_symbols(part: Outline) -> set[str]:
    return set(SYMBOL_USE.findall(part.source)) - {"", part.symbol}


def _words(part: Outline) -> Counter[str]:
    return Counter(filter(None, _WORD.findall(without_locations(part.source))))
