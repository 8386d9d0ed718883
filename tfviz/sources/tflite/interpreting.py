"""Runs a model on TFLite's interpreter."""

import warnings
from pathlib import Path

import numpy as np

from tfviz.engine import pass_runner


def interpret(
    file: Path, inputs: list[np.ndarray], inner: list[str], is_optimized: bool
) -> list[np.ndarray] | str:
    """Returns the outputs and then the tensors that `inner` names, or the reason why the file cannot run."""
    import tensorflow as tf

    model = pass_runner.read_tflite(file.read_bytes())
    # A custom op may be any of TensorFlow's, such as one that writes a file.
    used = {op.opcodeIndex for graph in model.subgraphs for op in graph.operators or ()}
    if any(model.operatorCodes[at].customCode for at in used):
        return "The file has a custom op, and tfviz runs none."
    kinds = tf.lite.experimental.OpResolverType
    kernels = kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES if is_optimized else kinds.BUILTIN_REF
    try:
        with warnings.catch_warnings(action="ignore"):
            interpreter = tf.lite.Interpreter(
                str(file), experimental_op_resolver_type=kernels, experimental_preserve_all_tensors=True
            )
        interpreter.allocate_tensors()
        for place, array in zip(model.subgraphs[0].inputs if inputs else (), inputs, strict=True):
            interpreter.set_tensor(int(place), array)
        interpreter.invoke()
        places = {tensor.name.decode(): at for at, tensor in enumerate(model.subgraphs[0].tensors)}
        outputs = [interpreter.get_tensor(int(place)) for place in model.subgraphs[0].outputs]
        return outputs + [interpreter.get_tensor(places[name]) for name in inner]
    except (RuntimeError, ValueError) as error:
        return f"TFLite's interpreter stopped: {' '.join(str(error).split())[:300]}"
