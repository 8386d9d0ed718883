"""Finds the values that MLIR text spells out, without parsing it."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from tfviz import limits
from tfviz.ir.attributes import dense_array
from tfviz.ir.parsing.syntax import STRING, split_list

NUMBER = r"(?:0x[0-9A-Fa-f]++|[-+]?\d++(?:\.\d*+)?(?:[eE][-+]?\d++)?)"
_BODY = rf"(?:{STRING}|[-+\w.,:()\[\]\s]++)*+"
_TYPE = r"(?:tensor|vector|memref)<(?P<sizes>(?:\d+x)*)(?P<element>complex<\w+>|[^<>,\s]+)"
_ELEMENTS = [
    re.compile(rf"{opening}<{_BODY}>(?=\s*:\s*{_TYPE}|)")
    for opening in ("dense", "dense_resource", "sparse", "opaque", "#tf_type")
]
# A `memref.global` has its type in front of its value.
_TYPE_IN_FRONT = re.compile(rf"{_TYPE}[^=]*= $")
_ITEM = rf"(?:{NUMBER}(?: : \w+)?|{STRING}|true|false)"
_MANY = rf"{{{limits.SHARED_ELEMENTS},}}+"
_LIST = re.compile(rf"= (\[(?:{_ITEM},\s*){_MANY}{_ITEM}\])")
_ARRAY = re.compile(rf"array<(\w+): ((?:{_ITEM},\s*){_MANY}{_ITEM})>")
_SCALES = re.compile(rf", \{{((?:{NUMBER}(?::-?\d+)?,\s*){_MANY}{NUMBER}(?::-?\d+)?)\}}")
# These hold hexadecimal, control bytes, or the program of an XlaCallModule.
_BYTES = [
    re.compile(
        rf'{mark}(?<!tensor_proto :) ("(?:0x[0-9A-Fa-f]{{128,}}+|(?=[^"\n]{{65}})[^"\n]*?\\0[0-8][^"\n]*+)")'
    )
    for mark in "=:"
] + [re.compile(rf'module = (?="[^"\n]{{65}})({STRING})')]
_FLOAT = re.compile(rf"(?<![\w.%-])({NUMBER}) : (b?f\d+)\b")
# Other integer attributes are axes and sizes.
_INTEGER = re.compile(r"(?:constant[ (]|\b(?:value|(?:min|max)_(?:val|int)) = )(-?\d+) : ([su]?i\d+)\b")
_BOUND = re.compile(r"\b(min|max)_(?:val|int|fp) = $")
_LONGEST_LOOK_BACK = 200
# One string can hold a whole vocabulary or a serialized model.
_LONGEST_SMALL_TEXT = 4_000

LiteralForm = Literal["elements", "scalar", "list", "array", "scales", "bytes"]


@dataclass(frozen=True)
class ValueLiteral:
    """A value in MLIR text. `text` starts at the offset `start`, and does not include the type."""

    form: LiteralForm
    start: int
    text: str
    element: str = ""
    """The element type, where the text shows one."""
    count: int = 1
    bound: str = ""
    """`min` or `max` for a bound of a clamp."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_resource(self) -> bool:
        """Whether the literal is a `dense_resource`, whose data is at the end of the text or missing."""
        return self.text.startswith("dense_resource<")

    @property
    def is_splat(self) -> bool:
        """Whether the literal gives one value for all its elements."""
        return self.text.startswith("dense<") and not self.text.startswith(("dense<[", 'dense<"0x'))

    @property
    def is_large(self) -> bool:
        """Whether the literal is too large for a saved or exported file."""
        if self.form == "bytes" or len(self.text) > _LONGEST_SMALL_TEXT:
            return True
        return self.count > limits.SHARED_ELEMENTS and not self.is_splat and not self.is_resource

    @property
    def values(self) -> np.ndarray | None:
        """The numbers of a small literal (one number for a splat), or None for any other literal."""
        if self.form == "scalar":
            return _decoded(f"dense<{self.text}>", 1, self.element)
        if self.form != "elements" or self.is_large:
            return None
        return _decoded(self.text, 1 if self.is_splat else self.count, self.element)


def literals(text: str, with_scalars: bool = False) -> Iterator[ValueLiteral]:
    """Yields every constant tensor in `text`, and every long list or string of bytes in an attribute.

    `with_scalars` adds float attributes, and the integers that are constants or the bounds of a clamp.
    """
    for match in _matches(_ELEMENTS, text):
        if match[0].startswith("#") and "tensor_proto" not in match[0]:
            continue
        typed = match if match["element"] else _before(_TYPE_IN_FRONT, match)
        if typed:
            count = math.prod(int(size) for size in typed["sizes"].split("x")[:-1])
        else:
            count = len(match[0]) // 2 if '"0x' in match[0] else match[0].count(",") + 1
        yield ValueLiteral("elements", match.start(), match[0], typed["element"] if typed else "", count)
    yield from _long_lists(text)
    for match in _matches(_BYTES, text):
        yield ValueLiteral("bytes", match.start(1), match[1])
    if with_scalars:
        for match in _matches([_FLOAT, _INTEGER], text):
            bound = _BOUND.search(text, max(match.start(1) - len("min_val = "), 0), match.start(1))
            yield ValueLiteral("scalar", match.start(1), match[1], match[2], bound=bound[1] if bound else "")


def _long_lists(text: str) -> Iterator[ValueLiteral]:
    """Yields long lists, arrays and lists of scales, except those that repeat a single item."""
    for match in _LIST.finditer(text):
        if len(set(items := split_list(match[1][1:-1]))) > 1:
            first = items[0]
            implied = "f64" if "." in first else "i1" if first in ("true", "false") else "i64"
            element = "string" if first.startswith('"') else first.partition(" : ")[2] or implied
            yield ValueLiteral("list", match.start(1), match[1], element, len(items))
    for match in _ARRAY.finditer(text):
        if len(set(items := split_list(match[2]))) > 1:
            yield ValueLiteral("array", match.start(), match[0], match[1], len(items))
    if "!quant." in text:
        for match in _SCALES.finditer(text):
            if len(set(items := split_list(match[1]))) > 1:
                yield ValueLiteral("scales", match.start(1), match[1], "f64", len(items))


def _matches(patterns: list[re.Pattern[str]], text: str) -> Iterator[re.Match[str]]:
    # Patterns that each start with fixed text are searched many times faster than their union.
    return (match for pattern in patterns for match in pattern.finditer(text))


def _before(pattern: re.Pattern[str], match: re.Match[str]) -> re.Match[str] | None:
    start = max(match.string.rfind("\n", 0, match.start()), match.start() - _LONGEST_LOOK_BACK, 0)
    return pattern.search(match.string, start, match.start())


@lru_cache(maxsize=4096)
def _decoded(literal: str, count: int, element: str) -> np.ndarray | None:
    # A diagnostic or a log may hold anything.
    with suppress(ValueError, OverflowError), np.errstate(all="ignore"):
        return dense_array(f"{literal} : tensor<{count}x{element}>")
    return None
