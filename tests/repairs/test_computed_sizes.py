"""StableHLO with sizes that are computed: either XLA runs the module, or it is not `complete`."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf
from diagnosing import explained, only
from repair_cases import Draw, assert_complete, lower
from support import assert_right, traced

import tfviz
from tfviz.targets import TARGETS


def assert_right_at(model, spec, shapes):
    lowered = lower(traced(model, spec), "stablehlo")
    assert_complete(lowered)
    for shape in shapes:
        x = Draw().floats(*shape)
        results = zip(TARGETS["stablehlo"].runner.run(lowered.text, [x]), model(tf.constant(x)), strict=True)
        for number, (actual, expected) in enumerate(results):
            np.testing.assert_array_equal(actual, expected, f"result {number} for {shape}", strict=True)


def padded(x, width, **options):
    return tf.pad(x, [[0, 0], [0, width], [0, 0]], **options)


def test_an_open_length_is_padded_to_a_multiple():
    def model(x):
        batch, n = tf.shape(x)[0], tf.shape(x)[1]
        real = tf.cast(n, tf.float32)
        widths = [
            -n % 8,
            (8 - n % 8) % 8,
            (n + 7) // 8 * 8 - n,
            -(-n // 8) * 8 - n,
            n // -3 * -3 - n,
            -(n % -5),
            tf.truncatemod(n - 9, 4) + 4 + tf.abs(tf.truncatediv(n - 9, 4)),
            tf.cast(tf.math.ceil(n / 8), tf.int32) * 8 - n,
            tf.cast(tf.math.ceil(real / 7) * 7 - real, tf.int32),
            tf.cast(real * 1.5, tf.int32) + tf.cast(tf.floor((real - 9) / 3), tf.int32) + 3,
            tf.where(n % 8 == 0, 0, 8 - n % 8),
            tf.cast((n > 4) & ~(n >= 9), tf.int32),
        ]
        windows = tf.reshape(padded(x, -n % 8), [batch, -1, 8, 4])
        return [
            *(padded(x, width) for width in widths),
            padded(x, -n % 8, constant_values=-1.5),
            tf.pad(x, tf.stack([tf.shape(x) % 2, -tf.shape(x) % 4], 1)),
            tf.pad(x, [[0, 0], [-tf.shape(x, tf.int64)[1] % 8, 1], [0, 0]]),
            tf.reshape(windows[:, :, ::-1], [batch, -1, 4])[:, :n],
        ]

    assert_right_at(model, [None, None, 4], [(2, 5, 4), (1, 8, 4), (3, 21, 4), (2, 0, 4), (0, 3, 4)])


def test_arithmetic_on_a_size_keeps_its_own_type():
    def model(x):
        n, wide = tf.cast(tf.shape(x)[0], tf.float32), tf.shape(x, tf.int64)
        return [
            tf.cast(n * 44100.0 / 16000.0, tf.int32),
            tf.floor(n * n * 200.0),
            tf.reduce_sum(tf.square(tf.cast(tf.shape(x), tf.float32))),
            tf.reduce_max(wide * 2**40),
        ]

    assert_right_at(model, [None], [(3,), (160_000,)])


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_a_size_whose_arithmetic_outgrows_32_bits_is_right_or_left(dtype):
    def model(x):
        return [tf.ones([tf.cast(tf.cast(tf.shape(x)[0], dtype) * 44100 // 16000, tf.int32)])]

    if lower(traced(model, [None]), "stablehlo").verdict.status == "complete":
        assert_right_at(model, [None], [(160_000,)])


def test_a_signal_with_an_open_batch_is_cut_into_frames():
    assert_right_at(
        lambda x: [tf.signal.frame(x, 16, 8), tf.signal.frame(x, 6, 4, True)], [None, 64], [(2, 64)]
    )
    assert_right(traced(lambda x: tf.abs(tf.signal.stft(x, 16, 8)), [None, 64]), "stablehlo")


def test_a_length_that_must_be_a_multiple_is_tried_and_suggested():
    def model(x):
        rows = tf.reshape(x, [-1, 100])
        return tf.pad(rows, [[0, tf.cast(tf.sqrt(tf.cast(tf.shape(rows)[0], tf.float32)), tf.int32)], [0, 0]])

    finding = only(explained(traced(model, tf.TensorSpec([None], name="x")), "stablehlo", repair=True))
    assert finding.cause == "dynamic-shape" and '"x": (100,)' in finding.next_step


def test_an_open_length_is_mirrored():
    def model(x):
        widths = [[0, 0], [2, -tf.shape(x)[1] % 4], [1, 0]]
        return [tf.pad(x, widths, mode) for mode in ("REFLECT", "SYMMETRIC")]

    assert_right_at(model, [None, None, 2], [(2, 5, 2), (1, 8, 2)])


def test_sizes_of_zero():
    def model(x):
        batch, n = tf.shape(x)[0], tf.shape(x)[1]
        return [
            *(tf.reshape(x, shape) for shape in ([batch, -1], [-1, n], [batch, n, -1], [-1, 2])),
            *(x[:, 1:], x[:, :-1], x[::-2], x[-2:, ::3], tf.tile(x, [2, n, 1]), tf.range(n)),
            *tf.split(x, 2, 2),
            tf.gather(x, tf.range(n), axis=1),
        ]

    assert_right_at(model, [None, None, 2], [(0, 3, 2), (2, 0, 2), (0, 0, 2), (2, 3, 2)])


BY_VALUES = {
    "pad": lambda x, n: tf.pad(x, [[0, n], [0, 0]]),
    "slice": lambda x, n: tf.slice(x, [0, 0], [n, 2]),
    "strided": lambda x, n: x[:n],
    "tile": lambda x, n: tf.tile(x, [n, 1]),
    "range": lambda x, n: (x, tf.range(n)),
    "reshape": lambda x, n: tf.reshape(x, [n, -1]),
    "fill": lambda x, n: (x, tf.fill([n], 1.0)),
}


@pytest.mark.parametrize("name", BY_VALUES)
def test_a_size_that_depends_on_values_is_never_complete(name):
    source = traced(BY_VALUES[name], [None, 2], tf.TensorSpec([], tf.int32))
    run = explained(source, "stablehlo", repair=True)
    assert run.status == "partial" and "Give the sizes" not in only(run).next_step


def test_the_op_that_values_size_is_left_with_a_cut_that_works():
    source = traced(lambda x, n: tf.exp(tf.pad(tf.tanh(x), [[0, n]])), [None], tf.TensorSpec([], tf.int32))
    run = explained(source, "stablehlo", repair=True)
    finding = only(run)
    assert (run.status, run.leftover) == ("partial", {"stablehlo.dynamic_pad": 1})
    assert finding.cause == "data-dependent-shape" and "XLA cannot run" in finding.message
    outputs = json.loads(re.search(r"`outputs=(.*?)`", finding.next_step)[1])
    assert tfviz.lower(source, "stablehlo", outputs=outputs).status == "complete"


def test_stock_padding_is_left_and_repairs_are_offered():
    run = explained(traced(lambda x: padded(x, -tf.shape(x)[1] % 8), [None, None, 4]), "stablehlo")
    assert run.status == "partial" and "`repair=True`" in only(run).next_step


def test_a_size_that_needs_floats_is_left_and_fixed_sizes_are_offered():
    def model(x):
        return padded(x, tf.cast(tf.sqrt(tf.cast(tf.shape(x)[1], tf.float32)), tf.int32))

    source = traced(model, tf.TensorSpec([None, None, 4], name="x"))
    finding = only(explained(source, "stablehlo", repair=True))
    assert finding.cause == "dynamic-shape" and '"x": (1, 16, 4)' in finding.next_step
    assert tfviz.lower(source, "stablehlo", inputs={"x": (1, 16, 4)}, repair=True).status == "complete"


def test_loops_and_branches_that_change_a_size_are_left():
    def growing(x):
        return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.concat([y, y], 0)), (0, x))[1]

    def branching(x):
        return tf.cond(tf.shape(x)[1] % 8 > 0, lambda: padded(x, -tf.shape(x)[1] % 8), lambda: x)

    assert only(explained(traced(growing, [None]), "stablehlo", repair=True)).cause == "control-flow"
    source = traced(branching, tf.TensorSpec([1, None, 4], name="x"))
    assert "Give the sizes" in only(explained(source, "stablehlo", repair=True)).next_step
    assert tfviz.lower(source, "stablehlo", inputs={"x": (1, 5, 4)}, repair=True).status == "complete"


@pytest.mark.parametrize(
    "model",
    [
        lambda x, y: tf.reshape(x, [-1, 37]),
        lambda x, y: tf.slice(x, [1], tf.shape(y)) + y,
        lambda x, y: tf.pad(x, [[0, 1000 // (tf.shape(y)[0] // 18)]]),
    ],
)
def test_sizes_that_the_model_does_not_accept_are_no_refusal(model):
    lowered = lower(traced(model, [None], [None]), "stablehlo")
    assert_complete(lowered)
    TARGETS["stablehlo"].runner.run(lowered.text, [np.zeros(37), np.zeros(20)])
