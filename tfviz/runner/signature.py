"""The inputs and outputs of the module that a run ends with."""

from collections.abc import Sequence
from dataclasses import replace

from tfviz.ir import Value, parse
from tfviz.record.model import StepRecord
from tfviz.record.tensor import Tensor
from tfviz.sources import Program
from tfviz.sources.preparing.variables import written

Tensors = tuple[Tensor, ...]


def signature(program: Program, steps: Sequence[StepRecord], is_converted: bool) -> tuple[Tensors, Tensors]:
    """Returns the inputs and outputs after the `steps`.

    Repairs change types, and give each variable that the model writes a result. A converter infers shapes.
    """
    if is_converted:
        last = next(step for step in reversed(steps) if not step.is_appended)
        converted = parse(last.ir).entry
        assert converted is not None
        inputs = tuple(map(typed_as, program.inputs, converted.arguments))
        return inputs, tuple(map(typed_as, program.outputs, converted.terminator.operands))
    repaired = next((step for step in reversed(steps) if step.kind == "repair"), None)
    entry = parse(repaired.ir).entry if repaired else None
    source = parse(program.ir).entry if entry else None
    if entry is None or source is None or len(entry.arguments) != len(program.inputs):
        return program.inputs, program.outputs
    states = [replace(program.inputs[at], name=f"{program.inputs[at].name}/new") for at in written(source)]
    outputs = map(typed_as, [*program.outputs, *states], entry.terminator.operands)
    return tuple(map(typed_as, program.inputs, entry.arguments)), tuple(outputs)


def typed_as(tensor: Tensor, value: Value) -> Tensor:
    if levels := value.quantization:
        tensor = replace(tensor, scale=levels.scales[0], zero_point=levels.zero_points[0])
    type = value.tensor and value.tensor.stored
    if type is None or type.dtype is None:
        return tensor
    is_better = type.is_static or tensor.dtype == "resource"
    return replace(tensor, shape=type.shape if is_better else tensor.shape, dtype=type.dtype)
