"""Ops that are the cause themselves: they have no lowering, or none for their form."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from tfviz.compilation.driver import repair_stage
from tfviz.diagnosis.advice import repair_advice
from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.counterfactuals import stranded_by, take_stranded
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.dynamism import is_dynamic
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.diagnosis.provenance import provenance
from tfviz.diagnosis.reproducers.reproduction import Reproduction, as_file, reproduce
from tfviz.diagnosis.wording import either, tally_of
from tfviz.engine.definitions import definition
from tfviz.ir.analysis.form_keys import form_key
from tfviz.ir.editing.isolation import is_separable, isolate
from tfviz.probing.faults import blamed_op, described
from tfviz.probing.search import NOTHING_TRIED, SearchResult, search
from tfviz.probing.variations import STATIC_SHAPES
from tfviz.record.model import Cause, Finding
from tfviz.wording import code, joined, tally


@dataclass
class _Explained:
    """Ops with one cause, and what the probes of the first showed."""

    cause: Cause
    found: Reproduction | None
    outcome: SearchResult
    failed_ops: list[FailedOp] = field(default_factory=list)


@explanation("tf")
def explain_single_ops(diagnosis: Diagnosis) -> Iterator[Finding]:
    # An op that gives a result of unknown size goes first, and takes the ops that this strands.
    followers = set(stranded_by(diagnosis, (failed.op for failed in diagnosis.open)))
    yield from _explain(diagnosis, [failed for failed in diagnosis.open if failed not in followers])
    yield from _explain(diagnosis, diagnosis.open)


def _explain(diagnosis: Diagnosis, failed_ops: list[FailedOp]) -> Iterator[Finding]:
    cases: dict[Hashable, _Explained] = {}
    for alike in _in_turns(failed_ops):
        first = alike[0]
        earlier = [case for case in cases.values() if case.failed_ops[0].name == first.name]
        case = next((case for case in earlier if case.cause == Cause.NO_LOWERING), None)
        # Where there is no pattern, the form makes no difference.
        if case is None or first.fault.kind != "left" or _has_lowering(diagnosis, first) is not False:
            case = _examine(diagnosis, first, earlier)
            reason = tuple(cure.aspect for cure in case.outcome.cures) or first.fault.gist
            case = cases.setdefault((first.name, first.step, case.cause, reason), case)
        case.failed_ops += alike
    for case in cases.values():
        if taken := diagnosis.close(case.failed_ops):
            yield _finding(diagnosis, case, taken)


def _in_turns(failed_ops: list[FailedOp]) -> list[list[FailedOp]]:
    """Groups ops by form. Each op type's first group comes before any second, as probes may run out."""
    groups: dict[str, dict[Hashable, list[FailedOp]]] = defaultdict(lambda: defaultdict(list))
    for failed in failed_ops:
        is_by_product = failed.op is None or failed.op.name != failed.name
        if failed.fault.kind != "left" or (failed.name.startswith("tf.") and not is_by_product):
            key = failed.op and form_key(failed.op), failed.step, failed.fault.gist
            groups[failed.name][key].append(failed)
    turns = [(turn, alike) for of_type in groups.values() for turn, alike in enumerate(of_type.values())]
    return [alike for _, alike in sorted(turns, key=lambda pair: (pair[1][0].name == "tf.Const", pair[0]))]


def _examine(diagnosis: Diagnosis, failed: FailedOp, earlier: list[_Explained]) -> _Explained:
    prober = diagnosis.prober
    found = None if prober is None or (prober.is_spent and earlier) else reproduce(diagnosis, failed)
    outcome = NOTHING_TRIED
    if prober is not None and failed.op is not None and found is not None and found.is_alone:
        helped = {cure.aspect for case in earlier for cure in case.outcome.cures}
        outcome = search(prober, failed.op, found.passes, helped)
    return _Explained(_cause(diagnosis, failed, found, outcome), found, outcome)


def _cause(
    diagnosis: Diagnosis, failed: FailedOp, found: Reproduction | None, outcome: SearchResult
) -> Cause:
    if failed.fault.kind != "left":
        return failed.fault.cause
    if [cure.aspect for cure in outcome.cures] == [STATIC_SHAPES]:
        return Cause.DYNAMIC_SHAPE
    if outcome.cures or (found is not None and not found.is_alone):
        return Cause.UNSUPPORTED_FORM
    has_lowering = _has_lowering(diagnosis, failed)
    was_probed = diagnosis.prober is not None and (found is not None or not diagnosis.prober.is_spent)
    if was_probed and found is None:
        return Cause.UNKNOWN
    if has_lowering is None:
        # Few lowerings take unknown sizes, so a probe that had some does not show that there is none.
        is_static = failed.op is None or not any(map(is_dynamic, failed.op.operands))
        was_sized = is_static or STATIC_SHAPES in (variation.aspect for variation in outcome.tried)
        return Cause.NO_LOWERING if was_probed and was_sized else Cause.UNKNOWN
    return Cause.UNSUPPORTED_FORM if has_lowering else Cause.NO_LOWERING


def _has_lowering(diagnosis: Diagnosis, failed: FailedOp) -> bool | None:
    known = diagnosis.has_pattern(failed.name)
    return known if known is not None else _lowered_elsewhere(diagnosis, failed) > 0 or None


def _lowered_elsewhere(diagnosis: Diagnosis, failed: FailedOp) -> int:
    before, after = (
        diagnosis.module(step).counts()[failed.name] for step in (diagnosis.entering, diagnosis.legalizer)
    )
    return max(before - after, 0)


