"""What every way of running a module takes, and how it gives up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tfviz import engine
from tfviz.errors import TfvizError, WorkerError
from tfviz.ir import Module, Op

Arrays = list[np.ndarray]

_MOST_REASON_CHARACTERS = 300
_SECONDS = 1800.0


class NotRun(TfvizError):
    """A module could not be run. The message says why."""

    def __init__(self, reason: str, is_overrun: bool = False) -> None:
        super().__init__(reason)
        self.is_overrun = is_overrun


@dataclass(frozen=True)
class Invocation:
    """A module, and one list of arguments for each call of its entry function."""

    text: str
    calls: list[Arrays]
    like: Arrays = field(default_factory=list)
    """Arrays with the ranks and dtypes of the results. Only llvm needs them, as its pointers have no type."""


Results = list[Arrays] | NotRun
"""Those of each call, or why there are none."""


@dataclass(frozen=True, eq=False)
class Runner:
    name: str
    identify: Callable[[], str]
    """Its name with its version. It raises where the runner is missing."""
    run_each: Callable[[list[Invocation], Path | None], list[Results]]
    """The second argument is the folder of the blobs."""
    libraries: tuple[str, ...] = ()
    """The packages that it comes from."""

    def run(
        self,
        text: str,
        inputs: Sequence[ArrayLike],
        blobs: Path | None = None,
        like: Sequence[np.ndarray] = (),
    ) -> Arrays:
        [results] = self.run_each([Invocation(text, [list(map(np.asarray, inputs))], list(like))], blobs)
        if isinstance(results, NotRun):
            raise results
        return results[0]


def in_worker(name: str, function: str, invocations: list[Invocation], blobs: Path | None) -> list[Results]:
    """`function` gives each invocation's results or a reason. One that crashes it costs only its own."""
    if not invocations:
        return []
    try:
        results = engine.call(
            function, invocations, blobs, returns=list[list[Arrays] | str], timeout=_SECONDS
        )
        return [NotRun(one) if isinstance(one, str) else one for one in results]
    except WorkerError as error:
        if len(invocations) == 1 or error.kind != "crash":
            reason = f"{name} did not finish: {str(error).splitlines()[0]}"
            return [NotRun(reason, error.is_overrun)] * len(invocations)
    halves = invocations[: len(invocations) // 2], invocations[len(invocations) // 2 :]
    return [one for half in halves for one in in_worker(name, function, half, blobs)]


def entry_of(module: Module) -> Op:
    if module.entry is None:
        raise NotRun("The module has no function to run.")
    return module.entry


def brief(message: str) -> str:
    return " ".join(message.split())[:_MOST_REASON_CHARACTERS]
