"""Reads a `.tflite` file with the schema of TensorFlow 2.18, and refuses what that schema cannot hold."""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from tfviz import files
from tfviz.engine import pass_runner
from tfviz.errors import InputError
from tfviz.sources.tflite.schema import DTYPES, code_of, is_quantized, kind_of, operators_of, text_of

DAMAGE = (struct.error, AttributeError, LookupError, OverflowError, TypeError, ValueError)
"""What the schema's classes raise on a file that is cut short or overwritten."""

_NEWER_TYPES = {19: "int2", 20: "uint4", 21: "float8 (e4m3)", 22: "float8 (e5m2)"}
_NEWER_SCALES = {2: "blockwise scales", 3: "scales along several axes"}
_EXTERNAL_BUFFERS = 4 + 2 * 9
_VELA_OP = "ethos-u"
_REQUANTIZE = "Quantize the model again to int8, with one scale for each tensor or each channel."


def damaged(name: str) -> InputError:
    return InputError(f"{name} is damaged or cut short. Copy it again, or convert the model again.")


def read_model(file: Path, name: str = "") -> Any:
    """Returns the model in `file` as objects with the fields of the schema. Messages call it `name`."""
    content, name = files.read_bytes(file), name or file.name
    try:
        root = pass_runner.tflite_schema().Model.GetRootAs(content, 0)
        model = pass_runner.tflite_schema().ModelT.InitFromObj(root)
        external = root._tab.Offset(_EXTERNAL_BUFFERS)
        refusal = _refusal(model, bool(external and root._tab.VectorLen(external)))
        _take_trailing_data(model, content)
    except DAMAGE:
        raise damaged(name) from None
    if refusal:
        raise InputError(f"{name} {refusal}")
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors or ()):
        # Converters of 2019 gave a bias the axis of its kernel, and today's interpreter refuses that.
        if is_quantized(tensor) and tensor.shape is not None and len(tensor.shape) == 1:
            tensor.quantization.quantizedDimension = 0
    return model


def _take_trailing_data(model: Any, content: bytes) -> None:
    """Moves data from behind the flatbuffer into its tables. As arrays, they are written in one piece."""
    for buffer in model.buffers or ():
        # An offset of 1 is a placeholder.
        if buffer.offset > 1:
            buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
        buffer.offset = buffer.size = 0
    for op in operators_of(model):
        if (offset := op.largeCustomOptionsOffset) > 1:
            op.customOptions = np.frombuffer(content, np.uint8, op.largeCustomOptionsSize, offset)
        op.largeCustomOptionsOffset = op.largeCustomOptionsSize = 0


def _refusal(model: Any, has_external_buffers: bool) -> str:
    """Returns why the model cannot be lowered, as the rest of a sentence that starts with its name, or ""."""
    unread = "which TensorFlow 2.18's schema cannot hold"
    if has_external_buffers:
        return f"keeps its weights in external buffers, {unread}. Write it again with the weights inside."
    for op in operators_of(model):
        if not (kind := kind_of(model, op)):
            return f"has the built-in op {code_of(model, op)}, {unread}. Write the model with other ops."
        if kind == "custom" and text_of(model.operatorCodes[op.opcodeIndex].customCode) == _VELA_OP:
            return (
                f"has been compiled by Vela already: its `{_VELA_OP}` op holds commands for the NPU, and no "
                "layers. Give the .tflite file that Vela was given."
            )
    for tensor in (tensor for graph in model.subgraphs for tensor in graph.tensors or ()):
        feature = _NEWER_SCALES.get(tensor.quantization.detailsType if tensor.quantization else 0)
        if tensor.type >= len(DTYPES):
            feature = f"the type {_NEWER_TYPES.get(tensor.type, f'with the number {tensor.type}')}"
        if feature:
            return f"has {feature} in the tensor `{text_of(tensor.name)}`, {unread}. {_REQUANTIZE}"
    return ""
