"""What a check records of itself: what ran, on which inputs, and what it did not exercise."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tfviz.checks.comparing.judging import Judgement
from tfviz.checks.inputs.trials import Trial
from tfviz.checks.references import OutputComparison
from tfviz.checks.subjects import FunctionUnderTest
from tfviz.ir import Op, Value
from tfviz.ir.analysis.flow import LOOPS
from tfviz.record.check import Check, FunctionCheck, InputSet, OpCheck, OutputCheck, RunnerUsed, Unexercised
from tfviz.record.model import Record
from tfviz.record.tensor import Tensor
from tfviz.targets.runners.model import Runner
from tfviz.wording import code, counted, listed, some

_MOST_INPUTS_LISTED = 6
_MOST_OPS_LISTED = 3
_WEIGHTS = {"real": " with its real weights", "random": " with seeded random weights"}


def opening(comparison: OutputComparison) -> Check:
    """Returns a match with the fields that hold for all functions."""
    settings, weights = comparison.settings, comparison.program.weights
    check = Check(
        "match",
        reason="",
        runner=_runner_used(settings.runner),
        reference=_runner_used(comparison.reference),
        weights="random" if weights == "missing" else weights,
        seed=settings.seed,
        tolerance=settings.tolerance,
    )
    return comparison.with_rules(check)


def _runner_used(runner: Runner) -> RunnerUsed:
    return RunnerUsed(runner.name, runner.identify(), runner.packages())


def function_check(
    comparison: OutputComparison, function: FunctionUnderTest, judgements: Sequence[Judgement]
) -> FunctionCheck:
    """Returns what was run and compared for one function."""
    summary = FunctionCheck(
        function.symbol,
        given=tuple(comparison.given(function)),
        input_sets=tuple(_input_set(judgement.trial) for judgement in judgements),
        inner_compared=len({key for judgement in judgements for key in judgement.errors}),
        is_amplified=any(judgement.amplified for judgement in judgements),
        nan_outputs=sum(int(np.isnan(array).sum()) for array in judgements[0].trial.trace.outputs),
    )
    return comparison.with_coverage(summary, function, judgements)


def _input_set(trial: Trial) -> InputSet:
    tensors = (Tensor(name, array.shape, array.dtype.name) for name, array in trial.feed.items())
    return InputSet(trial.kind or "ordinary", tuple(tensors))


def op_checks(values: Sequence[Value], judgements: Sequence[Judgement]) -> list[OpCheck]:
    """Returns the largest error of each op that gives one of the compared `values`."""
    is_match = all(judgement.matches for judgement in judgements)
    worst: dict[Op, tuple[float, bool]] = {}
    for key, (error, is_close) in sorted(pair for found in judgements for pair in found.errors.items()):
        if op := values[key].producer:
            earlier, was_close = worst.get(op, (0.0, True))
            worst[op] = max(error, earlier), was_close and (is_close or is_match)
    return [
        OpCheck(op.name, op.origin, float(f"{error:.3g}") if math.isfinite(error) else None, is_close)
        for op, (error, is_close) in worst.items()
    ]


def method(check: Check, record: Record) -> str:
    """Returns the fields of `check`, which ran on the target of `record`, in English."""
    assert check.runner and check.reference
    sentences = [
        f"{check.runner.title} ran the {record.target} module on the CPU, and "
        f"{check.reference.title} ran the source{_WEIGHTS.get(check.weights or '', '')}."
    ]
    if check.own_tensorflow:
        sentences.append(f"Your own TensorFlow {check.own_tensorflow} ran the model on the first inputs too.")
    if check.is_unchanged:
        sentences.append("No pass changed the module, so it was compared only with itself.")
    if check.unchecked_steps:
        sentences.append(
            f"Not checked, since the source needs it to run too: {listed(check.unchecked_steps)}."
        )
    if check.tolerance is not None:
        sentences.append(f"Tolerance: {check.tolerance:g}.")
    if check.counts_steps:
        sentences.append("The errors of quantized values count quantization steps.")
    if check.hybrid_share is not None and check.tolerance is None:
        sentences.append(
            f"A dynamically quantized op may be off by {check.hybrid_share:.0%} of its largest value."
        )
    for function in check.functions:
        if function.symbol:
            sentences.append(f"For @{function.symbol}:")
        sentences += [*_describe_inputs(function, check.seed), *_describe_coverage(function)]
    return " ".join([*_describe_amplified(check), *sentences])


def _describe_amplified(check: Check) -> Iterator[str]:
    """Says which outputs of a quantized model are off by more than a step, and why that is a match."""
    amplified = [output for output in check.outputs if output.is_amplified]
    own = check.functions[0].largest_op_steps
    if not amplified or own is None:
        return
    yield f"These outputs differ from TFLite's: {some(map(_describe_error, amplified), _MOST_INPUTS_LISTED)}."
    nearer = ", or is nearer the exact answer than TFLite" if own > 1 else ""
    yield f"That is rounding: on TFLite's own operands, each op is within its tolerance{nearer}."
    if any(not output.counts_steps or (output.max_error or 0) > own for output in amplified):
        yield f"No op alone is off by more than {counted(round(own), 'step')}, and later ops amplify that."


def _describe_error(output: OutputCheck) -> str:
    share = f" in {output.differing_share * 100:.3g}% of its values" if output.differing_share else ""
    return f"{code(output.name)} by up to {output.spell(output.max_error or 0)}{share}"


def _describe_inputs(function: FunctionCheck, seed: int | None) -> Iterator[str]:
    def spell(inputs: InputSet, are_given: bool) -> str:
        tensors = (str(tensor) for tensor in inputs.tensors if (tensor.name in function.given) == are_given)
        return some(tensors, _MOST_INPUTS_LISTED)

    first = function.input_sets[0]
    if function.given:
        yield f"Your inputs ({spell(first, True)})."
    if drawn := spell(first, False):
        kinds = [
            inputs.kind if spell(inputs, False) == drawn else f"{inputs.kind} ({spell(inputs, False)})"
            for inputs in function.input_sets
        ]
        yield f"{counted(len(kinds), 'set')} of inputs from seed {seed} ({drawn}): {'; '.join(kinds)}."
    else:
        yield "Only your inputs were run." if function.given else "It has no inputs."


def _describe_coverage(function: FunctionCheck) -> Iterator[str]:
    if function.inner_total is None:
        yield "Only the outputs were compared."
    elif function.inner_total:
        yield f"Values compared inside the model: {function.inner_compared:,} of {function.inner_total:,}."
    if function.has_state:
        yield "The model keeps state, so the sets were run as successive calls."
    if function.is_amplified and function.largest_op_steps is None:
        yield "Outputs differ by more than the tolerance, but only by rounding that the model amplifies."
    if function.nan_outputs:
        yield f"The source gave NaN for {counted(function.nan_outputs, 'output value')}."
    if function.untaken_branches:
        yield f"Not exercised: {some(map(_describe_part, function.untaken_branches), _MOST_OPS_LISTED)}."
    if function.idle_ops:
        ops = some(map(_describe_part, function.idle_ops), _MOST_OPS_LISTED)
        yield f"Not exercised, for they gave only zeros or NaN: {ops}."


def _describe_part(part: Unexercised) -> str:
    op = f"{code(part.op)} at {code(part.origin)}" if part.origin else code(part.op)
    if part.branch is None:
        return op
    if part.op in LOOPS:
        return f"the body of {op}"
    if part.op.startswith("tf.If"):
        return f"the {('true', 'false')[part.branch]} branch of {op}"
    return f"branch {part.branch} of {op}"
