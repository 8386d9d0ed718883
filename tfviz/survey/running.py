"""Runs a survey: it reads the cached results, and hands the other tasks to an executor."""

import math
import os
import secrets
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import takewhile
from typing import Any

from tfviz import files, limits
from tfviz.cache import FOLDER_SETTING
from tfviz.engine import installation, selection, versions
from tfviz.errors import InputError
from tfviz.pipelines import Pass
from tfviz.progress import progress_bar
from tfviz.record.model import Cause
from tfviz.repairs import Repair, built_in
from tfviz.runner.job import Job, RepairChoice, own_repairs_of, plan
from tfviz.runner.source_files import files_of_options
from tfviz.sources.recognition import as_request
from tfviz.sources.request import Choices
from tfviz.survey import kept, machine, own_code, pool
from tfviz.survey.cache import ResultCache
from tfviz.survey.listing import as_items, files_of_models, read_models
from tfviz.survey.model import Model, OwnCode, Result, Row, SurveyRecord, Task
from tfviz.targets import Target, TargetChoice, target_named

_Batch = tuple[Task, ...]
_Finished = Generator[dict[Task, Result], None, None]


@dataclass(frozen=True)
class Surveyed:
    """A survey's record, with the parts that are not saved and exist only in the process that ran it."""

    record: SurveyRecord
    own_code: dict[str, OwnCode | None] = field(default_factory=dict)
    """The user's own repairs and rule, by target."""
    cache: ResultCache | None = None
    sources: files.Sources = ()
    """The files that it was made from, which no output may overwrite."""


def run_survey(
    models: Any,
    targets: TargetChoice | Iterable[TargetChoice],
    inputs: Any,
    passes: Any,
    repair: RepairChoice,
    check: bool,
    workers: int | None,
    executor: Executor | None,
    cache: bool | files.PathLike,
    timeout: float,
    memory: float | None,
    progress: bool,
) -> Surveyed:
    """Lower each model to each target. docs/reference/surveys.md explains the options."""
    _refuse_bad_options(workers, executor, timeout, memory)
    chosen = chosen_targets(targets, passes)
    # A mistake that every model would meet is refused here, once.
    planned, added = plan(Job(None, chosen[0], passes)), own_repairs_of(repair)
    pipeline = None if passes is None else planned.plan.passes
    templates = {target.label: _tasks_for(target, pipeline, added, bool(check)) for target in chosen}
    items = as_items(models)
    listed, notes = read_models(items, inputs)
    sources = (*files_of_models(items), *files_of_options(chosen, added))
    store = ResultCache(None if cache is True else cache) if cache else None
    if not selection.is_at_hand():
        _install_engine(listed, progress)
    memory_bytes = None if memory is None else math.ceil(memory * machine.GB)
    task_limits = pool.TaskLimits(timeout, memory_bytes, _cache_settings(cache, is_local=executor is None))
    rows = _rows(listed, templates, store, _RunOptions(workers, executor, task_limits, progress))
    record = SurveyRecord(
        tuple(rows),
        {label: tuple(extra.spec for extra in tasks[0].pipeline) for label, tasks in templates.items()},
        pipeline,
        added is not None,
        bool(check),
        versions.of_engine()
        | {key: value for target in chosen for key, value in target.compiler_versions().items()},
        str(date.today()),
        {target.label: target.backend for target in chosen if target.backend},
        tuple(extra.name for extra in added or ()),
        notes,
        has_shareable_results=True,
    )
    return Surveyed(record, {label: tasks[0].own_code for label, tasks in templates.items()}, store, sources)


def _install_engine(models: Sequence[Model], shows_progress: bool) -> None:
    """Installs the engine, unless no model could be imported. Then it raises the error of the first."""
    problems = list(takewhile(bool, map(_problem_of, models)))
    if models and len(problems) == len(models):
        raise InputError(problems[0])
    with progress_bar(shows_progress) as progress, installation.reporting_to(progress):
        selection.require()


def _problem_of(model: Model) -> str:
    try:
        as_request(model.source, Choices())
    except InputError as error:
        return model.problem or str(error)
    return model.problem


def _cache_settings(cache: bool | files.PathLike, is_local: bool) -> dict[str, str]:
    """Returns the variables that give the workers' imports the survey's own cache, or none."""
    if cache is True:
        return {}
    return {FOLDER_SETTING: os.fspath(cache)} if cache and is_local else {limits.CACHE_SETTING: "0"}


def _tasks_for(
    target: Target, passes: tuple[Pass, ...] | None, added: tuple[Repair, ...] | None, check: bool
) -> _Batch:
    """Returns the tasks of one row, without a model: with repairs if `added` is given, and without."""
    rule = target.rule if target.backend else None
    stock = Task(Model("", ""), target.name, passes, backend=target.backend, own_code=own_code.pack((), rule))
    if added is None:
        return (replace(stock, check=check),)
    names = tuple(repair.name for repair in added if repair in built_in())
    code = own_code.pack([repair for repair in added if repair not in built_in()], rule)
    return replace(stock, repair=True, check=check, repair_with=names, own_code=code), stock


@dataclass(frozen=True)
class _RunOptions:
    workers: int | None
    executor: Executor | None
    task_limits: pool.TaskLimits
    shows_progress: bool


