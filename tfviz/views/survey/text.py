"""A survey, and a comparison of two, as text for a terminal."""

import textwrap

from tfviz.record.verdict import percent
from tfviz.survey import blockers
from tfviz.survey.comparison import Change
from tfviz.survey.funnel import Funnel, funnels
from tfviz.survey.model import Result, Row, SurveyRecord
from tfviz.views.summary import text_table
from tfviz.wording import some

_MOST_OPS_IN_A_ROW = 3
_MOST_BLOCKERS = 10


def as_text(record: SurveyRecord) -> str:
    headings = ["model", "target", "ops", *(["stock", "repaired"] if record.repair else ["status"])]
    headings += ["check"] * record.check + ["blocked by"]
    parts = [text_table([headings, *(_cells(row, record.check) for row in record.rows)])]
    parts.append("\n".join(_headline(f) for target in record.targets for f in funnels(record, target)))
    parts += [_blockers(funnels(record, target)[-1]) for target in record.targets]
    parts.append("\n".join(_reasons(record)))
    return "\n\n".join(filter(None, parts))


def comparison_text(changes: list[Change]) -> str:
    if not changes:
        return "No row got better or worse."
    rows = [
        [
            change.direction,
            change.model,
            change.target,
            *(_with_check(side) if side else "" for side in (change.before, change.after)),
            " ".join([f"+{op}" for op in change.broken] + [f"-{op}" for op in change.fixed]),
        ]
        for change in changes
    ]
    return text_table([["change", "model", "target", "before", "after", "leftover ops"], *rows])


def verdict(result: Result) -> str:
    return f"partial {percent(result.coverage)}" if result.status == "partial" else result.status


def check_summary(result: Result) -> str:
    check = result.check
    error = "" if check.max_error is None else f" {check.max_error:.1e}"
    return f"{check.outcome}{error}{' (shrunken)' if result.shrunken_check else ''}"


def blocked_by(result: Result) -> str:
    return result.stopped_by if result.error else some(blockers.blocking(result), _MOST_OPS_IN_A_ROW)


def _with_check(result: Result) -> str:
    return verdict(result) + ("" if result.check.outcome == "not run" else f", {result.check.outcome}")


def _cells(row: Row, with_check: bool) -> list[str]:
    verdicts = [verdict(result) for result in (row.stock, row.result) if result]
    ops = f"{row.result.ops:,}" if row.result.imported else ""
    checks = [check_summary(row.result)] * with_check
    return [row.model.name, row.target, ops, *verdicts, *checks, blocked_by(row.result)]


def _headline(funnel: Funnel) -> str:
    others = [
        f"{funnel.count(status)} {status}"
        for status in ("wrong", "partial", "failed")
        if funnel.count(status)
    ]
    matching = "" if funnel.matching is None else f", and the values of {funnel.matching} match"
    rest = f"; {', '.join(others)}" if others else ""
    return f"{funnel.title}: {funnel.complete} of {funnel.total} complete{matching}{rest}"


def _blockers(funnel: Funnel) -> str:
    ranked = blockers.rank(funnel.results)
    rows = [
        [b.op, str(len(b.models)), str(len(b.completes)), ", ".join(e.finding.cause for e in b.examples)]
        for b in ranked[:_MOST_BLOCKERS]
    ]
    more = f"\nand {len(ranked) - len(rows)} more" if len(ranked) > len(rows) else ""
    return (
        text_table([[f"blocker ({funnel.title})", "stops", "completes", "causes"], *rows]) + more
        if rows
        else ""
    )


def _reasons(record: SurveyRecord) -> list[str]:
    """Why a row has no lowering, or a legal one was not checked."""
    reasons = []
    for row in record.rows:
        result = row.result
        if result.error:
            reasons.append(f"{row.model.name}: {result.error}")
        elif record.check and result.is_legal and result.check.outcome == "not run":
            reasons.append(f"{row.model.name} was not checked for {row.target}: {result.check.reason}")
    return [textwrap.shorten(reason, 500) for reason in dict.fromkeys(reasons)]
