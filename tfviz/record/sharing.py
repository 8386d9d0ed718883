"""The form of a record that may leave the machine. Saved files, reports, JSON and surveys all take it.

It has no values of variables, no large constants and none of the author's folders.
"""

import re
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import cache
from typing import Any, TypeVar

from tfviz.ir import parse
from tfviz.ir.constants.elision import Elider
from tfviz.record.folders import FolderRemover
from tfviz.record.model import Finding, Record
from tfviz.record.variable_values import VariableValues

KEPT_DIRECTIVE = "// KEPT:"
"""Starts the line of a reproducer which says that its fault needs values of the model."""
SHORTENED = "shortened"
"""The key of `Record.arguments` that lists those of them, `source` and `backend` that lost their folders."""

_Data = TypeVar("_Data")
_NO_PROSE = ("ir", "ancestry", "reproducer")


def shareable(record: Record) -> Record:
    """Returns `record` without what is private. Its ops, lines, status and diffs are the same."""
    return all_shareable([record])[0]


def all_shareable(records: list[Record]) -> list[Record]:
    """Returns shareable forms of records that are compared, in which equal values stay equal."""
    elider = Elider({step.ir for record in records for step in record.steps})
    judges = [VariableValues(record) for record in records]
    return [_shareable(record, elider, judges) for record in records]


def _shareable(record: Record, elider: Elider, judges: list[VariableValues]) -> Record:
    without_folders = folder_remover(record)
    holding = [judge for judge in judges if judge.has_any]

    @cache
    def snapshot(text: str) -> str:
        if not holding:
            return without_folders(elider.module(text))
        return without_folders(
            elider.module(text, lambda literal: any(judge.is_private(literal) for judge in holding))
        )

    @cache
    def prose(text: str) -> str:
        text = elider.prose(text, lambda literal: any(judge.may_be_private(literal) for judge in judges))
        for judge in holding:
            text = judge.without_numbers(text)
        return without_folders(text)

    steps = tuple(replace(step, ir=snapshot(step.ir)) for step in record.steps)
    findings = tuple(
        with_shareable_reproducer(finding, elider, without_folders) for finding in record.findings
    )
    shared = with_strings(replace(record, steps=steps, findings=findings, variables=()), prose)
    # Without its folders a path means another file, or even a model on the Hub.
    before, after = _request(record), _request(shared)
    if shortened := [key for key in before if before[key] != after[key]]:
        earlier = record.arguments.get(SHORTENED, ())
        return replace(shared, arguments=shared.arguments | {SHORTENED: [*earlier, *shortened]})
    return shared


def _request(record: Record) -> dict[str, object]:
    return {"source": record.source, "backend": record.backend and record.backend.file, **record.arguments}


def folder_remover(record: Record) -> FolderRemover:
    """Returns the remover that knows the paths and the node names of `record`."""

    @cache
    def nodes() -> set[str]:
        origins = {origin for op in parse(record.steps[0].ir).ops for origin in op.origins}
        return origins | {tensor.name for tensor in (*record.inputs, *record.outputs)}

    given = (str(record.arguments.get(key, "")) for key in ("tool", "file", "calibration"))
    commands = (word for command in record.arguments.get("then", ()) for word in re.split(r"[\s=]+", command))
    paths = [record.source, *given, *commands, *(step.tool for step in record.steps)]
    return FolderRemover([*paths, record.backend.file if record.backend else ""], nodes)


def with_shareable_reproducer(finding: Finding, elider: Elider, without_folders: FolderRemover) -> Finding:
    """Elides the large constants of the reproducer of `finding`, unless it says that it needs them."""
    text = finding.reproducer
    return replace(
        finding, reproducer=without_folders(text if KEPT_DIRECTIVE in text else elider.module(text))
    )


def with_strings(data: _Data, edit: Callable[[str], str]) -> _Data:
    """Returns `data` with `edit` applied to every string in it but modules, so that no field is forgotten."""
    edited: Any = data
    if type(data) is str:
        edited = edit(edited)
    elif isinstance(data, tuple | list):
        edited = type(data)(with_strings(item, edit) for item in data)
    elif isinstance(data, dict):
        edited = {key: with_strings(value, edit) for key, value in data.items()}
    elif is_dataclass(data):
        names = (field.name for field in fields(data) if field.name not in _NO_PROSE)
        edited = replace(edited, **{name: with_strings(getattr(data, name), edit) for name in names})
    return edited
