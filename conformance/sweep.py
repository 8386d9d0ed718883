"""Takes cases through a target's passes, with and without repairs, and runs what comes out."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from conformance import arithmetic, images, layout
from conformance.cases import EDGE_KINDS, KINDS, Case
from conformance.stablehlo.cases import ModuleCase
from tfviz import scratch
from tfviz.checks import TENSORFLOW, compare_all
from tfviz.compilation.driver import Compilation
from tfviz.compilation.plan import Plan
from tfviz.engine.compiler import Compiler
from tfviz.ir import parse
from tfviz.ir.parsing.syntax import without_locations
from tfviz.pipelines import Pass
from tfviz.probing.specs import OpSpec
from tfviz.repairs.catalogue import defects
from tfviz.repairs.definition import CANONICALIZER, Defect
from tfviz.sources import open_source
from tfviz.targets import TARGETS, Target
from tfviz.targets.legalizers import RAISER, RAISING_PASSES, after_raising, first_legalizing
from tfviz.targets.runners.model import Arrays, Invocation, NotRun, Results, Undefined
from tfviz.targets.runners.xla import XLA

State = Literal["right", "approximate", "wrong", "undefined", "invalid", "not lowered", "not run"]

_FAMILIES = (
    *(arithmetic.unary, arithmetic.binary, arithmetic.logic, arithmetic.casts),
    *(arithmetic.reductions, arithmetic.products),
    *(layout.shapes, layout.views, layout.joins, layout.slices, layout.lookups, layout.blocks),
    *(images.convolutions, images.fused_biases, images.transposed_convolutions),
    *(images.pools, images.normalizations, images.resizes),
)
_MODULES_PER_COMPILATION = 40


@dataclass(frozen=True)
class FunctionUnderTest:
    case: Case | ModuleCase
    text: str
    expected: list[Arrays]


@dataclass(frozen=True)
class Outcome:
    state: State
    detail: str = ""


def all_cases() -> list[Case]:
    examples = [case for defect in defects() for case in examples_of(defect)]
    return [*(case for family in _FAMILIES for case in family()), *examples]


def examples_of(defect: Defect) -> list[Case]:
    kinds = EDGE_KINDS if defect.is_edge_case else KINDS
    specs = (example for example in defect.examples if isinstance(example, OpSpec))
    return [Case.of(spec, defect.ops[0].removeprefix("tf."), kinds) for spec in specs]


def subjects(cases: list[Case]) -> list[FunctionUnderTest]:
    """Each case with TensorFlow's results, which also give the module its result types."""
    found = []
    for case, results in zip(
        cases,
        TENSORFLOW.run_each([Invocation(case.text(), case.calls()) for case in cases], None),
        strict=True,
    ):
        if isinstance(results, NotRun):
            raise ValueError(f"{case} is not a valid case: {results}")
        found.append(FunctionUnderTest(case, case.text(results[0]), results))
    return found


def module_subjects(cases: list[ModuleCase]) -> list[FunctionUnderTest]:
    """Each case as it is imported, with XLA's results."""
    texts = [open_source(case.module()).program.ir for case in cases]
    invocations = [Invocation(text, case.calls()) for case, text in zip(cases, texts, strict=True)]
    found = []
    for case, text, results in zip(cases, texts, XLA.run_each(invocations, None), strict=True):
        if isinstance(results, NotRun):
            raise ValueError(f"{case} is not a valid case: {results}")
        found.append(FunctionUnderTest(case, text, results))
    return found


def known_forms(subject: FunctionUnderTest, target: str, is_repaired: bool = False) -> list[str]:
    """The miscompiles that are detected, of those that the case's values can show."""
    passes, has_edges = _passes(TARGETS[target], subject.text), subject.case.kinds == EDGE_KINDS
    entering = Compiler().attempt(subject.text, passes[: first_legalizing(passes)])
    if is_repaired:
        entering = Compilation(subject.text, Plan(TARGETS[target], passes, ()), Compiler()).at_once().repaired
    raised = Compiler().attempt(subject.text, passes[: after_raising(passes)])
    known = [
        defect
        for defect in defects()
        if defect.concerns(TARGETS[target]) and defect.is_edge_case <= has_edges
    ]
    seen = (
        (defect, {RAISER: subject.text, CANONICALIZER: raised}.get(defect.owner, entering))
        for defect in known
    )
    return [
        defect.name for defect, text in seen if isinstance(text, str) and any(map(defect, parse(text).ops))
    ]


def _passes(target: Target, text: str) -> tuple[Pass, ...]:
    return *target.raising_for(parse(text)), *target.passes


def _bare(text: str) -> str:
    return without_locations(parse(text).ops[0].source)


