"""A finished run: its record, and what is needed to run it again with real weights."""

import hashlib
import time
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tfviz import checks, files
from tfviz.bisection import StepSearch
from tfviz.compilation.artifact import Artifact
from tfviz.compilation.plan import Plan
from tfviz.diagnosis import diagnose_realized
from tfviz.errors import TfvizError
from tfviz.ir.constants.elision import is_elided, with_stand_ins
from tfviz.probing.faults import Fault
from tfviz.progress import Progress, no_progress
from tfviz.record.check import Check
from tfviz.record.model import Cause, Finding, Realized, Record
from tfviz.record.verdict import Verdict, assess
from tfviz.runner import evaluation, writing
from tfviz.runner.job import (
    Job,
    PlannedJob,
    for_source,
    plan,
    source_of,
    with_pasted_command,
)
from tfviz.runner.lowering import lowered, lowered_at_once
from tfviz.sources import Source
from tfviz.sources.program import Domain
from tfviz.targets.formats import tflite_files
from tfviz.wording import code

_NO_WEIGHTS = "The source has no weights, so the constants in their place are stand-ins."
_NO_SOURCE = "A saved lowering has no weights, so the constants in their place are stand-ins."
_ELIDED = "A saved lowering has no weights, variables or large constants, so those here are stand-ins."


@dataclass(frozen=True)
class _Origin:
    """What a run keeps of its source, so that it can be checked and written."""

    artifact: Artifact
    findings: tuple[Finding, ...]
    """The findings from before any check."""
    mismatches: dict[Hashable, Finding] = field(default_factory=dict)
    """What checks have found, by their inputs. Only another check on the same ones can take one back."""

    def all_findings(self, known: tuple[Finding, ...]) -> tuple[Finding, ...]:
        """Returns the `known` findings and those of checks. A confirmed miscompile only gains evidence."""
        new = {(found.cause, found.op): found for found in self.mismatches.values()}
        merged = []
        for finding in known:
            if confirming := new.pop((finding.cause, finding.op), None):
                finding = replace(finding, evidence=(*confirming.evidence, *finding.evidence))
            merged.append(finding)
        return tuple(sorted([*merged, *new.values()], key=lambda finding: finding.cause == Cause.EDGE_CASE))


