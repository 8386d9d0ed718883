"""Makes the fused LSTMs of a converted model start each call from zeros, as the source's LSTMs do.

TFLite keeps a fused LSTM's state in variable tensors, which last from one call to the next.
"""

import copy
from typing import Any

import numpy as np

from tfviz.engine import pass_runner
from tfviz.sources.tflite.schema import (
    DTYPES,
    is_quantized,
    kind_of,
    made,
    new_operator,
    present,
    scale_of,
    set_values,
)


def reset_states(model: Any) -> bool:
    """Puts an op that writes zeros before each user of a variable tensor. Returns whether there is one."""
    has_state = False
    for graph in model.subgraphs:
        operators = []
        for op in graph.operators or ():
            for at in present(op.inputs):
                if graph.tensors[at].isVariable:
                    zeros = _zeros_like(model, graph, graph.tensors[at])
                    operators.append(_difference(model, zeros, at))
                    has_state = True
            operators.append(op)
        graph.operators = operators
    return has_state


def remove_resets(model: Any) -> bool:
    """Removes the ops that `reset_states` added, and returns whether there were any."""

    def is_reset(graph: Any, op: Any) -> bool:
        is_zero = kind_of(model, op) == "sub" and op.inputs[0] == op.inputs[1]
        return bool(is_zero and graph.tensors[op.outputs[0]].isVariable)

    resets = [(graph, op) for graph in model.subgraphs for op in graph.operators or () if is_reset(graph, op)]
    for graph, op in resets:
        graph.operators.remove(op)
    return bool(resets)


def _difference(model: Any, zeros: int, state: int) -> Any:
    """Returns the op `state = zeros - zeros`."""
    # The interpreter would run a reshape of a constant only once, and `zeros_like` takes no quantized type.
    op = new_operator(model, "sub", [zeros, zeros], [state])
    op.builtinOptionsType = pass_runner.tflite_schema().BuiltinOptions.SubOptions
    op.builtinOptions = made("SubOptions", potScaleInt16=False)
    return op


def _zeros_like(model: Any, graph: Any, state: Any) -> int:
    """Adds a constant of zeros with the type of `state`, and returns its index."""
    zeros = copy.copy(state)
    zeros.isVariable, zeros.name = False, f"zeros;{len(graph.tensors)}"
    zeros.quantization = state.quantization if is_quantized(state) else None
    level = scale_of(state)[1] if is_quantized(state) else 0
    set_values(model, zeros, np.full(state.shape, level, DTYPES[state.type]))
    graph.tensors.append(zeros)
    return len(graph.tensors) - 1
