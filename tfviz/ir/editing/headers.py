"""The header of a function or a module in its custom form, as parts that can be changed."""

from collections.abc import Sequence

from tfviz.ir.editing.building import Attributes, dictionary_text
from tfviz.ir.model import Op, Value
from tfviz.ir.parsing.forms import attributes, dictionary
from tfviz.ir.parsing.syntax import blank_nested, leading_types, location_spans, split_list


class Header:
    def __init__(self, op: Op) -> None:
        if op.is_generic:
            raise ValueError(f"{op} is in generic form: let the compiler print it first")
        text = op.module.text[slice(*op.pieces[0])]
        blanked = blank_nested(text)
        end = blanked.find(" attributes {") if " attributes {" in blanked else len(text)
        self.attributes = dictionary(text[end:].removeprefix(" attributes ")) if text[end:] else {}
        self.arguments: dict[Value, str] = {}
        """Each argument, mapped to the text after its name: type, attributes and location."""
        self.results: list[str] | None = None
        self._opening = text[:end].rstrip()
        if op.is_function:
            opening, closing = blanked.index("("), blanked.index(")")
            described = (item.partition(":")[2].strip() for item in split_list(text[opening + 1 : closing]))
            self.arguments = dict(zip(op.arguments, described, strict=True))
            results = text[closing + 1 : end].strip().removeprefix("->").strip()
            self.results = split_list(results[1:-1] if results.startswith("(") else results)
            self._opening = text[:opening]

    def retype(self, argument: Value, type: str) -> None:
        old = self.arguments[argument]
        self.arguments[argument] = type + old[len(leading_types(old)[0]) :]

    def describe(self, arguments: Sequence[Attributes], results: Sequence[Attributes]) -> None:
        """Give each argument and each result these attributes, in place of its own."""
        self.arguments = dict(
            zip(self.arguments, map(_described, self.arguments.values(), arguments), strict=True)
        )
        self.results = list(map(_described, self.results or (), results))

    def __str__(self) -> str:
        text = self._opening
        if self.results is not None:
            text += f"({', '.join(f'{value.name}: {rest}' for value, rest in self.arguments.items())})"
            text += f" -> ({', '.join(self.results)})" if self.results else ""
        return f"{text} attributes {dictionary_text(self.attributes)} " if self.attributes else f"{text} "


def _described(old: str, attributes: Attributes) -> str:
    [type, *_], location = leading_types(old), location_in(old)
    return f"{type} {dictionary_text(attributes)}{location}" if attributes else type + location


def location_in(described: str) -> str:
    """Returns the location in the text of one argument of a header, with the space before it."""
    spans = location_spans(described)
    return described[slice(*spans[-1])] if spans else ""


def attributes_in(described: str) -> dict[str, str]:
    """Returns the attributes in the text of one argument or result of a header."""
    return attributes(described, is_generic=True, is_constant=False)
