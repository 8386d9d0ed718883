"""Finds the dumps in a folder, and puts them in the order in which they were written."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tfviz.errors import InputError

# TensorFlow and IREE write SERIES.NUMBER.NAME.mlir, and MLIR's tree writes NUMBER_NUMBER_NAME.mlir.
_NUMBERED = (re.compile(r"(.*?)\.(\d+)\.(.*)"), re.compile(r"(\D*)(\d+(?:_\d+)*)[-_. ]?(.*)"))


@dataclass(frozen=True, order=True)
class DumpFile:
    number: tuple[int, ...]
    path: Path
    name: str


def dump_files(folder: Path) -> tuple[list[DumpFile], tuple[str, ...]]:
    """The longest numbered series of `.mlir` files, and a note if that leaves files out."""
    paths = [path for path in folder.rglob("*.[mM][lL][iI][rR]") if not path.name.startswith(".")]
    series: dict[str, list[DumpFile]] = defaultdict(list)
    for path in sorted(paths):
        if match := next(filter(None, (pattern.fullmatch(path.stem) for pattern in _NUMBERED)), None):
            number = tuple(map(int, match[2].split("_")))
            series[match[1]].append(DumpFile(number, path, match[3] or path.stem))
    if not series:
        raise InputError(
            f"{folder} holds no numbered .mlir files. Give one file, or a folder of dumps such as "
            "`--mlir-print-ir-tree-dir` writes."
        )
    longest = max(series.values(), key=len)
    files = sorted(longest)
    if len(files) == len(paths):
        return files, ()
    note = (
        f"This is the longest series of dumps in the folder, from {files[0].path.name} on. "
        f"To see the other {len(paths) - len(files)} .mlir files, move a series to a folder of its own."
    )
    return files, (note,)
