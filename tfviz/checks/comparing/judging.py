"""Runs one lowered function on its trials, and finds what differs from TensorFlow by more than rounding."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tfviz.checks.comparing import taps
from tfviz.checks.comparing.arrays import compare, compare_all, difference
from tfviz.checks.comparing.rounding import RoundingQuery, find_faults
from tfviz.checks.comparing.taps import Inner
from tfviz.checks.inputs.edge_cases import SMALL
from tfviz.checks.inputs.trials import Trial
from tfviz.checks.subjects import FunctionUnderTest
from tfviz.ir import Op, parse
from tfviz.record.check import OutputCheck
from tfviz.targets.runners.model import Arrays, Invocation, NotRun, Refused, Runner, Undefined

# Once an output is off, an op has to be this much closer to be cleared of it.
_STRICTNESS = 5


@dataclass(frozen=True)
class Judgement:
    """The result of one trial."""

    trial: Trial
    outputs: tuple[OutputCheck, ...]
    errors: dict[int, tuple[float, bool]]
    """For each inner value, its relative error, and whether that is within the tolerance."""
    culprit: tuple[Op, str] | None = None
    """The first op whose result is wrong for the operands that it got, and how."""
    cleared: frozenset[Op] = frozenset()
    """The ops whose results are right for their operands."""
    amplified: int = 0
    """How many outputs differ by rounding alone."""
    actual: Arrays = field(default_factory=list)
    """The lowered module's outputs."""
    is_undefined: bool = False
    is_rounding: bool = False
    """Whether rounding explains all that differs. It is a mismatch only by the user's own tolerance."""
    op_steps: float | None = None
    """The most steps by which a quantized op is off on the reference's own operands."""

    @staticmethod
    def undefined(trial: Trial, function: FunctionUnderTest, error: Undefined) -> "Judgement":
        """Returns the mismatch of a module whose specification defines no result for the inputs."""
        output = OutputCheck(function.output_names[0], False, None, 0.0, f"is undefined: {error}")
        return Judgement(trial, (output,), {}, is_undefined=True)

    @property
    def matches(self) -> bool:
        return self.culprit is None and all(output.matches for output in self.outputs)


