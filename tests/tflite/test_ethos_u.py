"""Ethos-U targets, judged by Vela."""

import csv
import re
import subprocess
import sys

import pytest
import quantizing
import tensorflow as tf
import tflite_files

import tfviz
from tfviz import InputError
from tfviz.targets import ACCELERATORS
from tfviz.targets.formats import vela
from tfviz.views import commands
from tfviz.views.parts import Parts

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="Arm's converter has no build for macOS")


def test_the_names_are_velas_own():
    said = subprocess.run(
        [sys.executable, "-m", "ethosu.vela", "--help"], capture_output=True, text=True
    ).stdout
    listed = said.partition("--accelerator-config {")[2].partition("}")[0]
    assert set(listed.split(",")) == set(ACCELERATORS)


def test_the_figures_are_those_of_vela_on_the_written_file(tmp_path):
    # The weights are large enough to be left out of the steps.
    kernel = tf.random.stateless_normal((300, 256), (1, 2))
    file = quantizing.convert(tmp_path / "a.tflite", lambda x: x @ kernel, [tf.TensorSpec((1, 300))])
    run = tfviz.lower(file, "Ethos_U55_128")
    assert (run.status, run.target) == ("complete", "ethos-u55-128")
    assert commands.as_command(run._record).endswith(".tosa")
    run.write(tmp_path / "a.tosa")
    command = [sys.executable, "-m", "ethosu.vela", "a.tosa", "--accelerator-config", "ethos-u55-128"]
    assert (
        "CPU operators = 0 " in subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    )
    [row] = csv.DictReader(next(tmp_path.glob("output/*.csv")).read_text().splitlines())
    own = run.estimate.sram_bytes / 1024, run.estimate.flash_bytes / 1024, run.estimate.cycles
    assert own == tuple(
        float(row[key]) for key in ("sram_memory_used", "off_chip_flash_memory_used", "cycles_total")
    )
    assert (
        f"{run.estimate.cycles:,} cycles" in str(run)
        and "of flash" in Parts(run._record).overview()["estimate"]
    )
    assert "--to ethos-u55-128" in commands.as_command(run._record)
    run.save(tmp_path / "a.tfviz")
    assert tfviz.load(tmp_path / "a.tfviz").estimate == run.estimate


@pytest.mark.slow
def test_a_refusal_is_on_its_layer_and_a_softmax_is_repaired(tmp_path):
    file = tflite_files.softmax(tmp_path / "a.tflite")
    stock = tfviz.lower(file, "ethos-u55-128")
    [finding] = stock.findings
    assert (stock.status, stock.leftover, stock.estimate) == ("partial", {"tosa.reduce_max": 1}, None)
    assert finding.origins == ("shares",) and "(ReduceMax) could not run on NPU" in finding.message
    assert "`narrow-extremes`" in finding.next_step and "--to ethos-u55-128" in finding.reproducer

    survey = tfviz.survey(
        [file], ["ethos-u55-128", "tosa"], repair=True, check=True, cache=False, progress=False
    )
    table = survey.table()
    assert list(table.check) == ["match"] * 2 and list(table.stock_status) == ["partial", "complete"]
    assert list(table.cycles.isna()) == [False, True] and f"{table.cycles[0]:,}" in str(survey)
    survey.to_html(tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert ">SRAM<" in page and "1 TFLite model" in page and "own MLIR passes" not in page


def test_a_repaired_lstm_goes_on_the_smallest_npu(tmp_path):
    run = tfviz.lower(tflite_files.lstm(tmp_path / "a.tflite", True), "ethos-u55-32", repair=True)
    assert run.status == "complete" and run.estimate.cycles > 0, run


def test_floats_are_refused_with_the_advice_to_quantize():
    run = tfviz.lower(tf.function(lambda x: tf.tanh(tf.exp(x))), "ethos-u85-256", inputs={"x": (2, 3)})
    [finding] = run.findings
    assert run.leftover == finding.ops == {"tosa.exp": 1, "tosa.tanh": 1} and "Quantize" in finding.next_step


def test_the_cut_that_leaves_float_ends_to_the_host_works(tmp_path):
    kernel = tf.random.stateless_normal((4, 2), (1, 2))
    file = quantizing.convert(tmp_path / "a.tflite", lambda x: x @ kernel, [tf.TensorSpec((1, 4))], "mixed")
    [finding] = tfviz.lower(file, "ethos-u55-64", repair=True).findings
    cut = ", ".join(re.findall("`((?:in|out)puts=.*?)`", finding.next_step))
    assert tfviz.lower(file, "ethos-u55-64", **eval(f"dict({cut})")).status == "complete"


def test_a_missing_vela_and_a_mistyped_name_are_said_at_once(monkeypatch):
    with pytest.raises(InputError, match="ethos-u55-128"):
        tfviz.lower("no such file", "ethos-u55-127")
    monkeypatch.setattr(vela, "version", lambda: "")
    with pytest.raises(InputError, match="extra `vela`"):
        tfviz.lower("no such file", "ethos-u85-256")
