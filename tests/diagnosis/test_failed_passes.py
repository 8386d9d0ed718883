"""A pass of any program that crashes, hangs or prints invalid IR is named, with its op and a reproducer."""

import os
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from diagnosing import explained, only
from support import ROOT

import tfviz
from tfviz.diagnosis import explain_failed_pass
from tfviz.engine.compiler import Compiler
from tfviz.ir import parse
from tfviz.pipelines import Pass
from tfviz.probing.prober import Prober
from tfviz.probing.reduction import reduce_module
from tfviz.record.model import Record, StepRecord

SCRIPT = (ROOT / "tests" / "cases" / "faulty-opt").read_text()
VARIANTS = {
    "faulty-opt": SCRIPT,
    "hanging-opt": SCRIPT.replace("os.abort()", "import time; time.sleep(600)"),
    "garbling-opt": SCRIPT.replace("os.abort()", "text = re.sub(r'tosa\\.exp\\b', 'tosa.logical_not', text)"),
}
TYPE = "tensor<2x3xf32>"
TOSA = f"""func.func @main(%x: {TYPE}) -> {TYPE} {{
  %a = tosa.tanh %x : ({TYPE}) -> {TYPE}
  %b = tosa.exp %a : ({TYPE}) -> {TYPE}
  %c = tosa.add %b, %x : ({TYPE}, {TYPE}) -> {TYPE}
  return %c : {TYPE}
}}"""
STABLEHLO = f"""func.func @main(%x: {TYPE}) -> {TYPE} {{
  %a = stablehlo.tanh %x : {TYPE}
  %b = stablehlo.exponential %a : {TYPE}
  %c = stablehlo.add %b, %x : {TYPE}
  return %c : {TYPE}
}}"""


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    for name, text in VARIANTS.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    folders = [str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    # The `iree-opt` on PATH starts Python only to start this program.
    (package,) = find_spec("iree.compiler").submodule_search_locations
    monkeypatch.setenv("REAL_OPT", str(Path(package, "_mlir_libs", "iree-opt")))
    monkeypatch.chdir(tmp_path)


def computing_ops(text):
    return [op.name for op in parse(text).ops if not op.is_structure]


def run_line(finding):
    Path("reproducer.mlir").write_text(finding.reproducer)
    return re.search(r"^// RUN: (.*)$", finding.reproducer, re.MULTILINE)[1].replace("%s", "reproducer.mlir")


@pytest.mark.parametrize(
    ("source", "target", "op"),
    [(TOSA, "tosa", "tosa.exp"), (STABLEHLO, "stablehlo", "stablehlo.exponential")],
    ids=["tosa", "stablehlo"],
)
def test_a_crash_is_reduced_to_its_op(source, target, op):
    finding = only(explained(source, target, tool="faulty-opt", passes="my-tile"))
    assert (finding.cause, finding.step, finding.op) == ("crash", "my-tile", op)
    assert computing_ops(finding.reproducer) == [op]
    assert f"--to {target} --passes=my-tile --tool faulty-opt\n" in finding.reproducer
    done = subprocess.run(shlex.split(run_line(finding)), capture_output=True, text=True)
    assert done.returncode < 0 and "isTileable" in done.stderr


@pytest.mark.slow
def test_a_hang_is_reduced_with_a_short_time_limit(monkeypatch):
    monkeypatch.setattr("tfviz.diagnosis.reproducers.reproduction._HANG_FACTOR", 2)
    step = StepRecord("my-tile", "pass", "failed", TOSA, failure="timeout", diagnostic="It ran too long.")
    record = Record("module", "mlir", "tosa", (StepRecord("import", "import", "changed", TOSA), step))
    finding = explain_failed_pass(TOSA, Pass("my-tile", tool="hanging-opt"), step, record, Compiler())
    assert (finding.cause, finding.step, finding.op) == ("timeout", "my-tile", "tosa.exp")
    assert computing_ops(finding.reproducer) == ["tosa.exp"]
    assert "The whole had 120 s." in " ".join(finding.evidence)
    with pytest.raises(subprocess.TimeoutExpired) as hang:
        subprocess.run(shlex.split(run_line(finding)), capture_output=True, timeout=3)
    assert b"isTileable" in hang.value.stderr


@pytest.mark.parametrize("passes", ["my-tile", "my-tile,cse"])
def test_invalid_ir_is_blamed_on_the_pass_that_printed_it(passes):
    finding = only(explained(TOSA, tool="garbling-opt", passes=passes))
    assert (finding.cause, finding.step, finding.op) == ("invalid-ir", "my-tile", "tosa.exp")
    assert computing_ops(finding.reproducer) == ["tosa.exp"]
    done = subprocess.run(run_line(finding), shell=True, capture_output=True, text=True)
    assert done.returncode and "'tosa.logical_not' op" in done.stderr


@pytest.mark.parametrize(
    ("dialect", "cast", "exp"),
    [("tosa", "cast", "exp"), ("stablehlo", "convert", "exponential")],
)
def test_a_reduction_makes_constants_of_the_modules_own_dialect(dialect, cast, exp):
    text = f"""func.func @main(%x: tensor<3xi32>) -> tensor<3xf32> {{
      %y = func.call @inner(%x) : (tensor<3xi32>) -> tensor<3xf32>
      return %y : tensor<3xf32>
    }}
    func.func private @inner(%x: tensor<3xi32>) -> tensor<3xf32> {{
      %a = "{dialect}.{cast}"(%x) : (tensor<3xi32>) -> tensor<3xf32>
      %b = "{dialect}.{exp}"(%a) : (tensor<3xf32>) -> tensor<3xf32>
      return %b : tensor<3xf32>
    }}"""
    needed = {"func.call", f"{dialect}.{exp}"}
    reduced = reduce_module(parse(text), None, lambda text: needed <= parse(text).counts().keys())
    made = [op for op in parse(reduced).ops if op.is_constant]
    assert [op.dialect for op in made] == [dialect]
    assert Prober(Compiler()).is_valid(reduced, [Pass("cse", tool="iree-opt")])


@pytest.mark.parametrize(("program", "cause"), [("faulty-opt", "crash"), ("garbling-opt", "invalid-ir")])
def test_the_tfviz_command_of_an_appended_pass_shows_its_fault(program, cause):
    finding = only(tfviz.lower(TOSA, then=f"{program} --my-tile --cse"))
    assert (finding.cause, finding.step, finding.op) == (cause, "my-tile", "tosa.exp")
    Path("reproducer.mlir").write_text(finding.reproducer)
    *words, then = shlex.split(re.search(r"^// (tfviz lower .*)$", finding.reproducer, re.MULTILINE)[1])
    assert words == ["tfviz", "lower", "reproducer.mlir", "--to", "tosa", "--then"]
    again = only(tfviz.lower("reproducer.mlir", then=then))
    assert (again.cause, again.step) == (cause, "my-tile")
