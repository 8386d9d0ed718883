"""Ops that a lowering made itself, and that the target or its consumers do not take."""

from collections.abc import Iterator

from tfviz.diagnosis.advice import late_repair_advice
from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp, listing_order, source_of
from tfviz.diagnosis.provenance import creation
from tfviz.diagnosis.reproducers.reproduction import as_file, reproduce
from tfviz.diagnosis.wording import either, tally_of
from tfviz.ir import Op
from tfviz.probing.faults import Fault
from tfviz.record.model import Cause, Finding
from tfviz.wording import code, listed


@explanation("tf")
def explain_strays(diagnosis: Diagnosis) -> Iterator[Finding]:
    groups: dict[str, list[FailedOp]] = {}
    for failed in diagnosis.open:
        if (op := failed.left) is not None:
            groups.setdefault(op.name if op.dialect == "tf" else op.dialect, []).append(failed)
    # A conversion leaves these casts around each op that it could not convert.
    if len(groups) > 1 and "builtin" in groups:
        casts = groups.pop("builtin")
        next(iter(groups.values())).extend(casts)
    for failed_ops in groups.values():
        first = min(failed_ops, key=listing_order)
        assert first.left is not None
        step, sentence = creation(diagnosis, diagnosis.last, first.left)
        found = reproduce(diagnosis, first)
        dialect = first.left.dialect
        advice = (
            f"Add a pass that converts {code(first.name)} with `--passes`, or avoid the op it comes from."
        )
        reason = f"{diagnosis.target.why_illegal(first.left)}, and no later pass converts this op."
        if dialect == "tf" and step > diagnosis.legalizer:
            legalizer = code(diagnosis.steps[diagnosis.legalizer].name)
            reason = f"That was after {legalizer}, which never saw it."
            advice = f"Run {legalizer} once more, at the end of `--passes`."
        yield diagnosis.finding(
            Cause.NO_LOWERING if dialect.endswith("hlo") else Cause.STRAY_OP if step else Cause.MISSING_PASS,
            diagnosis.close(failed_ops),
            f"{sentence or f'The source has {code(first.name)}.'} {reason}",
            [
                f"Left: {tally_of(failed_ops)}.",
                f"The op appears when only {listed(op.name for op in found.ops)} is lowered."
                if found
                else "",
            ],
            either(late_repair_advice(diagnosis, found, first.name), advice),
            as_file(diagnosis, found, first.fault),
            op=first.name,
            step=step or diagnosis.last,
        )


@explanation("tf")
def explain_custom_calls(diagnosis: Diagnosis) -> Iterator[Finding]:
    by_callee: dict[str, list[Op]] = {}
    for op in diagnosis.module(diagnosis.last).ops:
        if op.name in diagnosis.target.specification.private_calls:
            callee = op.attribute("call_target_name") or next(iter(op.callees), "")
            by_callee.setdefault(callee, []).append(op)
    for callee, ops in by_callee.items():
        step, sentence = creation(diagnosis, diagnosis.last, ops[0])
        source = source_of(ops[0], diagnosis.lineage, diagnosis.last, diagnosis.entering)
        fault = Fault("left", ops[0].name)
        failed_ops = [
            FailedOp(op.name, op.origin, fault, diagnosis.last, diagnosis.entering, source) for op in ops
        ]
        found = reproduce(diagnosis, failed_ops[0])
        subject = f"{code(source.name)} became" if source and step else "The module has"
        yield diagnosis.finding(
            Cause.NOT_PORTABLE,
            failed_ops,
            f"{subject} a custom call to {code(f'@{callee}')}. That is legal {diagnosis.title}, but "
            "it is not portable: only a consumer that knows the name can run it.",
            [sentence, "Lowered alone, the op gives the same call." if found and found.is_alone else ""],
            late_repair_advice(diagnosis, found, ops[0].name)
            or f"Check that your runtime implements {code(f'@{callee}')}, or write the op with others.",
            as_file(diagnosis, found, f"{ops[0].name} @{callee} is left, which is not portable"),
            step=step or diagnosis.last,
        )
