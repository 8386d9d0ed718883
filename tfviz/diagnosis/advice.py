"""Advice on repairs. Each is tried on the op first, so that the advice is not a guess."""

from tfviz import repairs
from tfviz.compilation.driver import repair_stage
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.reproducers.reproduction import Reproduction
from tfviz.diagnosis.wording import REPAIR
from tfviz.ir import parse
from tfviz.probing.faults import is_lowered
from tfviz.wording import listed


def repair_advice(diagnosis: Diagnosis, op_name: str, found: Reproduction | None) -> str:
    """Returns a sentence that recommends repairs, or "" if they have run already or do not help."""
    if diagnosis.record.repair:
        return ""
    if found is None or not diagnosis.can_probe:
        has_repair = any(
            op_name in repair.ops and repair.serves(diagnosis.target) for repair in repairs.built_in()
        )
        return f"Try {REPAIR}, which has a rewrite for this op." if has_repair else ""
    names = helpful_repairs(diagnosis, found)
    return f"Lower with {REPAIR}: in a probe, {listed(names)} got it through." if names else ""


def helpful_repairs(diagnosis: Diagnosis, found: Reproduction) -> list[str]:
    """Returns the names of the repairs that fire on `found`, provided that it then lowers."""
    assert diagnosis.prober is not None
    steps = repair_stage("main", found.module, diagnosis.target, diagnosis.prober.compiler).steps
    known = [defect for defect in repairs.defects() if defect.concerns(diagnosis.target)]
    if not steps or any(defect(op) for op in parse(steps[-1].ir).ops for defect in known):
        return []
    return (
        [step.name for step in steps] if is_lowered(diagnosis.prober.run(steps[-1].ir, found.passes)) else []
    )


def raising_advice(diagnosis: Diagnosis, found: Reproduction | None) -> str:
    """Returns the advice on repairs for a StableHLO op, which first has to become `tf` ops."""
    lowered = (
        found and not diagnosis.record.repair and diagnosis.lowered(found.module, True, diagnosis.pipeline)
    )
    if not lowered or lowered.rejections("validator") or lowered.steps[-1].outcome == "failed":
        return ""
    names = [step.name for step in lowered.steps if step.kind == "repair"]
    is_through = names and not any(map(diagnosis.target.why_illegal, parse(lowered.steps[-1].ir).ops))
    return f"Lower with {REPAIR}: in a probe, {listed(names)} got it through." if is_through else ""


def late_repair_advice(diagnosis: Diagnosis, found: Reproduction | None, op_name: str) -> str:
    """Returns the advice on repairs for an op that only appears once the module is lowered."""
    if diagnosis.record.repair or found is None or diagnosis.prober is None:
        return ""
    lowered = diagnosis.prober.run(found.module, found.passes)
    if isinstance(lowered, str) and diagnosis.can_probe:
        steps = repairs.apply("late", lowered, diagnosis.target, diagnosis.prober.compiler).steps
        if steps and op_name not in parse(steps[-1].ir).counts():
            return f"Lower with {REPAIR}: in a probe, {listed(step.name for step in steps)} removed it."
    return repair_advice(diagnosis, op_name, found)
