"""A finding about a `.tflite` file has a reproducer that runs, with none of the model's weights."""

import sys
from pathlib import Path

import numpy as np
import pytest
import quantizing
import tensorflow as tf
import tflite_files
from diagnosing import run_lines

import tfviz
from tfviz.ir import parse
from tfviz.record.sharing import shareable

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="Arm's converter has no build for macOS")
SECRET = np.float32([1.2345, 2.3456, 3.4567])


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    def model(x):
        return tf.math.erfc(tf.cumsum(tf.tanh(x, "secret_name") % SECRET, 1))

    file = tmp_path_factory.mktemp("model") / "a.tflite"
    record = tfviz.lower(quantizing.convert(file, model, [tf.TensorSpec((2, 3))], "float"))._record
    shared = shareable(record)
    return {finding.op: finding for finding in shared.findings}


@pytest.mark.parametrize(
    ("op", "source", "cause"),
    [
        ("tfl.cumsum", "tfl.cumsum", "no-lowering"),
        ("tosa.custom", "tfl.custom", "no-lowering"),
        ("tfl.floor_mod", "tfl.floor_mod", "wrong-values"),
    ],
)
def test_the_commands_of_a_reproducer_show_its_fault(op, source, cause, findings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = findings[op].reproducer
    assert [op.name for op in parse(text).ops if not (op.is_structure or op.is_constant)] == [source]
    converted = run_lines(text).stdout
    again = tfviz.lower("reproducer.tflite")
    assert [(finding.cause, finding.op) for finding in again.findings] == [(cause, op)]
    if cause == "wrong-values":
        assert again.check().outcome == "mismatch"
    else:
        assert op in parse(converted).counts()
    content = Path("reproducer.tflite").read_bytes()
    assert b"secret" not in content and not any(value.tobytes() in content for value in SECRET)
    assert "1.234" not in text and "KEPT" not in text


def test_a_backend_gets_the_quantized_op_that_it_lacks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    backend = tfviz.Backend("No convolutions", without=["conv2d"])
    run = tfviz.lower(quantizing.convnet(tmp_path / "a.tflite"), backend)
    (finding,) = run.findings
    assert "elided" not in finding.reproducer
    assert tfviz.lower(finding.reproducer, backend, passes="").leftover == {"tosa.conv2d": 1}


def test_a_failure_of_the_converter_is_reproduced_by_its_op_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (finding,) = tfviz.lower(tflite_files.uneven_concatenation(tmp_path / "a.tflite")).findings
    assert (finding.cause, finding.op) == ("failed-pass", "tfl.concatenation")
    done = run_lines(finding.reproducer)
    assert done.returncode and "same scale constraint" in done.stderr


def test_an_op_that_is_left_for_its_open_sizes_keeps_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    specs = [tf.TensorSpec((1, None, 3))]
    file = quantizing.convert(tmp_path / "a.tflite", lambda x: tf.shape(x), specs, "float")
    finding = tfviz.lower(file).findings[0]
    assert finding.op == "tfl.shape" and "tfl.shape" in parse(run_lines(finding.reproducer).stdout).counts()
