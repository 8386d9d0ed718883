"""Turns dumps into steps, each with the whole module after one pass."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from tfviz import limits
from tfviz.errors import InputError
from tfviz.ir import parse
from tfviz.ir.analysis.census import census
from tfviz.ir.editing import grafting
from tfviz.ir.editing.grafting import Outline
from tfviz.record.model import Outcome, StepRecord
from tfviz.sources.logs import caveats
from tfviz.sources.logs.banners import Banner
from tfviz.sources.logs.dumps import CRASH, Dump
from tfviz.sources.logs.timeline import UNLOGGED, PassRun, Timeline, by_pass, merged


def steps(dumps: Sequence[Dump], unplaced_error: str) -> tuple[StepRecord, ...]:
    """Returns the steps of `dumps`. `unplaced_error` is an error or a crash that belongs to no dump."""
    timeline = Timeline().follow(dumps)
    runs = list(_with_functions_regrouped(timeline.start, timeline.runs))
    if timeline.left_out:
        runs = [run for run in runs if run.text is not None] + list(_shown_alone(timeline.left_out))
    history = _History()
    if timeline.start:
        history.steps.append(
            StepRecord(
                "import",
                "import",
                "changed",
                timeline.start,
                notes=tuple(dict.fromkeys(timeline.start_notes)),
            )
        )
    for run in runs:
        if run.text is not None:
            history.add(run, run.text)
    unfinished = runs[-1].banner.name if runs and runs[-1].text is None else ""
    if not history.steps:
        history.steps.append(StepRecord("import", "import", "changed", dumps[0].text, notes=(caveats.ALONE,)))
    first = history.steps[0]
    history.steps[0] = replace(first, notes=tuple(dict.fromkeys((*first.notes, *caveats.namesakes(dumps)))))
    last = history.steps[-1]
    if unplaced_error:
        words = f"The tool crashed.\n{unplaced_error}" if CRASH.search(unplaced_error) else unplaced_error
        failure = Banner(unfinished or UNLOGGED, has_failed=True)
        history.add(PassRun(failure, last.ir, words, runs[-1].function_kind if unfinished else ""), last.ir)
    elif unfinished:
        note = f"The log ends before the result of {unfinished}."
        history.steps[-1] = replace(last, notes=(*last.notes, note))
    return tuple(history.steps)


class _History:
    def __init__(self) -> None:
        self.steps: list[StepRecord] = []
        self._size = 0

    def add(self, run: PassRun, text: str) -> None:
        banner, outcome = run.banner, self._outcome(run.banner, text)
        if run.is_gap and outcome == "unchanged":
            return
        spec = "" if banner.name == UNLOGGED else banner.name
        step = StepRecord(
            banner.name,
            "pass",
            outcome,
            text,
            spec=f"{run.function_kind}({spec})" if run.function_kind and spec else spec,
            diagnostic=run.messages,
            failure=("crash" if CRASH.search(run.messages) else "error") if banner.has_failed else None,
            notes=tuple(dict.fromkeys(run.notes)),
        )
        if not self.steps:
            note = f"The log starts after {banner.name}, so it does not show what that pass did."
            step = replace(step, kind="import", notes=(note, *step.notes))
        elif text == self.steps[-1].ir:
            step = replace(step, ir=self.steps[-1].ir)
        else:
            self._size += len(text)
        if self._size > limits.SAVED_RECORD_BYTES:
            raise InputError(
                f"The log's snapshots come to more than {limits.SAVED_RECORD_BYTES / limits.MB:,.0f} MB. "
                "Dump fewer passes, with `--mlir-print-ir-after-change` or `--mlir-print-ir-after=PASS`."
            )
        self.steps.append(step)

    def _outcome(self, banner: Banner, text: str) -> Outcome:
        if banner.has_failed:
            return "failed"
        return "changed" if not self.steps or _differs(self.steps[-1].ir, text) else "unchanged"


def _differs(before: str, after: str) -> bool:
    if before == after:
        return False
    parse.shrink()
    return census(before).counts != census(after).counts or not grafting.is_same_module(before, after)


def _shown_alone(dumps: Sequence[Dump]) -> Iterator[PassRun]:
    """Yields a run for each of a log's last dumps that has no place in the module.

    They may show a failure.
    """
    for dump in dumps:
        if not dump.banner.is_before:
            yield PassRun(dump.banner, dump.text, dump.messages, notes=(caveats.ALONE,))
    if (last := dumps[-1]).banner.is_before:
        yield PassRun(Banner(UNLOGGED), last.text, notes=(caveats.ALONE,))
        yield PassRun(last.banner, None)


def _with_functions_regrouped(start: str, runs: Sequence[PassRun]) -> Iterator[PassRun]:
    """Merges runs on single functions by pass. `--mlir-print-ir-module-scope` dumps a module for each."""
    for is_on_functions, group in groupby(
        runs, lambda run: run.banner.is_on_function and run.text is not None
    ):
        stretch = list(group)
        yield from (is_on_functions and _regrouped(start, stretch)) or stretch
        start = stretch[-1].text or start


def _regrouped(start: str, runs: Sequence[PassRun]) -> list[PassRun]:
    """Returns one run for each pass, or none if functions share a name or anything else changed."""
    frame = grafting.outline(start or runs[0].text or "")
    by_function: dict[Outline, list[PassRun]] = {}
    for run in runs:
        old, new = (_scope(part, run.banner) for part in (frame, grafting.outline(run.text or "")))
        if old is None or new is None:
            return []
        by_function.setdefault(old, []).append(replace(run, text=new.source, function_kind=new.name))
    sources: dict[Outline, str] = {}
    regrouped = []
    for group in by_pass(by_function):
        sources |= {
            part: run.text
            for part, run in group.items()
            if run.text and (part in sources or run.text != part.source)
        }
        regrouped.append(replace(merged(list(group.values())), text=grafting.graft(frame, sources)))
    if not grafting.is_same_module(regrouped[-1].text or "", runs[-1].text or ""):
        return []
    failures = (index for index, run in enumerate(regrouped) if run.banner.has_failed)
    return regrouped[: next(failures, len(regrouped)) + 1]


def _scope(module: Outline, banner: Banner) -> Outline | None:
    found = [part for part in module.walk() if (part.name, part.symbol) == (banner.scope, banner.symbol)]
    return found[0] if len(found) == 1 else None
