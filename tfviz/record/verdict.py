"""Status, coverage and leftover ops. They are worked out from the snapshots, never stored."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, get_args

from tfviz.ir import Module, Op, parse
from tfviz.ir.analysis.census import census
from tfviz.ir.dialects import stablehlo
from tfviz.record.lineage import Lineage
from tfviz.record.model import QUANTIZER, Cause, Record, Status, StepSummary
from tfviz.record.partition import HostPartition
from tfviz.targets import TARGETS, tflite
from tfviz.targets.formats.model import Rejecter
from tfviz.targets.legalizers import SOURCE_DIALECTS, legalizer_of


@dataclass(frozen=True)
class OpRow:
    op: str
    entered: int
    lowered: int
    left: int
    became: dict[str, int]


@dataclass(frozen=True)
class Verdict:
    status: Status
    coverage: float
    leftover: dict[str, int]
    leftover_ops: tuple[Op, ...]
    """In the target's last snapshot."""
    entry: int
    """The step whose ops are counted: the one that enters legalization, or the import of a lowered source."""
    entered: int
    """How many of the source's own ops that snapshot has, without constants."""
    held: dict[str, int]
    """Those of them, by type, that lowered to an op which the validator or the backend refuses."""
    _record: Record = field(repr=False, compare=False)

    @cached_property
    def partition(self) -> HostPartition:
        return HostPartition(parse(self._record.steps[-1].ir), self.leftover_ops)

    @property
    def mac_coverage(self) -> float | None:
        return self.partition.mac_coverage if self._is_divided else None

    @property
    def crossings(self) -> int | None:
        return self.partition.crossings() if self._is_divided else None

    @property
    def _is_divided(self) -> bool:
        return self.status != "failed" and self._record.has_target

    @property
    def stated_status(self) -> Status | None:
        """The status to show, which is None for a log that has no target and did not fail."""
        return self.status if self._record.has_target or self.status == "failed" else None

    @cached_property
    def rows(self) -> tuple[OpRow, ...]:
        """One for each op type that entered or is left; those with ops left come first."""
        if not self._record.has_target:
            return ()
        lineage = Lineage(self._record)
        entering = counted_ops(lineage.module(self.entry), own_dialects(self._record))
        results: dict[str, set[Op]] = defaultdict(set)
        for op in entering:
            results[op.name].update(lineage.descendants(self.entry, op, len(self._record.steps) - 1))
        entered = Counter(op.name for op in entering)
        rows = []
        for name in {**entered, **self.leftover}:
            left = self.leftover.get(name, 0)
            made = (op.name for op in results[name] if op.name != name and not op.is_structure)
            became = dict(sorted(Counter(made).items(), key=lambda item: (-item[1], item[0])))
            lowered = max(entered[name] - left - self.held.get(name, 0), 0)
            rows.append(OpRow(name, entered[name], lowered, left, became))
        return tuple(
            sorted(rows, key=lambda row: (-row.left, row.lowered - row.entered, -row.entered, row.op))
        )


def assess(record: Record) -> Verdict:
    """Returns the verdict on the target's last step, made worse where one of the user's own passes failed."""
    if (final := record.steps[-1]).is_appended:
        verdict = assess(record.for_target())
        has_failed = final.outcome == "failed" or is_empty(parse(final.ir))
        return replace(verdict, status="failed") if has_failed else verdict
    last = parse(record.steps[-1].ir)
    if not record.has_target:
        status = _status(record, last, has_leftover=False)
        return Verdict(status, float(status != "failed"), {}, (), len(record.steps) - 1, 0, {}, record)
    rejected = rejections(record)
    # A model that did not get through quantizing has been no further than TFLite's converter.
    is_stopped = final.outcome == "failed" and (final.tool == QUANTIZER or final.is_of_converter)
    illegal = (tflite.TARGET if is_stopped else TARGETS[record.target]).why_illegal
    leftover_ops = tuple(op for op in last.ops if op in rejected or illegal(op))
    dialects = own_dialects(record)
    if dialects == SOURCE_DIALECTS:
        entry, unlowered, stuck = entry_step(record), list(filter(illegal, counted_ops(last))), list(rejected)
    else:
        # The ops that are left may be of any dialect on the way, so each is traced to the source's op.
        entry, stuck = 0, [op for op in leftover_ops if not op.is_constant] or list(leftover_ops)
        own = {(op.name, op.origin) for op in parse(record.steps[0].ir).ops}
        counted = set(counted_ops(last, dialects))
        unlowered = [op for op in stuck if op in counted and (op.name, op.origin) in own]
    entering = counted_ops(parse(record.steps[entry].ir), dialects)
    origins = {op.origin for op in stuck} - {"", *(op.origin for op in unlowered)}
    held = Counter(op.name for op in entering if op.origin in origins) if origins else Counter()
    entered, left = len(entering), max(len(unlowered) + held.total(), bool(stuck))
    status = _status(record, last, bool(leftover_ops))
    if is_empty(last):
        coverage = 0.0
    else:
        coverage = max(1 - left / entered, 0.0) if entered else float(not left and status != "failed")
    leftover = dict(Counter(op.name for op in leftover_ops).most_common())
    if record.realized and is_worse(record.realized.status, status):
        status, leftover = record.realized.status, leftover | record.realized.leftover
    return Verdict(status, coverage, leftover, leftover_ops, entry, entered, dict(held), record)


