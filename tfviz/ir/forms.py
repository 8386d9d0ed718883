"""Reads attributes and result types out of an op's text, in the generic form or a custom one."""

import re

from tfviz.ir.syntax import leading_types, outline, split_list, unquote

EXECUTOR_WRAPPERS = ("tf_executor.island", "tf_executor.graph")
CONTROL_TYPE = "!tf_executor.control"

_DICTIONARY = re.compile(r"<\x00+>|\{\x00*\}")
_INLINE_ATTRIBUTE = re.compile(r"(?<![%\w])(\w+) = (.+?)(?=, \w+ = | : | \{|$)")
_PREDICATE = re.compile(r'(?:arith\.cmp[fi]|llvm\.[fi]cmp|\w+hlo\.compare)\s+"?([A-Za-z_]+)')
_BRACKETED_VALUE = re.compile(r"llvm\.mlir\.constant\((\x00*)\)")
_SHAPED_ELEMENT = re.compile(r"\w+<(?:[\d?*]+x)*([^,>]+)")
_PLAIN = re.compile(r"[\w.]+ *(?:%[\w#.$-]+(?:, )?)* *(?:\{\x00*\})? *: \(\x00*\) -> ")
_COMPARISONS = ("arith.cmpf", "arith.cmpi", "llvm.icmp", "llvm.fcmp")
_ELEMENT_READS = ("tensor.extract", "memref.load", "affine.load")
_INDEX_RESULTS = ("tensor.dim", "memref.dim", "linalg.index", "affine.apply")


def is_plain(body: str) -> bool:
    """Whether a custom form has only operands, attributes and a function type, as the generic one does."""
    return _PLAIN.match(outline(body)) is not None


def dictionary(text: str) -> dict[str, str]:
    """The entries of `{key = value, ...}`. A key that stands alone has the value `unit`."""
    entries = {}
    for entry in split_list(text.strip()[1:-1]):
        equals = outline(entry).find("=") if entry.startswith('"') else entry.find("=")
        key, value = (entry, "unit") if equals < 0 else (entry[:equals], entry[equals + 1 :])
        entries[unquote(key.strip())] = value.strip()
    return entries


def attributes(body: str, is_generic: bool, is_constant: bool) -> dict[str, str]:
    blanked = outline(body)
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
    if is_constant and not is_generic:
        found.setdefault("value", body[literal_start:].strip())
    return found


def result_types(name: str, body: str, count: int) -> tuple[str, ...]:
    """The result types that the text shows; a custom form may show fewer than `count`."""
    _, arrow, tail = body.rpartition(") -> ")
    if arrow and count == 1 and tail.startswith("tensor<") and tail.endswith(">") and "}" not in tail:
        return (tail,)
    if name in _COMPARISONS:
        return ("i1",)
    if name in _INDEX_RESULTS:
        return ("index",)
    blanked = outline(body)
    colon = blanked.rfind(":")
    start = max(blanked.rfind("->"), blanked.rfind(" to ", colon) + 2 if colon >= 0 else -1)
    if start > max(colon, 1):
        return leading_types(body[start + 2 :])[:count]
    types = leading_types(body[colon + 1 :]) if colon >= 0 else ()
    if name in _ELEMENT_READS and types and (element := _SHAPED_ELEMENT.match(types[0])):
        return (element[1],)
    if name.startswith("tf_executor.") and types:
        return (*types[:1] * (count - 1), CONTROL_TYPE)
    return types[-count:] if len(types) >= count else types[:1] * count
