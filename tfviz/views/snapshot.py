"""One module as the browser wants it: text, ops, values, and graphs that are laid out."""

import re
from collections import defaultdict
from functools import lru_cache
from itertools import count
from typing import Any

from tfviz.ir import Module, Op, Value
from tfviz.ir.analysis.cost import bytes_of, multiply_accumulates
from tfviz.ir.constants.elision import is_elided
from tfviz.ir.parsing.forms import EXECUTOR_WRAPPERS
from tfviz.ir.parsing.syntax import VALUE_NAME, without_locations
from tfviz.views.dataflow import Box, Branch, Sheet, dataflow, inner_values, sheets, short_type
from tfviz.views.layout import Edge, Layout, lay_out
from tfviz.views.marks import Marks
from tfviz.views.scopes import MOST_PORTS, Scope, nest

Json = dict[str, Any]

_TRAILING_ALIAS = re.compile(r" loc\(#loc\d*\)$", re.MULTILINE)
_NAME_AND_OPERANDS = re.compile(rf"[\w.]+ (?:{VALUE_NAME}(?:#\d+)?(?:, )?)*+(?= [{{:])")
_MOST_REMARKS = 4
_LONGEST_LINE = 4_000
_LONGEST_ATTRIBUTE = 400
# Widths come in steps, so that scopes whose names differ a little still share a layout.
_WIDTH_STEP = 24
_WIDTHS = range(4 * _WIDTH_STEP, 12 * _WIDTH_STEP + 1, _WIDTH_STEP)


def snapshot(module: Module, input_names: list[str], marks: Marks) -> Json:
    """Ops, values, items and layouts refer to each other by their place in these lists.

    What repeats from op to op is in `forms`, `origins` and `types`, once. The rest is in flat columns,
    because the browser's time goes into making objects. The values start with the ops' results, in order.
    """
    ops = module.ops
    drawing = _Drawing(ops, marks)
    roots = [
        drawing.add_sheet(sheet, input_names if sheet.owner is module.entry else None)
        for sheet in sheets(module)
    ]
    form_keys = [(op.name, _attributes_text(op), not op.pieces) for op in ops]
    forms, origins = _numbering(), _numbering()
    operands = inner_values([value for op in ops for value in op.operands])
    columns = {
        "form": list(map(forms.__getitem__, form_keys)),
        "line": [op.line for op in ops],
        "extent": [op.end_line - op.line for op in ops],
        "origins": [origins[op.origins] for op in ops],
        "operandCount": [len(op.operands) for op in ops],
        "operands": list(map(drawing.values.__getitem__, operands)),
        "resultCount": [len(op.results) for op in ops],
        "item": list(map(drawing.items_of.get, ops)),
    }
    values, types = list(drawing.values), _numbering()
    type_keys = [(value.type, marks.label(value) if marks.quantizations else "") for value in values]
    typed = list(map(types.__getitem__, type_keys))
    lines = _lines(module.text)
    long_lines = {at: line for at, line in enumerate(lines) if line and len(line) > _LONGEST_LINE}
    for at, line in long_lines.items():
        lines[at] = _clipped(line, _LONGEST_LINE)
    return {
        "text": {"lines": lines, "wholeLines": long_lines},
        "forms": [_form(op) for op in dict(zip(form_keys, ops, strict=True)).values()],
        "origins": [names[0] if len(names) == 1 else names for names in origins],
        "ops": columns,
        "extras": _extras(module, marks),
        "types": [
            {
                "type": _clipped(text, _LONGEST_ATTRIBUTE),
                "label": short_type(text) + label,
                "scale": label.strip(),
                "bytes": bytes_of(value),
            }
            for (text, label), value in dict(zip(type_keys, values, strict=True)).items()
        ],
        "values": {
            "names": " ".join([value.name for value in values]),
            "type": typed,
            "branches": [at for at, value in enumerate(values) if isinstance(value, Branch)],
        },
        "items": drawing.items,
        "sheets": roots,
        "layouts": drawing.layouts,
    }


def _numbering() -> defaultdict[Any, int]:
    """Returns a dictionary that gives each new key the next number."""
    return defaultdict(count().__next__)


def _attributes_text(op: Op) -> str:
    """Returns text that is equal for ops with equal attributes. It is much quicker than parsing them."""
    if op.is_generic:
        return op.body.partition(")")[2].rpartition(" : (")[0]
    if op.dialect == "tf_executor":
        return ""
    head = _NAME_AND_OPERANDS.match(op.body)
    return op.body[head.end() :] if head else op.body


def _form(op: Op) -> Json:
    form: Json = {"name": op.name}
    if attributes := op.attributes:
        form["attributes"] = {key: _clipped(text, _LONGEST_ATTRIBUTE) for key, text in attributes.items()}
    if op.is_constant:
        form["isConstant"] = True
    if op.is_structure:
        form["isStructure"] = True
    if not op.pieces:
        form["isImplied"] = True
    return form


def _extras(module: Module, marks: Marks) -> dict[str, dict[int, object]]:
    """Returns the properties that only some ops have, each keyed by `Op.index`."""
    functions, ops = module.functions, module.ops
    # Constants and executor islands are most of an import's ops, and neither call nor compute.
    active = [op for op in ops if not op.is_constant and op.name not in EXECUTOR_WRAPPERS and op.pieces]
    callers = (
        (op, [functions[name].index for name in callees if name in functions])
        for op in active
        if (callees := op.callees)
    )
    return {
        "calls": {op.index: called for op, called in callers if called},
        "findings": dict(marks.findings),
        "isLeft": dict.fromkeys(marks.left, True),
        "isWrong": dict.fromkeys(marks.wrong, True),
        "isStandIn": dict.fromkeys(marks.stand_ins, True),
        "isElided": {op.index: True for op in ops if is_elided(op.body)} if is_elided(module.text) else {},
        "error": dict(marks.errors),
        "loss": dict(marks.losses),
        "products": {op.index: macs for op in active if (macs := multiply_accumulates(op)) != 0},
        "label": {op.index: op.block.line for op in ops if op.block.line},
    }


