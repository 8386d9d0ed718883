"""What Arm's converter gets wrong, and what stays float."""

import sys
from functools import partial

import keras
import numpy as np
import pytest
import quantizing
import tensorflow as tf
from tflite_files import FlatModel

import tfviz
from tfviz.repairs import defects
from tfviz.targets.legalizers import ARM_CONVERTER

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="Arm's converter has no build for macOS")
DRAW = np.random.default_rng(0)


def values(*shape):
    return DRAW.uniform(-1, 1, shape).astype(np.float32)


CONVERTER_DEFECTS = [defect for defect in defects() if defect.owner is ARM_CONVERTER]
EXAMPLES = [
    pytest.param(defect, example, id=defect.name)
    for defect in CONVERTER_DEFECTS
    for example in defect.examples
]


@pytest.mark.parametrize(("defect", "example"), EXAMPLES)
@pytest.mark.slow
def test_a_defect_is_found_by_its_form_and_by_the_check_and_is_repaired(defect, example, tmp_path):
    specs = [tf.TensorSpec(array.shape, array.dtype, f"x{at}") for at, array in enumerate(example.inputs)]
    function, kind = partial(example.function, tf), example.number_format
    file = quantizing.convert(tmp_path / "a.tflite", lambda *xs: function(*xs), specs, kind)
    arrays = None if "int" in kind else list(example.inputs)
    run = tfviz.lower(file)
    [finding] = [one for one in run.findings if defect.is_edge_case or one.cause != "edge-case"]
    verdict = ("complete", "edge-case") if defect.is_edge_case else ("wrong", "wrong-values")
    assert (run.status, finding.cause) == verdict and finding.op in defect.ops, run
    assert defect.explanation in finding.message
    if defect.is_edge_case:
        assert run.check().outcome == "match"
    assert run.check(arrays).outcome == "mismatch"
    if not defect.is_edge_case:
        assert "fixed this" in finding.next_step
        repaired = tfviz.lower(file, repair=True)
        assert repaired.check(arrays).outcome == "match" and repaired.status == "complete", repaired


def test_each_defect_has_an_example():
    assert len(CONVERTER_DEFECTS) >= 25 and all(defect.examples for defect in CONVERTER_DEFECTS)


def test_forms_beside_a_defect_are_not_called_wrong(tmp_path):
    def model(pixels, x):
        peak = tf.argmax(x, 1, output_type=tf.int32)
        mish, safe = x * tf.tanh(tf.nn.softplus(x)), tf.nn.softplus(-tf.abs(x))
        return tf.cast(pixels, tf.float32), peak // 3, tf.one_hot(peak, 7), mish, safe, x // 4

    specs = [tf.TensorSpec((5,), tf.uint8), tf.TensorSpec((2, 7))]
    run = tfviz.lower(quantizing.convert(tmp_path / "a.tflite", model, specs, "float"))
    assert run.check().outcome == "match" and run.status == "complete", run


def test_constants_in_float16_are_seen(tmp_path):
    flat = FlatModel()

    def then(kind, x, number=None, **options):
        operands = [x] if number is None else [x, *then("DEQUANTIZE", flat.constant(np.float16([number])))]
        shape = flat.graph.tensors[x].shape
        return flat.op(
            kind, operands, [flat.tensor(f"{kind}{len(flat.graph.tensors)}", shape, "float32")], **options
        )

    x = flat.input("x", (4,), "float32")
    softplus = then("LOG", *then("ADD", *then("EXP", x), 1, options="Add"))
    run = tfviz.lower(flat.save(tmp_path / "a.tflite", [*softplus, *then("FLOOR_DIV", x, 2)]))
    assert [finding.op for finding in run.findings] == ["tfl.log"]


def test_a_dynamically_quantized_op_in_a_loop_gets_its_allowance(tmp_path):
    kernel = values(32, 32) / 4

    def model(x):
        return tf.while_loop(lambda at, _: at < 3, lambda at, y: (at + 1, tf.tanh(y @ kernel)), (0, x))[1][0]

    run = tfviz.lower(quantizing.convert(tmp_path / "a.tflite", model, [tf.TensorSpec((2, 32))], "dynamic"))
    assert run.check().outcome == "match" and run.last_check.max_error > 1e-4
    assert [finding.cause for finding in run.findings] == ["still-float"]


def test_a_result_nearer_the_exact_answer_than_tflites_is_right_and_explained(tmp_path):
    specs = [tf.TensorSpec((1, 5, 5, 21))]
    run = tfviz.lower(
        quantizing.convert(tmp_path / "a.tflite", lambda x: tf.image.resize(x, (33, 33)), specs)
    )
    check = run.check()
    assert check.outcome == "match" and check.max_error > 1 and check.outputs[0].is_amplified
    assert (
        f"by up to {check.max_error:.0f} steps" in check.method and "nearer the exact answer" in check.method
    )
    assert f"Error {check.max_error:.0f} steps" in check._repr_html_()
    assert run.check(tolerance=1).outcome == "mismatch"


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


def test_the_check_itself_goes_past_the_calibrated_range(tmp_path):
    file = quantizing.convert(
        tmp_path / "a.tflite",
        lambda x: x @ values(4, 2),
        [tf.TensorSpec((3, 4))],
        "mixed",
        lambda random: [random.random((3, 4), "f4")],
    )
    check = tfviz.lower(file).check()
    assert check.outcome == "mismatch" and "`tfl.quantize`" in check.reason
    assert "outside the calibrated range" in check.method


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
    assert '`quantize="int8", calibration=samples`' in finding.next_step
    run = tfviz.lower(source, quantize="int8", calibration=[[values(1, 4)] for _ in range(8)])
    assert (run.status, run.profiles) == ("complete", ("pro_int",)) and run.check()