@dataclass(frozen=True)
class Run:
    """A record, with the job and the source that made it."""

    record: Record
    job: Job | None = None
    """None where the record came from a file."""
    was_interrupted: bool = False
    _origin: _Origin | None = field(default=None, repr=False)
    sources: files.Sources = ()
    """The files that it was made from, which no output may overwrite."""

    @cached_property
    def verdict(self) -> Verdict:
        return assess(self.record)

    @property
    def weight_bytes(self) -> int:
        return self._origin.artifact.source.program.weight_bytes if self._origin else 0

    def checked(
        self,
        inputs: object = None,
        seed: int = 0,
        on: str | None = None,
        progress: Progress | None = None,
        tolerance: float | None = None,
    ) -> "Run":
        """Returns this run with the values of its module compared with those of its source."""
        if self._origin is None:
            reason = "A record from a file has no source to compare with. Lower the source again."
            has_result = self.record.check.outcome != "not run"
            return (
                self if has_result else replace(self, record=replace(self.record, check=Check(reason=reason)))
            )
        artifact = self._origin.artifact
        record = replace(self.record, findings=self._origin.findings, realized=None, check=Check())
        settings = checks.Settings.of(record, artifact, inputs, seed, on, tolerance)
        progress = progress or no_progress
        is_failed = record.steps[-1].outcome == "failed"
        check, found, baselines = checks.check(
            record if is_failed else record.for_target(), artifact, settings, progress
        )
        if baselines and check.outcome != "not run":
            check, found = StepSearch(record, artifact, settings, baselines, progress).result(check, found)
        given: dict[str, Any] = {
            "inputs": len(settings.given),
            "seed": settings.seed,
            "on": on and settings.runner.name,
        }
        arguments = {name: value for name, value in given.items() if value}
        check = replace(
            check, arguments=arguments | ({} if tolerance is None else {"tolerance": float(tolerance)})
        )
        key, mismatches = _inputs_key(settings), dict(self._origin.mismatches)
        if check.outcome != "not run":
            mismatches.pop(key, None)
        if check.outcome == "match" and any(old.cause == Cause.WRONG_VALUES for old in mismatches.values()):
            check = replace(check, method=f"{check.method} An earlier check on other inputs was a mismatch.")
        origin = replace(self._origin, mismatches=mismatches | ({key: found} if found else {}))
        record = _with_appended_failure(artifact, _with_verdict_of(artifact.record, record))
        used = record.versions | settings.runner.packages()
        record = replace(record, check=check, findings=origin.all_findings(record.findings), versions=used)
        return replace(self, record=record, _origin=origin)

    def realized(self, progress: Progress | None = None) -> "Run":
        """Returns this run once the module with the real weights has been made and judged."""
        if (
            self._origin is None
            or self.record.weights == "missing"
            or self.record.steps[-1].outcome == "failed"
        ):
            return self
        artifact, report = self._origin.artifact, progress or no_progress
        report("loading the weights", 0, 3)
        record, earlier = self.record, artifact.record
        artifact.load()
        if earlier is not None and artifact.record is None:
            stale = Check(reason="The weights have changed since the last check.")
            check = record.check if record.check.outcome == "not run" else stale
            findings = self._origin.all_findings(self._origin.findings)
            record = replace(record, findings=findings, realized=None, check=check)
        report("lowering with the weights", 1, 3)
        record = _with_verdict_of(artifact.lower(record), record)
        return replace(self, record=_with_appended_failure(artifact, record))

    def converted_file(self) -> Path:
        """Returns the `.tflite` file that `realized` made."""
        assert self._origin is not None
        artifact = self._origin.artifact
        file = tflite_files.file_of(artifact.finished().steps[-1].ir, artifact.folder)
        assert file is not None
        return file

    def has_other_weights(self) -> bool:
        """Returns whether the weights of a live model have changed since `realized` took them."""
        assert self._origin is not None
        self._origin.artifact.load()
        return self._origin.artifact.record is None

    def write(self, path: files.PathLike, notice: str = "") -> str:
        """Writes the module that `realized` made, and returns any reason why it is not fit for use.

        `notice` is such a reason that the caller knows of.
        """
        artifact = self._origin.artifact if self._origin and self.record.weights != "missing" else None
        notice = notice or writing.notice_of(self.verdict)
        if artifact is None or artifact.record is None:
            about_weights = {"none": "", "missing": _NO_WEIGHTS, "real": _NO_SOURCE}[self.record.weights]
            record, last = self.record, self.record.steps[-1]
            if is_elided(last.ir):
                about_weights = _ELIDED
                record = replace(
                    record, steps=(*record.steps[:-1], replace(last, ir=with_stand_ins(last.ir)))
                )
            notice = f"{notice} {about_weights}".strip()
            writing.write(record, None, path, self.sources, notice)
        else:
            notice = writing.with_format_notice(notice, self.record, path)
            writing.write(artifact.finished(), artifact.folder, path, self.sources, notice)
        return notice

    @property
    def domains(self) -> Mapping[str, Domain]:
        """The values that the source documents for its inputs, by input name."""
        return self._origin.artifact.source.program.domains if self._origin else {}

    def evaluate(self, inputs: object) -> dict[str, np.ndarray]:
        """Runs the module that `realized` made on `inputs`, and returns its outputs by name."""
        if self._origin is None:
            raise TfvizError("A lowering from a file has no weights to run with. Lower the source again.")
        if self.record.weights == "missing":
            raise TfvizError(f"{_NO_WEIGHTS} To evaluate it, lower a model that has its weights.")
        artifact = self._origin.artifact
        if artifact.record is None:
            raise TfvizError(f"{self.record.steps[-1].name} failed, so there is no module to evaluate.")
        evaluation.require_in_range(inputs, self.record.inputs, self.domains)
        return evaluation.evaluate(artifact.finished(), artifact.folder, inputs)

    def without_repairs(self) -> Record | None:
        """Returns what the passes alone do to the same source, if repairs fired and the source is at hand."""
        if (
            self._origin is None
            or self.job is None
            or not self.record.repair
            or all(step.kind != "repair" for step in self.record.steps)
        ):
            return None
        stock = replace(self.job, repair=False)
        artifact = self._origin.artifact
        arguments = {name: value for name, value in self.record.arguments.items() if name != "repair-with"}
        used = artifact.plan
        bare = Plan(
            used.target, used.passes, converter=used.converter, appended=artifact.appended, needed=used.needed
        )
        planned = PlannedJob(bare, arguments, ())
        record, _, was_interrupted = lowered(
            stock, artifact.source, planned, no_progress, time.perf_counter()
        )
        if was_interrupted:
            raise KeyboardInterrupt
        return record


