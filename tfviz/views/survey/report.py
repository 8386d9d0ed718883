"""A survey as HTML: the offline report, and the parts of it that a notebook shows."""

import re
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from tfviz import limits
from tfviz.probing.grouping import grouped
from tfviz.record.verdict import percent
from tfviz.survey import blockers, comparison, tables
from tfviz.survey.cache import ResultCache
from tfviz.survey.comparison import Change
from tfviz.survey.funnel import Funnel, funnels
from tfviz.survey.model import Result, Row, SurveyRecord, Usage
from tfviz.survey.sharing import shareable_survey, shared_names
from tfviz.targets import backends
from tfviz.views.assets import script
from tfviz.views.report import PARTS_MARK, page
from tfviz.views.summary import largest_error
from tfviz.views.survey import text
from tfviz.views.survey.explorers import explorers

STATIC = Path(__file__).parent / "static"

_HEAT_MAP_COLUMNS = 36
_LONGEST_REPRODUCER = 20_000
_SHADES = 4


@dataclass(frozen=True)
class Cell:
    """A cell of the heat map. `style` is its CSS class."""

    style: str = ""
    label: str = ""
    hint: str = ""


@dataclass(frozen=True)
class HeatMap:
    ops: list[str]
    omitted: int
    rows: dict[str, list[Cell]]


def to_html(record: SurveyRecord, earlier: SurveyRecord | None, by: str, cache: ResultCache | None) -> str:
    changes = _shareable_changes(earlier, record) if earlier else []
    record = shareable_survey(record)
    return _render(
        "report.html",
        record,
        by=by,
        script=Markup(script(STATIC / "report.js")),
        earlier=earlier,
        changes=changes,
        explorers=(drawn := explorers(record, cache)),
        explorer_page=page() if drawn else "",
    )


def _shareable_changes(earlier: SurveyRecord, later: SurveyRecord) -> list[Change]:
    """Compares the surveys before their folders are removed, so that the report agrees with the gate."""
    old_names, new_names = shared_names(earlier), shared_names(later)
    return [
        replace(change, model=(new_names if change.after else old_names)[change.model])
        for change in comparison.compare(earlier, later)
    ]


def notebook_html(record: SurveyRecord, interactive: bool) -> str:
    return _render("notebook.html", record, by="models", interactive=interactive)


def _render(template: str, record: SurveyRecord, **more: object) -> str:
    by_target = {target: funnels(record, target) for target in record.targets}
    return _environment().get_template(template).render(record=record, funnels=by_target, **more)


def _leading(views: list[Funnel]) -> Funnel:
    """Returns the view whose top blocker a target's headline names: the repaired one, if it has any."""
    return next((view for view in reversed(views) if view.has_blockers), views[-1])


def _needs(funnel: Funnel) -> list[tuple[Usage, int]]:
    """Returns each op's total usage and how many models use it. Ops that are left over come first."""
    uses = grouped(
        (usage for result in funnel.results.values() for usage in result.uses), lambda usage: usage.op
    )
    needs = []
    for op, usages in uses.items():
        counts = sum(usage.count for usage in usages), sum(usage.left for usage in usages)
        dtypes, ranks = (
            {x for usage in usages for x in usage.dtypes},
            {x for usage in usages for x in usage.ranks},
        )
        macs = blockers.total(usage.macs for usage in usages)
        needs.append((Usage(op, *counts, tuple(sorted(dtypes)), tuple(sorted(ranks)), macs), len(usages)))
    return sorted(needs, key=lambda need: (not need[0].left, -need[1], -need[0].count))


def _words(row: Row) -> str:
    """Returns the text that the report's filter searches for `row`."""
    words = [row.model.name, row.target]
    if row.result.shrunken_check:
        words.append("shrunken")
    for result in filter(None, (row.result, row.stock)):
        words += [*result.leftover, *result.held, *result.causes, *result.repairs, *blockers.blocking(result)]
        words += [finding.op for finding in result.findings]
    return " ".join(dict.fromkeys(words)).lower()


def _heat_map(funnel: Funnel) -> HeatMap:
    lowered = {model: result for model, result in funnel.results.items() if result.steps}
    ops = tables.ops_by_trouble(list(lowered.values()))
    shown = ops[:_HEAT_MAP_COLUMNS]
    worst_first = sorted(lowered.items(), key=lambda item: (item[1].status == "complete", item[1].coverage))
    rows = {model: [_cell(result, op) for op in shown] for model, result in worst_first}
    return HeatMap(shown, len(ops) - len(shown), rows)


def _cell(result: Result, op: str) -> Cell:
    left, total = result.op_counts.get(op, (0, 0))
    is_wrong = op in tables.miscompiled(result)
    if left:
        shade = 1 + left * (_SHADES - 1) // total
        hint = f"{op}: {left} left of {total}"
        if op in result.held:
            hint += ", as ops that the validator or the backend refuses"
        style = f"left{shade}"
        if is_wrong:
            style += " miscompiled"
            hint += ", and wrong values"
        label = str(left) if left < 1000 else f"{left // 1000}k"
        return Cell(style, label, hint)
    if is_wrong:
        return Cell("miscompiled", "≠", f"{op}: lowered wrongly")
    return Cell("gone", "·") if total else Cell()


def _with_code(sentence: str) -> Markup:
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(sentence))))


def _size(count: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count} bytes"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(STATIC),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "blocked_by": text.blocked_by,
        "code": _with_code,
        "counted": tables.counted,
        "estimate_cells": text.estimate_cells,
        "estimate_headings": text.estimate_headings,
        "heat_map": _heat_map,
        "percent": percent,
        "ranked_blockers": lambda funnel, by: blockers.rank(funnel.results, by),
        "amount": text.amount,
        "backend_summary": backends.summary,
        "change_cells": text.change_cells,
        "largest_error": largest_error,
        "leading": _leading,
        "needs": _needs,
        "words": _words,
        "size": _size,
    }
    environment.globals |= {
        "longest_reproducer": _LONGEST_REPRODUCER,
        "rankings": blockers.RANKINGS,
        "input_shapes": blockers.INPUT_SHAPES,
        "parts_mark": PARTS_MARK,
        "change_headings": text.CHANGE_HEADINGS,
        "explorer_megabytes": limits.REPORTED_EXPLORER_BYTES // limits.MB,
    }
    return environment
