"""Renews the table of built-in repairs in repairs.md: `python docs/repair_table.py`."""

from pathlib import Path

from tfviz.repairs import Repair, built_in
from tfviz.targets import TARGETS

PAGE = Path(__file__).with_name("repairs.md")
HEADING = "## Built-in repairs\n"
MOST_OPS = 6


def row(repair: Repair) -> str:
    names = [op.removeprefix("tf.") for op in repair.ops or repair.listed_ops]
    ops = ", ".join(names[:MOST_OPS]) + (f" and {len(names) - MOST_OPS} more" if names[MOST_OPS:] else "")
    served = [name for name, target in TARGETS.items() if repair.serves(target)]
    targets = "all" if len(served) == len(TARGETS) else ", ".join(served) or "backends"
    if repair.stage in ("tflite", "converted"):
        targets = "Ethos-U, from `.tflite`" if repair.is_for_backends else "tosa, from `.tflite`"
    summary = " ".join((repair.function.__doc__ or "").partition("\n\n")[0].split())
    return f"| `{repair.name}` | {ops} | {targets} | {summary} |\n"


def page() -> str:
    rows = "".join(map(row, sorted(built_in(), key=lambda repair: repair.name)))
    start = PAGE.read_text(encoding="utf-8").partition(HEADING)[0]
    return f"{start}{HEADING}\n| repair | ops | targets | what it does |\n| --- | --- | --- | --- |\n{rows}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
