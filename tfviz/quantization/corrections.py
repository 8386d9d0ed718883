"""Corrects the ranges, scales and types on which TFLite's quantizers and its kernels disagree."""

import copy
from collections import Counter
from collections.abc import Container
from typing import Any

from tfviz.record.quantized import LSTM, LSTM_STATES
from tfviz.sources.tflite.schema import (
    ABSENT,
    DTYPES,
    data_of,
    is_quantized,
    kind_of,
    new_operator,
    present,
    scale_of,
    text_of,
)

CONVERSIONS = ("quantize", "dequantize")
# The LSTM's kernel gives garbage where the cell state has a scale below 2^-15.
_LEAST_CELL_RANGE = 0.75
_PROJECTION_WEIGHTS = 16
# These kernels copy the levels of their first operand, but the quantizer may give the result another scale.
_COPYING = ("reverse_v2",)
# The int8 quantizer gives the operands of these the result's range, and passes it back through ops that
# keep their operand's scale.
_IMPOSING = ("concatenation", "maximum", "minimum", "pack", "padv2", "select", "select_v2")
_AVERAGING = ("average_pool_2d", "resize_bilinear")
_KEEPING_THE_SCALE = (
    *_AVERAGING,
    *("batch_to_space_nd", "broadcast_to", "depth_to_space", "expand_dims", "gather", "gather_nd"),
    *("max_pool_2d", "mirror_pad", "pad", "reduce_max", "reduce_min", "reshape", "resize_nearest_neighbor"),
    *("slice", "space_to_batch_nd", "space_to_depth", "split", "split_v", "squeeze", "strided_slice"),
    *("tile", "topk_v2", "transpose", "unpack"),
)
# These kernels put levels of another scale into their result.
_WRONG_KERNELS = {"int8": ("matrix_diag", "matrix_set_diag", "scatter_nd"), "int16": ("padv2", "select")}


def widen_cell_ranges(model: Any, ranges: dict[tuple[int, int], tuple[float, float]]) -> None:
    """Widens each small range of a cell state in `ranges`, whose keys are a subgraph and a tensor."""
    for number, graph in enumerate(model.subgraphs):
        for op in graph.operators or ():
            if _is_lstm(model, op):
                _, cell_state = op.inputs[LSTM_STATES]
                if (cell := (number, int(cell_state))) in ranges:
                    ranges[cell] = ranges[cell][0], max(ranges[cell][1], _LEAST_CELL_RANGE)


def widen_imposed_ranges(model: Any, narrow: Container[str]) -> list[str]:
    """Widens each range to which the int8 quantizer would clip a tensor that is shared, split or averaged.

    The results named in `narrow` keep their range. Returns the widened results, the most widened first.
    """
    # For a widened result, the share of its new range that the old one takes.
    shares: dict[str, float] = {}
    for graph in model.subgraphs:
        uses = Counter(at for op in graph.operators or () for at in present(op.inputs))
        uses.update(present(graph.outputs))
        # For a result, the extremes of those tensors that get its scale.
        needed: dict[int, tuple[float, float]] = {}
        for op in graph.operators or ():
            if (kind := kind_of(model, op)) not in (*_IMPOSING, *_KEEPING_THE_SCALE):
                continue
            operands, results = present(op.inputs), present(op.outputs)
            result = graph.tensors[results[0]]
            if (name := text_of(result.name)) in narrow:
                continue
            whole = [at for at in operands if uses[at] > 1 or len(results) > 1 or kind in _AVERAGING]
            ends = [end for at in whole for end in _range_of(graph.tensors[at])]
            ends += [end for at in operands for end in needed.get(at, ())]
            if ends:
                needed |= dict.fromkeys(results, (min(ends), max(ends)))
            if kind in _IMPOSING and (own := _range_of(result)):
                least, most = min(*own, *ends), max(*own, *ends)
                result.quantization.min, result.quantization.max = [least], [most]
                if (least, most) != own:
                    shares[name] = (own[1] - own[0]) / (most - least)
    return sorted(shares, key=shares.__getitem__)


