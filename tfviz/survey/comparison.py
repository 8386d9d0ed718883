"""What got better or worse from one survey to the next."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Literal, get_args

from tfviz.probing.grouping import grouped
from tfviz.record.model import Cause
from tfviz.survey.model import Result, Row, SurveyRecord
from tfviz.survey.sharing import shared_stem
from tfviz.targets import TARGETS

Direction = Literal["worse", "better", "changed", "added", "removed"]
# A miscompile is worse than an op that is left, since nothing but a check shows it.
_STATUSES = ("failed", "wrong", "partial", "complete")
_CHECKS = ("mismatch", "not run", "match")
# From the surest sign that two rows are one, to the weakest.
_IDENTITIES: tuple[Callable[[Row], Hashable], ...] = (
    lambda row: (row.model.place or id(row), row.model.inputs, row.model.outputs, row.model.signature),
    lambda row: (row.model.inputs, row.model.outputs, row.model.signature, row.result.ops, row.result.inputs),
    lambda row: (row.model.inputs, row.model.outputs, row.model.signature),
    lambda row: (row.result.inputs, row.model.outputs, row.model.signature),
    lambda row: (row.model.outputs, row.model.signature),
    lambda row: (),
)


@dataclass(frozen=True)
class Change:
    model: str
    target: str
    direction: Direction
    before: Result | None
    after: Result | None
    is_stock: bool = False
    """It is one of the passes alone, where a survey has repairs too."""

    @property
    def fixed(self) -> list[str]:
        """The op types that are no longer at fault. Beside a new miscompile, nothing says which those are."""
        if self.before and self.after and _is_newly_wrong(self.before, self.after):
            return []
        return _only_in(self.before, self.after)

    @property
    def broken(self) -> list[str]:
        """Those that are newly left, or newly miscompiled."""
        known = _miscompiled(self.before) if self.before else []
        wrong = (
            [op for op in _miscompiled(self.after) if op not in known] if self.before and self.after else []
        )
        return list(dict.fromkeys(filter(None, [*_only_in(self.after, self.before), *wrong])))

    @property
    def has_other_inputs(self) -> bool:
        before, after = self.before, self.after
        return bool(before and after and before.imported and after.imported and before.inputs != after.inputs)


def compare(earlier: SurveyRecord, later: SurveyRecord) -> list[Change]:
    """Only the rows that differ, the worse ones first."""
    changes = []
    for old, new in _pairs(earlier, later):
        row = new or old
        assert row is not None
        sides = [(old.result if old else None, new.result if new else None, False)]
        if old and new and (old.stock or new.stock):
            sides.append((old.outcome(stock=True), new.outcome(stock=True), True))
        for before, after, is_stock in sides:
            if direction := _direction(before, after, earlier.check and later.check, is_stock):
                changes.append(Change(row.model.name, row.target, direction, before, after, is_stock))
    return sorted(changes, key=lambda change: get_args(Direction).index(change.direction))


def _pairs(earlier: SurveyRecord, later: SurveyRecord) -> Iterator[tuple[Row | None, Row | None]]:
    twins = {name: TARGETS[name].twin for name in earlier.targets if name in TARGETS.keys() - later.targets}
    renamed = {
        name: twin for name, twin in twins.items() if twin in set(later.targets) - set(earlier.targets)
    }
    # Models of one name are numbered in the order of their paths, so that order pairs them last.
    unpaired = sorted(earlier.rows, key=_name_order)
    news = sorted(enumerate(later.rows), key=lambda item: _name_order(item[1]))
    partners: dict[int, Row] = {}
    # A saved survey has its names without folders.
    waiting = grouped(unpaired, lambda row: (shared_stem(row.model), renamed.get(row.target, row.target)))
    for identity in _IDENTITIES:
        for at, new in news:
            olds = waiting.get((shared_stem(new.model), new.target), []) if at not in partners else []
            if places := [place for place, old in enumerate(olds) if identity(old) == identity(new)]:
                partners[at] = olds.pop(places[0])
    yield from ((partners.get(at), new) for at, new in enumerate(later.rows))
    removed = {id(old) for olds in waiting.values() for old in olds}
    yield from ((old, None) for old in earlier.rows if id(old) in removed)


def _name_order(row: Row) -> tuple[str, int]:
    name, mark, number = row.model.name.rpartition(" #")
    return (name, int(number)) if mark and number.isdecimal() else (row.model.name, 1)


def _direction(
    before: Result | None, after: Result | None, both_checked: bool, is_stock: bool
) -> Direction | None:
    if before is None or after is None:
        return "added" if before is None else "removed"
    # A stock lowering beside a repaired one is not checked, so it cannot show what a check has found.
    if is_stock and before.check.outcome == "mismatch" and after.status == "complete":
        return None
    old, new = (
        (
            _STATUSES.index(one.status),
            one.imported,
            both_checked and not is_stock and _CHECKS.index(one.check.outcome),
            -len(_miscompiled(one)),
            one.coverage,
        )
        for one in (before, after)
    )
    if _is_newly_wrong(before, after) or new < old:
        return "worse"
    if new > old:
        return "better"
    facts = [(one.leftover, one.causes, one.inputs) for one in (before, after)]
    return "changed" if facts[0] != facts[1] else None


def _miscompiled(result: Result) -> list[str]:
    return list(dict.fromkeys(one.op for one in result.findings if one.cause == Cause.WRONG_VALUES))


def _is_newly_wrong(before: Result, after: Result) -> bool:
    is_silent = after.status == "wrong" and before.status != "wrong"
    return is_silent or not set(_miscompiled(after)) <= set(_miscompiled(before))


def _only_in(one: Result | None, other: Result | None) -> list[str]:
    # A row with no lowering has no leftover ops, and has fixed none.
    if not (one and other and one.steps and other.steps):
        return []
    faults = {"", *other.leftover, *_miscompiled(other)}
    return [op for op in dict.fromkeys([*one.leftover, *_miscompiled(one)]) if op not in faults]
