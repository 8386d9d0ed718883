"""One module as the browser wants it: text, ops, values, and graphs that are laid out."""

import re
from typing import Any

from tfviz.ir import Module, Op, Value
from tfviz.ir.cost import bytes_of, multiply_accumulates
from tfviz.ir.elision import is_elided
from tfviz.ir.syntax import without_locations
from tfviz.views.dataflow import Box, Branch, Sheet, dataflow, sheets, short_type
from tfviz.views.layout import Layout, lay_out
from tfviz.views.marks import Marks
from tfviz.views.scopes import Scope, nest

Json = dict[str, Any]

_TRAILING_ALIAS = re.compile(r" loc\(#loc\d*\)$")
_LONGEST_LINE = 4_000
_LONGEST_ATTRIBUTE = 400
# Widths come in steps, so that scopes whose names differ a little still share a layout.
_WIDTH_STEP = 24
_WIDTHS = range(4 * _WIDTH_STEP, 12 * _WIDTH_STEP + 1, _WIDTH_STEP)


def snapshot(module: Module, input_names: list[str], marks: Marks) -> Json:
    """Ops, values, items and layouts refer to each other by their place in these lists.

    What repeats from op to op is in `forms`, `origins` and `types`, once, and the rest is in columns.
    """
    drawing = _Drawing(marks)
    roots = [
        drawing.add_sheet(sheet, input_names if sheet.owner is module.entry else None)
        for sheet in sheets(module)
    ]
    forms: dict[object, tuple[int, Op]] = {}
    origins: dict[tuple[str, ...], int] = {}
    ops, number = module.ops, drawing.number
    columns = {
        "form": [
            forms.setdefault((op.name, _attributes_text(op), not op.pieces), (len(forms), op))[0]
            for op in ops
        ],
        "line": [op.line for op in ops],
        "extent": [op.end_line - op.line for op in ops],
        "origins": [origins.setdefault(op.origins, len(origins)) for op in ops],
        "operands": [[number(value.inner) for value in op.operands] for op in ops],
        "results": [[number(value) for value in op.results] for op in ops],
        "item": [drawing.items_of.get(op) for op in ops],
    }
    types: dict[tuple[str, str], tuple[int, Value]] = {}
    typed = [
        types.setdefault((value.type, marks.label(value)), (len(types), value))[0] for value in drawing.values
    ]
    lines = _lines(module.text)
    return {
        "lines": [line and _clipped(line, _LONGEST_LINE) for line in lines],
        "wholeLines": {at: line for at, line in enumerate(lines) if line and len(line) > _LONGEST_LINE},
        "forms": [_form(op) for _, op in forms.values()],
        "origins": list(origins),
        "ops": columns,
        "extras": _extras(module, marks),
        "types": [
            {
                "type": _clipped(text, _LONGEST_ATTRIBUTE),
                "label": short_type(text) + label,
                "bytes": bytes_of(value),
            }
            for (text, label), (_, value) in types.items()
        ],
        "values": {
            "name": [value.name for value in drawing.values],
            "type": typed,
            "producer": [value.producer and value.producer.index for value in drawing.values],
            "branches": [at for value, at in drawing.values.items() if isinstance(value, Branch)],
        },
        "items": drawing.items,
        "sheets": roots,
        "layouts": drawing.layouts,
    }


def _attributes_text(op: Op) -> str:
    """Equal for ops with equal attributes, and much quicker to get."""
    return (
        op.body.partition(")")[2].rpartition(" : (")[0]
        if op.is_generic
        else op.body
        if op.dialect != "tf_executor"
        else ""
    )


def _form(op: Op) -> Json:
    described = {
        "name": op.name,
        "attributes": {key: _clipped(text, _LONGEST_ATTRIBUTE) for key, text in op.attributes.items()},
        "isConstant": op.is_constant,
        "isStructure": op.is_structure,
        "isImplied": not op.pieces,
    }
    return {key: value for key, value in described.items() if value}


def _extras(module: Module, marks: Marks) -> dict[str, dict[int, object]]:
    """What only some ops have, by their index."""
    functions, ops = module.functions, module.ops
    callers = (
        (op, [functions[name].index for name in op.callees if name in functions])
        for op in ops
        if not op.is_constant
    )
    products = ((op, multiply_accumulates(op)) for op in ops)
    return {
        "calls": {op.index: called for op, called in callers if called},
        "findings": dict(marks.findings),
        "isLeft": dict.fromkeys(marks.left, True),
        "isWrong": dict.fromkeys(marks.wrong, True),
        "isStandIn": dict.fromkeys(marks.stand_ins, True),
        "isElided": {op.index: True for op in ops if is_elided(op.body)} if is_elided(module.text) else {},
        "error": dict(marks.errors),
        "products": {op.index: count for op, count in products if count != 0},
        "label": {op.index: op.block.line for op in ops if op.block.line},
    }


