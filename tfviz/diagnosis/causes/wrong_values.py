"""Ops that lowered with no error, in a form that is known to give the wrong values."""

from collections.abc import Iterator, Sequence

from tfviz.diagnosis.advice import raising_advice, repair_advice
from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.diagnosis.reproducers.reproduction import Reproduction, shareable_module
from tfviz.diagnosis.reproducers.tflite_reproduction import tflite_reproducer
from tfviz.diagnosis.wording import REPAIR, located
from tfviz.errors import PassFailure
from tfviz.ir import Module, Op, parse
from tfviz.ir.editing.isolation import isolate
from tfviz.pipelines import Pass
from tfviz.probing.faults import Fault, tf_ops_in
from tfviz.probing.grouping import grouped
from tfviz.probing.reproducer import reproducer
from tfviz.record.model import Cause, Finding
from tfviz.repairs import Defect, built_in, defects
from tfviz.repairs.definition import CANONICALIZER, LATE_STAGES
from tfviz.targets.legalizers import ARM_CONVERTER, LEGALIZERS, RAISER, Legalizer
from tfviz.wording import code, listed

_MOST_OPS_TRIED = 3


@explanation()
def explain_miscompiles(diagnosis: Diagnosis) -> Iterator[Finding]:
    legalizer = diagnosis.known_legalizer
    if legalizer is None or diagnosis.steps[diagnosis.legalizer].outcome == "failed":
        return
    # What a repair of the lowered ops mends is still there as the module enters legalization.
    withheld = {declined.repair for declined in diagnosis.record.declined if declined.needs}
    late = (repair for repair in built_in() if repair.stage in LATE_STAGES and repair.name not in withheld)
    mended = {defect for repair in late for defect in repair.mends if diagnosis.record.repair}
    # The defects are those of the legalizer that ran, whatever the target's own is.
    owners = (legalizer, None) if legalizer in LEGALIZERS else (legalizer,)
    known = [defect for defect in defects() if defect.owner in owners and defect not in mended]
    module, lowered = diagnosis.module(diagnosis.entering), _lowered_ops(diagnosis, legalizer)
    yield from _findings(diagnosis, legalizer, known, lowered, diagnosis.entering, diagnosis.legalizer)
    early = diagnosis.steps[: diagnosis.entering + 1]
    if index := next(
        (index for index, step in enumerate(early) if step.name == CANONICALIZER.name and not step.tool), 0
    ):
        # One that was folded to a constant is no longer computed.
        computed = {origin for op in module.ops if not op.is_constant for origin in op.origins}
        ops = [op for op in diagnosis.module(index - 1).ops if op.origin in computed]
        yield from _findings(
            diagnosis,
            legalizer,
            [defect for defect in defects() if defect.owner is CANONICALIZER],
            ops,
            index - 1,
            index,
        )


@explanation("tf")
def explain_wrong_raising(diagnosis: Diagnosis) -> Iterator[Finding]:
    step = diagnosis.steps[diagnosis.raising]
    if not diagnosis.raising or step.tool or step.outcome == "failed" or diagnosis.cause_of_stop:
        return
    # The pass is given MHLO, and its defects are known by their forms in StableHLO.
    start = max(at for at in range(diagnosis.raising) if at == 0 or diagnosis.steps[at].kind == "repair")
    left = {(op.name.partition(".")[2], op.origin) for op in diagnosis.module(diagnosis.raising).ops}
    raised = [op for op in diagnosis.module(start).ops if (op.name.partition(".")[2], op.origin) not in left]
    known = [defect for defect in defects() if defect.owner is RAISER]
    yield from _findings(diagnosis, RAISER, known, raised, start, diagnosis.raising)


def _lowered_ops(diagnosis: Diagnosis, legalizer: Legalizer) -> list[Op]:
    """Returns the ops that entered `legalizer`, without those that it left or folded away."""
    module, prefix = diagnosis.module(diagnosis.entering), f"{legalizer.source_dialect}."
    left = {failed.op for failed in diagnosis.failed_ops if failed.name.startswith(prefix)}
    origins = {(op.name, op.origin) for op in left if op and op.module is not module}
    lowered = [op for op in module.ops if op not in left and (op.name, op.origin) not in origins]
    if not legalizer.folds_constants:
        return lowered
    made = {op.origin: op for op in diagnosis.module(diagnosis.legalizer).ops if not op.is_constant}
    return [op for op in lowered if op.origin in made and made[op.origin].dialect != legalizer.source_dialect]


