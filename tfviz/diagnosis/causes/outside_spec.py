"""Ops that lowered, and that the target's validator refuses."""

import re
from collections import Counter
from dataclasses import replace

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.causes.shapes import advice_on_sizes
from tfviz.diagnosis.causes.wide_types import wide_elements
from tfviz.diagnosis.cutting import ending_before
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.dynamism import is_dynamic
from tfviz.diagnosis.failed_ops import FailedOp, source_of
from tfviz.diagnosis.reproducers.reproduction import shareable_module
from tfviz.diagnosis.wording import REPAIR, either, located, tally_of
from tfviz.ir import Op, parse
from tfviz.ir.editing.isolation import is_separable, isolate
from tfviz.probing.faults import Fault
from tfviz.probing.grouping import grouped
from tfviz.probing.reproducer import reproducer
from tfviz.record.model import Cause, Finding
from tfviz.record.verdict import rejections
from tfviz.wording import code, listed

_OF_UNKNOWN_SIZES = (Cause.DYNAMIC_SHAPE, Cause.DATA_DEPENDENT_SHAPE, Cause.TENSOR_LIST, Cause.CONTROL_FLOW)
_NUMBER = re.compile(r"(?<![a-z])-?\d+")
_MOST_TRIALS = 6
_REWRITE = "Write this op in another form."


def as_failed(diagnosis: Diagnosis, op: Op) -> FailedOp:
    """Pairs a refused op of the last snapshot with the op that it was made from."""
    source = source_of(op, diagnosis.lineage, diagnosis.last, diagnosis.entering)
    return FailedOp(
        op.name, op.origin, Fault("left", op.name), diagnosis.last, diagnosis.entering, source, op
    )


@explanation()
def explain_rejections(diagnosis: Diagnosis) -> list[Finding]:
    """Adds each refusal to the finding that it follows from, and returns a finding for each other kind."""
    findings, explained = diagnosis.findings, diagnosis.explained_rejections
    reasons = {
        op: reason for op, reason in rejections(diagnosis.record, "validator").items() if op not in explained
    }
    effects: dict[int, list[FailedOp]] = {}
    own = []
    for op in reasons:
        failed = as_failed(diagnosis, op)
        roots = (index for index, finding in enumerate(findings) if _follows_from(finding, op, diagnosis))
        if (root := next(roots, None)) is None:
            own.append(failed)
        else:
            effects.setdefault(root, []).append(failed)
    diagnosis.findings = [
        _with_effects(finding, effects.get(index, []), reasons) for index, finding in enumerate(findings)
    ]

    def kind(failed: FailedOp) -> tuple[str, ...]:
        assert failed.left is not None
        if _is_unsized(failed.left, diagnosis):
            return ()
        return tuple(wide_elements(failed.left, diagnosis)[:1]) or (
            failed.name,
            _NUMBER.sub("#", reasons[failed.left]),
        )

    groups = enumerate(grouped(own, kind).items())
    return [_finding(diagnosis, ops, reasons, not key, index < _MOST_TRIALS) for index, (key, ops) in groups]


def _is_unsized(op: Op, diagnosis: Diagnosis) -> bool:
    """Returns whether `op` has unknown sizes, or is a helper op that computes them."""
    values = (*op.operands, *op.results, *op.arguments)
    is_helper = (
        op.dialect not in (*diagnosis.target.legalizer.dialects, "func") and op.module.has_unknown_sizes
    )
    return is_helper or any(map(is_dynamic, values))


def _follows_from(finding: Finding, op: Op, diagnosis: Diagnosis) -> bool:
    if finding.cause in _OF_UNKNOWN_SIZES and _is_unsized(op, diagnosis):
        return True
    return finding.cause not in (Cause.NOT_PORTABLE, Cause.EDGE_CASE) and op.origin in finding.origins


def _with_effects(finding: Finding, effects: list[FailedOp], reasons: dict[Op, str]) -> Finding:
    if not effects or effects[0].left is None:
        return finding
    refused = f"For that, the specification forbids {tally_of(effects)}: {reasons[effects[0].left]}."
    return replace(
        finding,
        evidence=(*finding.evidence, refused),
        ops=dict(Counter(finding.ops) + Counter(failed.name for failed in effects)),
        origins=tuple(
            dict.fromkeys([*finding.origins, *filter(None, (failed.origin for failed in effects))])
        ),
    )


def _finding(
    diagnosis: Diagnosis, failed_ops: list[FailedOp], reasons: dict[Op, str], is_unsized: bool, is_tried: bool
) -> Finding:
    first = min(failed_ops, key=lambda failed: failed.op is None or failed.op.is_structure)
    assert first.left is not None
    source, title = first.op, diagnosis.target.specification.name
    message = f"The {title} specification forbids this {code(first.name)}: {reasons[first.left]}."
    alone = _alone(diagnosis, source, first.name) if is_tried else None
    advice = _repair_advice(diagnosis, alone) if alone else ""
    is_by_data = any(failed.op and diagnosis.dynamism.is_sized_by_data(failed.op) for failed in failed_ops)
    file = ""
    if alone:
        module = shareable_module(diagnosis, alone, lambda text: _is_refused(diagnosis, text, first.name))
        passes = diagnosis.passes(diagnosis.entering)
        file = reproducer(module, passes, diagnosis.target.name, message.replace("`", ""))
    return diagnosis.finding(
        Cause.OUTSIDE_SPEC,
        [first, *(failed for failed in failed_ops if failed is not first)],
        message,
        [
            f"Left: {tally_of(failed_ops)}.",
            f"It comes from {located(source)}." if source and source.name != first.name else "",
            *diagnosis.declined(first.name),
            *(diagnosis.declined(source.name) if source else ()),
        ],
        advice
        or (is_unsized and not is_by_data and advice_on_sizes(diagnosis))
        or either(ending_before(diagnosis, [source] if source else []), _REWRITE),
        file,
        step=diagnosis.legalizer,
    )


def _alone(diagnosis: Diagnosis, source: Op | None, name: str) -> str | None:
    """Returns a module of just `source`, if the validator then refuses an op called `name` too."""
    if diagnosis.prober is None or source is None or source.dialect != "tf" or not is_separable(source):
        return None
    text = isolate([source])
    return text if _is_refused(diagnosis, text, name) else None


def _is_refused(diagnosis: Diagnosis, text: str, name: str) -> bool:
    done = diagnosis.lowered(text, False)
    if done is None:
        return False
    ops, refused = parse(done.steps[-1].ir).ops, done.rejections("validator")
    return any(ops[rejection.op].name == name for rejection in refused)


def _repair_advice(diagnosis: Diagnosis, text: str) -> str:
    if diagnosis.record.repair or (done := diagnosis.lowered(text, True)) is None:
        return ""
    names = [step.name for step in done.steps if step.kind == "repair"]
    is_legal = not any(map(diagnosis.target.why_illegal, parse(done.steps[-1].ir).ops))
    is_accepted = is_legal and done.validation is not None and not done.rejections("validator")
    return f"Lower with {REPAIR}: in a probe, {listed(names)} made it valid." if names and is_accepted else ""
