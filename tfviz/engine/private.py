"""Wraps the private TensorFlow names that need all of TensorFlow. `pass_runner` has the others."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph
from tensorflow.python import pywrap_mlir
from tensorflow.python.eager import context, execute
from tensorflow.python.ops.resource_variable_ops import UninitializedVariable
from tensorflow.python.saved_model.nested_structure_coder import decode_proto as decode_structure
from tensorflow.python.util.tf_export import get_symbol_from_name

__all__ = ["SavedModel", "TrackableObjectGraph", "UninitializedVariable", "decode_structure"]


def call_module(artifact: bytes, arguments: Sequence[Any], dtypes: list[Any], shapes: list[Any]) -> list[Any]:
    from tensorflow.compiler.tf2xla.python import xla

    checks = [xla.call_module_disable_check_platform()]
    return xla.call_module(
        arguments,
        version=9,
        module=artifact,
        Tout=dtypes,
        Sout=shapes,
        platforms=["CPU"],
        disabled_checks=checks,
    )


def import_graph_def(graph_def: bytes, inputs: str, dtypes: str, shapes: str, outputs: str) -> str:
    """Imports a GraphDef as MLIR. The lists are spelled as for `tf-mlir-translate`.

    The public function is avoided because it turns the whole graph into text.
    """
    return pywrap_mlir.ImportGraphDef(graph_def, "", True, inputs, dtypes, shapes, outputs)


def import_saved_model(folder: str, signature: str, tag: str) -> str:
    return pywrap_mlir.experimental_convert_saved_model_v1_to_mlir_lite(folder, signature, tag, True, True)


def import_tflite(file: Path) -> str:
    """Returns a `.tflite` file as `tfl` IR without weights or locations, or "" if it cannot be read."""
    from tensorflow.compiler.mlir.lite.python import wrap_converter

    return wrap_converter.wrapped_flat_buffer_file_to_mlir(str(file), True)


def run_kernel(name: str, operands: Sequence[Any], attributes: dict[str, Any], results: int) -> list[Any]:
    flat = tuple(item for pair in attributes.items() for item in pair)
    return execute.execute(name.encode(), results, operands, flat, context.context()) or []


def is_dispatched(name: str) -> bool:
    """Whether the function `tf.NAME` is one that tf-keras could have wrapped as a layer."""
    return hasattr(get_symbol_from_name(name), "_tf_fallback_dispatchers")
