"""StableHLO's reductions as `tf` ops.

A reduction with any body = that body on neighbouring pairs, until one element is left.
"""

import math

from tfviz.ir import Op, Value
from tfviz.ir.dialects.stablehlo import numbers, reduced_operands
from tfviz.repairs.builder import Builder
from tfviz.repairs.rules.stablehlo.formulas import JOINS, applied, is_neutral, reduction_of
from tfviz.repairs.rules.stablehlo.layout import strided
from tfviz.repairs.rules.stablehlo.stages import for_unraised

# The body of JAX's `argmax` and `argmin`. Each op has the positions of its operands among the values so far.
_SEARCH = (
    ("compare", (0, 2)),
    ("compare NE", (0, 0)),
    ("or", (4, 5)),
    ("compare EQ", (0, 2)),
    ("compare LT", (1, 3)),
    ("and", (7, 8)),
    ("or", (6, 9)),
    ("select", (6, 0, 2)),
    ("select", (10, 1, 3)),
)


@for_unraised("reduce")
def raise_reduce(op: Op, build: Builder) -> list[Value]:
    """Reduces with `tf`'s own op and then takes in the initial value, or else applies the body to pairs."""
    inputs, initials = reduced_operands(op)
    axes, shape = sorted(numbers(op, "dimensions")), build.shape(op.results[0])
    size = math.prod(build.shape(inputs[0])[axis] for axis in axes)
    if not size or 0 in shape:
        return [build.broadcast(initial, shape) for initial in initials]
    if name := reduction_of(op):
        result = build.reduce(name, inputs[0], axes)
        return [
            result if is_neutral(build, name, initials[0]) else build.apply(JOINS[name], result, initials[0])
        ]
    if direction := searched_extreme(op):
        return _extreme(build, inputs[0], axes[0], direction, op.results[1].element)
    order = [axis for axis in range(build.rank(inputs[0])) if axis not in axes] + axes
    rows = [build.reshape(build.transpose(x, order), (-1, size)) for x in inputs]
    while size > 1:
        halves = ([strided(build, x, 1, range(start, size - size % 2, 2)) for x in rows] for start in (0, 1))
        paired = applied(build, op, [x for half in halves for x in half])
        rests = (
            build.cast(build.slice(x, 1, size - size % 2, size), y.element)
            for x, y in zip(rows, paired, strict=True)
        )
        rows, size = [build.concat(pair, 1) for pair in zip(paired, rests, strict=True)], (size + 1) // 2
    return [build.reshape(x, shape) for x in applied(build, op, [*initials, *rows])]


def searched_extreme(op: Op) -> str:
    """Returns "Max" or "Min" if `op` is JAX's search for the first position of that, and else ""."""
    (x, *others), initials = reduced_operands(op)
    *body, end = op.regions[0].blocks[0].ops
    iota = others[0].producer if len(others) == 1 else None
    if not iota or iota.name != "stablehlo.iota" or [iota.attribute("dim")] != numbers(op, "dimensions"):
        return ""
    values = [*op.arguments, *(result for inner in body for result in inner.results)]
    if not all(operand in values for inner in body for operand in inner.operands) or not x.is_float:
        return ""
    steps = [
        (
            f"{inner.name.removeprefix('stablehlo.')} {inner.attributes.get('predicate', '')}".strip(),
            tuple(map(values.index, inner.operands)),
        )
        for inner in body
    ]
    for direction, comparison, start in (("Max", "GT", -math.inf), ("Min", "LT", math.inf)):
        is_search = steps == [(f"compare {comparison}", (0, 2)), *_SEARCH[1:]] and end.operands == values[-2:]
        if is_search and [initial.constant for initial in initials] == [start, 0]:
            return direction
    return ""


def _extreme(build: Builder, x: Value, axis: int, direction: str, element: str) -> list[Value]:
    """Returns the extreme along `axis` and its first position. NaN beats every number."""
    kept, extreme = (build.reduce(direction, x, [axis], keepdims) for keepdims in (True, False))
    # Where a row has NaN its extreme is NaN too, which nothing equals.
    is_found = build.apply("LogicalOr", build.apply("Equal", x, kept), build.apply("IsNan", x))
    type = build.type(extreme).with_element("i32")
    position = build.op("tf.ArgMax", [build.select(is_found, 1, 0, x.element), build.const(axis)], type)
    return [extreme, build.cast(position, element)]


@for_unraised("map")
def raise_map(op: Op, build: Builder) -> list[Value]:
    """Applies the body to whole tensors."""
    return applied(build, op, op.operands)


@for_unraised("batch_norm_inference batch_norm_training")
def raise_batch_norm(op: Op, build: Builder) -> list[Value]:
    """`(x - mean) * rsqrt(variance + epsilon) * scale + offset`."""
    x, *vectors = op.operands
    axis = op.attribute("feature_index")
    others = [other for other in range(build.rank(x)) if other != axis]
    sizes = [1 if other in others else size for other, size in enumerate(build.shape(x))]
    scale, offset, *statistics = (build.reshape(vector, sizes) for vector in vectors)
    mean = statistics[0] if statistics else build.reduce("Mean", x, others, keepdims=True)
    centred = build.sub(x, mean)
    variance = (
        statistics[1] if statistics else build.reduce("Mean", build.mul(centred, centred), others, True)
    )
    factor = build.mul(build.apply("Rsqrt", build.add(variance, op.attribute("epsilon"))), scale)
    result = build.add(build.mul(centred, factor), offset)
    return [result] if statistics else [result, build.reshape(mean, [-1]), build.reshape(variance, [-1])]
