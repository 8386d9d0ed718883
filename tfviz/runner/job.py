"""What the user asked for, and the checks on it that come before any work."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from tfviz import limits
from tfviz.compilation.driver import Plan
from tfviz.engine import tools
from tfviz.engine.compiler import Compiler
from tfviz.errors import InputError, PassFailure
from tfviz.ir.grafting import EMPTY_MODULE
from tfviz.pipelines import Pass, Pipeline, pipeline_text, resolve
from tfviz.pipelines.flags import is_command, read_any, read_import
from tfviz.repairs import Repair, lossy
from tfviz.sources import Source, open_source
from tfviz.sources.inputs import as_names, as_specs, parse_translate_flags
from tfviz.targets import DEFAULT, Target, TargetChoice, target_named
from tfviz.targets.legalizers import legalizer_of
from tfviz.wording import listed

RepairChoice = bool | str | Repair | Iterable[str | Repair]
TOOL_SETTING = "TFVIZ_TF_OPT"


@dataclass(frozen=True)
class Job:
    source: Any
    target: TargetChoice | Target = DEFAULT
    passes: str | Iterable[str | Pass] | None = None
    inputs: Any = None
    outputs: str | Iterable[str] | None = None
    signature: str | None = None
    repair: RepairChoice = False
    tool: str | os.PathLike[str] | None = None
    tags: str | Iterable[str] | None = None


@dataclass(frozen=True)
class PlannedJob:
    """A job whose target, passes and repairs are known to be usable."""

    plan: Plan
    arguments: dict[str, str | list[str]]
    notes: tuple[str, ...]


def settled(job: Job) -> Job:
    """With what a pasted command says of the source, its inputs and its outputs."""
    if isinstance(job.repair, Iterator):
        job = replace(job, repair=list(job.repair))
    is_line = isinstance(job.source, str) and is_command(job.source)
    texts = [job.source] if is_line else [job.passes] if isinstance(job.passes, str) else job.passes
    text = " ".join(one for one in texts if isinstance(one, str)) if isinstance(texts, list | tuple) else ""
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
    target = target_named(job.target)
    limits.pass_seconds()
    tool = os.fspath(job.tool or os.environ.get(TOOL_SETTING, ""))
    if tool and tools.find(tool) is None:
        raise InputError(tools.install_hint(tool))
    passes = target.pipeline if job.passes is None else job.passes
    pipeline = resolve(passes, tool, target.ends_in_mlir_opt, tools.pass_names)
    given: dict[str, str | list[str]] = {
        "input": [str(spec) for spec in as_specs(job.inputs)],
        "output": list(as_names(job.outputs)),
        "signature": job.signature or "",
        "tool": tool,
        "tags": ",".join(as_names(job.tags)),
    }
    own_repairs = own_repairs_of(job.repair)
    given["repair-with"] = [one.name for one in own_repairs or ()]
    if own_repairs is not None:
        pipeline = _without_late_island_passes(pipeline)
    arguments = {name: value for name, value in given.items() if value}
    if job.passes is not None:
        arguments["passes"] = pipeline_text(pipeline.passes)
        _refuse_bad_options(pipeline.passes)
    return PlannedJob(Plan(target, pipeline.passes, own_repairs), arguments, pipeline.notes)


def _without_late_island_passes(pipeline: Pipeline) -> Pipeline:
    """Repairs take the graph out of its islands before the legalizer, and these passes fail without any."""
    names = [one.name for one in pipeline.passes]
    start = next((at for at, name in enumerate(names) if legalizer_of(name)), len(names))
    end = next(
        (at for at in range(start, len(names)) if names[at].endswith("to-executor-conversion")), len(names)
    )
    idle = [at for at in range(start, end) if names[at].startswith("tf-executor-")]
    if not idle:
        return pipeline
    note = f"Repairs leave no islands, so these passes are left out: {listed(names[at] for at in idle)}."
    return Pipeline(
        tuple(one for at, one in enumerate(pipeline.passes) if at not in idle), (*pipeline.notes, note)
    )


def source_of(job: Job) -> Source:
    fixes_batch = not target_named(job.target).specification.has_unknown_sizes
    return open_source(job.source, job.inputs, job.outputs, job.signature, fixes_batch, job.tags)


def own_repairs_of(repair: object) -> tuple[Repair, ...] | None:
    if repair is None or isinstance(repair, int):
        return () if repair else None
    chosen = tuple(repair) if isinstance(repair, Iterable) and not isinstance(repair, str) else (repair,)
    found = [
        lossy().get(one.strip().lower().replace("_", "-"), one) if isinstance(one, str) else one
        for one in chosen
    ]
    if strangers := [one for one in found if not isinstance(one, Repair)]:
        raise InputError(
            f"There is no repair {strangers[0]!r}. `repair` takes True, False, or a list of functions marked "
            f"with `@tfviz.repair` and of these names: {', '.join(lossy())}."
        )
    return tuple(one for one in found if isinstance(one, Repair))


def _refuse_bad_options(passes: Iterable[Pass]) -> None:
    for one in dict.fromkeys(passes):
        if one.options and (not one.tool or tools.find(one.tool)):
            result = Compiler().attempt(EMPTY_MODULE, [one])
            if isinstance(result, PassFailure) and "failed to add" in result.diagnostic:
                reason = result.diagnostic.partition("failed to add")[0].strip(" \n:") or "they are not valid"
                raise InputError(
                    f"{one.name} rejects the options {one.options!r}: {reason}. Correct or drop them."
                )
