"""Hides operators of a `.tflite` file from Arm's converter, which passes a custom op through untouched."""

import copy
from pathlib import Path
from typing import Any

from tfviz.engine import pass_runner
from tfviz.sources.tflite.reading import read_model
from tfviz.sources.tflite.replacements import COPY
from tfviz.sources.tflite.schema import empty, new_operator, present, subgraphs_of, text_of


def write_held(file: Path, held: list[tuple[str, str, list[tuple[str, int]]]], written: Path) -> None:
    """Writes `file` to `written`, with a custom op in the place of some operators.

    Args:
        file: The model.
        held: For each operator, the name of its first result, the name of the custom op, and that op's
            operands. An operand is given as an operator that takes it, and a position among its inputs.
        written: Where to write the new model.
    """
    model = read_model(file)
    found = {
        text_of(graph.tensors[op.outputs[0]].name): (graph, at, op)
        for graph in model.subgraphs
        for at, op in enumerate(graph.operators or ())
        if present(op.outputs)
    }
    for origin, name, operands in held:
        graph, at, op = found[origin]
        inputs = [index for user, position in operands for index in found[user][2].inputs[position:][:1]]
        graph.operators[at] = new_operator(model, "custom", inputs, op.outputs, name)
    for graph, _, op in (found[origin] for origin, _, _ in held):
        if len(op.outputs) > 1:
            _return_copies(model, graph, present(op.outputs))
    # The converter would still read the subgraphs of a loop or a branch that is held.
    unused = [at for origin, _, _ in held for at in subgraphs_of(model, found[origin][2])]
    for at in unused:
        unused += [inner for op in model.subgraphs[at].operators or () for inner in subgraphs_of(model, op)]
        empty(model.subgraphs[at])
    written.write_bytes(pass_runner.write_tflite(model))


def _return_copies(model: Any, graph: Any, results: list[int]) -> None:
    """Returns a copy of each of an op's several results. The converter fails on those in `uint8`."""
    graph.outputs = list(graph.outputs)
    for position, at in enumerate(graph.outputs):
        if at in results:
            graph.outputs[position] = len(graph.tensors)
            graph.tensors.append(copy.copy(graph.tensors[at]))
            graph.operators.append(new_operator(model, "custom", [at], [graph.outputs[position]], COPY))
