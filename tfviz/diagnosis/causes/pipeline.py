"""Ops that are left because a pass which they need is not in the pipeline."""

from collections.abc import Iterator, Sequence

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.counterfactuals import given
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp, listing_order
from tfviz.diagnosis.reproducers.reproduction import reproducer_of
from tfviz.diagnosis.wording import passes_option, tally_of
from tfviz.ir.analysis.form_keys import form_key
from tfviz.ir.editing.isolation import is_separable, isolate
from tfviz.pipelines import Pass
from tfviz.probing.faults import is_lowered, is_tensorflow
from tfviz.probing.reduction import fewest
from tfviz.record.model import Cause, Finding
from tfviz.targets import TARGETS
from tfviz.targets.legalizers import LEGALIZERS, first_legalizing
from tfviz.wording import code, counted, listed


@explanation("tf")
def explain_no_legalizer(diagnosis: Diagnosis) -> Iterator[Finding]:
    if diagnosis.legalizing:
        return
    if taken := diagnosis.take(lambda failed: is_tensorflow(failed.name) and failed.fault.kind == "left"):
        taken = sorted(
            [*taken, *diagnosis.take(lambda failed: failed.name.startswith("func."))], key=listing_order
        )
        target = diagnosis.target
        yield diagnosis.finding(
            Cause.MISSING_PASS,
            taken,
            f"No pass that ran lowers `tf` ops, so {counted(len(taken), 'op')} did not reach "
            f"{diagnosis.title}. The pass that lowers them is `{target.legalizer.name}`.",
            [
                f"What ran: {listed(pass_.name for pass_ in diagnosis.passes())}."
                if diagnosis.passes()
                else "No pass ran."
            ],
            f"Lower the module with the target's own passes: `--to {target.name}`, and no `--passes`.",
            reproducer_of(diagnosis, taken[0]),
        )


@explanation("tf")
def explain_missing_preparation(diagnosis: Diagnosis) -> Iterator[Finding]:
    """Finds ops that would lower after the passes which the target's own pipeline runs first."""
    prober = diagnosis.prober
    failed_ops = [failed for failed in diagnosis.open if failed.name.startswith("tf.") and failed.op]
    if prober is None or diagnosis.has_default_passes or not diagnosis.legalizing or not failed_ops:
        return
    entering = diagnosis.steps[diagnosis.entering].ir

    def freed_by(passes: Sequence[Pass]) -> list[FailedOp]:
        text = None if prober.is_spent else prober.run(entering, passes)
        return given(diagnosis, failed_ops, text).gone if isinstance(text, str) else []

    # Those that lower alone as they are do not lack a pass.
    unexplained = set(freed_by(()))
    failed_ops = [failed for failed in failed_ops if failed not in unexplained]
    preparation, _ = _split(diagnosis.target.passes)
    if not (freed := freed_by(preparation)):
        return
    needed = fewest(preparation, lambda kept: len(freed_by(kept)) == len(freed))
    before, after = _split(diagnosis.pipeline)
    late = [pass_.name for pass_ in needed if pass_.name in {other.name for other in after}]
    yield diagnosis.finding(
        Cause.MISSING_PASS,
        diagnosis.close(freed),
        f"{tally_of(freed)} would lower if {listed(pass_.name for pass_ in needed)} ran just before "
        f"{code(diagnosis.steps[diagnosis.legalizing[0]].name)}."
        + (f" The pipeline runs {listed(late)} only after it." if late else ""),
        ["In a probe with those passes, each of the ops lowered or folded away. Every pass is needed."],
        f"Add them: {passes_option([*before, *needed, *after])}.",
        reproducer_of(diagnosis, freed[0]),
    )


