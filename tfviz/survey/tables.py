"""A survey as plain rows: for pandas, CSV and JSON."""

import csv
import io
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from tfviz.record.model import Cause
from tfviz.sources.inputs import InputSpec
from tfviz.survey import blockers
from tfviz.survey.comparison import Change
from tfviz.survey.model import Result, Row, SurveyRecord

BLOCKER_COLUMNS = ("target", "op", "stops", "completes", "cumulative", "count", "causes", "models", "message")
CHANGE_COLUMNS = (
    "model", "target", "change", "status_before", "status_after", "coverage_before", "coverage_after",
    "check_before", "check_after", "fixed", "broken",
)  # fmt: skip
_FORMULA_STARTS = ("=", "+", "-", "@")


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ×{count}" for name, count in counts.items())


def shapes(result: Result) -> str:
    """As the command line spells them, so that a survey's CSV can be the next survey's list."""
    return " ".join(str(InputSpec(tensor.name, tensor.shape, tensor.dtype)) for tensor in result.inputs)


def model_rows(record: SurveyRecord) -> list[dict[str, Any]]:
    return [_model_row(row) for row in record.rows]


def _model_row(row: Row) -> dict[str, Any]:
    result, check = row.result, row.result.check
    cells: dict[str, Any] = {"model": row.model.name, "target": row.target}
    cells |= {"inputs": shapes(result), "ops": result.ops}
    for column, value in _outcome(result).items():
        if row.stock:
            cells[f"stock_{column}"] = _outcome(row.stock)[column]
        cells[column] = value
    checked_on = "shrunken config" if result.shrunken_check else "full size"
    return cells | {
        "repairs": counted(result.repairs),
        "check": check.outcome,
        "max_error": check.max_error,
        "checked_on": "" if check.outcome == "not run" else checked_on,
        "check_reason": check.reason,
        "error": result.error,
        "seconds": round(row.seconds, 2),
    }


def _outcome(result: Result) -> dict[str, Any]:
    return {
        "status": result.status,
        "coverage": result.coverage,
        "leftover": counted(result.leftover),
        "causes": ", ".join(result.causes),
    }


def leftover_by_op(record: SurveyRecord, stock: bool) -> tuple[list[str], list[dict[str, int]]]:
    """The op types, those left in most models first; and for each row, how many of each type are left."""
    results = [row.outcome(stock) for row in record.rows]
    return ops_by_trouble(results), [dict.fromkeys(r.entered, 0) | r.leftover for r in results]


def ops_by_trouble(results: list[Result]) -> list[str]:
    """Every op type: first by the models in which it is left or miscompiled, then by those that use it."""
    troubled = Counter(op for result in results for op in {*result.leftover, *miscompiled(result)})
    used = Counter(op for result in results for op in result.entered)
    return sorted(troubled | used, key=lambda op: (-troubled[op], -used[op], op))


def miscompiled(result: Result) -> set[str]:
    """The ops that lowered to wrong values, or to shapes that broke the ops after them."""
    return {
        finding.op
        for finding in result.findings
        if finding.op in result.entered
        and (
            finding.cause == Cause.WRONG_VALUES
            or (finding.cause == Cause.INVALID_IR and finding.op not in result.leftover)
        )
    }


def blocker_rows(record: SurveyRecord, stock: bool) -> list[tuple[Any, ...]]:
    return [
        (
            target,
            blocker.op,
            len(blocker.models),
            len(blocker.completes),
            blocker.cumulative,
            blocker.count,
            ", ".join(example.finding.cause for example in blocker.examples),
            ", ".join(blocker.models),
            blocker.examples[0].finding.message,
        )
        for target in record.targets
        for blocker in blockers.rank(record.results(target, stock))
    ]


def change_row(change: Change) -> tuple[Any, ...]:
    sides = (change.before, change.after)
    return (
        change.model,
        change.target,
        change.direction,
        *(side and side.status for side in sides),
        *(side and side.coverage for side in sides),
        *(side and side.check.outcome for side in sides),
        ", ".join(change.fixed),
        ", ".join(change.broken),
    )


def as_csv(record: SurveyRecord) -> str:
    rows = model_rows(record)
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(rows[0])
    writer.writerows(map(_inert, row.values()) for row in rows)
    # Excel takes a file without a byte-order mark for the local code page.
    return "\ufeff" + text.getvalue()


def _inert(cell: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from reading text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS) else cell


def as_json(record: SurveyRecord) -> list[dict[str, Any]]:
    return [
        {"source": row.model.name, "target": row.target}
        | _result_json(row.result)
        | ({"stock": _result_json(row.stock)} if row.stock else {})
        for row in record.rows
    ]


def _result_json(result: Result) -> dict[str, Any]:
    return {
        "status": result.status,
        "coverage": result.coverage,
        "leftover": result.leftover,
        "inputs": [asdict(tensor) for tensor in result.inputs],
        "ops": result.ops,
        "steps": [{"name": name, "outcome": outcome} for name, outcome in result.steps],
        "findings": [asdict(finding) for finding in result.findings],
        "repairs": result.repairs,
        "check": asdict(result.check) | {"shrunken": result.shrunken_check},
        "notes": result.notes,
        "error": result.error or None,
        "seconds": result.seconds,
    }
