"""From a list of models to a survey: what is cached is read, and the rest is handed to an executor."""

import math
import secrets
from collections.abc import Generator, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import closing
from datetime import date
from typing import Any

from tfviz import files
from tfviz.errors import InputError
from tfviz.record.model import Cause
from tfviz.runner.job import Job, plan
from tfviz.survey import machine, pool
from tfviz.survey.cache import Cache, versions
from tfviz.survey.listing import read_models
from tfviz.survey.model import Model, Result, Row, SurveyRecord, Task
from tfviz.targets import target_named

_Batch = tuple[Task, ...]
_Finished = Generator[dict[Task, Result], None, None]


def run_survey(
    models: Any,
    targets: str | Iterable[str],
    inputs: Any,
    passes: Any,
    repair: bool,
    check: bool,
    workers: int | None,
    executor: Executor | None,
    cache: bool | files.PathLike,
    timeout: float,
    memory: float | None,
    progress: bool,
) -> SurveyRecord:
    """Lower each model to each target. docs/surveys.md explains the options."""
    from tqdm.auto import tqdm

    _refuse_bad_options(repair, workers, executor, timeout, memory)
    target_names = _target_names(targets, passes)
    # A mistake that every model would meet is refused here, once.
    planned = plan(Job(None, target_names[0], passes))
    pipeline = None if passes is None else planned.plan.passes
    listed = read_models(models, inputs)
    store = Cache(None if cache is True else cache) if cache else None

    def tasks(model: Model, target: str) -> _Batch:
        """The task that the row is about, then the stock one beside it."""
        final = Task(model, target, pipeline, repair, bool(check))
        return (final, Task(model, target, pipeline)) if repair else (final,)

    batches = [tuple(task for target in target_names for task in tasks(model, target)) for model in listed]
    results = {task: kept for batch in batches for task in batch if store and (kept := store.get(task))}
    pending = [left for batch in batches if (left := tuple(t for t in batch if t not in results))]
    allowance = pool.Allowance(timeout, None if memory is None else math.ceil(memory * machine.GB))
    work = _on_executor(executor, pending, allowance) if executor else _locally(workers, pending, allowance)
    done = len(batches) - len(pending)
    bar = tqdm(
        total=len(batches), initial=done, unit="model", disable=not (progress and pending), leave=False
    )
    with bar, closing(work):
        for finished in work:
            results |= finished
            for task, result in finished.items():
                if store:
                    store.put(task, result)
            bar.set_postfix_str(task.model.name, refresh=False)
            bar.update()

    rows = tuple(
        Row(model, target, *(results[task] for task in tasks(model, target)))
        for model in listed
        for target in target_names
    )
    specs = {task.target: tuple(one.spec for one in task.pipeline) for task in batches[0]}
    return SurveyRecord(rows, specs, pipeline, repair, bool(check), versions(), str(date.today()))


def _refuse_bad_options(repair: Any, workers: Any, executor: Any, timeout: Any, memory: Any) -> None:
    if not isinstance(repair, bool):
        raise InputError("A survey runs the built-in repairs only. Give repair=True, or use `lower`.")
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


def _target_names(targets: str | Iterable[str], passes: Any) -> tuple[str, ...]:
    written = targets.split(",") if isinstance(targets, str) else targets
    names = tuple(dict.fromkeys(target_named(name).name for name in written))
    if not names:
        raise InputError("There is no target to lower to. Give one, such as tosa.")
    if passes is not None and len(names) > 1:
        raise InputError("One list of passes cannot serve several targets. Give one target.")
    return names


def _locally(workers: int | None, batches: list[_Batch], allowance: pool.Allowance) -> _Finished:
    """Workers share the memory. A model that outgrows its share runs again at the end, alone."""
    count = min(workers or machine.workers(), len(batches))
    if count <= 1 or allowance.memory_bytes:
        yield from _on_threads(max(count, 1), batches, allowance)
        return
    share = pool.Allowance(allowance.seconds, machine.spare_memory() // count)
    cramped = []
    with closing(_on_threads(count, batches, share)) as work:
        for finished in work:
            if any(result.stopped_by == Cause.OUT_OF_MEMORY for result in finished.values()):
                cramped.append(tuple(finished))
            else:
                yield finished
    yield from _on_threads(1, cramped, allowance)


def _on_threads(count: int, batches: list[_Batch], allowance: pool.Allowance) -> _Finished:
    with ThreadPoolExecutor(count, "tfviz-survey") as executor:
        yield from _on_executor(executor, batches, allowance)


def _on_executor(executor: Executor, batches: list[_Batch], allowance: pool.Allowance) -> _Finished:
    survey_id = secrets.token_hex(8)
    futures: dict[Future[list[Result]], _Batch] = {}
    try:
        for batch in batches:
            futures[executor.submit(pool.run, survey_id, batch, allowance)] = batch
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
