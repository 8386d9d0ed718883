"""Repairs keep values where the last digit, a NaN or an index out of range matters."""

import numpy as np
import pytest
import tensorflow as tf
from repair_cases import Case, assert_repaired, lower

import tfviz
from conformance.fuzz import judge
from tfviz.ir import parse
from tfviz.repairs.analysis.ranges import bounds_of

inf, nan, f32, i32 = np.inf, np.nan, np.float32, np.int32
WHOLE = f32([41, 47, 55, 61, 82])
FAR = f32([41e34, 47e-34, 55e30, 61e-30, 3e38])
POLICY = {"bad_indices_policy": "IGNORE"}
STRAYS = i32([[0, 1], [0, 4], [1, -1]])
EXACT = [
    *(Case(lambda x, y: (tf.floor(x / y), x / y >= 1), each, each) for each in (WHOLE, FAR)),
    Case(lambda x: tf.cast(x / 41.0 + 1, "int32"), WHOLE),
    Case(lambda x, y: tf.floor(x / tf.sqrt(y)), WHOLE, WHOLE**2),
    Case(lambda x: tf.cast(tf.sqrt(x), "int32"), f32(np.arange(1, 999) ** 2)),
    Case(lambda x: tf.floor(tf.reduce_mean(x, 1)), np.ones((2, 41), f32)),
    Case(lambda x, y: x / y, np.float16([0.001, 3]), np.float16([0.00001, 7])),
    Case(lambda x: tf.math.log(0.5 * tf.math.erfc(x)), f32([1, 3, 4, 5])),
    Case(lambda x: (tf.where(x < 0.5, 1.0, 0.0), ~(x >= 0.5)), f32([nan, 0, 1])),
    Case(lambda x: tf.math.log(tf.nn.softmax(x)), f32([0, 200])),
    Case(lambda x, u: tf.tensor_scatter_nd_min(x, [[1]], u), f32([inf] * 3), f32([2])),
    Case(lambda x, at: tf.math.unsorted_segment_max(x, at, 1), f32([-inf] * 2), i32([0, 0])),
    Case(lambda s, t: tf.math.in_top_k(t, s, 1), f32([[nan, 1, 2], [nan] * 3]), i32([2, 0])),
    Case(lambda x, at: tf.raw_ops.GatherNd(params=x, indices=at, **POLICY), np.eye(2, 3, 1, f32) + 1, STRAYS),
    Case(
        lambda u, at: tf.raw_ops.ScatterNd(indices=at, updates=u, shape=[2, 3], **POLICY), WHOLE[:3], STRAYS
    ),
    Case(lambda x: x % 7.0, f32([1e9, 5, -3e38])),
    Case(lambda x: x * 48271 + 2_000_000_000, i32([5, 50_000, 44_000])),
]


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_awkward_values(target):
    assert_repaired(EXACT, target=target)


def test_ordinary_quotients_and_bounded_sums_are_left_alone():
    cases = [
        Case(lambda x, y: tf.tanh(x / y) > 0.5, WHOLE, WHOLE),
        Case(lambda x: tf.floor(x / 4.0), WHOLE),
        Case(lambda x: tf.argmax(x, output_type="int32") + 1, i32([1, 2])),
        Case(lambda at: tf.gather(WHOLE, at + 1), i32([1, 2])),
    ]
    assert not {"last-digit", "kept-divisions", "wrap-around"} & set(lower(cases).fired)


@pytest.mark.parametrize(
    ("target", "function"), [("tosa", lambda x: x < 1.0), ("stablehlo", lambda x: ~(x > 1.0))]
)
def test_a_fault_only_on_nan_gets_a_finding_and_leaves_the_status(target, function):
    run = tfviz.lower(function, target, inputs={"x": (3,)})
    assert (run.check().outcome, run.status, [one.cause for one in run.findings]) == (
        "match",
        "complete",
        ["edge-case"],
    )
    assert (run.check([nan, 0, 2]).outcome, run.status) == ("mismatch", "wrong")
    assert tfviz.lower(function, target, inputs={"x": (3,)}, repair=True).findings == []


def test_a_detector_without_sizes_does_not_acquit():
    for shape in [(None, 4, 4, 1), (1, None, None, 1)]:
        run = tfviz.lower(lambda x: tf.image.resize(x, [8, 8], "nearest"), inputs={"x": shape})
        assert (
            "wrong-values" in [one.cause for one in run.findings]
            or "tf.ResizeNearestNeighbor" in run.leftover
        )


def test_no_value_leaves_its_bounds():
    rng = np.random.default_rng(0)
    ops = [tf.add, tf.subtract, tf.multiply, tf.maximum, tf.minimum, tf.bitwise.bitwise_and]
    ops += [lambda x, _: x // -3, lambda x, _: x % 7, lambda x, _: abs(x), lambda x, _: tf.cumsum(-x)]
    plan = [(ops[rng.integers(len(ops))], rng.integers(at + 1), rng.integers(at + 1)) for at in range(150)]

    def model(x):
        pool = [tf.cast(x, "int32")]
        for op, first, second in plan:
            pool.append(op(pool[first], pool[second]))
        return pool

    given = np.arange(-128, 128, dtype="int8")
    entry = parse(tfviz.lower(model, passes="", inputs={"x": "256:int8"}).steps[0].ir).entry
    bounds = [bounds_of(value) for value in entry.terminator.operands]
    assert all(
        low <= min(x) and max(x) <= high
        for (low, high), x in zip(bounds, map(np.array, model(given)), strict=True)
    )
    assert sum(one.size < 2**30 for one in bounds) > 100


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
@pytest.mark.slow
def test_a_slice_of_the_seeded_graphs(target):
    outcomes = {seed: judge(seed, target) for seed in (*range(20), 442, 1053, 1758)}
    assert {seed: one for seed, one in outcomes.items() if not one[0].startswith("right")} == {}


def test_a_size_that_is_a_quotient_of_sizes_is_folded_exactly():
    def function(x):
        return tf.reshape(x, [tf.cast(tf.cast(tf.size(x), tf.float64) / 49.0, tf.int32), -1])

    run = tfviz.lower(tf.function(function).get_concrete_function(tf.TensorSpec([49])), repair=True)
    assert (run.status, run.outputs[0].shape) == ("complete", (1, 49))
