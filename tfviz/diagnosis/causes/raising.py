"""StableHLO ops that did not become `tf` ops, and so never reached the target's legalizer."""

from collections.abc import Iterator, Sequence
from functools import partial

from tfviz.diagnosis.advice import raising_advice
from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.cutting import ending_before, starting_after
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp, listing_order
from tfviz.diagnosis.reproducers.reproduction import Reproduction, as_file
from tfviz.diagnosis.wording import either, inputs_option, located, passes_option, tally_of
from tfviz.ir import Op
from tfviz.ir.dialects.stablehlo import DIALECTS, call_target, is_in, is_in_formula
from tfviz.ir.editing.isolation import is_separable, isolate
from tfviz.probing.faults import Fault, named_in
from tfviz.probing.grouping import grouped
from tfviz.record.model import Cause, Finding
from tfviz.record.verdict import rejections
from tfviz.targets.legalizers import RAISER, RAISING_PASSES
from tfviz.wording import code, listed

_USUAL_SIZE = 16


@explanation("tf")
def explain_symbolic_sizes(diagnosis: Diagnosis) -> Iterator[Finding]:
    inputs = [tensor for tensor in diagnosis.record.inputs if None in (tensor.shape or ())]
    refused = rejections(diagnosis.record, "validator")
    has_failed = diagnosis.steps[-1].outcome == "failed"
    if not diagnosis.raising or not inputs or not (diagnosis.open or refused or has_failed):
        return
    taken = diagnosis.close(sorted(diagnosis.open, key=listing_order))
    diagnosis.explained_rejections.update(refused)
    diagnosis.cause_of_stop = Cause.DYNAMIC_SHAPE
    sizes = {
        tensor.name: tuple(_USUAL_SIZE if size is None else size for size in tensor.shape or ())
        for tensor in inputs
    }
    yield diagnosis.finding(
        Cause.DYNAMIC_SHAPE,
        taken,
        f"The module was exported with symbolic sizes, and {diagnosis.title} has only fixed ones.",
        [f"Open: {'; '.join(map(str, inputs))}.", f"Left: {tally_of(taken)}." if taken else ""],
        f"Give the sizes that you will run with, such as {inputs_option(sizes)}.",
        op=taken[0].name if taken else next((op.name for op in refused), "func.func"),
        step=diagnosis.raising,
    )


@explanation("tf")
def explain_failed_raising(diagnosis: Diagnosis) -> Iterator[Finding]:
    step = diagnosis.steps[diagnosis.raising]
    if not diagnosis.raising or step.outcome != "failed" or diagnosis.is_log or diagnosis.cause_of_stop:
        return
    fault, ops = Fault.of(step), [op for op in diagnosis.module(0).ops if not is_in_formula(op)]
    if (source := named_in(ops, step.diagnostic)) is None:
        return
    found = _alone(diagnosis, source, fault)
    diagnosis.cause_of_stop = fault.cause
    yield diagnosis.finding(
        fault.cause,
        [],
        f"`{RAISER.name}` fails on {located(source)}, as it has no `tf` op for that form.",
        ["The op alone makes the pass fail too." if found else "", *diagnosis.declined(source.name)],
        raising_advice(diagnosis, found) or _other_ways(diagnosis, [source]),
        as_file(diagnosis, found, fault),
        op=source.name,
        step=diagnosis.raising,
    )


