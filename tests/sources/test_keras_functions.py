"""Keras files whose activations are functions, and not names."""

import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import tfviz
from tfviz.errors import InputError
from tfviz.sources.keras import keras_files

ACTIVATIONS = [
    *(tf.nn.relu, tf.nn.gelu, tf.nn.swish, tf.math.tanh, tf.sigmoid, tf.nn.softmax, tf.nn.relu6),
    *(tf.nn.leaky_relu, tf.nn.log_softmax, tf.nn.softplus, tf.nn.elu, keras.ops.relu, keras.ops.silu),
]


def saved(library, path, activations):
    x = library.Input([3], batch_size=2)
    outputs = [library.layers.Dense(4, activation)(x) for activation in activations]
    model = library.Model(x, library.layers.Activation(activations[0])(library.layers.Concatenate()(outputs)))
    model.save(path)
    return model


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("library", [keras, tf_keras])
def test_tensor_functions_load_as_themselves(library, suffix, tmp_path):
    math = [tf.abs, tf.sin, tf.negative, keras.ops.sin] if library is keras else []
    model = saved(library, path := tmp_path / f"model{suffix}", [tf.nn.elu, *ACTIVATIONS, *math])
    x = np.float32([[1, -2, 3], [-9, 0.5, 7]])
    np.testing.assert_array_equal(keras_files.load(str(path))(x), model(x))


def test_such_a_file_lowers_and_matches(tmp_path):
    saved(keras, tmp_path / "model.keras", [tf.nn.relu, tf.nn.gelu])
    assert tfviz.lower(tmp_path / "model.keras", "stablehlo", repair=True).check().outcome == "match"


def test_two_functions_of_one_name_are_not_confused(tmp_path):
    saved(keras, path := tmp_path / "model.keras", [tf.nn.gelu, keras.ops.gelu])
    with pytest.raises(InputError, match='activation="gelu"'):
        keras_files.load(str(path))


@pytest.mark.parametrize("version", ["3.0.0", "2.18.0"])
@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("tensorflow.python.ops.gen_io_ops", "read_file"),
        ("tensorflow.python.ops.nn_ops", "os"),
        ("mine", "relu"),
    ],
)
def test_other_functions_are_refused(tmp_path, version, module, name):
    function = {"module": module, "class_name": "function", "config": name}
    with zipfile.ZipFile(path := tmp_path / "model.keras", "w") as archive:
        archive.writestr("metadata.json", json.dumps({"keras_version": version}))
        archive.writestr(
            "config.json", json.dumps({"class_name": "Dense", "config": {"activation": function}})
        )
    with pytest.raises(InputError, match="never runs code from a file"):
        keras_files.load(str(path))
