"""What is drawn for one function or region: a box for each op and input, and the links between them."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from tfviz.ir import Block, Module, Op, Value
from tfviz.ir.constants.elision import is_elided
from tfviz.ir.parsing.forms import EXECUTOR_WRAPPERS
from tfviz.ir.types import tensor_type
from tfviz.views.marks import Marks

# More inputs than this are mostly variables, which read better beside their users.
_MOST_INPUTS_ON_TOP = 12
ISLAND = "tf_executor.island"
_SHORT_LITERAL = re.compile(r"(?:dense<)?([-\w.+\[\], ]{1,24}?)>? :")
_TENSOR = re.compile(r"tensor<(.*)>")
_TIMES = re.compile(r"(?<=[\d?*])x")
_FLOAT = re.compile(r"\d\.\d+[eE][-+]\d+")


@dataclass(eq=False, slots=True)
class Box:
    kind: Literal["op", "input", "argument", "block", "output"]
    """An `input` is the model's, and an `argument` is a value that any other graph is given."""
    title: str
    path: tuple[str, ...] = ()
    """The name scopes that it lies in."""
    name: str = ""
    """The last part of its source node's name."""
    op: Op | None = None
    value: Value | None = None
    remarks: list[str] = field(default_factory=list)
    """The op's predicate, the function that it calls, and its constants."""
    island: Op | None = None
    """The executor island around the op, if that island is left over at the end."""
    position: int = 0
    """Its place in the text, as an `Op.index`."""


class Branch(Value):
    """The edge from a terminator to a block. Its name says when it is taken."""


@dataclass
class Dataflow:
    boxes: list[Box] = field(default_factory=list)
    links: list[tuple[Box, Box, Value]] = field(default_factory=list)
    order: list[tuple[Box, Box]] = field(default_factory=list)
    """Boxes that go above others, with no link between them."""
    box_of: dict[Op, Box] = field(default_factory=dict)
    """The box of each op. A constant has no box of its own, and maps to its first user's."""


@dataclass(frozen=True)
class Sheet:
    """One graph: the body of a function, or a region of an op."""

    title: str
    owner: Op | None
    blocks: list[Block]


def sheets(module: Module) -> list[Sheet]:
    """Returns the graphs of `module`, with the entry function first."""
    holders = [op for op in module.ops if op.regions and op.name not in EXECUTOR_WRAPPERS]
    found = [
        Sheet(_region_title(op, index), op, region.blocks)
        for op in sorted(holders, key=lambda op: op is not module.entry)
        if not _is_module(op)
        for index, region in enumerate(op.regions)
    ]
    outermost = [module.top, *(op.regions[0].blocks[0] for op in holders if _is_module(op))]
    if not found or _drawn(outermost):
        found.append(Sheet("module", None, outermost))
    return found


