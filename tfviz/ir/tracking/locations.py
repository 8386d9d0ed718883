"""Aliases such as `#loc12`, and the source nodes that a location names."""

import re
from functools import cached_property

from tfviz import limits
from tfviz.ir.parsing.syntax import ALIAS_USE, STRING, unquote

_LOCATION_PART = re.compile(rf"({STRING})(?::(\d+:\d+))?")
_ALIAS_LOCATION = re.compile(r"loc\((#\w+)\)")
_NESTING = re.compile(rf"{STRING}|[()]| at ")
# Aliases that refer to each other can double in length at each level.
_LONGEST_EXPANSION = 20_000


class Aliases:
    """The `#name = ...` and `!name = ...` lines of a module."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self._expanded: dict[str, str] = {}
        self._origins: dict[str, tuple[str, ...]] = {}

    def expand(self, text: str, depth: int = 0) -> str:
        """Returns `text` with each alias replaced by its definition."""
        if "#" not in text and "!" not in text:
            return text
        if whole := _ALIAS_LOCATION.fullmatch(text):
            return f"loc({self._expand_one(whole[1], depth)})"
        return ALIAS_USE.sub(lambda use: self._expand_one(use[1], depth) if use[1] else use[0], text)

    def _expand_one(self, alias: str, depth: int) -> str:
        if alias not in self._expanded:
            definition = self.definitions.get(alias)
            if definition is None or depth > limits.NESTING_DEPTH:
                return "unknown" if alias.startswith("#loc") else alias
            is_location = definition.startswith("loc(")
            self._expanded[alias] = "unknown" if is_location else alias  # Ends a cycle.
            expanded = self.expand(definition[4:-1] if is_location else definition, depth + 1)
            if len(expanded) <= max(_LONGEST_EXPANSION, len(definition)):
                self._expanded[alias] = expanded
        return self._expanded[alias]

    @cached_property
    def _has_calls(self) -> bool:
        return any("callsite(" in definition for definition in self.definitions.values())

    def origins(self, location: str) -> tuple[str, ...]:
        """Returns the node names in a location or, if it has none, its `line:column` positions."""
        if location not in self._origins:
            parts = _LOCATION_PART.findall(self.expand(location))
            # The importer tags each node with its op type and a colon: fused["MatMul:", "dense/MatMul"].
            names = [unquote(name) for name, position in parts if not position and name[-2] not in ':"']
            names = [name for name in names if not name.startswith("tfviz#")]
            positions = [position for _, position in parts if position and position != "0:0"]
            self._origins[location] = tuple(dict.fromkeys(names or positions))
        return self._origins[location]

    def own_origins(self, location: str) -> tuple[str, ...]:
        """Returns the origins of a location without those of the calls that the op was inlined at."""
        text = self.expand(location) if "callsite(" in location or self._has_calls else ""
        if "callsite(" not in text:
            return self.origins(location)
        kept, start, depth, caller_depth = [], 0, 0, None
        for mark in _NESTING.finditer(text):
            depth += (mark[0] == "(") - (mark[0] == ")")
            if mark[0] == " at " and caller_depth is None:
                kept.append(text[start : mark.start()])
                caller_depth = depth
            elif caller_depth is not None and depth < caller_depth:
                start, caller_depth = mark.start(), None
        return self.origins("".join([*kept, text[start:]]))
