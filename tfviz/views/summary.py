"""A record in brief: as text for a terminal, and as static HTML for a notebook."""

import re
import textwrap
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cache
from importlib import resources
from itertools import groupby, takewhile
from typing import Any

from tfviz.ir.analysis.census import census
from tfviz.ir.tracking.diff import Diff
from tfviz.record.accuracy import Accuracy
from tfviz.record.check import Check
from tfviz.record.comparison import ComparedOp, Pair
from tfviz.record.lineage import Lineage, change_counts, is_long_log
from tfviz.record.model import Finding, Record, StepRecord
from tfviz.record.verdict import (
    Verdict,
    assess,
    is_valid,
    own_dialects,
    percent,
    repair_counts,
)
from tfviz.targets import TARGETS, backends
from tfviz.targets.formats.model import Estimate
from tfviz.targets.legalizers import SOURCE_DIALECTS
from tfviz.wording import counted, some

_WIDTH = 110
_MOST_OP_TYPES = 12
# A name from a model must not move the cursor or recolour the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class StepLine:
    index: int
    step: StepRecord
    dialects: str
    change: str

    @property
    def name(self) -> str:
        return (
            f"{self.step.kind}: {self.step.name}" if self.step.kind in ("repair", "tfviz") else self.step.name
        )

    @property
    def is_idle(self) -> bool:
        return self.index > 0 and self.change == "unchanged"

    @property
    def time(self) -> str:
        return "" if self.step.seconds is None else f"{self.step.seconds * 1000:,.0f} ms"


def step_lines(record: Record) -> list[StepLine]:
    lineage = Lineage(record)
    # Pairing the ops of every step would take minutes.
    is_long = is_long_log(record)
    lines = []
    for index, step in enumerate(record.steps):
        parts = []
        if index and step.outcome == "changed" and is_long:
            before, after = census(record.steps[index - 1].ir).counts, census(step.ir).counts
            parts.append(f"+{(after - before).total()} -{(before - after).total()} by type")
        elif index and step.outcome == "changed":
            parts.append(_change_text(lineage.diff(index - 1, index)))
        elif index:
            parts.append(step.outcome)
        if step.set_aside:
            parts.append(f"{len(step.set_aside)} set aside")
        if index in record.check.steps:
            parts.append("match" if record.check.steps[index] else "mismatch")
        is_new = not index or step.outcome == "changed"
        counts = census(step.ir).dialects.most_common() if is_new else []
        dialects = ", ".join(f"{name} {count}" for name, count in counts)
        lines.append(StepLine(index, step, dialects, ", ".join(parts)))
    return lines


def _change_text(change: Diff) -> str:
    forms = ("+{}", "-{}", "~{}", "({} moved)")
    counts = zip(forms, change_counts(change).values(), strict=True)
    marks = " ".join(form.format(count) for form, count in counts if count)
    return marks or ("only functions or terminators" if change else "no op changed")


def headline(record: Record) -> str:
    verdict = assess(record)
    if not record.has_target:
        failed = " failed." if verdict.status == "failed" else ""
        return printable(f"{record.source}:{failed} {_coverage(record, verdict)}")
    return printable(
        f"{record.source} to {record.destination}: {verdict.status}. {_coverage(record, verdict)}"
    )


def as_text(record: Record, with_steps: bool = True) -> str:
    blocks = ["\n".join([headline(record), *(_labelled(*fact) for fact in _facts(record))])]
    if with_steps:
        blocks.append(steps_text(record, folds_idle=True))
    if failed := _failed_step(record):
        blocks.append(f"{failed.name} failed:\n{textwrap.indent(_opening(failed.diagnostic), '  ')}")
    if record.findings:
        blocks.append(findings_text(record.findings))
    if lines := record.all_notes:
        blocks.append("\n".join(_labelled("Note", note) for note in lines))
    return printable("\n\n".join(blocks))


def steps_text(record: Record, folds_idle: bool = False) -> str:
    """Returns the table of steps. With `folds_idle`, passes in a row that changed nothing share a line."""
    rows = [("#", "step", "ops added, removed, changed", "time", "ops after")]
    for is_folded, group in groupby(step_lines(record), key=lambda line: folds_idle and line.is_idle):
        lines = list(group)
        if is_folded and len(lines) > 1:
            places = f"{lines[0].index}-{lines[-1].index}"
            rows.append((places, f"({len(lines)} idle passes)", "unchanged", "", ""))
        else:
            rows += [(str(line.index), line.name, line.change, line.time, line.dialects) for line in lines]
    return text_table(rows, right_aligned=(0, 3))


