"""Times `tfviz survey --all`, and writes the table in docs/results/coverage.md."""

import argparse
import os
import shutil
import sys
import tempfile
from pathlib import Path

from measure import measure

import tfviz
from tfviz.record.verdict import percent
from tfviz.survey.blockers import blocking
from tfviz.survey.funnel import funnels
from tfviz.targets import TARGETS

ROOT = Path(__file__).parents[1]
COVERAGE_PAGE = ROOT / "docs" / "results" / "coverage.md"
TARGET_FLAGS = ["--to", "tosa", "--to", "stablehlo"]
TFLITE_FLAGS = ["--to", "tflite"]
THOROUGH = ["--repair", "--check"]
GB = 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="time these in place of --all, and leave the docs alone")
    parser.add_argument("--only", choices=["stock", "checked"], help="time just one of the two cold surveys")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep the report and the saved survey")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        # The cache is keyed on tfviz's code, so an edit during the run must not reach it.
        shutil.copytree(ROOT / "tfviz", Path(scratch, "code", "tfviz"))
        os.environ["PYTHONPATH"] = f"{scratch}/code"
        survey = [
            sys.executable,
            "-P",
            "-m",
            "tfviz",
            "survey",
            *(options.models or ["--all"]),
        ]
        print("| survey | time | peak memory |\n| --- | --- | --- |", flush=True)
        if options.only != "checked":
            time_row("Stock, no checks", [*survey, *TARGET_FLAGS, "--cache", f"{scratch}/stock"])
        if options.only != "stock":
            saved, report = folder / "survey.tfviz", folder / "survey.html"
            survey += [*THOROUGH, "--cache", f"{scratch}/checked"]
            both = [*survey, *TARGET_FLAGS, "--html", str(report)]
            time_row("Stock and repaired, with checks", both)
            time_row("The same again, from the cache", both)
            time_row("For TFLite alone, stock and repaired, with checks", [*survey, *TFLITE_FLAGS])
            measure([*survey, *TARGET_FLAGS, *TFLITE_FLAGS, "--save", str(saved)])
            record = tfviz.load(saved).record
            if not options.models:
                COVERAGE_PAGE.write_text(coverage_page(record), encoding="utf-8")
            print(f"\nThe report takes {report.stat().st_size / 1e6:.1f} MB.\n\n{totals(record)}")


def time_row(title, command):
    seconds, peak_bytes, printed = measure(command)
    if not printed:
        sys.exit("The survey gave no result.")
    print(f"| {title} | {seconds:,.1f} s | {peak_bytes / GB:.2f} GB |", flush=True)


def coverage_page(record):
    versions = record.versions
    return f"""# Coverage of the transformers architectures

How far each of the {len(record.models)} base architectures gets, with TensorFlow {versions["tensorflow"]} \
and transformers {versions["transformers"]}.
`python benchmarks/survey.py` writes this page from the result of:

    tfviz survey --all {" ".join(TARGET_FLAGS + TFLITE_FLAGS + THOROUGH)}

Each architecture is lowered at full size from its default config, at batch size 1. Its values are checked on
a shrunken config with seeded weights.
[Surveys](../reference/surveys.md) explains the columns and the HTML report.

{totals(record)}

## Each architecture

A percentage is the coverage of a `partial` lowering. A number after `match` is the largest absolute error.

{architectures(record)}
{obstacles(record)}"""


def totals(record):
    rows = [
        [
            view.title,
            *(view.count(status) for status in ("complete", "wrong", "partial", "failed")),
            "not checked" if view.matching is None else view.matching,
        ]
        for target in record.targets
        for view in funnels(record, target)
    ]
    return table(["", "complete", "wrong", "partial", "failed", "complete and match"], rows)


def architectures(record):
    headings = [
        f"{TARGETS[t].title} {part}" for t in record.targets for part in ("stock", "repaired", "check")
    ]
    rows = {}
    for row in record.rows:
        cells = rows.setdefault(row.model.name, [row.model.name, f"{row.result.ops:,}"])
        check = row.result.check
        error = "" if check.max_error is None else f" {check.max_error:.0e}"
        cells += [reach(row.stock), reach(row.result), check.outcome + error]
    return table(["architecture", "ops", *headings], rows.values())


def reach(result):
    return percent(result.coverage) if result.status == "partial" else result.status


def obstacles(record):
    rows = [
        [row.model.name, TARGETS[row.target].title, obstacle(row.result)]
        for row in record.rows
        if (row.result.status, row.result.check.outcome) != ("complete", "match")
    ]
    return (
        f"\n## What stops the rest\n\n{table(['architecture', 'target', 'obstacle'], rows)}\n" if rows else ""
    )


def obstacle(result):
    named = [f"`{op}` ({found[0].finding.cause})" for op, found in blocking(result).items()]
    reason = ", ".join(named) or result.error or result.check.reason
    return reason.partition("\n")[0][:300].replace("|", "\\|")


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


if __name__ == "__main__":
    main()
