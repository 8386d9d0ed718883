"""Repairs of TopK and of searches, which TOSA has no sort for.

The sorted place of x[i] = how many elements come before it. TopK, InTopK and searches count those.
"""

import math

import numpy as np

from tfviz.ir import Op, Value
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import Order, rule
from tfviz.repairs.rules.indexing.gathers import saturated_index
from tfviz.targets.legalizers import TOSA_LEGALIZER
from tfviz.targets.llvm import LLVM

MOST_COMPARISONS = 1 << 26
_FEW_ROUNDS = 8
_MOST_ROUNDS = 256


@rule("tf.TopKV2", owner=[TOSA_LEGALIZER, LLVM], order=Order.COMPOSITE)
def top_k(op: Op, build: Builder) -> list[Value]:
    """Finds the k largest by repeated maxima, or by ranking every element."""
    x, k = op.operands[0], build.known(op.operands[1], "k").item()
    *batch, size = build.shape(x)
    rows = build.reshape(x, (-1, size))
    if k > _FEW_ROUNDS and math.prod(batch) * size * size <= MOST_COMPARISONS:
        indices = _by_ranking(build, rows, k)
    elif 0 < k <= _MOST_ROUNDS:
        indices = _by_maxima(build, rows, k)
    else:
        raise Decline(f"finding {k} of {size} elements without a sort would take too much memory")
    flat = build.add(indices, np.arange(math.prod(batch))[:, None] * size)
    values = build.take(build.reshape(x, [-1]), flat)
    indices = build.cast(indices, build.element(op.results[1]))
    return [build.reshape(values, (*batch, k)), build.reshape(indices, (*batch, k))]


@rule("tf.InTopKV2", order=Order.COMPOSITE)
def in_top_k(op: Op, build: Builder) -> Value:
    """Counts the predictions that beat the target's."""
    scores, targets, k = op.operands
    column = build.reshape(saturated_index(build, targets), (-1, 1))
    is_target = build.apply("Equal", column, build.iota(build.shape(scores), 1))
    own = build.reduce("Sum", build.select(is_target, scores, 0), [1], keepdims=True)
    is_within = build.apply(
        "Less", count_true(build, build.apply("Greater", scores, own)), saturated_index(build, k)
    )
    is_finite = build.reduce("All", build.apply("Less", build.apply("Abs", scores), math.inf), [1])
    is_valid = build.apply("LogicalAnd", build.reduce("Any", is_target, [1]), is_finite)
    return build.apply("LogicalAnd", is_within, is_valid)


@rule("tf.LowerBound", "tf.UpperBound", owner=TOSA_LEGALIZER, order=Order.COMPOSITE)
def search_sorted(op: Op, build: Builder) -> Value:
    """Counts the elements that come before each value."""
    table, values = op.operands
    batch = build.shape(table)[0]
    if math.prod(build.shape(table)) * build.shape(values)[1] > MOST_COMPARISONS:
        raise Decline("comparing every value with every element would take too much memory")
    name = "Less" if op.name == "tf.LowerBound" else "LessEqual"
    is_before = build.apply(name, build.reshape(table, (batch, 1, -1)), build.reshape(values, (batch, -1, 1)))
    return build.cast(count_true(build, is_before), build.element(op.results[0]))


@rule("tf.Bucketize", owner=TOSA_LEGALIZER, order=Order.COMPOSITE)
def bucketize(op: Op, build: Builder) -> Value:
    """Counts the boundaries that each value has reached."""
    [x] = op.operands
    boundaries = build.attribute("boundaries")
    if not boundaries:
        return build.full(build.shape(x), 0, "i32")
    column = build.reshape(x if build.element(x) == "f64" else build.cast(x, "f32"), (-1, 1))
    ahead = count_true(build, build.apply("Greater", boundaries, column))
    return build.reshape(build.sub(len(boundaries), ahead), build.shape(x))


def count_true(build: Builder, flags: Value) -> Value:
    return build.reduce("Sum", build.cast(flags, "i32"), [-1])


def _by_ranking(build: Builder, rows: Value, k: int) -> Value:
    count, size = build.shape(rows)
    own, other = build.reshape(rows, (count, size, 1)), build.reshape(rows, (count, 1, size))
    own_index, other_index = build.iota((1, size, size), 1), build.iota((1, size, size), 2)
    # Of equal elements, the earlier one comes first.
    is_before = build.select(
        build.apply("Equal", other, own),
        build.apply("Greater", own_index, other_index),
        build.apply("Greater", other, own),
    )
    places = build.reshape(count_true(build, is_before), (count, 1, size))
    is_here = build.apply("Equal", places, build.iota((1, k, 1), 1))
    return build.reduce("Max", build.select(is_here, other_index, 0), [2])


def _by_maxima(build: Builder, rows: Value, k: int) -> Value:
    size = build.shape(rows)[1]
    positions = build.iota((1, size), 1)
    is_free = build.full(build.shape(rows), True, "i1")
    found: list[Value] = []
    for _ in range(k):
        if found:
            is_free = build.apply("LogicalAnd", is_free, build.apply("NotEqual", positions, found[-1]))
        best = build.reduce("Max", build.select(is_free, rows, build.limits(rows)[0]), [1], keepdims=True)
        # Where only -inf is left, nothing reaches the lowest finite number, and the first free place wins.
        costs = build.select(build.apply("GreaterEqual", rows, best), positions, build.add(positions, size))
        cost = build.reduce("Min", build.select(is_free, costs, 2 * size - 1), [1], keepdims=True)
        found.append(build.select(build.apply("GreaterEqual", cost, size), build.sub(cost, size), cost))
    return build.concat(found, 1)