def without_right_kernel(model: Any, dtype: str) -> set[str]:
    """Returns the names of the results of the ops that must stay in float, as their kernel is wrong."""
    return {
        text_of(graph.tensors[op.outputs[0]].name)
        for graph in model.subgraphs
        for op in graph.operators or ()
        if kind_of(model, op) in _WRONG_KERNELS[dtype] or (dtype == "int16" and _overflows(model, graph, op))
    }


def _overflows(model: Any, graph: Any, op: Any) -> bool:
    """Returns whether `op` is a sum that outgrows its operand, whose scale it must keep in int16."""
    if kind_of(model, op) != "sum":
        return False
    operand, result = (_range_of(graph.tensors[at]) for at in (op.inputs[0], op.outputs[0]))
    return bool(operand and result) and max(map(abs, result)) > max(map(abs, operand))


def _range_of(tensor: Any) -> tuple[float, ...]:
    """Returns the least and the largest value of a calibrated tensor, and nothing for any other."""
    own = tensor.quantization
    return (float(own.min[0]), float(own.max[0])) if own and own.min is not None and len(own.min) else ()


def rescale_copied_results(model: Any) -> None:
    """Puts a `quantize` op after each op whose kernel would ignore the scale of its result."""
    for graph in model.subgraphs:
        for op in list(graph.operators or ()):
            if not any(is_quantized(graph.tensors[at]) for at in present(op.outputs)):
                continue
            if _is_lstm(model, op):
                # The kernel copies its hidden values to the state, and the state to the result.
                state = graph.tensors[op.inputs[LSTM_STATES.start]]
                if op.inputs[_PROJECTION_WEIGHTS] == ABSENT:
                    state.quantization = graph.tensors[op.intermediates[-1]].quantization
                _compute_in_scale_of(state, model, graph, op)
            elif kind_of(model, op) in _COPYING:
                _compute_in_scale_of(graph.tensors[op.inputs[0]], model, graph, op)


def dequantize_shared_operands(model: Any) -> None:
    """Gives floats to each float op that reads a quantized constant or input of the model.

    The int16 quantizer changes their type in place, and overlooks the ops that it has passed by then.
    """
    for graph in model.subgraphs:
        ops = list(graph.operators or ())
        inputs = {int(op.outputs[0]) for op in ops if _quantizes_an_input(model, graph, op)}
        for op in ops:
            places = {*present(op.inputs), *present(op.outputs)}
            levels = sorted(at for at in places if is_quantized(graph.tensors[at]))
            is_computed = (at not in inputs and data_of(model, graph.tensors[at]) is None for at in levels)
            if kind_of(model, op) in CONVERSIONS or any(is_computed):
                continue
            for place in levels:
                floats, own = copy.copy(graph.tensors[place]), len(graph.tensors)
                floats.type, floats.quantization, floats.buffer = DTYPES.index("float32"), None, 0
                graph.tensors.append(floats)
                graph.operators.insert(
                    graph.operators.index(op), new_operator(model, "dequantize", [place], [own])
                )
                op.inputs = [own if at == place else at for at in op.inputs]


def _quantizes_an_input(model: Any, graph: Any, op: Any) -> bool:
    return kind_of(model, op) == "quantize" and op.inputs[0] in present(graph.inputs)


def _compute_in_scale_of(tensor: Any, model: Any, graph: Any, op: Any) -> None:
    """Gives the result of `op` the scale of `tensor`, and converts it to the scale that it had."""
    result = copy.copy(graph.tensors[op.outputs[0]])
    if scale_of(result) != scale_of(tensor):
        result.quantization = tensor.quantization
        graph.tensors.append(result)
        own = [len(graph.tensors) - 1]
        graph.operators.insert(
            graph.operators.index(op) + 1, new_operator(model, "quantize", own, op.outputs)
        )
        op.outputs = own


def _is_lstm(model: Any, op: Any) -> bool:
    return f"tfl.{kind_of(model, op)}" == LSTM
