"""JAX's own objects, and what it exports, as sources."""

import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from jax import export, lax
from jax import numpy as jnp

import tfviz
from tfviz.engine.interpreter import PythonInterpreter

RNG = np.random.default_rng(0)
KERNEL, BIAS = RNG.standard_normal((8, 40), "float32"), RNG.standard_normal(40, "float32")
X = RNG.standard_normal((2, 8), "float32")


def head(x, extra):
    with jax.named_scope("dense"):
        y = jax.nn.relu(x @ KERNEL + BIAS)
    with jax.named_scope("gate"):
        y = lax.erf(jax.nn.relu(y - extra["shift"]))
    return {"scores": y, "best": jnp.argmax(y, 1)}


EXTRA = {"shift": np.float32(0.25)}
HEAD = export.export(jax.jit(head))(X, EXTRA)


def assert_computes_head(run):
    found, expected = run.evaluate({"x": X, "extra.shift": EXTRA["shift"]}), head(X, EXTRA)
    assert found.keys() == expected.keys()
    np.testing.assert_allclose(found["scores"], expected["scores"], atol=1e-5)
    np.testing.assert_array_equal(found["best"], expected["best"])


@pytest.fixture(scope="module")
def lowered():
    return tfviz.lower(HEAD, "tosa", repair=True)


def test_an_export_goes_to_a_checked_flatbuffer(lowered, tmp_path):
    assert (lowered.status, lowered.check().outcome) == ("complete", "match")
    assert lowered.last_check.reference.name == "xla"
    assert_computes_head(lowered)
    lowered.write(tmp_path / "head.tosa")
    again = tfviz.lower(tmp_path / "head.tosa", "tosa")
    assert (again.status, again.inputs, again.outputs) == ("complete", lowered.inputs, lowered.outputs)
    assert_computes_head(again)


def test_the_raising_passes_are_steps_on_named_ops_with_stand_ins(lowered):
    assert "tf-legalize-hlo" in [step.name for step in lowered.steps]
    source = [op for op in lowered.steps[0].ops() if not op.is_structure and op.parent.is_function]
    assert len({op.origin for op in source}) == len(source)
    assert {"dense/dot_general", "dense/relu/max", "gate/relu/max"} <= {op.origin for op in source}
    assert [op.origin for op in lowered.steps[-1].ops("tosa.matmul")] == ["dense/dot_general"]
    [kernel] = [op.results[0].constant for op in source if op.is_constant and op.results[0].shape == (8, 40)]
    assert len(np.unique(kernel)) == 1
    assert ".py" not in lowered.steps[0].ir
    row = lowered.table().set_index("op").loc["stablehlo.dot_general"]
    assert (row.entered, row.lowered) == (1, 1) and "tosa.matmul" in row.became


def test_a_saved_lowering_holds_no_parameter(lowered, tmp_path):
    lowered.save(tmp_path / "head.tfviz")
    saved, digits = tfviz.load(tmp_path / "head.tfviz"), f"{BIAS[0]:.6f}"[:-1]
    assert digits in lowered.steps[0].ir and not any(digits in step.ir for step in saved.steps)
    assert (saved.status, saved.coverage) == ("complete", 1)


@pytest.mark.parametrize("form", ["text", "artifact", "serialized", "bytes", "lowered"])
def test_every_form_of_an_export_is_read(form, tmp_path):
    if form in ("artifact", "serialized"):
        source = tmp_path / "head.data"
        source.write_bytes(HEAD.mlir_module_serialized if form == "artifact" else HEAD.serialize())
        assert "stablehlo.dot_general" in tfviz.load(source).steps[0].ir
    else:
        forms = {"text": HEAD.mlir_module(), "bytes": HEAD.mlir_module_serialized}
        source = forms.get(form) or jax.jit(head).lower(X, EXTRA)
    assert_computes_head(tfviz.lower(source, "stablehlo", repair=True))