def dataflow(sheet: Sheet, input_names: list[str] | None, marks: Marks) -> Dataflow:
    """Returns the boxes and links of `sheet`. `input_names` is None unless it is the entry function."""
    flow = Dataflow()
    operands = {op: _operands(op) for op in _drawn(sheet.blocks)}
    used = {value.producer for values in operands.values() for value in values}
    drawn = {op: _box(op, marks) for op in operands if not (op.is_constant and op in used)}
    box_of = flow.box_of = dict(drawn)
    flow.boxes = list(drawn.values())
    has_wrappers = any(op.name in EXECUTOR_WRAPPERS for block in sheet.blocks for op in block.ops)
    if has_wrappers:
        for op, box in drawn.items():
            _stand_for_wrappers(flow, op, box)

    arguments = sheet.blocks[0].arguments
    names = (
        dict(zip(arguments, input_names or (), strict=False))
        if len(arguments) == len(input_names or ())
        else {}
    )
    kind: Literal["input", "argument"] = "argument" if input_names is None else "input"
    inputs = {value: Box(kind, names.get(value, value.name), value=value) for value in arguments}
    heads = _add_blocks(flow, sheet, drawn) if sheet.owner and sheet.blocks[1:] else {}
    writers = {
        value: head
        for block, head in heads.items()
        if block is not sheet.blocks[0]
        for value in block.arguments
    }
    for op, box in drawn.items():
        for value in operands[op]:
            producer = value.producer
            if producer is not None and producer.is_constant:
                box.remarks.append(_constant_label(producer, producer.index in marks.stand_ins))
                if producer in operands and producer not in box_of:
                    box_of[producer] = box
                    if has_wrappers:
                        _stand_for_wrappers(flow, producer, box)
            elif value in writers:
                flow.links.append((writers[value], box, value))
            elif producer in box_of:
                flow.links.append((box_of[producer], box, value))
            else:
                source = inputs.setdefault(value, Box("argument", value.name, value=value))
                flow.links.append((source, box, value))
        # Buffers carry data with no result to show it, so each passes through the ops that may write to it.
        if not op.results and not op.successors:
            writers |= {value: box for value in operands[op] if value.type.startswith("memref<")}
    flow.boxes[:0] = inputs.values()
    if not heads:
        _adopt_nameless(flow, sink_inputs=len(inputs) > _MOST_INPUTS_ON_TOP)
    return flow


def _box(op: Op, marks: Marks) -> Box:
    if op.is_structure:
        return Box("output", op.name, op=op, position=op.index)
    # TFLite joins the names of the nodes that it fuses, and the first one stands for all.
    names = tuple((op.node.partition(";")[0] if marks.is_tflite else op.node).split("/"))
    box = Box("op", op.name, names[:-1], names[-1], op, None, [], None, op.index)
    if not op.is_generic:
        if ("cmp" in op.name or "compare" in op.name) and (predicate := op.attributes.get("predicate")):
            box.remarks.append(predicate)
        for name in op.callees:
            if not (op.module.functions.get(name) or op).regions:
                box.remarks.append(f"@{name}")
    if (island := op.block.owner) is not None and island.name == ISLAND and island.index in marks.left:
        box.island = island
        box.path = (f"{ISLAND} {island.line}", *box.path) if len(op.block.ops) > 2 else box.path
    return box


def _add_blocks(flow: Dataflow, sheet: Sheet, drawn: dict[Op, Box]) -> dict[Block, Box]:
    """Makes each block a scope, under its first op's name scope. Returns the box that heads each block."""
    heads = {}
    for block in sheet.blocks:
        boxes = [drawn[op] for op in block.ops if op in drawn]
        label = block.label or "^bb0"
        path = (*next((box.path for box in boxes if box.path), ()), label)
        names = ", ".join(value.name for value in block.arguments if block is not sheet.blocks[0])
        heads[block] = Box(
            "block",
            f"{label}({names})" if names else block.label or "entry",
            path,
            position=block.ops[0].index if block.ops else 0,
        )
        for box in boxes:
            box.path = path
    flow.boxes += heads.values()
    for block, head in heads.items():
        end = drawn.get(block.ops[-1]) if block.ops else None
        successors = block.ops[-1].successors if end else []
        is_choice = len(successors) == 2 and "cond" in block.ops[-1].name
        for at, successor in enumerate(successors):
            edge = Branch(("true", "false")[at] if is_choice else "", None, block, at)
            flow.links.append((end or head, heads[successor], edge))
        # These keep the head on top and the terminator at the foot.
        inner = [drawn[op] for op in block.ops if op in drawn]
        flow.order += [(head, box) for box in inner] + [(box, end) for box in inner[:-1] if end]
    return heads


@lru_cache(maxsize=4096)
def short_type(text: str) -> str:
    """Shortens a type for display: `tensor<3x5xf32>` becomes `3×5×f32`."""
    if (type := tensor_type(text)) is not None and type.quantization:
        return f"{short_type(str(type.stored))} {type.quantization}"
    return _TIMES.sub("×", _TENSOR.sub(r"\1", _TENSOR.sub(r"\1", text))).replace("!tf_type.", "")


