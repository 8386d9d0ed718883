"""Imports a `.tflite` file into the `tfl` dialect. Each op's location names its result tensors."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from tfviz import files
from tfviz.engine import pass_runner, private
from tfviz.errors import InputError
from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.rewriter import Rewriter
from tfviz.record.quantized import calibrated_range
from tfviz.sources.program import Domain, Program
from tfviz.sources.request import TFLITE, Request
from tfviz.sources.tflite.selecting import as_tensor, select

_DAMAGE = (struct.error, AttributeError, LookupError, OverflowError, TypeError, ValueError)
_NEEDING_POSITIVE = ("tfl.log", "tfl.rsqrt", "tfl.sqrt")
_PASSING_ON = {
    f"tfl.{name}" for name in ("cast", "reshape", "expand_dims", "squeeze", "strided_slice", "slice")
}


def import_file(request: Request, chosen: Path) -> Program:
    """Imports the part of the model that `request` selects, and writes that part to the file `chosen`."""
    content = files.read_bytes(request.location)
    damaged = InputError(
        f"{request.name} is damaged, cut short, or has ops that TensorFlow 2.18 does not know. "
        "Copy it again, or convert the model again with that version."
    )
    try:
        model = pass_runner.read_tflite(content)
        selection = select(model, request.choices)
        inputs, outputs = (
            tuple(as_tensor(name, model.subgraphs[0].tensors[at]) for name, at in ends.items())
            for ends in (selection.inputs, selection.outputs)
        )
        chosen.write_bytes(pass_runner.write_tflite(model))
    except _DAMAGE as error:
        raise (error if isinstance(error, InputError) else damaged) from None
    module = parse(private.import_tflite(chosen))
    if module.entry is None:
        raise damaged
    arguments = zip(inputs, module.entry.arguments, strict=False)
    return Program(
        request.name,
        TFLITE,
        _located(module, model, selection.emptied),
        inputs,
        outputs,
        "real",
        len(content),
        notes=selection.notes,
        domains={tensor.name: _domain(argument) for tensor, argument in arguments},
    )


def _located(module: Module, model: Any, emptied: list[int]) -> str:
    """Returns the module with tensor names as locations. The importer keeps subgraphs and ops in order."""
    rewriter = Rewriter(module)
    for at, (function, graph) in enumerate(zip(module.functions.values(), model.subgraphs, strict=False)):
        ops = [op for op in function.terminator.block.ops if _is_operator(op)]
        if at in emptied:
            rewriter.erase(function)
        elif len(ops) == len(graph.operators or ()):
            for op, operator in zip(ops, graph.operators or (), strict=True):
                if op.results:
                    rewriter.locate(op, [graph.tensors[result].name for result in operator.outputs])
    return rewriter.text()


def _is_operator(op: Op) -> bool:
    """Whether the op is one of the file's operators. The importer adds constants and calibration ops."""
    return not (op.is_constant or op.is_structure or "const" in op.name or op.dialect.startswith("quant"))


def _domain(argument: Value) -> Domain:
    """Returns the values to test an input with, from its type and the ops that use it.

    A quantized input takes every level, and a float that is quantized takes the calibrated range.
    """
    assert argument.tensor is not None
    reached = [argument]
    for value in reached:
        reached += [op.results[0] for op in value.users if op.name in _PASSING_ON and op.operands[0] is value]
    uses = [(op, value) for value in reached for op in value.users]
    if argument.quantization:
        levels = np.iinfo(str(argument.tensor.stored.dtype))
        is_positive = any(_needs_positive(*use) for use in uses)
        # The 16-bit kernels are symmetric.
        lowest = argument.quantization.zero_points[0] + 1 if is_positive else levels.min + (levels.bits > 8)
        return Domain("integers", min(lowest, levels.max), (levels.max + 1,))
    if bounds := [bound for op, value in uses if (bound := _index_bound(op, value))]:
        return Domain("integers", 0, (min(bounds),))
    if ranges := [
        calibrated_range(op) for op, _ in uses if op.name == "tfl.quantize" and op.operands[0].is_float
    ]:
        return Domain("uniform", max(low for low, _ in ranges), (min(high for _, high in ranges),))
    if any(_needs_positive(*use) for use in uses):
        return Domain("uniform", 0.5, (2,))
    if argument.element == "i1":
        return Domain("mask")
    return Domain("normal") if argument.is_float else Domain("integers", 1, (10,))


def _needs_positive(op: Op, value: Value) -> bool:
    exponent = op.operands[1].constant if op.name == "tfl.pow" and value is op.operands[0] else None
    return op.name in _NEEDING_POSITIVE or (exponent is not None and bool((exponent % 1).any()))


def _index_bound(op: Op, value: Value) -> int | None:
    if op.name == "tfl.gather" and value is op.operands[1]:
        return (op.operands[0].shape or [None])[op.attribute("axis", 0)]
    if op.name == "tfl.gather_nd" and value is op.operands[1] and value.sizes and op.operands[0].sizes:
        return min(op.operands[0].sizes[: value.sizes[-1]], default=None)
    if op.name == "tfl.embedding_lookup" and value is op.operands[0]:
        return (op.operands[1].shape or [None])[0]
    depth = op.operands[1].constant if op.name == "tfl.one_hot" and value is op.operands[0] else None
    return None if depth is None else int(depth)
