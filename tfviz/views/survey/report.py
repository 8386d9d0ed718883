"""A survey as HTML: the offline report, and the parts of it that a notebook shows."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jinja2
from markupsafe import Markup, escape

from tfviz.record.verdict import percent
from tfviz.survey import blockers, tables
from tfviz.survey.funnel import Funnel, funnels
from tfviz.survey.model import Result, SurveyRecord
from tfviz.targets import TARGETS
from tfviz.views.assets import script
from tfviz.views.survey import text

STATIC = Path(__file__).parent / "static"

_HEAT_MAP_COLUMNS = 36
_LONGEST_REPRODUCER = 20_000
_SHADES = 4


@dataclass(frozen=True)
class Cell:
    """Of the heat map. `style` is its CSS class."""

    style: str = ""
    label: str = ""
    hint: str = ""


@dataclass(frozen=True)
class HeatMap:
    ops: list[str]
    omitted: int
    rows: dict[str, list[Cell]]


def to_html(record: SurveyRecord) -> str:
    return _render("report.html", record, script=Markup(script(STATIC / "report.js")))


def notebook_html(record: SurveyRecord, interactive: bool) -> str:
    return _render("notebook.html", record, interactive=interactive)


def _render(template: str, record: SurveyRecord, **more: object) -> str:
    by_target = {target: funnels(record, target) for target in record.targets}
    return _environment().get_template(template).render(record=record, funnels=by_target, **more)


def _heat_map(funnel: Funnel) -> HeatMap:
    lowered = {model: result for model, result in funnel.results.items() if result.steps}
    ops = tables.ops_by_trouble(list(lowered.values()))
    shown = ops[:_HEAT_MAP_COLUMNS]
    worst_first = sorted(lowered.items(), key=lambda item: (item[1].status == "complete", item[1].coverage))
    rows = {model: [_cell(result, op) for op in shown] for model, result in worst_first}
    return HeatMap(shown, len(ops) - len(shown), rows)


def _cell(result: Result, op: str) -> Cell:
    entered, left = result.entered.get(op, 0), result.leftover.get(op, 0)
    is_wrong = op in tables.miscompiled(result)
    if left:
        shade = 1 + min(left * (_SHADES - 1) // max(entered, 1), _SHADES - 1)
        hint = f"{op}: {left} left of {entered}" if entered >= left else f"{op}: {left} left"
        label = str(left) if left < 1000 else f"{left // 1000}k"
        return Cell(f"left{shade}{' miscompiled' * is_wrong}", label, hint + ", and wrong values" * is_wrong)
    if is_wrong:
        return Cell("miscompiled", "≠", f"{op}: lowered wrongly")
    return Cell("gone", "·") if entered else Cell()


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
        "heat_map": _heat_map,
        "percent": percent,
        "ranked_blockers": lambda funnel: blockers.rank(funnel.results),
        "size": _size,
        "target_title": lambda name: TARGETS[name].title,
    }
    environment.globals |= {"longest_reproducer": _LONGEST_REPRODUCER}
    return environment
