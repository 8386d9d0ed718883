"""Nests boxes by name scope, and finds the wires that each scope shows between its children."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import accumulate, pairwise, takewhile
from operator import eq
from statistics import fmean

from tfviz import limits
from tfviz.ir import Value
from tfviz.views.dataflow import Box, Dataflow
from tfviz.views.layout import Edge, rows_of

# A scope with more children than this is cut into parts, which keeps IR without names readable.
_MOST_CHILDREN = 80
_PART_SIZES = range(16, 65)
# Values past this many share the last inlet or outlet.
_MOST_PORTS = 16

# An end is None where it lies outside the scope.
_Link = tuple[Box | None, Box | None, Value]


@dataclass(eq=False)
class Scope:
    title: str
    path: tuple[str, ...]
    children: list[Box | Scope]
    part: str = ""
    """For a part of a large scope: which part, such as `2` or `2.5`. It has the path of the whole."""
    inlets: dict[Value, int] = field(default_factory=dict)
    outlets: dict[Value, int] = field(default_factory=dict)
    wires: dict[Edge, list[Value]] = field(default_factory=dict)
    """The ends count the children, then the inlets, then the outlets."""
    order: list[Edge] = field(default_factory=list)
    """Pairs of children of which the first goes above the second."""

    def __post_init__(self) -> None:
        self.boxes: list[Box] = []
        """All of them, at any depth."""
        for child in self.children:
            self.boxes += child.boxes if isinstance(child, Scope) else (child,)


def nest(flow: Dataflow, title: str) -> Scope:
    root = Scope(title, (), _group(flow.boxes, 0))
    _wire(root, list(flow.links), flow.order)
    return root


def _group(boxes: list[Box], depth: int) -> list[Box | Scope]:
    groups: dict[str | Box, list[Box]] = defaultdict(list)
    for box in boxes:
        groups[box.path[depth] if depth < min(len(box.path), limits.NESTING_DEPTH) else box].append(box)
    children: list[Box | Scope] = []
    for members in sorted(groups.values(), key=_mean_position):
        if len(members) == 1:
            children.append(members[0])
            continue
        # A scope that holds nothing but another scope becomes one with it.
        path, end = members[0].path, depth + 1
        while end < len(path) and all(box.path[end : end + 1] == path[end : end + 1] for box in members):
            end += 1
        children.append(Scope("/".join(path[depth:end]), path[:end], _group(members, end)))
    return children


def _mean_position(boxes: list[Box]) -> float:
    """Where scopes feed each other, the one whose ops mostly come first in the text goes on top."""
    return fmean(box.op.index if box.op else box.position for box in boxes)


def _slots(scope: Scope) -> dict[Box | None, int]:
    slots: dict[Box | None, int] = {}
    for slot, child in enumerate(scope.children):
        slots |= dict.fromkeys(child.boxes if isinstance(child, Scope) else (child,), slot)
    return slots


def _wire(scope: Scope, links: list[_Link], order: list[tuple[Box, Box]]) -> None:
    while len(scope.children) > _MOST_CHILDREN:
        scope.children = _parts(scope, links)
    _number_parts(scope)
    slots = _slots(scope)
    for source, user, value in links:
        for end, ports in ((source, scope.inlets), (user, scope.outlets)):
            if end is None:
                ports.setdefault(value, min(len(ports), _MOST_PORTS - 1))
    first_inlet = len(scope.children)
    first_outlet = first_inlet + len(set(scope.inlets.values()))
    carried: dict[Edge, dict[Value, None]] = defaultdict(dict)
    inside: dict[int, list[_Link]] = defaultdict(list)
    for source, user, value in links:
        tail = slots[source] if source else first_inlet + scope.inlets[value]
        head = slots[user] if user else first_outlet + scope.outlets[value]
        if tail == head:
            inside[tail].append((source, user, value))
        else:
            carried[tail, head][value] = None
            inside[tail].append((source, None, value))
            inside[head].append((None, user, value))
    scope.wires = {edge: list(values) for edge, values in carried.items()}
    within = defaultdict(list)
    for above, below in order:
        if slots[above] == slots[below]:
            within[slots[above]].append((above, below))
        elif not scope.part and not isinstance(scope.children[slots[above]], Scope):
            scope.order.append((slots[above], slots[below]))
    for slot, child in enumerate(scope.children):
        if isinstance(child, Scope):
            _wire(child, inside[slot], within[slot])


def _parts(scope: Scope, links: list[_Link]) -> list[Box | Scope]:
    """The children in runs along the flow, cut where the fewest edges cross."""
    slots = _slots(scope)
    edges = {(slots[source], slots[user]) for source, user, _ in links if source and user}
    count = len(scope.children)
    rows = rows_of(count, [(tail, head) for tail, head in edges if tail != head])
    order = sorted(range(count), key=rows.__getitem__)
    place = {slot: position for position, slot in enumerate(order)}
    change = [0] * (count + 1)
    for edge in edges:
        first, last = sorted(place[slot] for slot in edge)
        change[first + 1] += 1
        change[last + 1] -= 1
    crossing = list(accumulate(change))
    # Keras has no scopes for blocks, but names their layers alike: `conv2_block3_add`, `conv3_block1_conv`.
    names = [_name(scope.children[slot], scope) for slot in order]
    likeness = [0, *(sum(takewhile(bool, map(eq, *pair))) for pair in pairwise(names))]
    parts: list[Box | Scope] = []
    start = 0
    while start < count:
        ends = [start + size for size in reversed(_PART_SIZES) if start + size < count - 1]
        end = (
            count
            if count - start <= _PART_SIZES[-1]
            else min(ends, key=lambda end: (crossing[end], likeness[end]))
        )
        parts.append(Scope("", scope.path, [scope.children[slot] for slot in order[start:end]]))
        start = end
    return parts


def _name(child: Box | Scope, parent: Scope) -> str:
    """The scope just below `parent` that a child lies in, if any."""
    return "".join(child.path[len(parent.path) :][:1])


def _number_parts(scope: Scope) -> None:
    for number, child in enumerate(scope.children, 1):
        if isinstance(child, Scope) and child.path == scope.path:
            child.part = f"{scope.part}.{number}".lstrip(".")
            named = [name for inner in child.children if (name := _name(inner, scope))]
            child.title = f"{named[0]} … {named[-1]}" if len(named) > 1 else f"part {child.part}"