def test_an_artifact_that_nothing_reads_names_its_version_and_a_way(tmp_path, monkeypatch):
    real = PythonInterpreter.version
    monkeypatch.setattr(
        PythonInterpreter, "version", lambda self, name: "" if name == "jaxlib" else real(self, name)
    )
    (tmp_path / "new.mlirbc").write_bytes(HEAD.mlir_module_serialized)
    with pytest.raises(tfviz.InputError, match=r"StableHLO 1\.\d+\.\d+.*pip install jax.*mlir_module\(\)"):
        tfviz.lower(tmp_path / "new.mlirbc")


def test_a_jitted_function_takes_inputs_by_parameter():
    function = jax.jit(lambda table, ids, scale=2.0: table[ids] * scale)
    with pytest.raises(tfviz.InputError, match=r"inputs=\{'table'"):
        tfviz.lower(function)
    run = tfviz.lower(function, "tosa", inputs={"ids": "3:int32", "table": (4, 2)}, repair=True)
    assert list(map(str, run.inputs)) == ["table: 4x2 float32", "ids: 3 int32"]
    table, ids = X.reshape(8, 2)[:4], np.int32([-1, 9, 0])
    np.testing.assert_array_equal(run.evaluate([table, ids])["output"], function(table, ids))


def test_symbolic_sizes_are_fixed_by_inputs():
    def pairs(x):
        return jnp.tanh(x @ KERNEL).reshape(x.shape[0], -1, 80) + jnp.arange(x.shape[0])[:, None, None]

    type = jax.ShapeDtypeStruct(export.symbolic_shape("b, 2*t, 8"), "float32")
    exported = export.export(jax.jit(pairs), platforms=["tpu", "cpu"])(type)
    [finding] = tfviz.lower(exported, "tosa", repair=True).findings
    assert finding.cause == "dynamic-shape" and '"x": (16, 16, 8)' in finding.next_step
    run, x = (
        tfviz.lower(exported, "tosa", inputs={"x": (3, 4, 8)}, repair=True),
        RNG.random((3, 4, 8), "float32"),
    )
    np.testing.assert_allclose(run.evaluate([x])["output"], pairs(x), atol=1e-5)
    assert run.steps[0].ops("stablehlo.tanh")[0].origin == "tanh"
    with pytest.raises(tfviz.InputError, match=r"cannot take inputs of the sizes 3x5x8.*\(b, 2\*t, 8\)"):
        tfviz.lower(exported, "tosa", inputs={"x": (3, 5, 8)})
    with pytest.raises(tfviz.InputError, match="all at once"):
        tfviz.lower(exported, "tosa", inputs={"x": (3, None, 8)})


def test_a_wrapped_program_is_opened_counted_and_checked():
    import tensorflow as tf
    from tensorflow.compiler.tf2xla.python import xla

    inner = export.export(jax.jit(lambda x: lax.cummax(x @ KERNEL, 1)))(
        jax.ShapeDtypeStruct(export.symbolic_shape("b, 8"), "float32")
    )

    @tf.function(input_signature=[tf.TensorSpec([2, 8])])
    def model(x):
        settings = {"version": 9, "module": inner.mlir_module_serialized, "platforms": ["CPU"]}
        return tf.tanh(xla.call_module([x * 2], Tout=[tf.float32], Sout=[[None, 40]], **settings)[0])

    stock = tfviz.lower(model, "tosa")
    assert "stablehlo.reduce_window" in stock.leftover and "tf.XlaCallModule" not in stock.steps[0].ir
    assert "got it through" in next(each for each in stock.findings if each.cause == "no-lowering").next_step
    run = tfviz.lower(model, "tosa", repair=True)
    assert (run.status, run.check().outcome, str(run.outputs[0])) == (
        "complete",
        "match",
        "output: 2x40 float32",
    )
    assert {"tf.Tanh", "stablehlo.reduce_window"} <= set(run.table().op)
    expected = np.tanh(np.maximum.accumulate(X * 2 @ KERNEL, 1))
    np.testing.assert_allclose(run.evaluate([X])["output"], expected, atol=1e-5)


