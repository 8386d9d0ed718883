"""Reads other tools' IR into a record: a log of dumps, a folder of dumps, or one module."""

import os
from pathlib import Path

from tfviz import files
from tfviz.errors import InputError
from tfviz.ir.editing.grafting import EMPTY_MODULE, Outline
from tfviz.record.model import Record, StepRecord
from tfviz.sources import binaries
from tfviz.sources.logs import history
from tfviz.sources.logs.banners import BANNER
from tfviz.sources.logs.destination import likely_target, reaches_target, refusing_target
from tfviz.sources.logs.dumps import ERROR, Dump, Reader, diagnostics, with_messages_placed
from tfviz.sources.logs.folders import DumpFile, dump_files

__all__ = ["is_log", "read"]


def is_log(text: str) -> bool:
    return "IR Dump " in text and BANNER.search(text) is not None


def read(path: files.PathLike, target: str | None = None) -> Record:
    """Returns the record, without findings. If `target` is None, it is guessed from the IR and passes."""
    location = Path(path).expanduser()
    reader, is_chosen = Reader(), target is not None
    notes: tuple[str, ...] = ()
    if os.path.isdir(location):  # noqa: PTH112
        found, notes = dump_files(location)
        steps = _steps([dump for file in found for dump in _dumps(reader, file)], reader, path)
    elif is_log(text := _text_of(path)):
        steps = _steps(reader.log(text), reader, path)
    elif ERROR.search(text):
        # The tool refused its input, so no pass ran.
        steps = (StepRecord("import", "import", "failed", EMPTY_MODULE, diagnostic=diagnostics(text)),)
        target = target or refusing_target(steps[0].diagnostic)
    else:
        steps = (StepRecord("import", "import", "changed", _module(reader, text, path).document),)
    return Record(
        source=location.resolve().name,
        source_kind="log",
        target=target or likely_target(steps),
        steps=steps,
        pipeline=tuple(step.spec for step in steps if step.spec),
        notes=(*notes, *reader.notes),
        has_target=is_chosen or reaches_target(steps),
    )


def _text_of(path: files.PathLike) -> str:
    if binaries.is_binary(files.read_start(path, 8)):
        raise InputError(f"{path} is binary, and a folder of dumps must hold text. Show that file by itself.")
    # Text from a web page, such as that of a CI run, may have no-break spaces.
    return files.read_text(path).replace("\N{NO-BREAK SPACE}", " ")


def _dumps(reader: Reader, file: DumpFile) -> list[Dump]:
    # A tool that crashes leaves its last file empty.
    if not file.path.stat().st_size:
        return []
    if is_log(text := _text_of(file.path)):
        return reader.log(text)
    part = _module(reader, text, file.path)
    return [Dump(file.banner, part, is_result=file.is_result, is_whole=file.is_whole)]


def _module(reader: Reader, text: str, path: files.PathLike) -> Outline:
    try:
        return reader.part(text)
    except InputError as error:
        raise InputError(f"{path} has no `IR Dump` banner and is not a module. {error}") from None


def _steps(dumps: list[Dump], reader: Reader, path: files.PathLike) -> tuple[StepRecord, ...]:
    if not any(dump.text for dump in dumps):
        raise InputError(
            f"No dump in {path} is whole. Capture the tool's standard error again, with `2> FILE`."
        )
    return history.steps(*with_messages_placed(dumps, reader.opening_messages))
