"""Ops that TFLite's quantizers get wrong on their own."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tfviz

SAMPLES = np.random.default_rng(0).normal(size=(32, 5, 3)).astype("float32")


OPS = {
    "reverse": lambda x: tf.concat([tf.reverse(x, [1]), x * 3], 1),
    "minimum": lambda x: tf.minimum(x, x * 0.3),
    "maximum": lambda x: tf.maximum(x, x * 0.3),
    "select": lambda x: tf.compat.v1.where(tf.ones_like(x) * [1, 0, 1] > 0, x * 0.3, x),
    "clip": lambda x: tf.clip_by_value(x, -0.2, 0.3) + x,
    "sliced": lambda x: tf.maximum(x[:, :1], 0.4) + x,
    "averaged": lambda x: tf.concat([tf.nn.avg_pool1d(x, 5, 5, "VALID"), x[:, :1] * 0.3], 1),
    "sum": lambda x: tf.reduce_sum(x, 1),
    "scatter": lambda x: tf.scatter_nd([[2]], x, [3, 5, 3]),
    "diagonal": tf.linalg.diag,
    "set_diagonal": lambda x: tf.linalg.set_diag(x, x[:, 0] * 0.3),
    "pad": lambda x: tf.pad(x * 0.5, [[0, 0], [1, 1], [0, 0]], constant_values=0.5),
}


def errors_of(function, dtype, samples=SAMPLES, **options):
    concrete = tf.function(function).get_concrete_function(tf.TensorSpec([1, 5, 3], name="x"))
    run = tfviz.lower(concrete, "tflite", quantize=dtype, calibration=samples, **options)
    return {name: loss["error"] for name, loss in run.accuracy().attrs["outputs"].items()}


@pytest.mark.parametrize(("dtype", "most"), [("int8", 0.04), ("int16", 0.01)])
def test_each_op_loses_no_more_than_rounding(dtype, most):
    def function(x):
        # Each op has an operand of its own, so that no op decides another's scale.
        return {name: op(tf.tanh(x * (1 + at / 50)) * 0.7 + 0.1) for at, (name, op) in enumerate(OPS.items())}

    errors = errors_of(
        function, dtype, np.random.default_rng(0).uniform(-1, 1, (512, 5, 3)).astype("float32")
    )
    assert errors.keys() == OPS.keys() and not {name for name, error in errors.items() if error > most}


def test_a_range_is_not_widened_for_outliers_that_no_output_needs():
    def function(x):
        large, scaled = tf.exp(x * 2), x * [255.0, 1.0, 1.0]
        return {
            "capped": tf.where(large < 2, large, 2.0),
            "sliced": tf.concat([scaled[..., 2:], scaled[..., 1:2]], -1),
        }

    assert max(errors_of(function, "int8").values()) < 0.04


@pytest.mark.parametrize("join", [dict, lambda clip, capped: clip + capped], ids=["apart", "added"])
def test_each_range_is_widened_or_not_on_its_own(join):
    def function(x):
        large, small = tf.exp(x * 2), tf.tanh(x)
        return join(clip=tf.clip_by_value(small, -0.2, 0.3) + small, capped=tf.where(large < 2, large, 2.0))

    assert max(errors_of(function, "int8").values()) < 0.04


def test_a_float_op_may_share_an_input_with_an_int16_op():
    errors = errors_of(lambda x: tf.tanh(x, name="kept") + x, "int16", np.sin(SAMPLES), keep_float="kept")
    assert errors["output"] < 0.01


def sequential(make):
    tf_keras.utils.set_random_seed(0)
    return tf_keras.Sequential([tf_keras.Input((5, 3), 1), make(tf_keras.layers)])


@pytest.mark.parametrize(
    ("target", "sequences"), [("tflite", False), pytest.param("tosa", True, marks=pytest.mark.slow)]
)
def test_a_bidirectional_lstm_keeps_its_values(target, sequences):
    model = sequential(lambda layers: layers.Bidirectional(layers.LSTM(4, return_sequences=sequences)))
    run = tfviz.lower(model, target, repair=True, quantize="int8", calibration=SAMPLES)
    [actual] = run.evaluate(SAMPLES[:1]).values()
    np.testing.assert_allclose(actual, model(SAMPLES[:1]), atol=0.015)
    assert run.status == "complete" and run.check()


@pytest.mark.slow
def test_each_sample_calibrates_from_a_cleared_state():
    model = sequential(lambda layers: layers.LSTM(4))
    forward, backward = (
        tfviz.lower(model, "tflite", quantize="int8", calibration=samples).outputs[0].scale
        for samples in (SAMPLES[:4], SAMPLES[3::-1])
    )
    assert forward == backward
