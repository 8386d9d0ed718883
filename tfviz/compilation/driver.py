"""Takes one module through the steps of a plan."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby, takewhile
from pathlib import Path

from tfviz import repairs
from tfviz.compilation import folding
from tfviz.compilation.converting import Troubles
from tfviz.compilation.plan import Folding, Plan, PlannedStep, Repairs, Validating
from tfviz.compilation.stepping import Stepper
from tfviz.compilation.tflite.repairing import repaired_on_demand
from tfviz.compilation.tflite.steps import notes_on_file
from tfviz.engine import tools
from tfviz.engine.compiler import Compiler
from tfviz.errors import PassFailure
from tfviz.ir import parse
from tfviz.ir.tracking.identity import stamped, unstamped
from tfviz.pipelines import Pass
from tfviz.progress import Progress, no_progress
from tfviz.record.model import Declined, Record, SetAside, StepRecord
from tfviz.repairs.definition import Repair, Stage
from tfviz.repairs.driver import Filter, Repaired
from tfviz.repairs.route import ConverterRoute, LoweredAlone
from tfviz.sources.program import Converter
from tfviz.targets.formats.model import Rejecter, Rejection, Validation
from tfviz.targets.lacking import with_backend
from tfviz.targets.model import Respelling, Target


def recompile(plan: Plan, record: Record, text: str, folder: Path) -> Record:
    """Returns `record` with the steps that `plan` makes of another module, whose weights are in `folder`.

    The ops that `record` had to set aside are hidden from the start.
    """
    known = [aside for step in record.steps for aside in step.set_aside]
    done = Compilation(text, plan, Compiler(folder)).at_once(known)
    return replace(record, steps=tuple(done.steps), validation=done.validation, realized=None, findings=())


def repair_stage(
    stage: Stage,
    text: str,
    target: Target,
    compiler: Compiler,
    extra: Sequence[Repair] = (),
    keeps_identities: bool = False,
    withheld: Collection[str] = (),
    route: ConverterRoute | None = None,
) -> Repaired:
    """Applies the repairs of one stage. For TFLite's converter, only ops that need a repair get one."""

    def apply(text: str, target: Target, is_wanted: Filter) -> Repaired:
        return repairs.apply(
            stage, text, target, compiler, extra, keeps_identities, withheld, route, is_wanted
        )

    if stage == "main" and target.stands_for_file:
        return repaired_on_demand(text, target, apply, compiler)
    return apply(text, target, lambda repair, op: True)