def text_table(rows: Sequence[Sequence[str]], right_aligned: Sequence[int] = ()) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{'>' if at in right_aligned else '<'}{width}" for at, width in enumerate(widths)]
    return printable("\n".join("  ".join(map(format, row, formats)).rstrip() for row in rows))


def findings_text(findings: Sequence[Finding]) -> str:
    blocks = []
    for number, finding in enumerate(findings, 1):
        lines = [f"{number}. {finding.cause}: {_subject(finding)}", _wrapped(finding.message, "   ", "   ")]
        lines += [_wrapped(evidence, "   - ", "     ") for evidence in finding.evidence]
        # The next step is not wrapped, so that its code can be copied.
        lines += [f"   Next: {finding.next_step}"] if finding.next_step else []
        blocks.append("\n".join(lines))
    return printable("\n\n".join(blocks)) or "No findings."


def validity(record: Record) -> str:
    """Returns what the validator said, or "" where the status already shows that it is not valid."""
    validation, is_legal = (
        record.validation,
        is_valid(record) and not (record.realized and record.realized.leftover),
    )
    if validation is None:
        return "not validated" if is_legal and TARGETS[record.target].specification.validate else ""
    if not is_legal:
        return "no" if validation.by("validator") else ""
    needs = [
        f" {title}: {', '.join(names)}."
        for title, names in (("Profiles", validation.profiles), ("Extensions", validation.extensions))
        if names
    ]
    return f"yes, by {validation.validator}.{''.join(needs)}"


def estimate_text(estimate: Estimate | None) -> str:
    """Returns what an NPU's compiler says that the model needs, or "" if it has not said."""
    if estimate is None:
        return ""
    memories = [f"{kibibytes(estimate.sram_bytes)} of SRAM", f"{kibibytes(estimate.flash_bytes)} of flash"]
    if estimate.dram_bytes:
        memories.append(f"{kibibytes(estimate.dram_bytes)} of DRAM")
    cycles = f"{estimate.cycles:,} cycles a call"
    return f"{', '.join(memories)} and {cycles}, as {estimate.compiler} estimates for {estimate.system}."


def accuracy_text(accuracy: Accuracy | None) -> str:
    """Returns how far the outputs of a quantized model are from the float model's, or "" for any other."""
    if accuracy is None:
        return ""

    samples = counted(accuracy.measured_on, "sample")
    which = (
        f"{samples} kept out of calibration"
        if accuracy.is_held_out
        else f"the {samples} of calibration, as they are too few to keep any out"
    )
    outputs = some((f"{output.name} {output}" for output in accuracy.outputs), _MOST_OP_TYPES)
    return f"Against the float model, {outputs}. Measured on {which}."


def kibibytes(count: int) -> str:
    return f"{count / 1024:,.2f} KiB"


def partition_text(verdict: Verdict) -> str:
    """Returns what it would cost to run the leftover ops on a host."""
    if verdict.status != "partial" or not verdict.leftover_ops:
        return ""
    costs = []
    if verdict.mac_coverage is not None:
        costs.append(f"{percent(verdict.mac_coverage)} of the multiply-accumulates stay on the target.")
    if verdict.crossings:
        costs.append(
            f"A host that runs the leftover ops would exchange {counted(verdict.crossings, 'tensor')}."
        )
    return " ".join(costs)


def largest_error(check: Check) -> str:
    """Returns `check.max_error` as text, in steps where it is that of a quantized output."""
    size = check.max_error or 0
    largest = next((output for output in check.outputs if output.max_error == size), None)
    return largest.spell(size) if largest and size else f"{size:.2g}"


def check_text(check: Check) -> str:
    error = "" if check.max_error is None else f", largest error {largest_error(check)}"
    return printable(f"{check.outcome}{error}. {check.reason} {check.method}".replace("  ", " ").strip())


def as_html(record: Record) -> str:
    verdict = assess(record)
    failed = _failed_step(record)
    failure = f"{failed.name} failed:\n{_opening(failed.diagnostic)}" if failed else ""
    return str(
        _macros().lowering(
            record, verdict, _coverage(record, verdict), _facts(record), failure, record.all_notes
        )
    )


def steps_html(record: Record) -> str:
    return str(_macros().steps(step_lines(record)))


def findings_html(findings: Sequence[Finding]) -> str:
    return str(_macros().findings(findings))


def check_html(check: Check) -> str:
    return str(_macros().check(check))


