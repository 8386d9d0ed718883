"""A lowering to a float `.tflite` file, through TFLite's quantizer, and on from there."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tfviz import files, scratch
from tfviz.compilation.plan import Plan
from tfviz.errors import InputError, PassFailure
from tfviz.ir import parse
from tfviz.progress import Progress, no_progress
from tfviz.quantization.loss import explain_loss
from tfviz.quantization.models import CalibratedModel, as_ir, require_known
from tfviz.quantization.reports import failure_finding, notes_on_floats
from tfviz.quantization.samples import Samples
from tfviz.record.check import Check
from tfviz.record.model import CALIBRATING, QUANTIZER, QUANTIZING, TFLITE_KIND, Outcome, Record, StepRecord
from tfviz.record.quantized import has_quantized_values
from tfviz.repairs.rules.tflite.quantized import saturating_quantize
from tfviz.runner.job import Job, PlannedJob, for_source
from tfviz.runner.lowering import record_of_import
from tfviz.runner.quantized_runs import QuantizedRun, obstacle_to_calibration, stopped
from tfviz.runner.runs import Run, started_run
from tfviz.runner.signature import typed_as
from tfviz.sources import Source
from tfviz.sources.inputs import InputSpec, as_names
from tfviz.sources.request import TFLITE, Choices, Request
from tfviz.sources.tflite.source import TfliteSource
from tfviz.targets import Target, tflite
from tfviz.targets.formats import tflite_files
from tfviz.wording import listed, some


def quantized_run(
    job: Job, source: Source, planned: PlannedJob, progress: Progress, started: float, sources: files.Sources
) -> Run:
    """Lowers `source` by way of TFLite's quantizer. The data and the names are checked before any pass."""
    program, kept = source.program, as_names(job.keep_float)
    _require_quantizable(source)
    require_known(kept, (origin for op in parse(program.ir).ops for origin in op.origins))
    samples = Samples(job.calibration, program.inputs, progress)
    # An iterator gives its samples only once, and the explorer may lower the job again.
    job = replace(job, calibration=job.calibration if "calibration" in planned.arguments else samples)
    before = (
        None if isinstance(source, TfliteSource) else _to_float_file(job, source, planned, progress, started)
    )
    shown = before.record if before else record_of_import(job, source, planned)
    target = planned.plan.target
    asked = replace(shown, target=target.name, backend=target.backend, arguments=planned.arguments)
    folder, after = scratch.folder(), None
    if before and (obstacle := obstacle_to_calibration(shown)):
        middle = replace(stopped(shown, asked, obstacle), findings=())
    else:
        model = partial(
            CalibratedModel, _float_file(before, source), samples=samples.files, progress=progress
        )
        middle, quantized = _through_quantizer(asked, model, target, Path(folder.name), progress)
        if quantized and not target.stands_for_file:
            after = _onward(job, planned, middle, samples, quantized, progress)
    stock = replace(
        planned,
        plan=replace(planned.plan, own_repairs=None),
        arguments={key: value for key, value in planned.arguments.items() if key != "repair-with"},
    )
    done = QuantizedRun(
        asked,
        job,
        any(half.was_interrupted for half in (before, after) if half),
        sources=sources,
        before=before,
        middle=replace(middle, seconds=time.perf_counter() - started),
        after=after,
        samples=samples,
        folder=folder,
        run_without_repairs=lambda: quantized_run(
            replace(job, repair=False, calibration=samples),
            source,
            stock,
            no_progress,
            time.perf_counter(),
            sources,
        ),
    )
    progress("done", 1, 1)
    return done.with_halves(before, after, Check())


def _require_quantizable(source: Source) -> None:
    program = source.program
    if program.weights == "missing":
        raise InputError(f"{program.name} has no weights, so it cannot be quantized. Give a trained model.")
    if not program.parseable and not isinstance(source, TfliteSource):
        raise InputError(
            f"TFLite's converter cannot read {program.name}, which is lowered already. "
            "Give the model that it was made from."
        )
    if isinstance(source, TfliteSource) and has_quantized_values(parse(program.ir)):
        raise InputError(
            f"{program.name} is quantized already. Leave `quantize` out, or give the float model."
        )


def _to_float_file(job: Job, source: Source, planned: PlannedJob, progress: Progress, started: float) -> Run:
    target = replace(tflite.TARGET, is_for_quantizing=True)
    plan = Plan(target, target.passes, planned.plan.own_repairs)
    own = PlannedJob(
        plan, {key: planned.arguments[key] for key in planned.arguments.keys() & {"repair-with"}}, ()
    )
    run = started_run(job, source, for_source(job, own, source), progress, started)
    return run if run.was_interrupted or obstacle_to_calibration(run.record) else run.realized(progress)


