"""The `.tflite` file behind a module. The module names the file, which lies among its weights."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tfviz import engine, limits, scratch
from tfviz.engine import Libraries
from tfviz.errors import TfvizError
from tfviz.ir import parse
from tfviz.ir.attributes import encode
from tfviz.ir.constants import blobs
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.editing.signatures import names_under

NAME_KEY = "tfl.name"
_FILE_KEY = "tfviz.flatbuffer"
_STATELESS_KEY = "tfviz.stateless"
_PIECE_BYTES = 1 << 24


def stored(content: bytes, folder: Path) -> Path:
    """Writes a `.tflite` file into the `folder` of weights, and returns its path."""
    return blobs.file_of(blobs.store(np.frombuffer(content, np.uint8), folder), folder)


def with_file(text: str, file: Path, is_stateless: bool) -> str:
    """Returns the module `text`, which was imported from the stored `file`, with the name of that file.

    With `is_stateless`, the file that is written clears the state of its fused LSTMs in each call.
    """
    attributes = {_FILE_KEY: encode(file.name), _STATELESS_KEY: encode(is_stateless)}
    rewriter = Rewriter(parse(text))
    rewriter.set_attributes(rewriter.module.ops[0], attributes)
    return rewriter.text()


def file_of(text: str, folder: Path | None) -> Path | None:
    """Returns the file behind the module `text`. One that was converted with stand-ins has none."""
    name = parse(text).ops[0].attribute(_FILE_KEY)
    return folder / name if folder and name else None


def is_stateless(text: str) -> bool:
    """Returns whether the file behind the module `text` is to clear the state of its LSTMs in each call."""
    return bool(parse(text).ops[0].attribute(_STATELESS_KEY))


def write_flatbuffer(text: str, folder: Path | None) -> Iterator[bytes]:
    if (file := file_of(text, folder)) is None:
        raise TfvizError(
            "A .tflite file needs the model's weights, and this lowering has none. "
            "Lower a model that has its weights, or write the module as text with the suffix .mlir."
        )
    with scratch.folder() as name:
        written = Path(name, "model.tflite")
        engine.call(
            "tfviz.sources.tflite.naming:write_named",
            *(file, *names_under(text, NAME_KEY), is_stateless(text), written),
            returns=None,
            timeout=limits.IMPORT_SECONDS,
            needs=Libraries.PASS_RUNNER,
        )
        with written.open("rb") as stream:
            yield from iter(lambda: stream.read(_PIECE_BYTES), b"")
