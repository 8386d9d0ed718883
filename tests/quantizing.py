"""Makes `.tflite` files with TFLite's own converter."""

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

_OPS = tf.lite.OpsSet


def convert(path, function, specs, kind="int8", draw=None):
    """`kind` is the type of the inputs, `float`, `dynamic`, or `mixed` for int8 between floats."""
    traced = convert_variables_to_constants_v2(
        tf.function(function, autograph=False).get_concrete_function(*specs)
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    random = np.random.default_rng(0)
    draw = draw or (lambda random: [random.uniform(-1, 1, spec.shape).astype("float32") for spec in specs])
    converter.allow_custom_ops = True
    if kind != "float":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if kind not in ("float", "dynamic"):
        converter.representative_dataset = lambda: (draw(random) for _ in range(8))
    if "int" in kind:
        wide = _OPS.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
        converter.target_spec.supported_ops = [wide if kind == "int16" else _OPS.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = getattr(tf, kind)
    path.write_bytes(converter.convert())
    return path


def convnet(path, kind="int8"):
    keras.utils.set_random_seed(1)
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3), 1),
            layers.Conv2D(40, 3, padding="same", activation="relu"),
            layers.DepthwiseConv2D(3, activation="relu6"),
            layers.MaxPool2D(),
            layers.GlobalAveragePooling2D(),
            layers.Dense(10),
        ]
    )
    return convert(path, lambda image: model(image), [tf.TensorSpec((1, 16, 16, 3), name="image")], kind)


def mobilenet(path, size=32):
    """Batch normalization learns one batch, since fresh weights would give nothing but zeros."""
    keras.utils.set_random_seed(0)
    shape = (size, size, 3)
    model = keras.applications.MobileNetV2(shape, 0.35, weights=None, classes=10, classifier_activation=None)
    for layer in model.layers:
        layer.momentum = 0.0
    model(np.random.default_rng(0).uniform(-1, 1, (16, *shape)).astype("float32"), training=True)
    return convert(path, lambda image: model(image), [tf.TensorSpec((1, *shape), name="image")])


def transformer(path, kind="int8"):
    keras.utils.set_random_seed(0)
    layers = keras.layers
    ids = keras.Input((8,), 1, "int32")
    x = layers.Embedding(50, 32, embeddings_initializer="glorot_normal")(ids)
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 16)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(32)(layers.Dense(64, activation="gelu")(x)))
    model = keras.Model(ids, layers.Dense(4, activation="softmax")(x))

    def draw(random):
        return [random.integers(0, 50, (1, 8), "int32")]

    return convert(path, lambda ids: model(ids), [tf.TensorSpec((1, 8), tf.int32, "ids")], kind, draw)
