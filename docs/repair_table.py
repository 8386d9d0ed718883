"""Renews the manual's list of built-in repairs: `python docs/repair_table.py`."""

from pathlib import Path

from tfviz.repairs import Repair, built_in
from tfviz.targets import TARGETS

PAGE = Path(__file__).parent / "reference" / "built-in-repairs.md"
OPENING = """\
# Built-in repairs

`repair=True` turns these on, and each runs only where a model needs it. An op without a dialect is a `tf` op.
A repair with no ops works on the whole module. The target `tflite` also borrows the repairs of `tosa`.

| repair | ops | targets | what it does |
| --- | --- | --- | --- |
"""
MOST_OPS = 4
# `tosa-0.80` has the same repairs as `tosa`.
TARGET_NAMES = [name for name in TARGETS if name != "tosa-0.80"]


def row(repair: Repair) -> str:
    names = [op.removeprefix("tf.") for op in repair.ops or repair.listed_ops]
    ops = ", ".join(names[:MOST_OPS]) + (f" and {len(names) - MOST_OPS} more" if names[MOST_OPS:] else "")
    served = [name for name in TARGET_NAMES if repair.serves(TARGETS[name])]
    targets = "all" if served == TARGET_NAMES else ", ".join(served) or "backends"
    if repair.stage in ("tflite", "converted"):
        targets = "Ethos-U, from `.tflite`" if repair.is_for_backends else "tosa, from `.tflite`"
    summary = " ".join((repair.function.__doc__ or "").partition("\n\n")[0].split())
    return f"| `{repair.name}` | {ops} | {targets} | {summary} |\n"


def page() -> str:
    return OPENING + "".join(map(row, sorted(built_in(), key=lambda repair: repair.name)))


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
