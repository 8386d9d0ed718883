"""Puts the dump of one function, or of any other nested op, back into its module."""

import re
import textwrap
from collections.abc import Iterable

from tfviz.ir import Module, Op, parse
from tfviz.ir.syntax import SYMBOL_USE, spliced, unquote

_MODULE = "builtin.module"
EMPTY_MODULE = "module {\n}\n"


def is_function(op: Op) -> bool:
    return op.is_function or op.name.endswith(".initializer")


def symbol(op: Op) -> str:
    if op.is_function:
        return op.symbol
    return unquote(op.attributes.get("sym_name", "")) or next(iter(op.callees), "")


def locate(module: Module, part: Op) -> Op | None:
    """The op of `module` that `part` is another state of."""
    name = symbol(part)
    candidates = [
        op
        for op in module.ops
        if (op.name == part.name or (op.is_function and part.is_function)) and symbol(op) == name
    ]
    if len(candidates) < 2:
        return next(iter(candidates), None)
    # Nameless modules, and the variants of different executables, differ in the symbols inside them.
    inside = _symbols_inside(part)

    def likeness(op: Op) -> float:
        own = _symbols_inside(op)
        return len(inside & own) / max(1, len(inside | own))

    return max(candidates, key=likeness)


def put(text: str, parts: Iterable[Op]) -> str:
    """The module `text` with each of `parts` in the place of its former self, or else at the end."""
    module = parse(text)
    splices = []
    for part in parts:
        old = locate(module, part)
        if part.name == _MODULE and (old is None or old.parent is None):
            return part.module.text
        own = part.source
        if old is not None and text.startswith(_MODULE, old.start):
            own = re.sub("^module", _MODULE, own)
        lines = textwrap.dedent(_indentation(part) + own)
        if old is not None:
            splices.append((old.start, old.end, textwrap.indent(lines, _indentation(old)).lstrip()))
        else:
            closing = module.ops[0].pieces[-1][0] - 1
            splices.append((closing, closing, textwrap.indent(lines, "  ") + "\n"))
    return spliced(text, splices)


def shell(modules: Iterable[Op]) -> str:
    """An empty module with the attributes of the first of `modules`, if there is one."""
    for op in modules:
        if op.name == _MODULE and not op.is_generic:
            return op.module.aliases.expand(op.body).replace("{...}", "{\n}") + "\n"
    return EMPTY_MODULE


def _indentation(op: Op) -> str:
    text = op.module.text
    return re.sub(r"\S", " ", text[text.rfind("\n", 0, op.start) + 1 : op.start])


def _symbols_inside(op: Op) -> set[str]:
    return set(SYMBOL_USE.findall(op.module.text, op.start, op.end)) - {""}
