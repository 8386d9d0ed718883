"""Runs that did not reach their end: a failed pass, a missing or wrong program, an emptied module."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp, listing_order
from tfviz.diagnosis.failed_passes import failed_pass_finding
from tfviz.diagnosis.provenance import creation
from tfviz.diagnosis.reproducers.reproduction import as_file, reduced_failure
from tfviz.diagnosis.wording import REPAIR, either, located
from tfviz.engine import tools
from tfviz.errors import PassFailure
from tfviz.ir import Op
from tfviz.probing.faults import Fault, blamed_op, is_tensorflow, named_in
from tfviz.probing.prober import reading
from tfviz.record.model import Cause, Finding, StepRecord
from tfviz.record.verdict import is_empty, rejections
from tfviz.wording import code, counted, listed, tally

_FOREIGN_DIALECT = re.compile(
    r"Dialect `(tf\w*)' not found|custom op '(tf\w*)\.\w+' is unknown|[#!]\"?(tf\w*)\b.*unregistered dialect"
    r"|unregistered dialect[^\n]*\n[^\n]*\"(tf\w*)\.|unregistered operation '(tf\w*)\."
)


@explanation("tf", needs_target=False)
def explain_emptiness(diagnosis: Diagnosis) -> Iterator[Finding]:
    if not is_empty(diagnosis.module(diagnosis.last)) or diagnosis.steps[-1].outcome == "failed":
        return
    index = next(index for index in range(diagnosis.last + 1) if is_empty(diagnosis.module(index)))
    how = f"{code(diagnosis.steps[index].name)} removed every op" if index else "The module computes nothing"
    yield diagnosis.finding(
        Cause.EMPTY_MODULE,
        diagnosis.take(lambda failed: True),
        f"{how}, because no public function returns a result.",
        [
            f"The step before has {counted(len(diagnosis.module(index - 1).ops), 'op')}."
            if index
            else "It has no op."
        ],
        "Return the results from a public `@main`. When you import a graph, name them with `--output` or "
        "`--tf-output-arrays`.",
        op="func.func",
        step=index,
    )


@explanation("tf", needs_target=False)
def explain_wrong_tool(diagnosis: Diagnosis) -> Iterator[Finding]:
    step = diagnosis.steps[-1]
    match = _FOREIGN_DIALECT.search(step.diagnostic)
    # After legalization, the ops that were left are the cause, and the program is the right one.
    if match is None or diagnosis.legalizing:
        return
    dialect = next(filter(None, match.groups()))
    taken = diagnosis.close(sorted(diagnosis.open, key=listing_order))
    diagnosis.cause_of_stop = Cause.WRONG_TOOL
    yield diagnosis.finding(
        Cause.WRONG_TOOL,
        taken,
        f"The program that ran does not have TensorFlow's dialects, so it cannot read {code(dialect)}. "
        "Upstream `mlir-opt` is built without them, and no flag adds them. TensorFlow's own passes must "
        "first take the graph out of its islands, to HLO, and on to linalg. From there `mlir-opt` can "
        "reach LLVM.",
        [],
        "Run `tfviz lower SOURCE --to llvm`. It runs `tf-standard-pipeline`, `xla-legalize-tf` and "
        "`hlo-legalize-to-linalg` in TensorFlow. Then `mlir-opt` bufferizes, makes loops, and converts "
        "them to the `llvm` dialect.",
        as_file(diagnosis, reduced_failure(diagnosis, diagnosis.last), ""),
        op=taken[0].name if taken else dialect,
        step=diagnosis.last,
    )


@explanation("tf")
def explain_invalid_output(diagnosis: Diagnosis) -> Iterator[Finding]:
    """Finds the outside pass that printed invalid IR, which a later pass or the validator then met."""
    prober, steps = diagnosis.prober, diagnosis.steps
    changed = [index for index, step in enumerate(steps) if step.tool and step.outcome == "changed"]
    if prober is None or not changed or diagnosis.cause_of_stop:
        return
    if steps[-1].failure != "error" and not rejections(diagnosis.record, "validator"):
        return
    # A program verifies its input, so only the last module that one printed can be invalid.
    index = changed[-1]
    result = prober.run(steps[index].ir, reading(diagnosis.passes(index - 1, index)))
    if isinstance(result, PassFailure) and result.kind == "error":
        diagnosis.cause_of_stop = Cause.INVALID_IR
        diagnosis.explained_rejections.update(rejections(diagnosis.record, "validator"))
        step = replace(steps[index], failure="error", diagnostic=result.diagnostic)
        yield _outside_failure(diagnosis, index, step)


def _outside_failure(diagnosis: Diagnosis, index: int, step: StepRecord) -> Finding:
    """Explains the failure `step` of another program's pass, and with it the ops that are still open."""
    assert diagnosis.prober is not None
    (failed_pass,) = diagnosis.passes(index - 1, index)
    before = diagnosis.steps[index - 1].ir
    finding = failed_pass_finding(before, failed_pass, step, diagnosis.record, diagnosis.prober)
    left = Counter(failed.name for failed in diagnosis.take(lambda failed: True))
    left |= Counter(op.name for op in rejections(diagnosis.record, "validator"))
    evidence = list(finding.evidence)
    if op := _blamed(diagnosis, index, blamed_op(step.diagnostic)):
        evidence += filter(None, [creation(diagnosis, index, op)[1]])
    if left and diagnosis.steps[index].outcome == "failed":
        evidence.append(f"No module came out, so {counted(left.total(), 'op')} stayed as they were.")
    return replace(finding, evidence=tuple(evidence), ops=dict(Counter(finding.ops) | left))


