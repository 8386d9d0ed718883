"""A finished run: its record, and what is needed to run it again with real weights."""

import tempfile
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from tfviz import checks, engine, files
from tfviz.compilation.driver import Compilation, Plan, Progress
from tfviz.diagnosis import diagnose
from tfviz.engine import versions
from tfviz.engine.compiler import Compiler
from tfviz.errors import InputError, TfvizError
from tfviz.ir import blobs
from tfviz.record import saved
from tfviz.record.model import Check, Finding, Record, StepRecord
from tfviz.record.verdict import Verdict, assess
from tfviz.runner.job import Job, PlannedJob, plan, source_of
from tfviz.sources import Program, Source, logs
from tfviz.version import __version__

_NO_WEIGHTS = "The source has no weights, so the constants in their place are stand-ins."
_NO_SOURCE = "A saved lowering has no weights, so the constants in their place are stand-ins."


@dataclass(frozen=True)
class _Origin:
    source: Source
    plan: Plan
    findings: tuple[Finding, ...]
    """Those from before any check."""


@dataclass(frozen=True)
class Run:
    record: Record
    job: Job | None = None
    """None where the record came from a file."""
    was_interrupted: bool = False
    _origin: _Origin | None = field(default=None, repr=False)

    @cached_property
    def verdict(self) -> Verdict:
        return assess(self.record)

    def checked(self, inputs: object = None, seed: int = 0) -> "Run":
        """This run, with its values compared with TensorFlow's."""
        if self._origin is None:
            reason = "A record from a file has no source to compare with. Lower the source again."
            has_result = self.record.check.outcome != "not run"
            return (
                self if has_result else replace(self, record=replace(self.record, check=Check(reason=reason)))
            )
        record = replace(self.record, findings=self._origin.findings, check=Check())
        check, found = checks.check(record, self._origin.source, self._origin.plan, inputs, seed)
        runner = self._origin.plan.target.runner
        used = record.versions | {runner.name.lower(): versions.installed(one) for one in runner.libraries}
        findings = _merged(record.findings, found)
        return replace(self, record=replace(record, check=check, findings=findings, versions=used))

    def write(self, path: files.PathLike) -> str:
        """Write the last module with the real weights. Gives a notice where there are none to write."""
        files.require_writable(path)
        _require_module(self.record.steps[-1], path)
        if self._origin is None or self.record.weights != "real":
            notice = {"none": "", "missing": _NO_WEIGHTS, "real": _NO_SOURCE}[self.record.weights]
            files.write_text(path, (f"// {notice}\n" if notice else "") + self.record.steps[-1].ir)
            return notice
        with tempfile.TemporaryDirectory(prefix="tfviz-") as name:
            folder = Path(name)
            last = self._origin.plan.again(
                self.record, self._origin.source.materialize(folder), folder
            ).steps[-1]
            _require_module(last, path)
            with files.replacing(path) as stream:
                stream.writelines(piece.encode() for piece in blobs.expand(last.ir, folder))
        return ""

    def without_repairs(self) -> Record | None:
        """What the passes alone do to the same source, where repairs fired and the source is at hand."""
        if (
            self._origin is None
            or self.job is None
            or all(step.kind != "repair" for step in self.record.steps)
        ):
            return None
        stock = replace(self.job, repair=False)
        planned = PlannedJob(replace(self._origin.plan, own_repairs=None), self.record.arguments, ())
        return _lower(stock, self._origin.source, planned, _ignore, time.perf_counter()).record


def run(job: Job, progress: Progress | None = None, *, needs_weights: bool = False) -> Run:
    """`needs_weights` refuses a model that is too large to write or check before its passes run."""
    started = time.perf_counter()
    report = progress or _ignore
    planned = plan(job)
    report("import", 0, len(planned.plan.passes) + 2)
    engine.start()
    source = source_of(job)
    if needs_weights and source.program.weights == "real":
        source.program.require_fits_in_text()
    return _lower(job, source, planned, report, started)


def run_for_check(job: Job) -> Run:
    """A run with few snapshots and no findings, for a caller that wants only to check it."""
    planned, source = plan(job), source_of(job)
    compilation = Compilation(source.program.ir, planned.plan, Compiler()).at_once()
    return Run(_record(source.program, planned, compilation), job, False, _Origin(source, planned.plan, ()))


def opened(path: files.PathLike, target: str | None = None) -> Run:
    """A saved lowering, a dump log, a folder of dumps, or one module. It needs no TensorFlow."""
    if saved.is_saved(path):
        return Run(saved.load(path))
    record = logs.read(path, target)
    return Run(replace(record, findings=diagnose(record, None)))


def _ignore(what: str, done: int, total: int) -> None:
    pass


def _lower(job: Job, source: Source, planned: PlannedJob, report: Progress, started: float) -> Run:
    program = source.program
    total = len(planned.plan.passes) + 2
    if not program.parseable:
        outside = tuple(one for one in planned.plan.passes if one.tool)
        if job.passes is not None and outside != planned.plan.passes:
            raise InputError(
                f"TensorFlow cannot parse the dialects of {program.name}, so its passes cannot run on it. "
                "Leave the passes out to view it, or run them with another tool, such as --tool mlir-opt."
            )
        planned = replace(planned, plan=replace(planned.plan, passes=outside))
    compilation = Compilation(program.ir, planned.plan, Compiler(), time.perf_counter() - started)
    record = _record(program, planned, compilation.step_by_step(report))
    was_interrupted = record.steps[-1].failure == "interrupt"
    try:
        if not was_interrupted:
            report("findings", total - 1, total)
            record = replace(record, findings=diagnose(record, Compiler()))
    except KeyboardInterrupt:
        was_interrupted = True
        notes = (*record.notes, "Probing was interrupted.")
        record = replace(record, findings=diagnose(record, None), notes=notes)
    report("done", total, total)
    record = replace(record, seconds=time.perf_counter() - started)
    return Run(record, job, was_interrupted, _Origin(source, planned.plan, record.findings))


def _record(program: Program, planned: PlannedJob, compilation: Compilation) -> Record:
    libraries = ["tensorflow", "transformers"] if program.kind == "transformers" else ["tensorflow"]
    return Record(
        source=program.name,
        source_kind=program.kind,
        target=planned.plan.target.name,
        steps=tuple(compilation.steps),
        inputs=program.inputs,
        outputs=program.outputs,
        pipeline=tuple(one.spec for one in planned.plan.passes),
        arguments=planned.arguments,
        repair=planned.plan.own_repairs is not None,
        weights=program.weights,
        variable_arguments=program.variable_arguments,
        notes=(*program.notes, *planned.notes, *compilation.notes),
        declined=tuple(compilation.declined),
        versions={"tfviz": __version__, **{name: versions.installed(name) for name in libraries}},
    )


def _merged(known: tuple[Finding, ...], found: tuple[Finding, ...]) -> tuple[Finding, ...]:
    """Where a check confirms a known miscompile, it adds evidence and no second finding."""
    new = {(one.cause, one.op): one for one in found}
    merged = []
    for one in known:
        confirming = new.pop((one.cause, one.op), None)
        merged.append(replace(one, evidence=(*confirming.evidence, *one.evidence)) if confirming else one)
    return (*merged, *new.values())


def _require_module(last: StepRecord, path: files.PathLike) -> None:
    if last.outcome == "failed":
        reason = last.diagnostic.partition("\n")[0][:200]
        raise TfvizError(f"{path} was not written, because {last.name} failed: {reason} See the findings.")
