"""Gathers, scatters, segment reductions and sorting."""

import numpy as np
import pytest
import tensorflow as tf
from repair_cases import Case, Draw, assert_repaired, assert_text_repaired, lower


def gather_case(draw):
    shape = draw.shape(draw.number(1, 5), 4)
    axis = draw.number(0, len(shape))
    batch = draw.choice(0, draw.number(0, axis + 1))
    positions = shape[:batch] + draw.shape(draw.number(0, 3), 3)
    indices = draw.ints(0, shape[axis], *positions, dtype=draw.choice("int32", "int64"))
    options = {"axis": draw.choice(axis, axis - len(shape)), "batch_dims": batch}
    return Case(lambda x, i: tf.gather(x, i, **options), draw.floats(*shape), indices, label=str(options))


def test_gathers():
    draw = Draw()
    cases = [gather_case(draw) for _ in range(14)]
    cases += [
        Case(lambda x, i: tf.gather(x, i, axis=1, batch_dims=-1), draw.floats(2, 5), draw.ints(0, 5, 2, 3)),
        Case(lambda x, i: tf.gather(x, i, axis=2), draw.floats(2, 2, 2, 2), draw.ints(0, 2, 2)),
        Case(tf.gather, draw.bools(5), draw.ints(0, 5, 7)),
        Case(tf.gather_nd, draw.floats(3, 4, 2), draw.ints(0, 3, 2, 3, 2, dtype="int64")),
        Case(tf.gather_nd, draw.floats(3, 4), draw.ints(0, 3, 2)),
        Case(lambda x: tf.gather_nd(x, [[2], [0]]), draw.floats(3, 4)),
        Case(lambda x, i: tf.gather_nd(x, i, batch_dims=1), draw.floats(2, 4, 3), draw.ints(0, 4, 2, 3, 1)),
        Case(lambda x, n: tf.reverse_sequence(x, n, 0, 2), draw.floats(4, 2, 3), np.int32([0, 4, 3])),
    ]
    assert_repaired(cases, "gather", "gather-nd", "reverse-sequence")


def test_a_gather_that_leaves_out_its_default_attribute():
    text = """
    func.func @main(%x: tensor<3x2xf32>, %i: tensor<2xi32>) -> tensor<2x2xf32> {
      %axis = "tf.Const"() {value = dense<0> : tensor<i32>} : () -> tensor<i32>
      %0 = "tf.GatherV2"(%x, %i, %axis) : (tensor<3x2xf32>, tensor<2xi32>, tensor<i32>) -> tensor<2x2xf32>
      return %0 : tensor<2x2xf32>
    }"""
    assert_text_repaired(text, [[Draw().floats(3, 2), np.int32([2, 0])]], "gather")


def test_one_hot_with_indices_out_of_range():
    draw = Draw()
    cases = [
        Case(lambda i, axis=axis: tf.one_hot(i, 4, axis=axis), draw.ints(-2, 6, 2, 3, dtype=dtype))
        for axis, dtype in [(-1, "int32"), (0, "int64"), (1, "int32")]
    ]
    cases += [Case(lambda i, on: tf.one_hot(i, 3, on, -1), np.int32(1), np.int32(7))]
    assert_repaired(cases, "one-hot", repair=["narrow-integers"])


def test_scatters_with_repeated_indices():
    draw = Draw()
    x, indices, updates = draw.floats(3, 2, 2), draw.ints(0, 2, 2, 3, 2), draw.floats(2, 3, 2)
    names = ["update", "add", "sub", "min", "max"]
    cases = [
        Case(getattr(tf, f"tensor_scatter_nd_{name}"), x, indices, updates, label=name) for name in names
    ]
    cases += [
        Case(lambda x, y: tf.tensor_scatter_nd_update(x, indices, y), x, updates),
        Case(lambda x, y: tf.tensor_scatter_nd_add(x, [[2], [0]], y), x, draw.floats(2, 2, 2)),
        Case(lambda i, y: tf.scatter_nd(i, y, [3, 2, 2]), indices, updates),
        Case(lambda i, y: tf.scatter_nd(i, y, [4]), np.int32([[3], [1]]), np.float32([np.inf, 2])),
        Case(lambda x, y: tf.dynamic_stitch([[0, 2], 1], [x, y]), draw.floats(2, 3), draw.floats(3)),
        Case(tf.math.invert_permutation, np.int32([2, 0, 3, 1])),
    ]
    assert_repaired(cases, "tensor-scatter", "scatter-nd", "dynamic-stitch", "invert-permutation")


def test_unsorted_segments_with_empty_and_dropped_ones():
    draw = Draw()
    ids = np.int32([[3, -1, 0], [0, 3, 1]])
    cases = [
        Case(
            lambda x, i, name=name: getattr(tf.math, f"unsorted_segment_{name}")(x, i, 5), x, ids, label=name
        )
        for name in ("sum", "prod", "min", "max")
        for x in (draw.floats(2, 3, 2), draw.ints(-9, 9, 2, 3))
    ]
    assert_repaired(cases, "unsorted-segments")


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_sorted_segments(target):
    x = Draw().floats(5, 2)
    cases = [
        Case(lambda x, name=name: getattr(tf.math, f"segment_{name}")(x, [0, 0, 2, 2, 2]), x, label=name)
        for name in ("sum", "prod", "max", "mean")
    ]
    assert_repaired(cases, "sorted-segments", target=target)


def test_a_huge_scatter_is_declined():
    indices, updates = np.zeros((1 << 15, 1), "int32"), np.zeros(1 << 15, "float32")
    lowered = lower([Case(lambda i, y: tf.scatter_nd(i, y, [1 << 15]), indices, updates)])
    assert lowered.verdict.leftover == {"tf.ScatterNd": 1}
    assert "would take too much memory" in lowered.notes


def test_top_k_with_ties_and_infinities():
    draw = Draw()
    cases = [
        Case(
            lambda x: tuple(tf.math.top_k(x, 3)), np.float32([[1, 2, 2, 0], [-np.inf, 5, -np.inf, -np.inf]])
        ),
        Case(lambda x: tuple(tf.math.top_k(x, 10)), draw.ints(-4, 4, 2, 2, 12)),
        Case(lambda x: tf.sort(x, 0), draw.floats(9, 2)),
    ]
    assert_repaired(cases, "top-k")


def test_searches():
    draw = Draw()
    table, values = np.sort(draw.ints(0, 6, 2, 5)), draw.ints(-1, 7, 2, 4)
    cases = [
        Case(tf.searchsorted, table, values),
        Case(lambda table, values: tf.searchsorted(table, values, "right"), table, values),
        Case(lambda x: tf.raw_ops.Bucketize(input=x, boundaries=[0.0, 1.5, 3.0]), values),
        Case(lambda x, i: tf.math.in_top_k(i, x, 2), draw.floats(6, 4).round(), draw.ints(0, 5, 6)),
    ]
    assert_repaired(cases, "search-sorted", "bucketize", "in-top-k")


def test_what_also_goes_wrong_in_stablehlo():
    cases = [
        Case(tf.math.invert_permutation, np.int32([2, 0, 3, 1])),
        Case(lambda x, i: tf.math.in_top_k(i, x, 1), np.float32([[-1, -2], [-1, -2]]), np.int32([0, 2])),
    ]
    assert_repaired(cases, "invert-permutation", "in-top-k", target="stablehlo")
