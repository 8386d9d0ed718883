"""Imports a `.tflite` file into the `tfl` dialect. Each op's location names its result tensors."""

import re
from collections.abc import Hashable, Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from tfviz import scratch
from tfviz.engine import pass_runner, private
from tfviz.errors import InputError
from tfviz.ir import Module, Op, parse
from tfviz.ir.attributes import encode, scalar
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.sources.program import Program
from tfviz.sources.request import TFLITE, Request
from tfviz.sources.tflite.reading import DAMAGE, damaged, read_model
from tfviz.sources.tflite.schema import as_tensor, kind_of, members, new_operator, present, text_of
from tfviz.sources.tflite.selecting import select
from tfviz.wording import code

_UNREAD = "tfviz.unread"
_COMPLAINT = re.compile(r"error: (.*)")
_ENUMS = {
    "fused_activation_function": "ActivationFunctionType",
    "padding": "Padding",
    "mode": "MirrorPadMode",
}
_MOST_REASON_CHARACTERS = 300


def import_file(request: Request, chosen: Path) -> Program:
    """Imports the part of the model that `request` selects, and writes that part to the file `chosen`."""
    model = read_model(Path(request.location), request.name)
    try:
        selection = select(model, request.choices)
        inputs, outputs = (
            tuple(as_tensor(name, model.subgraphs[0].tensors[at]) for name, at in ends.items())
            for ends in (selection.inputs, selection.outputs)
        )
        chosen.write_bytes(pass_runner.write_tflite(model))
    except DAMAGE as error:
        raise (error if isinstance(error, InputError) else damaged(request.name)) from None
    text, notes = imported(model, chosen, request.name)
    program = Program(request.name, TFLITE, text, inputs, outputs, "real", chosen.stat().st_size)
    return replace(program, notes=(*selection.notes, *notes))


def imported(model: Any, file: Path, name: str) -> tuple[str, list[str]]:
    """Returns `model`, which `file` holds, in the `tfl` dialect, and notes on the ops that were refused.

    TensorFlow's importer refuses some ops that TFLite runs. Each is imported as a custom op, and then gets
    its name back. `model` is changed on the way.
    """
    unread: dict[str, tuple[str, Any]] = {}
    notes: list[str] = []
    with scratch.folder() as folder:
        while True:
            with pass_runner.standard_error() as logged:
                text, log = private.import_tflite(file), logged()
            if parse(text).entry:
                return _restored(_located(parse(text), model), unread), notes
            complaint = _COMPLAINT.search(log)
            words = (complaint[1] if complaint else " ".join(log.split()))[:_MOST_REASON_CHARACTERS].rstrip(
                "."
            )
            refused = _hold_refused(model, log)
            if refused.keys() <= unread.keys():
                raise InputError(
                    f"TensorFlow 2.18's importer refuses {name}: {words or 'it gives no reason'}. "
                    "If TFLite's interpreter runs the file, convert the model again with that version."
                )
            unread |= refused
            tensor, (kind, _) = next(iter(refused.items()))
            notes.append(
                f"TensorFlow's importer refuses {code(f'tfl.{kind}')} at {code(tensor)}: {words}. "
                "The import shows that op as the file has it."
            )
            file = Path(folder, "held.tflite")
            file.write_bytes(pass_runner.write_tflite(model))


def _hold_refused(model: Any, log: str) -> dict[str, tuple[str, Any]]:
    """Makes custom ops of the op that `log` names and of its like. Returns their kinds and options."""

    def form(graph: Any, op: Any) -> tuple[object, ...]:
        return kind_of(model, op), *(graph.tensors[at].type for at in present([*op.inputs, *op.outputs]))

    ops = [
        (graph, at, op, text_of(graph.tensors[op.outputs[0]].name))
        for graph in model.subgraphs
        for at, op in enumerate(graph.operators or ())
        if present(op.outputs) and op.inputs is not None
    ]
    faulty = next((form(graph, op) for graph, _, op, name in ops if encode(name) in log), None)
    refused = {}
    for graph, at, op, name in ops:
        if form(graph, op) == faulty:
            refused[name] = kind_of(model, op), op.builtinOptions
            graph.operators[at] = new_operator(model, "custom", op.inputs, op.outputs, _UNREAD)
    return refused


def _restored(text: str, unread: dict[str, tuple[str, Any]]) -> str:
    if not unread:
        return text
    rewriter = Rewriter(parse(text))
    for op in rewriter.module.ops:
        if op.origin in unread and op.attribute("custom_code") == _UNREAD:
            kind, options = unread[op.origin]
            rewriter.modify(op, f"tfl.{kind}", attributes=_as_attributes(options) if options else {})
    return rewriter.text()


def _as_attributes(options: Any) -> dict[str, str]:
    """Returns the numbers and enums among an operator's options, under the names that the dialect uses."""
    attributes = {}
    for field, value in vars(options).items():
        key = re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", field)
        if key in _ENUMS:
            attributes[key] = encode(members(_ENUMS[key]).get(value, ""))
        elif isinstance(value, bool | int | float):
            attributes[key] = scalar(value, "i32") if type(value) is int else encode(value)
    return attributes


def _located(module: Module, model: Any) -> str:
    """Returns the module with tensor names as locations. The importer keeps subgraphs and ops in order."""
    rewriter = Rewriter(module)
    for at, (function, graph) in enumerate(zip(module.functions.values(), model.subgraphs, strict=False)):
        ops = [op for op in function.terminator.block.ops if _is_operator(op)]
        if at and not graph.tensors:
            # The subgraph of another signature.
            rewriter.erase(function)
            continue
        for op, operator in _paired(ops, model, graph):
            if op.results:
                rewriter.locate(op, [text_of(graph.tensors[result].name) for result in operator.outputs])
    return rewriter.text()


def _paired(ops: list[Op], model: Any, graph: Any) -> Iterator[tuple[Op, Any]]:
    """Yields each op with its operator. The importer drops some, such as a reshape to the same shape."""
    operators = graph.operators or []
    if len(ops) == len(operators):
        yield from zip(ops, operators, strict=True)
        return

    def form_of_op(op: Op) -> Hashable:
        types = (x.tensor.stored for x in (*op.operands[:1], *op.results) if x.tensor)
        return op.name.partition(".")[2].lower(), *((type.shape or (), type.dtype) for type in types)

    def form_of_operator(operator: Any) -> Hashable:
        places = (*present(operator.inputs)[:1], *present(operator.outputs))
        tensors = (as_tensor("", graph.tensors[at]) for at in places)
        return kind_of(model, operator), *((tensor.shape, tensor.dtype) for tensor in tensors)

    forms = list(map(form_of_op, ops)), list(map(form_of_operator, operators))
    for _, start, stop, first, last in SequenceMatcher(None, *forms, autojunk=False).get_opcodes():
        if stop - start == last - first:
            yield from zip(ops[start:stop], operators[first:last], strict=True)


def _is_operator(op: Op) -> bool:
    """Whether the op is one of the file's operators. The importer adds constants and calibration ops."""
    return not (op.is_constant or op.is_structure or "const" in op.name or op.dialect.startswith("quant"))
