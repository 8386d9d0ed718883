"""Adds a target as docs/development.md says: one file, in a copy of the package."""

import shutil
import subprocess
import sys

import pytest
from browsing import chromium, new_page
from support import ROOT

SCRIPT = '''
import pathlib
import tfviz

model = pathlib.Path("model.mlir")
model.write_text("""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tf.Sqrt"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  %1 = "tf.Tanh"(%0) : (tensor<4xf32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}""")
run = tfviz.lower(model, "narrow")
assert run.leftover == {"tf.Sqrt": 1, "tosa.tanh": 1}, run
assert [finding.op for finding in run.findings] == ["tf.Sqrt", "tosa.tanh"], run
assert "`repair=True`" in run.findings[0].next_step and "has no tanh" in run.findings[1].message, run

@tfviz.repair("tf.Tanh", targets=["narrow"])
def by_sigmoid(op, build):
    return build.sub(build.mul(build.apply("Sigmoid", build.mul(op.operands[0], 2)), 2), 1)

fixed = tfviz.lower(model, "narrow", repair=[by_sigmoid])
assert (fixed.status, set(fixed.repairs)) == ("complete", {"sqrt", "by-sigmoid"})
assert fixed.check().outcome == "match"
assert "by-sigmoid" not in tfviz.lower(model, "tosa", repair=[by_sigmoid]).repairs

run.save("run.tfviz")
assert tfviz.load("run.tfviz").to_json() == run.to_json()
assert run.explore().lowering.target == "narrow"
run.to_html("run.html")

survey = tfviz.survey([model], "narrow", cache=False, progress=False)
assert list(survey.table().leftover) == ["tf.Sqrt ×1, tosa.tanh ×1"], survey
survey.save("survey.tfviz")
assert "Narrow TOSA, stock" in str(tfviz.load("survey.tfviz")) and "Narrow TOSA" in survey.to_html()
'''


@pytest.mark.needs_browser
@pytest.mark.slow
def test_one_file_adds_a_target_everywhere(tmp_path):
    shutil.copytree(ROOT / "tfviz", tmp_path / "tfviz")
    shutil.copy(ROOT / "tests" / "targets" / "narrow.py", tmp_path / "tfviz" / "targets")
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    with chromium() as browser, new_page(browser) as page:
        page.goto((tmp_path / "run.html").as_uri())
        page.get_by_text("Narrow TOSA").first.wait_for()
        page.get_by_text("tosa.tanh").locator("visible=true").first.wait_for()