def rejections(record: Record, owner: Rejecter | None = None) -> dict[Op, str]:
    """Returns the reason for each op of the target's last snapshot that `owner`, or anyone, rejects."""
    validation, ops = record.validation, parse(record.steps[record.target_end].ir).ops
    rejected = () if validation is None else validation.by(owner) if owner else validation.rejections
    return {ops[rejection.op]: rejection.reason for rejection in rejected}


def is_valid(record: Record) -> bool:
    """Whether the format takes the target's last snapshot, even if the backend does not."""
    status = assess(replace(record.for_target().for_format(), realized=None)).status
    return record.has_target and status in ("complete", "wrong")


def final_module(record: Record) -> str:
    """Returns the last snapshot. One that the format takes is as other tools get it."""
    if not is_valid(record) or foreign_ops(record):
        return record.steps[-1].ir
    names = ([tensor.name for tensor in tensors] for tensors in (record.inputs, record.outputs))
    return TARGETS[record.target].handed_over(record.steps[-1].ir, *names)


def foreign_ops(record: Record) -> list[Op]:
    """Returns the ops outside the target's format that the user's own passes ended with."""
    last = record.steps[-1]
    return list(filter(TARGETS[record.target].why_illegal, parse(last.ir).ops)) if last.is_appended else []


def is_worse(status: Status, other: Status) -> bool:
    return get_args(Status).index(status) > get_args(Status).index(other)


def is_empty(module: Module) -> bool:
    """Whether nothing is computed or returned, as after pruning a graph with no outputs."""
    return not any(op.operands or not (op.is_structure or op.dialect == "tf_executor") for op in module.ops)


def percent(coverage: float) -> str:
    """Returns a share as a percentage. It is rounded down, so that 100% means all."""
    return "100%" if coverage == 1 else f"{min(math.floor(coverage * 1000 + 1e-9), 999) / 10:.1f}%"


def repair_counts(record: Record) -> dict[str, int]:
    """Returns how many ops each repair rewrote."""
    counts: Counter[str] = Counter()
    for step in record.steps:
        if step.kind == "repair":
            counts[step.name] += step.rewrites
    return dict(counts)


def as_json(record: Record) -> dict[str, Any]:
    verdict = assess(record)
    return {
        "source": record.source,
        "target": record.destination if record.has_target else None,
        "backend": record.backend and asdict(record.backend),
        "status": verdict.stated_status,
        "coverage": verdict.coverage if record.has_target else None,
        "mac_coverage": verdict.mac_coverage,
        "crossings": verdict.crossings,
        "leftover": verdict.leftover,
        "validator": record.validation and record.validation.validator,
        "profiles": list(record.validation.profiles if record.validation else ()),
        "extensions": list(record.validation.extensions if record.validation else ()),
        "estimate": asdict(record.estimate) if record.estimate else None,
        "inputs": [asdict(tensor) for tensor in record.inputs],
        "outputs": [asdict(tensor) for tensor in record.outputs],
        "steps": [asdict(StepSummary.of(step)) for step in record.steps],
        "findings": [asdict(finding) for finding in record.findings],
        "repairs": repair_counts(record),
        "check": asdict(record.check),
        "accuracy": asdict(record.accuracy) if record.accuracy else None,
        "notes": [*record.notes, *map(str, record.declined)],
        "versions": record.versions,
    }


def _status(record: Record, last: Module, has_leftover: bool) -> Status:
    if record.steps[-1].outcome == "failed" or is_empty(last):
        return "failed"
    causes = {finding.cause for finding in record.findings}
    if has_leftover or any(step.set_aside for step in record.steps) or Cause.NOT_RUNNABLE in causes:
        return "partial"
    # A mismatch always has such a finding, unless only another runner than the judge shows it.
    return "wrong" if Cause.WRONG_VALUES in causes else "complete"


def legalizing_steps(record: Record) -> list[int]:
    """Returns the indices of a legalizer's steps. A log's first snapshot may already be one."""
    steps = record.for_target().steps
    named = [index for index, step in enumerate(steps) if step.kind != "repair" and legalizer_of(step.name)]
    # TFLite's converter takes the module some passes before its legalizer does.
    converting = [index for index, step in enumerate(steps) if step.is_of_converter]
    named = sorted({*converting[:1], *named})
    # A dump log, or the user's own tool, may legalize under any name.
    unnamed = (index for index in range(1, len(steps)) if _legalizes(record, index))
    return named or list(islice(unnamed, 1))


def entry_step(record: Record) -> int:
    steps = record.for_target().steps
    first = next(filter(None, legalizing_steps(record)), len(steps))
    # Repairs are part of legalization: coverage counts the model's own ops, not what repairs made of them.
    while first > 1 and steps[first - 1].kind == "repair":
        first -= 1
    return first - 1


def _legalizes(record: Record, index: int) -> bool:
    before, after = (census(step.ir).dialects for step in record.steps[index - 1 : index + 1])
    has_fewer = any(after[dialect] < before[dialect] for dialect in SOURCE_DIALECTS)
    return has_fewer and bool(after.keys() - before.keys() - {"tf_executor", "tf_device", "tfl"})


def own_dialects(record: Record) -> tuple[str, ...]:
    """Returns the dialects whose ops coverage counts. A source may be in StableHLO or TOSA already."""
    found = () if record.source_kind == "log" else census(record.steps[0].ir).dialects
    return (*SOURCE_DIALECTS, *(dialect for dialect in (*stablehlo.DIALECTS, "tosa") if dialect in found))


def counted_ops(module: Module, dialects: Collection[str] = SOURCE_DIALECTS) -> list[Op]:
    return [
        op
        for op in module.ops
        if op.dialect in dialects and not (op.is_constant or op.is_structure or stablehlo.is_in_formula(op))
    ]
