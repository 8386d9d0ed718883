"""IREE 3.1 reads a slice as if its rows had no gaps, where it reverses or indexes one.

Padding a slice makes a copy of it that has none.
"""

import math

from tfviz.ir import Op, Value
from tfviz.probing.specs import OpSpec
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import Order, defect, rule, tf_ops
from tfviz.targets.legalizers import TOSA_LEGALIZER, XLA_LEGALIZER
from tfviz.targets.runners.iree import IREE


def has_gaps(value: Value) -> bool:
    """Whether `value` is a part of a tensor that leaves out a stretch of each row."""
    while value.producer is not None and value.producer.name in tf_ops("Reshape Squeeze Identity"):
        value = value.producer.operands[0]
    cutting = value.producer
    if cutting is None or cutting.name not in tf_ops("Slice StridedSlice Split SplitV Unpack"):
        return False
    whole, part = cutting.operands[cutting.name == "tf.Split"].tensor, value.tensor
    if not (whole and part and whole.is_static and part.is_static):
        return False
    if whole.rank == part.rank:
        return any(
            size != whole.sizes[axis] and math.prod(part.sizes[:axis]) > 1
            for axis, size in enumerate(part.sizes)
        )
    # An axis was dropped, which leaves gaps unless it was the first.
    return (part.sizes or (1,))[-1] > 1 and part.sizes != whole.sizes[-len(part.sizes) :]


_PART = OpSpec.of("Slice", "5x7xf32", [0, 1], [5, 4], gives="5x4xf32")
_MIRRORED = OpSpec.of("MirrorPad", "3x5xf32", [[2, 0], [1, 3]], gives="5x9xf32", mode="REFLECT")
_ROWS = OpSpec.of("GatherV2", _PART, [2, 0, 1, 2], 0, gives="4x4xf32", batch_dims=0)


@defect(IREE, "MirrorPad", _MIRRORED, after=TOSA_LEGALIZER)
def reversed_margin(op: Op) -> bool:
    """It reads a slice as if its rows had no gaps when it reverses a margin."""
    widths, shape = op.operands[1].constant, op.operands[0].sizes
    return widths is not None and math.prod(shape[:-1]) > 1 and bool(widths[-1].max() > 1)


@defect(IREE, "ReverseV2", OpSpec.of("ReverseV2", _PART, [1], gives="5x4xf32"))
def reversed_slice(op: Op) -> bool:
    """It reads a slice as if its rows had no gaps when it reverses them."""
    axes, rank = op.operands[1].constant, len(op.operands[0].sizes)
    return has_gaps(op.operands[0]) and axes is not None and rank - 1 in axes % max(rank, 1)


@defect(IREE, "GatherV2", _ROWS, after=TOSA_LEGALIZER)
def sliced_rows(op: Op) -> bool:
    """It reads a slice as if its rows had no gaps when it looks them up."""
    axis, shape = op.operands[2].constant, op.operands[0].sizes
    # Any other table is copied by the transpose or the reshape in its lowering.
    return has_gaps(op.operands[0]) and axis in (0, -len(shape)) and math.prod(shape[1:-1]) == 1


@defect(
    IREE,
    "GatherV2 GatherNd",
    OpSpec.of("GatherNd", _PART, [[2, 1], [1, 2]], gives="2xf32"),
    after=XLA_LEGALIZER,
)
def sliced_table(op: Op) -> bool:
    """It reads a slice as if its rows had no gaps when it indexes them."""
    return has_gaps(op.operands[0])


@rule(mends=[reversed_margin])
def mirror_pad(op: Op, build: Builder) -> Value | None:
    """Cuts the margins out of the reversed tensor."""
    widths = build.known(op.operands[1], "paddings").tolist()
    x, skipped = op.operands[0], int(build.attribute("mode") == "REFLECT")
    for axis, (before, after) in enumerate(widths):
        if before or after:
            mirrored, end = build.reverse(x, [axis]), build.shape(x)[axis] - skipped
            head = [build.slice(mirrored, axis, end - before, end)] if before else []
            tail = [build.slice(mirrored, axis, skipped, skipped + after)] if after else []
            x = build.concat([*head, x, *tail], axis)
    return x


@rule(
    "tf.ReverseV2",
    "tf.GatherV2",
    "tf.GatherNd",
    owner=IREE,
    mends=[reversed_slice, sliced_rows, sliced_table],
    order=Order.FINISH,
)
def copy_slices(op: Op, build: Builder) -> Value | None:
    """Copies a slice before it is reversed or indexed."""
    x, *others = op.operands
    if not has_gaps(x):
        return None
    axes = (
        [0]
        if op.name == "tf.GatherNd"
        else (build.known(others[-1], "axis") % build.rank(x)).reshape(-1).tolist()
    )
    if not axes:
        return None
    copy = build.pad(x, [(0, int(axis == axes[0])) for axis in range(build.rank(x))])
    if op.name == "tf.ReverseV2":
        return build.slice(build.reverse(copy, axes), axes[0], 1, build.shape(copy)[axes[0]])
    return build.like([copy, *others], op.result_types)[0]