class Compilation:
    """One run of a plan. `steps`, `validation`, `notes` and `declined` say what came of it."""

    def __init__(
        self, text: str, plan: Plan, compiler: Compiler, import_seconds: float | None = None
    ) -> None:
        self._plan = plan
        self._compiler = compiler
        self._stepper = Stepper(
            StepRecord("import", "import", "changed", text, seconds=import_seconds), compiler
        )
        self.steps = self._stepper.steps
        self.validation: Validation | None = None
        self.declined: list[Declined] = []
        self.notes: list[str] = []
        self.unrepaired = self.repaired = text
        """The module before and after the main stage of repairs."""
        self._keeps_identities = False
        if missing := plan.first_missing:
            self.notes.append(f"The run stops before {missing.name}. {tools.install_hint(missing.tool)}")

    def rejections(self, owner: Rejecter) -> tuple[Rejection, ...]:
        """Returns what `owner` rejects of the target's last module."""
        return self.validation.by(owner) if self.validation else ()

    def step_by_step(self, progress: Progress = no_progress) -> "Compilation":
        """Runs the plan with a snapshot after every pass. An interrupt ends the run as a failed step."""
        self._keeps_identities = True
        planned = self._needed_steps()
        for done, step in enumerate(planned, 1):
            try:
                if self._stepper.has_failed:
                    break
                progress(_title(step), done, len(planned) + 2)
                self._run(step)
            except KeyboardInterrupt:
                failed = step if isinstance(step, Pass) else Pass(_title(step))
                self._stepper.fail(failed, PassFailure("interrupt", "Interrupted by the user."))
        self.declined += self._plan.withheld
        return self

    def at_once(self, known: Sequence[SetAside] = ()) -> "Compilation":
        """Runs the plan with one snapshot for each run of passes, and with the `known` ops set aside."""
        hidden: Sequence[SetAside] = ()
        planned = self._needed_steps(keeps_stages=bool(known))
        for is_pass, group in groupby(planned, lambda step: isinstance(step, Pass) and not step.is_appended):
            steps = list(group)
            if is_pass and not self._stepper.has_failed:
                self._stepper.advance_together([step for step in steps if isinstance(step, Pass)], hidden)
                continue
            for step in steps:
                if not self._stepper.has_failed:
                    self._run(step)
            hidden = known if Repairs("main") in steps else hidden
        self.declined += self._plan.withheld
        return self

    def _needed_steps(self, keeps_stages: bool = False) -> list[PlannedStep]:
        """Leaves out the steps that would do nothing, so that the passes around them can run together."""
        has_repairs = (
            keeps_stages
            or bool(self._plan.needed)
            or self._plan.own_repairs is not None
            or self._compiler.blobs is not None
        )
        return [
            step
            for step in self._plan.steps()
            if (has_repairs or not isinstance(step, Repairs))
            and (self._compiler.blobs is not None or not isinstance(step, Folding))
        ]

    def _run(self, step: PlannedStep) -> None:
        match step:
            case Pass(is_appended=True):
                self._stepper.append(step)
            case Pass():
                self._stepper.advance(step)
            case Repairs():
                self._repair(step.stage)
            case Folding():
                self._fold(step)
            case Converter():
                self._stepper.convert(step)
            case Respelling():
                self._rewrite(step.name, step.apply, step.is_appended)
            case Validating():
                self._validate()

    def _validate(self) -> None:
        if self._plan.runs_tflite_converter:
            self.notes += notes_on_file(self.steps[0].ir, self._stepper.text)
        target, text, converter = self._plan.target, self._stepper.text, self._plan.converter
        validation = target.validate(text)
        if validation and converter and (opaque := converter.opaque_ops(parse(text))):
            refused = {rejection.op: rejection for rejection in (*validation.rejections, *opaque)}
            validation = replace(validation, rejections=tuple(refused.values()), profiles=(), extensions=())
        self.validation = with_backend(target, text, validation, folder=self._compiler.blobs)
        self._forget_harmless_declines()

    def _forget_harmless_declines(self) -> None:
        """Drops what built-in repairs said about ops that they left and that lowered all the same."""
        target = self._plan.target
        is_refused = self.validation is not None and self.validation.rejections
        if (
            self.declined
            and not is_refused
            and not any(map(target.why_illegal, parse(self._stepper.text).ops))
        ):
            known = (
                defect for defect in repairs.defects() if self._plan.converter or defect.concerns(target)
            )
            harmful = {op for defect in known for op in defect.ops}
            kept = {"", *harmful, *target.specification.private_calls}
            own = {repair.name for repair in self._plan.own_repairs or () if not repair.is_lossy}
            self.declined = [entry for entry in self.declined if entry.op in kept or entry.repair in own]

    def _fold(self, step: Folding) -> None:
        folder, before = self._compiler.blobs, self._stepper.text
        assert folder is not None
        self._rewrite("fold-weights", lambda text: step.fold(text, folder))
        if step.repeats and self._stepper.text != before and folding.may_settle_more(self._stepper.text):
            self._stepper.advance_together(step.repeats)
            self._rewrite("fold-weights", lambda text: step.fold(text, folder))

    def _rewrite(self, name: str, change: Callable[[str], str], is_appended: bool = False) -> None:
        started = time.perf_counter()
        given = stamped(self._stepper.text) if self._keeps_identities else self._stepper.text
        if not self._stepper.has_failed and (changed := change(given)) != given:
            text, ancestry = unstamped(changed) if self._keeps_identities else (changed, {})
            step = StepRecord(name, "tfviz", "changed", text, seconds=time.perf_counter() - started)
            self._stepper.add_own([replace(step, ancestry=ancestry, is_appended=is_appended)])

    def _repair(self, stage: Stage) -> None:
        own = self._plan.own_repairs
        text, withheld = self._stepper.text, {declined.repair for declined in self._plan.withheld}
        if own is None and not self._plan.needed:
            return
        if own is None:
            own, withheld = (), {repair.name for repair in repairs.built_in()} - set(self._plan.needed)
        repaired = repair_stage(
            *(stage, text, self._plan.repair_target, self._compiler, own, self._keeps_identities, withheld),
            route=self._route(own),
        )
        self._stepper.add_own(repaired.steps)
        if stage == "main":
            self.unrepaired, self.repaired = text, self._stepper.text
        self.declined += repaired.declined

    def _route(self, own: tuple[Repair, ...]) -> ConverterRoute | None:
        target, converter = self._plan.repair_target, self._plan.converter
        if converter is None:
            return None
        *_, entering = takewhile(lambda step: step.kind != "pass", self.steps)
        troubles, lower = Troubles(converter, target), partial(_lowered_alone, target, own)
        return ConverterRoute(converter.edit, troubles, lower, own, entering.ir)


@lru_cache(maxsize=256)
def _lowered_alone(target: Target, own: tuple[Repair, ...], text: str) -> LoweredAlone:
    """Takes a small `tf` module through the target's passes and all repairs, for `ConverterRoute.lower`."""
    plain = target.without_compiler()
    done = Compilation(text, Plan(plain, plain.passes, own), Compiler()).at_once()
    last = done.steps[-1]
    is_legal = last.outcome != "failed" and not any(map(plain.why_illegal, parse(last.ir).ops))
    if is_legal and not done.rejections("validator"):
        return LoweredAlone(last.ir, suits_backend=not done.rejections("backend"))
    reasons = [declined.reason for declined in done.declined] or ["TensorFlow's own op does not lower either"]
    return LoweredAlone(obstacle=reasons[0])


def _title(step: PlannedStep) -> str:
    if isinstance(step, Pass | Converter | Respelling):
        return step.name
    return {Repairs: "repairs", Folding: "fold-weights", Validating: "validation"}[type(step)]