def started_run(job: Job, source: Source, planned: PlannedJob, progress: Progress, started: float) -> Run:
    """Takes `source` through the steps of `planned`, and explains what is left."""
    record, used, was_interrupted = lowered(job, source, planned, progress, started)
    done = Run(record, job, was_interrupted, _Origin(Artifact(source, used), record.findings))
    # An NPU's memory and cycles depend on how well the real weights compress.
    is_on_npu = used.target.accelerator and not done.verdict.leftover
    return done.realized(progress) if is_on_npu and not was_interrupted else done


def run_for_check(job: Job) -> Run:
    """Returns a run with few snapshots and no findings, for a caller that wants only to check it."""
    job = with_pasted_command(job)
    planned, source = plan(job), source_of(job)
    record, used = lowered_at_once(job, source, for_source(job, planned, source))
    return Run(record, job, False, _Origin(Artifact(source, used), ()))


def _inputs_key(settings: checks.Settings) -> Hashable:
    given = (
        (name, array.shape, hashlib.sha256(array.tobytes()).digest())
        for name, array in settings.given.items()
    )
    return settings.runner.name, settings.seed, frozenset(given)


def _with_appended_failure(artifact: Artifact, shown: Record) -> Record:
    """Returns `shown` as failed, if one of the user's own passes fails only on the real weights."""
    is_failed = shown.steps[-1].outcome == "failed" or (shown.realized and shown.realized.status == "failed")
    if artifact.record is None or shown.weights == "none" or is_failed:
        return shown
    if (last := artifact.finished().steps[-1]).outcome != "failed" or not last.is_appended:
        return shown
    finding = Finding(
        Cause.WEIGHT_DEPENDENT,
        "",
        0,
        last.name,
        f"{code(last.name)} fails on the real weights, though not on their stand-ins.",
        (f"The program said: {Fault.of(last)}.",),
        "Lower without `then`, write the module as `.mlir`, and run the pass on that file.",
    )
    return replace(shown, findings=(*shown.findings, finding), realized=Realized("failed", {}))


def _with_verdict_of(realized: Record | None, shown: Record) -> Record:
    """Returns `shown` with the findings and the verdict that only the real weights add."""
    if realized is None or realized.steps[-1] is shown.steps[shown.target_end] or shown.realized is not None:
        return shown
    findings = diagnose_realized(realized, shown.for_target())
    verdict = assess(replace(realized, findings=findings))
    worse = Realized(verdict.status, verdict.leftover) if findings else None
    validation = shown.validation and replace(shown.validation, estimate=realized.estimate)
    return replace(shown, findings=(*shown.findings, *findings), realized=worse, validation=validation)