def _findings(
    diagnosis: Diagnosis, legalizer: Legalizer, known: list[Defect], ops: list[Op], start: int, step: int
) -> Iterator[Finding]:
    found = [(op, defect) for op in ops for defect in known if defect(op)]
    for (_, defect), pairs in grouped(
        found, lambda pair: (not pair[1].is_edge_case and pair[0].name, pair[1])
    ).items():
        failed = [FailedOp(op.name, op.origin, Fault("left", op.name), step, start, op) for op, _ in pairs]
        finding = _edge_case if defect.is_edge_case else _miscompile
        yield finding(diagnosis, legalizer, defect, [op for op, _ in pairs], failed)


def _edge_case(
    diagnosis: Diagnosis, legalizer: Legalizer, defect: Defect, ops: list[Op], failed: list[FailedOp]
) -> Finding:
    name, repair = ops[0].name, next((repair for repair in built_in() if defect in repair.mends), None)
    step = legalizer.title or code(diagnosis.step_name(failed[0]))
    withheld = [
        declined
        for declined in diagnosis.record.declined
        if repair and declined.repair == repair.name and declined.needs
    ]
    if repair is None:
        advice = "If the model can meet such values, give them to `check()`, or keep them out on the host."
    elif withheld:
        needs = listed(withheld[0].needs)
        advice = f"If such values can occur, add {needs} to the backend, so that {code(repair.name)} can run."
    elif diagnosis.record.repair:
        advice = legalizer.workaround
    else:
        advice = f"If such values can occur, lower with {REPAIR}: {code(repair.name)} handles them."
    return diagnosis.finding(
        Cause.EDGE_CASE,
        failed,
        f"{step} gets {code(name)} right for ordinary numbers only. {defect.explanation}",
        [f"{located(ops[0])} has that form ({defect.name}).", *map(str, withheld), *diagnosis.declined(name)],
        advice,
    )


def _miscompile(
    diagnosis: Diagnosis, legalizer: Legalizer, defect: Defect, ops: list[Op], failed: list[FailedOp]
) -> Finding:
    name, step = ops[0].name, legalizer.title or code(diagnosis.step_name(failed[0]))
    is_sized = all(x.tensor is None or x.tensor.is_static for x in (*ops[0].operands, *ops[0].results))
    opening = f"{step} {'lowers' if is_sized else 'may lower'} {code(name)} with no error, to wrong values."
    if defect.is_refused:
        opening = f"{step} lowers {code(name)} with no error, to an op that cannot run."
    summary, tried = f"{opening} {defect.explanation}".replace("`", ""), ops[:_MOST_OPS_TRIED]
    if legalizer is ARM_CONVERTER:
        found = None
        file = next(
            filter(None, (_flatbuffer_reproducer(diagnosis, defect, op, summary) for op in tried)), ""
        )
    else:
        found = next(filter(None, (_alone(diagnosis, defect, op) for op in tried)), None)
        file = _reproducer(diagnosis, found, summary) if found else ""
    return diagnosis.finding(
        Cause.NOT_RUNNABLE if defect.is_refused else Cause.WRONG_VALUES,
        failed,
        f"{opening} {defect.explanation}",
        [
            f"{located(ops[0])} has a form that {legalizer.version} is known to miscompile ({defect.name}).",
            ""
            if defect.is_refused
            else "tfviz recognised the form, and ran nothing. `check()` (`--check`) measures the error.",
            *diagnosis.declined(name),
        ],
        (legalizer is RAISER and raising_advice(diagnosis, found))
        or repair_advice(diagnosis, name, None if legalizer is RAISER else found)
        or legalizer.workaround,
        file,
    )


def _flatbuffer_reproducer(diagnosis: Diagnosis, defect: Defect, op: Op, summary: str) -> str:
    def shows(model: Module, converted: str | PassFailure) -> bool:
        is_lowered = isinstance(converted, str) and op.name not in parse(converted).counts()
        return is_lowered and any(map(defect, model.ops))

    return tflite_reproducer(diagnosis, op, shows, summary, is_of_values=True)


def _alone(diagnosis: Diagnosis, defect: Defect, op: Op) -> Reproduction | None:
    """Returns the op alone if it keeps the form and lowers. It keeps all passes, so that it can be run."""
    prober = diagnosis.prober
    if prober is None or defect.owner is CANONICALIZER:
        return None

    def test(text: str, passes: Sequence[Pass]) -> bool:
        result = prober.run(text, passes)
        if not any(map(defect, parse(text).ops)) or not isinstance(result, str):
            return False
        return op.name not in parse(result).counts() if defect.owner is RAISER else not tf_ops_in(result)

    text, passes = isolate([op]), diagnosis.passes(0 if defect.owner is RAISER else diagnosis.entering)
    return Reproduction(text, passes, True, test) if test(text, passes) else None


def _reproducer(diagnosis: Diagnosis, found: Reproduction, summary: str) -> str:
    module = shareable_module(
        diagnosis, found.module, lambda text: found.test(text, found.passes), is_of_values=True
    )
    return reproducer(module, found.passes, diagnosis.target.name, summary, "--check")
