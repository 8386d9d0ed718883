"""TFLite's interpreter. It runs the file that a `tfl` module was imported from."""

from functools import partial
from pathlib import Path

from tfviz.engine import versions
from tfviz.targets.runners.model import Arrays, Invocation, Runner, one_by_one, worker_result

NAME = "tflite"


def interpreter(file: Path, is_optimized: bool) -> Runner:
    """Returns the runner of `file`, with TFLite's optimized kernels or with its reference kernels."""
    kernels = "optimized" if is_optimized else "reference"
    return Runner(
        NAME,
        lambda: f"TFLite's interpreter (TensorFlow {versions.installed('tensorflow')}, {kernels} kernels)",
        partial(one_by_one, partial(_execute, file, is_optimized)),
        partial(versions.of, "tensorflow"),
    )


def _execute(file: Path, is_optimized: bool, invocation: Invocation, _: Path | None) -> list[Arrays]:
    """Makes the calls in turn on one interpreter, which keeps the model's state between them."""
    results: list[Arrays] = worker_result(
        "TFLite's interpreter",
        "tfviz.sources.tflite.interpreting:interpret",
        *(file, invocation.calls, invocation.inner_names, is_optimized),
        returns=list[Arrays],
    )
    return results
