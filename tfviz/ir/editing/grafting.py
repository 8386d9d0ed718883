"""Finds the ops that passes run on, such as functions, and splices the dump of one into its parent."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count

from tfviz.ir import Op, parse
from tfviz.ir.parsing.syntax import VALUE_NAME, spliced, unquote, without_locations

MODULE = "builtin.module"
EMPTY_MODULE = "module {\n}\n"

# MLIR omits an attribute's `#dialect.name` prefix if the op implies it, but an alias always has it.
_OPTIONAL_SPELLING = re.compile(r"[#!][\w.]+(?=<)|builtin\.(?=module)")
_VALUE = re.compile(VALUE_NAME)
_KIND = re.compile(r"([#!][\w.]+)?<")
_ALIAS_LINE = re.compile(r"^[ \t]*[#!][\w$]+ = ", re.MULTILINE)


@dataclass(frozen=True, eq=False)
class Outline:
    """A module, a function or another op with a symbol or a region. It outlives the parsed module."""

    document: str
    """The text that holds the op and its aliases."""
    start: int
    end: int
    name: str
    symbol: str
    is_function: bool
    has_regions: bool
    has_aliases: bool
    """Whether `document` defines any aliases."""
    children: tuple[Outline, ...]
    """The outlines of the ops directly inside. A function has none."""

    @property
    def takes_passes(self) -> bool:
        return self.is_function or self.has_regions

    @cached_property
    def source(self) -> str:
        """The op's own text, with its aliases spelled out and no indentation."""
        text = self.document
        if not self.start and not text[self.end :].strip():
            return text
        own = text[self.start : self.end].replace(f"\n{self.indentation}", "\n")
        return parse(text).aliases.expand(own) if self.has_aliases else own

    @property
    def indentation(self) -> str:
        text = self.document
        return re.sub(r"\S", " ", text[text.rfind("\n", 0, self.start) + 1 : self.start])

    def walk(self) -> Iterator[Outline]:
        """Yields this outline, then every outline inside it."""
        yield self
        for child in self.children:
            yield from child.walk()


def outline(text: str) -> Outline:
    """Returns the outline of the first op of `text`."""
    module = parse(text)
    return _part(module.ops[0], text, bool(module.aliases.definitions))


def graft(frame: Outline, sources: Mapping[Outline, str]) -> str:
    """Returns the document of `frame` with a new source for some parts in it. An empty source removes one."""
    text, splices = frame.document, []
    for part, source in sources.items():
        indentation = part.indentation
        if not source:
            splices.append((part.start - len(indentation), part.end + text.startswith("\n", part.end), ""))
            continue
        if text.startswith(MODULE, part.start):
            source = re.sub("^module", MODULE, source)
        splices.append((part.start, part.end, source.strip().replace("\n", f"\n{indentation}")))
    return spliced(text, splices) if splices else text


def extended(frame: Outline, successors: Mapping[Outline, Outline | None]) -> tuple[Outline, list[Outline]]:
    """Inserts each key of `successors` into `frame`, before its successor or else at the end.

    Returns the new frame, and the outlines of the inserted ops in it.
    """
    closing = parse(frame.document).ops[0].pieces[-1][0] - 1
    places = {
        part: successor.start - len(successor.indentation) if successor else closing
        for part, successor in successors.items()
    }
    splices = [
        (place, place, textwrap.indent(part.source.strip(), "  ") + "\n") for part, place in places.items()
    ]
    grown = outline(spliced(frame.document, splices))
    order = sorted(
        [*((place, True) for place in places.values()), *((old.start, False) for old in frame.children)],
        key=lambda entry: (entry[0], not entry[1]),
    )
    return grown, [child for child, (_, is_new) in zip(grown.children, order, strict=False) if is_new]


def plain_spelling(source: str) -> str:
    """Returns a form of `source` that is the same whether MLIR printed the op alone or in its module."""
    lines = filter(None, map(str.strip, _OPTIONAL_SPELLING.sub("", source).split("\n")))
    return "\n".join(_renumbered(lines) if source.lstrip().startswith('"') else lines)


def is_same(source: str, other: str) -> bool:
    """Returns whether two sources differ only in how MLIR prints an op alone and in its module."""
    if source == other:
        return True
    if plain_spelling(source) != plain_spelling(other):
        return False
    kinds = zip(_KIND.findall(source), _KIND.findall(other), strict=True)
    return all(first == second or not first or not second for first, second in kinds)


def is_same_module(text: str, other: str) -> bool:
    """Compares two documents as `is_same` does, ignoring aliases and locations too."""
    return text == other or is_same(_without_aliases(text), _without_aliases(other))


def _without_aliases(text: str) -> str:
    if _ALIAS_LINE.search(text):
        text = "\n".join(op.source for op in parse(text).top.ops)
    return without_locations(text)


def _renumbered(lines: Iterable[str]) -> Iterator[str]:
    """Renumbers values from 0. The generic form numbers them across all that is printed, not per function."""
    numbers: dict[str, str] = {}
    fresh = count()
    for line in lines:
        if line[0] in "%^":
            defining = line if line[0] == "^" else line.partition(" = ")[0]
            numbers.update((name, f"%{next(fresh)}") for name in _VALUE.findall(defining))
        yield _VALUE.sub(lambda use: numbers.get(use[0], use[0]), line)


def _part(op: Op, text: str, has_aliases: bool) -> Outline:
    is_function = op.is_function or op.name.endswith(".initializer")
    blocks = () if is_function else [block for region in op.regions for block in region.blocks]
    inner = (child for block in blocks for child in block.ops)
    children = tuple(_part(child, text, has_aliases) for child in inner if child.regions or _symbol(child))
    return Outline(
        text, op.start, op.end, op.name, _symbol(op), is_function, bool(op.regions), has_aliases, children
    )


def _symbol(op: Op) -> str:
    if op.is_function:
        return op.symbol
    if op.is_generic:
        return unquote(op.attributes.get("sym_name", ""))
    # A symbol in the attributes, as in `module attributes {device = @gpu}`, is not the op's own.
    return op.callees[0] if "@" in op.body.partition("{")[0] and op.callees else ""
