"""The outcomes of a sweep as a Markdown page."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import get_args

from conformance.cases import Case
from conformance.stablehlo.cases import ModuleCase
from conformance.sweep import Outcome, State, examples_of
from conformance.tflite.models import NUMBER_FORMATS
from conformance.tflite.sweep import SweptFile
from tfviz.engine import versions
from tfviz.repairs.catalogue import defects
from tfviz.targets.formats.tflite_converter import PACKAGE
from tfviz.targets.legalizers import ARM_CONVERTER, RAISER, TFLITE_LEGALIZER
from tfviz.wording import listed

_INTRODUCTION = """\
# Op support

`python -m conformance` wrote this page, with TensorFlow {tensorflow} and tosa-tools {tosa}. It lowers {cases}
cases of {ops} ops to {targets}, and runs each on the target's [runner](../reference/checks.md)
with five kinds of values (ordinary, whole, halves, small and large).
It compares the results with TensorFlow's kernel at the
[check's tolerance](../reference/checks.md#tolerances).
The ops are those that `tosa-legalize-tf` has a pattern for, and arithmetic that
[repairs](../reference/repairs.md) add.
The cases lean toward awkward forms, so the counts say what to look out for, not how often it happens.

| outcome | meaning |
| --- | --- |
| right | The module is valid, and the values match. |
| approximate | Off by a step of the sine table or a level of a fake quantization, or TFLite clamps ∞. |
| **wrong** | The module is valid, and the values differ. Every such case is a known miscompile. |
| undefined | TOSA defines no result for some of the values, as for an integer overflow. |
| invalid | It lowers, and the validator refuses the result. |
| not lowered | An op is left, or a pass failed or crashed. |
| not run | The module is valid, but the runner cannot run it. For `tflite`, each is a known defect. |

## Known miscompiles

tfviz finds each without a check, and `--repair` fixes it, except for seeded random numbers that are neither
uniform nor normal, for the edge cases of the two converters, and for TFLite's casts of `bfloat16`.
A miscompile makes the status `wrong`, or `partial`
where the module is invalid as well, or cannot run.
An edge case shows only on NaN, on infinity or at the limits of a type.
It gets an `edge-case` finding, and leaves the status alone. Its cases are run on such values.

| op | owner | edge case | what goes wrong |
| --- | --- | --- | --- |
"""
_STABLEHLO = """
## StableHLO as a source

These are {cases} cases of {ops} ops, compared with XLA. Some are what JAX makes of one of its own functions.
In the first column only the [raising passes](../reference/jax.md#the-way-to-tosa) run, and then
TensorFlow's kernels, so that no later fault hides one of theirs.
There, `invalid` means that `tf-legalize-hlo` fails, and `not run`
that a kernel refuses the op or its values.

"""
_TFLITE = """
## Arm's converter

These are {files} [`.tflite` files](../reference/tflite.md) of {ops} ops,
with tosa-converter-for-tflite {version}.
TFLite's converter made each in float, int8 and int16. The uint8 files are int8 files with shifted levels.
A format that TFLite cannot make or run for an op is left out.
Each file gets the [check](../reference/tflite.md#the-check), with the check's own sets of inputs.
A cell has the outcomes without repairs. If repairs change them, the new ones follow an arrow.

"""
RAISED = "raised to tf"


@dataclass(frozen=True)
class Column:
    target: str
    is_repaired: bool
    outcomes: list[Outcome]

    @property
    def title(self) -> str:
        return f"{self.target}, repaired" if self.is_repaired else self.target


def page(cases: Sequence[Case], columns: Sequence[Column]) -> str:
    introduction = _INTRODUCTION.format(
        tensorflow=versions.installed("tensorflow"),
        tosa=versions.installed("tosa-tools"),
        cases=len(cases),
        ops=len({case.about for case in cases}),
        targets=listed(column.target for column in columns),
    )
    lines = [
        _row(
            ", ".join(f"`{op}`" for op in defect.ops),
            f"`{defect.owner.name}`" if defect.owner else "`tosa-legalize-tf` and `xla-legalize-tf`",
            "yes" if defect.is_edge_case else "",
            defect.explanation,
        )
        for defect in defects()
        if examples_of(defect) or defect.owner in (RAISER, ARM_CONVERTER, TFLITE_LEGALIZER)
    ]
    return introduction + "\n".join([*lines, "", "## Cases by op", "", *_tables(cases, columns, "##")]) + "\n"


def stablehlo_section(cases: Sequence[ModuleCase], columns: Sequence[Column]) -> str:
    introduction = _STABLEHLO.format(cases=len(cases), ops=len({case.about for case in cases}))
    return introduction + "\n".join(_tables(cases, columns, "###")) + "\n"


def tflite_section(swept: Sequence[SweptFile]) -> str:
    def cell(own: Sequence[SweptFile]) -> str:
        tallies = _tally([file.stock for file in own]), _tally([file.repaired for file in own])
        return " → ".join(dict.fromkeys(tallies))

    def row(title: str, own: Sequence[SweptFile]) -> str:
        return _row(
            title, *(cell([file for file in own if file.number_format == name]) for name in NUMBER_FORMATS)
        )

    ops = sorted({file.case.about for file in swept})
    lines = [_row("op", *NUMBER_FORMATS), _row(*["---"] * (len(NUMBER_FORMATS) + 1)), row("**all**", swept)]
    lines += [row(f"`{op}`", [file for file in swept if file.case.about == op]) for op in ops]
    lines += [
        "",
        "### Files that repairs do not get right",
        "",
        _row("case", "format", "outcome"),
        _row(*["---"] * 3),
    ]
    lines += [
        _row(f"`{file.case}`", file.number_format, file.repaired.state)
        for file in swept
        if file.repaired.state != "right"
    ]
    introduction = _TFLITE.format(files=len(swept), ops=len(ops), version=versions.installed(PACKAGE))
    return introduction + "\n".join(lines) + "\n"


def _tables(cases: Sequence[Case | ModuleCase], columns: Sequence[Column], level: str) -> list[str]:
    lines = [_row("op", *(column.title for column in columns)), _row(*["---"] * (len(columns) + 1))]
    lines.append(_row("**all**", *(_tally(column.outcomes) for column in columns)))
    ordered = sorted(range(len(cases)), key=lambda index: cases[index].about)
    for op, group in groupby(ordered, key=lambda index: cases[index].about):
        indices = list(group)
        lines.append(_row(f"`{op}`", *(_tally([column.outcomes[i] for i in indices]) for column in columns)))
    lines += [
        "",
        f"{level} Cases that repairs do not get right",
        "",
        _row("case", "target", "outcome"),
        _row(*["---"] * 3),
    ]
    lines += [
        _row(f"`{case}`", column.target, outcome.state)
        for column in columns
        for case, outcome in zip(cases, column.outcomes, strict=True)
        if column.is_repaired and outcome.state != "right"
    ]
    return lines


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _tally(outcomes: Sequence[Outcome]) -> str:
    counts = Counter(outcome.state for outcome in outcomes)
    parts = {state: f"{counts[state]} {state}" for state in get_args(State) if counts[state]}
    return ", ".join(f"**{part}**" if state == "wrong" else part for state, part in parts.items())
