"""Turns dumps into steps, each with the whole module after one pass.

MLIR takes each function through a run of function passes before the next function, or on threads in any
order, and dumps that function alone. So such a run is regrouped by pass.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from tfviz import limits
from tfviz.errors import InputError
from tfviz.ir import Op, grafting, parse
from tfviz.ir.census import census
from tfviz.ir.diff import diff
from tfviz.record.model import Outcome, StepRecord
from tfviz.sources.logs.banners import Banner
from tfviz.sources.logs.dumps import CRASH, Dump

UNLOGGED = "unlogged passes"


@dataclass(frozen=True)
class _FunctionPass:
    """One pass on one function."""

    dump: Dump
    result: Op | None


def steps(dumps: Sequence[Dump], last_words: str) -> tuple[StepRecord, ...]:
    """`last_words` is an error or a crash that no dump owns up to."""
    history = _History(dumps)
    if CRASH.search(last_words):
        last_words = f"The tool crashed.\n{last_words}"
    for functions, whole in _stretches(dumps):
        by_function = history.by_function(functions)
        if last_words and functions and not whole:
            # The function that got least far is the one that a pass failed on.
            stopped = min(reversed(by_function), key=len)
            if stopped[-1].banner.is_before:
                failure = replace(stopped[-1].banner, is_before=False, has_failed=True)
                stopped.append(Dump(failure, stopped[-1].text, last_words))
                last_words = ""
        if functions:
            history.add_function_passes(by_function, whole)
        if whole:
            history.add_module_dump(whole)
    return history.finish(last_words)


class _History:
    def __init__(self, dumps: Sequence[Dump]) -> None:
        self._dumps = dumps
        self._steps: list[StepRecord] = []
        self._size = 0
        self._started: Dump | None = None
        """A pass on the module whose result has not been seen yet."""

    def add_module_dump(self, dump: Dump) -> None:
        is_whole = dump.is_module and not (self._steps and census(self._text).has_inner_modules)
        text = dump.text if is_whole else grafting.put(self._text, [dump.op])
        if dump.banner.is_before:
            self._arrive(text)
            self._started = None if dump.is_result else dump
            return
        if self._started and self._started.banner.name != dump.banner.name:
            self._add(self._started.banner, self._text, self._started.messages)
        self._started = None
        self._add(dump.banner, text, dump.messages)

    def by_function(self, dumps: list[Dump]) -> list[list[Dump]]:
        grouped: dict[Hashable, list[Dump]] = defaultdict(list)
        for dump in dumps:
            op = _function(dump)
            grouped[grafting.symbol(op) or grafting.locate(parse(self._text), op)].append(dump)
        return list(grouped.values())

    def add_function_passes(self, by_function: list[list[Dump]], following: Dump | None) -> None:
        first = by_function[0][0]
        # Only a dump from before the next pass shows how these passes left the module.
        end = following.text if following and following.banner.is_before else ""
        base = self._text
        if first.banner.symbol and (first.banner.is_before or not self._steps):
            base = first.text
        elif end and parse(end).ops[0].name == "builtin.module" and (self._started or not self._steps):
            base = grafting.put(base, [parse(end).ops[0]])
        if starts := [_function(own[0]) for own in by_function if own[0].banner.is_before]:
            goes_on = self._started and following and not following.banner.is_before
            self._arrive(grafting.put(base, starts), only_if_changed=bool(goes_on))
            base = self._text
        for runs in _by_pass([list(_runs(own, end)) for own in by_function]):
            banner = replace(runs[0].dump.banner, has_failed=any(run.dump.banner.has_failed for run in runs))
            if not any(run.result for run in runs):
                self._started = runs[0].dump
                break
            base = grafting.put(base, [run.result for run in runs if run.result])
            messages = "\n".join(run.dump.messages for run in runs if run.dump.messages)
            self._add(banner, base, messages, on_functions=_function(runs[0].dump).name)
            # Other functions may have got further, but the failure is what ended the tool's run.
            if banner.has_failed:
                break

    def finish(self, last_words: str) -> tuple[StepRecord, ...]:
        started = self._started
        if last_words:
            name = started.banner.name if started else UNLOGGED
            self._add(Banner(name, has_failed=True), self._text, last_words)
        elif started:
            note = f"The log ends before the result of {started.banner.name}."
            self._steps[-1] = replace(self._steps[-1], notes=(*self._steps[-1].notes, note))
        return tuple(self._steps)

    @property
    def _text(self) -> str:
        return self._steps[-1].ir if self._steps else grafting.shell(dump.op for dump in self._dumps)

    def _arrive(self, text: str, only_if_changed: bool = False) -> None:
        """Take in the module as a dump from before a pass shows it."""
        started, self._started = self._started, None
        if not self._steps:
            self._steps.append(StepRecord("import", "import", "changed", text))
        elif started and (not only_if_changed or self._differs(text)):
            self._add(started.banner, text, started.messages)
        elif self._differs(text):
            self._add(Banner(UNLOGGED), text)

    def _add(self, banner: Banner, text: str, messages: str = "", on_functions: str = "") -> None:
        spec = "" if banner.name == UNLOGGED else banner.name
        step = StepRecord(
            banner.name,
            "pass",
            self._outcome(banner, text),
            text,
            spec=f"{on_functions}({spec})" if on_functions else spec,
            diagnostic=messages,
            failure=("crash" if CRASH.search(messages) else "error") if banner.has_failed else None,
        )
        if not self._steps:
            note = f"The log starts after {banner.name}, so it does not show what that pass did."
            step = replace(step, kind="import", notes=(note,))
        elif text == self._text:
            step = replace(step, ir=self._text)
        else:
            self._size += len(text)
        if self._size > limits.SAVED_RECORD_BYTES:
            raise InputError(
                f"The log's snapshots come to more than {limits.SAVED_RECORD_BYTES / limits.MB:,.0f} MB. "
                "Dump fewer passes, with `--mlir-print-ir-after-change` or `--mlir-print-ir-after=PASS`."
            )
        self._steps.append(step)

    def _outcome(self, banner: Banner, text: str) -> Outcome:
        if banner.has_failed:
            return "failed"
        return "changed" if not self._steps or self._differs(text) else "unchanged"

    def _differs(self, text: str) -> bool:
        if text == self._text:
            return False
        return census(self._text).counts != census(text).counts or bool(diff(parse(self._text), parse(text)))


def _function(dump: Dump) -> Op:
    """The op that the dump's pass ran on."""
    return parse(dump.text).functions.get(dump.banner.symbol) or dump.op


