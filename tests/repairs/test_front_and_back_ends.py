"""The ops around a model: crops, warps, spectra, quantization, tables and suppression."""

from itertools import product

import numpy as np
import pytest
import tensorflow as tf
from support import assert_right, traced

import tfviz

DRAW = np.random.default_rng(0)


def values(*shape):
    return DRAW.standard_normal(shape).astype(np.float32)


def agrees(function, *arrays, tolerance=None):
    return assert_right(traced(function, *arrays), values=list(arrays), tolerance=tolerance).last_check


def test_crops_inside_on_the_edge_outside_and_mirrored():
    boxes = np.float32([[0, 0, 1, 1], [0.1, 0.3, 0.8, 0.9], [-0.2, 0.5, 0.7, 1.3], [1, 0.9, 0, 0.2]])

    def crops(image, boxes):
        forms = product(("bilinear", "nearest"), ([4, 7], [1, 3]))
        return [
            tf.image.crop_and_resize(image, boxes, [0, 1, 1, 0], size, method, 9) for method, size in forms
        ]

    assert agrees(crops, values(2, 11, 14, 3), boxes).max_error < 1e-5


def test_projective_transforms_in_every_mode():
    transforms = [[0.8, -0.7, 3.1, 0.6, 1.9, -9.2, 0, 0], [2.3, 0.1, -14, 0.2, 1.1, 4, 0.02, -0.03]]

    def warps(image):
        return [
            tf.raw_ops.ImageProjectiveTransformV3(
                images=image,
                transforms=transforms,
                output_shape=[9, 13],
                fill_value=5.0,
                interpolation=how,
                fill_mode=mode,
            )
            for how, mode in product(("NEAREST", "BILINEAR"), ("CONSTANT", "NEAREST", "REFLECT", "WRAP"))
        ]

    assert agrees(warps, values(2, 5, 6, 2)).max_error < 1e-4


@pytest.mark.parametrize("scale", [1, 1e25])
def test_spectra_that_are_padded_or_cut(scale):
    def spectra(x):
        parts = (tf.abs, tf.math.real, tf.math.imag)
        return [part(tf.signal.rfft(x, [length])) for part, length in zip(parts, (18, 32, 11), strict=True)]

    agrees(spectra, values(2, 3, 18) * np.float32(scale))


def test_quantization_gives_tensorflows_own_levels():
    x = np.concatenate([values(200) * 2, np.arange(-100, 100, dtype=np.float32) / 64]).reshape(-1, 4)

    def rounded(x):
        pairs = [
            tf.quantization.dequantize(*tf.quantization.quantize(x, -1.5, 2.5, dtype, mode), mode)
            for dtype, mode in product(
                (tf.quint8, tf.qint8, tf.qint16), ("MIN_COMBINED", "MIN_FIRST", "SCALED")
            )
        ]
        joined = tf.quantization.quantize_and_dequantize_v2
        return [
            *pairs,
            *(
                tf.quantization.dequantize(
                    *tf.quantization.quantize(x, [-1, 0, -3, -0.5], [1, 2, 0.5, 3], tf.qint8, mode, axis=1),
                    mode,
                    axis=1,
                )
                for mode in ("MIN_COMBINED", "SCALED")
            ),
            joined(x, -1.5, 2.5, range_given=True),
            joined(x, 0.0, 2.0, False, 4, True, "HALF_UP"),
            joined(x, 0.0, 0.0, narrow_range=True),
            joined(x, [0.0] * 4, [0.0] * 4, axis=1),
        ]

    assert agrees(rounded, x).max_error < 2e-6


