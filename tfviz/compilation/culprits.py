"""Keeps a failed pass going: finds the ops that break it, sets them aside, and runs it again."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial

from tfviz import limits
from tfviz.engine.compiler import Compiler
from tfviz.errors import PassFailure
from tfviz.ir import Op, parse
from tfviz.ir.editing.holding import can_hold, hold, release
from tfviz.ir.editing.isolation import isolate
from tfviz.pipelines import Pass
from tfviz.probing.faults import places_named
from tfviz.probing.grouping import form_key, grouped
from tfviz.probing.prober import Prober
from tfviz.probing.reduction import fewest
from tfviz.record.model import SetAside

# A failure names one op, and each costs a run of the whole module. Past this, probing all is quicker.
_RUNS_BEFORE_PROBING_ALL = 12
_form = partial(form_key, with_sizes=True)


@dataclass(frozen=True)
class Recovery:
    held_text: str
    """The module that the passes started from, with the culprits hidden from them."""
    result: str
    set_aside: tuple[SetAside, ...]


def keep_going(
    text: str, passes: Sequence[Pass], failure: PassFailure, compiler: Compiler
) -> Recovery | None:
    """Sets aside the ops that make `passes` fail. Returns None if that does not get `text` through."""
    search = _Culprits(text, passes, compiler)
    result: str | PassFailure = failure
    while isinstance(result, PassFailure):
        # Looking for an op that hangs would take the time limit again with every try.
        if result.kind == "timeout" or search.is_overdue or not search.hold_culprits(result):
            return None
        result = search.attempt()
    result = search.release_bystanders(result)
    set_aside = tuple(
        SetAside(op.name, op.origin, cause.kind, release(cause.diagnostic))
        for op, cause in sorted(search.held.items(), key=lambda item: item[0].index)
    )
    return Recovery(hold(search.module, search.held), result, set_aside)


class _Culprits:
    def __init__(self, text: str, passes: Sequence[Pass], compiler: Compiler) -> None:
        self.module = parse(text)
        self.held: dict[Op, PassFailure] = {}
        self._passes = passes
        self._compiler = compiler
        self._deadline = time.monotonic() + limits.pass_seconds()
        self._rounds = 0
        self._reduced: list[Op] = []
        self._has_probed_all = False
        self._candidates = [op for op in self.module.ops if can_hold(op) and not op.is_constant]
        self._named = grouped(self._candidates, lambda op: op.name)
        # Most failures concern one kind of op, so the forms of the others are never worked out.
        self._forms = cache(lambda name: grouped(self._named[name], _form))
        self._prober = Prober(compiler)
        # What a search tried last is what is then kept.
        self._with_held = lru_cache(2)(self._run)

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() > self._deadline

    def attempt(self, also_held: Sequence[Op] = ()) -> str | PassFailure:
        return self._with_held(frozenset((*self.held, *also_held)))

    def _run(self, held: frozenset[Op]) -> str | PassFailure:
        return self._compiler.attempt(hold(self.module, held), self._passes)

    def hold_culprits(self, failure: PassFailure) -> bool:
        """Hides at least one more op that is shown to fail, and returns whether it found one."""
        self._rounds += 1
        count = len(self.held)
        free = [op for op in self._candidates if op not in self.held]
        places = places_named(failure.diagnostic)
        named = [op for op in free if places.intersection(op.origins)]
        for op in named:
            self._probe_with_its_like(op)
        # The op that an error names may only be the first to meet another's wrong result.
        if (len(self.held) == count or self._rounds > _RUNS_BEFORE_PROBING_ALL) and not self._has_probed_all:
            self._has_probed_all = True
            for ops in grouped(self._candidates, _form).values():
                self._probe_with_its_like(ops[0])
        # Constants come last, because hiding one also hides whatever needs it to be constant.
        constants = [op for op in self.module.ops if op.is_constant and can_hold(op) and op not in self.held]
        for ops in (named, free, constants):
            if len(self.held) == count and ops:
                self._reduce(ops, failure)
        return len(self.held) > count

    def release_bystanders(self, result: str) -> str:
        """Shows again each op that failed only because of one that was hidden later. Returns the result."""
        if len(self.held) <= 1:
            return result
        for op in self._reduced:
            failure = self.held.pop(op)
            if not self.is_overdue and isinstance(freer := self.attempt(), str):
                result = freer
            else:
                self.held[op] = failure
        return result

    def _probe_with_its_like(self, op: Op) -> None:
        if op in self.held or self.is_overdue or (failure := self._probe(op)) is None:
            return
        for other in self._forms(op.name)[_form(op)]:
            # An error names its own op, which is worth a probe each. A crash says the same for all.
            own = self._probe(other) if other is not op and failure.kind == "error" else failure
            if own is not None:
                self.held.setdefault(other, own)

    def _probe(self, op: Op) -> PassFailure | None:
        """Returns how `op` fails alone, or None if it does not fail or is not valid alone."""
        alone = isolate([op])
        result = self._prober.run(alone, self._passes)
        return (
            result if isinstance(result, PassFailure) and self._prober.is_valid(alone, self._passes) else None
        )

    def _reduce(self, ops: list[Op], failure: PassFailure) -> None:
        """Hides the fewest of `ops` that make `failure` go away. It is for ops that do not fail alone."""

        def is_gone(held: list[Op]) -> bool:
            return bool(held) and not self.is_overdue and not _is_same(self.attempt(held), failure)

        if is_gone(ops):
            self._reduced += (needed := fewest(ops, is_gone))
            self.held |= dict.fromkeys(needed, failure)


def _is_same(result: str | PassFailure, failure: PassFailure) -> bool:
    def first_error(failed: PassFailure) -> list[str]:
        return [line for line in release(failed.diagnostic).split("\n") if "error: " in line][:1]

    is_alike = isinstance(result, PassFailure) and result.kind == failure.kind
    return is_alike and first_error(result) == first_error(failure)  # type: ignore[arg-type]
