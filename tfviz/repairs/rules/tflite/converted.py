"""Repairs that mend single ops of the TOSA 1.0 that Arm's converter gives."""

from tfviz.ir import Op, Value, parse
from tfviz.ir.attributes import filled, integers, scalar
from tfviz.ir.types import TensorType
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import Defect, rule
from tfviz.repairs.patch import Patch
from tfviz.repairs.rules.tflite import defects
from tfviz.targets.formats.tosa_generic import spelled
from tfviz.targets.tosa import TOSA

_CONVOLUTIONS = ("tosa.conv2d", "tosa.depthwise_conv2d", "tosa.transpose_conv2d")


def _made_of(patch: Patch, defect: Defect, names: tuple[str, ...]) -> list[Op]:
    """Returns the ops with these names that the converter made of the ops that have `defect`."""
    assert patch.route is not None
    origins = {op.origin for op in parse(patch.route.source).ops if defect(op)}
    return [op for op in patch.module.ops if op.name in names and not origins.isdisjoint(op.origins)]


def _attributes(op: Op) -> dict[str, str]:
    return {key: spelled(key, text) for key, text in op.attributes.items()}


@rule(owner=TOSA, stage="converted", mends=[defects.kernel_with_a_zero_point], is_on_module=True)
def symmetric_kernels(patch: Patch) -> int:
    """Ignores the zero point of an `int8` kernel, as TFLite does."""
    convolutions = _made_of(patch, defects.kernel_with_a_zero_point, _CONVOLUTIONS)
    ops = [op for op in convolutions if (zero := op.operands[4].constant) is not None and zero.any()]
    for op in ops:
        type = TensorType((1,), op.operands[4].element)
        [zero_point] = patch.rewriter.before(op).add("tosa.const", [], [type], {"values": filled(0, type)})
        patch.rewriter.modify(op, operands=[*op.operands[:4], zero_point], attributes=_attributes(op))
    return len(ops)


@rule(owner=TOSA, stage="converted", mends=[defects.spare_rows], is_on_module=True)
def spare_rows_last(patch: Patch) -> int:
    """Puts the rows and columns that a transposed convolution does not reach at the end of its result."""
    ops = [
        op for op in _made_of(patch, defects.spare_rows, _CONVOLUTIONS) if any(op.attribute("out_pad")[::2])
    ]
    for op in ops:
        top, bottom, left, right = op.attribute("out_pad")
        moved = {"out_pad": integers([0, top + bottom, 0, left + right])}
        patch.rewriter.modify(op, attributes=_attributes(op) | moved)
    return len(ops)


@rule("tosa.reduce_max", "tosa.reduce_min", owner=TOSA, stage="converted", is_for_backends=True)
def narrow_extremes(op: Op, build: Builder) -> Value | None:
    """Finds a maximum before the values are rescaled to 32 bits, in which an Ethos-U55 finds none."""
    rescale = op.operands[0].producer
    if not (build.target.accelerator and rescale and rescale.name == "tosa.rescale"):
        return None
    narrow, *parameters = rescale.operands
    if (
        narrow.element not in ("i8", "i16")
        or op.results[0].element != "i32"
        or rescale.attribute("per_channel")
    ):
        return None
    # Rescaling keeps the order of the values.
    type = build.type(op.results[0]).with_element(narrow.element)
    extreme = build.op(op.name, [narrow], type, axis=scalar(op.attribute("axis"), "i32"))
    return build.point.add(rescale.name, [extreme, *parameters], op.result_types, _attributes(rescale))[0]