def _lines(text: str) -> list[str | None]:
    """Returns the lines without locations. A line that defines one is None, so line numbers stay right."""
    lines = _TRAILING_ALIAS.sub("", text.rstrip()).split("\n")
    while lines and lines[-1].startswith("#loc"):
        lines.pop()
    return [
        line if "loc(" not in line else None if line.startswith("#loc") else without_locations(line)
        for line in lines
    ]


def caption(box: Box, depth: int) -> str:
    """Returns a box's second line: its name below a scope of that `depth`, and its remarks."""
    name, remarks = box.name, box.remarks
    if name and len(box.path) > depth:
        name = "/".join((*box.path[depth:], name))
    if name == box.title.partition(".")[2]:
        name = ""
    if len(remarks) > _MOST_REMARKS:
        remarks = [*remarks[:_MOST_REMARKS], "…"]
    return "  ".join([name, *remarks]).strip() if remarks else name


def _clipped(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    # The end is kept too: it has the type.
    return f"{text[: most * 3 // 4]} … {len(text) - most:,} characters left out … {text[-most // 4 :]}"


@lru_cache(maxsize=4096)
def _width(title_length: int, second_line_length: int) -> int:
    wanted = max(7 * title_length + 28, 5.6 * second_line_length + 20)
    return next((width for width in _WIDTHS if width >= wanted), _WIDTHS[-1])


class _Drawing:
    def __init__(self, ops: list[Op], marks: Marks) -> None:
        self._marks = marks
        self.items: list[Json] = []
        self.items_of: dict[Op, int] = {}
        results = [value for op in ops for value in op.results]
        self.values: dict[Value, int] = defaultdict(count(len(results)).__next__, zip(results, count()))
        self.layouts: list[Layout] = []
        self._layout_numbers: dict[object, int] = {}
        self._box_numbers: dict[Box, int] = {}

    def add_sheet(self, sheet: Sheet, input_names: list[str] | None) -> int:
        flow = dataflow(sheet, input_names, self._marks)
        root = self._add_scope(nest(flow, sheet.title))
        self.items[root] |= {"kind": "sheet", "owner": sheet.owner and sheet.owner.index}
        numbers = map(self._box_numbers.__getitem__, flow.box_of.values())
        self.items_of.update(zip(flow.box_of, numbers, strict=True))
        return root

    def _add_box(self, box: Box, depth: int) -> int:
        second_line = caption(box, depth)
        length = len(second_line)
        if box.op:
            for name in box.op.callees:
                length = max(length, len(name) * 5 // 4 + 8)
        # An op's box has the op's name, and is of the kind "op", unless it says otherwise.
        item: Json = {"width": _width(len(box.title), length), "caption": second_line}
        if box.op is not None:
            item["op"] = box.op.index
        if box.kind != "op":
            item |= {"kind": box.kind, "title": box.title}
        if box.island is not None:
            item["island"] = box.island.index
        self._box_numbers[box] = number = len(self.items)
        self.items.append(item)
        return number

    def _add_scope(self, scope: Scope) -> int:
        items, numbers, depth = self.items, self.values, len(scope.path)
        children = [
            self._add_scope(child) if isinstance(child, Scope) else self._add_box(child, depth)
            for child in scope.children
        ]
        wires: list[int] = []
        for tail, head, value in scope.wires:
            wires += tail, head, numbers[value]
        source = self._marks.source_op(scope.boxes[0].op) if scope.is_node else None
        item: Json = {
            "kind": "scope",
            "title": scope.title,
            "width": _width(max(len(scope.title), 14) + 2, len(source) + 18 if source else 0),
            "children": children,
            "layout": self._layout(scope, tuple([items[child]["width"] for child in children]), wires),
            "wires": wires,
        }
        if scope.part:
            item["part"] = scope.part
        if source is not None:
            item["sourceOp"] = source
        items.append(item)
        return len(items) - 1

    def _layout(self, scope: Scope, widths: tuple[int, ...], wires: list[int]) -> int:
        """Returns the number of the layout, in which the children come before the inlets and the outlets."""
        names = tuple([child.title if isinstance(child, Scope) else child.name for child in scope.children])
        exact = widths, names, tuple(wires[::3]), tuple(wires[1::3]), tuple(scope.order)
        if (number := self._layout_numbers.get(exact)) is not None:
            return number
        inlets, outlets = (min(len(ports), MOST_PORTS) for ports in (scope.inlets, scope.outlets))
        edges: dict[Edge, None] = {
            (
                len(widths) + ~tail if tail < 0 else tail,
                len(widths) + inlets + ~head if head < 0 else head,
            ): None
            for tail, head, _ in scope.wires
        }
        # Graphviz starts from the edges' order. Names keep that, and so the picture, alike across steps.
        names += ("",) * (inlets + outlets)
        ordered = tuple(sorted(edges, key=lambda edge: (names[edge[0]], names[edge[1]])))
        structure = widths, inlets, outlets, ordered, tuple(scope.order)
        if structure not in self._layout_numbers:
            self._layout_numbers[structure] = len(self.layouts)
            self.layouts.append(lay_out(*structure))
        self._layout_numbers[exact] = self._layout_numbers[structure]
        return self._layout_numbers[exact]
