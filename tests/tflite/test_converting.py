"""`.tflite` files as TFLite's converter writes them, through Arm's converter."""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import quantizing
import tensorflow as tf

import tfviz
from tfviz import Backend, InputError
from tfviz.engine import versions
from tfviz.targets.formats import tosa_tools
from tfviz.views.parts import Parts

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="Arm's converter has no build for macOS")
FOLDER = TemporaryDirectory()
ROW = [tf.TensorSpec((2, 3), name="x")]


@cache
def convnet(kind="int8"):
    return quantizing.convnet(Path(FOLDER.name, f"{kind}.tflite"), kind)


@pytest.mark.parametrize(
    ("kind", "dtype", "profiles"),
    [
        ("int8", "int8", ("pro_int",)),
        ("uint8", "uint8", ("pro_int",)),
        ("int16", "int16", ("pro_int",)),
        ("float", "float32", ("pro_fp",)),
    ],
)
def test_each_kind_of_file_is_complete_matches_and_is_written(kind, dtype, profiles, tmp_path):
    run = tfviz.lower(convnet(kind))
    assert (run.status, run.profiles, run.inputs[0].dtype) == ("complete", profiles, dtype)
    assert [one.cause for one in run.findings] == ["edge-case"] * (kind == "float")
    assert [step.name for step in run.steps] == ["import", "tosa-converter-for-tflite"]
    check = run.check()
    assert check.outcome == "match" and check.max_error <= (1e-5 if kind == "float" else 1), check
    for suffix in ("mlir", "mlirbc", "tosa"):
        run.write(file := tmp_path / f"a.{suffix}")
        read = ["-", f"--tosa-deserialize=tosa-flatbuffer-filename={file}"] if suffix == "tosa" else [file]
        flags = (
            tosa_tools.attached_target(run.profiles, run.extensions),
            "--tosa-validate=strict-op-spec-alignment",
        )
        command = [tosa_tools.program("tosa-opt"), *read, *flags]
        assert b"tosa.conv2d" in subprocess.run(command, input=b"", capture_output=True, check=True).stdout


def test_repairs_leave_a_module_that_needs_none_as_it_is():
    assert tfviz.lower(convnet(), repair=True).steps[-1].ir == tfviz.lower(convnet()).steps[-1].ir


def test_ops_keep_their_names_and_edges_their_scales():
    run = tfviz.lower(convnet())
    [conv] = run.steps[0].ops("tfl.conv_2d")
    assert "conv2d" in conv.origin and {"tosa.conv2d", "tosa.rescale"} <= {
        op.name for op in run.steps[0].became(conv)
    }
    parts = Parts(run._record)
    for step in (0, 1):
        assert "1×16×16×3×i8 s=0.00784 z=-1" in [one["label"] for one in parts.snapshot(step)["types"]]
    assert "40×3×3×3×i8 40 scales" in [one["label"] for one in parts.snapshot(0)["types"]]


@pytest.mark.parametrize("model", ["mobilenet", "transformer"])
@pytest.mark.slow
def test_real_models_are_integer_tosa_with_tflites_values(model, tmp_path):
    run = tfviz.lower(getattr(quantizing, model)(tmp_path / "a.tflite"))
    assert (run.status, run.profiles) == ("complete", ("pro_int",)), run
    check = run.check()
    assert check.outcome == "match" and len(check.ops) > 60 and "quantization steps" in check.method
    assert model == "transformer" or check.max_error == 0
    run.save(tmp_path / "a.tfviz")
    assert tfviz.load(tmp_path / "a.tfviz").to_json() == run.to_json()


def test_the_check_runs_on_iree_and_on_the_users_inputs():
    run = tfviz.lower(convnet())
    assert run.check(on="iree").outcome == "match"
    assert (
        "your inputs" in run.check(np.arange(768).reshape(1, 16, 16, 3).astype(np.int8), tolerance=0).method
    )