def _rows(
    models: Sequence[Model], templates: dict[str, _Batch], store: ResultCache | None, options: _RunOptions
) -> list[Row]:
    from tqdm.auto import tqdm

    rows: list[Row] = []
    known: dict[Task, Result] = {}

    def tasks_of(model: Model) -> dict[str, _Batch]:
        return {
            label: tuple(replace(task, model=model) for task in batch) for label, batch in templates.items()
        }

    def close(model: Model) -> None:
        ended = [Row(model, label, *map(known.pop, tasks)) for label, tasks in tasks_of(model).items()]
        rows[:] = kept.within_room([*rows, *ended])

    pending = []
    for model in models:
        batch = [task for tasks in tasks_of(model).values() for task in tasks]
        known |= {task: result for task in batch if (result := _known(task, store))}
        if left := tuple(task for task in batch if task not in known):
            pending.append(left)
        else:
            close(model)
    executor, task_limits = options.executor, options.task_limits
    work = (
        _on_executor(executor, pending, task_limits)
        if executor
        else _locally(options.workers, pending, task_limits)
    )
    done, is_shown = len(models) - len(pending), options.shows_progress and pending
    with (
        tqdm(total=len(models), initial=done, unit="model", disable=not is_shown, leave=False) as bar,
        closing(work),
    ):
        for finished in work:
            known |= finished
            for task, result in finished.items():
                if store:
                    store.put(task, result)
            close(task.model)
            bar.set_postfix_str(task.model.name, refresh=False)
            bar.update()
    places = {model: place for place, model in enumerate(models)}
    return sorted(rows, key=lambda row: places[row.model])


def _known(task: Task, store: ResultCache | None) -> Result | None:
    if task.model.problem:
        return Result().stopped(Cause.BAD_INPUT, task.model.problem)
    return store.get(task) if store else None


def _refuse_bad_options(workers: Any, executor: Any, timeout: Any, memory: Any) -> None:
    if executor is not None and not isinstance(executor, Executor):
        raise InputError(
            f"A {type(executor).__name__} is not a concurrent.futures.Executor. "
            "For Dask, give `client.get_executor()`."
        )
    if executor is not None and workers is not None:
        raise InputError("An executor brings its own workers. Leave out `workers`.")
    if workers is not None and (not isinstance(workers, int) or workers < 1):
        raise InputError(f"`workers` is {workers!r}. Give a whole number from 1 up.")
    for name, value, unit in (
        ("timeout", timeout, "seconds"),
        ("memory", 1 if memory is None else memory, "GB"),
    ):
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise InputError(f"`{name}` is {value!r}. Give a positive number of {unit}.")


def chosen_targets(given: TargetChoice | Iterable[TargetChoice], passes: Any) -> list[Target]:
    """Returns the targets that `given` names. The user's own `passes` can serve only one."""
    found: dict[str, Target] = {}
    for choice in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        is_list = isinstance(choice, str) and not files.read_start(choice, 1)
        for target in map(target_named, str(choice).split(",") if is_list else [choice]):
            first = found.setdefault(target.label, target)
            if (first.backend, first.rule) != (target.backend, target.rule):
                raise InputError(f"Two backends have the name {target.label}. Rename one.")
    if not found:
        raise InputError("There is no target to lower to. Give one, such as tosa.")
    if passes is not None and len(found) > 1:
        raise InputError("One list of passes cannot serve several targets. Give one target.")
    return list(found.values())


def _locally(workers: int | None, batches: list[_Batch], task_limits: pool.TaskLimits) -> _Finished:
    """Workers share the memory. A model that outgrows its share runs again at the end, alone."""
    count = min(workers or machine.workers(), len(batches))
    if count <= 1 or task_limits.memory_bytes:
        yield from _on_threads(max(count, 1), batches, task_limits)
        return
    share = replace(task_limits, memory_bytes=machine.spare_memory() // count)
    out_of_memory = []
    with closing(_on_threads(count, batches, share)) as work:
        for finished in work:
            if any(result.stopped_by == Cause.OUT_OF_MEMORY for result in finished.values()):
                out_of_memory.append(tuple(finished))
            else:
                yield finished
    yield from _on_threads(1, out_of_memory, task_limits)


def _on_threads(count: int, batches: list[_Batch], task_limits: pool.TaskLimits) -> _Finished:
    with ThreadPoolExecutor(count, "tfviz-survey") as executor:
        yield from _on_executor(executor, batches, task_limits)


def _on_executor(executor: Executor, batches: list[_Batch], task_limits: pool.TaskLimits) -> _Finished:
    survey_id = secrets.token_hex(8)
    futures: dict[Future[list[Result]], _Batch] = {}
    try:
        for batch in batches:
            futures[executor.submit(pool.run, survey_id, batch, task_limits)] = batch
        for future in as_completed(futures):
            batch = futures[future]
            try:
                results = future.result()
            except Exception as error:
                reason = f"The executor gave no result: {type(error).__name__}: {error}"
                results = [Result().stopped(Cause.CRASH, reason)] * len(batch)
            yield dict(zip(batch, results, strict=True))
    finally:
        for future in futures:
            future.cancel()
        pool.close(survey_id)
