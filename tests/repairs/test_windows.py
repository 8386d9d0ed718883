"""Poolings and convolutions."""

from functools import partial

import numpy as np
import tensorflow as tf
from repair_cases import Case, Draw, assert_repaired, lower
from support import case

from tfviz.runner import Job, run

raw = tf.raw_ops


def sliding(draw, function, *inputs, **options):
    """A case of a function that takes its inputs by position."""
    options.setdefault("padding", draw.choice("SAME", "VALID"))
    return Case(lambda *tensors: function(*tensors, **options), *inputs, label=str(options))


def channels_first(function, layout):
    """TensorFlow's CPU kernels take channels last only, so they get the same computation in that form."""

    def either(x, *rest, **options):
        if not tf.executing_eagerly():
            return function(x, *rest, data_format=layout, **options)
        return np.moveaxis(function(np.moveaxis(x, 1, -1), *rest, **options), -1, 1)

    return lambda *tensors, **options: tf.convert_to_tensor(either(*tensors, **options))


def sizes(draw, count, largest=3):
    return list(draw.shape(count, largest))


def unusual_poolings(draw):
    image = partial(draw.floats, 2, 6, 7, 2)
    window = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 3, 1]}
    return [
        sliding(
            draw, tf.nn.max_pool2d, image() - 9, ksize=3, strides=2, padding=[[0, 0], [1, 2], [0, 1], [0, 0]]
        ),
        sliding(draw, lambda x, **options: raw.MaxPoolV2(input=x, **options), image(), **window),
        sliding(draw, partial(tf.nn.max_pool_with_argmax, include_batch_in_index=True), image(), **window),
        sliding(draw, tf.nn.max_pool_with_argmax, image().round(), **window, padding="SAME"),
        sliding(
            draw,
            partial(tf.nn.erosion2d, data_format="NHWC", dilations=[1, 2, 1, 1]),
            image(),
            draw.floats(2, 3, 2),
            strides=[1, 1, 2, 1],
        ),
    ]


def test_poolings_for_tosa():
    draw = Draw(1)
    cases = unusual_poolings(draw)
    for pool in (tf.nn.max_pool3d, tf.nn.avg_pool3d):
        for padding in ("SAME", "VALID"):
            window = {"ksize": sizes(draw, 3), "strides": sizes(draw, 3), "padding": padding}
            cases.append(sliding(draw, pool, draw.floats(2, 4, 5, 6, 2), **window))
    across = [1, 1, 1, 2]
    cases += [
        sliding(
            draw, channels_first(tf.nn.avg_pool2d, "NCHW"), draw.floats(1, 2, 5, 6), ksize=[3, 2], strides=2
        ),
        sliding(
            draw, channels_first(tf.nn.max_pool3d, "NCDHW"), draw.floats(1, 2, 3, 5, 4), ksize=2, strides=1
        ),
        sliding(draw, tf.nn.max_pool2d, draw.floats(1, 3, 3, 4), ksize=across, strides=across),
        Case(lambda x: tf.nn.local_response_normalization(x, 2, 1.5, 0.3, 0.75), draw.floats(1, 2, 3, 7)),
    ]
    assert_repaired(cases, "pooling", "max-pool-with-argmax", "grey-dilation", "local-response-norm")


def test_poolings_for_stablehlo():
    assert_repaired(unusual_poolings(Draw(2)), "pooling", "grey-dilation", target="stablehlo")


def test_convolutions():
    draw = Draw(3)
    image, volume, floats = partial(draw.floats, 2, 7, 8, 4), partial(draw.floats, 1, 5, 4, 6, 2), draw.floats
    patches = tf.image.extract_patches
    cases = [
        sliding(draw, tf.nn.conv2d, image(), floats(3, 2, 2, 6), strides=sizes(draw, 2)),
        sliding(draw, tf.nn.conv2d, image(), floats(2, 3, 1, 8), strides=2, padding="SAME"),
        sliding(draw, channels_first(tf.nn.conv2d, "NCHW"), image(), floats(2, 3, 7, 2), strides=[2, 1]),
        sliding(
            draw, channels_first(tf.nn.conv3d, "NCDHW"), volume(), floats(2, 3, 2, 5, 2), strides=[1] * 5
        ),
        sliding(
            draw, channels_first(tf.nn.depthwise_conv2d, "NCHW"), image(), floats(2, 2, 7, 2), strides=[1] * 4
        ),
        sliding(draw, tf.nn.convolution, floats(2, 9, 2), floats(3, 2, 3), dilations=[2]),
        sliding(draw, tf.nn.convolution, image(), floats(2, 3, 4, 2), dilations=[3, 2], padding="SAME"),
        sliding(draw, tf.nn.convolution, volume(), floats(2, 2, 2, 2, 3), dilations=[2, 1, 3]),
        sliding(draw, patches, image(), sizes=[1, 2, 3, 1], strides=[1, 2, 1, 1], rates=[1, 2, 1, 1]),
        sliding(draw, patches, image(), sizes=[1, 2, 3, 1], strides=[1, 2, 3, 1], rates=[1] * 4),
        Case(lambda x: tf.space_to_batch(x, [2, 3], [[1, 0], [0, 1]]), image()),
        Case(lambda x: tf.batch_to_space(x, [2, 3], [[1, 0], [0, 1]]), floats(12, 2, 3)),
    ]
    assert_repaired(cases, "convolutions", "space-to-batch", "batch-to-space", "image-patches")


def dilated_transpose(x, filter):
    """TensorFlow's CPU kernel cannot dilate, so it gets a filter with the holes in it."""
    if not tf.executing_eagerly():
        return tf.nn.conv2d_transpose(x, filter, [1, 6, 7, 2], 1, dilations=[2, 3])
    spread = np.zeros((3, 7, 2, 3), "float32")
    spread[::2, ::3] = filter
    return tf.nn.conv2d_transpose(x, spread, [1, 6, 7, 2], 1)


def test_transposed_convolutions():
    draw = Draw(4)
    cases = []
    for rank, padding in [(2, "SAME")] * 4 + [(3, "SAME"), (3, "VALID")]:
        kernel, strides = sizes(draw, rank, 4), sizes(draw, rank)
        output = [size + 3 for size in sizes(draw, rank, 4)]
        reach = np.subtract(kernel, 1) * (padding == "VALID")
        x = draw.floats(2, *-(-(output - reach) // strides), 3)
        options = {"output_shape": [2, *output, 2], "strides": strides, "padding": padding}
        cases.append(sliding(draw, tf.nn.conv_transpose, x, draw.floats(*kernel, 2, 3), **options))
    cases.append(Case(dilated_transpose, draw.floats(1, 6, 7, 3), draw.floats(2, 3, 2, 3)))
    assert_repaired(cases, "transposed-convolutions")


def test_plain_forms_are_left_alone():
    def plain(x, filter):
        return tf.nn.avg_pool2d(
            tf.nn.max_pool2d(tf.nn.conv2d(x, filter, 2, "SAME"), 2, 1, "SAME"), 2, 2, "VALID"
        )

    assert set(lower([Case(plain, Draw().floats(1, 8, 8, 2), Draw().floats(3, 3, 2, 4))]).fired) <= {
        "ignored-nan"
    }


def test_the_volume_case():
    assert run(Job(case("max-pool-3d").build(), repair=True)).checked().record.check.outcome == "match"