def _lines(text: str) -> list[str | None]:
    """None stands for a line that only defines a location, so that the others keep their numbers."""
    lines = text.rstrip().split("\n")
    while lines and lines[-1].startswith("#loc"):
        lines.pop()
    return [
        None if line.startswith("#loc") else without_locations(_TRAILING_ALIAS.sub("", line))
        for line in lines
    ]


def caption(box: Box, depth: int) -> str:
    """A box's second line: what its scope of that depth leaves of its name, and its remarks."""
    name = "/".join((*box.path[depth:], box.name)) if box.name else ""
    words = [] if name == box.title.partition(".")[2] else [name]
    return "  ".join([*words, *box.remarks[:4]]).strip()


def _clipped(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    # The end is kept too: it has the type.
    return f"{text[: most * 3 // 4]} … {len(text) - most:,} characters left out … {text[-most // 4 :]}"


def _width(title: str, second_line: str) -> int:
    wanted = max(7 * len(title) + 28, 5.6 * len(second_line) + 20)
    return next((width for width in _WIDTHS if width >= wanted), _WIDTHS[-1])


class _Drawing:
    def __init__(self, marks: Marks) -> None:
        self._marks = marks
        self.items: list[Json] = []
        self.items_of: dict[Op, int] = {}
        self.values: dict[Value, int] = {}
        self.layouts: list[Layout] = []
        self._layout_numbers: dict[object, int] = {}
        self._box_numbers: dict[Box, int] = {}

    def number(self, value: Value) -> int:
        return self.values.setdefault(value, len(self.values))

    def add_sheet(self, sheet: Sheet, input_names: list[str] | None) -> int:
        flow = dataflow(sheet, input_names, self._marks)
        root = self._add_scope(nest(flow, sheet.title))
        self.items[root] |= {"kind": "sheet", "owner": sheet.owner and sheet.owner.index}
        self.items_of |= {op: self._box_numbers[box] for op, box in flow.box_of.items()}
        return root

    def _add_box(self, box: Box, depth: int) -> int:
        second_line = caption(box, depth)
        chips = [f"{name:<{len(name) * 5 // 4 + 8}}" for name in box.op.callees] if box.op else []
        # An op's box has the op's name, and is of the kind "op", unless it says otherwise.
        item: Json = {"width": _width(box.title, max([second_line, *chips], key=len)), "caption": second_line}
        if box.op is not None:
            item["op"] = box.op.index
        if box.kind != "op":
            item |= {"kind": box.kind, "title": box.title}
        if box.island is not None:
            item["island"] = box.island.index
        self._box_numbers[box] = len(self.items)
        self.items.append(item)
        return len(self.items) - 1

    def _add_scope(self, scope: Scope) -> int:
        children = [
            self._add_scope(child) if isinstance(child, Scope) else self._add_box(child, len(scope.path))
            for child in scope.children
        ]
        widths = tuple(self.items[child]["width"] for child in children)
        # Graphviz starts from the edges' order. Names keep that, and so the picture, alike across steps.
        names = {
            slot: child.title if isinstance(child, Scope) else child.name
            for slot, child in enumerate(scope.children)
        }
        structure = (
            widths,
            len({*scope.inlets.values()}),
            len({*scope.outlets.values()}),
            tuple(sorted(scope.wires, key=lambda edge: [names.get(end, "") for end in edge])),
            tuple(scope.order),
        )
        if structure not in self._layout_numbers:
            self._layout_numbers[structure] = len(self.layouts)
            self.layouts.append(lay_out(*structure))
        self.items.append(
            {
                "kind": "scope",
                "title": scope.title,
                "path": scope.path,
                "part": scope.part,
                "width": _width(f"{scope.title:<14}  ", ""),
                "children": children,
                "layout": self._layout_numbers[structure],
                "inlets": {self.number(value): port for value, port in scope.inlets.items()},
                "outlets": {self.number(value): port for value, port in scope.outlets.items()},
                "wires": [[*edge, [*map(self.number, values)]] for edge, values in scope.wires.items()],
            }
        )
        return len(self.items) - 1
