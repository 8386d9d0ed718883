"""Starts a run from a job, or opens one from a file."""

import time
from dataclasses import replace

from tfviz import files
from tfviz.diagnosis import diagnose
from tfviz.engine import installation, selection
from tfviz.errors import InputError
from tfviz.progress import Progress, no_progress
from tfviz.record import saved
from tfviz.runner.job import (
    Job,
    embedded_pipeline_of,
    for_source,
    plan,
    source_of,
    with_pasted_command,
)
from tfviz.runner.quantizing import quantized_run
from tfviz.runner.runs import Run, started_run
from tfviz.runner.source_files import files_of_job, files_of_model, files_of_opened, files_of_options
from tfviz.sources import logs
from tfviz.sources.recognition import as_request
from tfviz.sources.request import Choices
from tfviz.sources.viewing import as_text
from tfviz.targets import TARGETS, TargetChoice, target_named
from tfviz.targets.formats.model import Means
from tfviz.targets.lacking import with_backend

_NOT_VALIDATED = (
    "Arm's validator did not run, so neither the forms of the ops nor their profiles were checked."
)


def run(job: Job, progress: Progress | None = None) -> Run:
    """Lowers the source of `job` with a snapshot after each step, and explains what is left."""
    started = time.perf_counter()
    progress, job = progress or no_progress, with_pasted_command(job)
    if not selection.is_at_hand():
        # A misspelt path must not cost a download.
        as_request(job.source, Choices())
    with installation.reporting_to(progress):
        planned, sources = plan(job), files_of_job(job)
        progress("import", 0, len(planned.plan.passes) + 2)
        source = source_of(job)
    if job.quantize is not None:
        return quantized_run(job, source, planned, progress, started, sources)
    done = started_run(job, source, for_source(job, planned, source), progress, started)
    return replace(done, sources=sources)


def opened(path: files.PathLike, target: TargetChoice | None = None) -> Run:
    """Opens a saved lowering, a dump log, a folder of dumps or one module. It never installs the engine."""
    chosen = target_named(target) if target else None
    sources = (*files_of_opened(path), *files_of_options([chosen] if chosen else [], None))
    if saved.is_saved(path):
        record = saved.load(path)
        # A saved backend has lost the folder of its file.
        kept = (
            chosen and chosen.backend and record.backend and replace(record.backend, file=chosen.backend.file)
        )
        if chosen and chosen.backend not in (None, kept):
            raise InputError(
                f"This lowering was saved for {record.destination}, and keeps that verdict. "
                f"For {chosen.label}, lower the model again."
            )
        return Run(record, sources=(*sources, *files_of_model(record.source if record.is_named else None)))
    with files.as_plain_file(path) as file, as_text(file) as readable:
        record = logs.read(readable, chosen.name if chosen else None)
        if pipeline := embedded_pipeline_of(file):
            note = f"The file's `mlir_reproducer` holds the pipeline `{pipeline}`. `tfviz lower` runs it."
            record = replace(record, notes=(*record.notes, note))
    chosen, last = chosen or TARGETS[record.target], record.steps[-1]
    record = replace(record, backend=chosen.backend)
    if last.outcome != "failed" and record.has_target:
        means = Means.PROGRAMS if selection.is_at_hand() else Means.NONE
        if means == Means.NONE and chosen.accelerator:
            raise InputError(
                f"Vela needs a TOSA flatbuffer, which only the engine can write. {selection.obstacle()}"
            )
        validation = with_backend(chosen, last.ir, chosen.validate(last.ir, means), means)
        # A log's weights are left out as it is read.
        record = replace(record, validation=validation and replace(validation, estimate=None))
        if means == Means.NONE and chosen.specification.outside_profiles:
            record = replace(record, notes=(*record.notes, f"{_NOT_VALIDATED} {selection.obstacle()}"))
    return Run(replace(record, findings=diagnose(record, None)), sources=sources)
