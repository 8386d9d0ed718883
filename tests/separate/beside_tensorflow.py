"""tfviz from a wheel, in an environment with another TensorFlow. `run` sets that up. The order matters."""

import subprocess
import sys
from importlib import metadata, util
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfviz

TOSA = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = tosa.abs %x : (tensor<2xf32>) -> tensor<2xf32>
  return %0 : tensor<2xf32>
}"""


def command(*words):
    return subprocess.run([Path(sys.executable).with_name("tfviz"), *words], capture_output=True, text=True)


def test_a_log_opens_without_an_engine_and_the_first_lowering_installs_one(tmp_path, capsys):
    assert not util.find_spec("transformers") and not util.find_spec("tosa_tools")
    (tmp_path / "module.mlir").write_text(TOSA)
    assert "validator did not run" in command("show", tmp_path / "module.mlir").stdout
    assert command("engine").returncode == 1

    run = tfviz.lower(tf.abs, inputs={"x": (2,)})
    assert "Installing tfviz's engine in" in capsys.readouterr().err
    assert run.status == "complete"
    assert not {"tfviz.engine.private", "tfviz.engine.pass_runner"} & set(sys.modules)
    assert "tensorflow 2.18." in command("engine").stdout


def test_a_keras_model_is_checked_against_its_own_kernels_and_training_is_noticed():
    layers = [keras.Input((3, 4), name="frames"), keras.layers.GRU(4), keras.layers.Dense(2, "gelu")]
    model, frames = keras.Sequential(layers), np.ones((1, 3, 4), np.float32)
    run = tfviz.lower(model, repair=True)
    check = run.check()
    assert (run.status, check.outcome, check.own_tensorflow) == ("complete", "match", tf.__version__)
    assert check.reference.versions["tensorflow"].startswith("2.18.")
    model.set_weights([weight + 0.25 for weight in model.get_weights()])
    (output,) = run.evaluate({"frames": frames}).values()
    np.testing.assert_allclose(output, model(frames), rtol=1e-4)


@pytest.mark.skipif(not hasattr(tf.raw_ops, "DecodeWebP"), reason="needs a later TensorFlow")
def test_a_new_op_is_named_with_its_version():
    def decode(image):
        return tf.raw_ops.DecodeWebP(contents=image)

    with pytest.raises(tfviz.InputError, match=f"TensorFlow {tf.__version__}, has the op 'DecodeWebP'"):
        tfviz.lower(decode, inputs={"image": "scalar:string"})


@pytest.mark.skipif(not util.find_spec("iree"), reason="needs IREE")
def test_the_users_iree_runs_the_module():
    check = tfviz.lower(tf.abs, "stablehlo", inputs={"x": (2,)}).check(on="iree")
    assert check.outcome == "match"
    assert check.runner.versions["iree-base-compiler"] == metadata.version("iree-base-compiler")


def test_a_survey_runs_the_users_repair_and_reports_the_engines_versions(tmp_path):
    @tfviz.repair("tf.Sqrt", name="mine")
    def mine(op, build):
        return build.apply("Reciprocal", build.apply("Rsqrt", op.operands[0]))

    (tmp_path / "root.mlir").write_text(TOSA.replace("tosa.abs %x", '"tf.Sqrt"(%x)'))
    survey = tfviz.survey([tmp_path / "root.mlir"], repair=[mine])
    assert survey.record.rows[0].result.repairs == {"mine": 1}
    assert survey.record.versions["tensorflow"].startswith("2.18.")


def test_the_engine_can_be_removed():
    assert "Removed" in command("engine", "remove").stdout
    assert command("engine").returncode == 1
