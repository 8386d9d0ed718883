"""The check: the lowered module on one runner, against the source on the reference that it brings."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from tfviz import engine
from tfviz.checks import account
from tfviz.checks.baseline import Baseline, describe_difference
from tfviz.checks.blame.search import can_try_repairs, runnable_text
from tfviz.checks.comparing.judging import Judgement
from tfviz.checks.inputs.edge_cases import SMALL
from tfviz.checks.inputs.trials import Trial
from tfviz.checks.references import OutputComparison, comparison_for
from tfviz.checks.settings import Settings
from tfviz.checks.subjects import FunctionUnderTest
from tfviz.compilation.artifact import Artifact
from tfviz.ir.analysis.census import census
from tfviz.ir.types import ELEMENT_OF_DTYPE
from tfviz.progress import Progress
from tfviz.record.check import Check, OutputCheck
from tfviz.record.model import Cause, Finding, Record
from tfviz.record.tensor import Tensor
from tfviz.targets.runners.model import NotRun, Refused, Runner
from tfviz.wording import code, joined


def check(
    record: Record, artifact: Artifact, settings: Settings, progress: Progress
) -> tuple[Check, Finding | None, list[Baseline]]:
    """Compares the last module of `record`, made again with the real weights, with the source.

    Returns the result; the finding for a mismatch, or for a valid module that the target's runner refuses;
    and, if the check ran, the baseline of each function.
    """

    def against(reference: Runner) -> tuple[Check, Finding | None, list[Baseline]]:
        return _Checker(comparison_for(reference)(record, artifact, settings, reference), progress).result()

    try:
        runnable_text(record)
        if not (references := artifact.source.references):
            raise NotRun("The source is not tf, TOSA or StableHLO, so there are no values to compare with.")
        _require_numbers([*record.inputs, *record.outputs])
        if "stablehlo.rng" in census(record.steps[0].ir).counts:
            raise NotRun("The source draws random numbers, so two runs of it cannot be compared.")
        for reference in references[:-1]:
            with suppress(NotRun):
                if (result := against(reference))[0].outcome == "match":
                    return result
        return against(references[-1])
    except NotRun as reason:
        is_refused = isinstance(reason, Refused) and settings.runner is artifact.plan.target.runner
        refusal = _refusal(record, settings.runner, reason) if is_refused else None
        return Check(reason=str(reason), is_overrun=reason.is_overrun), refusal, []


def _refusal(record: Record, runner: Runner, reason: NotRun) -> Finding:
    steps = ["lower with `repair=True` (`--repair`)"] if can_try_repairs(record) else []
    if any(tensor.shape is None or None in tensor.shape for tensor in record.inputs):
        steps.append("give `inputs` (`--input`) the sizes that you will run with")
    advice = joined([*steps, "report it with a saved lowering (`--save`)"], "or")
    return Finding(
        Cause.NOT_RUNNABLE,
        "",
        0,
        record.steps[-1].name,
        f"{'The validator accepts the module' if record.validation else 'Every op is legal'}, but "
        f"{runner.identify()} refuses to run it.",
        (str(reason),),
        f"{advice[0].upper()}{advice[1:]}.",
    )


def _require_numbers(tensors: Sequence[Tensor]) -> None:
    for tensor in tensors:
        if tensor.dtype == "string" or tensor.dtype not in ELEMENT_OF_DTYPE:
            raise NotRun(f"A compiled module takes and gives only numbers, not {tensor}.")


class _Checker:
    """One check against one reference."""

    def __init__(self, comparison: OutputComparison, progress: Progress) -> None:
        self._comparison, self._progress = comparison, progress
        self._record, self._runner = comparison.record, comparison.settings.runner
        self._judge, self._title = comparison.judge, self._runner.identify()

    def result(self) -> tuple[Check, Finding | None, list[Baseline]]:
        comparison, artifact = self._comparison, self._comparison.artifact
        self._progress("loading the weights", 0, 4)
        with engine.same_worker():
            functions = comparison.functions(artifact.load(comparison.settings.seed))
            _require_numbers([tensor for function in functions for tensor in function.inputs])
            self._progress("running the source", 1, 4)
            all_trials = list(map(comparison.trials, functions))
            fault = comparison.import_fault(functions[0], all_trials[0][0])
        self._progress("lowering with the weights", 2, 4)
        lowered = runnable_text(artifact.lower(self._record))
        self._progress(f"running the result on {self._title}", 3, 4)
        check, baselines = account.opening(comparison), []
        for function, trials in zip(functions, all_trials, strict=True):
            judgements = self._judgements(function, lowered, self._runner, trials)
            shown = next((judgement for judgement in judgements if not judgement.matches), judgements[0])
            # On small numbers, the absolute error that a target allows would look like a large share.
            typical = [found for found in judgements if found.trial.kind != SMALL or found is shown]
            check = replace(
                check,
                functions=(*check.functions, account.function_check(comparison, function, judgements)),
                outputs=(*check.outputs, *(_worst_ordinary(judgements) if shown.matches else shown.outputs)),
                ops=(*check.ops, *account.op_checks(comparison.inner_values(function), typical)),
            )
            baselines.append(self._baseline(function, lowered, shown, judgements))
            fault = fault or self._fault(function, lowered, shown, trials)
            if not fault:
                comparison.require_exercised(judgements)
        check = replace(
            check, max_error=_max_error(check.outputs), method=account.method(check, self._record)
        )
        if fault:
            check = replace(check, outcome="mismatch", reason=fault.evidence[0])
        return check, fault, baselines

    def _baseline(
        self, function: FunctionUnderTest, lowered: str, shown: Judgement, judgements: list[Judgement]
    ) -> Baseline:
        # Other modules are run on each set afresh, without the state of earlier calls.
        fresh = [judgement for judgement in judgements if not judgement.trial.earlier]
        ordered = sorted(fresh, key=lambda judgement: judgement is not shown)
        return Baseline(
            [judgement.trial.inputs for judgement in ordered],
            [judgement.trial.trace.outputs for judgement in ordered],
            lambda at, outputs: self._comparison.judge_outputs(function, lowered, ordered[at], outputs),
            function.within,
        )

    def _judgements(
        self, function: FunctionUnderTest, lowered: str, runner: Runner, trials: list[Trial]
    ) -> list[Judgement]:
        try:
            first, *others = self._comparison.judgements(function, function.within(lowered), runner, trials)
        except NotRun as error:
            reason = f"{str(error).rstrip('.')}."
            if runner is not self._judge:
                reason += f" The module is valid: `check()` runs it on {self._judge.identify()}."
            raise type(error)(reason, error.is_overrun) from None
        # The findings already say that such a module is undefined at the limits of a type.
        has_edge_cases = any(finding.cause == Cause.EDGE_CASE for finding in self._record.findings)
        return [first, *(other for other in others if not (has_edge_cases and other.is_undefined))]

    def _fault(
        self, function: FunctionUnderTest, lowered: str, shown: Judgement, trials: list[Trial]
    ) -> Finding | None:
        if shown.matches:
            return self._comparison.hidden_fault(function, trials)
        self._progress("looking for the op that goes wrong", 3, 4)
        runner, reason = self._runner, describe_difference(shown.outputs)
        if runner is not self._judge:
            [by_judge] = self._judgements(function, lowered, self._judge, [shown.trial])
            if by_judge.matches:
                reason += f" On {self._judge.identify()} it matches, so the fault is that of {self._title}."
            else:
                runner, shown = self._judge, by_judge
        if shown.culprit:
            op, problem = shown.culprit
            opening = f"{reason} Inside," if reason else "The outputs agree, but inside"
            reason = f"{opening} the result of {code(op.name)} at {code(op.origin)} {problem}."
        return self._comparison.finding(function, runner, shown, reason)


def _worst_ordinary(judgements: list[Judgement]) -> list[OutputCheck]:
    """Returns each output's largest error on the ordinary inputs. On large ones it would say little."""
    # Steps mean the same on any inputs.
    has_steps = all(output.counts_steps for output in judgements[0].outputs)
    ordinary = [
        found.outputs for found in judgements if has_steps or found.trial.kind == judgements[0].trial.kind
    ]
    return [max(checks, key=lambda check: check.max_error or 0) for checks in zip(*ordinary, strict=True)]


def _max_error(outputs: tuple[OutputCheck, ...]) -> float | None:
    errors = [output.max_error for output in outputs if output.max_error is not None]
    return max(errors, default=None) if len(errors) == len(outputs) else None
