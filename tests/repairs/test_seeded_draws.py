"""Stateless random ops, whose numbers XLA's lowering draws otherwise than TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from repair_cases import Case, assert_repaired, lower
from support import traced

SEED = np.int32([1, -2])


@pytest.mark.slow
def test_uniform_and_normal_numbers_are_tensorflows():
    def draws(seed):
        floats = [
            draw([3, 5], seed, dtype=dtype)
            for draw in (tf.random.stateless_uniform, tf.random.stateless_normal)
            for dtype in ("float16", "bfloat16", "float32", "float64")
        ]
        return [
            *floats,
            tf.random.stateless_uniform([6], seed, 0, 10, "int32"),
            tf.random.stateless_uniform([6], seed, None, None, "int64"),
            tf.random.stateless_uniform([], seed, alg="philox"),
            tf.raw_ops.StatelessRandomNormal(shape=[4], seed=seed),
            tf.raw_ops.StatelessRandomUniformInt(shape=[6], seed=seed, minval=0, maxval=9),
            tf.nn.experimental.stateless_dropout(tf.ones([20]), 0.5, seed),
        ]

    assert lower([Case(draws, SEED)], "stablehlo", repair=False).verdict.status == "wrong"
    assert_repaired(
        [Case(draws, SEED), Case(draws, np.int64([-5, 2**40]))], "seeded-draws", target="stablehlo"
    )


def test_other_distributions_stay_wrong_with_the_reason():
    lowered = lower(traced(lambda seed: tf.random.stateless_truncated_normal([6], seed), SEED), "stablehlo")
    assert lowered.verdict.status == "wrong" and "for uniform and normal" in lowered.notes


def test_seeded_dropout_that_keeps_everything_goes():
    def dropout(x, seed):
        return tf.nn.experimental.stateless_dropout(x, tf.constant(0.0), seed)

    assert_repaired([Case(dropout, np.float32([1, 2, 3]), SEED)], "idle-dropout")