def raised_outcomes(subjects: list[FunctionUnderTest]) -> list[Outcome]:
    """Runs each case on TensorFlow's kernels after only the raising passes, so no later fault hides one."""
    results = {subject.case: _raised(subject.text) for subject in subjects}
    raised = [(subject, text) for subject in subjects if isinstance(text := results[subject.case], str)]
    runs = TENSORFLOW.run_each([Invocation(text, subject.case.calls()) for subject, text in raised], None)
    judged = {
        subject.case: _judge(subject, run, None) for (subject, _), run in zip(raised, runs, strict=True)
    }
    return [result if isinstance(result, Outcome) else judged[case] for case, result in results.items()]


def _raised(text: str) -> str | Outcome:
    result = Compiler().attempt(text, RAISING_PASSES)
    if not isinstance(result, str):
        return Outcome("invalid", result.diagnostic.splitlines()[0])
    left = sorted({op.name for op in parse(result).ops if op.dialect == "stablehlo" and not op.is_structure})
    return Outcome("not lowered", " ".join(left)) if left else result


class Sweep:
    """Remembers its outcomes, since repairs leave most modules as they are."""

    def __init__(self, target: str, tolerance: float | None = None) -> None:
        self._target = TARGETS[target]
        self._tolerance = tolerance
        # TFLite's interpreter runs a file, which its converter keeps only in a folder.
        self._files = scratch.folder() if self._target.stands_for_file else None
        self._folder = self._files and Path(self._files.name)
        self._outcomes: dict[tuple[Case | ModuleCase, str], Outcome] = {}

    def outcomes(self, subjects: Iterable[FunctionUnderTest], repair: bool) -> list[Outcome]:
        lowered = [(subject, self._lower(subject.text, repair)) for subject in subjects]
        new = [
            (each, text)
            for each, text in lowered
            if isinstance(text, str) and (each.case, text) not in self._outcomes
        ]
        for start in range(0, len(new), _MODULES_PER_COMPILATION):
            batch = new[start : start + _MODULES_PER_COMPILATION]
            results = self._target.runner.run_each(
                [Invocation(text, subject.case.calls(), subject.expected[0]) for subject, text in batch],
                self._folder,
            )
            for (subject, text), actual in zip(batch, results, strict=True):
                self._outcomes[subject.case, text] = _judge(
                    subject, actual, self._tolerance, self._target.stands_for_file
                )
        return [self._outcomes[each.case, text] if isinstance(text, str) else text for each, text in lowered]

    def _lower(self, text: str, repair: bool) -> str | Outcome:
        lowered = Compilation(
            text,
            Plan(self._target, _passes(self._target, text), () if repair else None),
            Compiler(self._folder),
        ).at_once()
        if reasons := [step.diagnostic for step in lowered.steps if step.diagnostic]:
            return Outcome("not lowered", reasons[0].splitlines()[0])
        result, notes = lowered.steps[-1].ir, list(map(str, lowered.declined))
        if left := sorted({op.name for op in parse(result).ops if self._target.why_illegal(op)}):
            return Outcome("not lowered", " ".join([*left, *notes]))
        if refused := lowered.validation and lowered.validation.rejections:
            name = parse(result).ops[refused[0].op].name
            return Outcome("invalid", " ".join([f"{name}: {refused[0].reason}.", *notes]))
        return _bare(result)


def _judge(
    subject: FunctionUnderTest, results: Results, tolerance: float | None, clamps: bool = False
) -> Outcome:
    if isinstance(results, NotRun):
        return Outcome("undefined" if isinstance(results, Undefined) else "not run", str(results))
    outcome = Outcome("right")
    for kind, actual, expected in zip(subject.case.kinds, results, subject.expected, strict=True):
        if clamps and not all(output.matches for output in compare_all(actual, expected, tolerance)):
            actual = list(map(_unclamped, actual, expected))
            outcome = Outcome("approximate", f"on {kind} values, an infinity is a large float")
        for output in compare_all(actual, expected, tolerance):
            if not output.matches:
                is_close = output.max_error is not None and output.max_error <= subject.case.slack
                outcome = Outcome(
                    "approximate" if is_close else "wrong",
                    f"on {kind} values, {output.name} {output.problem}",
                )
                if not is_close:
                    return outcome
    return outcome


def _unclamped(values: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Undoes what TFLite's arithmetic does to an infinity, which a later op may have halved."""
    if values.dtype != np.float32 or values.shape != expected.shape:
        return values
    is_large = np.where(expected < 0, -values, values) > np.finfo(np.float32).max / 4
    return np.where(np.isinf(expected) & is_large, expected, values)
