"""The explorers that a survey's report holds, within its budget."""

from functools import partial

from tfviz import limits
from tfviz.survey import kept
from tfviz.survey.cache import ResultCache
from tfviz.survey.model import Row, SurveyRecord
from tfviz.views.report import parts_html


def explorers(record: SurveyRecord, cache: ResultCache | None) -> dict[tuple[str, str], str]:
    """Returns each explorer's data, by model and target. Drawing takes seconds, so `cache` keeps it."""
    found, room = {}, limits.REPORTED_EXPLORER_BYTES
    for row in kept.by_interest(record.rows):
        subject = [result.lowering for result in (row.result, row.stock) if result]
        subject.append(repr(row.result.check).encode())
        drawn = cache.drawing(subject, partial(_drawn, row)) if cache else _drawn(row)
        if (room := room - len(drawn)) < 0:
            break
        found[row.model.name, row.target] = drawn
    return found


def _drawn(row: Row) -> str:
    name, stock = row.model.name, row.stock
    beside = kept.lowering_of(stock, name) if stock and stock.lowering and row.result.repairs else None
    return parts_html(kept.lowering_of(row.result, name), beside)