def _float_file(before: Run | None, source: Source) -> Path:
    if isinstance(source, TfliteSource):
        return source.file
    assert before is not None
    return before.converted_file()


def _through_quantizer(
    record: Record,
    calibrated: Callable[..., CalibratedModel],
    target: Target,
    folder: Path,
    progress: Progress,
) -> tuple[Record, Path | None]:
    """Returns `record` with the quantizer's steps and their accuracy, and the quantized file in `folder`."""
    dtype, kept = str(record.arguments["quantize"]), list(record.arguments.get("keep-float", ()))
    record = replace(record, findings=(), weights="real")
    ends = [tensor.name for tensor in record.inputs], [tensor.name for tensor in record.outputs]
    is_stateless = record.source_kind != TFLITE_KIND
    name, started = CALIBRATING, time.perf_counter()

    def with_step(text: str, **failure: Any) -> Record:
        outcome: Outcome = "failed" if failure else "changed"
        step = StepRecord(
            name, "pass", outcome, text, tool=QUANTIZER, seconds=time.perf_counter() - started, **failure
        )
        return replace(record, steps=(*record.steps, step))

    try:
        model = calibrated(ends, _fused_nodes(record), is_stateless=is_stateless)
        if idle := [own for own in kept if not model.selected([own])]:
            raise InputError(f"The converter has folded {listed(idle)} away. Leave it out of `keep_float`.")
        record, name, started = with_step(model.ir), QUANTIZING, time.perf_counter()
        progress("quantizing", 0, 2)
        quantized = tflite_files.stored(model.quantized(dtype, kept).read_bytes(), folder)
        text = tflite_files.with_file(as_ir(quantized), quantized, is_stateless)
        finished = _with_signature(with_step(text))
        progress("measuring accuracy", 1, 2)
        accuracy = model.accuracy(quantized, dtype)
        finding = explain_loss(model, quantized, accuracy, kept, target, progress)
    except PassFailure as failure:
        how = {"diagnostic": failure.diagnostic, "failure": failure.kind, "is_overrun": failure.is_overrun}
        failed = with_step(record.steps[-1].ir, **how)
        return replace(failed, findings=(failure_finding(failed),)), None
    notes = (*record.notes, *notes_on_floats(accuracy, model.selected(kept), model.unbounded))
    return replace(
        finished, accuracy=accuracy, findings=(finding,) if finding else (), notes=notes
    ), quantized


def _fused_nodes(record: Record) -> dict[str, tuple[str, ...]]:
    """Maps the source node whose value each op gives to all the nodes that went into that op."""
    fused: dict[str, tuple[str, ...]] = {}
    for op in parse(record.steps[-1].ir).ops:
        if op.origins:
            fused[op.origin] = tuple(dict.fromkeys([*fused.get(op.origin, ()), *op.origins[1:]]))
    return fused


def _with_signature(record: Record) -> Record:
    entry = parse(record.steps[-1].ir).entry
    assert entry is not None
    inputs = tuple(map(typed_as, record.inputs, entry.arguments))
    return replace(
        record, inputs=inputs, outputs=tuple(map(typed_as, record.outputs, entry.terminator.operands))
    )


def _onward(
    job: Job, planned: PlannedJob, record: Record, samples: Samples, file: Path, progress: Progress
) -> Run:
    """Takes the quantized `file` to the target, for the shapes that the samples have."""
    shapes = tuple(InputSpec(tensor.name, tensor.shape) for tensor in samples.files.inputs)
    source = TfliteSource(Request(record.source, TFLITE, str(file), Choices(shapes)), is_cached=False)
    planned = for_source(job, planned, source)
    fixed = some(
        str(own)
        for own, declared in zip(samples.files.inputs, record.inputs, strict=True)
        if own.shape != declared.shape
    )
    notes = (
        *planned.notes,
        *([f"TOSA needs fixed sizes, so they are those of one sample: {fixed}."] if fixed else []),
    )
    # Arm's converter gets the conversion after a float layer wrong, and that conversion is not the user's.
    plan = replace(planned.plan, needed=(saturating_quantize.name,))
    return started_run(job, source, replace(planned, plan=plan, notes=notes), progress, time.perf_counter())
