"""Whole Keras models. benchmarks/keras_reach.py goes through every standard layer."""

import keras
import pytest
from keras import layers
from support import assert_right


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
@pytest.mark.slow
def test_a_recurrent_model(target):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((70,), 2, "int32"),
            layers.Embedding(5, 4, "he_normal"),
            layers.GRU(3, return_sequences=True, go_backwards=True),
            layers.LSTM(3),
        ]
    )
    assert_right(model, target)


def test_a_convolutional_model():
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((8, 8, 4)),
            layers.Conv2D(4, 3, groups=4, padding="same", activation="gelu"),
            layers.LayerNormalization(),
            layers.Conv2DTranspose(2, 3, 2, "same"),
            layers.GlobalAveragePooling2D(),
        ]
    )
    assert_right(model)
