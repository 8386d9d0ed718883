"""Changes a `.tflite` file on behalf of repairs, since Arm's converter reads nothing else."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tfviz.engine import pass_runner
from tfviz.sources.program import FileEdit
from tfviz.sources.tflite.folding import fold_sizes
from tfviz.sources.tflite.importing import imported
from tfviz.sources.tflite.interpreting import INTERPRETER_ERRORS, reason_of, started
from tfviz.sources.tflite.reading import read_model
from tfviz.sources.tflite.schema import (
    DTYPES,
    data_of,
    is_quantized,
    kind_of,
    made,
    new_operator,
    operators_of,
    present,
    set_values,
    widen_int4,
)

_INT32, _INT64 = DTYPES.index("int32"), DTYPES.index("int64")
_TYPE_OPTIONS = ("outputType", "outType", "inDataType", "outDataType", "idxOutType")


def edit_file(file: Path, edit: FileEdit, edited: Path) -> tuple[str, int] | str:
    """Writes `file` with `edit` to `edited`.

    Returns the new model in the `tfl` dialect and the number of ops that changed, or else the obstacle.
    """
    model = read_model(file)
    try:
        count = _EDITS[edit](model)
    except INTERPRETER_ERRORS as error:
        return reason_of(error)
    if not count:
        return "", 0
    edited.write_bytes(pass_runner.write_tflite(model))
    return imported(model, edited, file.name)[0], count


def _densify(model: Any) -> int:
    """Stores each sparse weight in full. TFLite's own `densify` kernel unpacks it."""
    count = 0
    for graph in model.subgraphs:
        sparse = [tensor for tensor in graph.tensors or () if tensor.sparsity]
        for tensor, values in zip(sparse, _unpacked(model, sparse) if sparse else (), strict=True):
            set_values(model, tensor, values)
            count += 1
        for op in [op for op in graph.operators or () if kind_of(model, op) == "densify"]:
            graph.tensors[op.outputs[0]].buffer = graph.tensors[op.inputs[0]].buffer
            graph.operators.remove(op)
    return count


def _unpacked(model: Any, sparse: list[Any]) -> list[np.ndarray]:
    alone, places = copy.copy(model), range(len(sparse), 2 * len(sparse))
    alone.operatorCodes = []
    dense = [made("Tensor", shape=tensor.shape, type=tensor.type) for tensor in sparse]
    ops = [new_operator(alone, "densify", [at], [place]) for at, place in enumerate(places)]
    alone.subgraphs = [
        made("SubGraph", tensors=sparse + dense, inputs=[], outputs=list(places), operators=ops)
    ]
    interpreter = started(alone, False)
    interpreter.invoke()
    return [interpreter.get_tensor(place) for place in places]


def _narrow(model: Any) -> int:
    """Makes every `int64` an `int32`, but for the quantized biases of 16-bit models."""
    count, limits = 0, np.iinfo(np.int32)
    for graph in model.subgraphs:
        tensors = enumerate(graph.tensors or ())
        wide = {at: tensor for at, tensor in tensors if tensor.type == _INT64 and not is_quantized(tensor)}
        for tensor in wide.values():
            tensor.type = _INT32
            if (data := data_of(model, tensor)) is not None:
                set_values(
                    model, tensor, np.clip(data.view(np.int64), limits.min, limits.max).astype(np.int32)
                )
        count += sum(
            bool(wide.keys() & {*present(op.inputs), *present(op.outputs)}) for op in graph.operators or ()
        )
    for options in filter(None, (op.builtinOptions for op in operators_of(model))):
        vars(options).update((key, _INT32) for key in _TYPE_OPTIONS if getattr(options, key, None) == _INT64)
    return count


_EDITS: dict[FileEdit, Callable[[Any], int]] = {
    "dense": _densify,
    "int8": widen_int4,
    "sizes": fold_sizes,
    "int32": _narrow,
}
