"""A record as the viewer asks for it: an `overview`, and a `snapshot/STEP` for each distinct module."""

import gzip
from functools import cached_property
from itertools import accumulate
from pathlib import PurePath

import msgspec

from tfviz.pipelines import from_spec
from tfviz.record.lineage import Lineage
from tfviz.record.model import Finding, Record
from tfviz.record.verdict import assess, percent
from tfviz.targets import TARGETS
from tfviz.views import commands
from tfviz.views.marks import marks_at
from tfviz.views.snapshot import Json, snapshot
from tfviz.views.summary import validity


def packed(part: object) -> bytes:
    return gzip.compress(msgspec.json.encode(part), compresslevel=6, mtime=0)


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
        """The explorer opens on it. A respelling changes nearly every op, and would bury what came before."""

    def snapshot(self, step: int) -> Json:
        names = [tensor.name for tensor in self.record.inputs]
        return snapshot(self._lineage.module(step), names, marks_at(self.record, self._lineage, step))

    def outcome(self) -> Json:
        """As much of the overview as the comparison with a repaired run needs."""
        record, verdict = self.record, self._verdict
        return {
            "status": verdict.status,
            "coverage": percent(verdict.coverage),
            "share": verdict.coverage if verdict.entered else None,
            "leftover": verdict.leftover,
            "findings": [self._finding(finding) for finding in record.findings],
            "check": record.check,
            "steps": [{"snapshot": owner} for owner in self.owners],
        }

    def overview(self, has_stock: bool) -> Json:
        record = self.record
        passes_run = sum(step.kind == "pass" for step in record.steps)
        return self.outcome() | {
            "source": record.source,
            "target": TARGETS[record.target].title,
            "inputs": [str(tensor) for tensor in record.inputs],
            "outputs": [str(tensor) for tensor in record.outputs],
            "entry": self._verdict.entry,
            "last": self.last,
            "opening": self.opening,
            "validity": validity(record),
            "rows": self._verdict.rows,
            "notes": record.all_notes,
            "versions": record.versions,
            "steps": [self._step(index) for index in range(len(record.steps))],
            "notRun": () if record.source_kind == "log" else record.pipeline[passes_run:],
            "lineage": self._links(),
            "python": commands.as_python(record),
            "command": commands.as_command(record),
            "hasStock": has_stock,
        }

    def _step(self, index: int) -> Json:
        step = self.record.steps[index]
        change = self._lineage.diff(max(index - 1, 0), index)
        return {
            "added": len(change.added),
            "removed": len(change.removed),
            "changed": len(change.changed),
            "name": step.name,
            "kind": step.kind,
            "outcome": step.outcome,
            "spec": step.spec,
            "flag": step.spec and from_spec(step.spec).flag,
            "program": PurePath(step.tool).name or "tf-opt",
            "seconds": step.seconds,
            "diagnostic": step.diagnostic,
            "setAside": step.set_aside,
            "rewrites": step.rewrites,
            "notes": step.notes,
            "snapshot": self.owners[index],
            "dialects": self._lineage.module(index).dialect_counts(),
        }

    def _finding(self, finding: Finding) -> Json:
        """`shownAt` is the last step that still has an op of its type."""
        steps = reversed(range(len(self.owners)))
        shown_at = next((step for step in steps if finding.op in self._names[self.owners[step]]), None)
        return vars(finding) | {"origins": None, "shownAt": shown_at}

    @cached_property
    def _names(self) -> dict[int, set[str]]:
        return {step: set(self._lineage.module(step).counts()) for step in set(self.owners)}

    def _links(self) -> Json:
        """For each new module: every op's name, the op that it was before, and what new ops came from."""
        names: dict[str, int] = {}
        links = []
        for step in dict.fromkeys(self.owners):
            ops = self._lineage.module(step).ops
            link: Json = {"step": step, "names": [names.setdefault(op.name, len(names)) for op in ops]}
            if step:
                change = self._lineage.diff(step - 1, step)
                previous = {new.index: old.index for old, new in (*change.kept, *change.changed)}
                link["previous"] = [previous.get(op.index, -1) for op in ops]
                link["changed"] = [new.index for _, new in change.changed]
                link["sources"] = {
                    op.index: [old.index for old in self._lineage.ancestors(step, op, step - 1)]
                    for op in change.added
                }
            links.append(link)
        return {"names": list(names), "links": links}
