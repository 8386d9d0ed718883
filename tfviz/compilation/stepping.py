"""Runs passes one by one, with a snapshot after each."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest

from tfviz.compilation.culprits import Recovery, keep_going
from tfviz.engine.compiler import Compiler
from tfviz.errors import PassFailure
from tfviz.ir import parse
from tfviz.ir.holding import can_hold, hold, release
from tfviz.ir.identity import Ancestry, stamped, unstamped
from tfviz.ir.syntax import bare_lines
from tfviz.pipelines import Pass
from tfviz.record.model import Outcome, SetAside, StepRecord
from tfviz.targets.legalizers import LEGALIZERS


class Stepper:
    """TensorFlow cannot read the TOSA, MHLO or linalg that it prints. So this keeps the last module that
    it can read, and takes that through all the passes since, for each further snapshot."""

    def __init__(self, first: StepRecord, compiler: Compiler) -> None:
        self.steps = [first]
        self._compiler = compiler
        self._readable = first.ir
        self._since: list[Pass] = []
        self._seconds_since = 0.0
        # Most passes are idle: they take and give the same texts as the pass before.
        self._stamped, self._unstamped = lru_cache(2)(stamped), lru_cache(1)(unstamped)
        self._outcome = lru_cache(1)(_outcome)
        self._can_read = lru_cache(1)(lambda text: isinstance(compiler.attempt(text, []), str))

    @property
    def text(self) -> str:
        return self.steps[-1].ir

    @property
    def has_failed(self) -> bool:
        return self.steps[-1].outcome == "failed"

    def add_own(self, steps: Sequence[StepRecord]) -> None:
        if steps:
            self.steps += steps
            self._readable = self.text
            self._since, self._seconds_since = [], 0.0

    def advance(self, one: Pass) -> None:
        # After one replay the next is likely, so asking first saves two attempts that fail.
        replays = len(self._since) > 1 and not one.tool and not self._can_read(self.text)
        if not replays:
            started = time.perf_counter()
            result, ancestry = self._attempt(self.text, [one])
            is_error = isinstance(result, PassFailure) and result.kind == "error"
            replays = is_error and bool(self._since) and not one.tool and not self._can_read(self.text)
        if replays:
            started = time.perf_counter()
            result, ancestry = self._attempt(self._readable, [*self._since, one])
        else:
            self._readable, self._since, self._seconds_since = self.text, [], 0.0
        seconds = time.perf_counter() - started
        # The passes before it ran again within that time.
        own_seconds, self._seconds_since = max(seconds - self._seconds_since, 0.0), seconds
        if isinstance(result, str):
            self._record(one, result, own_seconds, ancestry)
        elif recovery := keep_going(self._readable, [*self._since, one], result, self._compiler):
            self._recover(one, recovery, result, own_seconds)
        else:
            self.fail(one, result, own_seconds)

    def advance_together(self, passes: Sequence[Pass], known: Iterable[SetAside] = ()) -> None:
        """Run `passes` with one snapshot at the end, holding the ops that are `known` to break them.

        The step has the name of the legalizer among them, or else that of the last.
        """
        if not passes:
            return
        culprits = {(aside.op, aside.origin): aside for aside in known}
        module = parse(self.text)
        held = [op for op in module.ops if culprits and can_hold(op) and (op.name, op.origin) in culprits]
        result = self._compiler.attempt(hold(module, held), passes)
        if isinstance(result, str):
            legalizers = [one for one in passes if any(one.name == each.name for each in LEGALIZERS)]
            self._record((legalizers or passes)[-1], result, None, {})
            set_aside = tuple(culprits[op.name, op.origin] for op in held)
            self.steps[-1] = replace(self.steps[-1], set_aside=set_aside)
            self._since = list(passes)
            return
        for one in passes:
            if not self.has_failed:
                self.advance(one)

    def fail(self, one: Pass, failure: PassFailure, seconds: float | None = None) -> None:
        step = StepRecord(one.name, "pass", "failed", self.text, one.spec, one.tool, seconds)
        diagnostic = release(failure.diagnostic)
        self.steps.append(
            replace(step, diagnostic=diagnostic, failure=failure.kind, is_overrun=failure.is_overrun)
        )

    def _attempt(self, text: str, passes: list[Pass]) -> tuple[str | PassFailure, Ancestry]:
        """With identities. A failure is tried again without, so only one that repeats is blamed."""
        result = self._compiler.attempt(self._stamped(text), passes)
        if isinstance(result, str):
            return self._unstamped(result)
        return result if result.is_overrun else self._compiler.attempt(text, passes), {}

    def _record(self, one: Pass, result: str, seconds: float | None, ancestry: Ancestry) -> None:
        text = release(result)
        outcome = self._outcome(self.text, text)
        # Idle passes share one string, and so one parsed module.
        is_shared = text == self.text or (outcome == "unchanged" and bool(ancestry))
        if is_shared:
            text, ancestry = self.text, self.steps[-1].ancestry if self._since else {}
        step = StepRecord(one.name, "pass", outcome, text, one.spec, one.tool, seconds)
        self.steps.append(replace(step, ancestry=ancestry, replayed=len(self._since)))
        self._since.append(one)

    def _recover(self, one: Pass, recovery: Recovery, failure: PassFailure, seconds: float) -> None:
        self._readable = recovery.held_text
        # The ops are held from the last readable module on, so the snapshots since then change too.
        earlier = self.steps[len(self.steps) - len(self._since) :]
        del self.steps[len(self.steps) - len(self._since) :]
        for count, step in enumerate(earlier, 1):
            result, ancestry = self._attempt(self._readable, self._since[:count])
            text = release(result) if isinstance(result, str) else step.ir
            self.steps.append(replace(step, ir=text, outcome=_outcome(self.text, text), ancestry=ancestry))
        result, ancestry = self._attempt(self._readable, [*self._since, one])
        self._record(one, result if isinstance(result, str) else recovery.result, seconds, ancestry)
        diagnostic = release(failure.diagnostic)
        self.steps[-1] = replace(
            self.steps[-1], diagnostic=diagnostic, is_overrun=failure.is_overrun, set_aside=recovery.set_aside
        )


def _outcome(before: str, after: str) -> Outcome:
    """A change of locations alone is none."""
    is_same = before == after or all(a == b for a, b in zip_longest(bare_lines(before), bare_lines(after)))
    return "unchanged" if is_same else "changed"