@explanation("tf")
def explain_no_raising(diagnosis: Diagnosis) -> Iterator[Finding]:
    if diagnosis.raising or diagnosis.is_log or not diagnosis.target.raiser or not is_in(diagnosis.module(0)):
        return
    if taken := diagnosis.close(sorted(filter(_is_stablehlo, diagnosis.open), key=listing_order)):
        advice = "Export the model for one device and as plain StableHLO, without ops of other dialects."
        others = diagnosis.module(0).dialect_counts().keys() - {*DIALECTS, "func"}
        if "passes" not in diagnosis.record.arguments:
            reason = "TensorFlow cannot parse the module's dialects, so no pass ran."
            evidence = [f"Beside StableHLO it has {listed(sorted(others))} ops." if others else ""]
            taken += diagnosis.take(lambda failed: True)
            yield diagnosis.finding(Cause.NO_LOWERING, taken, reason, evidence, advice, step=diagnosis.last)
            return
        passes = [*RAISING_PASSES, *(diagnosis.pipeline if diagnosis.legalizing else diagnosis.target.passes)]
        yield diagnosis.finding(
            Cause.MISSING_PASS,
            taken,
            f"StableHLO reaches {diagnosis.title} through the `tf` dialect, and `{RAISER.name}`, "
            "which raises it to that, has not run.",
            [f"Left: {tally_of(taken)}."],
            f"Leave `passes` out, or run the raising passes first: {passes_option(passes)}.",
            step=diagnosis.last,
        )


@explanation("tf")
def explain_unraised(diagnosis: Diagnosis) -> Iterator[Finding]:
    if not diagnosis.raising or diagnosis.is_log or diagnosis.cause_of_stop:
        return
    outer = [failed for failed in diagnosis.open if failed.left and _is_stablehlo(failed)]
    outer = [
        failed
        for failed in outer
        if failed.left and not (is_in_formula(failed.left) or failed.left.is_constant)
    ]
    sources = {op.origin: op for op in reversed(diagnosis.module(0).ops) if op.dialect in DIALECTS}
    other_ways = _other_ways(
        diagnosis, [sources[failed.origin] for failed in outer if failed.origin in sources]
    )
    for (name, target), group in grouped(
        outer, lambda failed: (failed.name, failed.left and call_target(failed.left))
    ).items():
        inside = {op for failed in group if failed.left for op in failed.left.walk()}
        constants = {x.producer for op in inside for x in op.operands if x.is_constant}
        others = diagnosis.take(partial(_is_among, (inside | constants) - {failed.left for failed in outer}))
        source = sources.get(group[0].origin)
        found = _alone(diagnosis, source, Fault("left", name))
        what = f"the custom call {code(f'@{target}')}" if target else f"this form of {code(name)}"
        yield diagnosis.finding(
            Cause.NO_LOWERING,
            [*diagnosis.close(group), *others],
            f"`{RAISER.name}` cannot raise {what} to the `tf` dialect, on the way to {diagnosis.title}.",
            [
                f"The first is {located(source)}." if source else "",
                "Lowered alone, the op is left too." if found else "",
                *diagnosis.declined(name),
            ],
            raising_advice(diagnosis, found) or other_ways,
            as_file(diagnosis, found, Fault("left", name)),
            step=diagnosis.raising,
        )


def _is_stablehlo(failed: FailedOp) -> bool:
    return failed.name.partition(".")[0] in DIALECTS


def _is_among(ops: set[Op | None], failed: FailedOp) -> bool:
    return failed.left in ops


def _alone(diagnosis: Diagnosis, op: Op | None, fault: Fault) -> Reproduction | None:
    if diagnosis.prober is None or op is None or not is_separable(op):
        return None
    test = partial(diagnosis.prober.shows, fault)
    text = isolate([op])
    return Reproduction(text, RAISING_PASSES, True, test) if test(text, RAISING_PASSES) else None


def _other_ways(diagnosis: Diagnosis, ops: Sequence[Op]) -> str:
    """Returns advice on cuts that leave out all of `ops`, with the loops around them, and on a repair."""
    outermost: dict[Op, None] = {}
    for op in ops:
        while op.parent is not None and not op.parent.is_function:
            op = op.parent
        outermost[op] = None
    is_returned = any(user.is_structure for op in outermost for x in op.results for user in x.users)
    before, after = (
        ending_before(diagnosis, outermost),
        "" if is_returned else starting_after(diagnosis, outermost),
    )
    cuts = either(before, after) if after else before
    return either(cuts, "Write a repair for it, with `@tfviz.repair`.")
