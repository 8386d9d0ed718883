"""What Arm's converter gets wrong, and what stays float."""

import pathlib
import re
import sys

import keras
import numpy as np
import pytest
import quantizing
import tensorflow as tf

import tfviz
from tfviz.diagnosis.causes.tflite_defects import DEFECTS, EDGE_CASES

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="Arm's converter has no build for macOS")
DRAW = np.random.default_rng(0)
HALVES = np.float32([-2.5, -1.5, 0.5, 1.5, 2.5, 7])


def values(*shape):
    return DRAW.uniform(-1, 1, shape).astype(np.float32)


def spare_rows(x):
    return tf.nn.conv2d_transpose(x, np.arange(12, dtype="f").reshape(2, 2, 1, 3), [1, 7, 7, 1], 3, "VALID")


EXAMPLES = {
    "batch_matmul": (tf.matmul, values(2, 1, 3, 5), values(1, 2, 5, 7)),
    "cast": (lambda x: tf.cast(x, tf.int32), HALVES),
    "cast to bytes": (lambda x: tf.cast(x, tf.uint8), np.int32([3, 200])),
    "floor_div": (lambda x: x // 41, np.float32([41, 82, 5])),
    "floor_mod": (lambda x: x % 4, HALVES),
    "gelu": (tf.nn.gelu, HALVES),
    "log_softmax": (tf.nn.log_softmax, HALVES * 50),
    "one_hot": (lambda x: tf.one_hot(x, 3), np.int32([2, -1])),
    "pow": (lambda x: x**5, HALVES),
    "resize_nearest_neighbor": (
        lambda x: tf.compat.v1.image.resize_nearest_neighbor(x, [6, 10]),
        values(1, 3, 5, 1),
    ),
    "round": (tf.round, HALVES),
    "transpose_conv": (spare_rows, values(1, 2, 2, 3)),
    "depthwise_conv_2d in int8": (
        lambda x, kernel: tf.nn.depthwise_conv2d(x, kernel * kernel, [1] * 4, "SAME"),
        values(1, 4, 4, 2),
        values(2, 2, 2, 1),
    ),
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_known_miscompile_is_found_by_its_form_and_by_the_check(name, tmp_path):
    (function, *arrays), is_quantized = EXAMPLES[name], "int8" in name
    specs = [tf.TensorSpec(one.shape, one.dtype, f"x{at}") for at, one in enumerate(arrays)]
    run = tfviz.lower(
        quantizing.convert(tmp_path / "a.tflite", function, specs, "int8" if is_quantized else "float")
    )
    op = f"tfl.{name.split()[0]}"
    assert (run.status, [one.op for one in run.findings]) == ("wrong", [op]), run
    assert run.check(None if is_quantized else arrays).outcome == "mismatch"
    assert [one.op for one in run.findings] == [op]


def test_each_known_miscompile_has_an_example():
    assert {name for name, _, _ in DEFECTS} - {"tfl.conv_2d"} == {
        f"tfl.{name.split()[0]}" for name in EXAMPLES
    }


ODD = np.float32([[np.nan, 1, np.inf, -np.inf], [2, np.nan, -1, 0]])
EDGES = {
    "reduce_max": (lambda x: tf.reduce_max(x, 1), ODD),
    "sum": (lambda x: tf.reduce_sum(x, 1), np.int32([[2**31 - 1, 1], [2, 3]])),
    "pow": (lambda x: x**1.7, ODD),
    "resize_bilinear": (lambda x: tf.image.resize(x, [4, 8]), ODD.reshape(1, 2, 4, 1)),
}


@pytest.mark.parametrize(("name", "form"), list(zip(EDGES, EDGE_CASES, strict=True)), ids=list(EDGES))
def test_an_edge_case_is_named_and_shows_only_on_such_values(name, form, tmp_path):
    function, odd = EDGES[name]
    specs = [tf.TensorSpec(odd.shape, odd.dtype)]
    run = tfviz.lower(quantizing.convert(tmp_path / "a.tflite", function, specs, "float"))
    [finding] = run.findings
    assert (run.status, finding.cause, finding.op) == ("complete", "edge-case", f"tfl.{name}")
    assert form[-1] in finding.message
    assert [run.check().outcome, run.check(odd).outcome] == ["match", "mismatch"]


def test_an_edge_case_counts_only_the_op_that_it_names(tmp_path):
    def extremes(x):
        return tf.reduce_min(tf.reduce_max(x, 2), 1)

    file = quantizing.convert(tmp_path / "a.tflite", extremes, [tf.TensorSpec((2, 3, 4))], "float")
    [finding] = tfviz.lower(file).findings
    assert (finding.op, finding.count, finding.ops, len(finding.origins)) == ("tfl.reduce_max", 1, {}, 2)


def test_drawn_indices_fit_each_axis_that_they_pick_from(tmp_path):
    specs = [tf.TensorSpec((3, 4, 5)), tf.TensorSpec((6, 2), "int32")]
    file = quantizing.convert(tmp_path / "a.tflite", lambda x, at: tf.gather_nd(x, at), specs, "float")
    assert tfviz.lower(file).check().outcome == "match"


def test_a_float_input_is_right_only_within_its_calibrated_range(tmp_path):
    run = tfviz.lower(quantizing.convnet(tmp_path / "a.tflite", "mixed"))
    assert (run.status, [one.cause for one in run.findings]) == ("complete", ["edge-case"]) and run.check()
    check = run.check(np.full((1, 16, 16, 3), 1.5, np.float32))
    assert (check.outcome, run.status) == ("mismatch", "wrong") and "`tfl.quantize`" in check.reason


def test_a_dynamically_quantized_file_is_said_to_be_float(tmp_path):
    model = keras.Sequential([keras.Input((64,), 1), keras.layers.Dense(32)])
    file = quantizing.convert(tmp_path / "a.tflite", lambda x: model(x), [tf.TensorSpec((1, 64))], "dynamic")
    run = tfviz.lower(file)
    assert (run.status, [one.cause for one in run.findings]) == ("complete", ["still-float"])
    assert run.check().outcome == "match" and "dynamically quantized" in run.last_check.method


def rounded(x):
    return tf.quantization.fake_quant_with_min_max_args(x, -2.0, 2.0)


@pytest.mark.parametrize("kind", ["function", "keras", "saved-model", "graphdef"])
def test_the_code_for_a_fake_quantized_model_gives_integer_tosa(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kernel = values(4, 3)
    function = tf.function(lambda x: tf.identity(rounded(rounded(x) @ kernel), "y"))
    source = concrete = function.get_concrete_function(tf.TensorSpec((1, 4), name="x"))
    if kind == "keras":
        layers = keras.layers.Lambda(rounded), keras.layers.Dense(3), keras.layers.Lambda(rounded)
        source = keras.Sequential([keras.Input((4,), 1), *layers])
    elif kind == "saved-model":
        tf.saved_model.save(tf.Module(), source := "saved", concrete)
    elif kind == "graphdef":
        tf.io.write_graph(concrete.graph.as_graph_def(), ".", source := "a.pb", as_text=False)
    [finding] = [one for one in tfviz.lower(source, repair=True).findings if one.cause == "still-float"]
    names = {"tf": tf, "tfviz": tfviz, "pathlib": pathlib, "model": source, "concrete_function": concrete}
    names["samples"] = [[values(1, 4)] for _ in range(8)]
    exec(re.findall("`([^`]+)`", finding.next_step)[-1], names)
    assert (names["run"].status, names["run"].profiles, names["run"].findings) == (
        "complete",
        ("pro_int",),
        [],
    )
    assert names["run"].check()
