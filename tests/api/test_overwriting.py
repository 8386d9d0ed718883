"""No output takes the place of what it was made from, and a replaced file keeps its permissions."""

import os
import shutil
import stat
from pathlib import Path

import pytest
import tensorflow as tf
from support import CASES, ROOT, case

import tfviz
from tfviz import files, runner
from tfviz.cli import main
from tfviz.runner.source_files import files_of_model

REPAIRS = "import tfviz\n\n@tfviz.repair('tf.Sin')\ndef mine(op, build):\n    return None\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(CASES / "called-twice.mlir", "net.mlir")
    shutil.copy(CASES / "npu.toml", "npu.toml")
    shutil.copy(ROOT / "tests/record/survey-1.tfviz", "base.tfviz")
    shutil.copytree(ROOT / "tests/logs/bridge-dumps", "dumps")
    Path("mine.py").write_text(REPAIRS)
    Path("list.txt").write_text("net.mlir\n")


def refuses(write, path):
    before = Path(path).expanduser().read_bytes()
    with pytest.raises(tfviz.InputError, match="would overwrite"):
        write(path)
    assert Path(path).expanduser().read_bytes() == before


def test_every_writer_refuses_the_source_under_any_name(tmp_path, monkeypatch):
    run = tfviz.lower("net.mlir", "npu.toml")
    both, graph = tfviz.compare(run, tfviz.load("dumps")), run.steps[0].graph()
    Path("soft").symlink_to("net.mlir")
    os.link("net.mlir", "hard")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir("dumps")
    for write in (run.write, run.save, run.to_html, run.to_json, both.to_html, both.to_json, graph.render):
        for path in ("../net.mlir", "../soft", "../hard", "~/net.mlir", "../npu.toml"):
            refuses(write, path)
    refuses(both.to_json, min(Path().iterdir()))
    Path("picture.svg").symlink_to("../net.mlir")
    refuses(lambda path: graph.render(outfile=path), "picture.svg")


def test_a_backend_that_was_read_in_another_folder_is_safe(monkeypatch):
    backend = tfviz.Backend.read("npu.toml")
    monkeypatch.chdir("dumps")
    refuses(tfviz.lower("../net.mlir", backend).to_json, "../npu.toml")


def test_a_saved_model_is_safe_and_takes_results_beside_it():
    case("saved-model-with-variables").save("model")
    parts = [path for path in Path("model").rglob("*") if path.is_file()]
    for source in ("model", "model/saved_model.pb"):
        run = tfviz.lower(source)
        for part in parts:
            refuses(run.to_json, part)
        with pytest.raises(tfviz.InputError, match="would overwrite or change"):
            run.save("model/variables/new")
        run.write("model/out.mlir")
        run.to_json("model/report.json")


def test_a_model_that_was_loaded_in_python_is_safe(tmp_path):
    module = tf.Module()
    module.scale = tf.Variable(2.0)
    module.run = tf.function(lambda x: x * module.scale, input_signature=[tf.TensorSpec([2])])
    tf.saved_model.save(module, tmp_path / "loaded")
    run = tfviz.lower(tf.saved_model.load(tmp_path / "loaded"))
    for part in ("saved_model.pb", "variables/variables.index"):
        with pytest.raises(tfviz.InputError, match="would overwrite"):
            run.save(tmp_path / "loaded" / part)


def test_a_transformers_folder_has_parts_and_room_for_results():
    parts = {"config.json", "tf_model.h5", "model.safetensors.index.json", "tokenizer.json", "vocab.txt"}
    for name in (*parts, "report.json", "out.tosa"):
        Path("dumps", name).touch()
    assert {path.name for path in files_of_model("dumps/config.json")} == parts


def test_an_opened_file_is_safe_and_a_cell_can_run_twice():
    for _ in range(2):
        tfviz.lower("net.mlir").save("run.tfviz")
        refuses(tfviz.load("run.tfviz").save, "run.tfviz")
        refuses(tfviz.load("run.tfviz").write, "net.mlir")
        tfviz.load("dumps").to_json("dumps/report.json")
    survey = tfviz.load("base.tfviz")
    shutil.copy("base.tfviz", "earlier.tfviz")
    for write in (survey.save, survey.to_csv, survey.to_json, survey.to_html):
        refuses(write, "base.tfviz")
    refuses(lambda path: survey.to_html(path, compare=path), "earlier.tfviz")
    assert main(["show", "base.tfviz", "--compare", "earlier.tfviz", "--save", "earlier.tfviz"]) == 0


def test_a_survey_keeps_its_lists_and_models():
    # A wrong shape fails the row at once, so no worker starts.
    Path("list.csv").write_text("model,inputs\nnet.mlir,1x2\n")
    survey = tfviz.survey(iter(["list.csv"]), "npu.toml", cache=False, progress=False)
    for path in ("list.csv", "net.mlir", "npu.toml"):
        refuses(survey.to_csv, path)


@pytest.mark.parametrize(
    "words",
    [
        ["lower", "tf-mlir-translate --graphdef-to-mlir net.mlir", "--save", "net.mlir"],
        ["lower", "net.mlir", "--repair-with", "mine.py", "-o", "mine.py"],
        ["lower", "net.mlir", "--tool", "./opt", "--html", "opt"],
        ["lower", "net.mlir", "--reproducers", "net.mlir"],
        ["survey", "list.txt", "--csv", "net.mlir"],
        ["survey", "list.txt", "--to", "npu.toml", "--save", "npu.toml"],
        ["survey", "list.txt", "--compare", "base.tfviz", "--html", "base.tfviz"],
        ["show", "dumps", "--html", "dumps/0004_mlir_bridge_Canonicalizer_before.mlir"],
    ],
)
def test_the_command_line_refuses_before_any_work(words, capsys, monkeypatch):
    Path("opt").touch(0o755)
    monkeypatch.delattr(runner, "run")
    monkeypatch.delattr("tfviz.api.functions.run_survey")
    assert main(words) == 2
    assert "would overwrite" in capsys.readouterr().err


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o775])
def test_a_replaced_file_and_its_draft_have_its_permissions(mode):
    (file := Path("net.mlir")).chmod(mode)
    if os.getuid() == 0:
        os.chown(file, 12, 34)
    before = file.stat()
    with files.replacing(file) as stream:
        assert stat.S_IMODE(os.fstat(stream.fileno()).st_mode) == mode
        stream.write(b"new")
    after = file.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)


def test_a_write_protected_file_is_refused():
    Path("list.txt").chmod(0o444)
    with pytest.raises(tfviz.InputError, match="write-protected"):
        files.write_text("list.txt", "new")
