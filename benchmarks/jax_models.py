"""The architectures of `jax_reach.py`, with seeded weights. Keras must run on JAX."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import lax
from jax import numpy as jnp

_APPLICATIONS = (
    "MobileNetV2 MobileNetV3Small EfficientNetB0 ResNet50V2 DenseNet121 Xception InceptionV3 ConvNeXtTiny"
)


def _application(name: str) -> Any:
    import keras

    keras.utils.set_random_seed(0)
    side = 299 if "ception" in name else 224
    return getattr(keras.applications, name)(
        weights=None, input_shape=(side, side, 3), classifier_activation=None
    )


def _weights(generator: np.random.Generator, *shape: int) -> np.ndarray:
    return (generator.standard_normal(shape) / np.sqrt(shape[0])).astype("float32")


def decoder(layers: int = 4, width: int = 256, heads: int = 4, length: int = 64, words: int = 4096) -> Any:
    """One step of a Llama-style decoder: RMS norm, rotary embeddings, a cache of fixed size, and SwiGLU."""
    draw, size = partial(_weights, np.random.default_rng(0)), width // heads
    table, head = draw(words, width) * np.sqrt(words, dtype="float32"), draw(width, words)
    blocks = [
        [draw(width, width) for _ in range(4)]
        + [draw(width, 2 * width), draw(width, 2 * width), draw(2 * width, width)]
        for _ in range(layers)
    ]

    def norm(x: jax.Array) -> jax.Array:
        return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)

    def rotate(x: jax.Array, position: jax.Array) -> jax.Array:
        angles = position * 10_000 ** (-jnp.arange(0, size, 2) / size)
        (a, b), cos, sin = jnp.split(x, 2, -1), jnp.cos(angles), jnp.sin(angles)
        return jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1)

    def step(token: jax.Array, position: jax.Array, cache: jax.Array) -> dict[str, jax.Array]:
        x = jnp.asarray(table)[token]
        for at, (wq, wk, wv, wo, gate, up, down) in enumerate(blocks):
            with jax.named_scope(f"layer{at}"):
                q, k, v = ((norm(x) @ w).reshape(heads, size) for w in (wq, wk, wv))
                new = jnp.stack([rotate(k, position), v])[None, :, None]
                cache = lax.dynamic_update_slice(cache, new, (at, 0, position, 0, 0))
                scores = jnp.einsum("hd,thd->ht", rotate(q, position), cache[at, 0]) / np.sqrt(size)
                shares = jax.nn.softmax(jnp.where(jnp.arange(length) <= position, scores, -jnp.inf))
                x += jnp.einsum("ht,thd->hd", shares, cache[at, 1]).reshape(1, width) @ wo
                x += (jax.nn.silu(norm(x) @ gate) * (norm(x) @ up)) @ down
        logits = norm(x) @ head
        return {"logits": logits, "next": jnp.argmax(logits, -1), "new_cache": cache}

    types = ((1,), "int32"), ((), "int32"), ((layers, 2, length, heads, size), "float32")
    return jax.export.export(jax.jit(step))(*(jax.ShapeDtypeStruct(*type) for type in types))


def _vision_transformer() -> Any:
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    image = keras.Input((224, 224, 3), name="image")
    x = layers.Reshape((196, 192))(layers.Conv2D(192, 16, 16)(image))
    for _ in range(12):
        normed = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(3, 64)(normed, normed)
        x += layers.Dense(192)(layers.Dense(768, activation="gelu")(layers.LayerNormalization()(x)))
    return keras.Model(image, layers.Dense(1000)(layers.GlobalAveragePooling1D()(x)))


def _u_net() -> Any:
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    x = image = keras.Input((128, 128, 3), name="image")
    skips = []
    for channels in (16, 32, 64):
        skips.append(layers.Conv2D(channels, 3, padding="same", activation="relu")(x))
        x = layers.MaxPooling2D()(skips[-1])
    for skip in reversed(skips):
        x = layers.Concatenate()([layers.Conv2DTranspose(skip.shape[-1], 3, 2, "same")(x), skip])
        x = layers.Conv2D(skip.shape[-1], 3, padding="same", activation="relu")(x)
    return keras.Model(image, layers.Conv2D(4, 1)(x))


def _lstm() -> Any:
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    ids = keras.Input((32,), dtype="int32", name="ids")
    x = layers.Bidirectional(layers.LSTM(64))(layers.Embedding(2000, 64)(ids))
    return keras.Model(ids, layers.Dense(2)(x))


MODELS: dict[str, Callable[[], Any]] = {
    **{name: partial(_application, name) for name in _APPLICATIONS.split()},
    "ViT-Tiny": _vision_transformer,
    "U-Net": _u_net,
    "Bidirectional LSTM": _lstm,
    "Decoder with rotary embeddings and a cache": decoder,
}