def test_a_signature_is_chosen_and_sized(tmp_path):
    module = tf.Module()
    module.kernel = tf.Variable(np.arange(12, dtype=np.float32).reshape(3, 4) / 9)
    encode = tf.function(lambda x, bias: {"z": tf.tanh(x @ module.kernel), "a": x + bias})
    signatures = {
        "encode": encode.get_concrete_function(tf.TensorSpec((None, 3)), tf.TensorSpec((1, 3))),
        "decode": tf.function(lambda y: {"s": tf.sigmoid(y)}).get_concrete_function(tf.TensorSpec([5])),
    }
    tf.saved_model.save(module, tmp_path, signatures)
    (file := tmp_path / "two.bin.lite").write_bytes(
        tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert()
    )
    first = tfviz.lower(file)
    assert "the signature decode. Choose encode" in first.notes[0] and first.check()
    run = tfviz.lower(file, signature="encode", inputs={"x": (7, 3)})
    assert list(map(str, run.outputs)) == ["a: 7x3 float32", "z: 7x4 float32"] and run.check()
    run.write(tmp_path / "a.tosa")
    assert [one.name for one in tfviz.lower(file, signature="encode", outputs="z").inputs] == ["x"]
    with pytest.raises(InputError, match="Choose from: decode, encode"):
        tfviz.lower(file, signature="serve")


def test_a_loop_is_valid_and_matches(tmp_path):
    def halved(x):
        return tf.while_loop(lambda x: tf.reduce_max(x) > 0.1, lambda x: [x * 0.5], [x])

    run = tfviz.lower(quantizing.convert(tmp_path / "a.tflite", halved, ROW, "float"))
    assert (run.status, run.extensions) == ("complete", ("controlflow",)) and run.check()


@pytest.mark.slow
def test_left_and_custom_ops_count_are_explained_and_can_be_cut_off(tmp_path):
    def model(x):
        return tf.math.erfc(tf.cumsum(tf.tanh(x), 1)) * 2

    file = quantizing.convert(tmp_path / "a.tflite", model, ROW, "float")
    run = tfviz.lower(file)
    assert (run.status, run.coverage, run.leftover) == ("partial", 0.5, {"tfl.cumsum": 1, "tosa.custom": 1})
    left, custom = run.findings
    assert (left.cause, left.op, custom.cause) == ("no-lowering", "tfl.cumsum", "no-lowering")
    assert "`Erfc` is a custom op" in custom.message and '`outputs=["Cumsum"]`' in custom.next_step
    assert "`repair=True`" in left.next_step
    assert run.check().outcome == "not run" and tfviz.lower(file, outputs=["Tanh"]).check()
    assert tfviz.lower(file, inputs={"Erfc": (2, 3)}).check()

    backend = Backend("No tanh", without=["tanh"])
    survey = tfviz.survey([file, convnet()], backend, repair=True, check=True, cache=False, progress=False)
    assert list(survey.table().check) == ["not run", "match"]
    assert set(survey.blockers(stock=True).op) == {"tfl.cumsum", "tosa.custom", "tosa.tanh"}
    assert set(survey.blockers().op) == {"tosa.custom"}


def test_a_backend_without_an_extension_is_told_so():
    run = tfviz.lower(convnet(), Backend("A", profiles=["pro_int"], extensions=[], dtypes=["int8", "int32"]))
    assert set(run.leftover) == {"tosa.rescale"} and "doubleround" in run.findings[0].message.lower()


def test_what_cannot_apply_says_so(monkeypatch):
    for options, message in (({"passes": "cse"}, "cannot apply"), ({"target": "stablehlo"}, "only to tosa")):
        with pytest.raises(InputError, match=message):
            tfviz.lower(convnet(), **options)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(versions, "installed", lambda package: "")
    with pytest.raises(InputError, match="no build for macOS"):
        tfviz.lower(shutil.copy(convnet(), Path(FOLDER.name, "copy.tflite")))


@pytest.mark.slow
def test_a_damaged_file_gives_an_error_or_a_result_and_nothing_else(tmp_path):
    whole, random = convnet().read_bytes(), np.random.default_rng(0)
    for size in (0, 6, 40, len(whole) // 2):
        (tmp_path / "cut.tflite").write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"cut\.tflite"):
            tfviz.lower(tmp_path / "cut.tflite")
    outcomes = set()
    for number in range(20):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[random.integers(8, len(whole), 6)] = random.integers(0, 256, 6)
        damaged.tofile(file := tmp_path / f"{number}.tflite")
        try:
            run = tfviz.lower(file)
            assert run.status == "complete" or run.findings
            outcomes.add(run.check().outcome)
        except InputError:
            outcomes.add("refused")
    assert "refused" in outcomes and len(outcomes) > 1
