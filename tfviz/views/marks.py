"""The ops of a step that a graph points out: those that end up left or wrong, and those with findings."""

from collections import defaultdict
from dataclasses import dataclass, field, replace

from tfviz.ir import Module, Op, Value
from tfviz.ir.types import Quantization
from tfviz.record.lineage import Lineage
from tfviz.record.model import Cause, Finding, Record
from tfviz.record.quantized import tosa_values
from tfviz.record.stand_ins import stand_ins_at
from tfviz.record.verdict import assess
from tfviz.sources.request import TFLITE


@dataclass(frozen=True)
class Marks:
    """Each by `Op.index`."""

    left: set[int] = field(default_factory=set)
    wrong: set[int] = field(default_factory=set)
    findings: dict[int, list[int]] = field(default_factory=dict)
    """Places in `Record.findings`."""
    stand_ins: frozenset[int] = frozenset()
    errors: dict[int, float | None] = field(default_factory=dict)
    """That of the op's source node in the last check."""
    quantizations: dict[Value, Quantization] = field(default_factory=dict)
    """What the plain integers of TOSA stand for."""
    is_tflite: bool = False

    def label(self, value: Value) -> str:
        return f" {self.quantizations[value]}" if value in self.quantizations else ""


def marks_at(record: Record, lineage: Lineage, step: int) -> Marks:
    last = len(record.steps) - 1
    leftover = assess(record).leftover_ops
    left = {
        old.index
        for is_constant in (False, True)
        for old in lineage.all_ancestors(last, [op for op in leftover if op.is_constant == is_constant], step)
        if old.is_constant == is_constant
    }
    ops = lineage.module(step).ops
    by_origin = defaultdict(list)
    for op in ops:
        if not op.is_structure and op.dialect != "tf_executor":
            for origin in op.origins:
                by_origin[origin].append(op)
    findings = defaultdict(list)
    wrong: set[int] = set()
    for number, finding in enumerate(record.findings):
        explained = _explained(finding, ops, by_origin, left)
        for index in explained:
            findings[index].append(number)
        if finding.cause == Cause.WRONG_VALUES:
            wrong |= explained
    errors = {
        op.index: one.error
        for one in record.check.ops
        for op in by_origin.get(one.origin, ())
        if not op.is_constant and op.origin == one.origin
    }
    marks = Marks(left, wrong - left, dict(findings), stand_ins_at(record, lineage, step), errors)
    if record.source_kind != TFLITE:
        return marks
    return replace(
        marks, quantizations=_quantizations(lineage.module(0), lineage.module(step)), is_tflite=True
    )


def _quantizations(source: Module, lowered: Module) -> dict[Value, Quantization]:
    if source is lowered or source.entry is None or lowered.entry is None:
        return {}
    found = {}
    arguments = zip(source.entry.arguments, lowered.entry.arguments, strict=False)
    for old, new in (*arguments, *tosa_values(source, lowered).items()):
        if (own := old.quantization) and not new.quantization:
            moved = tuple(point - 128 * (own.storage != new.element) for point in own.zero_points)
            found[new] = replace(own, zero_points=moved)
    return found


def _explained(finding: Finding, ops: list[Op], by_origin: dict[str, list[Op]], left: set[int]) -> set[int]:
    names = {finding.op, *finding.ops}
    explained = set()
    for origin in finding.origins:
        # One node can become several ops. Those of the finding's own type come first.
        made = by_origin.get(origin, [])
        chosen = [op for op in made if op.name in names] or [op for op in made if not op.is_constant]
        explained |= {op.index for op in chosen}
    if not explained:
        # IR without locations leaves only the op's type to go by.
        explained = {op.index for op in ops if op.name in names and (op.index in left or not op.origin)}
    return explained
