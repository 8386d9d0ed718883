"""Finding and running outside programs. Shell scripts stand in for broken ones, never for a compiler."""

import sys

import pytest
from diagnosing import one_op
from support import CASES

import tfviz
from tfviz.engine import tools
from tfviz.errors import PassFailure
from tfviz.ir import parse

MODULE = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = tosa.exp %x : (tensor<4xf32>) -> tensor<4xf32> loc("layer/exp")
  %1 = tosa.exp %x : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}"""


@pytest.fixture
def script(tmp_path):
    def write(name, body=""):
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
        return str(tmp_path / name)

    return write


def test_the_setting_then_the_plain_name_then_the_newest_version(script, tmp_path, monkeypatch):
    monkeypatch.delenv("TFVIZ_MLIR_OPT", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    script("mlir-opt-helper")
    assert tools.find("mlir-opt") is None
    older, newer = script("mlir-opt-9"), script("mlir-opt-19")
    assert tools.find("mlir-opt") == newer
    assert script("mlir-opt") == tools.find("mlir-opt")
    monkeypatch.setenv("TFVIZ_MLIR_OPT", older)
    assert tools.find("mlir-opt") == older
    monkeypatch.setenv("TFVIZ_MLIR_OPT", str(tmp_path / "typo"))
    assert tools.find("mlir-opt") is None
    assert "TFVIZ_MLIR_OPT is" in tools.install_hint("mlir-opt")


@pytest.mark.parametrize(
    ("body", "kind", "words"),
    [
        (
            "echo 'bad op' >&2; echo 'Stack dump:' >&2; kill -SEGV $$",
            "crash",
            "crashed with signal 11.\nbad op$",
        ),
        ("exit 3", "error", "exited with status 3"),
        ("true", "error", "printed no module"),
    ],
)
def test_a_broken_program_is_a_failed_pass(script, body, kind, words):
    program = script("my opt", body)
    with pytest.raises(PassFailure, match=words) as raised:
        tools.run(program, MODULE, "cse", 60)
    assert raised.value.kind == kind
    assert tools.pass_names(program) is None


def test_a_program_that_hangs_is_stopped(script):
    with pytest.raises(PassFailure, match="time limit"):
        tools.run(script("slow-opt", "exec sleep 60"), MODULE, "cse", 0.1)


@pytest.mark.needs_mlir_opt
def test_function_passes_are_nested_and_locations_kept():
    module = parse(tools.run("mlir-opt", MODULE, "cse,tosa-to-linalg,affine-scalrep", 60))
    assert [op.origin for op in module.ops if op.name == "linalg.generic"] == ["layer/exp"]


@pytest.mark.needs_mlir_opt
def test_passes_are_listed_without_their_options():
    names = tools.pass_names("mlir-opt")
    assert {"cse", "one-shot-bufferize", "tosa-to-linalg-pipeline"} <= names
    assert not {"help", "max-iterations"} & names


@pytest.mark.needs_mlir_opt
def test_the_users_own_program_runs_the_passes():
    passes = "--cse --symbol-privatize"
    lowering = tfviz.lower(CASES / "gelu-erf.mlir", passes=passes, tool=tools.find("mlir-opt"))
    assert [(step.name, step.outcome) for step in lowering.steps[-1:]] == [("symbol-privatize", "changed")]
    assert "func.func private @main" in lowering.steps[-1].ir


WHEEL_AS_A_PROGRAM = """
import sys
from tensorflow.python import pywrap_mlir
pipeline = sys.argv[1].removeprefix("--pass-pipeline=builtin.module(")[:-1]
print(pywrap_mlir.experimental_run_pass_pipeline(sys.stdin.read(), pipeline, True))
"""


@pytest.mark.slow
def test_what_is_known_of_the_wheel_is_not_held_against_the_users_own_program(script):
    program = script("tf-opt", f"[ $1 = --help ] || exec {sys.executable} -c '{WHEEL_AS_A_PROGRAM}' \"$@\"")
    source = one_op("Round", ["8xf32"], "8xf32")
    assert tfviz.lower(source, passes="tosa-legalize-tf").status == "wrong"
    own = tfviz.lower(source, passes="tosa-legalize-tf", tool=program)
    assert (own.status, own.findings) == ("complete", [])
