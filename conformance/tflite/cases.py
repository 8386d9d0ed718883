"""The cases: each op that Arm's converter has a pattern for, and those that repairs add."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras

from conformance.cases import BOOL, F32, I8, I16, I32, I64, U8, Input
from conformance.tflite.models import FLOAT, NUMBER_FORMATS, ModelCase

_MATRIX, _IMAGE = (4, 9), (1, 6, 7, 4)
_POSITIVE, _NONZERO = Input(_MATRIX, F32, "positive"), Input(_MATRIX, F32, "nonzero")
_WHOLE, _FLAGS = Input(_MATRIX, I32), Input(_MATRIX, BOOL)
_V1 = tf.compat.v1


def all_models() -> list[ModelCase]:
    families = (_unary, _binary, _casts, _reductions, _layout, _lookups, _products, _images, _recurrences)
    return [case for family in families for case in family()]


def _weights(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).normal(0, 0.5, shape).astype("float32")


def _indices(shape: tuple[int, ...], count: int, dtype: str = I32) -> Input:
    return Input(shape, dtype, range(count))


def _unary() -> Iterator[ModelCase]:
    functions: dict[str, Callable[..., Any]] = {
        **{name: getattr(tf.math, name) for name in ("abs", "ceil", "cos", "exp", "floor", "round")},
        **{name: getattr(tf.math, name) for name in ("sign", "sin", "square", "tanh")},
        **{name: getattr(tf.nn, name) for name in ("elu", "gelu", "log_softmax", "relu", "relu6", "softmax")},
        "neg": tf.negative,
        "logistic": tf.sigmoid,
        "leaky_relu": tf.nn.leaky_relu,
        "hard_swish": lambda x: x * tf.nn.relu6(x + 3) * (1 / 6),
        "relu_n1_to_1": lambda x: tf.maximum(tf.minimum(x, 1.0), -1.0),
        "relu_0_to_1": lambda x: tf.maximum(tf.minimum(x, 1.0), 0.0),
        "prelu": lambda x: tf.nn.relu(x) + _weights(9) * tf.nn.relu(-x),
        "l2_normalization": lambda x: tf.math.l2_normalize(x, -1),
        "bucketize": lambda x: tf.raw_ops.Bucketize(input=x, boundaries=[-1, 0, 2.5]),
    }
    yield from (ModelCase(name, "", function, _MATRIX) for name, function in functions.items())
    yield from (ModelCase(name, "", getattr(tf.math, name), _POSITIVE) for name in ("log", "rsqrt", "sqrt"))
    yield ModelCase("gelu", "by tanh", partial(tf.nn.gelu, approximate=True), _MATRIX)
    yield ModelCase("leaky_relu", "steeper than 1", partial(tf.nn.leaky_relu, alpha=1.5), _MATRIX)
    yield ModelCase("softmax", "of wide logits", lambda x: tf.nn.softmax(x * 6), (1, 10))
    yield ModelCase("softmax", "of many classes", tf.nn.softmax, (2, 1000))
    yield ModelCase("log", "in softplus", tf.nn.softplus, _MATRIX)
    for name, function in {"abs": tf.abs, "neg": tf.negative, "sign": tf.sign}.items():
        yield ModelCase(name, "of int32", function, _WHOLE)
    yield ModelCase("logical_not", "", tf.logical_not, _FLAGS)


def _binary() -> Iterator[ModelCase]:
    functions: dict[str, Callable[..., Any]] = {
        **{name: getattr(tf.math, name) for name in ("add", "maximum", "minimum", "squared_difference")},
        **{name: getattr(tf, name) for name in ("equal", "not_equal", "greater", "greater_equal")},
        **{name: getattr(tf, name) for name in ("less", "less_equal")},
        "sub": tf.subtract,
        "mul": tf.multiply,
    }
    for name, function in functions.items():
        yield ModelCase(name, "", function, _MATRIX, (9,))
        yield ModelCase(name, "of int32", function, _WHOLE, _WHOLE)
    for name, function in {"div": tf.divide, "floor_div": tf.math.floordiv, "floor_mod": tf.math.mod}.items():
        yield ModelCase(name, "", function, _MATRIX, _NONZERO)
        if name != "div":
            yield ModelCase(name, "of int32", function, _WHOLE, Input(_MATRIX, I32, "nonzero"))
    yield ModelCase("div", "of int32", lambda x: tf.raw_ops.Div(x=x, y=-3), _WHOLE)
    yield ModelCase("div", "before a floor", lambda x, y: tf.floor(x / y), _MATRIX, _NONZERO)
    yield ModelCase(
        "mean", "before a floor", lambda x: tf.floor(tf.reduce_mean(tf.tile(x, [1, 41]), 1)), (30, 1)
    )
    yield ModelCase("sqrt", "before a floor", lambda x: tf.floor(tf.sqrt(x * x)), _MATRIX)
    yield ModelCase("add", "with relu6", lambda x, y: tf.nn.relu6(x + y), _MATRIX, _MATRIX)
    yield ModelCase("add_n", "", lambda x, y, z: tf.add_n([x, y, z]), _MATRIX, _MATRIX, _MATRIX)
    yield ModelCase("atan2", "", tf.atan2, _MATRIX, _MATRIX)
    yield ModelCase("pow", "to a whole number", lambda x: x**5, _MATRIX)
    yield ModelCase("pow", "to a fraction", lambda x: x**1.7, _POSITIVE)
    yield ModelCase("logical_and", "", tf.logical_and, _FLAGS, _FLAGS)
    yield ModelCase("logical_or", "", tf.logical_or, _FLAGS, _FLAGS)
    yield ModelCase("bitwise_xor", "", tf.bitwise.bitwise_xor, _WHOLE, _WHOLE)
    yield ModelCase("right_shift", "", lambda x: tf.bitwise.right_shift(x, 2), _WHOLE)
    yield ModelCase("select", "", tf.where, _FLAGS, _MATRIX, _MATRIX)
    yield ModelCase("select_v2", "", tf.where, Input((4, 1), BOOL), _MATRIX, (9,))
    yield ModelCase("select", "of rows", _V1.where, Input((4,), BOOL), (4, 4), (4, 4))


def _casts() -> Iterator[ModelCase]:
    for form, x in (("of both signs", Input(_MATRIX)), ("of positive numbers", _POSITIVE)):
        yield ModelCase("quantize", form, lambda x: x @ _weights(9, 2), x, formats=NUMBER_FORMATS[1:])
    types = (F32, I32, I16, I8, U8, BOOL)
    for old, new in product(types, types):
        if old != new:
            yield ModelCase("cast", f"from {old} to {new}", partial(tf.cast, dtype=new), Input(_MATRIX, old))


def _reductions() -> Iterator[ModelCase]:
    names = {"sum": "sum", "mean": "mean", **{f"reduce_{name}": name for name in ("max", "min", "prod")}}
    for about, name in names.items():
        function = getattr(tf, f"reduce_{name}")
        yield ModelCase(about, "", partial(function, axis=-1), (9, 4))
        yield ModelCase(about, "of two axes", partial(function, axis=[1, 2], keepdims=True), (1, 2, 3, 4))
        yield ModelCase(about, "of int32", partial(function, axis=0), Input((3, 9), I32))
    for name in ("all", "any"):
        yield ModelCase(f"reduce_{name}", "", partial(getattr(tf, f"reduce_{name}"), axis=0), _FLAGS)
    for name, (axis, dtype) in product(("max", "min"), ((0, I32), (-1, I64))):
        function = partial(getattr(tf, f"arg{name}"), axis=axis, output_type=dtype)
        yield ModelCase(f"arg_{name}", f"to {dtype}", function, _MATRIX)
    yield ModelCase("arg_max", "of int32", partial(tf.argmax, axis=1, output_type=I32), _WHOLE)
    yield ModelCase("cumsum", "", partial(tf.cumsum, axis=1, exclusive=True), _MATRIX)
    yield ModelCase("topk_v2", "", partial(tf.math.top_k, k=3), _MATRIX)


def _layout() -> Iterator[ModelCase]:
    pads = [[0, 0], [1, 2], [2, 1], [0, 0]]
    functions: dict[str, Callable[..., Any]] = {
        "reshape": lambda x: tf.reshape(x, (-1, 8)),
        "transpose": lambda x: tf.transpose(x, (0, 3, 1, 2)),
        "reverse_v2": lambda x: tf.reverse(x, [-2]),
        "tile": lambda x: tf.tile(x, (2, 1, 3, 1)),
        "broadcast_to": lambda x: tf.broadcast_to(x, (2, 3, 6, 7, 4)),
        "slice": lambda x: tf.slice(x, (0, 1, 2, 0), (1, 3, -1, 2)),
        "strided_slice": lambda x: x[0, 1::2, -5:, 1:3],
        "split": lambda x: tf.split(x, 2, -1),
        "split_v": lambda x: tf.split(x, [2, -1, 1], 2),
        "unpack": lambda x: tf.unstack(x, axis=-1),
        "pad": lambda x: tf.pad(x, pads),
        "padv2": lambda x: tf.pad(x, pads, constant_values=0.5),
        "mirror_pad": lambda x: tf.pad(x, pads, "REFLECT"),
        "space_to_depth": lambda x: tf.nn.space_to_depth(x[:, :, 1:], 2),
        "depth_to_space": lambda x: tf.nn.depth_to_space(x, 2),
        "space_to_batch_nd": lambda x: tf.space_to_batch(x, (2, 2), [[0, 0], [1, 0]]),
    }
    yield from (ModelCase(name, "", function, _IMAGE) for name, function in functions.items())
    yield ModelCase(
        "batch_to_space_nd", "", lambda x: tf.batch_to_space(x, (2, 2), [[0, 1], [1, 0]]), (4, 3, 3, 2)
    )
    yield ModelCase("mirror_pad", "symmetric", lambda x: tf.pad(x, pads, "SYMMETRIC"), _IMAGE)
    yield ModelCase("strided_slice", "backwards", lambda x: x[:, ::-1, 5:0:-2], _IMAGE)
    yield ModelCase("strided_slice", "with a new axis", lambda x: x[..., None, ::3], _MATRIX)
    yield ModelCase("concatenation", "", lambda x, y: tf.concat([x, y * 3], 1), _MATRIX, (4, 2))
    yield ModelCase("pack", "", lambda x, y: tf.stack([x, y], -1), _MATRIX, _MATRIX)
    yield ModelCase("fill", "", lambda x: tf.fill((2, 3), x), ())
    yield ModelCase("matrix_diag", "", tf.linalg.diag, (2, 3))


def _lookups() -> Iterator[ModelCase]:
    yield ModelCase("gather", "", partial(tf.gather, axis=1), _MATRIX, _indices((2, 3), 9))
    yield ModelCase("gather", "at int64", lambda at: tf.gather(_weights(9, 4), at), _indices((5,), 9, I64))
    yield ModelCase("gather", "in batches", partial(tf.gather, batch_dims=1), _MATRIX, _indices((4, 2), 9))
    yield ModelCase("gather_nd", "", tf.gather_nd, _MATRIX, _indices((5, 2), 4))
    yield ModelCase("one_hot", "", partial(tf.one_hot, depth=5), _indices((2, 3), 5))
    yield ModelCase("one_hot", "of any index", lambda x: tf.one_hot(x - 3, 5, axis=0), _WHOLE)
    yield ModelCase("scatter_nd", "", lambda x: tf.scatter_nd([[4], [1], [4], [0]], x, (6, 9)), _MATRIX)
    yield ModelCase(
        "slice", "from an input", lambda x, at: tf.slice(x, at, (2, 3)), _MATRIX, _indices((2,), 3)
    )
    yield ModelCase("strided_slice", "at an input", lambda x, at: x[at % 4], _MATRIX, Input((), I32))


def _products() -> Iterator[ModelCase]:
    yield ModelCase("fully_connected", "", lambda x: tf.nn.relu(x @ _weights(9, 5) + _weights(5)), _MATRIX)
    yield ModelCase("fully_connected", "with no bias", lambda x: x @ _weights(9, 5), _MATRIX)
    yield ModelCase("batch_matmul", "", tf.matmul, (2, 3, 5), (2, 5, 7))
    yield ModelCase("batch_matmul", "transposed", partial(tf.matmul, adjoint_b=True), (2, 3, 5), (2, 7, 5))
    yield ModelCase("batch_matmul", "that broadcasts", tf.matmul, (2, 1, 3, 5), (1, 2, 5, 7))
    yield ModelCase("batch_matmul", "of two ranks", tf.matmul, (3, 2, 3, 5), (2, 5, 7))


def _images() -> Iterator[ModelCase]:
    kernel, bias = _weights(3, 2, 4, 2), _weights(2)
    for padding, stride, dilation in (("SAME", 2, 1), ("VALID", 2, 1), ("SAME", 1, 2)):
        form = f"{padding}, stride {stride}, dilation {dilation}"
        window = {"strides": [1, stride, stride, 1], "padding": padding}
        convolve = partial(tf.nn.conv2d, filters=kernel, dilations=dilation, **window)
        yield ModelCase("conv_2d", form, partial(lambda convolve, x: convolve(x) + bias, convolve), _IMAGE)
        depthwise = partial(tf.raw_ops.DepthwiseConv2dNative, filter=kernel, **window)
        depthwise = partial(depthwise, dilations=[1, dilation, dilation, 1])
        yield ModelCase("depthwise_conv_2d", form, partial(lambda op, x: op(input=x), depthwise), _IMAGE)
        if dilation == 1:
            yield ModelCase("max_pool_2d", padding, partial(tf.nn.max_pool2d, ksize=3, **window), _IMAGE)
            yield ModelCase("average_pool_2d", padding, partial(tf.nn.avg_pool2d, ksize=3, **window), _IMAGE)
    yield ModelCase(
        "conv_2d", "in groups", lambda x: tf.nn.conv2d(x, _weights(2, 2, 2, 6), 1, "SAME"), _IMAGE
    )
    volume = _weights(2, 2, 2, 3, 2)
    yield ModelCase("conv_3d", "", lambda x: tf.nn.conv3d(x, volume, [1] * 5, "SAME"), (1, 3, 4, 4, 3))
    for form, size, stride in (
        ("SAME", (12, 14), 2),
        ("SAME", (30, 35), 5),
        ("VALID", (13, 14), 2),
        ("VALID", (19, 22), 3),
    ):
        spread = partial(tf.nn.conv2d_transpose, output_shape=(1, *size, 3), strides=stride, padding=form)
        spread = partial(spread, filters=_weights(3, 2, 3, 4))
        yield ModelCase("transpose_conv", f"{form} to {size}", spread, _IMAGE)
    centres = ({}, {"align_corners": True}, {"half_pixel_centers": True})
    for name, settings, size in product(("bilinear", "nearest_neighbor"), centres, ((12, 14), (33, 5))):
        resize = partial(getattr(_V1.image, f"resize_{name}"), size=size, **settings)
        yield ModelCase(f"resize_{name}", " ".join([f"to {size}", *settings]), resize, _IMAGE)
    yield ModelCase("local_response_normalization", "", partial(tf.nn.lrn, depth_radius=1), _IMAGE)
    yield ModelCase("rfft2d", "", lambda x: tf.math.real(tf.signal.rfft2d(x)), (1, 4, 8))


def _recurrences() -> Iterator[ModelCase]:
    layers, sequence = tf_keras.layers, (2, 5, 3)
    tf_keras.utils.set_random_seed(0)

    def recurrent(about: str, form: str, layer: Any, *formats: str) -> ModelCase:
        model = tf_keras.Sequential([tf_keras.Input(sequence[1:], sequence[0], name="x0"), layer])
        return ModelCase(about, form, model, sequence, formats=(FLOAT, *formats))

    def loop(x: Any, scale: Any) -> Any:
        return tf.while_loop(lambda at, _: at < 3, lambda at, y: (at + 1, tf.tanh(y * scale)), (0, x))[1]

    def branch(x: Any, y: Any) -> Any:
        return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.exp(y) + x, lambda: tf.round(y))

    lstm = "unidirectional_sequence_lstm"
    yield recurrent(lstm, "", layers.LSTM(4, return_sequences=True), "int8")
    yield recurrent(lstm, "time first", layers.LSTM(4, time_major=True), "int8")
    yield recurrent(lstm, "both ways", layers.Bidirectional(layers.LSTM(4)), "int8")
    yield recurrent("while", "of a GRU", layers.GRU(4, return_sequences=True))
    # TFLite's quantizer crashes on these two.
    yield ModelCase("while", "", loop, _MATRIX, (9,), formats=(FLOAT,))
    yield ModelCase("if", "", branch, _MATRIX, _MATRIX, formats=(FLOAT,))
