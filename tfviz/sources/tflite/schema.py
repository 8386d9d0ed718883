"""Small readers and writers of the objects that TFLite's schema makes of a model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from tfviz.engine import pass_runner
from tfviz.record.tensor import Tensor

ABSENT = -1
"""The index of an optional operand that is left out, and the size of an open axis."""
DTYPES = (
    *("float32", "float16", "int32", "uint8", "int64", "string", "bool", "int16", "complex64", "int8"),
    *("float64", "complex128", "uint64", "resource", "variant", "uint32", "uint16", "int4", "bfloat16"),
)
"""The dtypes in the order of their numbers in the schema."""
SUBGRAPHS = {
    "while": ("condSubgraphIndex", "bodySubgraphIndex"),
    "if": ("thenSubgraphIndex", "elseSubgraphIndex"),
}
"""The options that name the subgraphs of a loop and of a branch."""
_LARGEST_OLD_CODE = 127


def made(table: str, **fields: Any) -> Any:
    """Returns a new object of the schema's `table`, such as "Buffer"."""
    new = getattr(pass_runner.tflite_schema(), f"{table}T")()
    vars(new).update(fields)
    return new


@cache
def members(enum: str) -> dict[int, str]:
    """Maps each number of one of the schema's enums to its name."""
    listed = vars(getattr(pass_runner.tflite_schema(), enum))
    return {number: name for name, number in listed.items() if name.isupper()}


def code_of(model: Any, operator: Any) -> int:
    """Returns the operator's built-in code. An old file has it in a field of 8 bits."""
    entry = model.operatorCodes[operator.opcodeIndex]
    return int(max(entry.builtinCode, entry.deprecatedBuiltinCode))


def kind_of(model: Any, operator: Any) -> str:
    """Returns the name of the operator's built-in code, such as `conv_2d` or `custom`, or "" if unknown."""
    return members("BuiltinOperator").get(code_of(model, operator), "").lower()


def operators_of(model: Any) -> list[Any]:
    return [operator for graph in model.subgraphs for operator in graph.operators or ()]


def subgraphs_of(model: Any, operator: Any) -> list[int]:
    """Returns the indices of the subgraphs of a loop or a branch. Any other operator has none."""
    return [getattr(operator.builtinOptions, key) for key in SUBGRAPHS.get(kind_of(model, operator), ())]


def empty(graph: Any) -> None:
    """Empties a subgraph that is not needed. Removing it would change the indices of the others."""
    graph.operators = graph.inputs = graph.outputs = graph.tensors = []


def new_operator(model: Any, kind: str, inputs: Sequence[int], outputs: Sequence[int], name: str = "") -> Any:
    """Returns an operator with no options, and adds its code to `model`. A custom one needs a `name`."""
    code = getattr(pass_runner.tflite_schema().BuiltinOperator, kind.upper())
    old_code = min(code, _LARGEST_OLD_CODE)
    model.operatorCodes.append(
        made("OperatorCode", builtinCode=code, deprecatedBuiltinCode=old_code, customCode=name or None)
    )
    return made("Operator", opcodeIndex=len(model.operatorCodes) - 1, inputs=list(inputs), outputs=outputs)


def present(indices: Any) -> list[int]:
    return [] if indices is None else [int(index) for index in indices if index != ABSENT]


def text_of(name: bytes | str | None) -> str:
    return name.decode(errors="replace") if isinstance(name, bytes) else name or ""


def as_tensor(name: str, tensor: Any) -> Tensor:
    sizes = next(
        (shape for shape in (tensor.shapeSignature, tensor.shape) if shape is not None and len(shape)), ()
    )
    plain = Tensor(name, tuple(None if size < 0 else int(size) for size in sizes), DTYPES[tensor.type])
    if not is_quantized(tensor) or len(tensor.quantization.scale) > 1 or "int" not in plain.dtype:
        return plain
    scale, zero_point = scale_of(tensor)
    return replace(plain, scale=scale, zero_point=zero_point) if scale else plain


def scale_of(tensor: Any) -> tuple[float, int]:
    """Returns the first scale of a quantized tensor, and its zero point."""
    own = tensor.quantization
    return float(own.scale[0]), 0 if own.zeroPoint is None or not len(own.zeroPoint) else int(
        own.zeroPoint[0]
    )


def is_quantized(tensor: Any) -> bool:
    scales = tensor.quantization and tensor.quantization.scale
    return scales is not None and len(scales) > 0


def data_of(model: Any, tensor: Any) -> np.ndarray | None:
    """Returns the bytes of a constant, or None for any other tensor."""
    data = model.buffers[tensor.buffer].data
    return None if data is None or not len(data) else np.asarray(data, np.uint8)


def set_values(model: Any, tensor: Any, values: np.ndarray) -> None:
    """Makes `tensor` a constant, with a buffer of its own."""
    tensor.buffer, tensor.sparsity = len(model.buffers), None
    model.buffers.append(made("Buffer", data=np.frombuffer(values.tobytes(), np.uint8)))


def widen_int4(model: Any) -> int:
    """Stores each `int4` weight as `int8`. A byte holds two, the first in its low half. Returns how many."""
    tensors = (tensor for graph in model.subgraphs for tensor in graph.tensors or ())
    packed = [(tensor, data_of(model, tensor)) for tensor in tensors if DTYPES[tensor.type] == "int4"]
    for tensor, data in packed:
        tensor.type = DTYPES.index("int8")
        if data is not None:
            halves = np.stack([data << 4, data], -1).view(np.int8) >> 4
            set_values(model, tensor, halves.reshape(-1)[: np.prod(tensor.shape, dtype=int)])
    return len(packed)
