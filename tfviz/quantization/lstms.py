"""Gives fused LSTMs the scales that TFLite's integer kernel assumes and its quantizer does not ensure."""

import copy
from typing import Any

from tfviz.record.quantized import LSTM, LSTM_STATES
from tfviz.sources.tflite.schema import ABSENT, is_quantized, kind_of, new_operator, scale_of

# The kernel gives garbage where the cell state has a scale below 2^-15.
_LEAST_CELL_RANGE = 0.75
_PROJECTION_WEIGHTS = 16


def widen_cell_ranges(model: Any, ranges: dict[tuple[int, int], tuple[float, float]]) -> None:
    """Widens each small range of a cell state in `ranges`, whose keys are a subgraph and a tensor."""
    for number, graph in enumerate(model.subgraphs):
        for op in _lstms(model, graph):
            _, cell_state = op.inputs[LSTM_STATES]
            if (cell := (number, int(cell_state))) in ranges:
                ranges[cell] = ranges[cell][0], max(ranges[cell][1], _LEAST_CELL_RANGE)


def align_output_scales(model: Any) -> None:
    """Gives each LSTM's output state and result the scale that the kernel computes them in.

    The kernel copies its levels to both unscaled. The quantizer may give the result the scale of a later op,
    such as a concatenation. A `quantize` op after the LSTM then converts to that scale.
    """
    for graph in model.subgraphs:
        for op in _lstms(model, graph):
            state, result = graph.tensors[op.inputs[LSTM_STATES.start]], graph.tensors[op.outputs[0]]
            if not is_quantized(result):
                continue
            if op.inputs[_PROJECTION_WEIGHTS] == ABSENT:
                state.quantization = graph.tensors[op.intermediates[-1]].quantization
            if scale_of(result) != scale_of(state):
                own, at = copy.copy(result), len(graph.tensors)
                own.quantization = state.quantization
                graph.tensors.append(own)
                conversion = new_operator(model, "quantize", [at], list(op.outputs))
                graph.operators.insert(graph.operators.index(op) + 1, conversion)
                op.outputs = [at]


def _lstms(model: Any, graph: Any) -> list[Any]:
    return [op for op in graph.operators or () if f"tfl.{kind_of(model, op)}" == LSTM]
