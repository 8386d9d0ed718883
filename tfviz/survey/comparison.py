"""What got better or worse from one survey to the next."""

from dataclasses import dataclass
from typing import Literal

from tfviz.survey.model import Result, SurveyRecord
from tfviz.targets import TARGETS

Direction = Literal["worse", "better", "changed", "added", "removed"]

_DIRECTIONS: tuple[Direction, ...] = ("worse", "better", "changed", "added", "removed")
_STATUSES = ("failed", "partial", "wrong", "complete")
_CHECKS = ("mismatch", "not run", "match")


@dataclass(frozen=True)
class Change:
    model: str
    target: str
    direction: Direction
    before: Result | None
    after: Result | None

    @property
    def fixed(self) -> list[str]:
        """The op types that are no longer left."""
        return _only_in(self.before, self.after)

    @property
    def broken(self) -> list[str]:
        return _only_in(self.after, self.before)


def compare(earlier: SurveyRecord, later: SurveyRecord) -> list[Change]:
    """Only the rows that differ, the worse ones first."""
    twins = {name: TARGETS[name].twin for name in earlier.targets if name not in later.targets}
    renamed = {
        name: twin for name, twin in twins.items() if twin in later.targets and twin not in earlier.targets
    }
    before = {(row.model.name, renamed.get(row.target, row.target)): row.result for row in earlier.rows}
    after = {(row.model.name, row.target): row.result for row in later.rows}
    both_checked = earlier.check and later.check
    changes = [
        Change(*key, direction, before.get(key), after.get(key))
        for key in after | before
        if (direction := _direction(before.get(key), after.get(key), both_checked))
    ]
    return sorted(changes, key=lambda change: _DIRECTIONS.index(change.direction))


def _direction(before: Result | None, after: Result | None, both_checked: bool) -> Direction | None:
    if before is None or after is None:
        return "added" if before is None else "removed"
    old, new = (
        (_STATUSES.index(r.status), r.imported, both_checked and _CHECKS.index(r.check.outcome), r.coverage)
        for r in (before, after)
    )
    if old != new:
        return "better" if new > old else "worse"
    return "changed" if (before.leftover, before.causes) != (after.leftover, after.causes) else None


def _only_in(one: Result | None, other: Result | None) -> list[str]:
    # A row with no lowering has no leftover ops, and has fixed none.
    if not (one and other and one.steps and other.steps):
        return []
    return [op for op in one.leftover if op not in other.leftover]