def _is_module(op: Op) -> bool:
    return op.name.endswith(".module")


def _region_title(op: Op, index: int) -> str:
    if op.is_function:
        return f"@{op.symbol}"
    name = op.name.partition(".")[2].lower()
    if len(op.regions) == 2 and "while" in name:
        return ("condition", "body")[index]
    if len(op.regions) == 2 and name in ("if", "ifregion", "cond_if"):
        return ("then", "else")[index]
    return "body" if len(op.regions) == 1 else f"region {index}"


def _drawn(blocks: list[Block], found: list[Op] | None = None) -> list[Op]:
    """Returns the ops that get drawn. Executor graphs and islands are replaced by the ops inside them."""
    found = [] if found is None else found
    for block in blocks:
        is_wrapper = block.owner is not None and block.owner.name in EXECUTOR_WRAPPERS
        for op in block.ops:
            if op.name in EXECUTOR_WRAPPERS:
                for region in op.regions:
                    _drawn(region.blocks, found)
            elif not op.is_structure or not (is_wrapper or op.is_function or _is_module(op)):
                found.append(op)
    return found


def _operands(op: Op) -> list[Value]:
    """Returns the op's operands, its island's control inputs, and what its regions use from outside."""
    values, parent = op.operands, op.block.owner
    if parent is not None and parent.operands and parent.name in EXECUTOR_WRAPPERS and op is op.block.ops[0]:
        values = values + parent.operands
    if op.regions:
        inside = dict.fromkeys(op.walk())
        taken = (value for inner in inside for value in inner.operands if value.block.owner not in inside)
        values = list(dict.fromkeys([*values, *taken]))
    return inner_values(values) if values else values


def inner_values(values: list[Value]) -> list[Value]:
    """Returns `Value.inner` of each of `values`. Only the result of an op with regions can have another."""
    return [value.inner if value.producer and value.producer.regions else value for value in values]


def _stand_for_wrappers(flow: Dataflow, op: Op, box: Box) -> None:
    wrapper = op.block.owner
    while wrapper is not None and wrapper.name in EXECUTOR_WRAPPERS and wrapper not in flow.box_of:
        flow.box_of[wrapper] = box
        wrapper = wrapper.block.owner


def _constant_label(op: Op, is_stand_in: bool) -> str:
    """Returns `◆ = 8` for a few numbers, and `◆ 8×i32` for more, so that no shape reads as a value."""
    type = op.results[0].type
    if is_stand_in:
        return f"◇ {_stored_type(type)}"
    if type == "none":
        return "◆ none"
    literal = op.attributes.get("values") or op.literal
    if is_elided(literal):
        return f"◆ elided {_stored_type(type)}"
    return _real_constant_label(literal[:120], type)


@lru_cache(maxsize=4096)
def _real_constant_label(literal: str, type: str) -> str:
    tensor = tensor_type(type)
    if tensor is None or (tensor.is_static and tensor.element_count <= 6):
        rounded = _FLOAT.sub(lambda number: f"{float(number[0]):.3g}", f"{literal} :")
        if short := _SHORT_LITERAL.match(rounded):
            return f"◆ = {short[1].replace(' ', '')}"
    return f"◆ {_stored_type(type)}"


@lru_cache(maxsize=4096)
def _stored_type(type: str) -> str:
    tensor = tensor_type(type)
    return short_type(str(tensor.stored) if tensor else type)


def _adopt_nameless(flow: Dataflow, sink_inputs: bool) -> None:
    """Moves each op that lost its location into its user's scope, where it does not tangle the picture."""
    placed = {box for box in flow.boxes if box.name or box.kind == "output"}
    for source, user, _ in reversed(flow.links):
        if source not in placed and user in placed and (sink_inputs or source.kind == "op"):
            source.path = user.path
            placed.add(source)
