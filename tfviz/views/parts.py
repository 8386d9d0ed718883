"""A record as the viewer asks for it: an `overview`, and a `snapshot/STEP` for each distinct module.

Beside a second record there are also `comparison`, `other/overview`, `other/snapshot/STEP`, and a
`link/OTHER/OWN` between any two of their modules.
"""

import gzip
import re
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, product
from pathlib import PurePath

import msgspec

from tfviz.ir.analysis.census import Census, census
from tfviz.ir.parsing.parser import without_collecting
from tfviz.ir.tracking.diff import Diff
from tfviz.pipelines import from_spec, registry
from tfviz.record.comparison import Pair
from tfviz.record.lineage import Lineage, Links, change_counts
from tfviz.record.model import Finding, Record
from tfviz.record.verdict import assess, percent
from tfviz.targets import TARGETS, backends
from tfviz.views import commands
from tfviz.views.marks import marks_at
from tfviz.views.snapshot import Json, snapshot
from tfviz.views.summary import accuracy_text, estimate_text, parting_text, partition_text, validity
from tfviz.wording import share


def packed(part: object) -> bytes:
    return gzip.compress(msgspec.json.encode(part), compresslevel=4, mtime=0)


class Parts:
    def __init__(self, record: Record) -> None:
        self.record = record
        self._lineage = Lineage(record)
        self._verdict = assess(record)
        steps = record.steps
        changes = (
            index if index and step.ir != steps[index - 1].ir else 0 for index, step in enumerate(steps)
        )
        self.owners = list(accumulate(changes, max))
        """For each step, the one that made its module."""
        active = [index for index, step in enumerate(steps) if not index or step.outcome != "unchanged"]
        self.last = active[-1]
        """The last step that did anything."""
        self.opening = max(index for index in active if steps[index].kind != "tfviz")
        """The step that the explorer opens on. A respelling changes every op, and would bury the rest."""
        if mismatches := [index for index, matches in record.check.steps.items() if not matches]:
            self.opening = min(mismatches)

    def size(self, step: int) -> int:
        """Returns how many ops of any kind the module of `step` has."""
        return len(self._lineage.module(step).ops)

    def part(self, name: str) -> Json:
        return self.overview() if name == "overview" else self.snapshot(int(name.rpartition("/")[2]))

    @without_collecting()
    def snapshot(self, step: int) -> Json:
        names = [tensor.name for tensor in self.record.inputs]
        return snapshot(self._lineage.module(step), names, marks_at(self.record, self._lineage, step))

    @without_collecting()
    def overview(self, other: str = "") -> Json:
        """Returns all but the snapshots. `other` is the title of a second record's tab, if any."""
        record, verdict = self.record, self._verdict
        passes_run = sum(step.kind == "pass" for step in record.for_target().steps)
        return {
            "status": verdict.stated_status,
            "coverage": percent(verdict.coverage),
            "share": verdict.coverage if verdict.entered else None,
            "leftover": verdict.leftover,
            "findings": [self._finding(finding) for finding in record.findings],
            "check": replace(record.check, ops=()),
            "hasErrors": bool(record.check.ops),
            "source": record.source,
            "stem": re.sub(
                r"[^\w.-]+", "-", f"{PurePath(record.source).stem[:60]}-{record.destination}"
            ).strip("-."),
            "canBeCut": record.source_kind != "log",
            "isRepaired": record.repair,
            "hasStandIns": bool(record.stand_ins) or record.weights == "missing",
            "target": self._target_title,
            "backend": record.backend and backends.summary(record.backend),
            "division": partition_text(verdict),
            "inputs": [str(tensor) for tensor in record.inputs],
            "outputs": [str(tensor) for tensor in record.outputs],
            "entry": self._verdict.entry,
            "last": self.last,
            "opening": self.opening,
            "validity": validity(record),
            "estimate": estimate_text(record.estimate),
            "accuracy": accuracy_text(record.accuracy),
            "loss": record.accuracy and f"{record.accuracy.dtype} is off by {share(record.accuracy.error)}",
            "rows": self._verdict.rows,
            "notes": record.all_notes,
            "versions": record.versions,
            "steps": [self._step(index) for index in range(len(record.steps))],
            "notRun": () if record.source_kind == "log" else record.pipeline[passes_run:],
            "lineage": self._links(),
            "python": commands.as_python(record),
            "command": commands.as_command(record),
            "other": other,
        }

    @property
    def _target_title(self) -> str:
        record = self.record
        return record.destination if record.backend or not record.has_target else TARGETS[record.target].title

    @cached_property
    def _is_of_known_tool(self) -> bool:
        """A log does not say which program wrote it. It is taken for tf-opt's only where all in it is."""
        if self.record.source_kind != "log":
            return True
        names = (from_spec(step.spec).name for step in self.record.steps if step.spec)
        return "tf" in self._lineage.module(0).dialect_counts() and set(names) <= registry.anchors().keys()

    def _step(self, index: int) -> Json:
        step = self.record.steps[index]
        links = self._lineage.links_into(index) if index else None
        return {
            **(links.counts if links else change_counts(Diff((), (), (), ()))),
            "differs": bool(links and links.differs),
            "matches": self.record.check.steps.get(index),
            "name": step.name,
            "kind": step.kind,
            "outcome": step.outcome,
            "spec": step.spec,
            "flag": step.spec
            and self._is_of_known_tool
            and not (step.is_appended or step.is_of_converter)
            and from_spec(step.spec).flag,
            "program": PurePath(step.tool).name or "tf-opt",
            "seconds": step.seconds,
            "diagnostic": step.diagnostic,
            "setAside": step.set_aside,
            "rewrites": step.rewrites,
            "notes": step.notes,
            "snapshot": self.owners[index],
            "dialects": self._census(index).dialects,
        }

    def _finding(self, finding: Finding) -> Json:
        """Returns a finding with `shownAt`, the last step that still has an op of its type."""
        steps = reversed(range(len(self.owners)))
        shown_at = next((step for step in steps if finding.op in self._census(step).counts), None)
        return vars(finding) | {"origins": None, "shownAt": shown_at}

    def _census(self, step: int) -> Census:
        return census(self.record.steps[step].ir)

    def _links(self) -> Json:
        """Returns, for each new module, every op's name and its links to the module before."""
        names: dict[str, int] = {}
        modules = []
        for step in dict.fromkeys(self.owners):
            ops, links = self._lineage.module(step).ops, self._lineage.links_into(step) if step else None
            own = {"step": step, "names": [names.setdefault(op.name, len(names)) for op in ops]}
            modules.append(own | (_link(links) if links else {}))
        return {"names": list(names), "links": modules}


