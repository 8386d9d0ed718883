"""StableHLO's gather and scatter as `tf` ops.

Both see their operand as a table, with one row for each position on the axes that the indices choose from.
"""

import math
from dataclasses import dataclass

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.dialects.stablehlo import fields, numbers
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.rules.indexing.gathers import saturated_index
from tfviz.repairs.rules.stablehlo.formulas import JOINS, applied, reduction_of
from tfviz.repairs.rules.stablehlo.layout import clamped_index
from tfviz.repairs.rules.stablehlo.stages import for_unraised

_MOST_WINDOWS_IN_TURN = 16


@dataclass(frozen=True)
class Indexing:
    """The dimension numbers of a gather or a scatter, under names that suit both."""

    shape: tuple[int, ...]
    """The operand's shape."""
    indices: Value
    vector_axis: int
    """The axis of the indices that holds the coordinates of one window."""
    mapped: list[int]
    """The operand's axis for each of those coordinates."""
    batches: dict[int, int]
    """For each batch axis of the operand, that of the indices."""
    dropped: list[int]
    """The operand's axes on which a window has one element, and no axis of its own."""
    window_axes: list[int]
    """The axes of the gathered or scattered values that lie within a window."""
    sizes: list[int]
    """The window's size along each axis of the operand."""

    @staticmethod
    def of(op: Op) -> "Indexing":
        is_gather = op.name == "stablehlo.gather"
        stated = fields(op, "dimension_numbers" if is_gather else "scatter_dimension_numbers")
        keys = (
            "start_index_map operand_batching_dims start_indices_batching_dims "
            "collapsed_slice_dims offset_dims"
            if is_gather
            else "scatter_dims_to_operand_dims input_batching_dims scatter_indices_batching_dims "
            "inserted_window_dims update_window_dims"
        )
        mapped, own, theirs, dropped, window_axes = (stated.get(key, []) for key in keys.split())
        shape, dropped = op.operands[0].sizes, [*dropped, *own]
        spans = iter(op.operands[-1].sizes[axis] for axis in window_axes)
        sizes = (
            numbers(op, "slice_sizes")
            if is_gather
            else [1 if axis in dropped else next(spans) for axis in range(len(shape))]
        )
        indices, [vector_axis] = op.operands[len(op.results)], stated.get("index_vector_dim", [0])
        batches = dict(zip(own, theirs, strict=True))
        return Indexing(shape, indices, vector_axis, mapped, batches, dropped, window_axes, sizes)

    @property
    def batch_shape(self) -> list[int]:
        """The shape of the indices without their coordinates."""
        return [size for axis, size in enumerate(self.indices.sizes) if axis != self.vector_axis]

    @property
    def highest(self) -> list[int]:
        """For each coordinate, the last start at which the window still fits."""
        return [self.shape[axis] - self.sizes[axis] for axis in self.mapped]

    @property
    def order(self) -> tuple[list[int], list[int]]:
        """The operand's axes that choose a row of the table, and those along a row."""
        axes = range(len(self.shape))
        rows = [
            axis
            for axis in axes
            if axis in self.mapped or axis in self.batches or self.sizes[axis] < self.shape[axis]
        ]
        return rows, [axis for axis in axes if axis not in rows]

    def table(self, build: Builder, x: Value) -> Value:
        rows, columns = self.order
        return build.reshape(
            build.transpose(x, rows + columns), (math.prod(self.shape[axis] for axis in rows), -1)
        )

    def starts(self, build: Builder) -> Value:
        """Returns the coordinates with one row for each window."""
        shape, known = (math.prod(self.batch_shape), len(self.mapped)), self.indices.constant
        has_axis = self.vector_axis < build.rank(self.indices)
        if known is not None:
            moved = np.moveaxis(known, self.vector_axis, -1) if has_axis else known
            return build.const(moved.reshape(shape), self.indices.element)
        indices = _signed(build, self.indices)
        return build.reshape(build.move_axis(indices, self.vector_axis, -1) if has_axis else indices, shape)

    def rows(self, build: Builder, starts: Value) -> Value:
        """Returns the table's row for each window, and each place in it. `starts` must be in range."""
        axes = self.order[0]
        strides = {
            axis: math.prod(self.shape[later] for later in axes[at + 1 :]) for at, axis in enumerate(axes)
        }
        offsets = np.zeros((), int)
        for axis in axes:
            offsets = offsets[..., None] + np.arange(self.sizes[axis]) * strides[axis]
        places = np.indices(self.batch_shape, sparse=True)
        batches = sum(
            places[theirs - (theirs > self.vector_axis)] * strides[own]
            for own, theirs in self.batches.items()
        )
        fixed = (
            np.broadcast_to(batches, self.batch_shape).reshape(-1, 1)
            if self.batches
            else np.zeros((1, 1), int)
        )
        steps = np.array([strides[axis] for axis in self.mapped], int)
        if (known := build.constant(starts)) is not None:
            return build.const((known @ steps)[:, None] + fixed + offsets.reshape(1, -1))
        if steps.tolist() != [1]:
            starts = build.reduce(
                "Sum", build.mul(starts, steps), [1] if steps[1:].size else [], keepdims=True
            )
        for addend in (fixed, offsets.reshape(1, -1)):
            starts = build.add(starts, addend) if addend.any() else starts
        return starts

    def value_axes(self) -> tuple[list[int], list[int]]:
        """Returns the axes of the gathered or scattered values in the order of the table, and their sizes."""
        rank = len(self.batch_shape) + len(self.window_axes)
        kept = [axis for axis in range(len(self.shape)) if axis not in self.dropped]
        in_table = [axis for group in self.order for axis in group if axis in kept]
        axes = [axis for axis in range(rank) if axis not in self.window_axes]
        axes += [self.window_axes[kept.index(axis)] for axis in in_table]
        return axes, self.batch_shape + [self.sizes[axis] for axis in in_table]


