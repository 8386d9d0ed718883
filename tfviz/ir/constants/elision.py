"""Takes values out of MLIR text, and puts stand-ins in their place where a valid module is needed.

A tensor becomes `dense_resource<elided_3>`, much as MLIR elides one. MLIR has no such form for the rest: a
number or a list becomes `#tfviz.elided<3>`, and a string of bytes `"elided_3"`.
"""

import re
from collections.abc import Callable, Iterable

import ml_dtypes
import numpy as np

from tfviz import limits
from tfviz.ir.attributes import scalar
from tfviz.ir.constants.literals import NUMBER, ValueLiteral, literals
from tfviz.ir.parsing.syntax import STRING, Splice, spliced
from tfviz.ir.types import TensorType

IsPrivate = Callable[[ValueLiteral], bool]

_ELIDED_TENSOR = re.compile(r"dense_resource<elided_(\d{1,9})>")
_ELIDED_SCALAR = re.compile(r"(\b(?:min|max)_(?:val|int|fp) = )?#tfviz\.elided<(\d+)> : (\w+)")
_ELIDED_LIST = re.compile(r"#tfviz\.elided<(\d+), (list|array) of (\d+) x (\w+)>")
_NUMBERED = [re.compile(r'elided_(\d{1,9})[>"]'), re.compile(r"#tfviz\.elided<(\d+)")]
_RESOURCES = re.compile(r"\{-#(?:(?!#-\}).)*?\"0x.*?(?:#-\}|\Z)", re.DOTALL)
# A quantized type cannot hold a named placeholder, so its elided scales become NaN.
_UNKNOWN_SCALE = "0x7FF8000000000000"
_LEAST_HEX_DIGITS = 128
# A long diagnostic can be cut anywhere, so this also matches the start, end or middle of a literal.
_FRAGMENT = re.compile(
    rf"(?P<whole>(?:dense|sparse)<(?:{STRING}|[-+\w.,()\[\]\s]++)*+>)"
    rf'|(?<=dense<)(?:{STRING}|"[^\n…]*|[-+\w.,()\[\] ])++|(?<=sparse<)[-+\w.,()\[\] ]++'
    rf"|(?<![\w.])(?:[-+\d.eE]++[\[\], ]++)++(?<=\])(?=> : tensor)"
    rf'|(?<!\w)(?:0x)?[0-9A-Fa-f]++(?="> : tensor)|(?<!\w)(?:0x)?[0-9A-Fa-f]{{{_LEAST_HEX_DIGITS},}}+'
    rf"|(?<![\w.])(?:(?:{NUMBER}(?: : \w+)?|{STRING})\]*,\s*\[*){{{limits.SHARED_ELEMENTS},}}+"
    rf"(?:{NUMBER}|{STRING})?"
    rf"|(?<![\w.])(?:{NUMBER}(?: : \w+)?,\s*){{8,}}+[-+\d.eE :f]*+(?=…|$)"
    r'|(?<=module = ")(?!elided_)[^"\n…]++'
)


class Elider:
    """Replaces values by numbered placeholders. Equal values get equal numbers, so diffs stay correct.

    A hash would do that too, but small values could be recovered from it.
    """

    def __init__(self, texts: Iterable[str] = ()) -> None:
        """`texts` may have elided values already, whose numbers are then not used again."""
        used = (int(found) for text in texts for pattern in _NUMBERED for found in pattern.findall(text))
        self._first = max(used, default=0) + 1
        self._numbers: dict[str, int] = {}

    def module(self, text: str, is_private: IsPrivate | None = None) -> str:
        """Returns `text` without large literals and those that `is_private` picks. Line numbers are kept."""
        if "{-#" in text:
            text = _RESOURCES.sub(lambda section: "\n" * section[0].count("\n"), text)
        found = literals(text, with_scalars=is_private is not None)
        return self.only(
            text,
            (
                literal
                for literal in found
                if not is_elided(literal.text)
                and (literal.is_large or literal.is_resource or (is_private and is_private(literal)))
            ),
        )

    def only(self, text: str, chosen: Iterable[ValueLiteral]) -> str:
        """Returns `text` without the `chosen` literals of it."""
        splices = [self._splice(literal) for literal in chosen]
        return spliced(text, splices) if splices else text

    def prose(self, text: str, is_private: IsPrivate | None = None) -> str:
        """Elides values as `module` does, in a message that quotes IR and may be cut off inside a literal."""
        if not any(mark in text for mark in '<>,="') and len(text) < _LEAST_HEX_DIGITS:
            return text
        return _FRAGMENT.sub(lambda match: match["whole"] or "(elided)", self.module(text, is_private))

    def _splice(self, literal: ValueLiteral) -> Splice:
        number = self._numbers.setdefault(literal.text, self._first + len(self._numbers))
        if literal.form == "elements":
            new = f"dense_resource<elided_{number}>"
        elif literal.form == "scalar":
            new = f"#tfviz.elided<{number}>"
        elif literal.form == "bytes":
            new = f'"elided_{number}"'
        elif literal.form == "scales":
            new = ",".join([_UNKNOWN_SCALE] * literal.count)
        else:
            new = f"#tfviz.elided<{number}, {literal.form} of {literal.count} x {literal.element}>"
        return literal.start, literal.end, new + "\n" * literal.text.count("\n")


def is_elided(text: str) -> bool:
    """Returns whether `text`, such as an op or a module, has a value that an `Elider` took out."""
    return "elided" in text and any(pattern.search(text) for pattern in _NUMBERED)


def with_stand_ins(text: str) -> str:
    """Returns `text` with a splat of the right type in the place of each elided value."""
    splices = [
        (literal.start, literal.end, f"dense<{element}>")
        for literal in literals(text)
        if (elided := _ELIDED_TENSOR.fullmatch(literal.text))
        and (element := _stand_in(int(elided[1]), literal.element))
    ]
    text = _ELIDED_LIST.sub(_list_stand_in, _ELIDED_SCALAR.sub(_scalar_stand_in, spliced(text, splices)))
    return (
        text.replace(f"{_UNKNOWN_SCALE},", "1.0,").replace(f",{_UNKNOWN_SCALE}}}", ",1.0}")
        if "!quant." in text
        else text
    )


def _stand_in(number: int, element: str) -> str:
    """Returns a literal of type `element`, or "" if it has none. Avoids 0 and 1, which passes fold away."""
    fraction = f"{0.25 + number % 500 / 1000:e}"
    if element.startswith("complex"):
        return f"({fraction},{fraction})"
    if element.endswith("string"):
        return '"elided"'
    if element == "i1":
        return "true"
    if TensorType((), element).is_float:
        return fraction
    return "" if element.startswith("!") else "2"


def _scalar_stand_in(match: re.Match[str]) -> str:
    bound, number, element = match.groups()
    if not bound:
        return f"{_stand_in(int(number), element)} : {element}"
    # The other bound may be known, and a clamp is valid only with the two in order.
    type = TensorType((), element)
    limit = float(ml_dtypes.finfo(np.dtype(type.dtype)).max) if type.is_float else 2**64
    return bound + scalar(-limit if bound.startswith("min") else limit, element)


def _list_stand_in(match: re.Match[str]) -> str:
    number, form, count, element = match.groups()
    item = _stand_in(int(number), element)
    if form == "array":
        return f"array<{element}: {', '.join([item] * int(count))}>"
    typed = item if element in ("string", "i1") else f"{item} : {element}"
    return f"[{', '.join([typed] * int(count))}]"
