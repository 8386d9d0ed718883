import json
import site
import sys
import tomllib
import venv

import pytest
from packaging.requirements import Requirement
from support import CASES, ROOT

import tfviz
from tfviz import engine
from tfviz.cli import main
from tfviz.engine import Libraries, client, installation, selection, versions
from tfviz.errors import InputError

GELU = CASES / "gelu-erf.mlir"
TOSA = """func.func @main(%x: tensor<2xf32>, %y: tensor<?xf32>) -> (tensor<2xf32>, tensor<?xf32>) {
  %0 = tosa.abs %x : (tensor<2xf32>) -> tensor<2xf32>
  %1 = tosa.exp %y : (tensor<?xf32>) -> tensor<?xf32>
  return %0, %1 : tensor<2xf32>, tensor<?xf32>
}"""


def environment(folder, packages=None):
    """A new environment that has this one's libraries, but says that it has the versions in `packages`."""
    venv.create(folder, symlinks=True)
    (libraries,) = folder.glob("lib/*/site-packages")
    for name, version in (packages or {}).items():
        (libraries / f"{name}-{version}.dist-info").mkdir()
        (libraries / f"{name}-{version}.dist-info/METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    if packages is not None:
        (libraries / "shared.pth").write_text("\n".join(site.getsitepackages()))
    return libraries


def in_worker(expression, needs=Libraries.NONE):
    return engine.call("in_worker:evaluate", expression, returns=str, timeout=60, needs=needs)


@pytest.fixture
def named(tmp_path, monkeypatch):
    libraries = environment(tmp_path / "engine", {"tensorflow": "2.18.77"})
    (libraries / "in_worker.py").write_text("import os, sys\ndef evaluate(x: str): return str(eval(x))\n")
    (libraries / "tfviz").mkdir()
    (libraries / "tfviz" / "__init__.py").write_text("raise SystemExit('another release')")
    monkeypatch.setenv("TFVIZ_ENGINE", str(tmp_path / "engine"))
    yield selection.require()
    if supervisor := client._supervisors.pop(selection.require(), None):
        supervisor.end()


def test_the_named_engine_runs_the_callers_code_and_gives_the_versions(named, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "of the caller"))
    run = tfviz.lower(GELU.read_text() + "// in a named engine\n")
    assert run.status == "complete" and json.loads(run.to_json())["versions"]["tensorflow"] == "2.18.77"
    assert in_worker("sys.executable") == str(named.python)
    assert in_worker("sys.modules['tfviz'].__file__") == tfviz.__file__
    assert "of the caller" not in in_worker("sys.path")
    assert main(["engine"]) == 0 and "TFVIZ_ENGINE names it" in capsys.readouterr().out


def test_mlir_needs_only_the_pass_runner_which_knows_every_op(named):
    run = tfviz.lower(GELU.read_text().replace("tf.Erf", "tf.Erfinv"), "stablehlo")
    assert run.steps[-1].outcome != "failed"
    assert in_worker("hasattr(sys.modules['tensorflow'], 'constant')") == "False"
    session = "sys.modules['tensorflow.python.client.pywrap_tf_session']"
    size = f"len({session}.TF_GetBuffer({session}.TF_GetAllOpList()))"
    assert in_worker(size) == in_worker(size, Libraries.TENSORFLOW)


def test_on_macos_no_worker_is_forked_and_a_crash_still_costs_one_call(named, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert in_worker("sys.orig_argv[3]") == "tfviz.engine.worker"
    with pytest.raises(tfviz.TfvizError, match="SIGABRT"):
        in_worker("os.abort()")
    assert tfviz.lower(GELU.read_text() + "// without a fork\n").status == "complete"


@pytest.mark.parametrize(
    ("packages", "message"),
    [
        (None, "has no tensorflow, no tf-keras.*-m pip install -r .*requirements.txt"),
        ({"tensorflow": "2.22.1", "transformers": "5.0.0"}, "has tensorflow 2.22.1, transformers 5.0.0"),
    ],
)
def test_an_unsuitable_engine_is_refused_with_what_it_has(tmp_path, monkeypatch, packages, message):
    environment(tmp_path, packages)
    monkeypatch.setenv("TFVIZ_ENGINE", str(tmp_path / "bin" / "python"))
    with pytest.raises(InputError, match=message):
        versions.installed("tensorflow")


@pytest.mark.parametrize(("setting", "message"), [("missing", "not a program"), ("true", "as Python does")])
def test_a_setting_that_is_no_python(monkeypatch, setting, message):
    monkeypatch.setenv("TFVIZ_ENGINE", setting)
    with pytest.raises(InputError, match=f"{message}.*unset TFVIZ_ENGINE"):
        selection.require()


def test_opening_and_bad_input_never_install_an_engine(tmp_path, monkeypatch):
    tfviz.lower(GELU.read_text().replace("tf.Erf", "tf.Sqrt")).save(tmp_path / "saved.tfviz")
    (tmp_path / "tosa.mlir").write_text(TOSA)
    (tmp_path / "npu.toml").write_text(
        'name = "NPU"\nbase = "tosa"\nprofiles = ["pro_int"]\nwithout = ["abs"]\n'
    )
    monkeypatch.setattr(selection, "_is_own_suitable", lambda: False)
    monkeypatch.setattr(installation, "install", lambda: pytest.fail("It installs the engine."))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    saved = sorted((ROOT / "tests").rglob("*.tfviz"))
    for file in (tmp_path / "saved.tfviz", GELU, *saved, *sorted(CASES.glob("*.log"))):
        assert main(["show", str(file), "--html", str(tmp_path / "report.html")]) == 0
    assert main(["lower", str(tmp_path / "missing.pb"), "--passes=canonicalize{max-iterations=1}"]) == 2
    assert main(["survey", str(tmp_path / "missing.pb")]) == 2
    log = tfviz.load(tmp_path / "tosa.mlir", tmp_path / "npu.toml")
    assert log.leftover == {"tosa.abs": 1, "tosa.exp": 1} and "validator did not run" in log.notes[-1]
    assert not (tmp_path / "data").exists()


def test_the_pins_meet_the_extra_and_the_package_needs_no_part_of_it():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (line.partition(" ;")[0] for line in installation.PINS.read_text().splitlines())
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    extra = [Requirement(text) for text in project["optional-dependencies"]["engine"] if "pandas" not in text]
    for wanted in (*extra, *(Requirement("".join(pair)) for pair in selection.REQUIRED.items())):
        assert pins[wanted.name] in wanted.specifier
    for wanted in map(Requirement, project["dependencies"]):
        assert all(bound.operator == ">=" for bound in wanted.specifier)
        assert not wanted.name.startswith(("tensorflow", "tf-", "keras", "transformers", "tosa"))
