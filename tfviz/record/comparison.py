"""Two lowerings side by side: where they part, and how their ops differ."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from tfviz.ir import parse
from tfviz.record.lineage import Hop, hop_between
from tfviz.record.model import Record
from tfviz.record.verdict import assess


@dataclass(frozen=True)
class ComparedOp:
    """How many ops of one type each last module has, and how many of those are left over."""

    op: str
    first: int
    second: int
    left_in_first: int
    left_in_second: int


class Pair:
    def __init__(self, first: Record, second: Record) -> None:
        self.first, self.second = first, second
        self._hops: dict[tuple[int, int], Hop] = {}

    @property
    def ends(self) -> tuple[int, int]:
        return len(self.first.steps) - 1, len(self.second.steps) - 1

    @cached_property
    def parting(self) -> tuple[int, int] | None:
        """The first step of each whose modules differ. Idle passes count for nothing."""
        own = [
            [at for at, step in enumerate(record.steps) if not at or step.outcome != "unchanged"]
            for record in (self.first, self.second)
        ]
        for turn in range(max(map(len, own))):
            one, other = (steps[min(turn, len(steps) - 1)] for steps in own)
            has_failed = (
                self.first.steps[one].outcome == "failed",
                self.second.steps[other].outcome == "failed",
            )
            if has_failed[0] != has_failed[1] or self.hop(one, other).diff:
                return one, other
        return None

    def hop(self, one: int, other: int) -> Hop:
        """From a step of the first to one of the second. The two share no ops, only source nodes."""
        if (one, other) not in self._hops:
            self._hops[one, other] = hop_between(
                parse(self.first.steps[one].ir), parse(self.second.steps[other].ir)
            )
        return self._hops[one, other]

    @cached_property
    def rows(self) -> list[ComparedOp]:
        """Those that are left come first, and then those that differ most."""
        records = (self.first, self.second)
        counts = [
            Counter(op.name for op in parse(one.steps[-1].ir).ops if not op.is_structure) for one in records
        ]
        left = [assess(one).leftover for one in records]
        names = dict.fromkeys(name for each in (*counts, *left) for name in each)
        rows = [ComparedOp(name, *(each.get(name, 0) for each in (*counts, *left))) for name in names]
        return sorted(
            rows,
            key=lambda row: (-row.left_in_first - row.left_in_second, -abs(row.first - row.second), row.op),
        )