@explanation("tf")
def explain_weaker_legalizer(diagnosis: Diagnosis) -> Iterator[Finding]:
    """Finds ops that `xla-legalize-tf` lowers only with the options of a target's own pipeline."""
    prober, name = diagnosis.prober, diagnosis.steps[diagnosis.legalizer].name
    own = next((pass_ for target in TARGETS.values() for pass_ in target.passes if pass_.name == name), None)
    if prober is None or not diagnosis.legalizing or own is None or not own.options:
        return
    if any((pass_.name, pass_.options) == (own.name, own.options) for pass_ in diagnosis.pipeline):
        return
    candidates = [
        (failed, failed.op) for failed in diagnosis.open if failed.op and failed.op.name == failed.name
    ]
    examples = {form_key(op): op for _, op in candidates if op.dialect == "tf" and is_separable(op)}
    passes = [own, *(pass_ for pass_ in diagnosis.passes(diagnosis.legalizer) if not pass_.tool)]
    lowering = {
        key
        for key, op in examples.items()
        if not prober.is_spent and is_lowered(prober.run(isolate([op]), passes))
    }
    if taken := diagnosis.close(failed for failed, op in candidates if form_key(op) in lowering):
        corrected = [own if pass_.name == own.name else pass_ for pass_ in diagnosis.pipeline]
        yield diagnosis.finding(
            Cause.MISSING_PASS,
            taken,
            f"`{own.name}` lowers {tally_of(taken)} only with its fallback to XLA's kernels on.",
            [f"Each op lowers alone with `{own.options}`."],
            f"Give it those options: {passes_option(corrected)}.",
            reproducer_of(diagnosis, taken[0]),
        )


@explanation("tf")
def explain_unfinished(diagnosis: Diagnosis) -> Iterator[Finding]:
    """Finds ops of an intermediate dialect whose converting pass has not run."""
    waiting: dict[str, list[FailedOp]] = {}
    for failed in diagnosis.open:
        if converter := diagnosis.pending_converter(failed.name):
            waiting.setdefault(converter, []).append(failed)
    default = diagnosis.target.passes
    names = [pass_.name for pass_ in default]
    if waiting:
        converter = min(waiting, key=names.index)
        taken = diagnosis.close(
            sorted((failed for group in waiting.values() for failed in group), key=listing_order)
        )
        ran = {pass_.name for pass_ in diagnosis.pipeline}
        start = names.index(converter)
        rest = [
            pass_
            for index, pass_ in enumerate(default)
            if (pass_.name not in ran if pass_.tool else index >= start)
        ]
        left = f"{listed(_dialects(taken))} ops are left"
        message = f"The pipeline ends before {diagnosis.title}: {left}, and `{rest[0].name}` has not run."
        advice = f"Go on from there: {passes_option([*diagnosis.pipeline, *rest])}."
        if diagnosis.is_log:
            message = f"The log ends before {diagnosis.title}: {left}."
            advice = f"To see the passes that follow, run `tfviz lower SOURCE --to {diagnosis.target.name}`."
        yield diagnosis.finding(
            Cause.MISSING_PASS,
            taken,
            message,
            [f"The last step is {code(diagnosis.steps[-1].name)}."],
            advice,
            reproducer_of(diagnosis, taken[0]),
            step=diagnosis.last,
        )


@explanation("tf")
def explain_other_target(diagnosis: Diagnosis) -> Iterator[Finding]:
    for legalizer in LEGALIZERS:
        other = next(name for name, target in TARGETS.items() if target.legalizer is legalizer)
        foreign = [f"{dialect}." for dialect in legalizer.dialects if diagnosis.target.is_foreign(dialect)]
        found = (failed for failed in diagnosis.open if failed.name.startswith(tuple(foreign)))
        if taken := diagnosis.close(sorted(found, key=listing_order)):
            yield diagnosis.finding(
                Cause.MISSING_PASS,
                taken,
                f"The module has {listed(_dialects(taken))} ops, which lead to {other}, but the target is "
                f"{diagnosis.target.name}. No pass that ran converts them.",
                [f"Left: {tally_of(taken)}."],
                f'Choose that target with `target="{other}"` (`--to {other}`), or lower the '
                "TensorFlow module with the target's own passes.",
                reproducer_of(diagnosis, taken[0]),
            )


def _dialects(failed_ops: Sequence[FailedOp]) -> list[str]:
    return [failed.name.partition(".")[0] for failed in failed_ops]


def _split(passes: Sequence[Pass]) -> tuple[Sequence[Pass], Sequence[Pass]]:
    gate = first_legalizing(passes)
    return passes[:gate], passes[gate:]
