"""Chooses the sets of inputs for a `.tflite` model, and runs TFLite's interpreter on them."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from tfviz.checks.inputs.edge_cases import LARGE, WHOLE
from tfviz.checks.inputs.given import Feed
from tfviz.checks.inputs.quantized import level_sets
from tfviz.checks.inputs.trials import Trace, Trial, Trials, sides_of
from tfviz.checks.subjects import FunctionUnderTest
from tfviz.ir import Op, Value, parse
from tfviz.record.quantized import is_hybrid
from tfviz.targets.runners.model import Invocation, NotRun, Runner
from tfviz.wording import code

_FEWEST_CALLS_WITH_STATE = 3


class TfliteTrials:
    """The trials of `entry`, a function of `tfl` ops. A trace's inner values are those in `compared`."""

    def __init__(
        self, function: FunctionUnderTest, entry: Op, compared: list[Value], interpreter: Runner
    ) -> None:
        self._function, self._entry = function, entry
        self._compared, self._interpreter = compared, interpreter

    def chosen(self, given: Feed, seed: int, is_large: bool) -> list[Trial]:
        """Returns the sets that any source gets, and then those for quantized inputs."""
        function = self._function

        def op_by_op(feed: Feed, first: Trace | None, substitutes: dict[int, float]) -> Trace:
            if substitutes:
                raise NotRun("TFLite's interpreter cannot replace a value inside the model.")
            return self._traces([feed])[0]

        trials = Trials(function, given, seed, lambda feed: op_by_op(feed, None, {}), op_by_op).chosen(
            is_large
        )
        if any(map(is_hybrid, self._entry.module.ops)):
            # TFLite's own error grows with such an op's input, even where an activation bounds the result.
            trials = [trial for trial in trials if trial is trials[0] or trial.kind not in (WHOLE, LARGE)]
        arguments = zip(function.inputs, self._entry.arguments, strict=True)
        drawn = {tensor.name: x for tensor, x in arguments if tensor.name not in given}
        sets = list(level_sets(trials[0].feed, drawn, seed))
        if sets and is_large:
            # Inputs at the ends of their range show more than another draw does.
            trials, sets = [trial for trial in trials if trial.kind != "drawn again"], sets[-1:]
        for feed, kind in sets:
            with suppress(NotRun):
                trials.append(Trial(feed, kind, self._traces([feed])[0]))
        return trials

    def in_sequence(self, trials: list[Trial]) -> list[Trial]:
        """Returns the trials as successive calls. Too few are repeated."""
        trials = trials * -(-_FEWEST_CALLS_WITH_STATE // len(trials))
        calls: list[Trial] = []
        for trial, trace in zip(trials, self._traces([trial.feed for trial in trials]), strict=True):
            calls.append(replace(trial, trace=trace, earlier=tuple(calls)))
        return calls

    def _traces(self, feeds: list[Feed]) -> list[Trace]:
        """Calls a new interpreter on each of `feeds` in turn."""
        view, ends = parse(self._function.text), len(self._entry.terminator.operands)
        sides = sides_of(view)
        own = {op.origin: op for op in self._entry.terminator.block.ops if op.name == "tf.If"}
        conditions = {op: own[op.origin].operands[0] for op in sides.values() if op.origin in own}
        limited = {op: x for op in self._entry.terminator.block.ops if (x := _limited_operand(op))}
        wanted = (*self._compared, *conditions.values(), *limited.values())
        inner = {x: x.producer.origins[x.position] for x in wanted if x.producer and x.producer.origins}
        calls = [list(feed.values()) for feed in feeds]
        all_results = self._interpreter.run_calls(Invocation("", calls, inner_names=list(inner.values())))
        # The interpreter shows nothing inside a subgraph, so no input is sought for what is there.
        unseen = [
            side for side, op in sides.items() if conditions.get(op) not in (*inner, *self._entry.arguments)
        ]
        traces = []
        for inputs, results in zip(calls, all_results, strict=True):
            values = dict(zip((*self._entry.arguments, *inner), (*inputs, *results[ends:]), strict=True))
            for op in (op for op, operand in limited.items() if operand in values):
                _require_defined(op, values[limited[op]])
            taken = [(op.index, int(not values[x].all())) for op, x in conditions.items() if x in values]
            # An infinity inside is ordinary for TFLite, whose arithmetic makes it the largest float again.
            irregular = [
                at for at, x in enumerate(results) if (np.isnan(x) | np.isinf(x) & (at < ends)).any()
            ]
            compared = dict(enumerate(values[value] for value in self._compared))
            traces.append(Trace(results[:ends], compared, unseen + taken, irregular))
        return traces


def _limited_operand(op: Op) -> Value | None:
    """Returns the operand for some of whose values TFLite defines no result, and raises no error either."""
    if op.name == "tfl.slice" and not op.operands[1].is_constant:
        return op.operands[1]
    is_narrowing = op.name == "tfl.quantize" or (op.name == "tfl.cast" and op.results[0].element == "i8")
    return op.operands[0] if is_narrowing and op.operands[0].is_float else None


def _require_defined(op: Op, values: np.ndarray) -> None:
    """Raises `NotRun` if the `values` of the op's `_limited_operand` are outside its limits."""
    whole, part = op.operands[0].sizes, op.results[0].sizes
    if op.name == "tfl.cast":
        is_outside = not ((values > -129) & (values < 128)).all()
    elif levels := op.results[0].quantization if op.name == "tfl.quantize" else None:
        # The kernel saturates only after a cast to 32 bits. NaN is outside too.
        is_outside = not (np.abs(values.astype(float)) < min(levels.scales) * 2**31).all()
    else:
        is_outside = bool((values < 0).any() or (whole and part and (values + part > whole).any()))
    if is_outside:
        raise NotRun(
            f"On these inputs, an operand of {code(op.name)} at {code(op.origin)} is out of range, and "
            "TFLite defines no result. Pass others."
        )