@dataclass(frozen=True)
class Judge:
    """Compares a lowered function with TensorFlow's kernels, at its outputs and inside."""

    function: FunctionUnderTest
    lowered: str
    runner: Runner
    folder: Path
    tolerance: float | None
    lower: Callable[[str], str] | None
    """Takes another module through the same steps. Without it, only the outputs are compared."""

    def judgements(self, trials: list[Trial]) -> list[Judgement]:
        known = trials[0].trace.inner if self.lower else {}
        found = taps.counterparts(parse(self.function.text), parse(self.lowered), known)
        try:
            results = self._run(taps.with_results(self.lowered, found.values()), trials, list(found))
        except Refused:
            # Only a refusal of the module as it is written says anything about it.
            if not found:
                raise
            return replace(self, lower=None).judgements(trials)
        except Undefined as error:
            if len(trials) > 1:
                return [judgement for trial in trials for judgement in self.judgements([trial])]
            if trials[0].nan_marks:
                return []
            return [Judgement.undefined(trials[0], self.function, error)]
        # In the llvm dialect no tensor is left to find.
        is_opaque = not any(x.tensor for x in parse(self.lowered).entry.arguments)  # type: ignore[union-attr]
        exposed = self._exposed(known, trials) if is_opaque else [{} for _ in trials]
        return [
            self._judge(trial, outputs, inner | more)
            for trial, (outputs, inner), more in zip(trials, results, exposed, strict=True)
        ]

    def judge_outputs(self, earlier: Judgement, actual: Arrays) -> tuple[OutputCheck, ...]:
        """Judges another module's outputs on the inputs of `earlier`, with no values from inside it."""
        actual, _ = _without_free_elements(earlier.trial, actual, {})
        if earlier.matches and earlier.amplified:
            # The values inside showed that these outputs differ from the reference's by rounding alone.
            outputs = compare_all(actual, earlier.actual, self.tolerance, self.function.output_names, True)
            if all(output.matches for output in outputs):
                return outputs
        return self._judge(earlier.trial, actual, {}).outputs

    def _run(
        self, text: str, trials: list[Trial], keys: list[int], first: int | None = None
    ) -> list[tuple[Arrays, Inner]]:
        """Returns each trial's outputs and the values of `keys`: the last results, or those from `first`."""
        like = list(trials[0].trace.outputs)
        at = len(like) if first is None else first
        like[at:at] = [trials[0].trace.inner[key] for key in keys]
        results = self.runner.run_calls(
            Invocation(text, [trial.inputs for trial in trials], like), self.folder
        )
        at = len(results[0]) - len(keys) if first is None else first
        return [
            _without_free_elements(
                trial,
                each[:at] + each[at + len(keys) :],
                taps.in_shapes_of(dict(zip(keys, each[at:], strict=False)), trial.trace.inner),
            )
            for trial, each in zip(trials, results, strict=True)
        ]

    def _exposed(self, wanted: Iterable[int], trials: list[Trial]) -> list[Inner]:
        """Returns the `wanted` values for each trial, from a lowering of the source that returns them too."""
        module = parse(self.function.text)
        values = taps.watched(module)
        keys = [key for key in wanted if (op := values[key].producer) and op.function is module.entry]
        if not keys or self.lower is None or module.entry is None:
            return [{} for _ in trials]
        try:
            text = self.lower(taps.with_results(module.text, (values[key].outer for key in keys)))
            return [
                inner for _, inner in self._run(text, trials, keys, len(module.entry.terminator.operands))
            ]
        except NotRun:
            return [{} for _ in trials]

    def _judge(self, trial: Trial, actual: Arrays, inner: Inner) -> Judgement:
        expected, values = trial.trace, taps.watched(parse(self.function.text))
        outputs = compare_all(actual, expected.outputs, self.tolerance, self.function.output_names, True)
        errors = {}
        for key, array in inner.items():
            found = difference(array, expected.inner[key], self.tolerance, holds_last_place=True)
            errors[key] = found.relative, not found.is_wrong.any()
        is_off = not all(output.matches for output in outputs)
        is_comparable = [array.shape for array in actual] == [array.shape for array in expected.outputs]
        if not is_comparable or (not is_off and all(is_close for _, is_close in errors.values())):
            return Judgement(trial, outputs, errors, actual=actual)
        inputs, culprit = trial.inputs, None
        while True:
            query = RoundingQuery(
                self.function.text, inputs, actual, inner, self.tolerance, _STRICTNESS if is_off else 1
            )
            faults = find_faults(replace(query, has_doubles=_has_doubles(self.lowered)), self.folder)
            if self.runner.clamps_infinities and not is_off:
                # Masks often overflow. Each value that is finite in TensorFlow is still compared.
                own = {
                    k: v
                    for k, v in faults.inner.items()
                    if not _matches_where_finite(inner[k], expected.inner[k])
                }
                faults = replace(faults, inner=own)
            # Only a value that is the same once the source itself returns it is surely that op's.
            [exposed] = self._exposed(faults.inner, [trial])
            sure = [key for key, array in exposed.items() if compare("", inner[key], array).matches]
            if sure and (op := values[sure[0]].producer):
                culprit = op, faults.inner[sure[0]]
            if sure or not faults.inner:
                break
            inner = {key: array for key, array in inner.items() if key not in faults.inner}
        # A tolerance of the user's own is meant for the outputs as they are, at their usual size.
        is_excused = culprit is None and (self.tolerance is None or trial.kind == SMALL)
        amplified = [
            at
            for at, output in enumerate(outputs)
            if is_excused and not output.matches and at not in faults.outputs
        ]
        return Judgement(
            trial,
            tuple(
                replace(output, matches=True, problem="", is_amplified=True) if at in amplified else output
                for at, output in enumerate(outputs)
            ),
            {key: errors[key] for key in inner},
            culprit,
            frozenset(filter(None, (values[key].producer for key in inner if key not in faults.inner))),
            len(amplified),
            actual,
            is_rounding=self.tolerance is not None and is_off and self._is_rounding(trial, actual, inner),
        )

    def _is_rounding(self, trial: Trial, actual: Arrays, inner: Inner) -> bool:
        return replace(self, tolerance=None)._judge(trial, actual, inner).matches


def _matches_where_finite(actual: np.ndarray, expected: np.ndarray) -> bool:
    """Returns whether `expected` has infinities or NaN, and the arrays agree everywhere else."""
    if expected.dtype.kind != "f" or (is_finite := np.isfinite(expected)).all():
        return False
    return compare("", np.where(is_finite, actual, expected), expected).matches


def _has_doubles(text: str) -> bool:
    """Returns whether an op of the module takes or gives 64-bit floats, as tensors or as scalars."""
    values = (value for op in parse(text).ops for value in (*op.operands, *op.results))
    return any((value.element if value.tensor else value.type) in ("f64", "complex<f64>") for value in values)


def _without_free_elements(trial: Trial, outputs: Arrays, inner: Inner) -> tuple[Arrays, Inner]:
    """Return the lowered module's values, with TensorFlow's own wherever the two need not agree."""
    expected, marks = trial.trace, trial.nan_marks
    for key, actual in inner.items():
        # A narrowed value that ends as an index, or in a cast to fewer bits, needs only its low 32 bits.
        if (actual.dtype, expected.inner[key].dtype) == (np.int32, np.int64):
            inner[key] = _where(actual == expected.inner[key].astype(np.int32), expected.inner[key], actual)
    if marks is None or len(outputs) != len(marks.outputs):
        return outputs, inner
    return (
        list(map(_where, marks.outputs, expected.outputs, outputs)),
        {key: _where(marks.inner[key], expected.inner[key], actual) for key, actual in inner.items()},
    )


def _where(marks: np.ndarray, expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
    if actual.shape != expected.shape:
        return actual
    return np.where(marks, expected.astype(actual.dtype) if expected.dtype.kind == "f" else expected, actual)