def _finding(diagnosis: Diagnosis, case: _Explained, taken: list[FailedOp]) -> Finding:
    failed = case.failed_ops[0]
    advice = repair_advice(diagnosis, failed.name, case.found)
    stranded = take_stranded(diagnosis, (failed.op for failed in taken))
    return diagnosis.finding(
        case.cause,
        [*taken, *stranded],
        _message(diagnosis, case),
        [
            *_probe_evidence(diagnosis, case),
            *_record_evidence(diagnosis, case),
            f"The size of its result is unknown, which also blocks {tally_of(stranded)}." if stranded else "",
            *diagnosis.declined(failed.name),
        ],
        either(advice, case.outcome.advice or _general_advice(diagnosis, case)),
        as_file(diagnosis, case.found, failed.fault),
        op=failed.name,
        step=failed.step,
    )


def _message(diagnosis: Diagnosis, case: _Explained) -> str:
    failed, found = case.failed_ops[0], case.found
    step, op = code(diagnosis.step_name(failed)), code(failed.name)
    traits = joined(cure.trait for cure in case.outcome.cures)
    if found is not None and not found.is_alone:
        traits = (
            f"next to {tally(other.name for other in found.ops if other.name != failed.name) or 'another'}"
        )
    subject = f"{op} {traits}".strip()
    if case.cause == Cause.INVALID_IR:
        made = blamed_op(failed.fault.detail)
        if made in ("", failed.name):
            return f"{step} fails on {subject}: {failed.fault}."
        if " op " not in str(failed.fault):
            return f"{subject} becomes {code(made)}, on which {step} fails: {failed.fault}."
        return (
            f"{step} turns {subject} into an invalid {code(made)}: {str(failed.fault).partition(' op ')[2]}."
        )
    return {
        Cause.CRASH: f"{step} crashes on {subject}.",
        Cause.TIMEOUT: f"{step} does not finish on {subject}.",
        Cause.NO_LOWERING: f"{step} has no lowering for {op}.",
        Cause.UNKNOWN: f"{step} left {op}, and there is no evidence of why.",
    }.get(case.cause, f"{step} can lower {op}, but not {traits or 'in this form'}.")


def _probe_evidence(diagnosis: Diagnosis, case: _Explained) -> Iterator[str]:
    failed, found, prober = case.failed_ops[0], case.found, diagnosis.prober
    if prober is None:
        yield "The op was not probed, since that needs TensorFlow and the source."
    elif found is None and prober.is_spent:
        yield "The op was not probed: this model has used up the budget for probes."
    elif failed.op is not None and is_separable(failed.op) and failed.fault.kind != "timeout":
        result = prober.run(isolate([failed.op]), diagnosis.probing_passes(failed))
        is_same = failed.fault.shows_in(result)
        outcome = "has the same fault" if is_same else described(result)
        yield f"Lowered alone, the op {outcome}: {_signature(failed)}."
        if not is_same and found is not None and not found.is_alone:
            yield f"The fault needs {tally(op.name for op in found.ops)} together."
        if failed.name.startswith("tf.") and not definition(failed.name).is_registered:
            yield "TensorFlow's registry does not have this op, so it is a custom op."
    yield from case.outcome.evidence()


def _signature(failed: FailedOp) -> str:
    assert failed.op is not None
    takes, gives = (
        ", ".join(value.type for value in values) for values in (failed.op.operands, failed.op.results)
    )
    return code(f"({takes}) -> {gives if len(failed.op.results) == 1 else f'({gives})'}")


def _record_evidence(diagnosis: Diagnosis, case: _Explained) -> Iterator[str]:
    failed = case.failed_ops[0]
    if failed.fault.kind != "left":
        yield failed.complaint()
    elif not case.outcome.cures:
        known = diagnosis.has_pattern(failed.name)
        if known is not None:
            step = code(diagnosis.step_name(failed))
            yield f"TensorFlow 2.18's {step} has {'a' if known else 'no'} pattern for this op."
        elif lowered := _lowered_elsewhere(diagnosis, failed):
            yield f"The same pass removed {lowered:,} other {code(failed.name)} of this module."
    if failed.op is not None and failed.op.module is diagnosis.module(failed.start):
        yield provenance(diagnosis, failed.start, failed.op)


def _general_advice(diagnosis: Diagnosis, case: _Explained) -> str:
    name = case.failed_ops[0].name
    if diagnosis.prober is None and case.cause != Cause.NO_LOWERING:
        return "Save the module from before legalization, and give it to `tfviz lower`, which probes each op."
    if operand := _needed_constant(diagnosis, case.failed_ops[0]):
        return f"Its {operand} must be a constant: pass it as a Python value. A repair needs it."
    if case.cause in (Cause.INVALID_IR, Cause.CRASH, Cause.UNKNOWN):
        return "Write this part of the model with other ops, and report the reproducer to TensorFlow."
    return (
        f'Write it with ops that lower, in the model or in a repair of your own: `@tfviz.repair("{name}")`.'
    )


def _needed_constant(diagnosis: Diagnosis, failed: FailedOp) -> str:
    """Returns the operand that would have to be a constant for a repair to take the op, or ""."""
    if failed.op is None or diagnosis.prober is None or diagnosis.prober.is_spent:
        return ""
    if not is_separable(failed.op):
        return ""
    tried = repair_stage("main", isolate([failed.op]), diagnosis.target, diagnosis.prober.compiler)
    return next((code(declined.operand) for declined in tried.declined if declined.operand), "")
