"""Tells what kind of source a text or a path is, without TensorFlow."""

import os
import re
from pathlib import Path
from typing import Any

from tfviz.errors import InputError, nearest
from tfviz.sources import binaries, huggingface
from tfviz.sources.huggingface.references import is_keras_folder
from tfviz.sources.request import TFLITE, Choices, Format, Request

SOURCES = (
    "a transformers Hub id, folder or architecture name; a SavedModel folder; "
    "a .keras, .h5, .pb, .pbtxt, .tflite, .tosa, .mlirbc or .mlir file; or MLIR text"
)

_TFLITE_IDENTIFIER = b"TFL3"
_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_MLIR_TEXT = re.compile(r'\n.*\S|[{}]|"\w+\.\w+"\(', re.DOTALL)
_HEAD_BYTES = 65_536
_GRAPH_DEF_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n\r]*+)*+(?:node|versions|library)\s*:?\s*[{<\[]")
_FORMAT_OF_SUFFIX: dict[str, Format] = {
    ".keras": "keras",
    ".h5": "keras",
    ".hdf5": "keras",
    ".pb": "graphdef",
    ".graphdef": "graphdef",
    ".pbtxt": "graphdef-text",
    ".prototxt": "graphdef-text",
    ".mlir": "mlir",
}
_ADVICE_BY_SUFFIX = {
    ".tfviz": "It is a saved lowering: open it with `tfviz show` or tfviz.load.",
    ".py": "tfviz never runs a file's code: build the model in Python and pass it to tfviz.lower.",
    ".safetensors": "Give the transformers folder that holds it and its config.json.",
    **dict.fromkeys(
        (".onnx", ".pt", ".pth", ".bin", ".ckpt", ".meta", ".index", ".zip", ".gz", ".json"),
        f"Give {SOURCES}.",
    ),
}
_ADVICE_BY_START = {
    b"version https://git-lfs": "It is a Git LFS pointer: fetch the file itself with `git lfs pull`.",
}


def as_request(source: Any, choices: Choices) -> Request | None:
    """Returns the request with which the worker can load `source`, or None for a live object."""
    request = _recognise(source, choices)
    if request is None or request.format != "saved-model":
        choices.refuse_tags()
    if request is not None and not request.format.startswith(("saved-model", "mlir", TFLITE)):
        choices.refuse_signature()
    return request


def is_tflite(head: bytes) -> bool:
    return head[4:8] == _TFLITE_IDENTIFIER


def is_named(source: Any) -> bool:
    """Whether `source` is a name or a path, rather than a live object or MLIR text."""
    if isinstance(source, huggingface.ModelRef):
        return source.kind != "config" and not source.shrunken
    return isinstance(source, os.PathLike) or (isinstance(source, str) and not _is_text(source))


def _is_text(source: str) -> bool:
    # os.path answers False for text that cannot be a path; Path raises.
    return bool(_MLIR_TEXT.search(source)) and not os.path.exists(source)  # noqa: PTH110


def require_unchanged(request: Request) -> None:
    if request.stamp and request.stamp != _stamp(Path(request.location)):
        raise InputError(f"{request.name} was changed or removed after it was lowered. Lower it again.")


def _recognise(source: Any, choices: Choices) -> Request | None:
    if isinstance(source, str):
        if not source.strip():
            raise InputError(f"The source is empty. Give {SOURCES}.")
        if _is_text(source):
            text = source.removeprefix("\ufeff").replace("\r\n", "\n")
            if _GRAPH_DEF_TEXT.match(text[:_HEAD_BYTES].encode(errors="replace")):
                raise InputError(
                    "This text is a GraphDef, not MLIR. Save it as a .pbtxt file and give its path."
                )
            return Request("MLIR text", "mlir-text", text, choices)
        source = source if os.path.exists(source) else source.strip()  # noqa: PTH110
    if model := huggingface.recognise(source):
        folder = model.location if model.kind == "folder" else ""
        return Request(model.name, "transformers", folder, choices, model, folder and _stamp(Path(folder)))
    if not isinstance(source, str | os.PathLike):
        return None
    name = os.fspath(source)
    try:
        return _from_path(name, Path(os.path.expanduser(name)).absolute(), choices)  # noqa: PTH111
    except (OSError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {name[:200]}: {reason}. Give {SOURCES}.") from None


def _from_path(name: str, path: Path, choices: Choices) -> Request:
    if not path.exists():
        neighbours = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
        similar = nearest(path.name, neighbours)
        advice = f"The nearest names there: {', '.join(similar)}." if similar else f"Give {SOURCES}."
        raise InputError(f"{name} does not exist. {advice}")
    if is_keras_folder(path):
        return Request(name, "keras", str(path), choices, stamp=_stamp(path))
    if path.is_dir():
        found = [path / file for file in _SAVED_MODEL_FILES if (path / file).is_file()]
        if not found:
            inner = sorted(str(Path(name, file.parent.name)) for file in path.glob("*/saved_model.pb"))
            advice = f"Choose from: {', '.join(inner)}." if inner else f"Give {SOURCES}."
            raise InputError(f"The folder {name} has neither a saved_model.pb nor a config.json. {advice}")
        path = found[0]
    if not path.is_file():
        raise InputError(f"{name} is not a regular file. Write its content to one first.")
    return Request(name, _format_of(name, path), str(path), choices, stamp=_stamp(path))


def _format_of(name: str, path: Path) -> Format:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        raise InputError(f"{name} is empty. Write or download it again.")
    suffix = path.suffix.lower()
    if binaries.is_binary(head) or (suffix in (".bin", ".mlirbc") and binaries.holds_artifact(path)):
        return "mlir-binary"
    by_start = (advice for start, advice in _ADVICE_BY_START.items() if head.startswith(start))
    if advice := next(by_start, _ADVICE_BY_SUFFIX.get(suffix)):
        raise InputError(f"Cannot lower {name}. {advice}")
    if is_tflite(head):
        return TFLITE
    if suffix in (".tflite", ".lite"):
        raise InputError(f"{name} does not start as a TFLite file does. Write or download it again.")
    if path.name in _SAVED_MODEL_FILES:
        return "saved-model"
    # tf.io.write_graph writes text unless told otherwise, whatever the file is called.
    if _GRAPH_DEF_TEXT.match(head):
        return "graphdef-text"
    if suffix in _FORMAT_OF_SUFFIX:
        return _FORMAT_OF_SUFFIX[suffix]
    if b"\0" not in head and re.search(rb"\b(func|module)\b", head):
        return "mlir"
    if suffix in (".tosa", ".mlirbc"):
        raise InputError(f"{name} does not start as a {suffix} file does. Write or download it again.")
    if binaries.holds_artifact(path):
        return "mlir-binary"
    raise InputError(f"Cannot tell the format of {name}. Give {SOURCES}.")


def files_of(path: Path) -> list[Path]:
    """Returns the files that the import of a request's location may read."""
    found = [path]
    if path.is_dir():
        found = sorted(path.rglob("*") if is_keras_folder(path) else path.iterdir())
    if path.name in _SAVED_MODEL_FILES:
        found += sorted(path.parent.glob("variables/*"))
    return [file for file in found if file.is_file()]


def _stamp(path: Path) -> str:
    states = [(file.name, file.stat()) for file in files_of(path)]
    return "".join(f"{name}:{s.st_ino}:{s.st_size}:{s.st_mtime_ns}:{s.st_ctime_ns};" for name, s in states)
