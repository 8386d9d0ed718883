"""Turns the binary files that `tfviz show` is given into text."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfviz import files, scratch
from tfviz.engine import selection
from tfviz.errors import InputError
from tfviz.sources import binaries
from tfviz.sources.opening import open_source
from tfviz.sources.recognition import is_tflite

_HEAD_BYTES = 4096


@contextmanager
def as_text(path: files.PathLike) -> Iterator[files.PathLike]:
    """Yields `path`, or for a binary module or a `.tflite` file, a file of the same name with its text."""
    file, head = Path(path).expanduser(), files.read_start(path, _HEAD_BYTES)
    if not (is_tflite(head) or binaries.is_binary(head) or (b"\0" in head and binaries.holds_artifact(file))):
        yield path
        return
    if not selection.is_at_hand():
        raise InputError(f"{path} is a binary file, which only the engine can read. {selection.obstacle()}")
    with scratch.folder() as folder:
        printed = Path(folder, file.name)
        if is_tflite(head):
            files.write_text(printed, open_source(file).program.ir)
        else:
            binaries.print_as_text(file, printed, str(path))
        yield printed
