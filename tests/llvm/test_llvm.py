"""The llvm target, with its result run by MLIR's own JIT."""

import numpy as np
import pytest
import tensorflow as tf
from support import CASES

import tfviz
from tfviz.ir import parse
from tfviz.targets import TARGETS

RNG = np.random.default_rng(0)


def weights(*shape):
    return RNG.standard_normal(shape).astype("float32") / 4


def assert_runs_as(function, *inputs, tmp_path):
    """The written file, which has the real weights, is pure `llvm` dialect and has TensorFlow's values."""
    lowering = tfviz.lower(tf.function(function).get_concrete_function(*inputs), "llvm")
    assert lowering.status == "complete", lowering
    lowering.write(tmp_path / "model.mlir")
    text = (tmp_path / "model.mlir").read_text()
    assert set(parse(text).dialect_counts()) == {"llvm"}
    expected = [tensor.numpy() for tensor in tf.nest.flatten(function(*inputs))]
    results = TARGETS["llvm"].runner.run(text, [x.numpy() for x in inputs], like=expected)
    for actual, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(actual, wanted, 1e-4, 1e-5)


@pytest.mark.needs_mlir_opt
def test_the_add_graph_adds():
    lowering = tfviz.lower(CASES / "int32-add.pbtxt", "llvm", inputs={"lhs": (4,), "rhs": (4,)})
    assert lowering.status == "complete"
    dialects = [set(parse(step.ir).dialect_counts()) for step in lowering.steps]
    stages = [
        min(i for i, found in enumerate(dialects) if name in found)
        for name in ("mhlo", "linalg", "scf", "llvm")
    ]
    assert stages == sorted(set(stages))
    x, y = np.int32([1, -2, 3, 2**30]), np.int32([10, 20, -30, 5])
    expected = tf.add(x, y).numpy()
    [result] = TARGETS["llvm"].runner.run(lowering.steps[-1].ir, [x, y], like=[expected])
    np.testing.assert_array_equal(result, expected)


@pytest.mark.needs_mlir_opt
def test_a_dense_network_keeps_its_weights(tmp_path):
    first, bias, second = (tf.Variable(weights(*shape)) for shape in ((20, 30), (30,), (30, 10)))

    def network(x):
        return tf.nn.softmax(tf.nn.relu(tf.nn.bias_add(x @ first, bias)) @ second)

    assert_runs_as(network, tf.constant(weights(2, 20)), tmp_path=tmp_path)


@pytest.mark.needs_mlir_opt
def test_batch_norm_and_control_flow(tmp_path):
    filter, scale = weights(3, 3, 2, 4), weights(4)

    def network(x):
        y = tf.nn.conv2d(x, filter, 1, "SAME")
        y = tf.compat.v1.nn.fused_batch_norm(y, scale, scale, scale, scale**2, is_training=False)[0]
        y = tf.reshape(tf.nn.max_pool2d(y, 2, 2, "SAME"), [-1])
        y = tf.cond(y[0] > 0, lambda: tf.nn.gelu(y), lambda: -y)
        return tf.while_loop(lambda v: tf.reduce_sum(v * v) < 99, lambda v: [v * 2 + 1], [y])

    assert_runs_as(network, tf.constant(weights(1, 5, 5, 2)), tmp_path=tmp_path)


def test_without_mlir_opt_the_run_stops_at_linalg(monkeypatch, tmp_path):
    monkeypatch.delenv("TFVIZ_MLIR_OPT", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    lowering = tfviz.lower(CASES / "gelu-erf.mlir", "llvm")
    assert lowering.status == "partial"
    assert "linalg.generic" in lowering.leftover
    assert "apt install mlir-19-tools" in str(lowering)
