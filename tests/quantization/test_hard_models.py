"""Models and data that the plain recipe for quantizing gets wrong, or cannot take."""

import json
import re

import numpy as np
import pytest
import tensorflow as tf
from support import traced

import tfviz

RANDOM = np.random.default_rng(0)
SAMPLES = RANDOM.uniform(-1, 1, (64, 16)).astype("float32")
KERNEL = RANDOM.normal(0, 0.3, (16, 16)).astype("float32")
IS_SEEN = np.arange(16) < 10


def quantized(function, target="tflite", shape=(1, 16), **options):
    options = {"quantize": "int8", "calibration": SAMPLES} | options
    return tfviz.lower(traced(function, list(shape)), target, **options)


def output_error(run):
    return run.accuracy().attrs["outputs"]["output"]["error"]


def test_a_repair_for_rare_floats_does_not_cost_accuracy():
    run = quantized(lambda x: tf.nn.softplus(x @ KERNEL), repair=True)
    assert (run.status, run.findings) == ("complete", []) and output_error(run) < 0.05


def test_an_open_batch_takes_a_batched_dataset_as_single_samples():
    batches = tf.data.Dataset.from_tensor_slices(SAMPLES).batch(10)
    run = quantized(lambda x: x @ KERNEL, "tosa", (None, 16), calibration=batches)
    assert (run.status, run.inputs[0].shape) == ("complete", (1, 16))
    assert "16 samples kept out" in " ".join(repr(run).split())


def test_a_mask_of_infinities_stays_in_float():
    run = quantized(lambda x: tf.nn.softmax(x @ KERNEL + np.where(IS_SEEN, 0, -np.inf).astype("float32")))
    assert output_error(run) < 0.05 and "meet an infinity" in " ".join(repr(run).split())


def test_a_mask_of_large_numbers_gives_a_step_that_helps():
    mask = np.where(IS_SEEN, 0, -1e9).astype("float32")
    run = quantized(lambda x: tf.nn.softmax(tf.tanh(x @ KERNEL) * 3 + mask))
    [finding] = run.findings
    assert finding.cause == "accuracy-loss" and "keep_float" in finding.next_step


def test_a_loss_is_blamed_on_a_layer_that_feeds_the_output():
    def function(x):
        # The cap hides the large error of `exp`.
        lopsided = tf.abs(x * np.where(np.arange(16), 1, 100).astype("float32"))
        return {"capped": tf.minimum(tf.exp(x * 9), 2.0), "lossy": lopsided[:, 1:]}

    run = quantized(function)
    [finding] = run.findings
    assert (run.accuracy().op[0], finding.op) == ("tfl.exp", "tfl.strided_slice")
    assert "the output `lossy`" in finding.message


def first_scaled(x, first, others=1):
    return x * np.where(np.arange(16), others, first).astype("float32")


def lossy(x, name):
    with tf.name_scope(name):
        return first_scaled(tf.tanh(x), 5000)[:, 1:] + x[:, 1:] * 0.01


def fine(x, name):
    # A layer here has a large error, which the sum hides.
    with tf.name_scope(name):
        return tf.tanh(first_scaled(x, 1, 1e-6))[:, 1:] * 0.5 + x[:, 1:]


@pytest.mark.parametrize("second", [lossy, fine])
def test_the_layers_to_keep_in_float_are_those_of_the_outputs_with_a_loss(second):
    def function(x):
        return {"a": lossy(x, "first"), "b": second(-x, "second")}

    [finding] = quantized(function, quantize="int16").findings
    kept = json.loads(re.search(r"keep_float=(\[.*?\])", finding.next_step)[1])
    assert any("second" in name for name in kept) == (second is lossy)
    assert not quantized(function, quantize="int16", keep_float=kept).findings


def test_values_beyond_the_calibrated_range_ask_for_more_samples():
    samples = SAMPLES.copy()
    # The third sample is kept out of calibration.
    samples[2] *= 20
    [finding] = quantized(lambda x: x @ KERNEL, calibration=samples).findings
    assert finding.next_step.startswith("Calibrate on more samples")


def test_an_index_is_wrong_or_right_and_not_off_by_an_amount():
    run = quantized(lambda x: tf.argmax(x @ KERNEL, -1, tf.int32))
    source = np.argmax(SAMPLES[2::4] @ KERNEL, -1)
    actual = np.concatenate([run.evaluate([x[None]])["output"] for x in SAMPLES[2::4]])
    assert output_error(run) == pytest.approx(np.mean(actual != source))


def test_a_float_layer_needs_no_repair_on_tosa():
    def model(x):
        with tf.name_scope("first"):
            x = x @ KERNEL
        return tf.tanh(x)

    run = quantized(model, "tosa", keep_float="first")
    assert (run.status, run.findings) == ("complete", []) and run.check()
