"""Results kept on disk as they come, so that an interrupted survey resumes and a repeat is quick."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from tfviz import files, limits
from tfviz.cache import Cache, fingerprint, fingerprints, key_of
from tfviz.engine import tools, versions
from tfviz.errors import TfvizError
from tfviz.sources.huggingface import ModelRef, current_commit
from tfviz.survey.model import Model, Result, Task
from tfviz.survey.own_code import own_files
from tfviz.targets.formats import vela


class ResultCache:
    def __init__(self, folder: files.PathLike | None) -> None:
        """`folder` holds the cache. With None, it lies in its usual place."""
        self._cache = Cache(folder)
        self._identities: dict[Model, Any] = {}
        self._keys: dict[Task, str] = {}

    def get(self, task: Task) -> Result | None:
        """Returns the cached result of `task`, or None if there is none or it is damaged."""
        return self._cache.read(self._key(task), Result)

    def put(self, task: Task, result: Result) -> None:
        key = self._key(task)
        if result.repeatable and self._identities[task.model] is not None:
            self._cache.write(key, result)

    def drawing(self, subject: list[bytes], draw: Callable[[], str]) -> str:
        """Returns the result of `draw`, cached by `subject` until tfviz's code or views change."""
        key = key_of(subject, _views(), str(Path.cwd()))
        if (drawn := self._cache.read(key, str)) is None:
            drawn = draw()
            with suppress(TfvizError):
                self._cache.write(key, drawn)
        return drawn

    def _key(self, task: Task) -> str:
        """Returns the task's key. It is computed before the run, so a file edited meanwhile misses later."""
        if task.model not in self._identities:
            self._identities[task.model] = _identity(task.model.source)
        if task not in self._keys:
            programs = {step.tool for step in task.pipeline} | {os.environ.get("TFVIZ_TF_OPT", "")}
            found = [tools.find(program) for program in sorted(programs) if program]
            self._keys[task] = key_of(
                replace(task, model=replace(task.model, name=""), passes=task.pipeline, own_code=None),
                task.own_code and [task.own_code.packed, self._own_files],
                self._identities[task.model],
                [path and fingerprint(Path(path)) for path in found],
                limits.pass_seconds(),
                versions.of_engine(),
                task.backend and task.backend.accelerator and vela.version(),
            )
        return self._keys[task]

    @cached_property
    def _own_files(self) -> list[Any]:
        return fingerprints(own_files())


def _identity(source: ModelRef | str) -> Any:
    """Returns a fingerprint of the source's current content, or None if it cannot be read."""
    try:
        if isinstance(source, str):
            return fingerprint(Path(source))
        if source.kind == "folder":
            return fingerprint(Path(source.location))
        return current_commit(source) if source.kind == "hub" else source.location
    except (TfvizError, OSError):
        return None


@cache
def _views() -> list[Any]:
    return fingerprints(sorted((Path(__file__).parents[1] / "views").glob("*.*")))
