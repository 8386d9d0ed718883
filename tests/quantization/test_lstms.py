"""Fused LSTMs in int8."""

import numpy as np
import pytest
import tf_keras

import tfviz

SAMPLES = np.random.default_rng(0).normal(size=(32, 5, 3)).astype("float32")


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
