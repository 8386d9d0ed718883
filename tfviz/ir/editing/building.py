"""Builds new ops, blocks and modules as text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import count

from tfviz.ir.model import Block, Op, Value, outside_values
from tfviz.ir.parsing.forms import CONTROL_TYPE
from tfviz.ir.parsing.syntax import VALUE_USE, identifier, quote

# tf-shape-inference does nothing in a module that names no producer. This is TensorFlow 2.18's.
VERSIONS = "{producer = 1994 : i32}"

Attributes = Mapping[str, str]
"""Attribute names mapped to their MLIR text: see `tfviz.ir.attributes`."""


class InsertPoint:
    """A place for new ops: before an existing op, or at the end of a new block.

    Operand names are resolved only when the text is written, so an op may use a value that is replaced later.
    """

    def __init__(self, names: Iterator[str], location: str = "", block: Block | None = None) -> None:
        self.location = location
        self.arguments: list[Value] = []
        self.waits: list[Value] | None = None
        """The control tokens that each new op's island waits for. None outside an executor graph."""
        self.token: Value | None = None
        """The control token of the last island that was added."""
        self._names = names
        self._block = block or Block(None)
        self._lines: list[Line] = []

    @property
    def is_empty(self) -> bool:
        return not self._lines

    def argument(self, type: object) -> Value:
        self.arguments.append(Value(next(self._names), None, self._block, len(self.arguments), str(type)))
        return self.arguments[-1]

    def region(self) -> InsertPoint:
        """Returns an insert point for a new single-block region, to be passed to `add`."""
        return InsertPoint(self._names, self.location)

    def add(
        self,
        name: str,
        operands: Sequence[Value],
        types: Iterable[object] = (),
        attributes: Attributes | None = None,
        regions: Sequence[InsertPoint] = (),
    ) -> list[Value]:
        """Add an op in generic form, and give its results."""
        types = list(types)
        line = generic_head(name, operands)
        if regions:
            line += [" (", *_separated(regions), ")"]
        line.append(generic_tail(operands, types, attributes or {}, self.location))
        if self.waits is None:
            return self._define(types, line)
        island: Line = ["tf_executor.island(", *_separated(self.waits), ") wraps "]
        *results, self.token = self._define([*types, CONTROL_TYPE], island + line)
        return results

    def constant(self, value: str, type: object, name: str = "tf.Const") -> Value:
        return self.add(name, [], [type], {"value": value})[0]

    def cast(self, value: Value, type: object) -> Value:
        """Casts `value` to `type`, which may differ only in how much of the shape it knows."""
        if value.type == str(type):
            return value
        return self.add("tf.Cast", [value], [type], {"Truncate": "false"})[0]

    def clone(self, op: Op, mapping: dict[Value, Value]) -> list[Value]:
        """Copies an op with its regions, in the form that it has, and returns the copy's results.

        Operands are looked up in `mapping`, and the op's results are added to it.
        """
        inside = set(op.walk())
        used = (value for inner in inside for value in inner.operands if value.block.owner not in inside)
        outside = {value.name: mapping.get(value) or mapping.get(value.inner, value) for value in used}
        stem, text, copied = next(self._names) if op.regions else "", op.module.text, op.name_start
        line: Line = []
        for use in VALUE_USE.finditer(text, op.name_start, op.end):
            if name := use[1]:
                value = outside.get(name) or outside.get(f"{name}#0") or outside.get(name.removesuffix("#0"))
                line += [text[copied : use.start()], value or f"{stem}_{name[1:]}"]
                copied = use.end()
        results = self._define(op.result_types, [*line, text[copied : op.end]])
        mapping.update(zip(op.results, results, strict=True))
        return results

    def inline(
        self, block: Block, arguments: Sequence[Value], mapping: Mapping[Value, Value] | None = None
    ) -> list[Value]:
        """Copies a block's ops with `arguments` for its own, and returns its terminator's operands."""
        mapping = {**(mapping or {}), **dict(zip(block.arguments, arguments, strict=True))}
        *ops, terminator = block.ops
        for op in ops:
            self.clone(op, mapping)
        return [mapping.get(value, value) for value in terminator.operands]

    def inline_with_constants(
        self, block: Block, arguments: Sequence[Value], mapping: Mapping[Value, Value] | None = None
    ) -> list[Value]:
        """Inlines a block, and copies the constants that it takes from outside."""
        mapping = dict(mapping or {})
        for value in outside_values(block.ops):
            if value.producer and value.is_constant:
                self.clone(value.producer, mapping)
        return self.inline(block, arguments, mapping)

    def lines(self, name_of: Callable[[Value], str]) -> list[str]:
        return [spell(line, name_of) for line in self._lines]

    def _define(self, types: Sequence[object], line: Line) -> list[Value]:
        definition, results = define(next(self._names), types, self._block)
        self._lines.append([f"{definition} = ", *line] if results else line)
        return results


