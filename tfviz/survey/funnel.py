"""How many models reach each stage on the way to a target."""

from dataclasses import dataclass
from statistics import median

from tfviz.survey.model import Result, SurveyRecord
from tfviz.targets import TARGETS


@dataclass(frozen=True)
class Funnel:
    """One target, with or without repairs."""

    target: str
    repaired: bool
    results: dict[str, Result]
    checked: bool

    @property
    def title(self) -> str:
        return f"{TARGETS[self.target].title}, {'repaired' if self.repaired else 'stock'}"

    @property
    def total(self) -> int:
        return len(self.results)

    @property
    def imported(self) -> int:
        return sum(result.imported for result in self.results.values())

    @property
    def lowered(self) -> int:
        """Those of which a module came out, whole or not."""
        return self.total - self.count("failed")

    @property
    def complete(self) -> int:
        return self.count("complete")

    @property
    def matching(self) -> int | None:
        """Complete, and checked to match. None where nothing was checked."""
        passed = (r.status == "complete" and r.check.outcome == "match" for r in self.results.values())
        return sum(passed) if self.checked else None

    @property
    def median_coverage(self) -> float:
        return median(result.coverage for result in self.results.values())

    def count(self, status: str) -> int:
        return sum(result.status == status for result in self.results.values())


def funnels(record: SurveyRecord, target: str) -> list[Funnel]:
    """The stock one, then the repaired one where the survey has repairs."""
    final = Funnel(target, record.repair, record.results(target), record.check)
    return (
        [Funnel(target, False, record.results(target, stock=True), False), final]
        if record.repair
        else [final]
    )
