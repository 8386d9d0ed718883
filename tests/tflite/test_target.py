"""The target `tflite`: TFLite's converter as steps, repairs on demand, and the written file."""

import shlex
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from support import assert_right, traced

import tfviz
from conformance.sweep import Sweep, examples_of, known_forms, subjects
from tfviz.cli import main
from tfviz.repairs.catalogue import defects
from tfviz.repairs.definition import ModelExample
from tfviz.repairs.rules.tflite_target import UNMENDED
from tfviz.targets.legalizers import TFLITE_LEGALIZER

RANDOM = np.random.default_rng(0)
KERNEL, BIAS = RANDOM.normal(size=(40, 40)).astype("float32"), RANDOM.normal(size=40).astype("float32")
DEFECTS = [defect for defect in defects() if defect.owner is TFLITE_LEGALIZER]
NEED_KERNELS = {
    "tf.Erf": (tf.math.erf, [2, 4]),
    "tf.MaxPool3D": (lambda x: tf.nn.max_pool3d(x, 2, 2, "VALID"), [1, 4, 4, 4, 2]),
    "tf.CropAndResize": (
        lambda x: tf.image.crop_and_resize(x, [[0, 0.2, 1, 0.7]], [0], [3, 3]),
        [1, 6, 6, 2],
    ),
    "tf.Sinh": (tf.sinh, [2, 4]),
    "tf.StridedSlice": (lambda x: x[:, 1:, :, :, ::2, 1:], [1, 2, 2, 2, 4, 2]),
    "tf.Cumprod": (lambda x: tf.math.cumprod(x, 1), [2, 4]),
}


def interpreter(path):
    with warnings.catch_warnings(action="ignore"):
        return tf.lite.Interpreter(str(path))


def dense_then_erf(x):
    with tf.name_scope("dense"):
        x = tf.nn.relu(x @ KERNEL + BIAS)
    return tf.math.erf(x, name="squash")


@pytest.fixture(scope="module")
def stock():
    return tfviz.lower(traced(dense_then_erf, [2, 40]), "tflite")


@pytest.mark.parametrize("op", NEED_KERNELS)
def test_an_op_that_needs_tensorflows_kernels_is_left_and_repaired(op):
    source = traced(lambda x: NEED_KERNELS[op][0](x), NEED_KERNELS[op][1])
    run = tfviz.lower(source, "tflite")
    [finding] = run.findings
    assert (run.status, run.leftover, finding.op, finding.step) == ("partial", {op: 1}, op, "tfl-legalize-tf")
    assert "--repair" in finding.next_step
    assert_right(source, "tflite")


def test_each_pass_is_a_step_with_lineage_and_no_weights(stock):
    names = [step.name for step in stock.steps]
    assert names.index("tfl-prepare-tf") < names.index("tfl-legalize-tf") < names.index("tfl-optimize")
    assert stock.passes[-1] == "tflite-converter" and len(names) > 60
    assert "tf.Relu" in [op.name for op in stock.steps["tfl-legalize-tf"].diff().removed]
    [fused], [left] = stock.steps[-1].ops("tfl.fully_connected"), stock.steps[-1].ops("tf.Erf")
    assert (fused.origin, left.origin) == ("dense/Relu", "squash") and "dense/matmul" in fused.origins
    assert stock.table().set_index("op").became["tf.MatMul"].count("tfl.fully_connected")
    assert max(len(step.ir) for step in stock.steps) < 2 * KERNEL.nbytes
    assert not stock.steps[-1].ops("tfl.fill")


