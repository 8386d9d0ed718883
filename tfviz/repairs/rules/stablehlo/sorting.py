"""StableHLO's sort as `tf` ops.

The sorted place of x[i] = how many elements the comparator puts before it, of equal ones the earlier.
"""

import math

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.dialects.stablehlo import slice_ranges
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import Order, rule
from tfviz.repairs.rules.indexing.sorting import MOST_COMPARISONS, count_true
from tfviz.repairs.rules.stablehlo.formulas import applied
from tfviz.repairs.rules.stablehlo.stages import for_unraised
from tfviz.targets.legalizers import RAISER


@for_unraised("sort")
def raise_sort(op: Op, build: Builder) -> list[Value]:
    """Compares each element with every other to find its place."""
    shape, axis = build.shape(op.operands[0]), op.attribute("dimension", -1)
    size = shape[axis]
    if size == 1 or 0 in shape:
        return op.operands
    count = math.prod(shape) // size
    if count * size * size > MOST_COMPARISONS:
        raise Decline(f"sorting rows of {size:,} elements by comparing all pairs would take too much memory")
    moved = [build.move_axis(x, axis, -1) for x in op.operands]
    pairs = [build.reshape(x, sizes) for x in moved for sizes in ((count, size, 1), (count, 1, size))]
    [is_before] = applied(build, op, pairs)
    own, other = build.iota((1, size, size), 1), build.iota((1, size, size), 2)
    is_earlier = build.apply(
        "LogicalAnd", build.apply("Less", other, own), build.apply("LogicalNot", is_before)
    )
    places = count_true(build, build.apply("LogicalOr", build.transpose(is_before, (0, 2, 1)), is_earlier))
    is_here = build.apply("Equal", build.reshape(places, (count, 1, size)), own)
    sources = build.reduce("Max", build.select(is_here, other, 0), [2])
    flat = build.add(sources, build.mul(build.iota((count, 1), 0), size))
    taken = (build.reshape(build.take(build.reshape(x, [-1]), flat), build.shape(x)) for x in moved)
    return [build.move_axis(x, -1, axis) for x in taken]


def is_descending_with_positions(op: Op) -> bool:
    """Whether `op` sorts its last axis from the largest down, beside the elements' positions."""
    if op.name != "stablehlo.sort" or len(op.operands) != 2:
        return False
    (x, positions), (*body, end) = op.operands, op.regions[0].blocks[0].ops
    last, iota = len(x.sizes) - 1, positions.producer
    return (
        iota is not None
        and (iota.name, iota.attribute("dim"), positions.element) == ("stablehlo.iota", last, "i32")
        and op.attribute("dimension", -1) in (-1, last)
        and [(inner.attributes.get("predicate"), inner.operands) for inner in body]
        == [("GT", op.arguments[:2])]
        and end.operands == body[0].results
    )


@rule("stablehlo.slice", owner=RAISER, stage="source", order=Order.COMPOSITE)
def front_of_sort(op: Op, build: Builder) -> Value | None:
    """Finds the k largest with `TopKV2`, where only the front of a descending sort is used."""
    [sorted_] = op.operands
    sort = sorted_.producer
    if sort is None or not is_descending_with_positions(sort):
        return None
    users = [user for x in sort.results for user in x.users]
    if not all(user.name == op.name and user.results[0].sizes == op.results[0].sizes for user in users):
        return None
    k = build.shape(op.results[0])[-1]
    is_front = all(slice_ranges(user) == list(map(range, (*sorted_.sizes[:-1], k))) for user in users)
    if not is_front or not k:
        return None
    return largest(build, sort.operands[0], k)[sorted_.position]


def largest(build: Builder, x: Value, k: int) -> list[Value]:
    """Returns the `k` largest along the last axis and their positions. NaN is larger than any number."""
    *batch, size = build.shape(x)
    keys = x
    if x.is_float:
        # `TopKV2` has no order for NaN, so it takes the place of infinity.
        keys = build.select(build.apply("IsNan", x), math.inf, build.apply("Minimum", x, build.limits(x)[1]))
    types = [build.type(x).with_shape((*batch, k)).with_element(element) for element in (x.element, "i32")]
    _, positions = build.ops("tf.TopKV2", [keys, build.const(k)], types, sorted=True)
    starts = np.arange(math.prod(batch)).reshape(*batch, 1) * size
    return [build.take(build.reshape(x, [-1]), build.add(positions, starts)), positions]
