"""One module with the real weights, which `check` runs and `write` writes; and who judges it."""

import gc

import numpy as np
import pytest
import tensorflow as tf
from repair_cases import Draw

import tfviz
from tfviz.cli import main
from tfviz.compilation import artifact
from tfviz.targets.runners import reference_model

WEIGHT = Draw(0).floats(300, 64)


def test_a_lowering_is_realized_once_and_again_after_training(tmp_path, monkeypatch):
    kernel, made = tf.Variable(WEIGHT), []
    recompile = artifact.recompile
    monkeypatch.setattr(artifact, "recompile", lambda *given: made.append(given[-1]) or recompile(*given))
    run = tfviz.lower(lambda x: x @ kernel, inputs={"x": (2, 300)})
    assert run.check() and run.check(seed=1)
    run.write(tmp_path / "model.tosa")
    assert len(made) == 1 and WEIGHT.tobytes() in (tmp_path / "model.tosa").read_bytes()
    kernel.assign(WEIGHT * 2)
    run.write(tmp_path / "model.tosa")
    assert (WEIGHT * 2).tobytes() in (tmp_path / "model.tosa").read_bytes()
    assert run.last_check.outcome == "not run"
    assert [folder.exists() for folder in made] == [False, True]
    del run
    gc.collect()
    assert not made[1].exists()


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
def test_the_reference_model_gives_the_same_errors_with_the_weights_as_inputs(dtype, monkeypatch):
    weight = tf.cast(Draw(1).floats(300, 256), dtype)
    run = tfviz.lower(lambda x: [x * weight, x - weight[::-1]], inputs={"x": f"300,256:{dtype}"})
    built_in, moved = run.check(), []
    as_last_arguments = reference_model.as_last_arguments
    monkeypatch.setattr(reference_model, "_MOST_BUILT_IN_BYTES", 0)
    monkeypatch.setattr(
        reference_model,
        "as_last_arguments",
        lambda *given: moved.extend(given[1]) or as_last_arguments(*given),
    )
    assert run.check() == built_in and built_in.outcome == "match" and len(moved) >= 2


def branch_on_weight(x):
    """A stand-in is positive, and takes the other branch."""
    return tf.cond(tf.reduce_min(tf.constant(WEIGHT)) < 0, lambda: tf.sqrt(tf.abs(x)), lambda: x + 1)


def masked_by_weight(x):
    return tf.where(tf.constant(np.tile(WEIGHT, (4, 1))) >= 0, x, tf.sqrt(x))


def test_a_stand_in_decides_no_branch_and_no_shape():
    run = tfviz.lower(branch_on_weight, inputs={"x": (1, 64)})
    assert (run.status, run.leftover) == ("partial", {"tf.Sqrt": 1})
    run = tfviz.lower(
        lambda x: tf.tile(x, [tf.argmax(tf.identity(WEIGHT)[0], output_type="int32")]),
        inputs={"x": (1,)},
        repair=True,
    )
    assert run.outputs[0].shape == (np.argmax(WEIGHT[0]),)


def test_a_model_that_is_trained_after_lowering_is_written_as_it_is_checked(tmp_path):
    scale = tf.Variable(2.0)
    run = tfviz.lower(lambda x: x * scale, inputs={"x": (4,)})
    scale.assign(7.0)
    assert run.check()
    run.write(tmp_path / "model.mlir")
    assert "7.0" in (tmp_path / "model.mlir").read_text()


@pytest.mark.parametrize(("function", "status"), [(lambda x: x % 4.0, "wrong"), (tf.sqrt, "partial")])
def test_a_module_that_is_not_complete_says_so_as_it_is_written(function, status, tmp_path):
    with pytest.warns(UserWarning, match=status):
        tfviz.lower(function, inputs={"x": (4,)}).write(tmp_path / "model.mlir")
    assert (tmp_path / "model.mlir").read_text().startswith(f"// This module is {status}")


def test_a_variable_that_a_repair_makes_explicit_is_an_input_and_an_output():
    table = tf.Variable(WEIGHT[:12, :4], name="table")

    def step(ids):
        rows = tf.gather(table, ids)
        table.scatter_add(tf.IndexedSlices(-0.1 * rows, ids))
        return tf.reduce_sum(rows)

    run = tfviz.lower(step, "stablehlo", inputs={"ids": "5:int32"}, repair=True)
    assert (str(run.inputs[1]), str(run.outputs[1])) == ("table: 12x4 float32", "table/new: 12x4 float32")
    assert [one.matches for one in run.check().outputs] == [True, True]


def test_a_worse_verdict_with_the_real_weights_is_said_and_taken(tmp_path):
    run = tfviz.lower(masked_by_weight, inputs={"x": (1200, 64)})
    assert run.status == "complete"
    with pytest.warns(UserWarning, match="partial, not complete"):
        run.write(tmp_path / "model.mlir")
    [finding] = run.findings
    assert (run.status, run.leftover, finding.cause) == ("partial", {"tf.Sqrt": 1}, "weight-dependent")
    assert (run.check().outcome, run.status, len(run.findings)) == ("not run", "partial", 1)
    run.save(tmp_path / "run.tfviz")
    assert tfviz.load(tmp_path / "run.tfviz").status == "partial"
    assert tfviz.lower(masked_by_weight, inputs={"x": (1200, 64)}, repair=True).check()


@pytest.mark.parametrize(("target", "judge"), [("tosa", "reference model"), ("stablehlo", "XLA")])
def test_the_formats_owner_judges_unless_iree_is_asked_for(target, judge):
    run = tfviz.lower(lambda x, unused: tf.tanh(x @ WEIGHT), target, inputs={"x": (2, 300), "unused": (1,)})
    assert run.check() and judge in run.last_check.method
    assert run.check(on="IREE") and run.last_check.method.startswith("IREE")
    with pytest.raises(tfviz.InputError, match="iree"):
        run.check(on="vela")


@pytest.mark.slow
def test_a_fault_that_only_iree_shows_is_irees():
    # IREE computes float64 in single precision.
    function = tf.function(lambda x: (x + 1e9) - 1e9).get_concrete_function(tf.TensorSpec([8], "float64"))
    run = tfviz.lower(function, "stablehlo")
    check = run.check(on="iree")
    assert (check.outcome, run.status, [one.cause for one in run.findings]) == (
        "mismatch",
        "complete",
        ["runner-defect"],
    )
    assert "the fault is that of IREE" in check.reason


def test_a_fault_that_the_judge_shows_too_is_the_lowerings():
    run = tfviz.lower(lambda x: x % 4.0, inputs={"x": (8,)})
    assert (run.check(on="iree").outcome, run.status) == ("mismatch", "wrong")
    assert [one.cause for one in run.findings] == ["wrong-values"]


def test_the_command_fails_when_nothing_could_be_compared(tmp_path, capsys):
    (tmp_path / "empty.mlir").write_text(
        "func.func @main(%x: tensor<0xf32>) -> tensor<0xf32> { return %x : tensor<0xf32> }"
    )
    command = ["lower", str(tmp_path / "empty.mlir"), "--to", "stablehlo"]
    assert (main(command), main([*command, "--check"])) == (0, 1)
    assert "nothing to compare" in capsys.readouterr().out


def test_xla_divides_as_the_module_says():
    run = tfviz.lower(lambda x: x // 41.0, "stablehlo", inputs={"x": (3,)})
    assert run.check({"x": [41, 82, 164]}).outcome == "match"