@pytest.mark.parametrize("most", [5, 40])
def test_padded_suppression_with_ties_and_flipped_boxes(most):
    def suppress(boxes, scores):
        return tf.raw_ops.NonMaxSuppressionV4(
            boxes=boxes,
            scores=scores,
            max_output_size=most,
            iou_threshold=0.25,
            score_threshold=-1.0,
            pad_to_max_output_size=True,
        )

    assert (
        agrees(suppress, DRAW.integers(0, 5, (24, 4)).astype(np.float32), values(24).round()).max_error == 0
    )


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_constant_table_gives_what_tensorflow_looks_up(is_saved, tmp_path):
    model = tf.Module()
    model.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([40, -3, 7], [1, 2, 3]), -9)
    function = tf.function(lambda x: model.table.lookup(x)).get_concrete_function(
        tf.TensorSpec([2, 3], tf.int32)
    )
    tf.saved_model.save(model, tmp_path, signatures=function)
    keys = np.int32([[7, 8, 41], [-3, -4, 40]])
    run = tfviz.lower(tmp_path if is_saved else function, repair=True)
    assert run.status == "complete" and run.check([keys]).outcome == "match"
    # The import froze the table, so the check's own reference is no witness.
    [result] = run._run._origin.artifact.source.reference({run.inputs[0].name: keys})
    assert result.tolist() == function(tf.constant(keys)).numpy().tolist() == [[3, -9, -9], [2, -9, 1]]


def test_an_unrolled_loop_slices():
    function = tf.function(lambda x: tf.scan(tf.add, x)).get_concrete_function(tf.TensorSpec([4, 3]))
    run = tfviz.lower(function, repair=True)
    assert "tosa.gather" not in run.steps[-1].counts and run.check()


def test_the_magnitude_of_an_infinite_signal_is_infinite():
    agrees(lambda x: tf.abs(tf.signal.rfft(x)), np.float32([[np.inf, 1, 2, 3], [1, 2, 3, 5]]))


def test_a_warp_moves_nan_and_infinity_as_tensorflow_does():
    image = values(1, 5, 6, 1)
    image[0, 1, 2], image[0, 3, 3] = np.nan, np.inf

    def warps(image):
        settings = {"transforms": [[1, 0.2, -1, 0, 1, 0.5, 0, 0]], "output_shape": [5, 6], "fill_value": 0.0}
        warp = tf.raw_ops.ImageProjectiveTransformV3
        return [warp(images=image, interpolation=how, **settings) for how in ("NEAREST", "BILINEAR")]

    agrees(warps, image)


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
@pytest.mark.slow
def test_the_padded_suppression_of_tf_image_has_loops_of_fixed_shapes(target):
    def suppress(boxes, scores):
        return tf.image.non_max_suppression_padded(
            boxes, scores, 3, 0.4, pad_to_max_output_size=True, tile_size=4
        )

    function = tf.function(suppress).get_concrete_function(tf.TensorSpec([8, 4]), tf.TensorSpec([8]))
    run = tfviz.lower(function, target, repair=True)
    assert run.status == "complete", run
    corners = np.abs(values(8, 2))
    assert run.check([np.hstack([corners, corners + 2]), np.abs(values(8))]).outcome == "match"


def test_a_loop_whose_value_grows_keeps_its_open_size():
    def doubled(x, rounds):
        open_size = tf.TensorShape([]), tf.TensorShape([None])
        return tf.while_loop(
            lambda i, x: i < rounds, lambda i, x: (i + 1, tf.tile(x, [2])), (0, x), open_size
        )[1]

    function = tf.function(doubled).get_concrete_function(tf.TensorSpec([2]), tf.TensorSpec([], tf.int32))
    run = tfviz.lower(function, repair=True)
    assert run.status != "complete" and "loop-shapes" not in run.repairs


def test_these_repairs_decline_an_open_size():
    def front(image, signal, boxes):
        rounded = tf.quantization.quantize_and_dequantize_v2(signal, -1.0, 1.0, range_given=True)
        return tf.image.crop_and_resize(image, boxes, [0], [2, 2]), tf.abs(tf.signal.rfft(rounded, [4]))

    specs = tf.TensorSpec([1, None, 5, 1]), tf.TensorSpec([2, None]), tf.TensorSpec([1, 4])
    run = tfviz.lower(tf.function(front).get_concrete_function(*specs), repair=True)
    assert run.status == "partial" and {"tf.CropAndResize", "tf.RFFT"} <= run.leftover.keys()
