"""The comparison with TFLite's interpreter, which counts errors in quantization steps.

One step of rounding in an early op can grow to many at the outputs. So the module runs twice: whole, and with
each op fed by TFLite's own values, where an error is that op's alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tfviz.checks.blame.search import runnable_text
from tfviz.checks.comparing.arrays import compare_all
from tfviz.checks.comparing.judging import Judgement
from tfviz.checks.comparing.steps import SHARE_OF_HYBRID, StepRules
from tfviz.checks.inputs.quantized import domain_of
from tfviz.checks.inputs.tflite import TfliteTrials
from tfviz.checks.inputs.trials import Trial, sides_of
from tfviz.checks.references.outputs import OutputComparison
from tfviz.checks.subjects import FunctionUnderTest, subjects
from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.constants import blobs
from tfviz.ir.dialects.variables import with_state_as_values
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.record.check import Check, FunctionCheck, OutputCheck, Unexercised
from tfviz.record.model import Cause, Finding
from tfviz.record.quantized import LSTM, LSTM_STATES, is_hybrid, is_recurrent, tosa_values
from tfviz.repairs.analysis.tflite import view_of
from tfviz.targets.formats.tflite_converter import PACKAGE
from tfviz.targets.runners.model import Arrays, NotRun, Runner, Undefined, entry_of
from tfviz.wording import code, some

_LEAST_BYTES_OF_LARGE = 1_000_000


class TfliteComparison(OutputComparison):
    title = "TFLite"

    @cached_property
    def _entry(self) -> Op:
        return entry_of(parse(self.program.ir))

    @cached_property
    def _ops(self) -> list[Op]:
        return [op for op in self._entry.terminator.block.ops if op.origin and not op.is_constant]

    @cached_property
    def _lowered(self) -> str:
        return runnable_text(self.artifact.lower(self.record))

    @cached_property
    def _counterparts(self) -> dict[Value, Value]:
        """The TOSA value for each `tfl` value that has one."""
        return self._readable_values(parse(self._lowered))

    def _readable_values(self, lowered: Module) -> dict[Value, Value]:
        """Returns the TOSA values of `lowered`, without the states that TFLite's LSTM overwrites in place."""
        states = {x for op in self._ops if op.name == LSTM for x in op.operands[LSTM_STATES]}
        return {x: own for x, own in tosa_values(self._entry.module, lowered).items() if x not in states}

    @cached_property
    def _has_state(self) -> bool:
        """Whether a call depends on earlier ones, and the lowered module's state can be carried over."""
        keeps_state = any(op.name == "tfl.assign_variable" or is_recurrent(op) for op in self._entry.walk())
        return keeps_state and with_state_as_values(parse(self._lowered)) is not None

    @property
    def is_large(self) -> bool:
        # The reference model takes seconds for what TFLite does in milliseconds.
        return self.program.weight_bytes > _LEAST_BYTES_OF_LARGE

    def functions(self, loaded: str) -> list[FunctionUnderTest]:
        """Returns the entry function with `tf` ops, since the choice of inputs knows those."""
        arguments = zip(self.program.inputs, self._entry.arguments, strict=True)
        domains = {tensor.name: domain for tensor, x in arguments if (domain := domain_of(x))}
        function = subjects(self.record, self.program, view_of(self._entry.module).module.text)[0]
        return [replace(function, domains=domains)]

    def inner_values(self, function: FunctionUnderTest) -> list[Value]:
        return list(self._counterparts)

    def trials(self, function: FunctionUnderTest) -> list[Trial]:
        trials = TfliteTrials(function, self._entry, list(self._counterparts), self.reference)
        chosen = trials.chosen(self.settings.given, self.settings.seed, self.is_large)
        return trials.in_sequence(chosen) if self._has_state else chosen

    def judgements(
        self, function: FunctionUnderTest, lowered: str, runner: Runner, trials: list[Trial]
    ) -> list[Judgement]:
        made = [*trials[0].earlier, *trials]
        calls = [trial.inputs for trial in made]
        with_operands = [[*trial.inputs, *map(_signed, trial.trace.inner.values())] for trial in made]
        try:
            whole = self._run_in_turn(self.judge, lowered, calls)[-len(trials) :]
            op_by_op = self._run_in_turn(self.judge, self._op_by_op(lowered), with_operands)[-len(trials) :]
        except Undefined as error:
            if len(trials) == 1:
                return [Judgement.undefined(trials[0], function, error)]
            return [self.judgements(function, lowered, runner, [trial])[0] for trial in trials]
        judgements = [self._judge_ops(function, *run) for run in zip(trials, whole, op_by_op, strict=True)]
        if runner is self.judge or not all(judgement.matches for judgement in judgements):
            return judgements
        # The judge's outputs are right, and another runner of the same module must round as the judge does.
        compared, results = [], self._run_in_turn(runner, lowered, calls)[-len(trials) :]
        for judgement, actual in zip(judgements, results, strict=True):
            outputs = self._compare_outputs(function, actual, judgement.actual)
            is_right = all(output.matches for output in outputs)
            compared.append(judgement if is_right else replace(judgement, outputs=outputs, amplified=0))
        return compared

    def _run_in_turn(self, runner: Runner, text: str, calls: list[Arrays]) -> list[Arrays]:
        """Runs the calls in turn, and passes the state along, since a runner starts each call afresh."""
        stateless = with_state_as_values(parse(text)) if self._has_state else None
        if stateless is None:
            return self.run(runner, text, calls)
        state, results = [np.asarray(blobs.values_of(x, self.artifact.folder)) for x in stateless[1]], []
        for inputs in calls:
            [found] = self.run(runner, stateless[0], [[*inputs, *state]])
            results.append(found[: len(found) - len(state)])
            state = found[len(results[-1]) :]
        # The first call can run the module as it is written, with its own variables.
        is_written = text == self._lowered and runner is self.judge
        return [*self.run(runner, text, calls[:1]), *results[1:]] if is_written else results

    def judge_outputs(
        self, function: FunctionUnderTest, lowered: str, earlier: Judgement, actual: Arrays
    ) -> tuple[OutputCheck, ...]:
        if earlier.matches and earlier.amplified:
            # The run op by op showed that the earlier outputs differ from TFLite's by rounding alone.
            outputs = self._compare_outputs(function, actual, earlier.actual)
            if all(output.matches for output in outputs):
                return outputs
        return self._compare_outputs(function, actual, earlier.trial.trace.outputs)

    def _op_by_op(self, lowered: str) -> str:
        """Returns `lowered` with each known value as a further result, and as an argument for its users."""
        entry = entry_of(parse(lowered))
        values = list(self._readable_values(entry.module).values())
        rewriter = Rewriter(entry.module)
        end = rewriter.before(entry.terminator)
        copies = [end.add("tosa.identity", [value], [value.type])[0] for value in values]
        for value in values:
            rewriter.replace_uses(value, rewriter.add_argument(entry, value.type))
        rewriter.add_results(entry, copies)
        return rewriter.text()

    def _judge_ops(
        self, function: FunctionUnderTest, trial: Trial, whole: Arrays, op_by_op: Arrays
    ) -> Judgement:
        expected, ends = trial.trace, self._entry.terminator.operands
        given = (*self._entry.arguments, *self._counterparts), (*trial.inputs, *expected.inner.values())
        rules = StepRules(self.settings.tolerance, self._counterparts, dict(zip(*given, strict=True)))
        errors, checks = {}, []
        for key, value in enumerate(self._counterparts):
            actual = op_by_op[len(ends) + key]
            # Inside the module, the converter holds `uint8` less 128.
            actual = actual.astype(np.int16) + 128 if expected.inner[key].dtype == np.uint8 else actual
            check, error = rules.compare("", value, actual, expected.inner[key])
            errors[key] = error, check.matches
            checks.append((value, check))
        checks += zip(
            ends, self._compare_outputs(function, op_by_op[: len(ends)], expected.outputs, rules), strict=True
        )
        wrong = [(value, check.problem) for value, check in checks if check.problem]
        culprit = next(
            (_culprit(rules.behind(value), problem) for value, problem in wrong if value.producer), None
        )
        outputs = self._compare_outputs(function, whole, expected.outputs)
        # A tolerance of the user's own is meant for the outputs too.
        if not wrong and self.settings.tolerance is None:
            outputs = tuple(map(_excused, outputs, whole, expected.outputs))
        actual_outputs = [
            array.astype(like.dtype) if like.dtype.kind == "u" else array
            for array, like in zip(whole, expected.outputs, strict=False)
        ]
        return Judgement(
            *(trial, outputs, errors, culprit),
            amplified=sum(output.is_amplified for output in outputs),
            actual=actual_outputs,
            op_steps=max((check.max_error or 0.0 for _, check in checks if check.counts_steps), default=None),
        )

    def _compare_outputs(
        self, function: FunctionUnderTest, actual: Arrays, expected: Arrays, rules: StepRules | None = None
    ) -> tuple[OutputCheck, ...]:
        if len(actual) != len(expected):
            return compare_all(actual, expected, names=function.output_names)
        rules = rules or StepRules(self.settings.tolerance, self._counterparts)
        outputs = zip(function.output_names, self._entry.terminator.operands, actual, expected, strict=True)
        return tuple(rules.compare(*output)[0] for output in outputs)

    def finding(
        self, function: FunctionUnderTest, runner: Runner, judgement: Judgement, reason: str
    ) -> Finding:
        if runner is not self.judge:
            return super().finding(function, runner, judgement, reason)
        op = judgement.culprit[0] if judgement.culprit else None
        if judgement.is_undefined:
            # The reference model names no op, but a known miscompile says which it may be.
            known = [found.origins[:1] for found in self.record.findings if found.cause == Cause.WRONG_VALUES]
            op = next((op for op in self._ops if (op.origin,) in known), None)
        step, subject = self._lowering_step(op), code(op.name) if op else "the model"
        return Finding(
            Cause.WRONG_VALUES,
            op.name if op else "",
            int(op is not None),
            step,
            f"{code(step)} lowers {subject} with no error, to other values than TFLite's.",
            (reason,),
            f"Write this op in another form, or report it to {'Arm' if step == PACKAGE else 'tfviz'} with "
            "the file. To accept the difference, check again with a `tolerance`: a number of steps for "
            "quantized values, and a share for floats.",
            {op.name: 1} if op else {},
            (op.origin,) if op else (),
        )

    def _lowering_step(self, op: Op | None) -> str:
        """Returns the name of the repair that replaced `op`, or else the converter's."""
        for step in self.record.steps[1:]:
            kept = (other for other in parse(step.ir).ops if op and other.origin == op.origin)
            if step.kind == "pass" or (op and not any(other.name == op.name for other in kept)):
                return step.name
        return self.record.steps[-1].name

    def require_exercised(self, judgements: Sequence[Judgement]) -> None:
        traces = [judgement.trial.trace for judgement in judgements]
        arrays = (array for trace in traces for array in (*trace.outputs, *trace.inner.values()))
        numbers = [array[~np.isnan(array)] for array in arrays]
        ends = {end.item() for array in numbers if array.size for end in (array.min(), array.max())}
        # A lone level may be the zero point, but a float other than 0 had to be computed.
        if len(ends) < 2 and not any(type(end) is float and end for end in ends):
            raise NotRun(
                "TFLite gives one value throughout on these inputs, so no fault could show. Pass others."
            )

    def with_coverage(
        self, summary: FunctionCheck, function: FunctionUnderTest, judgements: Sequence[Judgement]
    ) -> FunctionCheck:
        taken = {side for judgement in judgements for side in judgement.trial.trace.sides}
        untaken = [(op, side) for side, op in sides_of(parse(function.text)).items() if side not in taken]
        steps = [judgement.op_steps for judgement in judgements if judgement.op_steps is not None]
        return replace(
            summary,
            inner_total=len(self._ops),
            untaken_branches=tuple(Unexercised(op.name, op.origin, side[1]) for op, side in untaken) or None,
            has_state=self._has_state,
            largest_op_steps=max(steps, default=None),
        )

    def with_rules(self, check: Check) -> Check:
        return replace(
            check,
            counts_steps=any(x.quantization for op in self._ops for x in op.results),
            hybrid_share=SHARE_OF_HYBRID if any(map(is_hybrid, self._entry.module.ops)) else None,
        )


def _culprit(ops: list[Op], problem: str) -> tuple[Op, str]:
    """Returns the op to blame for a wrong value, and how it is wrong. `ops` computed it, the last first."""
    others = [op for op in ops[1:] if not op.is_constant and op.origin]
    if not others:
        return ops[0], f"{problem}, on TFLite's own operands"
    return ops[
        0
    ], f"{problem}. The fault may be that of an op before it: {some(code(op.name) for op in others)}"


def _excused(output: OutputCheck, actual: np.ndarray, expected: np.ndarray) -> OutputCheck:
    """Returns `output` as a match by amplified rounding. No rounding makes a number infinite or NaN."""
    if (
        output.matches
        or actual.shape != expected.shape
        or (np.isfinite(expected) > np.isfinite(actual)).any()
    ):
        return output
    share = float(np.mean(actual.astype(expected.dtype) != expected))
    return replace(output, matches=True, problem="", is_amplified=True, differing_share=share)


def _signed(array: np.ndarray) -> np.ndarray:
    """Returns `array` as the converter holds it, which shifts `uint8` values into `int8`."""
    return (array.astype(np.int16) - 128).astype(np.int8) if array.dtype == np.uint8 else array
