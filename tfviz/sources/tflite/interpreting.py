"""Runs a model on TFLite's interpreter."""

import warnings
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from tfviz.engine import pass_runner
from tfviz.sources.tflite.reading import read_model
from tfviz.sources.tflite.resetting import reset_states
from tfviz.sources.tflite.schema import DTYPES, kind_of, operators_of, present, text_of, widen_int4
from tfviz.targets.runners.tflite import Interpreted

INTERPRETER_ERRORS = (RuntimeError, ValueError)


def interpret(
    file: Path, calls: list[list[np.ndarray]], inner: list[str], is_optimized: bool
) -> list[list[np.ndarray]] | str:
    """Makes the calls in turn, so that each sees the state that the one before it left.

    Returns for each the outputs and then the tensors that `inner` names, or the reason why it cannot run.
    """
    model = read_model(file)
    graph, results = model.subgraphs[0], []
    wanted = _outputs_and(graph, inner)
    # TensorFlow 2.18's kernel gives wrong values for such weights. In 8 bits they are the same numbers.
    is_changed = _has_hybrid_int4(model) and widen_int4(model)
    try:
        interpreter = started(model, is_optimized, None if is_changed else file)
        for inputs in calls:
            for place, array in zip(graph.inputs if inputs else (), inputs, strict=True):
                interpreter.set_tensor(int(place), array)
            interpreter.invoke()
            results.append(values_of(interpreter, wanted))
    except INTERPRETER_ERRORS as error:
        return reason_of(error)
    return results


def interpret_afresh(
    file: Path, calls: list[list[np.ndarray]], results: list[str], is_optimized: bool, is_stateless: bool
) -> Interpreted | str:
    """Makes each call as if it were the first. `results` names the tensors to give, the outputs first.

    With `is_stateless`, the model gets the ops that clear its state, as the written file does.
    """
    model = read_model(file)
    is_changed = is_stateless and reset_states(model)
    graph = model.subgraphs[0]
    wanted = _outputs_and(graph, results[len(graph.outputs) :])
    found, shapes = [], None
    for inputs in calls:
        try:
            if shapes != (shapes := [array.shape for array in inputs]):
                keeps_all = len(wanted) > len(graph.outputs)
                interpreter = started(model, is_optimized, None if is_changed else file, shapes, keeps_all)
            # A repair may have narrowed an input.
            dtypes = (DTYPES[graph.tensors[at].type] for at in present(graph.inputs))
            invoke(interpreter, present(graph.inputs), list(map(np.asarray, inputs, dtypes)))
        except INTERPRETER_ERRORS as error:
            return Interpreted([], reason_of(error))
        found.append(values_of(interpreter, wanted))
    return Interpreted(found)


def _outputs_and(graph: Any, names: Sequence[str]) -> list[int]:
    """Returns the places of the graph's outputs, and then those of the tensors with these names."""
    places = {text_of(tensor.name): at for at, tensor in enumerate(graph.tensors)}
    return [*graph.outputs, *(places[name] for name in names)]


def invoke(interpreter: Any, places: Sequence[int], inputs: Sequence[np.ndarray]) -> None:
    """Calls the model with `inputs` in the tensors at `places`, and without the state of earlier calls."""
    interpreter.reset_all_variables()
    for place, array in zip(places, inputs, strict=True):
        interpreter.set_tensor(place, array)
    interpreter.invoke()


def values_of(interpreter: Any, places: Sequence[int]) -> list[np.ndarray]:
    """Returns the tensors at `places`. The interpreter refuses to give an empty one, so that is made here."""
    details = cache(lambda: {own["index"]: own for own in interpreter.get_tensor_details()})

    def value(place: int) -> np.ndarray:
        try:
            return np.asarray(interpreter.get_tensor(place))
        except ValueError:
            if place not in details() or 0 not in details()[place]["shape"]:
                raise
            return np.empty(details()[place]["shape"], details()[place]["dtype"])

    return [value(int(place)) for place in places]


def _has_hybrid_int4(model: Any) -> bool:
    """Whether a `fully_connected` multiplies floats by `int4` weights."""
    return any(
        [DTYPES[graph.tensors[at].type] for at in op.inputs[:2]] == ["float32", "int4"]
        for graph in model.subgraphs
        for op in graph.operators or ()
        if kind_of(model, op) == "fully_connected"
    )


def started(
    model: Any,
    is_optimized: bool,
    file: Path | None = None,
    shapes: Sequence[Sequence[int]] = (),
    keeps_all: bool = True,
) -> Any:
    """Returns an interpreter of `model`. It reads `file`, if that has the model.

    `shapes` are those of the inputs, where the model leaves them open. With `keeps_all`, every tensor can be
    read after a call.
    """
    import tensorflow as tf

    # A custom op may be any of TensorFlow's, such as one that writes a file.
    if any(kind_of(model, op) == "custom" for op in operators_of(model)):
        raise ValueError("the file has a custom op, and tfviz runs none.")
    kinds = tf.lite.experimental.OpResolverType
    kernels = kinds.BUILTIN_WITHOUT_DEFAULT_DELEGATES if is_optimized else kinds.BUILTIN_REF
    source = {"model_path": str(file)} if file else {"model_content": pass_runner.write_tflite(model)}
    with warnings.catch_warnings(action="ignore"):
        interpreter = tf.lite.Interpreter(
            **source, experimental_op_resolver_type=kernels, experimental_preserve_all_tensors=keeps_all
        )
    for place, shape in zip(present(model.subgraphs[0].inputs), shapes, strict=False):
        interpreter.resize_tensor_input(place, shape)
    interpreter.allocate_tensors()
    return interpreter


def reason_of(error: Exception) -> str:
    return f"TFLite's interpreter cannot run the model: {' '.join(str(error).split())[:300]}"
