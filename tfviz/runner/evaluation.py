"""Runs the module that `write` gives, on the user's own inputs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tfviz.bisection import runner_for
from tfviz.checks import given_inputs, runnable_text
from tfviz.checks.inputs.given import has_floats_for_levels
from tfviz.errors import InputError, TfvizError
from tfviz.record.model import Record
from tfviz.record.quantized import dequantized
from tfviz.record.tensor import Tensor
from tfviz.record.verdict import final_module
from tfviz.sources.program import Domain
from tfviz.targets import TARGETS
from tfviz.targets.runners.model import NotRun


def require_in_range(inputs: object, declared: Sequence[Tensor], domains: Mapping[str, Domain]) -> None:
    """Refuses an integer input outside its documented range, for which a module may give wrong values."""
    whole = {tensor.name for tensor in declared if "int" in tensor.dtype and tensor.scale is None}
    ranges = {name: own.range for name, own in domains.items() if own.range and name in whole}
    given = given_inputs(inputs, declared) if ranges else {}
    for name, (least, most) in ranges.items():
        if name in given and ((given[name] < least) | (given[name] > most)).any():
            raise InputError(
                f"Input {name!r} is out of the model's range. Pass values from {least} to {most}."
            )


def evaluate(record: Record, folder: Path, inputs: object) -> dict[str, np.ndarray]:
    """Returns the outputs, by name, of the last module of `record`, whose weights are in `folder`."""
    given = given_inputs(inputs, record.inputs)
    if missing := [str(tensor) for tensor in record.inputs if tensor.name not in given]:
        raise InputError(f"`evaluate` needs every input. Add {', '.join(missing)}.")
    last = record.steps[-1]
    try:
        if last.outcome == "failed":
            raise NotRun(f"{last.name} failed. See the findings.")
        if last.is_appended:
            runner = runner_for(text := final_module(record))
        else:
            text, runner = runnable_text(record), TARGETS[record.target].runner
        # A module of the `llvm` dialect has only pointers, so its runner must be told the types.
        like = [np.zeros((0,) * len(tensor.shape or ()), tensor.dtype) for tensor in record.outputs]
        arrays = runner.run(text, [given[tensor.name] for tensor in record.inputs], folder, like)
    except NotRun as reason:
        raise TfvizError(f"The module cannot be evaluated. {reason}") from None
    if len(arrays) != len(record.outputs):
        return {f"output_{at}": array for at, array in enumerate(arrays)}
    # TOSA gives the bits of an unsigned output as signless ones.
    outputs = {
        tensor: array.view(tensor.dtype) if _is_signless_twin(array, tensor.dtype) else array
        for tensor, array in zip(record.outputs, arrays, strict=True)
    }
    gives_floats = has_floats_for_levels(inputs, record.inputs)
    # `keep_float` may have left an input as a float.
    gives_floats |= "quantize" in record.arguments and any(
        array.dtype.kind == "f" for array in given.values()
    )
    return {
        tensor.name: dequantized(array, tensor) if gives_floats else array
        for tensor, array in outputs.items()
    }


def _is_signless_twin(array: np.ndarray, dtype: str) -> bool:
    return dtype == f"u{array.dtype.name}"
