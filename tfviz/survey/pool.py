"""Runs tasks in a warm process of their own, and ends it when it hangs or grows too large.

An executor only ever waits here, so no model can take down its threads, processes or cluster.
"""

import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field, replace
from multiprocessing.connection import wait

from tfviz.engine import selection, wire
from tfviz.engine.interpreter import OWN
from tfviz.engine.process import Child
from tfviz.errors import TfvizError
from tfviz.record.model import Cause
from tfviz.survey import machine
from tfviz.survey.model import Result, Task

# On another machine nothing tells a worker that the survey is over, so it ends once it is long idle.
IDLE_SECONDS = 30.0
_WATCH_SECONDS = 0.25


@dataclass(frozen=True)
class TaskLimits:
    seconds: float
    """The time limit for each stage of a task."""
    memory_bytes: int | None
    """The memory limit, or None for all that the machine can spare."""
    cache_settings: dict[str, str] = field(default_factory=dict)
    """The variables that say where imports may be kept."""


class _SurveyWorker(Child):
    def __init__(self, settings: dict[str, str]) -> None:
        # The user's own repairs need the user's libraries, and tfviz's public names.
        super().__init__(OWN, "tfviz.survey.worker", settings, needs_api=True)
        self._spare_bytes = machine.spare_memory()
        self._last_used = time.monotonic()

    def run(self, task: Task, task_limits: TaskLimits) -> Result:
        started = time.monotonic()
        result = Result()
        try:
            wire.send(self.connection, task)
            while not (overrun := self._await_stage(task_limits)):
                if (newer := wire.receive(self.connection, Result | None)) is None:
                    break
                result = newer
        except (EOFError, OSError):
            overrun = Cause.CRASH, "The process that ran it died. The system may have run out of memory."
        if overrun:
            self.end()
            result = result.stopped(*overrun)
        self._last_used = time.monotonic()
        return replace(result, seconds=self._last_used - started)

    def is_ready(self) -> bool:
        return self.is_running and time.monotonic() - self._last_used < IDLE_SECONDS

    def _await_stage(self, task_limits: TaskLimits) -> tuple[Cause, str] | None:
        """Waits for the worker's next message. Returns a cause and a reason if it exceeds a limit first."""
        deadline = time.monotonic() + task_limits.seconds
        most_bytes = task_limits.memory_bytes or self._spare_bytes
        while not wait([self.connection], _WATCH_SECONDS):
            if time.monotonic() > deadline:
                return Cause.TIMEOUT, f"Stopped after {task_limits.seconds:g} s. Allow more with `timeout`."
            if self.memory() > most_bytes:
                reason = f"Stopped for using over {most_bytes / machine.GB:.3g} GB. Allow more with `memory`."
                return Cause.OUT_OF_MEMORY, reason
        return None


@dataclass
class _Pool:
    idle: list[_SurveyWorker] = field(default_factory=list)
    busy: set[_SurveyWorker] = field(default_factory=set)
    is_closed: bool = False


_pools: defaultdict[str, _Pool] = defaultdict(_Pool)
_lock = threading.Lock()


def run(survey_id: str, tasks: tuple[Task, ...], task_limits: TaskLimits) -> list[Result]:
    """Runs one model's tasks in one worker, so that they share its import. An executor calls this."""
    # On another machine this may install the engine, which must not count against a task's time.
    selection.require()
    results: list[Result] = []
    worker = None
    try:
        for task in tasks:
            if results and not results[-1].imported:
                results.append(replace(results[-1], seconds=0.0))
                continue
            worker = _ready_worker(survey_id, worker, task_limits)
            results.append(worker.run(task, task_limits))
    finally:
        if worker is not None:
            _give_back(survey_id, worker)
    return results


def close(survey_id: str) -> None:
    """End the survey's workers that this process started, busy ones too."""
    with _lock:
        pool = _pools[survey_id]
        pool.is_closed = True
        for worker in pool.busy:
            worker.kill()
        while pool.idle:
            pool.idle.pop().end()


def _ready_worker(survey_id: str, current: _SurveyWorker | None, task_limits: TaskLimits) -> _SurveyWorker:
    with _lock:
        pool = _pools[survey_id]
        if pool.is_closed:
            raise TfvizError("The survey was stopped.")
        worker = current or (pool.idle.pop() if pool.idle else None)
        if worker is not None and not worker.is_ready():
            pool.busy.discard(worker)
            worker.end()
            worker = None
        worker = worker or _SurveyWorker(task_limits.cache_settings)
        pool.busy.add(worker)
        return worker


def _give_back(survey_id: str, worker: _SurveyWorker) -> None:
    with _lock:
        pool = _pools[survey_id]
        pool.busy.discard(worker)
        if pool.is_closed:
            worker.end()
        else:
            pool.idle.append(worker)
