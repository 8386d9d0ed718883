"""TFLite's interpreter. It runs the file that a `tfl` module was imported from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tfviz.engine import versions
from tfviz.ir import parse
from tfviz.targets.formats import tflite_files
from tfviz.targets.runners.model import (
    Arrays,
    Invocation,
    NotRun,
    Refused,
    Runner,
    entry_of,
    one_by_one,
    worker_result,
)

NAME = "tflite"


@dataclass(frozen=True)
class Interpreted:
    """The results of each call of a file, or why the interpreter does not take that file."""

    results: list[Arrays]
    refusal: str = ""


def interpreter(file: Path, is_optimized: bool) -> Runner:
    """Returns the runner of `file`, with TFLite's optimized kernels or with its reference kernels."""
    return _runner(NAME, is_optimized, partial(_execute, file))


def _runner(
    name: str, is_optimized: bool, execute: Callable[[bool, Invocation, Path | None], list[Arrays]]
) -> Runner:
    kernels = "optimized" if is_optimized else "reference"
    return Runner(
        name,
        lambda: f"TFLite's interpreter (TensorFlow {versions.installed('tensorflow')}, {kernels} kernels)",
        partial(one_by_one, partial(execute, is_optimized)),
        partial(versions.of, "tensorflow"),
        clamps_infinities=True,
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


def _execute_converted(is_optimized: bool, invocation: Invocation, folder: Path | None) -> list[Arrays]:
    """Runs the file behind a converted module. Results that were added to the module are read by name."""
    file, entry = tflite_files.file_of(invocation.text, folder), entry_of(parse(invocation.text))
    if file is None:
        raise NotRun("Only the converter's last module, with its weights, is a file that TFLite can run.")
    results = entry.terminator.operands
    names = [dict(enumerate(x.producer.origins if x.producer else ())).get(x.position, "") for x in results]
    found: Interpreted = worker_result(
        "TFLite's interpreter",
        "tfviz.sources.tflite.interpreting:interpret_afresh",
        *(file, invocation.calls, names, is_optimized, tflite_files.is_stateless(invocation.text)),
        returns=Interpreted,
    )
    if found.refusal:
        raise Refused(found.refusal)
    return found.results


OPTIMIZED_KERNELS = _runner(NAME, True, _execute_converted)
REFERENCE_KERNELS = _runner("reference-kernels", False, _execute_converted)