def _link(links: Links) -> Json:
    """Returns which earlier op each op is, and which ops the new ones came from."""
    return {
        "previous": list(links.previous),
        "changed": list(links.changed),
        "moved": list(links.moved),
        "sources": {index: list(sources) for index, sources in links.added.items()},
        "guessed": sorted(links.guessed),
    }


class PairedParts:
    """`other` is shown on the left."""

    def __init__(self, other: Record, own: Parts) -> None:
        self._pair, self._other, self._own = Pair(other, own.record), Parts(other), own

    @cached_property
    def _views(self) -> dict[str, tuple[int, int]]:
        ends = self._other.last, self._own.last
        return {"end": ends} | ({"parting": self._pair.parting} if self._pair.parting else {})

    def names(self) -> list[str]:
        """Returns the parts that show the two at the end and where they part."""
        pairs = [(self._other.owners[other], self._own.owners[own]) for other, own in self._views.values()]
        snapshots = (f"other/snapshot/{other}" for other, _ in pairs)
        links = (f"link/{other}/{own}" for other, own in pairs)
        return list(dict.fromkeys(["comparison", "other/overview", *snapshots, *links]))

    def further_names(self, most_ops: int) -> list[str]:
        """Returns the parts for other choices of steps, the likeliest first, that take `most_ops` to make."""
        others, owns = (dict.fromkeys(reversed(side.owners)) for side in (self._other, self._own))

        def is_other_pass(pair: tuple[int, int]) -> bool:
            return self._pair.first.steps[pair[0]].name != self._pair.second.steps[pair[1]].name

        costs = {f"other/snapshot/{step}": self._other.size(step) for step in others}
        for other, own in sorted(product(others, owns), key=is_other_pass):
            costs[f"link/{other}/{own}"] = self._other.size(other) + self._own.size(own)
        for name in self.names():
            costs.pop(name, None)
        return [
            name for name, total in zip(costs, accumulate(costs.values()), strict=True) if total <= most_ops
        ]

    def own_steps(self) -> list[int]:
        return [step for _, step in self._views.values()]

    @without_collecting()
    def part(self, name: str) -> Json:
        if name.startswith("other/"):
            return self._other.part(name.removeprefix("other/"))
        if name.startswith("link/"):
            other, own = map(int, name.split("/")[1:])
            return _link(self._pair.mapping(other, own).links)
        pair = self._pair
        return {"views": self._views, "titles": pair.titles, "rows": pair.rows, "parting": parting_text(pair)}
