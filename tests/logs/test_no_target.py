"""A log that ends in dialects which no target takes."""

import json
import subprocess

import pytest

import tfviz
from tfviz.engine import tools
from tfviz.views.parts import Parts

pytestmark = pytest.mark.needs_mlir_opt

MODULE = """\
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = arith.mulf %x, %x : tensor<4xf32>
  return %0 : tensor<4xf32>
}
"""


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    command = [
        tools.find("mlir-opt"),
        "--cse",
        "--convert-elementwise-to-linalg",
        "--mlir-print-ir-after-all",
    ]
    path = tmp_path_factory.mktemp("log") / "passes.log"
    path.write_text(subprocess.run(command, input=MODULE, text=True, capture_output=True, check=True).stderr)
    return path


def test_it_has_no_leftover_ops_and_no_verdict(log, tmp_path):
    loaded = tfviz.load(log)
    loaded.save(tmp_path / "saved.tfviz")
    for run in (loaded, tfviz.load(tmp_path / "saved.tfviz")):
        assert (run.leftover, list(run.findings), run.mac_coverage) == ({}, [], None)
        assert str(run).startswith("passes.log: The log reaches no known target")
        assert not any(word in run._repr_html_() for word in ("complete", "partial", "llvm"))
        summary = json.loads(run.to_json())
        assert (run.status, summary["status"], summary["target"], summary["coverage"]) == (None,) * 4
        overview = Parts(run._record).overview()
        assert (overview["status"], overview["target"], overview["share"]) == (None, "no known target", None)


def test_tf_ops_are_left_over_for_any_target(tmp_path):
    (tmp_path / "model.mlir").write_text(MODULE.replace("arith.mulf", "tf.Mul"))
    run = tfviz.load(tmp_path / "model.mlir")
    assert (run.status, run.leftover["tf.Mul"]) == ("partial", 1)


def test_a_chosen_target_judges_it(log):
    run = tfviz.load(log, "llvm")
    assert (run.target, run.status, run.leftover["linalg.generic"]) == ("llvm", "partial", 1)
