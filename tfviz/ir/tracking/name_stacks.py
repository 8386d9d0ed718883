"""Reads the scopes that an exporter such as JAX has put into a location, without its Python frames."""

import re

from tfviz import limits
from tfviz.ir.dialects.stablehlo import WRAPPER
from tfviz.ir.parsing.syntax import STRING, blank_nested, split_list, unquote
from tfviz.ir.tracking.locations import Aliases

_NAMED = re.compile(rf"({STRING})(?::(\d+:\d+)|\((.*)\))?", re.DOTALL)
_FUSED = re.compile(r"fused(?:<\x00*>)?\[(\x00*)\]")
_JITTED = re.compile(r"p?jit\((.*)\)")
_READ_TEXT = ("-", "<stdin>")


class NameStacks:
    """The name stacks of one module's locations."""

    def __init__(self, aliases: Aliases) -> None:
        self._definitions = aliases.definitions
        self._known: dict[str, tuple[str, ...]] = {}

    def of(self, location: str) -> tuple[str, ...]:
        """Returns the scopes of a location from the outermost on, with the op's own name last.

        An op that had no location has its `line:column` for a name.
        """
        stack = self._stack(location, 0)
        # The jitted function itself is around everything.
        while stack[1:] and (root := _JITTED.fullmatch(stack[0])):
            stack = stack[1:]
            if stack[0] != "jit(main)" or root[1] == "main":
                break
        return tuple(jitted[1] if (jitted := _JITTED.fullmatch(scope)) else scope for scope in stack)

    def _stack(self, text: str, depth: int) -> tuple[str, ...]:
        if text not in self._known:
            self._known[text] = (
                self._read(text.strip(), depth + 1) if depth < 2 * limits.NESTING_DEPTH else ()
            )
        return self._known[text]

    def _read(self, text: str, depth: int) -> tuple[str, ...]:
        if text.startswith("#"):
            return self._stack(self._definitions.get(text, ""), depth)
        if text.startswith("loc("):
            return self._stack(text[4:-1], depth)
        if text.startswith("callsite("):
            inside = text[9:-1]
            at = blank_nested(inside).index(" at ")
            return _called_from(self._stack(inside[:at], depth), self._stack(inside[at + 4 :], depth))
        if fused := _FUSED.fullmatch(blank_nested(text)):
            stacks = (self._stack(part, depth) for part in split_list(text[slice(*fused.span(1))]))
            return next(filter(None, stacks), ())
        if (named := _NAMED.fullmatch(text)) is None:
            return ()
        name, position, child = unquote(named[1]), named[2], named[3]
        if position:
            return (position,) if name in _READ_TEXT else ()
        # TensorFlow puts a call of that name around the ops that it has taken out of one.
        if name == WRAPPER:
            return ()
        # A name that ends in a colon is only the op's type.
        return self._stack(child or "", depth) if name.endswith(":") else tuple(filter(None, name.split("/")))


def _called_from(inner: tuple[str, ...], outer: tuple[str, ...]) -> tuple[str, ...]:
    """Joins the stack of an inlined op to that of its call.

    An op of a function that several calls share may have the whole stack of the first call.
    """
    if not (inner and outer and inner[0] == outer[0] and _JITTED.fullmatch(inner[0])):
        return outer + inner
    if inner == outer:
        return outer
    if outer[-1] in inner[:-1]:
        return outer + inner[len(inner) - 1 - inner[-2::-1].index(outer[-1]) :]
    return outer if inner[-1] == outer[-1] else outer + inner[-1:]