Line = list[str | Value | InsertPoint]


class ModuleBuilder(InsertPoint):
    """Builds a new module. Added ops go into its `@main`."""

    def __init__(self, versions: str = VERSIONS) -> None:
        super().__init__(f"%value{number}" for number in count())
        self._versions = versions
        self._functions: list[str] = []
        self._declarations: list[str] = []

    def argument(self, type: object) -> Value:
        value = super().argument(type)
        value.name = f"%input{value.position}"
        return value

    def add_function(self, function: Op) -> None:
        self._functions.append(function.source)

    def declare(self, op: Op) -> None:
        """Copies an op that has to stand before the functions, such as a variable."""
        self._declarations.append(op.source)

    def text(self, results: Sequence[Value]) -> str:
        returned = f"return {', '.join(value.name for value in results)} : {_types(results)}"
        header = f"func.func @main({_parameters(self.arguments)}) -> ({_types(results)}) {{"
        main = "\n    ".join([header, *self.lines(lambda value: value.name), returned.removesuffix("  : ")])
        opening = f"module attributes {{tf.versions = {self._versions}}} {{"
        return "\n  ".join([opening, *self._declarations, main, "}", *self._functions]) + "\n}\n"


def define(stem: str, types: Sequence[object], block: Block) -> tuple[str, list[Value]]:
    """Returns the text that defines results of these types, such as `%x:2`, and their values."""
    if len(types) == 1:
        return stem, [Value(stem, None, block, 0, str(types[0]))]
    values = [Value(f"{stem}#{index}", None, block, index, str(type)) for index, type in enumerate(types)]
    return f"{stem}:{len(types)}", values


def generic_head(name: str, operands: Sequence[Value]) -> Line:
    return [f"{quote(name)}(", *_separated(operands), ")"]


def generic_tail(
    operands: Sequence[Value], types: Sequence[object], attributes: Attributes, location: str
) -> str:
    results = str(types[0]) if len(types) == 1 else f"({', '.join(map(str, types))})"
    entries = f" {dictionary_text(attributes)}" if attributes else ""
    return f"{entries} : ({_types(operands)}) -> {results} {location}".rstrip()


def dictionary_text(attributes: Attributes) -> str:
    return f"{{{', '.join(f'{identifier(key)} = {text}' for key, text in attributes.items())}}}"


def spell(line: Line, name_of: Callable[[Value], str]) -> str:
    pieces = []
    for piece in line:
        if isinstance(piece, InsertPoint):
            label = f"\n    ^bb0({_parameters(piece.arguments)}):" if piece.arguments else ""
            pieces += ["\n      ".join([f"{{{label}", *piece.lines(name_of)]), "\n    }"]
        else:
            pieces.append(name_of(piece) if isinstance(piece, Value) else piece)
    return "".join(pieces)


def _separated(items: Iterable[Value | InsertPoint]) -> Line:
    return [piece for item in items for piece in (", ", item)][1:]


def _types(values: Iterable[Value]) -> str:
    # Custom forms print the type of every value but a control token.
    return ", ".join(value.type or CONTROL_TYPE for value in values)


def _parameters(values: Iterable[Value]) -> str:
    return ", ".join(f"{value.name}: {value.type}" for value in values)
