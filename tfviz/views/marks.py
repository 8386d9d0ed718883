"""The ops of a step that a graph points out: those that end up left or wrong, and those with findings."""

from collections import defaultdict
from dataclasses import dataclass

from tfviz.ir import Op
from tfviz.record.lineage import Lineage
from tfviz.record.model import Cause, Finding, Record
from tfviz.record.verdict import assess


@dataclass(frozen=True)
class Marks:
    """Each by `Op.index`."""

    left: set[int]
    wrong: set[int]
    findings: dict[int, list[int]]
    """Places in `Record.findings`."""


def marks_at(record: Record, lineage: Lineage, step: int) -> Marks:
    last = len(record.steps) - 1
    left = {
        old.index
        for op in assess(record).leftover_ops
        for old in lineage.ancestors(last, op, step)
        if old.is_constant == op.is_constant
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
    return Marks(left, wrong - left, dict(findings))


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
