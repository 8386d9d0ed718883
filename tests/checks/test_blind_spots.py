"""Faults that show only on some values, which the default check must draw, and right modules beside them."""

import numpy as np
import pytest
import tensorflow as tf
from support import planted, traced

import tfviz

TABLE = np.arange(10, dtype="float32") ** 2 + 1
RELU_FOR_ABS = planted("tf.Abs", lambda build, x: build.apply("Relu", x))


def scaled(op, factor):
    """A repair whose result is too large by `factor`. It computes in float32, so that nothing else is off."""
    formulas = {
        "tf.Tanh": lambda build, x: build.sub(build.mul(build.apply("Sigmoid", build.mul(x, 2)), 2), 1),
        "tf.Square": lambda build, x: build.mul(x, x),
    }
    return planted(
        op,
        lambda build, x: build.cast(build.mul(formulas[op](build, build.cast(x, "f32")), factor), x.element),
    )


def clipping_one_hot(build, indices, depth, on, off):
    column = build.reshape(build.apply("Minimum", indices, 4), (-1, 1))
    return build.select(build.apply("Equal", column, build.iota((1, 5), 1)), on, off)


def in_loop(x):
    return tf.while_loop(lambda at, _: at < 99, lambda at, y: (at + 1, tf.square(x)), (0, x))[1]


FAULTS = {
    "an input that is called a mask": (
        tf.square,
        tf.TensorSpec([4], name="masked_image"),
        planted("tf.Square", lambda build, x: build.apply("Abs", x)),
    ),
    "a logarithm that takes negative inputs": (lambda x: tf.abs(x) + tf.math.log(x + 10), [4], RELU_FOR_ABS),
    "a logarithm beside the fault": (lambda x: (tf.abs(x), tf.math.log(x)), [9], RELU_FOR_ABS),
    "a root on one side of a select": (lambda x: tf.where(x > 0, tf.sqrt(x), tf.abs(x)), [9], RELU_FOR_ABS),
    "an arc beside the fault": (lambda x: tf.abs(x) + tf.asin(x), [40], RELU_FOR_ABS),
    "small numbers": (
        lambda x: x / tf.reduce_max(tf.abs(x)),
        [4],
        planted(
            "tf.RealDiv", lambda build, x, y: build.mul(x, build.apply("Reciprocal", build.add(y, 1e-7)))
        ),
    ),
    "an index past a one-hot": (
        lambda x: tf.one_hot(x, 5),
        tf.TensorSpec([12], "int32"),
        planted("tf.OneHot", clipping_one_hot),
    ),
    "an index that the model takes into range": (
        lambda x: tf.gather(TABLE, tf.where(x < 0, x + 10, x)),
        tf.TensorSpec([12], "int32"),
        planted("tf.AddV2", lambda build, x, y: build.apply("Neg", x)),
    ),
    "4% in bfloat16": (tf.tanh, tf.TensorSpec([4, 32], "bfloat16"), scaled("tf.Tanh", 1.04)),
    "0.5% in float16": (tf.tanh, tf.TensorSpec([4, 32], "float16"), scaled("tf.Tanh", 1.005)),
    "4% in bfloat16, in a loop": (in_loop, tf.TensorSpec([32], "bfloat16"), scaled("tf.Square", 1.04)),
}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow if "in a loop" in name else ()) for name in FAULTS]
)
def test_the_fault_is_found_and_the_model_matches_without_it(name):
    function, spec, fault = FAULTS[name]
    run = tfviz.lower(traced(function, spec), repair=[fault])
    assert (run.status, run.check().outcome, run.status) == ("complete", "mismatch", "wrong")
    assert run.findings[0].op == fault.ops[0] and "tolerance" not in run.findings[0].next_step
    assert tfviz.lower(traced(function, spec), repair=True).check().outcome == "match"


def test_a_model_with_large_weights_gets_small_numbers_where_it_divides_by_its_input():
    kernel = tf.constant(np.random.default_rng(0).standard_normal((2300, 2300), "float32"))
    front_end, _, fault = FAULTS["small numbers"]
    assert not tfviz.lower(traced(lambda x: front_end(x) @ kernel, [1, 2300]), repair=[fault]).check()
    assert "2 sets" in tfviz.lower(traced(lambda x: x @ kernel / 3, [1, 2300]), repair=True).check().method


@pytest.mark.parametrize("fill", [-1e4, np.finfo("float32").min])
@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_an_attention_mask_is_known_by_its_use(fill, dtype):
    def attend(scores, flags):
        return tf.nn.softmax(scores + (1 - tf.cast(flags[:, None], "float32")) * fill)

    check = tfviz.lower(traced(attend, [2, 3, 8], tf.TensorSpec([2, 8], dtype)), repair=True).check()
    assert check.outcome == "match" and check.max_error < 1e-6
    assert "whole numbers" in check.method


def test_inputs_are_drawn_from_what_tensorflow_accepts():
    def model(shifted, flags):
        with tf.control_dependencies([tf.debugging.assert_less_equal(flags, 1)]):
            return tf.gather(TABLE, shifted + 7), flags * 3

    specs = [tf.TensorSpec([30], "int32")] * 2
    check = tfviz.lower(traced(model, *specs), repair=True).check()
    assert check.outcome == "match" and "integers of 0 and 1" in check.method


def test_a_nan_that_a_target_treats_otherwise_is_no_mismatch():
    run = tfviz.lower(traced(lambda x: tf.where(tf.math.log(x) < 0.5, x, x * 3), [20]))
    assert [finding.cause for finding in run.findings] == ["edge-case"]
    assert run.check().outcome == "match" and "both signs" in run.last_check.method


def test_a_larger_tolerance_is_advised_only_where_rounding_explains_the_error():
    run = tfviz.lower(traced(lambda x: tf.reduce_sum(x * 1.1, 1), [4, 999]), repair=True)
    assert not run.check(tolerance=0) and "tolerance" in run.findings[0].next_step
    assert run.check()
    # TOSA bounds only the absolute error of tanh, which on small numbers is a large share.
    assert tfviz.lower(traced(tf.tanh, [8])).check(tolerance=1e-4)


def test_a_mismatch_names_the_users_own_repair():
    run = tfviz.lower(traced(tf.abs, [4]), repair=[RELU_FOR_ABS])
    assert not run.check() and "`planted`" in run.findings[0].next_step
    assert "--repair-with REPAIRS.py" in run.findings[0].reproducer


def old_dropout(x, keep):
    return x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x), 0.0, 1.0))


@pytest.mark.parametrize(("target", "repair"), [("tosa", True), ("stablehlo", False)])
def test_dropout_that_keeps_everything_is_checked(target, repair):
    def model(x):
        halves = [tf.nn.dropout(tf.cast(x, dtype), tf.zeros([], dtype)) for dtype in ("float16", "bfloat16")]
        return tf.nn.dropout(tf.tanh(x), tf.constant(0.0)), old_dropout(x, 1 - tf.constant(0.0)), halves

    assert tfviz.lower(traced(model, [3, 8]), target, repair=repair).check().outcome == "match"


@pytest.mark.parametrize(
    "model",
    [
        lambda x: tf.nn.dropout(x, 1e-6),
        lambda x: old_dropout(x, 0.999999),
        lambda x: x + tf.random.uniform([8]),
        lambda x: x + tf.floor(tf.random.uniform([8]) - tf.random.uniform([8])),
    ],
)
def test_random_numbers_that_matter_are_never_compared(model):
    check = tfviz.lower(traced(model, [8]), "stablehlo").check()
    assert check.outcome == "not run" and "random numbers" in check.reason
