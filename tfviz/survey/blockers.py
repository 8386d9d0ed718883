"""The ops that keep models from being complete, ranked by what fixing each would gain."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from tfviz.record.model import Cause, Finding
from tfviz.survey.model import Result


@dataclass(frozen=True)
class Example:
    model: str
    finding: Finding


@dataclass(frozen=True)
class Blocker:
    op: str
    """The op at the root of the trouble, or the cause where no op is."""
    models: tuple[str, ...]
    """Those that it stops."""
    completes: tuple[str, ...]
    """Those that nothing else stops."""
    cumulative: int
    """How many more models are complete once it and every blocker ranked above it are fixed."""
    count: int
    """How often the op is at fault, over all models."""
    examples: tuple[Example, ...]
    """One for each cause, the commonest first."""


def blocking(result: Result) -> dict[str, list[Finding]]:
    """The findings that stand between a lowering and `complete`, by their root op."""
    if result.status == "complete" or not result.steps:
        return {}
    # The others only advise, unless they are all that there is.
    stopping = [finding for finding in result.findings if finding.ops or finding.cause == Cause.WRONG_VALUES]
    by_op = defaultdict(list)
    for finding in stopping or result.findings:
        by_op[finding.op or finding.cause].append(finding)
    return dict(by_op)


def rank(results: Mapping[str, Result]) -> tuple[Blocker, ...]:
    """`results` are those of one target, by model."""
    obstacles = {model: blocking(result) for model, result in results.items()}
    met: dict[str, list[Example]] = defaultdict(list)
    for model, by_op in obstacles.items():
        for op, findings in by_op.items():
            met[op] += [Example(model, finding) for finding in findings]
    # Where a pass gave no module, nobody knows what lies behind the failure.
    known = {model: set(ops) for model, ops in obstacles.items() if ops and results[model].status != "failed"}
    stops = {op: tuple(dict.fromkeys(example.model for example in met[op])) for op in met}
    completes = {op: tuple(model for model in stops[op] if known.get(model) == {op}) for op in met}
    order = sorted(met, key=lambda op: (-len(stops[op]), -len(completes[op]), op))
    return tuple(
        Blocker(
            op,
            stops[op],
            completes[op],
            cumulative=sum(ops.issubset(order[: place + 1]) for ops in known.values()),
            count=sum(example.finding.count for example in met[op]),
            examples=_best_of_each_cause(met[op]),
        )
        for place, op in enumerate(order)
    )


def _best_of_each_cause(examples: list[Example]) -> tuple[Example, ...]:
    by_cause = defaultdict(list)
    for example in examples:
        by_cause[example.finding.cause].append(example)
    return tuple(
        min(group, key=lambda example: (not example.finding.reproducer, len(example.finding.reproducer)))
        for group in sorted(by_cause.values(), key=len, reverse=True)
    )
