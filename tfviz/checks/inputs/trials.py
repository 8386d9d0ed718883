"""Chooses the sets of inputs that a check runs: ordinary ones, edge cases, and some for each branch."""

from collections.abc import Callable, Iterable, Set
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from tfviz.checks.comparing.taps import Inner
from tfviz.checks.inputs.domains import Domains, domains_of, narrower, past_the_tables, with_both_signs
from tfviz.checks.inputs.edge_cases import EdgeCaseInputs
from tfviz.checks.inputs.given import Feed
from tfviz.checks.inputs.sampling import SIZE_CHOICES, OpenSizes, sample
from tfviz.checks.subjects import FunctionUnderTest
from tfviz.ir import Module, Op, parse
from tfviz.ir.analysis.flow import BRANCHES, LOOPS, bodies_of, flow_of
from tfviz.targets.runners.model import Arrays, NotRun

MOST_ROUNDS = 100_000
_MOST_BRANCH_TRIES = 24
# Both fit in float16.
_IN_PLACE_OF_NAN = (3e4, -3e4)


@dataclass(frozen=True)
class Trace:
    """What the reference gave on one set of inputs."""

    outputs: Arrays
    inner: Inner = field(default_factory=dict)
    sides: list[tuple[int, int]] = field(default_factory=list)
    """The index of each branch or loop, with that of the body that ran."""
    irregular: list[int] = field(default_factory=list)
    """The ops that gave NaN, infinity, or an undefined result. If no op is known, the outputs that did."""
    rounds: int = 0


OpByOp = Callable[[Feed, Trace | None, dict[int, float]], Trace]
"""Runs a source op by op. It takes the inputs, the trace of the first set, and for the index of an op the
number that replaces each NaN and infinity in its results."""


@dataclass(frozen=True)
class Trial:
    feed: Feed
    kind: str
    """What is special about the drawn inputs."""
    trace: Trace
    nan_marks: Trace | None = None
    """Marks the elements that depend on a NaN, which a target may treat otherwise than TensorFlow does."""
    earlier: tuple["Trial", ...] = ()
    """For a model with state, the calls that come before this one."""

    @property
    def inputs(self) -> Arrays:
        return list(self.feed.values())


def sides_of(module: Module) -> dict[tuple[int, int], Op]:
    """Returns each side of a branch, and each loop's body, that gives a value, unlike an assert's guard."""
    needed = flow_of(module).is_needed
    return {
        (op.index, side): op
        for op in module.ops
        if op.name in (*BRANCHES, *LOOPS) and any(map(needed, op.results))
        for side in range(op.name in LOOPS, len(bodies_of(op)))
    }


