"""The ops that keep models from being complete, ranked by what fixing each would gain."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain, repeat

from tfviz.errors import unknown
from tfviz.record.model import Cause, Finding
from tfviz.survey.model import BlockerCost, Result
from tfviz.targets.lacking import form_of

INPUT_SHAPES = "input shapes"
"""The name of the blocker if the cause is an input's open sizes, and not an op."""
RANKINGS = {
    "models": "the models that it stops",
    "ops": "how often it is at fault",
    "macs": "the multiply-accumulates that it keeps on the host",
    "crossings": "the tensors copied to or from the host",
}
_ADVISING = (Cause.EDGE_CASE, Cause.STILL_FLOAT)


@dataclass(frozen=True)
class Example:
    model: str
    finding: Finding
    cost: BlockerCost


@dataclass(frozen=True)
class Blocker:
    op: str
    """The op at fault, or the feature that the backend lacks, or else the finding's cause."""
    models: tuple[str, ...]
    """The models that it blocks."""
    completes: tuple[str, ...]
    """The models that it alone blocks."""
    cumulative: int
    """How many more models are complete once it and every blocker ranked above it are fixed."""
    count: int
    """How often the op is at fault, over all models."""
    macs: int | None
    crossings: int | None
    """Like `macs`, a total over all models. Each is None if it is unknown for some model."""
    examples: tuple[Example, ...]
    """One example for each cause, the commonest cause first."""


def blocking(result: Result, model: str = "") -> dict[str, list[Example]]:
    """Returns the findings that keep `result` from being complete, keyed by what must be fixed."""
    if result.status == "complete" or not result.steps:
        return {}
    found = map(Example, repeat(model), result.findings, chain(result.stakes, repeat(BlockerCost())))
    examples = [example for example in found if example.finding.cause not in _ADVISING]
    # Findings without ops or wrong values are only advice, unless there are no others.
    stopping = [
        example for example in examples if example.finding.ops or example.finding.cause == Cause.WRONG_VALUES
    ]
    by_op = defaultdict(list)
    for example in stopping or examples:
        for name in _fixes(example, result):
            by_op[name].append(example)
    return dict(by_op)


def _fixes(example: Example, result: Result) -> list[str]:
    """Returns the names of everything that must be fixed to remove one finding."""
    finding, op = example.finding, example.finding.op
    if example.cost.is_of_inputs or finding.cause == Cause.DYNAMIC_SHAPE:
        return [INPUT_SHAPES]
    # If the backend lacks the op altogether, the op's name means adding it. A refused form of the op is then
    # a separate fix.
    form = form_of(op) if op in (result.lacking or {}).get(op, ()) else op
    needs = [form if need == form_of(op) else need for need in example.cost.needs]
    return needs or [form or finding.cause]


def require_ranking(by: str) -> str:
    if str(by).lower() not in RANKINGS:
        raise unknown("ranking", str(by), RANKINGS)
    return by.lower()


def rank(results: Mapping[str, Result], by: str = "models") -> tuple[Blocker, ...]:
    """Ranks the blockers of one target's `results`, which are keyed by model. `by` is one of `RANKINGS`."""
    obstacles = {model: blocking(result, model) for model, result in results.items()}
    met: dict[str, list[Example]] = defaultdict(list)
    for by_op in obstacles.values():
        for op, examples in by_op.items():
            met[op] += examples
    # Where a pass gave no module, nobody knows what lies behind the failure.
    known = {model: set(ops) for model, ops in obstacles.items() if ops and results[model].status != "failed"}
    stops = {op: tuple(dict.fromkeys(example.model for example in met[op])) for op in met}
    completes = {op: tuple(model for model in stops[op] if known.get(model) == {op}) for op in met}
    counts = {op: sum(example.finding.count for example in met[op]) for op in met}
    macs = {op: total(example.cost.macs for example in met[op]) for op in met}
    crossings = {op: total(example.cost.crossings for example in met[op]) for op in met}
    first: Mapping[str, int | None] = {"ops": counts, "macs": macs, "crossings": crossings}.get(by, {})  # type: ignore[assignment]
    order = sorted(met, key=lambda op: (-(first.get(op) or 0), -len(stops[op]), -len(completes[op]), op))
    return tuple(
        Blocker(
            op,
            stops[op],
            completes[op],
            sum(ops.issubset(order[: place + 1]) for ops in known.values()),
            counts[op],
            macs[op],
            crossings[op],
            _best_of_each_cause(met[op]),
        )
        for place, op in enumerate(order)
    )


def total(amounts: Iterable[int | None]) -> int | None:
    listed = list(amounts)
    return None if None in listed else sum(filter(None, listed))


def _best_of_each_cause(examples: list[Example]) -> tuple[Example, ...]:
    by_cause = defaultdict(list)
    for example in examples:
        by_cause[example.finding.cause].append(example)
    return tuple(
        min(group, key=lambda example: (not example.finding.reproducer, len(example.finding.reproducer)))
        for group in sorted(by_cause.values(), key=len, reverse=True)
    )
