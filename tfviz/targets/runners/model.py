"""What every way of running a module takes, and how it gives up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tfviz import engine, limits
from tfviz.errors import TfvizError, WorkerError
from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.constants import blobs
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import TensorType

Arrays = list[np.ndarray]

_MOST_REASON_CHARACTERS = 300


class NotRun(TfvizError):
    """A module could not be run. The message says why."""

    def __init__(self, reason: str, is_overrun: bool = False) -> None:
        super().__init__(reason)
        self.is_overrun = is_overrun


class Undefined(NotRun):
    """The module ran into a case for which its specification defines no result."""


class Refused(NotRun):
    """The runner itself rejected the module."""


@dataclass(frozen=True)
class Obstacle:
    """A `NotRun` on its way out of the worker."""

    reason: str
    is_refusal: bool


@dataclass(frozen=True)
class Invocation:
    """A module, and one list of arguments for each call of its entry function."""

    text: str
    calls: list[Arrays]
    like: Arrays = field(default_factory=list)
    """Arrays with the ranks and dtypes of the results. Only llvm needs them, as its pointers have no type."""
    inner_names: list[str] = field(default_factory=list)
    """Tensors inside the model to give after the outputs. Only TFLite's interpreter has names for them."""


Results = list[Arrays] | NotRun
"""The results of each call, or the reason why there are none."""
Outcomes = list[list[Arrays] | Obstacle]
"""The results of several invocations, as they leave the worker."""


@dataclass(frozen=True, eq=False)
class Runner:
    """A program that runs modules."""

    name: str
    identify: Callable[[], str]
    """Returns the runner's name with its version. Raises an error if the runner is missing."""
    run_each: Callable[[list[Invocation], Path | None], list[Results]]
    """Runs each invocation. The second argument is the folder of the blobs."""
    packages: Callable[[], dict[str, str]] = dict
    """Returns the version of each package that it comes from."""
    clamps_infinities: bool = False
    """Whether its arithmetic gives the largest float in the place of an infinity."""

    def run(
        self,
        text: str,
        inputs: Sequence[ArrayLike],
        folder: Path | None = None,
        like: Sequence[np.ndarray] = (),
    ) -> Arrays:
        """Returns the results of one call of the module `text`. Raises `NotRun` if there are none."""
        return self.run_calls(Invocation(text, [list(map(np.asarray, inputs))], list(like)), folder)[0]

    def run_calls(self, invocation: Invocation, folder: Path | None = None) -> list[Arrays]:
        """Returns the results of each call of `invocation`. Raises `NotRun` if there are none."""
        [results] = self.run_each([invocation], folder)
        if isinstance(results, NotRun):
            raise results
        return results


def in_worker(
    name: str, function: str, invocations: list[Invocation], folder: Path | None, **where: Any
) -> list[Results]:
    """Runs the invocations by `function`, in the worker. One that crashes it does not cost the others.

    `where` has the arguments of `engine.call` that choose the worker.
    """
    if not invocations:
        return []
    try:
        outcomes = engine.call(
            function, invocations, folder, returns=Outcomes, timeout=limits.RUN_SECONDS, **where
        )
        return [
            (Refused if outcome.is_refusal else NotRun)(outcome.reason)
            if isinstance(outcome, Obstacle)
            else outcome
            for outcome in outcomes
        ]
    except WorkerError as error:
        if len(invocations) == 1 or error.kind != "crash":
            return [_unfinished(name, error)] * len(invocations)
    halves = invocations[: len(invocations) // 2], invocations[len(invocations) // 2 :]
    return [results for half in halves for results in in_worker(name, function, half, folder, **where)]


def worker_result(name: str, function: str, *arguments: Any, returns: Any) -> Any:
    """Returns what `function` gives in the worker, where the runner `name` runs one call.

    The function gives the type `returns`, or as a string the reason for a `NotRun`.
    """
    try:
        reply = engine.call(function, *arguments, returns=returns | str, timeout=limits.RUN_SECONDS)
    except WorkerError as error:
        raise _unfinished(name, error) from None
    if isinstance(reply, str):
        raise NotRun(reply)
    return reply


def _unfinished(name: str, error: WorkerError) -> NotRun:
    return NotRun(f"{name} did not finish: {str(error).splitlines()[0]}", error.is_overrun)


def one_by_one(
    run: Callable[[Invocation, Path | None], list[Arrays]], invocations: list[Invocation], folder: Path | None
) -> list[Results]:
    outcomes: list[Results] = []
    for invocation in invocations:
        try:
            outcomes.append(run(invocation, folder))
        except NotRun as error:
            outcomes.append(error)
    return outcomes


def as_replies(outcomes: list[Results]) -> Outcomes:
    return [
        Obstacle(str(outcome), isinstance(outcome, Refused)) if isinstance(outcome, NotRun) else outcome
        for outcome in outcomes
    ]


def tensor_types(values: Sequence[Value]) -> list[TensorType]:
    for value in values:
        if value.tensor is None or value.tensor.dtype in (None, "string"):
            raise NotRun(f"A value of type {value.type} cannot be passed to or from the module.")
    return [value.tensor for value in values if value.tensor]


def as_arguments(inputs: Arrays, entry: Op) -> Arrays:
    """Returns `inputs` in the dtypes of the arguments of `entry`, which a repair may have narrowed."""
    if len(inputs) != len(entry.arguments):
        raise NotRun(f"The module takes {len(entry.arguments)} arguments, not {len(inputs)}.")
    types = tensor_types(entry.arguments)
    return [np.asarray(array, type.dtype, order="C") for array, type in zip(inputs, types, strict=True)]


def float_weights(entry: Op) -> list[Op]:
    """Returns the float constants of `entry` that lie in blobs. Integers may be shapes, which must stay."""
    constants = (op for op in entry.terminator.block.ops if op.is_constant and op.results[0].is_float)
    return [op for op in constants if blobs.is_blob(op)]


def as_last_arguments(entry: Op, constants: Sequence[Op]) -> str:
    """Returns the module of `entry`, with a further argument in the place of each of the `constants`."""
    rewriter = Rewriter(entry.module)
    for op in constants:
        rewriter.replace(op, [rewriter.add_argument(entry, op.results[0].type)])
    return rewriter.text()


def with_weights_as_arguments(text: str, folder: Path | None) -> tuple[str, Arrays]:
    """Returns the module with its float weights as last arguments, and the values of those.

    A compiler would take minutes to build them into its program.
    """
    entry = entry_of(parse(text))
    weights = float_weights(entry)
    text = as_last_arguments(entry, weights)
    text = "".join(blobs.expand(text, folder)) if folder else text
    return text, [np.asarray(blobs.load(op, folder)) for op in weights]


def entry_of(module: Module) -> Op:
    if module.entry is None:
        raise NotRun("The module has no function to run.")
    return module.entry


def brief(message: str) -> str:
    return " ".join(message.split())[:_MOST_REASON_CHARACTERS]
