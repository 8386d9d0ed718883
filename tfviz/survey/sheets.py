"""The rows of a list that a spreadsheet saved as CSV."""

import csv
import io
import re
from dataclasses import dataclass, field

from tfviz.errors import InputError
from tfviz.survey.tables import RESULT_COLUMNS, as_typed
from tfviz.wording import listed

# For each field, its headings in the order of preference.
_HEADINGS = {
    "model": (
        *("model", "models", "modelid", "hubid", "repoid", "source", "path", "architecture", "modelname"),
        *("name", "id"),
    ),
    "path": ("path",),
    "inputs": ("inputs", "input", "inputshapes", "inputshape", "shapes", "shape"),
    "outputs": ("outputs", "output"),
    "signature": ("signature",),
}
_SEPARATORS = "\t;,|"
# A row's number, such as `#12`, is no comment.
_COMMENT = re.compile(r"#\s*[^\d\s]")


@dataclass
class Listing:
    entries: list[tuple[int, dict[str, str]]] = field(default_factory=list)
    """Each line's number and fields. `problem` says what is wrong with it."""
    remarks: list[str] = field(default_factory=list)


def read_sheet(text: str) -> Listing:
    """The rows below the headings; or where there are none, a single column of names."""
    lines = text.split("\n")
    start = max(range(len(lines)), key=lambda at: _as_headings(lines[at]))
    is_headed = any(_as_headings(lines[start]))
    sample = lines[start] if is_headed else next(filter(_has_names, lines), "")
    reader = csv.reader(
        io.StringIO("\n".join(lines[start:])), delimiter=_separator(sample), skipinitialspace=True
    )
    rows = [(start + reader.line_num, [as_typed(cell.strip()) for cell in cells]) for cells in reader]
    headings = rows.pop(0)[1] if is_headed else ["model"]
    columns = _columns(headings)
    sheet = Listing(remarks=_remarks(headings, columns))
    for line, cells in rows:
        fields = {name: "".join(cells[at : at + 1]) for name, at in columns.items()}
        if cells == headings or not any(fields.values()) or _COMMENT.match(cells[0]):
            continue
        if "model" not in columns or (any(cells[1:]) and not is_headed):
            raise InputError(f"line {line}: there are several columns, and none is headed `model`. Add that.")
        if not (fields["model"] or fields.get("path")):
            raise InputError(f"line {line}: the model's cell is empty. Fill it in, or delete the row.")
        if any(cells[len(headings) :]):
            fields["problem"] = (
                "there are more cells than headings. "
                'Put a shape in quotes, or write it with x: "input_ids=2,32" or input_ids=2x32.'
            )
        sheet.entries.append((line, fields))
    return sheet


def _separator(line: str) -> str:
    if not set(line) & set(_SEPARATORS):
        return ","
    sniffer = csv.Sniffer()
    # A heading is likelier to hold a comma than any of the others.
    sniffer.preferred = list(_SEPARATORS)
    return sniffer.sniff(line, _SEPARATORS).delimiter


def _has_names(line: str) -> bool:
    return bool(line.strip()) and not _COMMENT.match(line.strip())


def _as_headings(line: str) -> tuple[int, int]:
    """How well the line would serve as the row of headings. A title above it may name models too."""
    cells = [cell for cell in re.split(f"[{_SEPARATORS}]", line) if cell.strip()]
    columns = _columns(cells)
    return (len(set(columns.values())), len(cells)) if "model" in columns else (0, 0)


def _columns(headings: list[str]) -> dict[str, int]:
    """Where each field is."""
    folded = list(map(_folded, headings))
    found = {name: [folded.index(one) for one in own if one in folded] for name, own in _HEADINGS.items()}
    return {name: places[0] for name, places in found.items() if places}


def _folded(heading: str) -> str:
    return re.sub(r"""[\s_"'()-]""", "", heading.lower())


def _remarks(headings: list[str], columns: dict[str, int]) -> list[str]:
    is_own = {"target", "status", "coverage", "leftover"} <= set(headings)
    unused = [
        heading
        for at, heading in enumerate(headings)
        if heading and at not in columns.values() and not (is_own and heading in RESULT_COLUMNS)
    ]
    remarks = [f"These columns are not used: {', '.join(map(repr, unused))}."] if unused else []
    remarks += [f"A list's columns are {listed(_HEADINGS)}."] * bool(unused)
    inputs = headings[columns["inputs"]] if "inputs" in columns else "inputs"
    return remarks + [f"The column {inputs!r} is read as `inputs`."] * ("shape" in inputs.lower())
