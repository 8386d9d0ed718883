"""Wraps the private TensorFlow names that need all of TensorFlow. `pass_runner` has the others."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph
from tensorflow.python import pywrap_mlir
from tensorflow.python.eager import context, execute
from tensorflow.python.framework import dtypes
from tensorflow.python.ops.resource_variable_ops import UninitializedVariable
from tensorflow.python.saved_model.nested_structure_coder import decode_proto as decode_structure
from tensorflow.python.util.tf_export import get_symbol_from_name

__all__ = ["SavedModel", "TrackableObjectGraph", "UninitializedVariable", "decode_structure"]


def call_module(artifact: bytes, arguments: Sequence[Any], types: list[Any], shapes: list[Any]) -> list[Any]:
    from tensorflow.compiler.tf2xla.python import xla

    checks = [xla.call_module_disable_check_platform()]
    return xla.call_module(
        arguments,
        version=9,
        module=artifact,
        Tout=types,
        Sout=shapes,
        platforms=["CPU"],
        disabled_checks=checks,
    )


def import_graph_def(graph_def: bytes, inputs: str, types: str, shapes: str, outputs: str) -> str:
    """Imports a GraphDef as MLIR. The lists are spelled as for `tf-mlir-translate`.

    The public function is avoided because it turns the whole graph into text.
    """
    return pywrap_mlir.ImportGraphDef(graph_def, "", True, inputs, types, shapes, outputs)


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


def convert_to_tflite(
    graph_def: bytes, inputs: Mapping[str, Sequence[int | None] | None], outputs: Sequence[str], **flags: Any
) -> bytes | str:
    """Runs TFLite's converter, which leaves the ops that it cannot lower. Returns the file, or the error.

    `tf.lite.TFLiteConverter` is avoided because it runs Grappler first, whose work no dump shows.
    """
    from tensorflow.lite.python import convert

    model = convert.build_model_flags()
    for name, shape in inputs.items():
        array = model.input_arrays.add(name=name)
        array.shape.unknown_rank = shape is None
        array.shape.dims.extend(-1 if size is None else size for size in shape or ())
    model.output_arrays.extend(outputs)
    kinds = {convert.OpsSet.TFLITE_BUILTINS, convert.OpsSet.SELECT_TF_OPS}
    conversion = convert.build_conversion_flags(
        allow_custom_ops=True, target_ops=kinds, allow_all_select_tf_ops=True, **flags
    )
    try:
        return bytes(convert.convert(model, conversion, graph_def))
    except convert.ConverterError as error:
        return str(error)


def with_tflite_intermediates(content: bytes) -> bytes:
    """Returns a `.tflite` file with tensors for the values inside its fused LSTMs, which need ranges too."""
    from tensorflow.lite.python.optimize import calibrator

    return bytes(calibrator.add_intermediate_tensors(content))


def calibrate_tflite(content: bytes, calls: Callable[[], Iterable[list[Any]]]) -> bytes:
    """Returns `content`, a float `.tflite` file with intermediates, with each tensor's range in `calls`."""
    from tensorflow.lite.python.optimize import calibrator

    return bytes(calibrator.Calibrator(content).calibrate(calls))


def quantize_to_int8(calibrated: bytes, kept: Sequence[str]) -> bytes:
    """Quantizes a calibrated file, with its inputs and outputs, but not the ops whose results are `kept`."""
    from tensorflow.lite.python import convert

    ends = {"input_data_type": dtypes.int8, "output_data_type": dtypes.int8}
    return bytes(convert.mlir_quantize(calibrated, denylisted_nodes=list(kept), **ends))


def quantize_to_int16(calibrated: bytes) -> bytes:
    """Gives a calibrated file 16-bit values and 8-bit weights, between float inputs and outputs."""
    from tensorflow.lite.python.optimize import calibrator

    # For int16 the converter takes this older quantizer. Given no samples, it keeps the file's ranges.
    arguments = dtypes.float32, dtypes.float32, True, dtypes.int16, dtypes.int64
    return bytes(calibrator.Calibrator(calibrated).calibrate_and_quantize(lambda: (), *arguments))
