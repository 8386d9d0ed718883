"""The exact answer of one quantized op: TensorFlow's float kernel, on the numbers behind the levels."""

from collections.abc import Mapping

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.editing.building import ModuleBuilder
from tfviz.ir.types import TensorType
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.counterparts import counterpart, has_counterpart
from tfviz.targets.runners.model import NotRun
from tfviz.targets.runners.tensorflow_kernels import TENSORFLOW
from tfviz.targets.tosa import TARGET


def exact_levels(op: Op, known: Mapping[Value, np.ndarray], shape: tuple[int, ...]) -> np.ndarray | None:
    """Returns the op's result in steps of its own levels, saturated and not rounded, or None if unknown.

    Args:
        op: A `tfl` op with one quantized result.
        known: The stored values of its operands, but for small constants.
        shape: The shape of its result.
    """
    result, module, inputs = op.results[0], ModuleBuilder(), []
    if not has_counterpart(op) or op.results[1:] or result.quantization is None or result.tensor is None:
        return None
    build = Builder(module, op, TARGET, [], lambda value: value.constant)
    operands = []
    for value in (value for value in op.operands if value.tensor):
        stored, levels = known.get(value, value.constant), value.quantization
        if stored is None or (levels and len(levels.scales) > 1):
            return None
        if levels:
            inputs.append(np.asarray((stored.astype(float) - levels.zero_points[0]) * levels.scales[0], "f4"))
        operands.append(
            module.argument(TensorType.of(inputs[-1])) if levels else build.const(stored, value.element)
        )
    try:
        text = module.text(counterpart(build, op, operands, [TensorType(shape, "f32")]))
        [numbers] = TENSORFLOW.run(text, inputs)
    except (Decline, NotRun):
        return None
    limits = np.iinfo(str(result.tensor.stored.dtype))
    steps = numbers.astype(float) / result.quantization.scales[0] + result.quantization.zero_points[0]
    return np.asarray(np.clip(steps, limits.min, limits.max))
