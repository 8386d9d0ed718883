"""The lexical side of MLIR text: strings, brackets, and what stands outside them."""

import re
from collections.abc import Iterable
from functools import lru_cache

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
VALUE_NAME = r"%[\w$.\-]+"
# These match strings too, so as to skip them. Group 1 is set only for a real use.
VALUE_USE = re.compile(rf"{STRING}|//[^\n]*|({VALUE_NAME}(?:#\d+)?)")
ALIAS_USE = re.compile(rf"{STRING}|([#!][\w$]++)(?![.<])")
BLOCK_USE = re.compile(rf"{STRING}|(\^[\w$.\-]+)")
SYMBOL_USE = re.compile(rf"{STRING}|@({STRING}|[\w$.\-]+)")

_BRACKET = re.compile(rf"{STRING}|->|>=|[<>()\[\]{{}}]")
_BRACKET_OR_COMMA = re.compile(f"{_BRACKET.pattern}|,")
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)", re.DOTALL)
_LOCATION_OPENING = re.compile(rf"{STRING}|(\s*\bloc\()")
_PARENTHESIS = re.compile(rf"{STRING}|[()]")
_FILLER = "\0"
_BARE_NAME = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)

Splice = tuple[int, int, str]
"""A start offset, an end offset, and the text that replaces that range."""


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """Returns `text` with the splices applied. A splice that starts inside another is dropped."""
    pieces, start = [], 0
    for first, last, new in sorted(
        splices, key=lambda splice: (splice[0], splice[1] > splice[0], -splice[1])
    ):
        if first >= start:
            pieces += [text[start:first], new]
            start = last
    return "".join([*pieces, text[start:]])


def identifier(name: str) -> str:
    """Returns the name of a symbol or an attribute, in quotes if it needs them."""
    return name if _BARE_NAME.fullmatch(name) else quote(name)


def unquote(literal: str) -> str:
    """Returns the content of a string literal. Unquoted text is returned as it is."""
    if not literal.startswith('"'):
        return literal
    if "\\" not in literal:
        return literal[1:-1]
    return _ESCAPE.sub(_unescape, literal[1:-1].encode()).decode(errors="replace")


def _unescape(match: re.Match[bytes]) -> bytes:
    code = match[1]
    return bytes.fromhex(code.decode()) if len(code) == 2 else {b"n": b"\n", b"t": b"\t"}.get(code, code)


def quote(text: str) -> str:
    """Returns `text` as an MLIR string literal."""
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:02X}" for byte in text.encode()
    )
    return f'"{"".join(escaped)}"'


def unquote_bytes(literal: str) -> bytes:
    """Returns the bytes of a string literal that MLIR printed, which may be a whole serialized model."""
    escaped = literal[1:-1].replace("\\\\", "\\5C").replace("\\", "\\x")
    return escaped.encode().decode("unicode_escape").encode("latin-1")


def quote_bytes(content: bytes) -> str:
    return '"\\' + content.hex("\\") + '"' if content else '""'


def blank_nested(text: str) -> str:
    """Returns `text` with every character inside strings and brackets replaced by NUL, so offsets hold."""
    pieces = []
    depth = copied = 0
    for match in _BRACKET.finditer(text):
        token = match[0]
        if token in "<([{":
            if depth == 0:
                pieces.append(text[copied : match.end()])
                copied = match.end()
            depth += 1
        elif token in ">)]}" and depth:
            depth -= 1
            if depth == 0:
                pieces.append(_FILLER * (match.start() - copied))
                copied = match.start()
        elif depth == 0 and token[0] == '"':
            pieces += [text[copied : match.start() + 1], _FILLER * (len(token) - 2)]
            copied = match.end() - 1
    pieces.append(_FILLER * (len(text) - copied) if depth else text[copied:])
    return "".join(pieces)


def end_of_item(text: str, start: int) -> int:
    """Returns the offset of the comma or the bracket that ends the item of a list which begins at `start`."""
    depth = 0
    for match in _BRACKET_OR_COMMA.finditer(text, start):
        if not depth and match[0] in (",", *">)]}"):
            return match.start()
        depth += (match[0] in tuple("<([{")) - (match[0] in tuple(">)]}"))
    return len(text)


def split_list(text: str) -> list[str]:
    """Splits a comma-separated list, ignoring commas inside strings and brackets."""
    items = []
    start = 0
    for part in blank_nested(text).split(","):
        items.append(text[start : start + len(part)].strip())
        start += len(part) + 1
    return [item for item in items if item]


def location_spans(text: str) -> list[tuple[int, int]]:
    """Returns the start and end offsets of each `loc(...)`, with the space before it."""
    spans = []
    position = 0
    while match := _LOCATION_OPENING.search(text, position):
        position = match.end()
        if match[1]:
            depth = 1
            while depth and (parenthesis := _PARENTHESIS.search(text, position)):
                depth += {"(": 1, ")": -1}.get(parenthesis[0], 0)
                position = parenthesis.end()
            spans.append((match.start(), position))
    return spans


def without_locations(text: str) -> str:
    if "loc(" not in text:
        return text
    # Nearly every line ends with an alias, and has no other location.
    head, mark, number = text.rpartition(" loc(#loc")
    if mark and number[-1:] == ")" and number[:-1].isdecimal() and "loc(" not in head:
        return head
    edges = [0, *(edge for span in location_spans(text) for edge in span), len(text)]
    return "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def shows_main(text: str) -> bool:
    """Whether a quick search finds `@main` in a printed module. If not, only parsing can tell."""
    return "\n  func.func @main(" in text


def bare_lines(text: str) -> Iterable[str]:
    """Returns the lines of a module that are not blank, without locations."""
    lines = (line for line in text.split("\n") if line.strip() and not line.startswith("#loc"))
    return map(without_locations, lines)


_ONE_TYPE = r"(?:[!\w.]++(?:<\x00*>)?|\(\x00*\))"
_TYPE = re.compile(rf"\s*(?:\(\x00*\) -> )?{_ONE_TYPE}")


@lru_cache(maxsize=4096)
def leading_types(text: str) -> tuple[str, ...]:
    """Returns the types that `text` starts with: one, several with commas, or several in parentheses."""
    if text.lstrip().startswith("("):
        text = text.lstrip()[1:]
    blanked = blank_nested(text)
    types = []
    position = 0
    while match := _TYPE.match(blanked, position):
        types.append(text[position : match.end()].strip())
        position = match.end() + 1
        if blanked[match.end() : position] != ",":
            break
    return tuple(types)
