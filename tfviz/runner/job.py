"""What the user asked for, and the checks on it that come before any work."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from tfviz import files, limits
from tfviz.compilation.plan import Plan
from tfviz.engine import tools
from tfviz.engine.compiler import Compiler
from tfviz.errors import InputError, PassFailure, unknown
from tfviz.ir import Module, parse
from tfviz.ir.dialects import stablehlo
from tfviz.ir.editing.grafting import EMPTY_MODULE
from tfviz.pipelines import Pass, Pipeline, pipeline_text, resolve
from tfviz.pipelines.commands import Commands, as_commands, read_commands
from tfviz.pipelines.embedded import LONGEST_SECTION, embedded_pipeline, require_harmless
from tfviz.pipelines.flags import is_command, read_any, read_import
from tfviz.pipelines.textual import read_pipeline
from tfviz.quantization.models import DTYPES
from tfviz.quantization.samples import require_readable
from tfviz.repairs import Repair, lossy
from tfviz.repairs.definition import Stage
from tfviz.sources import Program, Source, open_source
from tfviz.sources.inputs import as_names, as_specs, parse_translate_flags
from tfviz.targets import DEFAULT, TARGETS, Target, TargetChoice, target_named
from tfviz.targets.formats import vela
from tfviz.targets.formats.tosa_spelling import is_current
from tfviz.targets.legalizers import legalizer_of
from tfviz.wording import joined, listed

RepairChoice = bool | str | Repair | Iterable[str | Repair]
TOOL_SETTING = "TFVIZ_TF_OPT"

_SIGNLESS = "TOSA has no unsigned types, so a written module takes and gives the same bits as signless ones."


@dataclass(frozen=True)
class Job:
    """The arguments of `tfviz.lower`, as the user gave them."""

    source: Any
    target: TargetChoice | Target = DEFAULT
    passes: str | Iterable[str | Pass] | None = None
    inputs: Any = None
    outputs: str | Iterable[str] | None = None
    signature: str | None = None
    repair: RepairChoice = False
    tool: str | os.PathLike[str] | None = None
    tags: str | Iterable[str] | None = None
    then: Commands | None = None
    quantize: str | None = None
    calibration: Any = None
    keep_float: str | Iterable[str] | None = None


@dataclass(frozen=True)
class PlannedJob:
    """A job whose target, passes and repairs are known to be usable."""

    plan: Plan
    arguments: dict[str, str | list[str]]
    notes: tuple[str, ...]


def with_pasted_command(job: Job) -> Job:
    """Returns `job` with what a pasted command says of the source, its inputs and its outputs."""
    if isinstance(job.then, Iterator):
        job = replace(job, then=list(job.then))
    if isinstance(job.repair, Iterator):
        job = replace(job, repair=list(job.repair))
    if isinstance(job.keep_float, Iterator):
        job = replace(job, keep_float=list(job.keep_float))
    is_line = isinstance(job.source, str) and is_command(job.source)
    texts = [job.source] if is_line else [job.passes] if isinstance(job.passes, str) else job.passes
    text = (
        " ".join(text for text in texts if isinstance(text, str)) if isinstance(texts, list | tuple) else ""
    )
    file, flags = read_import(text)
    if is_line:
        if not file:
            raise InputError("The command names no file. Add the model's path to it.")
        job = replace(job, source=file, passes=job.passes or (text if read_any(text) else None))
    if not flags:
        return job
    inputs = parse_translate_flags(
        *(flags.get(f"tf-input-{key}") for key in ("arrays", "shapes", "data-types"))
    )
    return replace(job, inputs=job.inputs or inputs, outputs=job.outputs or flags.get("tf-output-arrays"))


def plan(job: Job) -> PlannedJob:
    """Checks the job's target, passes and repairs, before the long work of loading its source."""
    target = target_named(job.target)
    if target.accelerator:
        vela.require(target.accelerator)
    limits.pass_seconds()
    tool = os.fspath(job.tool or os.environ.get(TOOL_SETTING, ""))
    if tool and tools.find(tool) is None:
        raise InputError(tools.install_hint(tool))
    embedded = embedded_pipeline_of(job.source)
    passes = (embedded or target.pipeline) if job.passes is None else job.passes
    is_embedded = bool(embedded) and job.passes is None
    if is_embedded:
        require_harmless(embedded)
    try:
        pipeline = resolve(passes, tool, target.ends_in_mlir_opt, tools.pass_names)
    except InputError as error:
        if not is_embedded:
            raise
        raise InputError(
            f"The pipeline of the file's `mlir_reproducer` cannot run. {error} "
            "Give the program that has those passes as `tool` (`--tool`), or other passes as `passes`."
        ) from None
    if embedded:
        is_same = [each.name for each in read_pipeline(embedded)] == [each.name for each in pipeline.passes]
        use = "is the one that runs" if is_embedded or is_same else "did not run, as you gave passes"
        note = f"The pipeline of the file's `mlir_reproducer`, `{embedded}`, {use}."
        pipeline = replace(pipeline, notes=(*pipeline.notes, note))
    appended = appended_passes(job)
    if appended and target.stands_for_file:
        raise InputError(
            f"The module of the target {target.name} stands for a file, which no pass can change. "
            "Leave `then` out, or put your passes before `tflite-converter` in `passes`."
        )
    given: dict[str, str | list[str]] = {
        "input": [str(spec) for spec in as_specs(job.inputs)],
        "output": list(as_names(job.outputs)),
        "signature": job.signature or "",
        "tool": tool,
        "then": as_commands(job.then),
        "tags": ",".join(as_names(job.tags)),
        **_quantization_arguments(job, target),
    }
    own_repairs = own_repairs_of(job.repair)
    given["repair-with"] = [repair.name for repair in own_repairs or ()]
    if own_repairs is not None:
        pipeline = _without_late_island_passes(pipeline)
    arguments = {name: value for name, value in given.items() if value}
    if job.passes is not None or embedded:
        arguments["passes"] = pipeline_text(pipeline.passes)
        _refuse_bad_options(pipeline.passes)
    _refuse_bad_options(appended)
    return PlannedJob(
        Plan(target, pipeline.passes, own_repairs, appended=appended), arguments, pipeline.notes
    )


