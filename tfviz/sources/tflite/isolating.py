"""Runs in the worker: cuts one op out of a `.tflite` file, as a file of its own."""

from pathlib import Path
from typing import Any

import numpy as np

from tfviz import limits
from tfviz.engine import pass_runner, private
from tfviz.sources.request import Choices
from tfviz.sources.tflite.reading import read_model
from tfviz.sources.tflite.schema import ABSENT, as_tensor, present
from tfviz.sources.tflite.selecting import select

_WIDE_INTEGERS = ("int32", "int64")


def isolate_op(
    file: Path, signature: str | None, origin: str, weights: str, is_sized: bool, isolated: Path
) -> tuple[str, int]:
    """Writes a model of one op, with none of the names and metadata of the model that it comes from.

    Args:
        file: The whole model.
        signature: The signature that was lowered.
        origin: The name of the op's first result.
        weights: What its weights become. With `ones` all are ones. With `inputs` those of a float type
            become inputs, and with `kept` the small ones keep their values.
        is_sized: Whether the op was lowered with static shapes, whatever the file leaves open.
        isolated: Where to write the new file.

    Returns:
        The new model in the `tfl` dialect, which is empty if the op cannot stand alone, and how many
        weights kept their values.
    """
    model = read_model(file)
    select(model, Choices(signature=signature))
    found = (
        (graph, operator)
        for graph in model.subgraphs
        for operator in graph.operators or ()
        if any(graph.tensors[index].name == origin for index in present(operator.outputs))
    )
    graph, operator = next(found, (None, None))
    if graph is None or operator is None:
        return "", 0
    sides = {side: getattr(operator, side) for side in ("inputs", "outputs", "intermediates")}
    used = list(dict.fromkeys(index for indices in sides.values() for index in present(indices)))
    tensors = [graph.tensors[index] for index in used]
    if any(tensor.sparsity for tensor in tensors):
        return "", 0
    for side, indices in sides.items():
        if indices is not None:
            setattr(operator, side, [ABSENT if index == ABSENT else used.index(index) for index in indices])
    new_buffer = type(model.buffers[0])
    buffers, kept = [new_buffer()], 0
    for index, tensor in enumerate(tensors):
        data = model.buffers[tensor.buffer].data
        tensor.name, tensor.buffer = f"tensor{index}", len(buffers)
        if is_sized:
            tensor.shapeSignature = None
        buffers.append(buffer := new_buffer())
        _keep_one_scale(tensor.quantization)
        if data is not None and len(data):
            buffer.data, is_kept = _shareable_data(tensor, data, weights)
            kept += is_kept
    graph.inputs = [
        index
        for index in dict.fromkeys(present(operator.inputs))
        if buffers[tensors[index].buffer].data is None and not tensors[index].isVariable
    ]
    graph.name, graph.tensors, graph.operators, graph.outputs = "main", tensors, [operator], operator.outputs
    model.operatorCodes, model.subgraphs = [model.operatorCodes[operator.opcodeIndex]], [graph]
    model.buffers, operator.opcodeIndex, operator.customOptions = buffers, 0, None
    isolated.write_bytes(pass_runner.write_tflite(model))
    return private.import_tflite(isolated), kept


def _keep_one_scale(quantization: Any) -> None:
    """Gives every channel the first one's scale, since a list of scales says much about the weights."""
    if quantization is not None:
        quantization.min = quantization.max = None
        if quantization.scale is not None:
            quantization.scale = [quantization.scale[0] for _ in quantization.scale]


def _shareable_data(tensor: Any, data: Any, weights: str) -> tuple[np.ndarray | None, bool]:
    """Returns a constant's bytes, or None to make it an input, and whether they are the model's weights."""
    dtype = as_tensor("", tensor).dtype
    is_small = np.prod(() if tensor.shape is None else tensor.shape) <= limits.SHARED_ELEMENTS
    is_quantized = tensor.quantization is not None and tensor.quantization.scale is not None
    is_parameter = dtype in _WIDE_INTEGERS and not is_quantized
    if is_small and (is_parameter or weights == "kept"):
        return data, not is_parameter
    if weights == "inputs" and dtype.startswith("float"):
        return None, False
    # NumPy has no type for strings, `int4` or `bfloat16`.
    one = np.ones(
        1, dtype if dtype in np.sctypeDict and dtype not in ("string", "bfloat16", "int4") else "uint8"
    )
    return np.resize(one.view(np.uint8), len(data)), False
