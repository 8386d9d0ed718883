"""Advice to repair a `.tflite` file. The repairs are tried on the whole file first, unless that is slow."""

from dataclasses import replace

from tfviz.compilation.driver import Compilation
from tfviz.compilation.plan import Plan
from tfviz.diagnosis.causes.order import diagnose
from tfviz.diagnosis.wording import REPAIR
from tfviz.engine.compiler import Compiler
from tfviz.ir import parse
from tfviz.record.model import Cause, Finding, Record
from tfviz.record.verdict import repair_counts
from tfviz.repairs.rules.tflite.lstm import unrolled_lstm
from tfviz.wording import listed

# Spelling out a longer sequence would take many times as long as the lowering did.
_MOST_STEPS_TRIED = 16
_NOT_REPAIRED = (Cause.EDGE_CASE, Cause.STILL_FLOAT)


def with_repair_advice(findings: tuple[Finding, ...], record: Record, plan: Plan) -> tuple[Finding, ...]:
    """Returns the findings of a lowering without repairs. Those that repairs remove get that next step."""
    faults = [finding for finding in findings if finding.cause not in _NOT_REPAIRED]
    if _steps_to_spell_out(record) > _MOST_STEPS_TRIED:
        mended = [x for x in faults if x.op in unrolled_lstm.listed_ops or x.cause == Cause.WRONG_VALUES]
        advice = f"Try {REPAIR}, which has a rewrite for this op."
    else:
        mended, advice = _tried(faults, record, plan) if faults else ([], "")
    return tuple(replace(finding, next_step=advice) if finding in mended else finding for finding in findings)


def _steps_to_spell_out(record: Record) -> int:
    layers = (op for op in parse(record.steps[0].ir).ops if op.name in unrolled_lstm.listed_ops)
    return sum((op.results[0].shape or (0, 0))[not op.attribute("time_major")] or 0 for op in layers)


def _tried(faults: list[Finding], record: Record, plan: Plan) -> tuple[list[Finding], str]:
    """Returns the `faults` that a lowering with repairs does not have, and the advice for those."""
    done = Compilation(record.steps[0].ir, replace(plan.for_target(), own_repairs=()), Compiler()).at_once()
    repaired = replace(record, steps=tuple(done.steps), validation=done.validation, repair=True)
    if not (names := repair_counts(repaired)) or done.steps[-1].outcome == "failed":
        return [], ""
    remaining = [found for found in diagnose(repaired, None, plan.target) if found.cause not in _NOT_REPAIRED]
    origins = {origin for found in remaining for origin in found.origins}
    ops = {found.op for found in remaining}
    mended = [
        fault
        for fault in faults
        if (origins.isdisjoint(fault.origins) if fault.origins else fault.op not in ops)
    ]
    advice = f"Lower with {REPAIR}: in a trial, {listed(names)} fixed this."
    known = {origin for fault in faults for origin in fault.origins}
    if new := [found.op for found in remaining if not known.issuperset(found.origins)]:
        advice += f" The trial then had findings on other ops: {listed(new)}."
    return mended, advice