def _quantization_arguments(job: Job, target: Target) -> dict[str, str | list[str]]:
    """Checks `quantize` and what goes with it, and returns them as command-line values."""
    if job.quantize is None:
        if job.calibration is not None or job.keep_float:
            raise InputError(
                '`calibration` and `keep_float` are for quantizing. Add `quantize="int8"` '
                "(`--quantize int8`), or leave them out."
            )
        return {}
    dtype = (
        str(getattr(job.quantize, "name", getattr(job.quantize, "__name__", job.quantize))).strip().lower()
    )
    if dtype not in DTYPES:
        raise unknown("type for `quantize`", dtype, DTYPES)
    if not target.can_quantize:
        fitting = joined(other.name for other in TARGETS.values() if other.can_quantize)
        raise InputError(
            f"A quantized model lowers only to {fitting}, and to backends based on those. "
            "Choose such a target, or leave `quantize` out."
        )
    if job.passes is not None or job.tool:
        raise InputError(
            "Quantizing takes the model through TFLite's converter, so `passes` and `tool` cannot apply. "
            "Leave them out, or run your own passes afterwards with `then`."
        )
    require_readable(job.calibration)
    file = os.fspath(job.calibration) if isinstance(job.calibration, str | os.PathLike) else ""
    return {"quantize": dtype, "calibration": file, "keep-float": list(as_names(job.keep_float))}


def appended_passes(job: Job) -> tuple[Pass, ...]:
    return read_commands(as_commands(job.then), tools)


def embedded_pipeline_of(source: object) -> str:
    """Returns the pipeline of a crash reproducer, be `source` its text or its path, or else ""."""
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else ""
    if "\n" not in text and os.path.isfile(path := os.path.expanduser(text)):  # noqa: PTH111, PTH113
        is_mlir = path.lower().endswith(".mlir")
        text = files.read_end(path, LONGEST_SECTION).decode(errors="replace") if is_mlir else ""
    return embedded_pipeline(text)


def for_source(job: Job, planned: PlannedJob, source: Source) -> PlannedJob:
    """Returns `planned` without the steps that cannot apply to `source`, and with its converter."""
    program, asked = source.program, planned.plan
    if source.converter:
        _refuse_beside_converter(job, asked, program.name)
        has_unsigned = any(tensor.dtype.startswith("uint") for tensor in (*program.inputs, *program.outputs))
        arguments = {key: text for key, text in planned.arguments.items() if key != "tool"}
        converting = replace(asked, passes=(), converter=source.converter)
        return PlannedJob(converting, arguments, (_SIGNLESS,) if has_unsigned else ())
    module = parse(program.ir)
    if "tfl" in module.dialect_counts() and not planned.arguments.keys() & {"passes", "tool"}:
        raise InputError(
            f"{program.name} is text in the `tfl` dialect, which cannot be lowered: Arm's converter reads "
            "only flatbuffers. Give the .tflite file, or view this text with `tfviz show`."
        )
    if program.parseable:
        return _with_raising(planned, program) if stablehlo.is_in(module) else _without_stablehlo(planned)
    outside = tuple(each for each in asked.passes if each.tool)
    if "passes" in planned.arguments and outside != asked.passes:
        raise InputError(
            f"TensorFlow cannot parse the dialects of {program.name}, so its passes cannot run on it. "
            "Leave the passes out to view it, or run them with another tool, such as --tool mlir-opt."
        )
    return replace(planned, plan=replace(asked, passes=outside, stages=_stages_for_lowered(asked, module)))


