"""Repairs of gathers and of OneHot.

Every gather is GatherV2 on a non-negative axis, and OneHot(i) = (i == 0, 1, 2...) ? on : off.

TOSA's own OneHot is a scatter, which writes out of bounds for an index such as -1.
"""

import math

import numpy as np

from tfviz.ir import Op, Value
from tfviz.probing.specs import OpSpec
from tfviz.repairs.analysis.bounds import limits_of
from tfviz.repairs.analysis.ranges import bounds_of
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import Order, defect, rule
from tfviz.repairs.rules.indexing.ranks import is_within_rank
from tfviz.sources.preparing.standins import MOST_INTEGERS_KEPT
from tfviz.targets.lacking import lacks
from tfviz.targets.legalizers import TOSA_LEGALIZER

_MOST_SLICES = 1_024


def saturated_index(build: Builder, index: Value) -> Value:
    """Return `index` as `int32`, for an op that ignores or clamps an index that is out of range.

    A plain cast would wrap a large number around into the range.
    """
    limits, bounds = limits_of("i32"), bounds_of(index)
    if bounds.high > limits.high:
        index = build.apply("Minimum", index, limits.high)
    if bounds.low < limits.low:
        index = build.apply("Maximum", index, limits.low)
    return build.cast(index, "i32")


def flat_indices(build: Builder, indices: Value, shape: tuple[int, ...]) -> Value:
    """Turns the coordinates on the last axis of `indices` into positions in the flattened `shape`.

    If the op under repair ignores coordinates that are out of range, those become -1.
    """
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    count = math.prod(build.shape(indices)[:-1])
    if not shape:
        return build.const(np.zeros(count))
    if (numbers := build.constant(indices)) is not None:
        numbers = numbers.reshape(count, -1)
        return build.const(np.where(((numbers >= 0) & (numbers < shape)).all(1), numbers @ strides, -1))
    if build.attribute("bad_indices_policy") != "IGNORE":
        return _flattened(build, build.reshape(build.cast(indices, "i32"), (count, -1)), strides)
    rows = build.reshape(saturated_index(build, indices), (count, -1))
    nearest = build.apply("Minimum", build.apply("Maximum", rows, 0), np.subtract(shape, 1))
    is_valid = build.reduce("All", build.apply("Equal", rows, nearest), [1])
    return build.select(is_valid, _flattened(build, nearest, strides), -1)


def _flattened(build: Builder, rows: Value, strides: list[int]) -> Value:
    return build.reduce("Sum", build.mul(rows, strides), [1]) if strides[1:] else build.reshape(rows, [-1])


def _one_row(build: Builder, x: Value, indices: Value, axis: int) -> Value | None:
    """Returns the gather as a slice if it has one constant index, as in an unrolled loop, or else None."""
    known, type = build.constant(indices), build.type(x)
    if (
        known is None
        or known.size != 1
        or not type.is_static
        or not 0 <= (at := known.item()) < type.sizes[axis]
    ):
        return None
    axis %= len(type.sizes)
    return build.reshape(
        build.slice(x, axis, at, at + 1), (*type.sizes[:axis], *known.shape, *type.sizes[axis + 1 :])
    )


@rule("tf.GatherV2", owner=TOSA_LEGALIZER)
def gather(op: Op, build: Builder) -> Value | None:
    """Slices for one constant index. Flattens a gather with batch axes, a negative axis or a high rank."""
    x, indices = op.operands[:2]
    if "batch_dims" not in op.attributes:
        # The legalizer crashes where the default is left out, as in pasted MLIR.
        return build.op(op.name, op.operands, op.results[0].type, batch_dims=0)
    axis, batch_axes = build.known(op.operands[2], "axis").item(), build.attribute("batch_dims")
    if not batch_axes and (row := _one_row(build, x, indices, axis)) is not None:
        return row
    if axis >= 0 and not batch_axes and _is_plain(build, x, indices, axis):
        return None
    shape, positions = build.shape(x), build.shape(indices)
    axis %= len(shape)
    batch_axes += len(positions) if batch_axes < 0 else 0
    batch, outer = math.prod(shape[:batch_axes]), math.prod(shape[batch_axes:axis])
    table = build.transpose(build.reshape(x, (batch, outer, shape[axis], -1)), (0, 2, 1, 3))
    rows = build.reshape(build.cast(indices, "i32"), (batch, -1))
    if batch > 1:
        rows = build.add(rows, np.arange(batch)[:, None] * shape[axis])
    taken = build.take(build.reshape(table, (batch * shape[axis], -1)), build.reshape(rows, [-1]))
    result = build.transpose(build.reshape(taken, (batch, build.shape(rows)[1], outer, -1)), (0, 2, 1, 3))
    return build.reshape(result, shape[:axis] + positions[batch_axes:] + shape[axis + 1 :])


