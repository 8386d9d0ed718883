"""Changes to a module, recorded against its ops and applied to its text all at once."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count

from tfviz.ir.editing.building import Attributes, InsertPoint, Line, define, generic_head, generic_tail, spell
from tfviz.ir.editing.headers import Header
from tfviz.ir.model import Module, Op, Value
from tfviz.ir.parsing.forms import CONTROL_TYPE
from tfviz.ir.parsing.syntax import STRING, SYMBOL_USE, VALUE_USE, Splice, identifier, quote, spliced, unquote

_ELEMENT = re.compile(rf"{STRING}|tensor<(?:[\d?*]+x)*([!\w.]+)>")
_GRAPH = "tf_executor.graph"
_LINE_END = re.compile(r"\n *(?=[%\w\"])")


class Rewriter:
    """Records changes to a module. The module itself never changes: `text()` returns the new IR."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._points: list[tuple[int, InsertPoint]] = []
        self._splices: list[Splice] = []
        self._respelled: list[tuple[int, int, Line]] = []
        self._headers: dict[Op, Header] = {}
        self._replaced: dict[Value, Value] = {}
        self._redirected: dict[Value, Value] = {}
        stem = "%new"
        while stem in module.text:
            stem += "_"
        self._names = (f"{stem}{number}" for number in count())

    def before(self, op: Op) -> InsertPoint:
        """Returns an insert point before `op`, after any earlier ones. New ops take the location of `op`."""
        whole = _with_island(op)
        point = InsertPoint(self._names, op.written_location, whole.block)
        if whole.parent is not None and whole.parent.name == _GRAPH:
            point.waits = whole.operands if op.is_wrapped else []
        self._points.append((whole.start, point))
        return point

    def replace(self, op: Op, values: Sequence[Value]) -> None:
        """Erase `op`, and let every user of its results, old or new, use `values`."""
        results = _with_island(op).results
        if op.is_wrapped:
            *results, token = results
            if token.users:
                point = self.before(op)
                point.add("tf.NoOp", [])
                self._replaced[token] = point.token or token
        if set(results) & set(values):
            raise ValueError(f"{op} cannot be replaced by its own result")
        self._replaced.update(zip(results, values, strict=True))
        self.erase(op)

    def replace_uses(self, value: Value, new: Value) -> None:
        """Makes the existing users of `value` use `new`. Ops that are added keep using `value`."""
        self._redirected[value] = new

    def erase(self, op: Op) -> None:
        rest = _LINE_END.match(self.module.text, op.end)
        self._splices.append((_with_island(op).start, rest.end() if rest else op.end, ""))

    def modify(
        self,
        op: Op,
        name: str = "",
        operands: Sequence[Value] | None = None,
        attributes: Attributes | None = None,
        types: Sequence[object] | None = None,
    ) -> None:
        """Rewrites an op in generic form with the given parts replaced. Its results and regions are kept."""
        operands = op.operands if operands is None else operands
        attributes = op.attributes if attributes is None else attributes
        head = generic_head(name or op.name, operands)
        tail = generic_tail(operands, types or op.result_types, attributes, op.written_location)
        if op.regions:
            self._respelled += [(*op.pieces[0], [*head, " ("]), (*op.pieces[-1], [")", tail])]
        else:
            self._respelled.append((op.name_start, op.end, [*head, tail]))

    def set_attributes(self, op: Op, attributes: Attributes) -> None:
        if op.is_structure and op.regions and not op.is_generic:
            self.header(op).attributes.update(attributes)
        else:
            self.modify(op, attributes={**op.attributes, **attributes})

    def rename(self, op: Op, name: str) -> None:
        """Renames an op that is in generic form. Line numbers are kept."""
        self._splices.append((op.name_start, op.name_start + len(quote(op.name)), quote(name)))

    def locate(self, op: Op, nodes: Sequence[str]) -> None:
        """Give the names of source nodes to an op that has no location."""
        names = ", ".join(map(quote, nodes))
        self._splices.append((op.end, op.end, f" loc(fused[{names}])" if nodes[1:] else f" loc({names})"))

    def rename_symbols(self, names: Mapping[str, str]) -> None:
        text = self.module.text
        for use in SYMBOL_USE.finditer(text):
            if use[1] and unquote(use[1]) in names:
                self._splices.append((*use.span(1), identifier(names[unquote(use[1])])))
        for old, function in self.module.functions.items():
            if old in names and function.is_generic:
                start = text.index(spelled := f"sym_name = {quote(old)}", function.start)
                self._splices.append((start, start + len(spelled), f"sym_name = {quote(names[old])}"))

    def retype_elements(self, elements: Mapping[str, str]) -> None:
        """Replaces element types in every tensor type of the original text.

        Constants' data is not converted.
        """
        found = _ELEMENT.finditer(self.module.text)
        self._splices += [(*match.span(1), elements[match[1]]) for match in found if match[1] in elements]

    def add_argument(self, function: Op, type: object) -> Value:
        arguments = self.header(function).arguments
        value = Value(next(self._names), None, function.regions[0].blocks[0], len(arguments), str(type))
        arguments[value] = str(type)
        return value

    def retype_argument(self, argument: Value, type: object) -> Value:
        """Changes an argument's type in the header only, and returns it.

        `resize_argument` also adds a cast.
        """
        assert argument.block.owner is not None
        self.header(argument.block.owner).retype(argument, str(type))
        return Value(argument.name, None, argument.block, argument.position, str(type))

    def resize_argument(self, argument: Value, type: object) -> None:
        """Changes an argument's type, and casts it back for its users. Shape inference folds the cast."""
        point = self.before(argument.block.ops[0])
        point.location = ""
        self.replace_uses(argument, point.cast(self.retype_argument(argument, type), argument.type))

    def reorder(self, function: Op, arguments: Iterable[int], results: Sequence[int]) -> None:
        """Reorders a function's arguments and results. Each list has the old positions in their new order."""
        header = self.header(function)
        listed = list(header.arguments.items())
        header.arguments = dict(listed[position] for position in arguments)
        header.results = [(header.results or [])[position] for position in results]
        self.modify(function.terminator, operands=[function.terminator.operands[at] for at in results])

    def add_results(self, function: Op, values: Sequence[Value]) -> None:
        """Appends `values` to a function's results, fetching those that are inside its executor graph."""
        inner = [value for value in values if value.block.owner and value.block.owner.name == _GRAPH]
        fetched = {}
        if inner and (graph := inner[0].block.owner):
            definition, results = define(next(self._names), [value.type for value in inner], graph.block)
            fetched = dict(zip(inner, results, strict=True))
            old = self.module.text[graph.start : graph.name_start].rstrip("= ")
            self._splices.append((graph.start, graph.name_start, f"{old}, {definition} = ".lstrip(", ")))
            operands = [*graph.terminator.operands, *inner]
            operands.sort(key=lambda value: value.type in ("", CONTROL_TYPE))
            self.modify(graph.terminator, operands=operands)
        header = self.header(function)
        header.results = [*(header.results or ()), *(value.type for value in values)]
        returned = [*function.terminator.operands, *(fetched.get(value, value) for value in values)]
        self.modify(function.terminator, operands=returned)

    def text(self) -> str:
        users = {user for value in (*self._replaced, *self._redirected) for user in value.users}
        splices = [
            *((at, at, f"{line}\n    ") for at, point in self._points for line in point.lines(self._name)),
            *self._splices,
            *((start, end, spell(line, self._name_for_old_user)) for start, end, line in self._respelled),
            *((*op.pieces[0], str(header)) for op, header in self._headers.items()),
            *(splice for user in users for splice in self._operand_splices(user)),
        ]
        return spliced(self.module.text, splices)

    def header(self, op: Op) -> Header:
        """Returns the header of a function or a module. Changes to it are applied by `text()`."""
        if op not in self._headers:
            self._headers[op] = Header(op)
        return self._headers[op]

    def _operand_splices(self, op: Op) -> Iterator[Splice]:
        names = {value.name: self._name_for_old_user(value) for value in op.operands}
        for start, end in op.pieces:
            for use in VALUE_USE.finditer(self.module.text, start, end):
                if use[1] and (new := names.get(use[1]) or names.get(f"{use[1]}#0")) and new != use[1]:
                    yield (*use.span(), new)

    def _name_for_old_user(self, value: Value) -> str:
        return self._name(self._redirected.get(value, value))

    def _name(self, value: Value) -> str:
        while value in self._replaced:
            value = self._replaced[value]
        return value.name


def _with_island(op: Op) -> Op:
    """Returns the island that wraps `op`, or else `op`."""
    if not op.pieces:
        raise ValueError(f"{op} is implied by the text of {op.parent}: rewrite that instead")
    return op.parent if op.is_wrapped and op.parent else op
