"""StableHLO with sizes that stay open: each case is portable, and right at two sets of sizes."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import transformers
from keras import layers
from repair_cases import Draw

import tfviz

KERNEL = Draw(0).floats(3, 3, 2, 2)


def assert_served(source, inputs=None):
    run = tfviz.lower(source, "stablehlo", inputs=inputs, repair=True)
    check = run.check()
    assert (run.status, check.outcome) == ("complete", "match"), repr(run)
    assert "other sizes" in check.method
    assert set(run.steps[-1].dialects) == {"stablehlo"}
    assert any(None in tensor.shape for tensor in run.inputs)


def traced(function, *shapes):
    return tf.function(function, autograph=False).get_concrete_function(*map(tf.TensorSpec, shapes))


def test_shape_ops_are_not_portable_and_repairs_are_offered():
    run = tfviz.lower(traced(tf.nn.softmax, [None, 4]), "stablehlo")
    [finding] = run.findings
    assert (run.status, finding.cause) == ("partial", "outside-spec")
    assert "shape.shape_of" in run.leftover and "`repair=True`" in finding.next_step


def test_layout():
    def model(x):
        batch, length = tf.shape(x)[0], tf.shape(x)[1]
        flat = tf.reshape(x, [-1, 6])
        return [
            tf.reshape(x, [batch, -1, 2, 3]),
            flat / tf.cast(tf.shape(flat)[0], tf.float32) + tf.cast(tf.size(x), tf.float32),
            tf.squeeze(tf.stack([x, x * 2], -2)[:, None], 1),
            tf.tile(x, [2, 1, 3]),
            tf.tile(x[:, :1], [1, length, 1]) + tf.zeros_like(x) + tf.ones([batch, 1, 1]),
            tf.range(1, 2 * length, 3),
            tf.range(length - 1, -1, -1, dtype=tf.float32),
            *tf.split(x, 2, -1),
            *tf.split(x, [2, -1], 1),
            *tf.unstack(x, axis=2)[:2],
            tf.slice(x, [0, 1, 2], [-1, length - 2, 3]),
            tf.gather(x, [4, 0], axis=2),
            tf.linalg.band_part(tf.matmul(x, x, adjoint_b=True), 2, 0),
            tf.einsum("...ij,...kj->...ki", x, x[:1]),
            tf.pad(tf.concat([x, x], 1), [[0, 0], [1, 2], [0, 0]]),
            tf.reduce_mean(x, [0, 1]),
        ]

    assert_served(traced(model, [None, None, 6]))


def test_random_strided_slices():
    draw = Draw(5)

    def entry():
        bounds = [draw.choice(None, draw.number(-30, 30)) for _ in range(2)]
        return draw.choice(
            draw.number(-2, 2), slice(*bounds, draw.choice(1, 1, 2, 3, -1, -2)), slice(*bounds)
        )

    indices = [
        (entry(), *draw.choice((), (None,)), entry(), *draw.choice((), (..., entry()))) for _ in range(16)
    ]
    assert_served(traced(lambda x: [x[index] for index in indices], [None, None, 3, 4]))


def test_windows_on_images_of_any_size():
    def model(x):
        return [
            tf.nn.conv2d(x, KERNEL, 2, "SAME"),
            tf.nn.depthwise_conv2d(x, KERNEL, [1, 3, 3, 1], "SAME"),
            tf.nn.max_pool2d(x, 3, 2, "SAME"),
            tf.nn.avg_pool2d(x, 3, 2, "SAME"),
        ]

    assert_served(traced(model, [None, None, None, 2]))


def test_stock_pooling_of_an_open_image_is_wrong():
    run = tfviz.lower(traced(lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), [1, None, None, 2]), "stablehlo")
    assert (run.status, run.check().outcome) == ("wrong", "mismatch")


@pytest.mark.parametrize(
    ("shape", "make"),
    [
        (
            (12, 12, 3),
            lambda: [
                layers.Conv2D(4, 3, dilation_rate=2, activation="gelu"),
                layers.BatchNormalization(),
                layers.UpSampling2D(interpolation="bilinear"),
                layers.AvgPool2D(3, 2, "same"),
                layers.Conv2DTranspose(2, 3, 2),
                layers.Flatten(),
                layers.Dense(3, "softmax"),
            ],
        ),
        ((4, 3), lambda: [layers.LSTM(3, return_sequences=True), layers.LayerNormalization(), layers.GRU(2)]),
    ],
)
@pytest.mark.slow
def test_keras_networks(shape, make):
    keras.utils.set_random_seed(0)
    assert_served(keras.Sequential([keras.Input(shape, name="x"), *make()]), {"x": (None, *shape)})


SMALL = {"num_hidden_layers": 1, "num_attention_heads": 2, "hidden_size": 16, "intermediate_size": 32}


@pytest.mark.slow
def test_bert_and_vit():
    assert_served(transformers.BertConfig(**SMALL, vocab_size=50), ["input_ids=?,?", "attention_mask=?,?"])
    assert_served(transformers.ViTConfig(**SMALL, image_size=32), ["pixel_values=?,3,32,32"])


@pytest.mark.slow
def test_gpt2_with_a_growing_cache():
    model = transformers.TFGPT2LMHeadModel(
        transformers.GPT2Config(n_layer=1, n_head=2, n_embd=16, vocab_size=50)
    )
    model.build_in_name_scope()

    def step(ids, cache):
        result = model(ids, past_key_values=[cache], use_cache=True)
        return result.logits, *result.past_key_values

    inputs = {"ids": tf.TensorSpec([None, None], tf.int32), "cache": (2, None, 2, None, 8)}
    assert_served(step, inputs)
    empty = {"ids": np.array([[4, 7, 1]]), "cache": np.zeros((2, 1, 2, 0, 8))}
    assert tfviz.lower(step, "stablehlo", inputs=inputs, repair=True).check(empty).outcome == "match"