def comparison_text(pair: Pair) -> str:
    sides = [("", "first", "second"), *_sides(pair)]
    rows: list[tuple[str, ...]] = [("op", "first", "second", "left in first", "left in second")]
    rows += [tuple(map(str, astuple(row))) for row in _differing(pair)]
    blocks = [text_table(sides), printable(parting_text(pair))]
    if rows[1:]:
        blocks.append(text_table(rows, (1, 2, 3, 4)))
    return "\n\n".join(blocks)


def comparison_html(pair: Pair) -> str:
    return str(_macros().comparison(_sides(pair), parting_text(pair), list(map(astuple, _differing(pair)))))


def parting_text(pair: Pair) -> str:
    if pair.parting is None:
        return "The two lowerings have the same ops after every step."
    first, second = (
        f"{at}, `{record.steps[at].name}`,"
        for at, record in zip(pair.parting, (pair.first, pair.second), strict=True)
    )
    return f"The first difference is at step {first} of the first lowering, and step {second} of the second."


def _sides(pair: Pair) -> list[tuple[str, ...]]:
    def facts(record: Record) -> dict[str, str]:
        verdict = assess(record)
        return {
            "Source": record.source,
            "Target": f"{record.destination} with repairs" if record.repair else record.destination,
            "Status": verdict.stated_status or "-",
            "Coverage": percent(verdict.coverage) if record.has_target else "-",
            "Left": f"{sum(verdict.leftover.values()):,}",
            "Check": record.check.outcome,
        }

    first, second = facts(pair.first), facts(pair.second)
    return [(label, text, second[label]) for label, text in first.items()]


def _differing(pair: Pair) -> list[ComparedOp]:
    return [row for row in pair.rows if row.first != row.second or row.left_in_first or row.left_in_second][
        : 2 * _MOST_OP_TYPES
    ]


def printable(text: str) -> str:
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)


def _coverage(record: Record, verdict: Verdict) -> str:
    if not record.has_target:
        return "The log reaches no known target, so no op counts as left over. Name a target with `--to`."
    found = census(record.steps[verdict.entry].ir).dialects
    own = {dialect.replace("chlo", "stablehlo") for dialect in own_dialects(record) if dialect in found}
    noun = "op" if len(own) > 1 else f"{min(own, default='tf')} op"
    if not verdict.entered:
        is_lowered = found.keys().isdisjoint(SOURCE_DIALECTS) and found
        return (
            "The first module has no `tf` ops, so there is no coverage to count."
            if is_lowered
            else f"No {noun} entered legalization."
        )
    return f"Coverage {percent(verdict.coverage)} of {counted(verdict.entered, noun)}."


def _facts(record: Record) -> list[tuple[str, str]]:
    verdict = assess(record)
    facts = {
        "Backend": backends.summary(record.backend) if record.backend else "",
        "Inputs": some(map(str, record.inputs), _MOST_OP_TYPES),
        "Outputs": some(map(str, record.outputs), _MOST_OP_TYPES),
        "Left": some((f"{count} × {name}" for name, count in verdict.leftover.items()), _MOST_OP_TYPES),
        "Split": partition_text(verdict),
        "Valid": validity(record),
        "NPU": estimate_text(record.estimate),
        "Repairs": ", ".join(f"{name} ({count})" for name, count in repair_counts(record).items()),
        "Check": check_text(record.check),
        "Accuracy": accuracy_text(record.accuracy),
    }
    return [(label, text) for label, text in facts.items() if text]


def _subject(finding: Finding) -> str:
    ops = f"{finding.count} × {finding.op}" if finding.op and finding.count else finding.op
    return " ".join(filter(None, [ops, finding.step and f"at {finding.step}"]))


def _failed_step(record: Record) -> StepRecord | None:
    """Returns the step that ended the run. In a log, the passes around it fail too, with no diagnostic."""
    failed = list(takewhile(lambda step: step.outcome == "failed", reversed(record.steps)))
    return next((step for step in failed if step.diagnostic), failed[0]) if failed else None


def _opening(diagnostic: str) -> str:
    return "\n".join(line[:400] for line in diagnostic.splitlines()[:6])


def _labelled(label: str, text: str) -> str:
    return _wrapped(text, f"{label:<9}", " " * 9)


def _wrapped(text: str, first: str, rest: str) -> str:
    return textwrap.fill(
        text,
        _WIDTH,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


@cache
def _macros() -> Any:
    import jinja2

    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"subject": _subject, "largest_error": largest_error}
    template = resources.files(__package__).joinpath("summary.html.jinja").read_text(encoding="utf-8")
    return environment.from_string(template).module