class Trials:
    """Draws sets of inputs, and keeps those that the reference accepts.

    `whole` runs the reference for its outputs alone. `op_by_op` is preferred, where there is one that works.
    """

    def __init__(
        self,
        function: FunctionUnderTest,
        given: Feed,
        seed: int,
        whole: Callable[[Feed], Trace],
        op_by_op: OpByOp | None = None,
    ) -> None:
        self._function, self._given, self._seed = function, given, seed
        self._whole, self._op_by_op = whole, op_by_op
        self._module = parse(function.text)
        self._domains = domains_of(function)
        self._drawn = [tensor.name for tensor in function.inputs if tensor.name not in given]
        self._found: list[Trial] = []
        self.is_op_by_op = True
        """False where only the source as it came would run, so that no value inside it is known."""

    def chosen(self, is_large: bool) -> list[Trial]:
        """Returns the trials, of which a large model gets fewer. The user's inputs are the same in each."""
        others = self._ordinary()
        if not self._drawn:
            return self._found
        edge_cases = EdgeCaseInputs(self._function, self._domains, self._drawn, self._seed)
        if others:
            self._add_first_of((self._sampled(sizes, 1), "other sizes") for sizes in others)
        seeded = self._sampled(self._sizes, 2)
        self._add_past_guesses()
        if not (is_large and self._found[1:]):
            self._add_first_of([*edge_cases.whole(seeded), (seeded, "drawn again")])
        if not is_large:
            self._add_first_of(edge_cases.large(seeded))
        # Only a run op by op tells a fault on small numbers from an absolute error that the target allows.
        if self.is_op_by_op and (not is_large or edge_cases.has_front_end):
            self._add_first_of(edge_cases.small(seeded))
        for feed in islice(edge_cases.steering(seeded), _MOST_BRANCH_TRIES // (6 if is_large else 1)):
            if not self.is_op_by_op or not (missing := sides_of(self._module).keys() - self.sides()):
                break
            self._add_first_of([(feed, "for a branch")], missing)
        return self._found

    def sides(self) -> set[tuple[int, int]]:
        return {side for trial in self._found for side in trial.trace.sides}

    def _ordinary(self) -> list[OpenSizes]:
        """Adds the first trial. Returns other values for the open sizes, which have to be tried too."""
        is_open = any(
            tensor.name not in self._given and None in (tensor.shape or ())
            for tensor in self._function.inputs
        )
        choices = (
            [row[at:] for row in SIZE_CHOICES for at in range(len(row))] if is_open else [SIZE_CHOICES[0][:1]]
        )
        obstacles = []
        modes = (True, False) if self._op_by_op else (False,)
        for self.is_op_by_op in modes:
            for self._sizes, *others in choices:
                try:
                    self._found.append(self._most_regular())
                    return [] if self._given else others
                except NotRun as obstacle:
                    obstacles.append(obstacle)
        raise obstacles[0]

    def _most_regular(self) -> Trial:
        """Return a trial on the widest domains that give no NaN, since NaN proves nothing. Keep those."""
        attempts, obstacles = [], []
        options = [(self._domains, ""), *narrower(self._domains)]
        for domains, kind in _distinct(options, self._drawn):
            feed = self._sampled(self._sizes, 0, domains) | self._given
            try:
                attempts.append((Trial(feed, kind, self._trace(feed)), domains))
            except NotRun as obstacle:
                obstacles.append(obstacle)
            if (attempts and not _count_nans(attempts[-1][0])) or any(
                obstacle.is_overrun for obstacle in obstacles
            ):
                break
        if not attempts:
            raise obstacles[0]
        trial, self._domains = min(attempts, key=lambda attempt: _count_nans(attempt[0]))
        return trial

    def _add_past_guesses(self) -> None:
        """Add sets with the values that the ordinary domains leave out, where TensorFlow accepts those."""
        options = [
            (self._domains, ""),
            *((wider, "") for wider in past_the_tables(self._function, self._domains)),
        ]
        self._add_first_of(
            (self._sampled(self._sizes, 3, domains), "indices past the table")
            for domains, _ in _distinct(options, self._drawn)[1:]
        )
        signed = with_both_signs(self._domains)
        if self.is_op_by_op and any(signed[name] != self._domains[name] for name in self._drawn):
            with suppress(NotRun):
                trace = self._trace(feed := self._sampled(self._sizes, 4, signed) | self._given)
                self._found.append(Trial(feed, "both signs", trace, self._nan_marks(feed, trace)))

    def _nan_marks(self, feed: Feed, trace: Trace) -> Trace | None:
        """Return the elements that change when numbers take the place of the new NaNs and infinities."""
        ops = sorted(set(trace.irregular) - set(self._found[0].trace.irregular))
        if not ops:
            return None
        others = [self._trace(feed, dict.fromkeys(ops, number)) for number in _IN_PLACE_OF_NAN]

        def changed(own: np.ndarray, *variants: np.ndarray) -> np.ndarray:
            if any(variant.shape != own.shape for variant in variants):
                raise NotRun("A shape depends on NaN.")
            return np.asarray(np.any([variant != own for variant in variants], 0))

        return Trace(
            list(map(changed, trace.outputs, *(other.outputs for other in others))),
            {key: changed(own, *(other.inner[key] for other in others)) for key, own in trace.inner.items()},
        )

    def _add_first_of(
        self, options: Iterable[tuple[Feed, str]], sides: Set[tuple[int, int]] | None = None
    ) -> None:
        """Adds the first option that runs with no new NaN or infinity, and takes any of the `sides`."""
        for drawn, kind in options:
            with suppress(NotRun):
                trace = self._trace(feed := drawn | self._given)
                if set(trace.irregular) <= set(self._found[0].trace.irregular) and (
                    sides is None or not sides.isdisjoint(trace.sides)
                ):
                    self._found.append(Trial(feed, kind, trace))
                    return

    def _sampled(self, sizes: OpenSizes, number: int, domains: Domains | None = None) -> Feed:
        seed = [self._seed, number] if number else self._seed
        return sample(self._function.inputs, domains or self._domains, seed, sizes)

    def _trace(self, feed: Feed, substitutes: dict[int, float] | None = None) -> Trace:
        if self._op_by_op is None or not self.is_op_by_op:
            return self._whole(feed)
        return self._op_by_op(feed, self._found[0].trace if self._found else None, substitutes or {})


def _distinct(options: list[tuple[Domains, str]], drawn: list[str]) -> list[tuple[Domains, str]]:
    """Return the options without those that would draw from the same domains as an earlier one."""
    first: dict[object, tuple[Domains, str]] = {}
    for domains, kind in options:
        first.setdefault(tuple(domains[name] for name in drawn), (domains, kind))
    return list(first.values())


def _count_nans(trial: Trial) -> int:
    return sum(int(np.isnan(array).sum()) for array in (*trial.trace.outputs, *trial.trace.inner.values()))