@rule("tf.GatherV2", order=Order.COMPOSITE, is_for_backends=True)
def gather_by_slices(op: Op, build: Builder) -> Value | None:
    """Takes each run of constant indices as a slice, and joins them."""
    if not lacks(build.target, op.name):
        return None
    x, indices = op.operands[0], build.known(op.operands[1], "indices")
    shape, axis = build.shape(x), build.known(op.operands[2], "axis").item() % build.rank(x)
    batch_axes = build.attribute("batch_dims", 0)
    batch_axes += indices.ndim if batch_axes < 0 else 0
    if not 0 < indices.size <= MOST_INTEGERS_KEPT or indices.min() < 0 or indices.max() >= shape[axis]:
        raise Decline("its indices are too many, or out of range")
    rows = indices.reshape(math.prod(shape[:batch_axes]), -1)
    runs = [np.split(row, np.flatnonzero(np.diff(row) != 1) + 1) for row in rows]
    if sum(map(len, runs)) > _MOST_SLICES:
        raise Decline(f"it would take more than {_MOST_SLICES:,} slices")
    table = build.reshape(x, (-1, shape[axis], math.prod(shape[axis + 1 :])))
    outer, parts = math.prod(shape[batch_axes:axis]), []
    for at, own in enumerate(runs):
        block = build.slice(table, 0, at * outer, (at + 1) * outer)
        parts.append(build.concat([build.slice(block, 1, int(run[0]), int(run[-1]) + 1) for run in own], 1))
    return build.reshape(
        build.concat(parts, 0), (*shape[:axis], *indices.shape[batch_axes:], *shape[axis + 1 :])
    )


def _is_plain(build: Builder, x: Value, indices: Value, axis: int) -> bool:
    """Returns whether the legalizer lowers this gather correctly, and within the target's highest rank."""
    return is_within_rank(build, build.rank(x) + max(build.rank(indices) - 1, 0)) and (
        axis == 0 or build.rank(indices) == 1
    )


@defect(
    None,
    "GatherNd",
    OpSpec.of("GatherNd", "2x3xf32", [[0, 4], [1, -1], [1, 1]], gives="3xf32", bad_indices_policy="IGNORE"),
)
def ignored_policy(op: Op) -> bool:
    """The lowering reads another element for an index that `bad_indices_policy` says to ignore."""
    return bool(op.attribute("bad_indices_policy") == "IGNORE")


@rule("tf.GatherNd", mends=[ignored_policy], order=Order.COMPOSITE)
def gather_nd(op: Op, build: Builder) -> Value | None:
    """Gathers by coordinates from the flattened tensor."""
    if not build.is_for(TOSA_LEGALIZER) and not ignored_policy(op):
        return None
    x, indices = op.operands
    shape, (*positions, depth) = build.shape(x), build.shape(indices)
    table, flat = (
        build.reshape(x, (math.prod(shape[:depth]), -1)),
        flat_indices(build, indices, shape[:depth]),
    )
    if ignored_policy(op):
        rows = build.take(table, build.apply("Maximum", flat, 0))
        rows = build.select(build.reshape(build.apply("Less", flat, 0), (-1, 1)), 0, rows)
    else:
        rows = build.take(table, flat)
    return build.reshape(rows, (*positions, *shape[depth:]))


@defect(TOSA_LEGALIZER, "OneHot", OpSpec.of("OneHot", [2, -1, 0], 4, "f32", 0.0, gives="3x4xf32", axis=-1))
def unchecked_index(op: Op) -> bool:
    """An index out of range, such as -1, should give an empty row. It writes into another row."""
    producer = op.operands[0].producer
    while producer is not None and producer.name == "tf.Cast":
        producer = producer.operands[0].producer
    return producer is None or producer.name not in ("tf.ArgMax", "tf.ArgMin")


@rule("tf.OneHot", owner=TOSA_LEGALIZER, mends=[unchecked_index], order=Order.COMPOSITE)
def one_hot(op: Op, build: Builder) -> Value:
    """Compares each index with every position."""
    indices, depth, on, off = op.operands
    shape = list(build.shape(indices))
    axis = build.attribute("axis", -1) % (len(shape) + 1)
    column = build.reshape(saturated_index(build, indices), (*shape[:axis], 1, *shape[axis:]))
    shape.insert(axis, build.known(depth, "depth").item())
    return build.select(build.apply("Equal", column, build.iota(shape, axis)), on, off)


@rule("tf.ReverseSequence", owner=TOSA_LEGALIZER, order=Order.COMPOSITE)
def reverse_sequence(op: Op, build: Builder) -> Value:
    """Gathers the start of each sequence backwards."""
    x, lengths = op.operands
    axes = [build.attribute("batch_dim", 0) % build.rank(x), build.attribute("seq_dim") % build.rank(x)]
    order = axes + [axis for axis in range(build.rank(x)) if axis not in axes]
    moved = build.transpose(x, order)
    batch, steps = build.shape(moved)[:2]
    mirrored = build.sub(build.reshape(build.cast(lengths, "i32"), (batch, 1)), np.arange(1, steps + 1))
    positions = build.select(build.apply("Less", mirrored, 0), np.arange(steps), mirrored)
    rows = build.add(positions, np.arange(batch)[:, None] * steps)
    taken = build.take(build.reshape(moved, (batch * steps, -1)), rows)
    return build.transpose(build.reshape(taken, build.shape(moved)), np.argsort(order).tolist())
