"""Works out the shapes of a model whose inputs have fixed sizes, and the values that follow from shapes."""

from typing import Any

import numpy as np

from tfviz.sources.tflite.interpreting import started
from tfviz.sources.tflite.schema import DTYPES, as_tensor, data_of, kind_of, present, set_values

_SIZED_BY_DATA = ("where", "unique", "non_max_suppression_v4", "non_max_suppression_v5", "while", "if")
# For any other op, an integer operand after the first is taken to decide the shape of the result.
_SIZED_BY_SHAPES = """
    add sub mul div floor_div floor_mod pow maximum minimum squared_difference add_n equal not_equal greater
    greater_equal less less_equal select select_v2 bitwise_xor right_shift concatenation pack gather gather_nd
    embedding_lookup dynamic_update_slice reverse_sequence""".split()  # noqa: SIM905
_SIZED_BY_THE_FIRST = ("fill", "range", "transpose_conv", "conv_3d_transpose", "split", "broadcast_args")
_NEVER_FOLDED = ("while", "if", "read_variable", "random_uniform", "random_standard_normal", "multinomial")
_INDICES = ("int32", "int64")


def fold_sizes(model: Any) -> int:
    """Gives the first subgraph static shapes where no data decides them, and returns how many ops changed.

    The interpreter runs once, on zeros. An op whose result follows from shapes alone becomes a constant.
    """
    graph, interpreter = model.subgraphs[0], started(model, True)
    for details in interpreter.get_input_details():
        interpreter.set_tensor(details["index"], np.zeros(details["shape"], details["dtype"]))
    interpreter.invoke()
    shapes = {details["index"]: details["shape"] for details in interpreter.get_tensor_details()}
    computed = {at for op in graph.operators for at in present(op.outputs)}
    sized = set(range(len(graph.tensors))) - computed
    fixed = {at for at in sized if data_of(model, graph.tensors[at]) is not None}
    kept, count = [], 0
    for op in graph.operators:
        kind, inputs, outputs = kind_of(model, op), present(op.inputs), present(op.outputs)
        results = [graph.tensors[at] for at in outputs]
        was_static = all(map(_is_static, results))
        is_settled = sized.issuperset(inputs) and fixed.issuperset(_deciding(graph, kind, inputs))
        if was_static or (is_settled and kind not in _SIZED_BY_DATA):
            sized.update(outputs)
            for at, tensor in zip(outputs, results, strict=True):
                if DTYPES[tensor.type] != "resource":
                    tensor.shape, tensor.shapeSignature, tensor.hasRank = shapes[at], None, True
        is_known = (sized if kind in ("shape", "rank") else fixed).issuperset(inputs)
        # An op on weights alone stays, since a dequantized weight would take four times the room.
        is_of_sizes = kind in ("shape", "rank") or not computed.isdisjoint(inputs) or _are_indices(results)
        is_empty = any(0 in shapes[at] for at in outputs)
        if is_known and is_of_sizes and inputs and outputs and kind not in _NEVER_FOLDED and not is_empty:
            fixed.update(outputs)
            for at, tensor in zip(outputs, results, strict=True):
                set_values(model, tensor, interpreter.get_tensor(at))
            count += 1
        else:
            kept.append(op)
            count += not was_static and sized.issuperset(outputs)
    graph.operators = kept
    return count


def _is_static(tensor: Any) -> bool:
    """Whether the file states the whole shape. Without `hasRank`, an empty shape means an unknown rank."""
    shape = as_tensor("", tensor).shape
    return (bool(shape) or tensor.hasRank or DTYPES[tensor.type] == "resource") and None not in (shape or ())


def _are_indices(tensors: list[Any]) -> bool:
    return all(DTYPES[tensor.type] in _INDICES for tensor in tensors)


def _deciding(graph: Any, kind: str, inputs: list[int]) -> list[int]:
    """Returns the operands whose values may decide the shape of an op's result."""
    if kind == "range":
        return inputs
    candidates = [] if kind in _SIZED_BY_SHAPES else inputs[kind not in _SIZED_BY_THE_FIRST :]
    return [at for at in candidates if _are_indices([graph.tensors[at]])]
