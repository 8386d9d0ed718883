import json
import re
import resource
import signal
import subprocess
import sys
from itertools import pairwise

import pytest
from support import CASES

import tfviz
from tfviz.cli import main
from tfviz.cli.lab import copy_notebooks

ADD = CASES / "int32-add.pbtxt"
GELU = CASES / "gelu-erf.mlir"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        status = main([str(word) for word in words])
        return status, *capsys.readouterr()

    return run


@pytest.mark.needs_hub
@pytest.mark.slow
def test_bert_to_tosa_leaves_its_twelve_matmuls(command):
    bert = ["lower", "google-bert/bert-base-cased", "--input", "input_ids=3,5", "--json"]
    status, printed, _ = command(*bert, "--to", "tosa")
    result = json.loads(printed)
    assert (status, result["status"], result["leftover"]) == (1, "partial", {"tf.BatchMatMulV2": 12})
    assert 0.95 < result["coverage"] < 1
    expected = {"cause": "invalid-ir", "op": "tf.BatchMatMulV2", "count": 12, "step": "tosa-legalize-tf"}
    assert expected.items() <= result["findings"][0].items()
    assert (result["repairs"], result["check"]["outcome"], result["check"]["max_error"]) == (
        {},
        "not run",
        None,
    )
    status, printed, _ = command(*bert, "--to", "stablehlo")
    assert (status, json.loads(printed)["leftover"]) == (0, {})


def test_lower_folds_idle_passes_and_show_repeats_it(command, tmp_path):
    status, printed, _ = command("lower", GELU, "--save", "a.tfviz", "-o", "a.mlir", "--html", "a.html")
    assert status == 0
    assert "complete" in printed.splitlines()[0]
    rows = re.findall(r"^ *(\d+)(?:-(\d+))?  (\S+(?: idle passes\))?) +(\S+)", printed, re.MULTILINE)
    steps = tfviz.load("a.tfviz").steps
    assert [at for first, last, *_ in rows for at in range(int(first), int(last or first) + 1)] == [
        step.index for step in steps
    ]
    idle = [change == "unchanged" for *_, change in rows]
    assert any(idle) and not any(one and other for one, other in pairwise(idle))
    assert all(step.name in printed for step in steps if step.outcome == "changed")
    assert "idle passes" in printed and "tf-shape-inference" in repr(steps)
    assert "tosa.mul" in (tmp_path / "a.mlir").read_text()
    assert (tmp_path / "a.html").read_text().lower().startswith("<!doctype html>")
    assert command("show", "a.tfviz")[:2] == (0, printed.replace(str(GELU), GELU.name))


def test_flags_of_tf_mlir_translate_and_tf_opt(command):
    translate = ["-tf-input-arrays=lhs,rhs", "--tf-input-shapes", "10:10", "--tf-output-arrays=total"]
    passes = ["--passes", "--tf-standard-pipeline --tosa-legalize-tf"]
    status, printed, _ = command(
        "lower", ADD, *translate, "--tf-input-data-types=DT_INT32,DT_INT32", *passes, "--json"
    )
    result = json.loads(printed)
    assert (status, result["steps"][-2]["name"]) == (0, "tosa-legalize-tf")
    assert [tensor["shape"] for tensor in result["inputs"]] == [[10], [10]]


def test_reproducers_are_written(command, tmp_path):
    assert command("lower", CASES / "entry-not-main.mlir", "--reproducers", "bugs")[0] == 1
    assert all("func.func" in file.read_text() for file in (tmp_path / "bugs").iterdir())
    assert list((tmp_path / "bugs").glob("*.mlir"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["lower", "missing.pb"], "missing.pb"),
        (["lower", GELU, "--to", "cuda"], "tosa, stablehlo, tflite, llvm"),
        (["lower", GELU, "--passes=--tosa-legalise-tf"], "tosa-legalize-tf"),
        (["lower", ADD, "--input", "nope=3"], "lhs"),
        (["lower", ADD, "--input", "lhs=three"], "three"),
        (["lower", GELU, "-o", "no/folder/a.mlir"], "does not exist"),
        (["lower", GELU, "-o", GELU], "overwrite"),
        (["show", "missing.tfviz"], "missing.tfviz"),
        (["survey"], "--all"),
    ],
)
def test_bad_input_is_one_line_and_status_2(command, words, message):
    status, printed, error = command(*words)
    assert (status, printed, error.count("\n")) == (2, "", 1)
    assert message in error


def test_help_imports_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tfviz", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "lower" in done.stdout
    assert "tfviz.cli" in imported
    assert not imported & {"tensorflow", "transformers", "pandas", "ipywidgets", "iree"}


def test_lab_copies_the_notebooks_and_overwrites_nothing(tmp_path):
    first, second, *others = copy_notebooks(tmp_path / "mine")
    first.write_text("my work")
    second.unlink()
    copy_notebooks(tmp_path / "mine")
    assert (first.read_text(), second.exists(), len(others)) == ("my work", True, 4)


def test_a_temporary_folder_with_no_room_gives_one_line(tmp_path):
    def without_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    command = [sys.executable, "-B", "-m", "tfviz", "show", "-"]
    done = subprocess.run(
        command, input=GELU.read_text() * 50, capture_output=True, text=True, preexec_fn=without_room
    )
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "TMPDIR" in done.stderr
