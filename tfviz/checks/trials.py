"""Chooses the sets of inputs that a check runs: ordinary ones, awkward ones, and some for each branch."""

from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np

from tfviz import engine, limits
from tfviz.checks.awkward import Awkward
from tfviz.checks.inputs import Feed
from tfviz.checks.sampling import SIZE_CHOICES, OpenSizes, candidates, domains_of, sample
from tfviz.checks.subjects import Subject
from tfviz.checks.taps import Inner
from tfviz.errors import InputError, WorkerError
from tfviz.ir import Module, Op, parse
from tfviz.ir.flow import BRANCHES, LOOPS, bodies_of, flow_of
from tfviz.targets.runners.model import Arrays, NotRun

MOST_ROUNDS = 100_000
_MOST_BRANCH_TRIES = 24
Reference = Callable[[Feed], Arrays | None]
"""The source as it came, where TensorFlow can run that."""


@dataclass(frozen=True)
class Trace:
    """What TensorFlow's kernels gave on one set of inputs."""

    outputs: Arrays
    inner: Inner = field(default_factory=dict)
    sides: list[tuple[int, int]] = field(default_factory=list)
    """The index of each branch or loop, with that of the body that ran."""
    irregular: list[int] = field(default_factory=list)
    """The ops that gave NaN, infinity, or a result that TensorFlow does not define."""
    rounds: int = 0


@dataclass(frozen=True)
class Trial:
    feed: Feed
    kind: str
    """What is special about the drawn inputs."""
    trace: Trace


def sides_of(module: Module) -> dict[tuple[int, int], Op]:
    """Each side of a branch, and each loop's body, that gives a value. An assertion's guard gives none."""
    needed = flow_of(module).is_needed
    return {
        (op.index, side): op
        for op in module.ops
        if op.name in (*BRANCHES, *LOOPS) and any(map(needed, op.results))
        for side in range(op.name in LOOPS, len(bodies_of(op)))
    }


class Trials:
    def __init__(self, subject: Subject, given: Feed, seed: int, folder: Path, reference: Reference) -> None:
        self._subject, self._given, self._seed = subject, given, seed
        self._folder, self._reference = folder, reference
        self._module = parse(subject.text)
        self._domains = domains_of(subject)
        self._found: list[Trial] = []
        self.is_op_by_op = True
        """False where only the source as it came would run, so that no value inside it is known."""

    def chosen(self, is_large: bool) -> list[Trial]:
        """A large model gets fewer. The user's own inputs stay as they are in each."""
        others = self._ordinary()
        drawn = [one.name for one in self._subject.inputs if one.name not in self._given]
        if not drawn:
            return self._found
        awkward = Awkward(self._subject, self._domains, drawn, self._seed)
        if others:
            self._add_first_of((self._sampled(sizes, 1), "other sizes") for sizes in others)
        seeded = self._sampled(self._sizes, 2)
        if not (is_large and others):
            self._add_first_of([*awkward.whole(seeded), (seeded, "drawn again")])
        if not is_large:
            self._add_first_of(awkward.large(seeded))
        for feed in islice(awkward.steering(seeded), _MOST_BRANCH_TRIES // (6 if is_large else 1)):
            if not self.is_op_by_op or not (missing := sides_of(self._module).keys() - self.sides()):
                break
            self._add_first_of([(feed, "for a branch")], missing)
        return self._found

    def sides(self) -> set[tuple[int, int]]:
        return {side for trial in self._found for side in trial.trace.sides}

    def _ordinary(self) -> list[OpenSizes]:
        """Finds the first set. A module with open sizes has to be right for others too, which this gives."""
        is_open = any(
            one.name not in self._given and None in (one.shape or ()) for one in self._subject.inputs
        )
        choices = (
            [row[at:] for row in SIZE_CHOICES for at in range(len(row))] if is_open else [SIZE_CHOICES[0][:1]]
        )
        obstacles = []
        for self.is_op_by_op in (True, False):
            for self._sizes, *others in choices:
                try:
                    self._found.append(self._most_regular(self._sampled(self._sizes, 0)))
                    return [] if self._given else others
                except NotRun as obstacle:
                    obstacles.append(obstacle)
        raise obstacles[0]

    def _most_regular(self, seeded: Feed) -> Trial:
        """The first of the candidates that gives no NaN, since NaN proves nothing."""
        attempts = []
        for feed, kind in candidates(seeded, self._given):
            attempts.append(Trial(feed, kind, self._trace(feed)))
            if not _count_nans(attempts[-1]):
                break
        return min(attempts, key=_count_nans)

    def _add_first_of(
        self, options: Iterable[tuple[Feed, str]], sides: Set[tuple[int, int]] | None = None
    ) -> None:
        """One that TensorFlow accepts, with no new NaN or infinity, and that takes any of the `sides`."""
        for drawn, kind in options:
            with suppress(NotRun):
                trace = self._trace(feed := drawn | self._given)
                if set(trace.irregular) <= set(self._found[0].trace.irregular) and (
                    sides is None or not sides.isdisjoint(trace.sides)
                ):
                    self._found.append(Trial(feed, kind, trace))
                    return

    def _sampled(self, sizes: OpenSizes, number: int) -> Feed:
        return sample(
            self._subject.inputs, self._domains, [self._seed, number] if number else self._seed, sizes
        )

    def _trace(self, feed: Feed) -> Trace:
        if not self.is_op_by_op:
            with suppress(InputError):
                if (outputs := self._reference(feed)) is not None:
                    return Trace(outputs)
            raise NotRun("TensorFlow cannot run the source.")
        first = self._found[0].trace if self._found else None
        settings = (list(first.inner), 4 * first.rounds + 1000) if first else (None, MOST_ROUNDS)
        arguments = (self._subject.text, list(feed.values()), self._folder, *settings)
        try:
            found = engine.call(
                "tfviz.checks.tracing:trace", *arguments, returns=Trace | str, timeout=limits.RUN_SECONDS
            )
        except WorkerError as error:
            raise NotRun(
                f"TensorFlow did not finish: {str(error).splitlines()[0]}", error.is_overrun
            ) from None
        if isinstance(found, str):
            raise NotRun(found)
        return found


def _count_nans(trial: Trial) -> int:
    return sum(int(np.isnan(one).sum()) for one in (*trial.trace.outputs, *trial.trace.inner.values()))