def test_rounding_in_16_bits_is_a_match_and_a_fault_is_not():
    def layers(x):
        for _ in range(4):
            x = jnp.tanh(x @ jnp.asarray(KERNEL[:, :8], "float16") * 0.7 + 0.1)
        return x

    @tfviz.repair("stablehlo.tanh")
    def too_large(op, build):
        return build.mul(build.apply("Tanh", *op.operands), 1.1)

    arguments = {"source": jax.jit(layers), "inputs": {"x": "16,8:float16"}}
    assert tfviz.lower(**arguments, repair=True).check().outcome == "match"
    assert tfviz.lower(**arguments, repair=[too_large]).check().outcome == "mismatch"


@pytest.mark.slow
def test_a_keras_model_on_jax_follows_its_variables():
    program = """
import sys, keras, numpy as np, tfviz
image = keras.Input((8, 8, 3), name="image")
x = keras.layers.MaxPooling2D()(keras.layers.Conv2D(16, 3, activation="relu")(image))
model = keras.Model(image, keras.layers.Dense(4, name="logits")(x))
run, x = tfviz.lower(model, "tosa", repair=True), np.ones((1, 8, 8, 3), "float32")
model.set_weights([weight + 0.1 for weight in model.get_weights()])
np.testing.assert_allclose(run.evaluate({"image": x})["logits"], model(x), rtol=1e-4)
"""
    subprocess.run([sys.executable, "-c", program], check=True, env=os.environ | {"KERAS_BACKEND": "jax"})


def test_constants_and_platforms_keep_their_meaning_in_every_file(tmp_path):
    masks = [RNG.random(size) < 0.5 for size in (121, 256)]

    def masked(x):
        scale = lax.platform_dependent(cpu=lambda: 2.0, default=lambda: 100.0)
        return [jnp.where(mask, lax.rem(x, 3.0) * scale, 0) for mask in masks]

    x, exported = np.float32([1e8]), export.export(jax.jit(masked), platforms=["tpu", "cpu"])
    run = tfviz.lower(bytes(exported(x).serialize()), "tosa", repair=True)
    run.write(tmp_path / "masked.tosa")
    for found in (run.evaluate([x]), tfviz.lower(tmp_path / "masked.tosa", "tosa").evaluate([x])):
        assert [array.tolist() for array in found.values()] == [(mask * 2).tolist() for mask in masks]


def test_noise_excuses_no_broken_tie():
    @tfviz.repair("stablehlo.compare")
    def strictly(op, build):
        return build.apply("Greater", *op.operands)

    is_best = jax.jit(lambda x: (y := x @ KERNEL) >= y.max(1, keepdims=True))
    assert tfviz.lower(is_best, inputs={"x": (2, 8)}, repair=[strictly]).check().outcome == "mismatch"


def test_a_call_of_lapack_is_left_like_any_custom_call():
    run = tfviz.lower(jax.jit(jnp.linalg.cholesky), inputs={"a": (4, 4)}, repair=True)
    assert "@lapack" in run.findings[0].message and run.findings[0].reproducer


def test_a_check_takes_an_algorithm_a_long_sum_and_a_counted_loop():
    def model(x, rounds):
        product = lax.dot(x, KERNEL, precision=lax.DotAlgorithmPreset.BF16_BF16_F32)
        sums = jnp.cumsum(jnp.tile(x, (1, 16)).astype("bfloat16"), 1)
        return product, sums, lax.fori_loop(0, rounds, lambda at, y: y * 0.5 + at, x)

    run = tfviz.lower(jax.jit(model), inputs={"x": (2, 8), "rounds": "scalar:int32"}, repair=True)
    assert run.check().outcome == "match"
    x, kernel = (array.astype("bfloat16").astype("float32") for array in (X, KERNEL))
    np.testing.assert_allclose(run.evaluate([X, np.int32(2)])["output_0"], x @ kernel, atol=1e-5)
