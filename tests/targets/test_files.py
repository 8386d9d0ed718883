"""Written files, given to the tools that own their formats."""

import re

import numpy as np
import pytest
import tensorflow as tf
from handover import on_iree, on_reference_model, output, validated
from repair_cases import Draw

import tfviz
from tfviz.engine import tools
from tfviz.ir import parse

DRAW = Draw(11)
KERNEL, MATRIX = DRAW.floats(3, 3, 32, 64) / 17, DRAW.floats(300, 64) / 8
TABLE, MASK = DRAW.floats(200, 300).astype("float16"), DRAW.bools(2, 2, 300)
INPUTS = {"image": DRAW.floats(1, 6, 6, 32), "layer_1": np.array([3, 199], "int32")}
OUTPUTS = ["ids", "layer_0", "rows"]


def model(image, layer_1):
    """Large and transposed weights of two types, packed booleans, and names that Arm's serializer uses."""
    features = tf.reshape(tf.nn.conv2d(image, KERNEL, 2, "VALID"), [4, 64])
    scores = tf.reshape(tf.matmul(features, MATRIX, transpose_b=True), [2, 2, 300])
    rows = tf.cast(tf.gather(TABLE, layer_1), tf.float32)
    return {"ids": layer_1, "layer_0": tf.where(MASK, scores, 0.5), "rows": rows}


@pytest.fixture(scope="module")
def runs():
    specs = {name: tf.TensorSpec(array.shape, array.dtype) for name, array in INPUTS.items()}
    return {
        target: tfviz.lower(model, target, inputs=specs, repair=True)
        for target in ("tosa", "stablehlo", "tosa-0.80")
    }


def assert_right(results):
    expected = model(**INPUTS)
    for name, result in zip(OUTPUTS, results, strict=True):
        np.testing.assert_allclose(result, expected[name], rtol=1e-4, atol=1e-4)


def names(text, key):
    return re.findall(rf'{key}[^ ]* = [^"]*"(\w+)"', text)


@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc", ".tosa"])
def test_arms_validator_accepts_each_format_with_its_names(runs, suffix, tmp_path):
    runs["tosa"].write(path := tmp_path / f"model{suffix}")
    assert names(validated(path), "tosa.tensor_name") == [*INPUTS, *OUTPUTS]


@pytest.mark.parametrize("limit", [None, 1000])
def test_the_flatbuffer_computes_the_model_with_its_weights_inside_or_behind_it(
    runs, limit, tmp_path, monkeypatch
):
    if limit:
        monkeypatch.setattr("tfviz.limits.FLATBUFFER_BYTES", limit)
    runs["tosa"].write(path := tmp_path / "model.tosa")
    assert_right(on_reference_model(path, INPUTS, OUTPUTS))


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
@pytest.mark.parametrize("suffix", [".mlir", ".mlirbc"])
@pytest.mark.slow
def test_iree_computes_the_model_from_the_file(runs, target, suffix, tmp_path):
    runs[target].write(path := tmp_path / f"model{suffix}")
    assert_right(on_iree(path, *INPUTS.values(), results=3))


def test_stablehlo_bytecode_is_a_portable_artifact_with_names(runs, tmp_path):

    runs["stablehlo"].write(path := tmp_path / "model.MLIRBC")
    assert b"StableHLO_v" in path.read_bytes()[:40]
    assert names(output("iree-opt", path), "ml_program.identifier") == [*INPUTS, *OUTPUTS]


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_work_on_weights_alone_is_folded(runs, target, tmp_path):
    runs[target].write(path := tmp_path / "model.mlir")
    ops = [op for op in parse(path.read_text()).ops if op.operands and not op.is_structure]
    assert [op for op in ops if all(x.is_constant for x in op.operands)] == []
    assert target != "tosa" or all(op.is_generic for op in ops)