def _with_raising(planned: PlannedJob, program: Program) -> PlannedJob:
    """Returns `planned` with the passes that its target needs for StableHLO, unless the user gave some."""
    asked = planned.plan
    if "passes" not in planned.arguments:
        asked = replace(asked, passes=(*asked.target.raising_for(parse(program.ir)), *asked.passes))
    is_symbolic = any(None in (tensor.shape or ()) for tensor in program.inputs)
    if is_symbolic and not asked.target.specification.has_unknown_sizes:
        # No repair can help until the sizes are fixed, and each would say so of every op.
        asked = replace(asked, stages=())
    return replace(planned, plan=asked)


def _without_stablehlo(planned: PlannedJob) -> PlannedJob:
    idle = [repair.name for repair in planned.plan.own_repairs or () if repair.stage == "source"]
    note = f"The source has no StableHLO, so {listed(idle)} had nothing to repair."
    return replace(planned, notes=(*planned.notes, note)) if idle else planned


def _stages_for_lowered(asked: Plan, module: Module) -> tuple[Stage, ...]:
    """Returns the stages of repairs for a module that has no `tf` ops, and that TensorFlow cannot read.

    The late repairs of TOSA know only the spelling of 0.80, and a valid module needs none of them.
    """
    if asked.own_repairs is None or "tosa" not in module.dialect_counts():
        return ("late",) if stablehlo.is_in(module) else ("early", "late")
    validation = None if is_current(module) else asked.target.validate(module.text)
    return ("early", "late") if validation and validation.rejections else ("early",)


def _refuse_beside_converter(job: Job, asked: Plan, name: str) -> None:
    if not asked.target.takes_tflite:
        fitting = " or ".join(target.name for target in TARGETS.values() if target.takes_tflite)
        raise InputError(
            f"{name} is a TFLite file, which lowers only to {fitting} and to backends based on it, unless "
            "it is to be quantized. Choose that target, or give the TensorFlow model that it was made from."
        )
    if job.passes is not None or job.tool:
        raise InputError(
            f"{name} is a TFLite file, which Arm's converter lowers in one step, so `passes` and `tool` "
            "cannot apply. Leave them out, or run your own passes afterwards with `then`."
        )


def _without_late_island_passes(pipeline: Pipeline) -> Pipeline:
    """Drops the passes that need islands, since repairs remove those before the legalizer."""
    names = [each.name for each in pipeline.passes]
    start = next((at for at, name in enumerate(names) if legalizer_of(name)), len(names))
    end = next(
        (at for at in range(start, len(names)) if names[at].endswith("to-executor-conversion")), len(names)
    )
    idle = [at for at in range(start, end) if names[at].startswith("tf-executor-")]
    if not idle:
        return pipeline
    note = f"Repairs leave no islands, so these passes are left out: {listed(names[at] for at in idle)}."
    return Pipeline(
        tuple(each for at, each in enumerate(pipeline.passes) if at not in idle), (*pipeline.notes, note)
    )


def source_of(job: Job) -> Source:
    target = target_named(job.target)
    fixes_batch = not target.specification.has_unknown_sizes
    return open_source(
        job.source, job.inputs, job.outputs, job.signature, fixes_batch, job.tags, target.stands_for_file
    )


def own_repairs_of(repair: object) -> tuple[Repair, ...] | None:
    if repair is None or isinstance(repair, int):
        return () if repair else None
    chosen = tuple(repair) if isinstance(repair, Iterable) and not isinstance(repair, str) else (repair,)
    found = [
        lossy().get(item.strip().lower().replace("_", "-"), item) if isinstance(item, str) else item
        for item in chosen
    ]
    if strangers := [item for item in found if not isinstance(item, Repair)]:
        raise InputError(
            f"There is no repair {strangers[0]!r}. `repair` takes True, False, or a list of functions marked "
            f"with `@tfviz.repair` and of these names: {', '.join(lossy())}."
        )
    return tuple(item for item in found if isinstance(item, Repair))


def _refuse_bad_options(passes: Iterable[Pass]) -> None:
    for each in dict.fromkeys(passes):
        if each.options and (not each.tool or tools.find(each.tool)):
            result = Compiler().attempt(EMPTY_MODULE, [each])
            if isinstance(result, PassFailure) and "failed to add" in result.diagnostic:
                reason = result.diagnostic.partition("failed to add")[0].strip(" \n:") or "they are not valid"
                raise InputError(
                    f"{each.name} rejects the options {each.options!r}: {reason}. Correct or drop them."
                )