@explanation(needs_target=False)
def set_stalled_aside(diagnosis: Diagnosis) -> None:
    """Keeps the later causes from blaming ops that no pass had the chance to lower."""
    if diagnosis.record.has_target:
        diagnosis.put_stalled_aside()
    else:
        # With no target, no op counts as left over.
        diagnosis.open = []


@explanation(needs_target=False)
def explain_stop(diagnosis: Diagnosis) -> None:
    """Says why the run stopped. That also explains the ops whose passes never ran."""
    diagnosis.open += diagnosis.stalled
    failures = [index for index, step in enumerate(diagnosis.steps) if step.outcome == "failed"]
    # In a log, a pass that only ran the failed one fails after it, with no reason of its own.
    failures = [at for at in failures if diagnosis.steps[at].diagnostic or at - 1 not in failures]
    findings = diagnosis.findings
    blocker = _blocker(diagnosis, findings) if failures else None
    if blocker is not None:
        findings[findings.index(blocker)] = _with_consequence(diagnosis, blocker)
    elif failures:
        findings[:0] = [_failure(diagnosis, index) for index in failures]
    elif taken := diagnosis.close(sorted(diagnosis.stalled, key=listing_order)):
        findings.append(_missing_tool(diagnosis, taken))


def _blocker(diagnosis: Diagnosis, findings: Sequence[Finding]) -> Finding | None:
    """Returns the finding about the leftover op that made the last pass fail, if there is one."""
    if diagnosis.cause_of_stop:
        return next((finding for finding in findings if finding.cause == diagnosis.cause_of_stop), None)
    step = diagnosis.steps[-1]
    for finding in findings:
        names = [name for name in finding.ops if finding.cause != Cause.WRONG_VALUES]
        # An outside program cannot even read what is left, and may name a type in place of the op.
        if any(name == blamed_op(step.diagnostic) or (step.tool and _is_foreign(name)) for name in names):
            return finding
    return None


def _is_foreign(op_name: str) -> bool:
    return is_tensorflow(op_name) or op_name.partition(".")[0].endswith("hlo")


def _with_consequence(diagnosis: Diagnosis, finding: Finding) -> Finding:
    step = diagnosis.steps[-1]
    taken = diagnosis.take(lambda failed: True)
    sentence = f"{code(step.name)} failed: {Fault.of(step)}."
    if taken:
        sentence += f" The rest of the module, {counted(len(taken), 'op')}, got no further."
    ops = Counter(finding.ops) + Counter(failed.name for failed in taken)
    return replace(finding, evidence=(*finding.evidence, sentence), ops=dict(ops))


