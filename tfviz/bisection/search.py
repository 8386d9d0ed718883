"""Carries a check on through the user's own passes, and after a mismatch bisects over the steps."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from tfviz.bisection.reduction import ValueFault
from tfviz.bisection.runners import runner_for
from tfviz.checks import Baseline, Settings, describe_difference, method
from tfviz.compilation.artifact import Artifact
from tfviz.compilation.driver import Compilation
from tfviz.engine.compiler import Compiler
from tfviz.errors import PassFailure
from tfviz.pipelines import Pass
from tfviz.probing.prober import reading
from tfviz.progress import Progress
from tfviz.record.check import Check, OutputCheck
from tfviz.record.model import Cause, Finding, Record, StepRecord
from tfviz.targets.legalizers import legalizer_of
from tfviz.targets.runners.model import Invocation, NotRun, Undefined
from tfviz.wording import code, tally


@dataclass(eq=False)
class _RunnableStep:
    """A step whose module, with the real weights, can be run when the search asks for it."""

    step: StepRecord
    index: int | None
    """Its place among the steps that are shown. A step that only the real weights need has none."""
    module: Callable[[], str | PassFailure]
    run_pass: Pass | None = None
    """The pass, where another program than the wheel ran it."""
    problem: str | None = None
    """Once it has run: how its outputs differ, or "" where they match."""
    obstacle: str = ""
    """Why it could not run."""
    runner: str = ""
    outputs: tuple[OutputCheck, ...] = ()


class StepSearch:
    """Compares the modules of single steps with the reference outputs of a check that has run."""

    def __init__(
        self,
        record: Record,
        artifact: Artifact,
        settings: Settings,
        baselines: list[Baseline],
        progress: Progress,
    ) -> None:
        self._record, self._artifact, self._settings = record, artifact, settings
        self._baselines, self._progress = baselines, progress
        self._candidates: list[_RunnableStep] = []

    def result(self, check: Check, finding: Finding | None) -> tuple[Check, Finding | None]:
        """Takes the `check` and `finding` of the target's module, and returns those of the whole."""
        marks = {self._record.target_end: check.outcome == "match"}
        if check.outcome == "match" and self._artifact.appended:
            check, finding = self._through_appended(check)
        elif finding and finding.cause == Cause.WRONG_VALUES and finding.step != "import":
            finding = self._within_target(finding)
        else:
            # Only another runner than the target's own, or the import, went wrong.
            marks = marks if check.outcome == "match" else {}
        ran = (each for each in self._candidates if each.problem is not None and each.index is not None)
        marks |= {each.index: not each.problem for each in ran if each.index is not None}
        return replace(check, steps=dict(sorted(marks.items()))), finding

    def _within_target(self, finding: Finding) -> Finding:
        """Moves a finding to the step that broke the values. The search for the op assumed the legalizer."""
        candidates = self._candidates = self._target_candidates()
        candidates[0].problem = ""
        # Where only a value inside the model differs, no output can tell the steps apart.
        if len(candidates) < 2 or not self._run(candidates[-1]):
            self._candidates = []
            return finding
        good, suspects = self._bisect(candidates)
        own = self._finding(good, suspects)
        is_outside = suspects[-1].run_pass is not None and not legalizer_of(suspects[-1].step.name)
        if len(suspects) == 1 and is_outside and (own.reproducer or not finding.reproducer):
            return own
        step = finding.step if finding.step in [each.step.name for each in suspects] else own.step
        return replace(finding, step=step, evidence=(*finding.evidence, *own.evidence[1:2]))

    def _through_appended(self, check: Check) -> tuple[Check, Finding | None]:
        candidates = self._candidates = self._appended_candidates()
        candidates[0].problem = ""
        last = next(each for each in reversed(candidates) if self._run(each) is not None)
        if last.problem:
            finding = self._finding(*self._bisect(candidates[: candidates.index(last) + 1]))
            check = replace(self._with_outputs(check, last), outcome="mismatch", reason=finding.evidence[0])
            # The errors of single ops are from the target's last step, which matches.
            return replace(check, ops=()), finding
        if unrun := candidates[candidates.index(last) + 1 :]:
            reason = (
                f"The values match up to {code(last.step.name)}. {_titled(unrun)} could not be checked. "
                f"{unrun[0].obstacle}"
            )
            return Check(reason=reason, method=check.method), None
        if last is candidates[0]:
            return replace(check, method=f"{check.method} Your own passes changed nothing."), None
        if not all(baseline.is_informative for baseline in self._baselines):
            self._candidates = []
            reason = "The outputs are all zeros on these inputs, so no fault could show. Pass others."
            return Check(reason=reason, method=check.method), None
        return self._with_outputs(check, last), None

    def _with_outputs(self, check: Check, last: _RunnableStep) -> Check:
        """Returns `check` with the errors of the module after the user's passes."""
        check, end = replace(check, is_unchanged=False), self._record.steps[self._record.target_end]
        account = (
            f"Up to {code(end.name)}: {method(check, self._record)} "
            f"After {code(last.step.name)}: {last.runner} ran the module on the same inputs, and only the "
            "outputs were compared."
        )
        errors = [output.max_error for output in last.outputs if output.max_error is not None]
        largest = max(errors, default=None) if len(errors) == len(last.outputs) else None
        return replace(check, method=account, outputs=last.outputs, max_error=largest)

    def _target_candidates(self) -> list[_RunnableStep]:
        shown, artifact = self._record.for_target().steps, self._artifact
        steps = shown
        if artifact.record is None or artifact.record.steps != shown:
            self._progress("lowering step by step with the weights", 3, 4)
            text = artifact.load(self._settings.seed)
            steps = tuple(Compilation(text, artifact.plan, Compiler(artifact.folder)).step_by_step().steps)
        places = {key: index for index, key in enumerate(_numbered(shown))}
        outside = {(each.spec, each.tool): each for each in artifact.plan.passes if each.tool}
        return [
            _RunnableStep(step, places.get(key), partial(str, step.ir), outside.get((step.spec, step.tool)))
            for step, key in zip(steps, _numbered(steps), strict=True)
            if step.outcome == "changed"
        ]

    def _appended_candidates(self) -> list[_RunnableStep]:
        steps, artifact, end = self._record.steps, self._artifact, self._record.target_end
        candidates, count = [_RunnableStep(steps[end], end, partial(artifact.after, 0))], 0
        for index, step in enumerate(steps[end + 1 :], end + 1):
            if step.kind == "pass":
                count += 1
                own, module = artifact.appended[count - 1], partial(artifact.after, count)
            elif step.tool:
                (own,) = reading(artifact.appended[count:])
                module = partial(self._after_reading, count, own)
            else:
                continue
            # A pass that is idle on stand-ins may still fold real weights.
            if self._record.weights != "none":
                candidates.append(_RunnableStep(step, index, module, own))
            elif step.outcome == "changed":
                candidates.append(_RunnableStep(step, index, partial(str, step.ir), own))
        return candidates

    def _after_reading(self, count: int, reader: Pass) -> str | PassFailure:
        text = self._artifact.after(count)
        return Compiler(self._artifact.folder).attempt(text, [reader]) if isinstance(text, str) else text

    def _run(self, candidate: _RunnableStep) -> str | None:
        """Returns how the candidate's outputs differ, "" if they match, or None if it cannot run."""
        if candidate.problem is not None or candidate.obstacle:
            return candidate.problem
        self._progress(f"running the module after {candidate.step.name}", 3, 4)
        try:
            text = candidate.module()
            if isinstance(text, PassFailure):
                raise NotRun(f"With the real weights, a pass fails: {text.diagnostic.splitlines()[0][:300]}")
            runner = runner_for(text)
            runner = self._settings.runner if runner is self._artifact.plan.target.runner else runner
            candidate.runner, candidate.outputs = runner.identify(), ()
            for baseline in self._baselines:
                invocation = Invocation(baseline.within(text), baseline.calls, baseline.expected[0])
                results = runner.run_calls(invocation, self._artifact.folder)
                candidate.outputs += tuple(baseline.judged(results))
            candidate.problem = describe_difference(candidate.outputs)
        except Undefined as error:
            candidate.problem = f"{error}."
        except NotRun as error:
            candidate.obstacle = f"{str(error).rstrip('.')}."
        return candidate.problem

    def _bisect(self, candidates: list[_RunnableStep]) -> tuple[_RunnableStep, list[_RunnableStep]]:
        """Returns a step that matches, and those after it of which only the last ran, and does not match.

        The first of `candidates` must match, and the last must not.
        """
        good, bad = 0, len(candidates) - 1
        while untried := [at for at in range(good + 1, bad) if not candidates[at].obstacle]:
            middle = untried[len(untried) // 2]
            if (problem := self._run(candidates[middle])) is not None:
                good, bad = (good, middle) if problem else (middle, bad)
        return candidates[good], candidates[good + 1 : bad + 1]

    def _finding(self, good: _RunnableStep, suspects: list[_RunnableStep]) -> Finding:
        bad, name = suspects[-1], code(suspects[-1].step.name)
        how = f"The module after {code(good.step.name)} matches, and that after {name} does not."
        if len(suspects) > 1:
            how += f" The modules of the steps in between could not be run. {suspects[0].obstacle}"
            message = f"One of {_titled(suspects, 'the steps')} changes what the module computes."
        else:
            message = f"{name} changes what the module computes."
        passes = [each.run_pass for each in suspects if each.run_pass]
        fault, evidence = None, [str(bad.problem), how]
        if len(passes) == len(suspects):
            self._progress(f"reducing the module that {bad.step.name} gets wrong", 3, 4)
            shown = [] if good.index is None else [self._record.steps[good.index].ir]
            whole = ValueFault(self._record, passes, self._artifact.folder, self._settings.tolerance)
            if not (fault := whole.reduced([*shown, str(good.module())])):
                changed = tally(op.name for op in whole.touched_ops(str(good.module())))
                evidence.append(
                    "No part of the module showed the fault on seeded inputs, so there is no reproducer."
                    + (f" The ops that changed: {changed}." if changed else "")
                )
        ops, reproducer = (fault.ops, fault.reproducer()) if fault else ([], "")
        if fault:
            message += f" A module with only {tally(op.name for op in ops)} shows the fault too."
        if fault and not reproducer:
            evidence.append("There is no reproducer, since it would hold one of the model's large weights.")
        return Finding(
            Cause.WRONG_VALUES,
            ops[0].name if ops else "",
            sum(op.name == ops[0].name for op in ops),
            bad.step.name,
            message,
            tuple(evidence),
            "Correct the pass with the help of the reproducer."
            if reproducer
            else "Correct the pass, or drop it.",
            dict(Counter(op.name for op in ops)),
            fault.origins if fault else (),
            reproducer,
        )


def _numbered(steps: tuple[StepRecord, ...]) -> list[tuple[str, int]]:
    """Returns each step's name, and how many steps of that name there are up to it."""
    seen: Counter[str] = Counter()
    keys = []
    for step in steps:
        seen[step.name] += 1
        keys.append((step.name, seen[step.name]))
    return keys


def _titled(candidates: list[_RunnableStep], plural: str = "The steps") -> str:
    first, last = (code(each.step.name) for each in (candidates[0], candidates[-1]))
    return f"{plural} from {first} to {last}" if len(candidates) > 1 else first
