"""Repairs that round quotients, means and roots correctly where the last digit matters.

x / y = q + (x - q y) / y for a rough quotient q, and the like for means and roots.

A product with a rounded reciprocal is off in its last digit, so 41 / 41 is just below 1. That is ordinary
rounding, until it reaches a floor, a cast to an integer or a comparison.
"""

import math

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.analysis.flow import SHAPE_READERS, flow_of
from tfviz.probing.specs import OpSpec
from tfviz.repairs.analysis.digits import last_digit_matters
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import CANONICALIZER, Order, defect, rule, tf_ops
from tfviz.repairs.rules.arithmetic.formulas import is_power_of_two, rounded_quotient, rounded_root, widened
from tfviz.targets.legalizers import TOSA_LEGALIZER

_VECTOR = "63xf32"


def _floor_of(name: str, *operands: object, **attributes: object) -> OpSpec:
    return OpSpec.of("Floor", OpSpec.of(name, *operands, gives=_VECTOR, **attributes), gives=_VECTOR)


def _is_fixed(op: Op, value: Value) -> bool:
    """Returns whether `value` depends on no input's elements, so that passes may fold it to a constant."""
    sources = flow_of(op.module).upstream([value], lambda op, at: op.name not in SHAPE_READERS)
    return all(source.producer is not None for source in sources)


def _divisor(op: Op) -> np.ndarray | None:
    sources = flow_of(op.module).sources(op.operands[1])
    return sources[0].constant if len(sources) == 1 else None


def _divides_by_root(op: Op) -> bool:
    producer = op.operands[1].inner.producer
    return producer is not None and producer.name == "tf.Sqrt"


def _has_root_as_divisor(op: Op) -> bool:
    sources = flow_of(op.module).sources(op.operands[1])
    return any(source.producer is not None and source.producer.name == "tf.Sqrt" for source in sources)


@defect(CANONICALIZER, "RealDiv Div TruncateDiv", _floor_of("RealDiv", _VECTOR, 41.0))
def divisor_as_factor(op: Op) -> bool:
    """It multiplies by the rounded reciprocal of a constant or a root, before a floor, a cast or a
    comparison: `floor(41.0 / 41.0)` is 0."""
    if not op.results[0].is_float:
        return False
    matters = op.name == "tf.TruncateDiv" or last_digit_matters(op.results[0])
    if _divides_by_root(op) or op.name != "tf.RealDiv":
        return matters and _divides_by_root(op)
    divisor = _divisor(op)
    if divisor is not None and divisor.dtype == np.float16 and (np.abs(divisor) < 2.0**-14).any():
        # Its reciprocal overflows.
        return bool(divisor.all())
    return matters and not is_power_of_two(divisor) and _is_fixed(op, op.operands[1])


@rule(mends=[divisor_as_factor], stage="early")
def kept_divisions(op: Op, build: Builder) -> Value:
    """Spells a division so that `canonicalize` does not make a product of it."""
    x, y = op.operands
    name = "tf.Div" if op.name == "tf.RealDiv" else op.name
    return build.op(name, [x, build.op("tf.Identity", [y], y.type)], op.results[0].type)


def _count(op: Op) -> int | None:
    """Returns how many elements the mean `op` averages, or None if that is unknown."""
    axes, shape = op.operands[1].constant, op.operands[0].shape
    if axes is None or shape is None:
        return None
    sizes = [shape[axis] for axis in axes.reshape(-1)] if shape else []
    return None if None in sizes else math.prod(filter(None, sizes))


@defect(
    TOSA_LEGALIZER,
    "RealDiv Mean",
    _floor_of("RealDiv", _VECTOR, _VECTOR),
    _floor_of("Mean", OpSpec.of("Tile", "63x1xf32", [1, 41], gives="63x41xf32"), 1, keep_dims=False),
)
def inexact_last_digit(op: Op) -> bool:
    """The lowering multiplies by a rounded reciprocal, before a floor, a cast or a comparison: the floor of
    the mean of 41 ones is 0."""
    divisor = np.asarray(_count(op) or 3) if op.name == "tf.Mean" else _divisor(op)
    return last_digit_matters(op.results[0]) and not is_power_of_two(divisor)


@rule(*tf_ops("RealDiv Div Mean Sqrt FloorDiv"), mends=[inexact_last_digit], order=Order.COMPOSITE)
def last_digit(op: Op, build: Builder) -> Value | None:
    """Corrects a quotient, a mean or a root that reaches a floor, a cast to an integer or a comparison."""
    [result], x = op.results, op.operands[0]
    is_exact = not build.is_for(TOSA_LEGALIZER)
    if result.element not in ("f16", "bf16", "f32"):
        return None
    if op.name == "tf.Sqrt":
        return None if is_exact or not last_digit_matters(result) else widened(build, rounded_root, x)
    if op.name == "tf.Mean":
        count = _count(op)
        if not count or not inexact_last_digit.is_present(op):
            return None
        axes = build.known(op.operands[1], "axis").reshape(-1).tolist()
        total = build.reduce("Sum", build.cast(x, "f32"), axes, build.attribute("keep_dims", False))
        return build.cast(rounded_quotient(build, total, build.const(count, "f32")), result.element)
    # StableHLO divides exactly, but XLA then does to such a divisor what `canonicalize` does.
    is_left = is_exact and not (_is_fixed(op, op.operands[1]) or _has_root_as_divisor(op))
    is_floored = op.name == "tf.FloorDiv"
    if is_left or is_power_of_two(_divisor(op)) or not (is_floored or last_digit_matters(result)):
        return None
    quotient = widened(build, rounded_quotient, *op.operands)
    return build.apply("Floor", quotient) if is_floored else quotient