def _stretches(dumps: Sequence[Dump]) -> Iterator[tuple[list[Dump], Dump | None]]:
    """Each run of dumps of functions, with the dump of something larger that ends it."""
    functions: list[Dump] = []
    for dump in dumps:
        if not dump.is_module and grafting.is_function(_function(dump)):
            functions.append(dump)
        else:
            yield functions, dump
            functions = []
    yield functions, None


def _runs(dumps: list[Dump], end: str) -> Iterator[_FunctionPass]:
    """One function's passes. A pass with no dump after it gave the next state that the log shows."""
    for dump, following in zip(dumps, [*dumps[1:], None], strict=True):
        if not dump.banner.is_before:
            yield _FunctionPass(dump, _function(dump))
        elif following is None:
            yield _FunctionPass(dump, grafting.locate(parse(end), _function(dump)))
        elif following.banner.is_before or following.banner.name != dump.banner.name:
            yield _FunctionPass(dump, _function(following if following.banner.is_before else dump))


def _by_pass(sequences: list[list[_FunctionPass]]) -> list[list[_FunctionPass]]:
    """Lines up the functions' passes. They differ where only the passes that changed something are dumped."""
    merged: list[list[_FunctionPass]] = []
    for sequence in sequences:
        names = [runs[0].dump.banner.name for runs in merged], [run.dump.banner.name for run in sequence]
        previous, merged = merged, []
        for tag, start, stop, first, last in SequenceMatcher(None, *names, autojunk=False).get_opcodes():
            old, new = previous[start:stop], sequence[first:last]
            if tag == "equal":
                merged += [[*runs, run] for runs, run in zip(old, new, strict=True)]
            else:
                merged += [*old, *([run] for run in new)]
    return merged
