"""Runs passes one by one, with a snapshot after each."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest
from pathlib import Path

from tfviz.compilation.converting import convert_around_culprits
from tfviz.compilation.culprits import Recovery, keep_going
from tfviz.compilation.tflite.steps import converter_steps
from tfviz.engine.compiler import Compiler
from tfviz.errors import PassFailure
from tfviz.ir import parse
from tfviz.ir.editing.holding import can_hold, hold, release
from tfviz.ir.parsing.syntax import bare_lines
from tfviz.ir.tracking.diff import diff
from tfviz.ir.tracking.identity import Ancestry, stamped, unstamped
from tfviz.pipelines import Pass
from tfviz.probing.prober import reading
from tfviz.record.lineage import change_counts
from tfviz.record.model import Outcome, SetAside, StepRecord
from tfviz.sources.program import Converter
from tfviz.targets.legalizers import LEGALIZERS


class Stepper:
    """Runs passes, and keeps the module after each in `steps`.

    TensorFlow cannot read the TOSA, MHLO or linalg that it prints. So for each further snapshot, the last
    module that it can read goes through all the passes since.
    """

    def __init__(self, first: StepRecord, compiler: Compiler) -> None:
        self.steps = [first]
        self._compiler = compiler
        self._readable = first.ir
        self._since: list[Pass] = []
        self._seconds_since = 0.0
        self._reader: tuple[str, tuple[str, ...]] | None = None
        self._reprinted = ""
        """The latest module as the user's program, `_reader`, prints it."""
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

    def advance(self, pass_: Pass) -> None:
        if pass_.is_converter:
            self._advance_through(pass_)
            return
        # After one replay the next is likely, so asking first saves two attempts that fail.
        replays = len(self._since) > 1 and not pass_.tool and not self._can_read(self.text)
        if not replays:
            started = time.perf_counter()
            result, ancestry = self._attempt(self.text, [pass_])
            is_error = isinstance(result, PassFailure) and result.kind == "error"
            replays = is_error and bool(self._since) and not pass_.tool and not self._can_read(self.text)
        if replays:
            started = time.perf_counter()
            result, ancestry = self._attempt(self._readable, [*self._since, pass_])
        else:
            self._readable, self._since, self._seconds_since = self.text, [], 0.0
        seconds = time.perf_counter() - started
        # The passes before it ran again within that time.
        own_seconds, self._seconds_since = max(seconds - self._seconds_since, 0.0), seconds
        if isinstance(result, str):
            self._record(pass_, result, own_seconds, ancestry)
        elif recovery := keep_going(self._readable, [*self._since, pass_], result, self._compiler):
            self._recover(pass_, recovery, result, own_seconds)
        else:
            self.fail(pass_, result, own_seconds)

    def _advance_through(self, converter: Pass) -> None:
        """Runs TFLite's converter, with a step for each of its passes. Its dumps do not time them."""
        steps, stop = converter_steps(self.text, self._compiler)
        if stop and (recovery := keep_going(self.text, [converter], stop.failure, self._compiler)):
            steps, _ = converter_steps(recovery.held_text, self._compiler)
            at = next((at for at, step in enumerate(steps) if step.name == stop.step), -1)
            diagnostic = release(stop.failure.diagnostic)
            steps[at] = replace(steps[at], diagnostic=diagnostic, set_aside=recovery.set_aside)
        elif stop:
            self.steps += steps
            self.fail(converter, stop.failure)
            self.steps[-1] = replace(self.steps[-1], name=stop.step)
            return
        self.add_own(steps)

    def advance_together(self, passes: Sequence[Pass], known: Iterable[SetAside] = ()) -> None:
        """Runs `passes` with one snapshot at the end, and with the `known` ops set aside.

        The step has the name of the legalizer among them, or else that of the last.
        """
        if not passes:
            return
        culprits = {(aside.op, aside.origin): aside for aside in known}
        module = parse(self.text)
        held = [op for op in module.ops if culprits and can_hold(op) and (op.name, op.origin) in culprits]
        result = self._compiler.attempt(hold(module, held), passes)
        if isinstance(result, str):
            legalizers = [each for each in passes if any(each.name == known.name for known in LEGALIZERS)]
            self._record((legalizers or passes)[-1], result, None, {})
            set_aside = tuple(culprits[op.name, op.origin] for op in held)
            self.steps[-1] = replace(self.steps[-1], set_aside=set_aside)
            self._since = list(passes)
            return
        for pass_ in passes:
            if not self.has_failed:
                self.advance(pass_)

    def append(self, own: Pass) -> None:
        """Runs one of the user's own passes. No op is set aside for it, since its failure is the result."""
        self._since = []
        if (own.tool, own.settings) != self._reader:
            self._reader = own.tool, own.settings
            self._reprint(own)
        if self.has_failed:
            return
        started = time.perf_counter()
        result, ancestry = self._attempt(self.text, [own])
        seconds = time.perf_counter() - started
        if isinstance(result, PassFailure):
            self.fail(own, result, seconds)
            return
        outcome = _outcome(self._reprinted, result)
        # Otherwise the next pass would be blamed for invalid IR, and after the last pass nobody would.
        if outcome == "changed":
            read_back = self._compiler.attempt(result, reading([own]))
            if isinstance(read_back, PassFailure):
                self.fail(own, read_back, seconds)
                return
        text, self._reprinted = self.text if outcome == "unchanged" else result, result
        step = StepRecord(own.name, "pass", outcome, text, own.spec, own.tool, seconds, is_appended=True)
        self.steps.append(replace(step, ancestry=ancestry if outcome == "changed" else {}))

    def _reprint(self, own: Pass) -> None:
        """Has a program read and print the module, so that its first pass is not blamed for its spelling."""
        (reader,), name = reading([own]), f"read-by-{Path(own.tool).name}"
        result, ancestry = self._attempt(self.text, [reader])
        if isinstance(result, PassFailure):
            self.fail(reader, result)
            self.steps[-1] = replace(self.steps[-1], name=name, kind="tfviz")
            return
        self._reprinted = result
        if any(change_counts(diff(parse(self.text), parse(result))).values()):
            step = StepRecord(name, "tfviz", "changed", result, tool=own.tool, is_appended=True)
            self.steps.append(replace(step, ancestry=ancestry))

    def convert(self, converter: Converter) -> None:
        started, step = time.perf_counter(), Pass(converter.name, tool=converter.name)
        try:
            text, set_aside = convert_around_culprits(converter, self.text, self._compiler.blobs)
        except PassFailure as failure:
            self.fail(step, failure, time.perf_counter() - started)
            self.steps[-1] = replace(self.steps[-1], spec="")
            return
        seconds = time.perf_counter() - started
        done = StepRecord(step.name, "pass", "changed", text, tool=step.tool, seconds=seconds)
        diagnostic = set_aside[0].diagnostic if set_aside else ""
        self.add_own([replace(done, diagnostic=diagnostic, set_aside=set_aside)])

    def fail(self, pass_: Pass, failure: PassFailure, seconds: float | None = None) -> None:
        step = StepRecord(pass_.name, "pass", "failed", self.text, pass_.spec, pass_.tool, seconds)
        step = replace(step, is_appended=pass_.is_appended)
        diagnostic = release(failure.diagnostic)
        self.steps.append(
            replace(step, diagnostic=diagnostic, failure=failure.kind, is_overrun=failure.is_overrun)
        )

    def _attempt(self, text: str, passes: list[Pass]) -> tuple[str | PassFailure, Ancestry]:
        """Runs `passes` on ops that carry identities. A failure counts only if it repeats without those."""
        result = self._compiler.attempt(self._stamped(text), passes)
        if isinstance(result, str):
            return self._unstamped(result)
        return result if result.is_overrun else self._compiler.attempt(text, passes), {}

    def _record(self, pass_: Pass, result: str, seconds: float | None, ancestry: Ancestry) -> None:
        text = release(result)
        outcome = self._outcome(self.text, text)
        # Idle passes share one string, and so one parsed module.
        is_shared = text == self.text or (outcome == "unchanged" and bool(ancestry))
        if is_shared:
            text, ancestry = self.text, self.steps[-1].ancestry if self._since else {}
        step = StepRecord(pass_.name, "pass", outcome, text, pass_.spec, pass_.tool, seconds)
        self.steps.append(replace(step, ancestry=ancestry, replayed=len(self._since)))
        self._since.append(pass_)

    def _recover(self, pass_: Pass, recovery: Recovery, failure: PassFailure, seconds: float) -> None:
        self._readable = recovery.held_text
        # The ops are held from the last readable module on, so the snapshots since then change too.
        earlier = self.steps[len(self.steps) - len(self._since) :]
        del self.steps[len(self.steps) - len(self._since) :]
        for count, step in enumerate(earlier, 1):
            result, ancestry = self._attempt(self._readable, self._since[:count])
            text = release(result) if isinstance(result, str) else step.ir
            self.steps.append(replace(step, ir=text, outcome=_outcome(self.text, text), ancestry=ancestry))
        result, ancestry = self._attempt(self._readable, [*self._since, pass_])
        self._record(pass_, result if isinstance(result, str) else recovery.result, seconds, ancestry)
        diagnostic = release(failure.diagnostic)
        self.steps[-1] = replace(
            self.steps[-1], diagnostic=diagnostic, is_overrun=failure.is_overrun, set_aside=recovery.set_aside
        )


def _outcome(before: str, after: str) -> Outcome:
    """Returns "unchanged" if the two modules differ in nothing but their locations."""
    is_same = before == after or all(a == b for a, b in zip_longest(bare_lines(before), bare_lines(after)))
    return "unchanged" if is_same else "changed"