def _signed(build: Builder, indices: Value) -> Value:
    """Returns indices that were converted to `uint32`, as PyTorch/XLA's are, without that type."""
    x = indices
    while x.producer and x.producer.name == "stablehlo.reshape":
        x = x.producer.operands[0]
    convert = x.producer
    if (
        x.element != "ui32"
        or not convert
        or convert.name != "stablehlo.convert"
        or convert.operands[0].is_float
    ):
        return indices
    # A number that is negative in 32 bits is a large one without its sign.
    wrapped = build.reshape(build.cast(convert.operands[0], "i32"), indices.sizes)
    return build.select(build.apply("Less", wrapped, 0), build.limits(wrapped)[1], wrapped)


@for_unraised("gather")
def raise_gather(op: Op, build: Builder) -> Value:
    """Moves each start into its range, and takes rows of the flattened operand."""
    shapes = [build.shape(x) for x in (*op.operands, *op.results)]
    if 0 in shapes[0] or 0 in shapes[2]:
        return build.full(shapes[2], 0, op.results[0].element)
    indexing = Indexing.of(op)
    starts = clamped_index(build, indexing.starts(build), indexing.highest)
    rows = indexing.rows(build, starts)
    known = build.constant(rows)
    taken = build.take(
        indexing.table(build, op.operands[0]), build.reshape(rows, [-1]) if known is None else known.ravel()
    )
    axes, sizes = indexing.value_axes()
    return build.transpose(build.reshape(taken, sizes), np.argsort(axes).tolist())


@for_unraised("scatter")
def raise_scatter(op: Op, build: Builder) -> list[Value]:
    """Updates rows of the flattened operand, and skips each window that is out of range."""
    count = len(op.results)
    operands, updates = op.operands[:count], op.operands[count + 1 :]
    if any(0 in build.shape(x) for x in (*operands, *updates)):
        return operands
    indexing = Indexing.of(op)
    tables = [indexing.table(build, x) for x in operands]
    slots, width = build.shape(tables[0])
    values = [build.reshape(build.transpose(x, indexing.value_axes()[0]), (-1, width)) for x in updates]
    # What is skipped goes to one more row.
    rows = _rows_or_else(build, indexing, slots)
    tables = _scattered(build, op, [build.pad(x, [(0, 1), (0, 0)]) for x in tables], rows, values)
    order = [axis for group in indexing.order for axis in group]
    shaped = (
        build.reshape(build.slice(x, 0, 0, slots), [indexing.shape[axis] for axis in order]) for x in tables
    )
    return [build.transpose(x, np.argsort(order).tolist()) for x in shaped]


def _rows_or_else(build: Builder, indexing: Indexing, outside: int) -> Value:
    """Returns the rows of each window, or `outside` for those of a window that does not fit."""
    starts = indexing.starts(build)
    nearest = clamped_index(build, starts, indexing.highest)
    rows = indexing.rows(build, nearest)
    if (known := build.constant(starts)) is not None:
        fits = (known == build.known(nearest, "indices")).all(1, keepdims=True)
        return build.const(np.where(fits, build.known(rows, "indices"), outside))
    is_inside = build.apply("Equal", saturated_index(build, starts), nearest)
    return build.select(build.reduce("All", is_inside, [1], keepdims=True), rows, outside)


def overwrites(op: Op) -> bool:
    """Whether a scatter's region gives the updates as they are."""
    return op.terminator.operands == op.arguments[len(op.results) :]


def _scattered(build: Builder, op: Op, tables: list[Value], rows: Value, values: list[Value]) -> list[Value]:
    def column(ids: Value) -> Value:
        known = build.constant(ids)
        return build.reshape(ids, (-1, 1)) if known is None else build.const(known.reshape(-1, 1))

    def updated(name: str, olds: list[Value], ids: Value, news: list[Value]) -> list[Value]:
        pairs = zip(olds, news, strict=True)
        return [build.op(f"tf.TensorScatter{name}", [old, column(ids), new], old.type) for old, new in pairs]

    if overwrites(op):
        return updated("Update", tables, rows, values)
    [table, *_], name = tables, reduction_of(op)
    if name in ("Sum", "Min", "Max"):
        return updated("Add" if name == "Sum" else name, tables, rows, values)
    if name:
        # A product of zeros and ones is their conjunction, and their maximum their disjunction.
        numeric = values[0] if name == "Prod" else build.cast(values[0], "i32")
        operands = [numeric, build.reshape(rows, [-1]), build.const(build.shape(table)[0])]
        segments = f"tf.UnsortedSegment{'Max' if name == 'Any' else 'Prod'}"
        joined = build.op(segments, operands, build.type(table).with_element(numeric.element))
        return [
            build.apply(JOINS[name], table, joined if name == "Prod" else build.apply("Greater", joined, 0))
        ]
    windows, places = build.shape(rows)
    turns = 1 if op.attribute("unique_indices") else windows
    if turns > _MOST_WINDOWS_IN_TURN:
        raise Decline(f"its {windows} windows may overlap, so its region would have to run on each in turn")
    length = windows * places // turns
    for start in range(0, windows * places, length):
        ids = build.slice(build.reshape(rows, [-1]), 0, start, start + length)
        parts = [build.slice(x, 0, start, start + length) for x in values]
        tables = updated(
            "Update", tables, ids, applied(build, op, [*(build.take(x, ids) for x in tables), *parts])
        )
    return tables
