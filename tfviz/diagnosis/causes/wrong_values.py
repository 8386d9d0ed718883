"""Ops that lowered with no error, in a form that is known to give the wrong values."""

from collections.abc import Iterator

from tfviz.diagnosis.advice import repair_advice
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.diagnosis.reproduction import Reproduction
from tfviz.diagnosis.wording import located
from tfviz.ir import Op, parse
from tfviz.ir.isolation import isolate
from tfviz.probing.faults import Fault, tf_ops_in
from tfviz.probing.grouping import grouped
from tfviz.probing.reproducer import reproducer
from tfviz.record.model import Cause, Finding
from tfviz.repairs import Defect, defects
from tfviz.wording import code

_MOST_OPS_TRIED = 3


def explain_miscompiles(diagnosis: Diagnosis) -> Iterator[Finding]:
    legalizer = diagnosis.known_legalizer
    if legalizer is None or diagnosis.steps[diagnosis.legalizer].outcome == "failed":
        return
    # The defects are those of the legalizer that ran, whatever the target's own is.
    known = [one for one in defects() if one.owner is legalizer]
    module = diagnosis.module(diagnosis.entering)
    left = {failed.op for failed in diagnosis.failed_ops if failed.name.startswith("tf.")}
    origins = {(op.name, op.origin) for op in left if op and op.module is not module}
    lowered = (op for op in module.ops if op not in left and (op.name, op.origin) not in origins)
    found = [(op, defect) for op in lowered for defect in known if defect(op)]
    for (_, defect), pairs in grouped(found, lambda pair: (pair[0].name, pair[1])).items():
        yield _finding(diagnosis, defect, [op for op, _ in pairs])


def _finding(diagnosis: Diagnosis, defect: Defect, ops: list[Op]) -> Finding:
    name, step = ops[0].name, code(diagnosis.steps[diagnosis.legalizer].name)
    opening = f"{step} lowers {code(name)} with no error, to wrong values."
    found = next(filter(None, (_alone(diagnosis, defect, op) for op in ops[:_MOST_OPS_TRIED])), None)
    summary = f"{opening} {defect.explanation}".replace("`", "")
    return diagnosis.finding(
        Cause.WRONG_VALUES,
        [
            FailedOp(name, op.origin, Fault("left", name), diagnosis.legalizer, diagnosis.entering, op)
            for op in ops
        ],
        f"{opening} {defect.explanation}",
        [
            f"{located(ops[0])} has a form that TensorFlow 2.18 is known to miscompile ({defect.name}).",
            "It was found by its form. How far off this model is, `check()` (`--check`) measures.",
            *diagnosis.declined(name),
        ],
        repair_advice(diagnosis, name, found) or "Write this op in another form, and confirm with `--check`.",
        reproducer(found.module, found.passes, diagnosis.target.name, summary, "--check") if found else "",
    )


def _alone(diagnosis: Diagnosis, defect: Defect, op: Op) -> Reproduction | None:
    """The op alone, where it still has the form and still lowers. All passes stay, so that it can be run."""
    if diagnosis.prober is None:
        return None
    text, passes = isolate([op]), diagnosis.passes(diagnosis.entering)
    result = diagnosis.prober.run(text, passes)
    is_shown = any(map(defect, parse(text).ops)) and isinstance(result, str) and not tf_ops_in(result)
    return Reproduction(text, passes, True) if is_shown else None
