import os

import pytest
from importing import sample_inputs
from support import CASES

from tfviz import limits
from tfviz.errors import InputError
from tfviz.sources import open_source
from tfviz.sources.recognition import as_request
from tfviz.sources.request import Choices

GELU = (CASES / "gelu-erf.mlir").read_text()


def test_an_unchanged_file_is_imported_once_and_a_changed_one_again(tmp_path):
    path = tmp_path / "model.mlir"
    path.write_text(GELU)
    first = open_source(path)
    assert open_source(str(path)) is first
    assert open_source(path, inputs={"x": (2, 4)}) is not first
    modified = path.stat().st_mtime_ns
    path.write_text(GELU.replace("tf.Erf", "tf.Exp"))
    os.utime(path, ns=(modified, modified))
    assert "tf.Exp" in open_source(path).program.ir


def test_results_are_never_taken_from_a_file_that_has_changed(tmp_path):
    path = tmp_path / "model.pbtxt"
    path.write_text((CASES / "int32-add.pbtxt").read_text())
    source = open_source(path)
    path.write_text(path.read_text().replace('"Add"', '"Sub"'))
    with pytest.raises(InputError, match="changed or removed after it was lowered"):
        source.reference(sample_inputs(source.program, 0))


@pytest.mark.parametrize("name", ["gelu-erf.mlir", "resource-placeholders.pbtxt"])
@pytest.mark.parametrize("saved_as", ["same.{}", "UPPER.{}", "notes.txt"])
def test_windows_files_read_as_clean_ones(tmp_path, name, saved_as):
    suffix = name.rpartition(".")[2]
    path = tmp_path / saved_as.format(suffix.upper() if saved_as.isupper() else suffix)
    path.write_bytes(b"\xef\xbb\xbf" + (CASES / name).read_bytes().replace(b"\n", b"\r\n"))
    assert open_source(path).program.ir == open_source(CASES / name).program.ir


@pytest.mark.parametrize(
    ("source", "format"),
    [
        ("bert", "transformers"),
        (" org/name\n", "transformers"),
        ("module {}", "mlir-text"),
        (GELU, "mlir-text"),
    ],
)
def test_names_and_text_are_told_apart(source, format):
    assert as_request(source, Choices()).format == format


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pb", b"", "is empty"),
        ("a.pb", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.pb", b"\x89PNG\r\n\x1a\n" * 9, "not a GraphDef"),
        ("a.pbtxt", b"<html>404</html>", "not a GraphDef in text form"),
        ("a.mlir", b"ML\xefR\x01", "MLIR bytecode"),
        ("a.keras", b"plain text", "not a Keras model"),
        ("a.tfviz", b"x", "tfviz show"),
        ("a.py", b"import os", "never runs a file's code"),
        ("a.onnx", b"x", "a SavedModel folder"),
        ("a.dat", b"\0\1", "Cannot tell the format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_wrong_files_are_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        open_source(tmp_path / name)


def test_missing_and_unreadable_paths_are_refused(tmp_path):
    (tmp_path / "model.pb").touch()
    os.mkfifo(tmp_path / "pipe.mlir")
    for source, message in [
        (tmp_path / "modle.pb", "does not exist. The nearest names there: model.pb"),
        (tmp_path, "neither a saved_model.pb nor a config.json"),
        (tmp_path / "pipe.mlir", "not a regular file"),
        ("  \n", "The source is empty"),
        ("a b\0.pb", "does not exist|Cannot read"),
        ("x y" * 500, "Cannot read"),
    ]:
        with pytest.raises(InputError, match=message):
            open_source(source)


def test_a_file_past_the_limit_is_refused_without_being_read(tmp_path):
    with (tmp_path / "huge.pb").open("wb") as file:
        file.truncate(limits.SOURCE_FILE_BYTES + limits.MB)
    with pytest.raises(InputError, match="the limit is 2,147 MB"):
        open_source(tmp_path / "huge.pb")
