"""What a check hands on, so that other modules can be held to the same rules."""

import sys

import numpy as np
import pytest
import tensorflow as tf

import tfviz
from tfviz import checks
from tfviz.runner import starting
from tfviz.runner.job import Job
from tfviz.targets import TARGETS
from tfviz.targets.runners.model import NotRun


def baseline_of(source, target="tosa", **choices):
    run = starting.run(Job(source, target, **choices))
    artifact = run._origin.artifact
    settings = checks.Settings.of(run.record, artifact, None, 0, None, None)
    check, finding, [baseline] = checks.check(run.record, artifact, settings, lambda *_: None)
    return check, finding, baseline


def problem(baseline, results):
    return checks.describe_difference(baseline.judged(results))


def traced(function, *shapes):
    specs = (tf.TensorSpec(shape, name=name) for shape, name in zip(shapes, "xy", strict=False))
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def test_a_baseline_allows_rounding_and_names_a_wrong_output():
    check, finding, baseline = baseline_of(traced(lambda x: {"y": tf.tanh(x) * 3}, [8]))
    assert (check.outcome, finding) == ("match", None)
    assert len(baseline.calls) == len(baseline.expected) > 2
    np.testing.assert_allclose(baseline.expected[0][0], np.tanh(baseline.calls[0][0]) * 3, 1e-5)
    assert problem(baseline, [[y * np.float32(1 + 1e-6)] for [y] in baseline.expected]) == ""
    wrong = baseline.expected[1][0] + np.float32([1, 1, 1, 0, 0, 0, 0, 0])
    assert problem(baseline, [baseline.expected[0], [wrong]]).startswith(
        "The output `y` differs in 3 of 8 values: "
    )
    assert problem(baseline, [[]]) == "The output `y` is missing."


def test_the_set_that_shows_a_mismatch_comes_first():
    source = traced(lambda x: x % 4.0, [3])
    check, _, baseline = baseline_of(source)
    module = tfviz.lower(source, "tosa").steps[-1].ir
    assert problem(baseline, [TARGETS["tosa"].runner.run(module, baseline.calls[0])]).startswith(
        "The output "
    )
    assert check.outcome == "mismatch"


@pytest.mark.skipif(sys.platform == "darwin", reason="Arm's converter has no build for macOS")
def test_the_baseline_of_a_tflite_file_counts_quantization_steps(tmp_path):
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced(tf.tanh, [1, 8])], tf.Module())
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: [[np.linspace(-1, 1, 8, dtype="f")[None]]]
    converter.inference_input_type = converter.inference_output_type = tf.uint8
    (tmp_path / "a.tflite").write_bytes(converter.convert())
    check, _, baseline = baseline_of(tmp_path / "a.tflite")
    assert check.outcome == "match" and check.counts_steps and check.reference.name == "tflite"
    [[levels], *_] = baseline.expected
    # TOSA gives the bits of an unsigned value as a signless one.
    assert problem(baseline, [[(levels + 1).view(np.int8)]]) == ""
    assert "differs in 8 of 8 values" in problem(baseline, [[(levels + 2).view(np.int8)]])


GATHERS = [
    "%0 = tosa.gather %table, %ids : (tensor<1x3x2xf32>, tensor<1x40xi32>) -> tensor<1x40x2xf32>\n"
    "%1 = tosa.log %table : (tensor<1x3x2xf32>) -> tensor<1x3x2xf32>",
    """%e = tensor.empty() : tensor<1x40xf32>
    %0 = linalg.generic {indexing_maps = [affine_map<(a, b) -> (a, b)>, affine_map<(a, b) -> (a, b)>],
        iterator_types = ["parallel", "parallel"]} ins(%ids : tensor<1x40xi32>) outs(%e : tensor<1x40xf32>) {
    ^bb0(%in: i32, %out: f32):
      %z = arith.constant 0 : index
      %i = arith.index_cast %in : i32 to index
      %v = tensor.extract %table[%z, %i, %z] : tensor<1x3x2xf32>
      linalg.yield %v : f32
    } -> tensor<1x40xf32>
    %1 = math.log %table : tensor<1x3x2xf32>""",
]


@pytest.mark.parametrize("body", GATHERS, ids=["tosa", "linalg"])
def test_seeded_inputs_are_valid_for_a_lowered_module(body):
    text = f"func.func @main(%table: tensor<1x3x2xf32>, %ids: tensor<1x40xi32>) {{\n{body}\nreturn\n}}"
    table, ids = checks.seeded_inputs(text, 0)
    assert (table.shape, table.dtype, ids.dtype) == ((1, 3, 2), np.float32, np.int32)
    assert table.min() > 0 and ids.min() == 0 and 1 <= ids.max() < 3
    assert np.array_equal(checks.seeded_inputs(text, 0)[0], table)
    assert not np.array_equal(checks.seeded_inputs(text, 1)[0], table)


def test_seeded_inputs_are_tensors():
    with pytest.raises(NotRun, match=r"llvm\.ptr"):
        checks.seeded_inputs("func.func @main(%p: !llvm.ptr) {\nreturn\n}", 0)
