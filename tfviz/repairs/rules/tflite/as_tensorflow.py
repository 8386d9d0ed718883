"""Repairs that lower a `tfl` op as TensorFlow's own, with TensorFlow's passes and the repairs of those."""

from collections.abc import Sequence

import numpy as np

from tfviz.ir import Op, Value, parse
from tfviz.ir.editing.building import ModuleBuilder
from tfviz.ir.parsing.syntax import without_locations
from tfviz.ir.types import TensorType
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.counterparts import KEEPING_LEVELS, constant_of, counterpart, has_counterpart
from tfviz.repairs.definition import Order
from tfviz.repairs.rules.lowered.tosa_building import Tosa
from tfviz.repairs.rules.tflite import defects
from tfviz.repairs.rules.tflite.replacing import Substitute, replacing
from tfviz.sources.tflite.replacements import converted_type
from tfviz.targets.formats.tosa_spelling import respell


@replacing("tfl.concatenation")
def list_updates(op: Op, substitute: Substitute) -> str | None:
    """Writes an item into a loop's list of results at a fixed size, in place of two slices of open size."""
    if len(op.operands) != 3 or op.attribute("axis") != 0:
        return None
    before, after = (x.producer for x in op.operands[::2])
    if not (before and after and before.name == after.name == "tfl.slice"):
        return None
    (whole, begin, size), ends = before.operands, after.operands[2].constant
    is_to_the_end = after.operands[0] is whole and ends is not None and (ends == -1).all()
    if (
        not is_to_the_end
        or begin.constant is None
        or begin.constant.any()
        or whole.type != op.results[0].type
    ):
        return None
    build = substitute.build
    # The first slice's length is the item's position, since the list keeps its length.
    start = build.mul(_operand(substitute, size), np.arange(build.rank(whole)) == 0)
    operands = [_operand(substitute, whole), _operand(substitute, op.operands[1]), start]
    return _lowered(substitute, [build.op("tf.XlaDynamicUpdateSlice", operands, operands[0].type)])


@replacing(mends=defects.MENDED_AS_TENSORFLOW, order=Order.PLAIN)
def as_tensorflow(op: Op, substitute: Substitute) -> str | None:
    """Lowers a `tfl` op as the TensorFlow op that it equals, with the repairs of that."""
    levels = {x.quantization for x in (*op.operands, *op.results)} - {None}
    is_plain = not levels or (op.name in KEEPING_LEVELS and _keeps_levels(op))
    if not (has_counterpart(op) and is_plain):
        return None
    build = substitute.build
    operands = [_operand(substitute, x) for x in op.operands if x.tensor]
    if defects.overflowing_sum(op):
        operands = [build.apply("Minimum", operands[0], build.limits(operands[0])[1])]
    for result in op.results:
        build.shape(result)
    results = counterpart(build, op, operands, [_type_in_tensorflow(op, x) for x in op.results])
    if defects.inexact_last_digit(op):
        # The repairs round correctly only before a step. This result is dropped afterwards.
        results.append(build.apply("Floor", results[0]))
    return _lowered(substitute, results)


def _keeps_levels(op: Op) -> bool:
    """Whether the op's result is made of its operands' stored integers. Most kernels just copy them."""
    is_rescaling = op.name in ("tfl.concatenation", "tfl.maximum", "tfl.minimum", "tfl.embedding_lookup")
    is_alike = len({x.quantization for x in (*op.operands, *op.results) if x.element != "i32"}) == 1
    return (is_alike or not is_rescaling) and op.attribute("fused_activation_function", "NONE") == "NONE"


def _type_in_tensorflow(op: Op, value: Value) -> TensorType:
    assert value.tensor is not None
    # These two kernels write stored zeros, so `uint8` must not be shifted for them.
    is_shifted = value.quantization and op.name not in ("tfl.scatter_nd", "tfl.matrix_diag")
    return converted_type(value) if is_shifted else value.tensor.stored


def _operand(substitute: Substitute, value: Value) -> Value:
    """Returns a copy of a small constant, which may be an axis or a size, and else an argument."""
    if (values := constant_of(value)) is not None:
        return substitute.build.const(values, value.element)
    return substitute.take(value, _type_in_tensorflow(substitute.op, value))


def _lowered(substitute: Substitute, results: Sequence[Value]) -> str | None:
    """Lowers the `tf` function, and gives its arguments and results the converter's types."""
    op, route = substitute.op, substitute.patch.route
    assert route is not None
    lowered = route.lower(substitute.module.text(results))
    if substitute.is_for_backend and not lowered.suits_backend:
        return None
    if lowered.obstacle:
        raise Decline(lowered.obstacle)
    function = parse(without_locations(parse(lowered.text).ops[0].source)).entry
    assert function is not None
    makes_floats = any(x.is_float for inner in function.walk() for x in inner.results)
    if makes_floats and not any(x.is_float for x in (*op.operands, *op.results)):
        raise Decline("its only lowering computes with floats, and the op is an integer one")
    module = ModuleBuilder()
    tosa = Tosa(Builder(module, op, substitute.patch.target, [], lambda value: value.constant))
    arguments = [
        _as_taken(tosa, module.argument(converted_type(value)), own)
        for value, own in zip(substitute.arguments, function.arguments, strict=True)
    ]
    given = module.inline(function.terminator.block, arguments)
    return respell(
        module.text([_as_given(tosa, x, value) for x, value in zip(given, op.results, strict=False)])
    )


def _as_taken(tosa: Tosa, x: Value, wanted: Value) -> Value:
    """Returns `x` as the lowered function takes it. That holds a plain `uint8` as an `int32`."""
    if (x.element, wanted.element) == ("i8", "i32"):
        return tosa.apply("add", tosa.cast(x, "i32"), 128)
    return _required(x, wanted.type)


def _as_given(tosa: Tosa, x: Value, result: Value) -> Value:
    if (converted_type(result).element, x.element) == ("i8", "i32"):
        x = tosa.cast(tosa.apply("sub", x, 128), "i8")
    return _required(x, str(converted_type(result)))


def _required(x: Value, type: str) -> Value:
    if x.type != type:
        raise Decline(f"its lowering has a {x.type} in the place of a {type}")
    return x
