"""Gives ops new locations, in the form that keeps their identities through a step."""

import re
from collections.abc import Mapping

from tfviz.ir.model import Module, Op
from tfviz.ir.parser import parse
from tfviz.ir.syntax import bare_lines, quote, spliced

_POSITION = re.compile(r"\d+:\d+")


def position_of(op: Op) -> str:
    """Returns the `line:column` of the op's name in its module's text."""
    return f"{op.line}:{op.name_start - op.module.text.rfind(chr(10), 0, op.name_start)}"


def relocated(module: Module, origins: Mapping[Op, str]) -> str:
    """Returns the module with each op's origin, a name or a `line:column`, as its only location."""
    bare = parse("\n".join(bare_lines(module.text)))
    aliases: dict[str, str] = {}
    splices = []
    for op, same in zip(module.ops, bare.ops, strict=True):
        if same.pieces:
            origin = origins.get(op, "")
            alias = aliases.setdefault(origin, f"#loc{len(aliases)}")
            splices.append((same.end, same.end, f" loc({alias})"))
    definitions = (f"{alias} = loc({_spelled(origin)})" for origin, alias in aliases.items())
    return "\n".join([spliced(bare.text, splices), *definitions, ""])


def _spelled(origin: str) -> str:
    if _POSITION.fullmatch(origin):
        return f'"-":{origin}'
    return quote(origin) if origin else "unknown"