def test_the_old_tosa_is_text_only(runs, tmp_path):
    run = runs["tosa-0.80"]
    with pytest.raises(tfviz.InputError, match="lower to tosa"):
        run.write(tmp_path / "model.tosa")
    with pytest.raises(tfviz.InputError, match=r"\.mlir or \.mlirbc"):
        runs["stablehlo"].write(tmp_path / "model.tosa")
    assert not list(tmp_path.iterdir())
    assert (run.status, run.check().outcome) == ("complete", "match")


@pytest.mark.needs_mlir_opt
def test_llvm_19_reads_the_old_tosa(runs, tmp_path):
    runs["tosa-0.80"].write(path := tmp_path / "model.mlir")
    assert "new_shape" in tools.run(tools.MLIR_OPT, path.read_text(), "canonicalize", 60)


@pytest.mark.needs_mlir_opt
def test_llvm_bytecode_has_the_weights(tmp_path):
    run = tfviz.lower(lambda x: tf.matmul(x, MATRIX), "llvm", inputs={"x": (1, 300)})
    assert run.check().outcome == "match"
    run.write(tmp_path / "model.mlirbc")
    assert MATRIX.tobytes().hex().upper() in output(tools.find(tools.MLIR_OPT), tmp_path / "model.mlirbc")


def test_an_invalid_module_is_written_only_as_text(tmp_path):
    run = tfviz.lower(lambda x: tf.sqrt(x), inputs={"x": (3,)})
    with pytest.raises(tfviz.TfvizError, match=r"holds tf\.Sqrt"):
        run.write(tmp_path / "model.tosa")
    run.write(tmp_path / "model.mlir")
    assert [file.name for file in tmp_path.iterdir()] == ["model.mlir"]


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_a_weight_that_is_only_returned(target):
    run = tfviz.lower(lambda x: (x, tf.constant(MATRIX)), target, inputs={"x": (3,)})
    assert (run.check().outcome, run.status) == ("match", "complete")


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_odd_and_repeated_names_stay_text(target, tmp_path):
    odd = 'größe "a", \\ %0 @b'
    run = tfviz.lower(lambda x: {odd: x + 1, "x": x * 2}, target, inputs={"x": (3,)})
    assert run.check()
    run.write(path := tmp_path / ("model.tosa" if target == "tosa" else "model.mlirbc"))
    assert odd.encode() in path.read_bytes()


def test_written_text_can_be_opened_and_written_in_another_format(runs, tmp_path):
    runs["tosa"].write(tmp_path / "model.mlir")
    again = tfviz.lower(tmp_path / "model.mlir")
    assert (again.status, [one.name for one in again.inputs]) == ("complete", list(INPUTS))
    again.write(tmp_path / "model.tosa")
    assert_right(on_reference_model(tmp_path / "model.tosa", INPUTS, OUTPUTS))


def test_a_flatbuffer_holds_no_large_splat_that_its_op_can_broadcast(tmp_path):
    half, x, column = tf.fill([64, 512], 0.5), DRAW.floats(64, 512), DRAW.floats(64, 1)
    weights = DRAW.floats(64, 512)
    cases = [
        (lambda x, column: tf.where(x > half, x * half - tf.fill([64, 512], 3.0), half), 0),
        (lambda x, column: tf.where(x > 0, half, tf.fill([64, 512], 2.0)), 0),
        # Only the splat has the result's shape.
        (lambda x, column: tf.maximum(column, half) + x, 1),
        (lambda x, column: tf.concat([x - half, half], 0), 1),
        (lambda x, column: x * weights + half, 1),
    ]
    for function, whole_constants in cases:
        run = tfviz.lower(function, "tosa", inputs={"x": x.shape, "column": column.shape}, repair=True)
        run.write(path := tmp_path / "model.tosa")
        assert path.stat().st_size // x.nbytes == whole_constants
        [result] = on_reference_model(path, {"x": x, "column": column}, ["output"])
        np.testing.assert_allclose(result, function(x, column), rtol=1e-6)