def _missing_tool(diagnosis: Diagnosis, taken: list[FailedOp]) -> Finding:
    skipped = diagnosis.pipeline[len(diagnosis.passes()) :]
    tool = tools.MLIR_OPT
    return diagnosis.finding(
        Cause.MISSING_TOOL,
        taken,
        f"The run stopped after {code(diagnosis.steps[-1].name)}. The other passes need `{tool}`.",
        [f"Not run: {listed(pass_.name for pass_ in skipped)}."],
        tools.install_hint(tool),
        step=diagnosis.last,
    )


def _failure(diagnosis: Diagnosis, index: int) -> Finding:
    step = diagnosis.steps[index]
    if step.tool and step.kind == "pass" and diagnosis.prober is not None:
        return _outside_failure(diagnosis, index, step)
    name, fault = code(step.name), Fault.of(step)
    taken = diagnosis.take(lambda failed: True)
    blamed = blamed_op(step.diagnostic)
    op = _blamed(diagnosis, index, blamed)
    found = reduced_failure(diagnosis, index)
    cause = fault.cause if blamed or fault.kind != "error" else Cause.FAILED_PASS
    made_in, sentence = creation(diagnosis, index, op) if op else (index, "")
    if op is None and blamed and (source := named_in(diagnosis.module(index).ops, step.diagnostic)):
        sentence = f"The pass {name} created {code(blamed)} from {located(source)}."
    if cause == Cause.INVALID_IR and sentence and made_in == index:
        message = f"{sentence} That op does not verify: {fault}."
    else:
        verb = {Cause.CRASH: "crashed", Cause.TIMEOUT: "did not finish"}.get(cause, "failed")
        message = f"{name} {verb}: {str(fault) or 'it gave no reason'}. {sentence}".strip()
    return diagnosis.finding(
        cause,
        taken,
        message,
        [
            f"The op: {code(op.text)}." if op else "",
            f"The pass fails on just {tally(op.name for op in found.ops) or 'a function with no ops'}."
            if found
            else "",
            found.caveat if found else "",
            f"No module came out, so {counted(len(taken), 'op')} stayed as they were." if taken else "",
        ],
        _failure_advice(diagnosis, step.name, fault, blamed),
        as_file(diagnosis, found, fault),
        op=blamed
        or next((op.name for op in (found.ops if found else ()) if not op.is_constant), "builtin.module"),
        step=index,
    )


def _failure_advice(diagnosis: Diagnosis, name: str, fault: Fault, blamed: str) -> str:
    if fault.kind == "timeout":
        return "Allow more seconds with `TFVIZ_PASS_TIMEOUT`, or lower a part of the model with `--output`."
    if diagnosis.steps[-1].kind == "import":
        return (
            "Give the tool's input to `tfviz lower`, or capture its dumps with `--mlir-print-ir-after-all`."
        )
    if diagnosis.is_log:
        return (
            f"Change the op that the error names, or report it to the makers of {code(name)} with its input."
        )
    if diagnosis.steps[-1].is_of_converter:
        if not diagnosis.has_default_passes:
            return (
                "Leave `--passes` out, so that the target's own passes prepare the module for the converter."
            )
        first = "" if diagnosis.record.repair else f"Try {REPAIR}."
        return either(
            first, "Write that part of the model with other ops, and report the fault to TensorFlow."
        )
    is_mixed = any(
        not dialect.startswith("tf") for dialect in diagnosis.module(diagnosis.last).dialect_counts()
    )
    if name.startswith("tf-") and is_tensorflow(blamed) and is_mixed:
        return f"{code(name)} is meant for `tf` ops alone. Move it before legalization in `--passes`."
    return f"Leave {code(name)} out of `--passes` or move it, and report the fault with the module before it."


def _blamed(diagnosis: Diagnosis, index: int, name: str) -> Op | None:
    """Returns the op that the diagnostic is about, if the snapshot has it."""
    diagnostic = diagnosis.steps[index].diagnostic
    ops = [op for op in diagnosis.module(index).ops if op.name == name]
    typed = [op for op in ops if all(value.type in diagnostic for value in (*op.operands, *op.results))]
    # TensorFlow gives no module after a failure, so there an op of that name may be another op.
    is_own_module = index > 0 and diagnosis.steps[index].ir != diagnosis.steps[index - 1].ir
    return named_in(ops, diagnostic) or next(iter(typed or (ops if is_own_module else ())), None)
