"""Finds where an op's text ends or a region starts, without knowing the op's own syntax."""

import re

from tfviz.ir.parsing.syntax import STRING, VALUE_NAME

GAP = r"(?:\s++|//[^\n]*+)*+"
RESULTS = rf"{VALUE_NAME}(?::\d+)?(?:\s*,\s*{VALUE_NAME}(?::\d+)?)*"
# These are printed without their dialect.
BARE_NAMES = {
    "module": "builtin.module",
    "unrealized_conversion_cast": "builtin.unrealized_conversion_cast",
    **{name: f"func.{name}" for name in ("func", "return", "call", "call_indirect", "constant")},
}

_KEY = rf"(?:{STRING}|[\w$.]++)"
# Matches what follows a `{` that opens no region: attributes, IREE's sizes, or quantization scales.
_DICTIONARY_START = (
    rf"(?:\d|[ ]*\}}|{GAP}{_KEY}\s*[=,]|%[^\n{{}}=]*\}}"
    rf"|[ ]*(?!return\b|\w+\.(?:yield|return|fetch)\b){_KEY}\s*\}})"
)
_REGION_BRACE = re.compile(rf"\{{(?!{_DICTIONARY_START})")
_NEXT_STATEMENT = re.compile(
    rf"{GAP}(?:{RESULTS}\s*=|{STRING}\s*\(|[\^}}]|[#!][\w$]+\s*=|\{{-#|[A-Za-z_]\w*\.\w"
    rf"|(?:{'|'.join(BARE_NAMES)})\b|\Z)"
)


def _balanced(depth: int) -> str:
    inside = r'[^"(){}\[\]/\n]++|/(?!/)|' + STRING
    if depth:
        nested = _balanced(depth - 1)
        inside += rf"|\({nested}\)|\[{nested}\]|\{{(?={_DICTIONARY_START}){nested}\}}"
    return f"(?:{inside})*+"


# One match passes over the whole of an ordinary op, which is what makes parsing quick.
_ORDINARY = re.compile(_balanced(3))


class UnreadableText(Exception):
    def __init__(self, position: int, problem: str) -> None:
        self.position = position
        self.problem = problem


def starts_statement(text: str, position: int) -> bool:
    return _NEXT_STATEMENT.match(text, position) is not None


def scan(text: str, position: int, depth: int) -> tuple[int, int, bool]:
    """Scans from `position`, inside `depth` brackets, to the op's end or its next region.

    Returns that offset, the bracket depth there, and whether a region starts there.
    """
    while True:
        position = _ORDINARY.match(text, position).end()  # type: ignore[union-attr]
        character = text[position : position + 1]
        if character in ("\n", "/", ""):
            if depth == 0 and _NEXT_STATEMENT.match(text, position):
                return position, 0, False
            if not character:
                raise UnreadableText(position, "the text ends inside an op")
            line_end = text.find("\n", position)
            position = len(text) if line_end < 0 else line_end + 1
        elif character == '"':
            raise UnreadableText(position, "a string is not closed")
        elif character == "{" and _REGION_BRACE.match(text, position):
            return position, depth, True
        elif character in "([{":
            position, depth = position + 1, depth + 1
        elif depth:
            position, depth = position + 1, depth - 1
        elif character == "}":
            return position, 0, False
        else:
            raise UnreadableText(position, f"{character!r} closes nothing")
