"""Follows one op through a log, from its own dumps and from those of the ops inside it.

MLIR takes each function or inner module through a run of passes before the next one, or on threads in any
order, and dumps that op alone. So each has a timeline of its own, and these are lined up by pass.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from typing import Literal

from tfviz.ir.editing import grafting
from tfviz.ir.editing.grafting import Outline
from tfviz.sources.logs import caveats, placing
from tfviz.sources.logs.banners import Banner
from tfviz.sources.logs.dumps import Dump

UNLOGGED = "unlogged passes"

_Age = Literal["current", "outdated", "future"]
"""Whether a known state of an op is from the time of its first dump, from earlier, or from later."""


@dataclass(frozen=True)
class PassRun:
    """One pass, and the op as the pass left it."""

    banner: Banner
    text: str | None
    """The op's text after the pass, or None if the log ends before the result."""
    messages: str = ""
    function_kind: str = ""
    """The name of the op, such as `func.func`, for a pass on functions."""
    notes: tuple[str, ...] = ()
    is_gap: bool = False
    """Whether this stands for unlogged changes between two dumps. It is a step only if the module changed."""


class Timeline:
    """The passes on one op. Without `known`, the op is the outermost module."""

    def __init__(self, known: Outline | None = None, age: _Age = "future", enclosing: str = UNLOGGED) -> None:
        self.start = ""
        """The op before its first pass, where the log shows that."""
        self.start_notes: tuple[str, ...] = ()
        self.runs: list[PassRun] = []
        self.left_out: list[Dump] = []
        """The dumps that could not be placed, and whose changes no later dump of the op shows."""
        self._is_root = known is None
        self._part = known or grafting.outline(grafting.EMPTY_MODULE)
        self._text = "" if age == "future" else self._part.source
        self._is_outdated = age == "outdated"
        self._enclosing = [enclosing]
        """The passes that have started, and whose `After` dump is still to come."""
        self._started: Dump | None = None
        """The `Before` dump of a pass without an `After` dump. The next dump shows its result."""

    def follow(self, dumps: Sequence[Dump], log_continues: bool = False) -> "Timeline":
        """Adds all dumps of the op and of the ops inside it. `log_continues` means that the log continues."""
        flags = placing.root_dumps(dumps) if self._is_root else placing.own_dumps(dumps, self._part)
        own = [dump for dump, is_own in zip(dumps, flags, strict=True) if is_own]
        pairs = _paired(own)
        inner: list[Dump] = []
        for dump, is_own in zip(dumps, flags, strict=True):
            if not is_own:
                inner.append(dump)
                continue
            if inner:
                self._add_inner(inner, dump, log_continues=True)
                inner = []
            self._add_own(dump, dump in pairs)
        if inner:
            self._add_inner(inner, None, log_continues)
        if self._started and not log_continues:
            self.runs.append(PassRun(self._started.banner, None, function_kind=self._function_kind))
        return self

    @property
    def _function_kind(self) -> str:
        return self._part.name if self._part.is_function else ""

    def _text_of(self, part: Outline) -> str:
        return part.document if self._is_root else part.source

    def _add_own(self, dump: Dump, is_paired: bool) -> None:
        left_out, self.left_out = self.left_out, []
        notes = (caveats.left_out(left_out),) if left_out else ()
        messages = _joined([other.messages for other in left_out])
        self._part, text = dump.part, self._text_of(dump.part)
        if not dump.banner.is_before:
            if started := self._started:
                self._add(started.banner, self._text, started.messages)
            self._started = None
            if is_paired:
                self._enclosing.pop()
            self._add(dump.banner, text, _joined([messages, dump.messages]), notes)
        elif self._is_root or self._started or notes or not dump.is_result:
            self._add_before_state(text, notes, messages)
            if is_paired:
                self._enclosing.append(dump.banner.name)
            elif not dump.is_result:
                self._started = dump
        self._is_outdated = False

    def _add_before_state(self, text: str, notes: tuple[str, ...], messages: str = "") -> None:
        """Adds the op's state as a `Before` dump shows it."""
        started, self._started = self._started, None
        if started:
            self._add(started.banner, text, _joined([started.messages, messages]), notes)
        elif not self.runs and not self.start:
            self.start, self.start_notes, self._text = text, notes, text
        elif notes or not grafting.is_same(text, self._text):
            self._add(Banner(self._enclosing[-1]), text, messages, notes, is_gap=not notes)

    def _add(
        self, banner: Banner, text: str, messages: str = "", notes: tuple[str, ...] = (), is_gap: bool = False
    ) -> None:
        self._text = text
        self.runs.append(
            PassRun(banner, text, messages, "" if is_gap else self._function_kind, notes, is_gap)
        )

    def _add_inner(self, dumps: list[Dump], following: Dump | None, log_continues: bool) -> None:
        """Adds consecutive dumps of ops inside this op. `following` is this op's own next dump."""
        # Only a dump from before the next pass shows how these passes left the op.
        end = self._frame(following.part) if following and following.banner.is_before else None
        is_unseen, is_outdated = not self._text, self._is_outdated or self._started is not None
        is_within = is_outdated and not is_unseen and self._is_within_started(dumps, end)
        age: _Age = "outdated" if is_outdated else "current"
        if is_unseen or (is_outdated and end and not is_within):
            frame, age = end or self._frame(following.part if following else self._part), "future"
        else:
            frame = self._frame(self._part)
        added: list[Outline] = []
        if new := placing.missing_children(frame, dumps, following, is_unseen):
            frame, added = grafting.extended(frame, new)
            # Their own passes cannot have removed these ops, so `end` must show a later moment.
            end = None if is_unseen else end
        placer = placing.Placer(frame, dumps)
        placed, left_out = placer.by_child(dumps)
        # A frame that includes the changes of unplaced dumps cannot stand for an earlier state.
        if not placed or (left_out and age == "future" and end):
            self.left_out += dumps
            return

        ends = _later_states(frame, end) if end and not (left_out or is_within) else {}
        enclosing = self._started.banner.name if is_within and self._started else self._enclosing[-1]
        timelines = {}
        for child, own in placed.items():
            if child in ends:
                own.append(Dump(Banner("", is_before=True), ends[child], is_result=True, is_whole=True))
            timelines[child] = Timeline(child, "future" if child in added else age, enclosing).follow(
                own, log_continues
            )
            self.left_out += timelines[child].left_out
        self.left_out += left_out

        notes = [caveats.guessed(placer.guessed)] if placer.guessed else []
        if is_unseen and not end:
            notes.append(caveats.INCOMPLETE)
        elif added:
            notes.append(caveats.unexplained(added))
        if age == "outdated" and not is_within and len(placed) < len(frame.children):
            notes.append(caveats.outdated(self._started.banner.name if self._started else "the pass before"))
        # Hide the children that the frame shows from a later time, until the log reaches them.
        hidden = added if age != "future" else placed if end else frame.children
        self._add_timelines(frame, dict.fromkeys(hidden, ""), timelines, tuple(notes), is_within)

    def _add_timelines(
        self,
        frame: Outline,
        sources: dict[Outline, str],
        timelines: Mapping[Outline, "Timeline"],
        notes: tuple[str, ...],
        is_within: bool,
    ) -> None:
        """Merges the children's passes into one list. `sources` overrides some children's text in `frame`."""
        text = grafting.graft(frame, sources)

        def put(changed: Mapping[Outline, str]) -> tuple[str, ...]:
            nonlocal text
            # An op that a pass left alone keeps its aliases, and so idle steps share one text.
            news = {
                part: new
                for part, new in changed.items()
                if not grafting.is_same(new, sources.get(part, part.source))
            }
            if news:
                sources.update(news)
                text = grafting.graft(frame, sources)
            return (*notes, caveats.INCOMPLETE) if not all(sources.values()) else notes

        if starts := {child: timeline.start for child, timeline in timelines.items() if timeline.start}:
            own = put(starts) + tuple(note for line in timelines.values() for note in line.start_notes)
            if not is_within:
                self._add_before_state(text, own)
        for group in by_pass({child: timeline.runs for child, timeline in timelines.items()}):
            run = merged(list(group.values()))
            if run.text is not None:
                own = put({child: step.text for child, step in group.items() if step.text})
                run = replace(run, text=text, notes=(*own, *run.notes))
                self._text = text
            self.runs.append(run)
            # Other ops may have got further, but this is where the tool's run ended.
            if run.text is None or run.banner.has_failed:
                self._started = None
                break

    def _frame(self, part: Outline) -> Outline:
        text = self._text_of(part)
        return part if text is part.document else grafting.outline(text)

    def _is_within_started(self, dumps: list[Dump], end: Outline | None) -> bool:
        """Whether the pass that has started may still be running, as `inline` is while it canonicalizes."""
        if not dumps[0].banner.is_before:
            return True
        if end is None:
            return False
        # A pass cannot remove the op that it runs on, so the pass around it did.
        before, after = placing.Placer(self._frame(self._part)), placing.Placer(end, dumps)
        return any(before.knows(dump.part) and not after.knows(dump.part) for dump in dumps)


