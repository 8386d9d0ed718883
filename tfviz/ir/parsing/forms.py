"""Reads attributes out of an op's text, in the generic form or a custom one."""

import re

from tfviz.ir.parsing.syntax import blank_nested, split_list, unquote

EXECUTOR_WRAPPERS = ("tf_executor.island", "tf_executor.graph")
CONTROL_TYPE = "!tf_executor.control"

_DICTIONARY = re.compile(r"<\x00+>|\{\x00*\}")
_INLINE_ATTRIBUTE = re.compile(r"(?<![%\w])(\w+) = (.+?)(?=, \w+ = | : | \{|$)")
_PREDICATE = re.compile(r'(?:arith\.cmp[fi]|llvm\.[fi]cmp|\w+hlo\.compare)\s+"?([A-Za-z_]+)')
_BRACKETED_VALUE = re.compile(r"llvm\.mlir\.constant\((\x00*)\)")
_PLAIN = re.compile(r"[\w.]+ *(?:%[\w#.$-]+(?:, )?)* *(?:\{\x00*\})? *: \(\x00*\) -> ")


def is_plain(body: str) -> bool:
    """Whether a custom form has only operands, attributes and a function type, as the generic one does."""
    return _PLAIN.match(blank_nested(body)) is not None


def dictionary(text: str) -> dict[str, str]:
    """Returns the entries of `{key = value, ...}`. A key that stands alone has the value `unit`."""
    entries = {}
    for entry in split_list(text.strip()[1:-1]):
        equals = blank_nested(entry).find("=") if entry.startswith('"') else entry.find("=")
        key, value = (entry, "unit") if equals < 0 else (entry[:equals], entry[equals + 1 :])
        entries[unquote(key.strip())] = value.strip()
    return entries


def attributes(body: str, is_generic: bool, is_constant: bool) -> dict[str, str]:
    blanked = blank_nested(body)
    found = {}
    if not is_generic:
        found = {match[1]: body[slice(*match.span(2))] for match in _INLINE_ATTRIBUTE.finditer(blanked)}
    literal_start = blanked.find(" ") + 1
    for match in _DICTIONARY.finditer(blanked):
        text = body[slice(*match.span())]
        if text.startswith("<{") and blanked[match.start() - 1] in " )":
            found |= dictionary(text[1:-1])
        elif text.startswith("{") and text != "{...}" and not blanked.endswith("= ", 0, match.start()):
            found |= dictionary(text)
            if match.start() == literal_start:
                literal_start = match.end()
    if not is_generic and (shown := _PREDICATE.match(body)):
        found.setdefault("predicate", shown[1])
    if is_constant and (bracketed := _BRACKETED_VALUE.match(blanked)):
        found.setdefault("value", body[slice(*bracketed.span(1))])
    if is_constant and not is_generic and "values" not in found:
        found.setdefault("value", body[literal_start:].strip())
    return found
