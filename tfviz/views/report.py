"""The explorer as one HTML file that needs no network."""

import base64
import hashlib

import jinja2

from tfviz import limits
from tfviz.record.model import Record
from tfviz.record.verdict import assess
from tfviz.views import assets, summary
from tfviz.views.parts import Parts, packed

# Packed snapshots past this are left out. The last one is always kept.
_SNAPSHOT_BYTES = 15 * limits.MB


def to_html(record: Record, stock: Record | None = None) -> str:
    """`stock` is the same lowering without repairs, to be shown beside it."""
    parts = Parts(record)
    files = {"overview": packed(parts.overview(has_stock=stock is not None))}
    if stock is not None:
        before = Parts(stock)
        files["stock/overview"] = packed(before.outcome())
        files[f"stock/snapshot/{before.owners[-1]}"] = packed(before.snapshot(before.owners[-1]))
    wanted = [
        parts.owners[step] for step in (parts.opening, parts.last, assess(record).entry, 0)
    ] + parts.owners[::-1]
    room = _SNAPSHOT_BYTES
    left_out = []
    for step in dict.fromkeys(wanted):
        if room > 0:
            files[f"snapshot/{step}"] = packed(parts.snapshot(step))
            room -= len(files[f"snapshot/{step}"])
        else:
            left_out.append(step)
    script = assets.script(assets.STATIC / "report.js")
    loader = jinja2.PackageLoader("tfviz.views", ".")
    return (
        jinja2.Environment(loader=loader, autoescape=True)
        .get_template("report.html.jinja")
        .render(
            record=record,
            summary=summary.as_html(record),
            stylesheet=assets.stylesheet(),
            script=script,
            script_hash=_base64(hashlib.sha256(script.encode()).digest()),
            files={name: _base64(content) for name, content in files.items()},
            left_out=sorted(left_out),
            budget=_SNAPSHOT_BYTES // limits.MB,
        )
    )


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()