def by_pass(sequences: Mapping[Outline, Sequence[PassRun]]) -> list[dict[Outline, PassRun]]:
    """Aligns the ops' passes by name. The lists differ if only passes that changed something are dumped."""
    groups: list[dict[Outline, PassRun]] = []
    for part, runs in sequences.items():
        names = (
            [next(iter(group.values())).banner.name for group in groups],
            [run.banner.name for run in runs],
        )
        previous, groups = groups, []
        for tag, start, stop, first, last in SequenceMatcher(None, *names, autojunk=False).get_opcodes():
            old, new = previous[start:stop], runs[first:last]
            if tag == "equal":
                groups += [group | {part: run} for group, run in zip(old, new, strict=True)]
            else:
                groups += [*old, *({part: run} for run in new)]
    return groups


def merged(runs: Sequence[PassRun]) -> PassRun:
    """Merges one pass's runs on several ops. `text` is "" for the caller to fill, or None if unfinished."""
    has_failed = any(run.banner.has_failed for run in runs)
    return PassRun(
        Banner(runs[0].banner.name, has_failed=has_failed),
        "" if has_failed or all(run.text is not None for run in runs) else None,
        _joined([run.messages for run in runs]),
        runs[0].function_kind,
        tuple(note for run in runs for note in run.notes),
        all(run.is_gap for run in runs),
    )


def _paired(dumps: Sequence[Dump]) -> set[Dump]:
    """Returns the `Before` and `After` dumps of one op that form pairs."""
    paired: set[Dump] = set()
    waiting: list[Dump] = []
    for dump in dumps:
        if dump.banner.is_before:
            waiting.append(dump)
            continue
        for index in reversed(range(len(waiting))):
            if waiting[index].banner.name == dump.banner.name:
                paired |= {waiting[index], dump}
                del waiting[index:]
                break
    return paired


def _later_states(frame: Outline, end: Outline) -> dict[Outline, Outline]:
    """Maps each child of `frame` to its state in `end`. Passes on children keep their names and order."""
    later = dict(_numbered(end))
    return {child: later[key] for key, child in _numbered(frame) if key in later}


def _numbered(frame: Outline) -> Iterator[tuple[tuple[str, str, int], Outline]]:
    counts: dict[tuple[str, str], int] = defaultdict(int)
    for child in frame.children:
        counts[child.name, child.symbol] += 1
        yield (child.name, child.symbol, counts[child.name, child.symbol]), child


def _joined(messages: Sequence[str]) -> str:
    return "\n".join(filter(None, messages))
