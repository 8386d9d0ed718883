"""Advice to repair a `.tflite` file. The repairs are tried on the whole file first, so it is not a guess."""

from dataclasses import replace

from tfviz.compilation.driver import Compilation
from tfviz.compilation.plan import Plan
from tfviz.diagnosis.causes.order import diagnose
from tfviz.diagnosis.wording import REPAIR
from tfviz.engine.compiler import Compiler
from tfviz.record.model import Cause, Finding, Record
from tfviz.record.verdict import repair_counts
from tfviz.wording import listed

_NOT_REPAIRED = (Cause.EDGE_CASE, Cause.STILL_FLOAT)


def with_repair_advice(findings: tuple[Finding, ...], record: Record, plan: Plan) -> tuple[Finding, ...]:
    """Returns the findings of a lowering without repairs. Those that repairs remove get that next step."""
    if all(finding.cause in _NOT_REPAIRED for finding in findings):
        return findings
    done = Compilation(record.steps[0].ir, replace(plan.for_target(), own_repairs=()), Compiler()).at_once()
    repaired = replace(record, steps=tuple(done.steps), validation=done.validation, repair=True)
    if not (names := repair_counts(repaired)) or done.steps[-1].outcome == "failed":
        return findings
    remaining = [found for found in diagnose(repaired, None, plan.target) if found.cause not in _NOT_REPAIRED]
    origins, ops = (
        {origin for found in remaining for origin in found.origins},
        {found.op for found in remaining},
    )

    def advised(finding: Finding) -> Finding:
        stays = not origins.isdisjoint(finding.origins) if finding.origins else finding.op in ops
        if stays or finding.cause in _NOT_REPAIRED:
            return finding
        return replace(
            finding, next_step=f"Lower with {REPAIR}: in a trial, that mended it, with {listed(names)}."
        )

    return tuple(map(advised, findings))
