"""Draws inputs for a module of which only the text is known."""

from tfviz.checks.inputs.domains import domains_of
from tfviz.checks.inputs.sampling import sample
from tfviz.checks.subjects import FunctionUnderTest
from tfviz.ir import parse
from tfviz.record.tensor import Tensor
from tfviz.targets.runners.model import Arrays, NotRun, entry_of


def seeded_inputs(text: str, seed: int) -> Arrays:
    """Returns an array for each argument of the entry function of `text`, a module in any dialect.

    Indices lie within their tables, and floats that feed a root or a logarithm are positive.
    Raises `NotRun` if an argument is not a tensor of numbers.
    """
    inputs = []
    for at, argument in enumerate(entry_of(parse(text)).arguments):
        type = argument.tensor and (argument.tensor.value_type or argument.tensor).stored
        if type is None or type.dtype is None or type.dtype == "string":
            raise NotRun(f"No input can be drawn for an argument of type {argument.type}.")
        inputs.append(Tensor(str(at), type.shape, type.dtype))
    return list(sample(inputs, domains_of(FunctionUnderTest("", text, tuple(inputs), ())), seed).values())
