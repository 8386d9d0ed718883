"""Sweeps every case and writes docs/results/op-support.md. With names of ops, it lists their cases instead.

The exit status is 1 where a wrong result is not a known miscompile, or is still wrong after repairs.
"""

import argparse
import sys
from pathlib import Path

from conformance.stablehlo import module_cases
from conformance.sweep import (
    FunctionUnderTest,
    Sweep,
    all_cases,
    known_forms,
    module_subjects,
    raised_outcomes,
    subjects,
)
from conformance.table import RAISED, Column, page, stablehlo_section, tflite_section
from conformance.tflite.cases import all_models
from conformance.tflite.sweep import sweep_models
from tfviz import files
from tfviz.repairs.rules.tflite_target import UNMENDED
from tfviz.targets import TARGETS

_PAGE = Path(__file__).parents[1] / "docs" / "results" / "op-support.md"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument(
        "ops", nargs="*", metavar="OP", help="such as FloorDiv, tf.FloorDiv, stablehlo.gather or tfl.softmax"
    )
    chosen = {op if "." in op else f"tf.{op}" for op in parser.parse_args().ops}
    cases, modules = (
        [case for case in listed if not chosen or case.about in chosen]
        for listed in (all_cases(), module_cases())
    )
    models = [case for case in all_models() if not chosen or case.about in chosen]
    if missing := chosen - {case.about for case in (*cases, *modules, *models)}:
        parser.error(f"there are no cases of {', '.join(sorted(missing))}; {_PAGE.name} lists the ops")
    has_failed = False
    tables = []
    for swept, is_stablehlo in ((subjects(cases), False), (module_subjects(modules), True)):
        tables.append(columns := [Column(RAISED, False, raised_outcomes(swept))] if is_stablehlo else [])
        for target in ("tosa", "stablehlo") if is_stablehlo else ("tosa", "stablehlo", "tflite"):
            print(f"{target}: {len(swept)} cases", file=sys.stderr)
            sweep = Sweep(target)
            columns += (Column(target, repair, sweep.outcomes(swept, repair)) for repair in (False, True))
        for column in columns:
            has_failed |= _report(swept, column, lists_all=bool(chosen))
    print(f"Arm's converter: {len(models)} cases", file=sys.stderr)
    swept_files = sweep_models(models)
    for swept_file in swept_files:
        has_failed |= swept_file.is_news
        if swept_file.is_news or chosen:
            print(swept_file)
    if not chosen and not has_failed:
        sections = page(cases, tables[0]), stablehlo_section(modules, tables[1]), tflite_section(swept_files)
        files.write_text(_PAGE, "".join(sections))
    return int(has_failed)


def _faults(target: str) -> tuple[str, ...]:
    # No validator stands between TFLite's converter and its interpreter.
    return ("wrong", "not run") if TARGETS[target].stands_for_file else ("wrong",)


def _is_known(subject: FunctionUnderTest, target: str, is_repaired: bool) -> bool:
    if not is_repaired:
        return bool(known_forms(subject, target))
    unmended = {defect.name for defect in UNMENDED}
    return not unmended.isdisjoint(known_forms(subject, target, is_repaired=True))


def _report(swept: list[FunctionUnderTest], column: Column, lists_all: bool) -> bool:
    """Prints the wrong results that are news, and returns whether there are any."""
    has_news, target = False, "tosa" if column.target == RAISED else column.target
    for subject, outcome in zip(swept, column.outcomes, strict=True):
        is_news = outcome.state in _faults(target) and not _is_known(subject, target, column.is_repaired)
        has_news |= is_news
        if is_news or lists_all:
            print(f"{column.title}: {subject.case} is {outcome.state}. {outcome.detail}".strip())
    return has_news


if __name__ == "__main__":
    sys.exit(main())
