"""The explorer as one HTML file that needs no network."""

import base64
import hashlib
from typing import Any

import jinja2

from tfviz import limits
from tfviz.ir.parsing.parser import without_collecting
from tfviz.record.model import Record
from tfviz.record.sharing import all_shareable
from tfviz.record.verdict import assess
from tfviz.views import assets, summary
from tfviz.views.parts import PairedParts, Parts, packed
from tfviz.views.snapshot import Json

# Packed snapshots past this are left out. The last one is always kept.
_SNAPSHOT_BYTES = 15 * limits.MB
# A comparison includes the diffs of further steps until they add up to this many ops.
_COMPARED_OPS = 80_000
PARTS_MARK = "<!--parts-->"


def to_html(record: Record, other: Record | None = None, is_stock: bool = True) -> str:
    """Returns the report of `record`. `other` is shown beside it, as the unrepaired run if `is_stock`."""
    record, other = _shareable_pair(record, other)
    title = f"{record.source} → {record.destination}"
    return page(title, summary.as_html(record), _parts_html(record, other, is_stock, _COMPARED_OPS))


def page(title: str = "Explorer", brief: str = "", parts: str = PARTS_MARK) -> str:
    """Returns the viewer's page around the data `parts`. A browser without scripts shows `brief`."""
    script = assets.script(assets.STATIC / "report.js")
    digest = _base64(hashlib.sha256(script.encode()).digest())
    return str(_macros().page(title, brief, parts, assets.stylesheet(), script, digest))


def parts_html(record: Record, stock: Record | None) -> str:
    """Returns the data for `page`: that of `record`, and of the same lowering without repairs, `stock`."""
    return _parts_html(*_shareable_pair(record, stock), is_stock=True, compared_ops=0)


def _shareable_pair(record: Record, other: Record | None) -> tuple[Record, Record | None]:
    shared = all_shareable([record] if other is None else [record, other])
    return shared[0], None if other is None else shared[1]


@without_collecting()
def _parts_html(record: Record, other: Record | None, is_stock: bool, compared_ops: int) -> str:
    parts = Parts(record)
    title = "" if other is None else "Repairs" if is_stock else "Compare"
    files = _files("overview", parts.overview(title))
    first = [parts.opening, parts.last, assess(record).entry, 0]
    paired = None if other is None else PairedParts(other, parts)
    if paired:
        for name in paired.names():
            files |= _files(name, paired.part(name))
        first += paired.own_steps()
    wanted = [parts.owners[step] for step in first] + parts.owners[::-1]
    room = _SNAPSHOT_BYTES
    left_out = []

    def add(name: str, part: Json) -> int:
        added = _files(name, part)
        files.update(added)
        return sum(map(len, added.values()))

    for step in dict.fromkeys(wanted):
        if room > 0:
            room -= add(f"snapshot/{step}", parts.snapshot(step))
        else:
            left_out.append(step)
    if paired:
        for name in paired.further_names(compared_ops):
            if room > 0:
                room -= add(name, paired.part(name))
    encoded = {name: _base64(content) for name, content in files.items()}
    return str(_macros().parts(encoded, sorted(left_out), _SNAPSHOT_BYTES // limits.MB))


def _files(name: str, part: Json) -> dict[str, bytes]:
    """Packs `part`. The text of a snapshot is a file of its own, since a graph opens sooner without it."""
    if "text" not in part:
        return {name: packed(part)}
    return {name: packed(part | {"text": None}), f"{name}/text": packed(part["text"])}


def _macros() -> Any:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("tfviz.views", "."), autoescape=True)
    return environment.get_template("report.html.jinja").module


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
