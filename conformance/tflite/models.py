"""Makes a case into `.tflite` files, with TFLite's own converter."""

import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.tools import flatbuffer_utils

from conformance.cases import F32, Input

FLOAT = "float"
NUMBER_FORMATS = (FLOAT, "int8", "uint8", "int16")
_CALIBRATION_SAMPLES = 16
_OPS = tf.lite.OpsSet


class ModelCase:
    """A function or a Keras model that converts to the `tfl` op `about`. A shape stands for a float input."""

    def __init__(
        self,
        about: str,
        form: str,
        function: Callable[..., Any],
        *inputs: Input | tuple[int, ...],
        formats: tuple[str, ...] = NUMBER_FORMATS,
    ) -> None:
        self.formats = formats
        self._has_float_ends = about in ("quantize", "dequantize")
        self.about, self.form, self.function = f"tfl.{about}", form, function
        self.inputs = [each if isinstance(each, Input) else Input(each) for each in inputs]

    def __repr__(self) -> str:
        return f"{self.about} {self.form}".strip()

    def converted(self, number_format: str) -> bytes | None:
        """Returns the file, or None where TFLite has no such op in `number_format`."""
        has_floats = any(each.dtype == F32 for each in self.inputs)
        if number_format not in (self.formats if has_floats else (FLOAT,)):
            return None
        try:
            content = bytes(self._converter(number_format).convert())
        except Exception:
            # The converter and its quantizer raise several unrelated types.
            return None
        if number_format == FLOAT:
            return content
        model = flatbuffer_utils.read_model_from_bytearray(content)
        tensors = [tensor for graph in model.subgraphs for tensor in graph.tensors]
        results = (
            graph.tensors[at] for graph in model.subgraphs for op in graph.operators for at in op.outputs
        )
        if not self._has_float_ends and any(tensor.type == schema.TensorType.FLOAT32 for tensor in results):
            return None
        return _unsigned(model, tensors) if number_format == "uint8" else content

    def _converter(self, number_format: str) -> Any:
        specs = [tf.TensorSpec(x.shape, x.dtype, f"x{at}") for at, x in enumerate(self.inputs)]
        if isinstance(self.function, tf_keras.Model):
            # The converter fuses a layer only where it saves the model itself.
            converter = tf.lite.TFLiteConverter.from_keras_model(self.function)
        else:
            traced = tf.function(self.function, autograph=False).get_concrete_function(*specs)
            converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], tf.Module())
        if number_format != FLOAT:
            random = np.random.default_rng(zlib.crc32(repr(self).encode()))
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: (
                {spec.name: x.draw("ordinary", random) for spec, x in zip(specs, self.inputs, strict=True)}
                for _ in range(_CALIBRATION_SAMPLES)
            )
            is_wide = number_format == "int16"
            wide = _OPS.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
            converter.target_spec.supported_ops = [wide if is_wide else _OPS.TFLITE_BUILTINS_INT8]
            if not self._has_float_ends:
                converter.inference_input_type = converter.inference_output_type = getattr(
                    tf, "int16" if is_wide else "int8"
                )
            converter._experimental_disable_per_channel = number_format == "uint8"
        return converter


def _unsigned(model: Any, tensors: list[Any]) -> bytes:
    """Returns an int8 model in uint8, as converters wrote it until 2019: the same values, shifted by 128."""
    shifted = set()
    for tensor in tensors:
        if tensor.type == schema.TensorType.INT8 and tensor.quantization.scale is not None:
            tensor.type = schema.TensorType.UINT8
            tensor.quantization.zeroPoint = [point + 128 for point in tensor.quantization.zeroPoint]
            shifted.add(tensor.buffer)
    for buffer in (model.buffers[at] for at in shifted):
        buffer.data = None if buffer.data is None else np.asarray(buffer.data) ^ 0x80
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))
