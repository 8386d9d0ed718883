"""The comparison that suits any two runners: the same inputs must give the same outputs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tfviz.checks.comparing.arrays import NOISE_FACTOR, compare_all, difference, is_informative, last_place
from tfviz.checks.comparing.judging import Judgement
from tfviz.checks.comparing.noise import with_noise
from tfviz.checks.inputs.edge_cases import WHOLE
from tfviz.checks.inputs.given import Feed
from tfviz.checks.inputs.trials import Trace, Trial, Trials
from tfviz.checks.settings import Settings
from tfviz.checks.subjects import FunctionUnderTest, subjects
from tfviz.compilation.artifact import Artifact
from tfviz.ir import Value
from tfviz.record.check import Check, FunctionCheck, OutputCheck
from tfviz.record.model import Cause, Finding, Record
from tfviz.targets.runners.model import Arrays, Invocation, NotRun, Runner, Undefined
from tfviz.wording import code

_LEAST_BYTES_OF_LARGE = 20_000_000
_NOISY_RUNS = 8


class OutputComparison:
    """The parts of a check that depend on the reference. Subclasses also compare the values inside."""

    title = "The source"
    """What messages call the reference, at the start of a sentence."""

    def __init__(self, record: Record, artifact: Artifact, settings: Settings, reference: Runner) -> None:
        self.record, self.artifact, self.settings, self.reference = record, artifact, settings, reference
        self.program = artifact.source.program
        self.judge = artifact.plan.target.runner

    def functions(self, loaded: str) -> list[FunctionUnderTest]:
        """Returns the functions to check, the entry first. `loaded` is the source with its weights."""
        return subjects(self.record, self.program, loaded)

    def given(self, function: FunctionUnderTest) -> Feed:
        """Returns the user's own inputs for `function`. Only the entry function can have any."""
        return {} if function.symbol else self.settings.given

    @property
    def is_large(self) -> bool:
        """Whether the model has so many weights that it gets fewer sets of inputs."""
        return self.program.weight_bytes > _LEAST_BYTES_OF_LARGE

    def trials(self, function: FunctionUnderTest) -> list[Trial]:
        """Chooses the sets of inputs, and runs the reference on each."""
        trials = Trials(function, self.given(function), self.settings.seed, partial(self._trace, function))
        return trials.chosen(self.is_large)

    def _trace(self, function: FunctionUnderTest, feed: Feed) -> Trace:
        try:
            outputs = self.reference.run(function.text, list(feed.values()), self.artifact.folder)
        except NotRun as error:
            # A refusal of the source says nothing about the lowered module, so the subclass is dropped.
            raise NotRun(f"The source does not run. {str(error).rstrip('.')}.", error.is_overrun) from None
        return Trace(
            outputs, irregular=[at for at, array in enumerate(outputs) if not np.isfinite(array).all()]
        )

    def import_fault(self, function: FunctionUnderTest, trial: Trial) -> Finding | None:
        """Returns a finding if the imported module computes something else than the source as it came."""
        return None

    def judgements(
        self, function: FunctionUnderTest, lowered: str, runner: Runner, trials: list[Trial]
    ) -> list[Judgement]:
        """Runs `lowered` on `runner`, and judges its values on each of the trials."""
        try:
            results = self.run(runner, lowered, [trial.inputs for trial in trials], trials[0].trace.outputs)
        except Undefined as error:
            if len(trials) == 1:
                return [Judgement.undefined(trials[0], function, error)]
            return [
                found for trial in trials for found in self.judgements(function, lowered, runner, [trial])
            ]
        return [self._judge(function, trial, actual) for trial, actual in zip(trials, results, strict=True)]

    def run(
        self, runner: Runner, text: str, calls: list[Arrays], like: Sequence[np.ndarray] = ()
    ) -> list[Arrays]:
        """Returns the results of each call. Raises `NotRun` if `runner` gives none."""
        return runner.run_calls(Invocation(text, calls, list(like)), self.artifact.folder)

    def judge_outputs(
        self, function: FunctionUnderTest, lowered: str, earlier: Judgement, actual: Arrays
    ) -> tuple[OutputCheck, ...]:
        """Judges the outputs of another module than `lowered`, on the inputs of `earlier`."""
        return self._judge(function, earlier.trial, actual).outputs

    def _judge(self, function: FunctionUnderTest, trial: Trial, actual: Arrays) -> Judgement:
        expected, tolerance = trial.trace.outputs, self.settings.tolerance
        outputs = list(compare_all(actual, expected, tolerance, function.output_names, holds_last_place=True))
        wrong = [at for at, output in enumerate(outputs) if not output.matches]
        is_comparable = [array.shape for array in actual] == [array.shape for array in expected]
        amplified = []
        if wrong and is_comparable and tolerance is None:
            noisy = self._noisy_outputs(function, trial)
            amplified = [
                at for at in wrong if _is_noise(actual[at], expected[at], [run[at] for run in noisy])
            ]
        for at in amplified:
            outputs[at] = replace(outputs[at], matches=True, problem="", is_amplified=True)
        return Judgement(
            trial, tuple(outputs), {}, amplified=len(amplified) if amplified == wrong else 0, actual=actual
        )

    def _noisy_outputs(self, function: FunctionUnderTest, trial: Trial) -> list[Arrays]:
        """Returns the reference's outputs with noise in the last digits of inputs and inner values."""
        generator = np.random.default_rng(self.settings.seed)
        # Noise would break the ties among whole numbers or the user's own, and so excuse a wrong comparison.
        may_have_ties = trial.kind == WHOLE or self.given(function)
        noisy = with_noise(function.text)
        if may_have_ties and noisy is None:
            return []

        def perturbed(array: np.ndarray) -> np.ndarray:
            if may_have_ties or array.dtype.kind in "biuc":
                return array
            return np.asarray(array + generator.choice((-1, 1), array.shape) * last_place(array), array.dtype)

        calls = [list(map(perturbed, trial.inputs)) for _ in range(_NOISY_RUNS)]
        if noisy:
            calls = [
                [*call, np.asarray(generator.integers(2**30, 2**31, dtype="int32") | 1)] for call in calls
            ]
        try:
            return self.run(self.reference, noisy or function.text, calls)
        except NotRun:
            return []

    def hidden_fault(self, function: FunctionUnderTest, trials: list[Trial]) -> Finding | None:
        """Returns a finding for a fault that no compared value could show, once all of those agree."""
        return None

    def finding(
        self, function: FunctionUnderTest, runner: Runner, judgement: Judgement, reason: str
    ) -> Finding:
        """Returns the finding for a mismatch on `runner`. `reason` says what differs."""
        steps = [step for step in self.record.steps[1:] if step.outcome == "changed"]
        passes = [step for step in steps if step.kind != "tfviz"] or steps or self.record.steps
        first, last = passes[0].name, passes[-1].name
        if runner is not self.judge:
            message = f"{runner.identify()} gives other values than {self.judge.identify()}."
            advice = f"Report it to the makers of {runner.identify()}."
            return Finding(Cause.RUNNER_DEFECT, "", 0, last, message, (reason,), advice)
        culprits = code(last) if len(passes) == 1 else f"the steps from {code(first)} to {code(last)}"
        message = f"After {culprits}, the module gives other values than the source."
        advice = "Correct the pass, or report it with a saved lowering (`--save`)."
        return Finding(Cause.WRONG_VALUES, "", 0, last, message, (reason,), advice)

    def require_exercised(self, judgements: Sequence[Judgement]) -> None:
        """Raises `NotRun` if the inputs could not have revealed a fault."""
        outputs = list(zip(*(judgement.trial.trace.outputs for judgement in judgements), strict=True))
        arrays = [array for output in outputs for array in output]
        if not any(array.size for array in arrays):
            raise NotRun("The model returns no values, so there is nothing to compare.")
        if any(all(array.size and np.isnan(array).all() for array in output) for output in outputs):
            raise NotRun(
                f"{self.title} itself gives an output that is all NaN on these inputs. Pass valid ones."
            )
        inner = [judgement.trial.trace.inner[key] for judgement in judgements for key in judgement.errors]
        if not any(map(is_informative, arrays + inner)):
            raise NotRun(
                f"{self.title} gives nothing but zeros on these inputs, so no fault could show. Pass others."
            )

    def inner_values(self, function: FunctionUnderTest) -> list[Value]:
        """Returns the source's values that the keys of `Trace.inner` and `Judgement.errors` refer to."""
        return []

    def with_coverage(
        self, summary: FunctionCheck, function: FunctionUnderTest, judgements: Sequence[Judgement]
    ) -> FunctionCheck:
        """Returns `summary` with what is known of the parts of `function` that were not exercised."""
        return summary

    def with_rules(self, check: Check) -> Check:
        """Returns `check` with the fields that are particular to this reference."""
        changed = [
            step.name for step in self.artifact.lower(self.record).steps[1:] if step.outcome == "changed"
        ]
        respelling = self.artifact.plan.target.respelling
        # The target's runner respells whatever it is given, so it does that to the source too.
        is_shared = respelling is not None and self.reference is self.judge
        shared = tuple(name for name in changed if is_shared and respelling and name == respelling.name)
        return replace(check, is_unchanged=len(changed) == len(shared), unchecked_steps=shared)


def _is_noise(actual: np.ndarray, expected: np.ndarray, noisy: Arrays) -> bool:
    """Returns whether `actual` is about as close to `expected` as the results for perturbed inputs are."""
    if not noisy or any(array.shape != expected.shape for array in noisy):
        return False
    if expected.dtype.kind in "biu":
        # Rounding can tip a class or a comparison, but only to a value that noise gave too.
        return bool(np.any([actual == array for array in (expected, *noisy)], 0).all())
    noise = np.max([difference(array, expected).errors for array in noisy], 0)
    # A few runs leave some of many elements nearly where they were, by chance.
    noise = np.clip(np.median(noise), noise, NOISE_FACTOR * noise)
    found = difference(actual, expected, holds_last_place=True)
    return bool(np.isfinite(noise).all() and (found.errors <= found.allowed + NOISE_FACTOR * noise).all())
