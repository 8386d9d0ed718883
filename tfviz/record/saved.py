"""The `.tfviz` file of a lowering. docs/reference/saved-format.md describes it."""

from dataclasses import replace
from typing import Any

import msgspec

from tfviz import files
from tfviz.record.envelope import FileFormat
from tfviz.record.model import Record
from tfviz.record.sharing import shareable
from tfviz.record.verdict import rejections
from tfviz.targets import TARGETS

RENAMED_TARGETS = {"tosa": "tosa-0.80"}
"""From version 1 to version 2."""


def _name_the_old_tosa(content: dict[str, Any]) -> None:
    record = content["record"]
    record["target"] = RENAMED_TARGETS.get(record["target"], record["target"])


def _join_the_rejections(content: dict[str, Any]) -> None:
    """Adds the separate list of what a backend lacks, from version 2, to the rejections."""
    record = content["record"]
    for rejection in record.pop("lacking", ()):
        record["validation"]["rejections"].append(rejection | {"owner": "backend"})


FORMAT = FileFormat("tfviz-lowering", "lowering", (_name_the_old_tosa, _join_the_rejections))


def save(record: Record, path: files.PathLike, sources: files.Sources) -> None:
    files.write_bytes(path, packed(record), sources)


def packed(record: Record) -> bytes:
    """Returns the file of the shareable form of `record`."""
    return packed_as_it_is(shareable(record))


def packed_as_it_is(record: Record) -> bytes:
    """Returns the file of a `record` that is shareable already."""
    # Each step's `ir` is the place of its text in `snapshots`, since idle passes share one.
    places = {text: str(place) for place, text in enumerate(dict.fromkeys(step.ir for step in record.steps))}
    steps = tuple(replace(step, ir=places[step.ir]) for step in record.steps)
    return FORMAT.packed(record=replace(record, steps=steps), snapshots=list(places))


def load(path: files.PathLike) -> Record:
    return unpacked(files.read_bytes(path), path)


def unpacked(data: bytes, name: files.PathLike) -> Record:
    with FORMAT.read(data, name) as content:
        for step in content["record"]["steps"]:
            step["ir"] = content["snapshots"][int(step["ir"])]
        record = msgspec.convert(content["record"], Record, str_keys=True)
        if not record.steps or record.target not in TARGETS:
            raise ValueError("it has no steps, or an unknown target")
        # A rejection that points at no op is damage too.
        if record.validation and record.validation.rejections:
            rejections(record)
        return record


def is_saved(path: files.PathLike) -> bool:
    """Whether the file is meant as a saved lowering, whole or not."""
    return str(path).lower().endswith(".tfviz") or FORMAT.starts(path)
