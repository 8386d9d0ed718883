"""Gives ops new locations, in the form that keeps their identities through a step."""

import re
from collections.abc import Mapping, Sequence

from tfviz.ir.model import Module, Op
from tfviz.ir.parsing.parser import parse
from tfviz.ir.parsing.syntax import bare_lines, quote, spliced

_POSITION = re.compile(r"\d+:\d+")


def position_of(op: Op) -> str:
    """Returns the `line:column` of the op's name in its module's text."""
    return f"{op.line}:{op.name_start - op.module.text.rfind(chr(10), 0, op.name_start)}"


def relocated(module: Module, origins: Mapping[Op, Sequence[str]]) -> str:
    """Returns the module with each op's origins, each a name or a `line:column`, as its only location."""
    bare = parse("\n".join(bare_lines(module.text)))
    aliases: dict[tuple[str, ...], str] = {}
    splices = []
    for op, same in zip(module.ops, bare.ops, strict=True):
        if same.pieces:
            own = tuple(filter(None, origins.get(op, ())))
            alias = aliases.setdefault(own, f"#loc{len(aliases)}")
            splices.append((same.end, same.end, f" loc({alias})"))
    definitions = (f"{alias} = loc({_spelled(own)})" for own, alias in aliases.items())
    return "\n".join([spliced(bare.text, splices), *definitions, ""])


def _spelled(origins: Sequence[str]) -> str:
    parts = [f'"-":{origin}' if _POSITION.fullmatch(origin) else quote(origin) for origin in origins]
    return f"fused[{', '.join(parts)}]" if parts[1:] else next(iter(parts), "unknown")