def test_the_reproducer_of_a_leftover_op_shows_it_again(stock, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = stock.findings[0].reproducer
    (tmp_path / "reproducer.mlir").write_text(text)
    [command] = [line for line in text.splitlines() if line.startswith("// tfviz lower")]
    assert main(shlex.split(command)[2:]) == 1 and "1 × tf.Erf" in capsys.readouterr().out
    assert "tf-opt" not in text


def test_only_a_complete_lowering_with_weights_becomes_a_file(stock, tmp_path):
    with pytest.raises(tfviz.TfvizError, match=r"it holds tf\.Erf"):
        stock.write(tmp_path / "a.tflite")
    tfviz.lower(traced(lambda x: x @ KERNEL, [1, 40]), "tflite").save(tmp_path / "a.tfviz")
    with pytest.raises(tfviz.TfvizError, match="needs the model's weights"):
        tfviz.load(tmp_path / "a.tfviz").write(tmp_path / "a.tflite")
    with pytest.raises(tfviz.InputError, match="Leave `then` out"):
        tfviz.lower(
            traced(tf.abs, [1]), "tflite", then=f"{tfviz.__path__[0]}/../tests/cases/faulty-opt --cse"
        )
    assert not (tmp_path / "a.tflite").exists()


def test_the_file_keeps_names_order_open_sizes_and_control_flow(tmp_path):
    def model(z, a):
        y = tf.cond(a > 0, lambda: tf.sinh(z @ KERNEL / 99), lambda: z)
        _, y = tf.while_loop(lambda i, y: i < tf.minimum(a, 3), lambda i, y: (i + 1, y * 2), (0, y))
        return {"twice": y, "again": y, "same": z}

    source = traced(model, tf.TensorSpec([None, 40], name="z"), tf.TensorSpec([], tf.int32, "a"))
    run = assert_right(source, "tflite", "hyperbolic")
    for _ in range(2):
        run.write(file := tmp_path / "a.tflite")
    loaded, z = interpreter(file), RANDOM.normal(size=(3, 40)).astype("float32")
    assert [end["name"] for end in loaded.get_input_details()] == ["z", "a"]
    assert [end["name"] for end in loaded.get_output_details()] == ["again", "z", "again"]
    expected = model(tf.constant(z), 2)
    for found in (loaded.get_signature_runner()(z=z, a=np.array(2, "int32")), run.evaluate([z, 2])):
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            np.testing.assert_allclose(found[name], values, 1e-4, 1e-5)
    with pytest.raises(tfviz.InputError, match="a model's file"):
        run.to_html(file)


def test_repairs_leave_the_converters_fusions_alone():
    layers = tf_keras.layers
    model = tf_keras.Sequential(
        [tf_keras.Input((5, 3), 1), layers.LSTM(4, name="cell"), layers.Lambda(tf.sinh)]
    )
    run = assert_right(model, "tflite")
    [lstm] = run.steps[-1].ops("tfl.unidirectional_sequence_lstm")
    assert list(run.repairs) == ["hyperbolic"] and "/cell/" in lstm.origin


@pytest.mark.parametrize("quantize", [None, "int8"])
def test_a_written_lstm_forgets_the_call_before(quantize, tmp_path):
    model = tf_keras.Sequential([tf_keras.Input((5, 3), 1), tf_keras.layers.LSTM(4)])
    samples = np.random.default_rng(0).normal(size=(8, 5, 3)).astype("float32")
    run = tfviz.lower(model, "tflite", quantize=quantize, calibration=samples if quantize else None)
    run.write(file := tmp_path / "lstm.tflite")
    x = (samples[:1] * (30 if quantize else 1)).astype(run.inputs[0].dtype)
    call = tf.lite.Interpreter(str(file)).get_signature_runner()
    [expected] = run.evaluate([x]).values()
    for _ in range(2):
        np.testing.assert_allclose(*call(**{run.inputs[0].name: x}).values(), expected, atol=1e-6)
    onward = tfviz.lower(file, "tosa", repair=True)
    assert "variable" not in onward.extensions and onward.check()


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_written_lstm_can_be_quantized_later(dtype, tmp_path):
    tf_keras.utils.set_random_seed(0)
    model = tf_keras.Sequential([tf_keras.Input((5, 3), 1), tf_keras.layers.LSTM(4)])
    samples = np.random.default_rng(0).normal(size=(8, 5, 3)).astype("float32")
    tfviz.lower(model, "tflite").write(file := tmp_path / "float.tflite")
    run = tfviz.lower(file, "tflite", quantize=dtype, calibration=samples)
    run.write(file := tmp_path / "small.tflite")
    call = tf.lite.Interpreter(str(file)).get_signature_runner()
    x = (samples[:1] * 30).astype(run.inputs[0].dtype)
    first, second = (call(**{run.inputs[0].name: x}) for _ in range(2))
    np.testing.assert_equal(first, second)
    assert run.accuracy().attrs["outputs"][run.outputs[0].name]["error"] < 0.1
    layers = run.accuracy()
    assert "tfl.sub" not in set(layers.op) and layers.error.max() < 0.1


def test_a_loop_over_tensor_lists_needs_no_repair():
    run = tfviz.lower(
        keras.Sequential([keras.Input((5, 3), 1), keras.layers.SimpleRNN(4)]), "tflite", repair=True
    )
    assert (run.status, run.repairs) == ("complete", {}) and run.steps[-1].ops("tfl.while") and run.check()


def test_a_repair_that_does_not_get_its_op_through_is_dropped():
    run = tfviz.lower(traced(tf.math.erf, tf.TensorSpec([3], tf.bfloat16)), "tflite", repair=True)
    assert (run.leftover, run.repairs) == ({"tf.Erf": 1}, {})
    assert_right(traced(lambda x: tf.sin(x) + x, tf.TensorSpec([3], tf.float16)), "tflite", "wider-types")


def test_each_defect_is_real_detected_and_repaired_if_it_can_be():
    known = [(defect, case) for defect in DEFECTS for case in examples_of(defect)]
    swept, sweep = subjects([case for _, case in known]), Sweep("tflite")
    outcomes = zip(known, swept, sweep.outcomes(swept, False), sweep.outcomes(swept, True), strict=True)
    for (defect, _), subject, stock, repaired in outcomes:
        assert defect.name in known_forms(subject, "tflite")
        assert stock.state in (("not run",) if defect.is_refused else ("wrong", "approximate")), defect.name
        assert repaired.state == (stock.state if defect in UNMENDED else "right"), defect.name


@pytest.mark.parametrize(
    "example",
    [example for defect in DEFECTS for example in defect.examples if isinstance(example, ModelExample)],
)
def test_a_defect_that_shows_on_small_numbers_is_wrong_until_it_is_repaired(example):
    source = traced(lambda x: example.function(tf, x), *example.inputs)
    run = tfviz.lower(source, "tflite")
    assert (run.status, run.check(list(example.inputs)).outcome) == ("wrong", "mismatch")
    assert_right(source, "tflite", values=list(example.inputs))


def test_a_file_that_is_known_not_to_run_is_not_complete():
    run = tfviz.lower(traced(lambda x: tf.reverse(x, [0, 2]), [2, 2, 2]), "tflite")
    assert (run.status, [finding.cause for finding in run.findings]) == ("partial", ["not-runnable"])
    assert tfviz.lower(traced(lambda x: tf.nn.l2_normalize(x, -1), [2, 4]), "tflite").findings == []


def test_a_mask_that_overflows_is_wrong_only_where_an_output_shows_it():
    lowest = np.float32([0, 0, np.finfo("float32").min])

    def masked(x):
        return tf.minimum(tf.tanh(x), lowest) + lowest

    assert tfviz.lower(traced(lambda x: tf.nn.softmax(masked(x)), [2, 3]), "tflite").check()

    def wholly_masked(x):
        scores = tf.nn.softmax(tf.minimum(tf.tanh(x), lowest[2]) + lowest[2])
        return tf.where(x != x, scores, x)

    assert tfviz.lower(traced(wholly_masked, [2, 3]), "tflite").check()
    assert tfviz.lower(traced(masked, [2, 3]), "tflite").check().outcome == "mismatch"


def test_an_empty_value_is_compared_too():
    source = traced(lambda x: (x + tf.reduce_sum(none := tf.boolean_mask(x, x != x)), none), [3])
    run = tfviz.lower(source, "tflite")
    assert [value.shape for value in run.evaluate([np.ones(3, "float32")]).values()] == [(3,), (0,)]
    assert run.check()
