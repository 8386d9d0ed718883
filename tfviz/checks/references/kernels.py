"""The comparison with TensorFlow's kernels, which run a source op by op and so show the values inside it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tfviz.checks.baseline import describe_difference
from tfviz.checks.blame.search import Blame
from tfviz.checks.comparing import taps
from tfviz.checks.comparing.arrays import compare_all, is_informative
from tfviz.checks.comparing.judging import Judge, Judgement
from tfviz.checks.comparing.rounding import RoundingQuery, find_faults
from tfviz.checks.inputs.given import Feed
from tfviz.checks.inputs.trials import MOST_ROUNDS, Trace, Trial, Trials, sides_of
from tfviz.checks.references.outputs import OutputComparison
from tfviz.checks.subjects import FunctionUnderTest
from tfviz.errors import InputError
from tfviz.ir import Value, parse
from tfviz.record.check import Check, FunctionCheck, OutputCheck, Unexercised
from tfviz.record.model import Cause, Finding
from tfviz.sources.program import OWN_TENSORFLOW
from tfviz.targets.runners.model import Arrays, NotRun, Runner, worker_result


class KernelComparison(OutputComparison):
    title = "TensorFlow"
    _own_tensorflow = ""

    def trials(self, function: FunctionUnderTest) -> list[Trial]:
        given, op_by_op = self.given(function), partial(self._trace_op_by_op, function)
        return Trials(function, given, self.settings.seed, self._trace_whole, op_by_op).chosen(self.is_large)

    def _run_original(self, feed: Feed) -> Arrays | None:
        """Returns the outputs of the source as it came, or None if TensorFlow cannot run that."""
        with suppress(InputError):
            return self.artifact.source.reference(feed, self.settings.seed)
        return None

    def _trace_whole(self, feed: Feed) -> Trace:
        if (outputs := self._run_original(feed)) is None:
            raise NotRun("TensorFlow cannot run the source.")
        return Trace(outputs)

    def _trace_op_by_op(
        self, function: FunctionUnderTest, feed: Feed, first: Trace | None, substitutes: dict[int, float]
    ) -> Trace:
        keys, most_rounds = (list(first.inner), 4 * first.rounds + 1000) if first else (None, MOST_ROUNDS)
        arguments = function.text, list(feed.values()), self.artifact.folder, keys, most_rounds, substitutes
        trace: Trace = worker_result(
            "TensorFlow", "tfviz.checks.worker.tracing:trace", *arguments, returns=Trace
        )
        return trace

    def import_fault(self, function: FunctionUnderTest, trial: Trial) -> Finding | None:
        original, imported = self._run_original(trial.feed), trial.trace.outputs
        # With oneDNN, as in the user's own process, some kernels give an empty result another shape.
        if original is None or not any(array.size for array in (*original, *imported)):
            return None
        self._own_tensorflow = self.program.traced_with.get(OWN_TENSORFLOW, "")
        outputs = compare_all(imported, original, None, function.output_names)
        wrong = [at for at, output in enumerate(outputs) if not output.matches]
        if wrong and [array.shape for array in original] == [array.shape for array in imported]:
            query = RoundingQuery(function.text, trial.inputs, original, holds_last_digits=False)
            wrong = [at for at in find_faults(query, self.artifact.folder).outputs if at in wrong]
        if not wrong:
            return None
        evidence = [
            describe_difference([replace(x, matches=at not in wrong) for at, x in enumerate(outputs)])
        ]
        if self._own_tensorflow:
            engine = self.reference.identify()
            evidence.append(
                f"Your TensorFlow {self._own_tensorflow} ran the source, and {engine} the module."
            )
        return Finding(
            Cause.WRONG_VALUES,
            "",
            0,
            "import",
            "The imported module gives other values than the source, before any pass.",
            tuple(evidence),
            "Report it with the model, or export the model in another format.",
        )

    def with_rules(self, check: Check) -> Check:
        return replace(super().with_rules(check), own_tensorflow=self._own_tensorflow)

    def judgements(
        self, function: FunctionUnderTest, lowered: str, runner: Runner, trials: list[Trial]
    ) -> list[Judgement]:
        # Another runner would take too long to compile a module with so many results.
        lower = self._blame(runner).lower if runner is self.judge else None
        return replace(self._outputs_judge(function, lowered), runner=runner, lower=lower).judgements(trials)

    def judge_outputs(
        self, function: FunctionUnderTest, lowered: str, earlier: Judgement, actual: Arrays
    ) -> tuple[OutputCheck, ...]:
        return self._outputs_judge(function, lowered).judge_outputs(earlier, actual)

    def _outputs_judge(self, function: FunctionUnderTest, lowered: str) -> Judge:
        return Judge(function, lowered, self.judge, self.artifact.folder, self.settings.tolerance, None)

    def hidden_fault(self, function: FunctionUnderTest, trials: list[Trial]) -> Finding | None:
        if self.settings.runner is not self.judge:
            return None
        calls = [trial.inputs for trial in trials if not trial.nan_marks]
        return self._blame(self.judge).in_control_flow(function.text, calls)

    def finding(
        self, function: FunctionUnderTest, runner: Runner, judgement: Judgement, reason: str
    ) -> Finding:
        return self._blame(runner).finding(function.text, judgement, reason)

    def _blame(self, runner: Runner) -> Blame:
        return Blame(self.record, self.artifact.plan, runner, self.artifact.folder, self.settings.tolerance)

    def inner_values(self, function: FunctionUnderTest) -> list[Value]:
        return taps.watched(parse(function.text))

    def with_coverage(
        self, summary: FunctionCheck, function: FunctionUnderTest, judgements: Sequence[Judgement]
    ) -> FunctionCheck:
        values, traces = self.inner_values(function), [judgement.trial.trace for judgement in judgements]
        taken = {side for trace in traces for side in trace.sides}
        sides = sides_of(parse(function.text))
        compared = sorted({key for judgement in judgements for key in judgement.errors})
        idle = (
            values[key].producer
            for key in compared
            if not any(is_informative(trace.inner[key]) for trace in traces)
        )
        return replace(
            summary,
            inner_total=len(values),
            untaken_branches=tuple(
                Unexercised(op.name, op.origin, side[1]) for side, op in sides.items() if side not in taken
            ),
            idle_ops=tuple(
                Unexercised(op.name, op.origin) for op in idle if op and op.name != "tf.ZerosLike"
            ),
        )
