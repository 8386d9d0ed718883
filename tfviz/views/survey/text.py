"""A survey, and a comparison of two, as text for a terminal."""

import textwrap
from collections import Counter

from tfviz.record.verdict import percent
from tfviz.survey import blockers
from tfviz.survey.comparison import Change
from tfviz.survey.funnel import Funnel, funnels
from tfviz.survey.model import Result, Row, SurveyRecord
from tfviz.survey.tables import has_npu, shapes
from tfviz.views.summary import kibibytes, printable, text_table
from tfviz.wording import counted, some

_MOST_OPS_IN_A_ROW = 3
_MOST_BLOCKERS = 10
CHANGE_HEADINGS = ("change", "model", "target", "before", "after", "ops at fault", "inputs")


def as_text(record: SurveyRecord, by: str = "models") -> str:
    headings = ["model", "target", "ops", *(["stock", "repaired"] if record.repair else ["status"])]
    if record.check:
        headings.append("check")
    headings += [*estimate_headings(record), "blocked by"]
    parts = [text_table([headings, *(_cells(row, record) for row in record.rows)])]
    views = [funnel for target in record.targets for funnel in funnels(record, target)]
    parts.append(printable("\n".join(map(_headline, views))))
    parts += [_blockers(funnel, by) for funnel in views]
    parts.append(printable("\n".join([*_reasons(record), *record.notes])))
    return "\n\n".join(filter(None, parts))


def comparison_text(changes: list[Change]) -> str:
    if not changes:
        return "No row got better or worse."
    return text_table([CHANGE_HEADINGS, *map(change_cells, changes)])


def gate_text(changes: list[Change]) -> str:
    """Returns why `--fail-on worse` fails, and how to accept the changes."""
    counts = Counter(change.direction for change in changes if change.fails_gate)
    reasons = []
    if counts["worse"]:
        reasons.append(f"{counted(counts['worse'], 'row')} got worse")
    if counts["removed"]:
        reasons.append(f"nothing pairs with {counted(counts['removed'], 'row')} of the baseline")
    return f"the gate fails: {', and '.join(reasons)}. To accept that, save a baseline without --fail-on."


def change_cells(change: Change) -> list[str]:
    sides = change.before, change.after
    return [
        change.direction,
        change.model,
        f"{change.target}, stock" if change.is_stock else change.target,
        *(_with_check(side) if side else "" for side in sides),
        " ".join([f"+{op}" for op in change.broken] + [f"-{op}" for op in change.fixed]),
        " → ".join(shapes(side) for side in sides if side and change.has_other_inputs),
    ]


def amount(count: int | None) -> str:
    """Formats `count` with a unit, such as `7.08 M`, or as `?` if it is unknown."""
    for unit, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if count and count >= scale:
            return f"{count / scale:.{3 + (count >= 999.5 * scale)}g} {unit}"
    return "?" if count is None else str(count)


def verdict(result: Result) -> str:
    return f"partial {percent(result.coverage)}" if result.status == "partial" else result.status


def check_summary(result: Result) -> str:
    check = result.check
    error = "" if check.max_error is None else f" {check.max_error:.1e}"
    return f"{check.outcome}{error}{' (shrunken)' if result.shrunken_check else ''}"


def estimate_headings(record: SurveyRecord) -> tuple[str, ...]:
    return ("SRAM", "flash", "DRAM", "cycles") if has_npu(record) else ()


def estimate_cells(row: Row, record: SurveyRecord) -> list[str]:
    """Returns a cell under each of the `estimate_headings`."""
    if (estimate := row.result.estimate) is None:
        return [""] * len(estimate_headings(record))
    memories = estimate.sram_bytes, estimate.flash_bytes, estimate.dram_bytes
    return [*map(kibibytes, memories), f"{estimate.cycles:,}"]


def blocked_by(row: Row) -> str:
    """Names the row's blockers, and then those that block it only without repairs."""
    if row.result.error:
        return row.result.stopped_by
    own = blockers.blocking(row.result)
    stock = [op for op in blockers.blocking(row.outcome(stock=True)) if op not in own]
    parts = [some(own, _MOST_OPS_IN_A_ROW)]
    if stock:
        parts.append(f"stock: {some(stock, _MOST_OPS_IN_A_ROW)}")
    return "; ".join(filter(None, parts))


def _with_check(result: Result) -> str:
    return verdict(result) + ("" if result.check.outcome == "not run" else f", {result.check.outcome}")


def _cells(row: Row, record: SurveyRecord) -> list[str]:
    verdicts = [verdict(result) for result in (row.stock, row.result) if result]
    ops = f"{row.result.ops:,}" if row.result.imported else ""
    checks = [check_summary(row.result)] if record.check else []
    return [
        row.model.name,
        row.target,
        ops,
        *verdicts,
        *checks,
        *estimate_cells(row, record),
        blocked_by(row),
    ]


def _headline(funnel: Funnel) -> str:
    others = [
        f"{funnel.count(status)} {status}"
        for status in ("wrong", "partial", "failed")
        if funnel.count(status)
    ]
    matching = "" if funnel.matching is None else f", and the values of {funnel.matching} match"
    if funnel.shrunken:
        matching += f" ({funnel.shrunken} on shrunken configs)"
    not_imported = funnel.total - funnel.imported
    missing = f"{not_imported} could not be imported" if not_imported else ""
    opening = f"{funnel.title}: {funnel.complete} of {funnel.imported} complete{matching}"
    return "; ".join(filter(None, [opening, ", ".join(others), missing]))


def _blockers(funnel: Funnel, by: str) -> str:
    ranked = blockers.rank(funnel.results, by)
    rows = [
        [
            blocker.op,
            *map(amount, (len(blocker.models), len(blocker.completes), blocker.macs, blocker.crossings)),
            ", ".join(example.finding.cause for example in blocker.examples),
        ]
        for blocker in ranked[:_MOST_BLOCKERS]
    ]
    more = f"\nand {len(ranked) - len(rows)} more" if len(ranked) > len(rows) else ""
    headings = [f"blocker ({funnel.title})", "stops", "completes", "MACs", "crossings", "causes"]
    return text_table([headings, *rows]) + more if rows else ""


def _reasons(record: SurveyRecord) -> list[str]:
    """Returns why each row without a lowering has none, and why each legal one was not checked."""
    reasons = []
    for row in record.rows:
        result = row.result
        if result.error:
            reasons.append(f"{row.model.name}: {result.error.removeprefix(f'{row.model.name}: ')}")
        elif record.check and result.is_legal and result.check.outcome == "not run":
            reasons.append(f"{row.model.name} was not checked for {row.target}: {result.check.reason}")
    return [textwrap.shorten(reason, 500) for reason in dict.fromkeys(reasons)]
