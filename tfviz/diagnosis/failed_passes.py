"""Explains a pass of any program that crashed, hung, refused a module or printed invalid IR."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tfviz.diagnosis.reproducers.reproduction import Reproduction, reduced, reduced_hang, reproducer_file
from tfviz.diagnosis.wording import located
from tfviz.engine.compiler import Compiler
from tfviz.ir import Module, Op, parse
from tfviz.pipelines import Pass
from tfviz.probing.faults import Fault, blamed_op, named_in
from tfviz.probing.prober import Prober, reading
from tfviz.record.model import Cause, Finding, Record, StepRecord
from tfviz.record.variable_values import VariableValues
from tfviz.wording import code, tally


@dataclass(frozen=True)
class _Examined:
    cause: Cause
    message: str
    next_step: str
    found: Reproduction | None


def explain_failed_pass(
    module_text: str, failed: Pass, step: StepRecord, record: Record, compiler: Compiler
) -> Finding:
    """Returns the finding for a failed pass, with the op at fault and a reduced reproducer.

    Args:
        module_text: The module that entered the pass.
        failed: The pass. Its own program runs and validates every probe.
        step: The step of the pass, which has the failure. For a pass that printed invalid IR, the failure
            is an error with what the program said when it read that IR back.
        record: The lowering, which gives the target and says which values are private.
        compiler: Runs the probes.
    """
    return failed_pass_finding(module_text, failed, step, record, Prober(compiler))


def failed_pass_finding(
    module_text: str, failed: Pass, step: StepRecord, record: Record, prober: Prober
) -> Finding:
    """Returns the finding for a failed pass, within the budget of a diagnosis that is under way."""
    module, fault = parse(module_text), Fault.of(step)
    failure = _examine(prober, module, failed, step)
    found, blamed = failure.found, blamed_op(step.diagnostic)
    if found is not None:
        culprits = [_original(module, op) for op in found.ops]
    else:
        culprits = list(filter(None, [named_in(module.ops, step.diagnostic)]))
    names = Counter(op.name for op in culprits)
    name = blamed if blamed and (blamed in names or not names) else next(iter(names), "builtin.module")
    evidence = [f"The op: {located(op)}." for op in culprits if op.name == name][:1]
    if found is not None:
        evidence.append(f"The pass fails on just {tally(names.elements()) or 'a function with no ops'}.")
        evidence += filter(None, [found.caveat])
    else:
        evidence.append("No probe showed the same fault, so the module was not reduced.")
    if fault.kind == "crash":
        evidence += [f"The program said: {code(line)}" for line in step.diagnostic.splitlines()[1:2]]
    return Finding(
        failure.cause,
        name,
        names[name] or 1,
        step.name,
        failure.message,
        tuple(evidence),
        failure.next_step,
        dict(names),
        tuple(dict.fromkeys(op.origin for op in culprits if op.origin)),
        reproducer_file(prober, VariableValues(record), record.target, found, fault) if found else "",
    )


def _examine(prober: Prober, module: Module, failed: Pass, step: StepRecord) -> _Examined:
    fault, name = Fault.of(step), code(step.name)
    anchor = named_in(module.ops, step.diagnostic)
    advice = f"Leave {name} out of `--passes` or move it, and report the fault with the module before it."
    if step.is_appended:
        advice = f"Correct {name}, or leave it out of `--then`."
    if fault.kind == "timeout":
        found = reduced_hang(prober, module, [failed])
        advice = "Allow more seconds with `TFVIZ_PASS_TIMEOUT`, or lower a part of the model with `--output`."
        if found is not None:
            advice = f"Run the reproducer to see where {name} spends its time. {advice}"
        return _Examined(Cause.TIMEOUT, f"{name} did not finish: {fault}.", advice, found)
    if fault.kind == "error" and not prober.is_valid(module.text, [failed]):
        return _unreadable(prober, module, failed, fault)
    passes: tuple[Pass, ...] = (failed,)
    cause = fault.cause if fault.kind != "error" or blamed_op(step.diagnostic) else Cause.FAILED_PASS
    message = (
        f"{name} {'crashed' if cause == Cause.CRASH else 'failed'}: {str(fault) or 'it gave no reason'}."
    )
    if fault.kind == "error" and isinstance(prober.run(module.text, passes), str):
        passes += reading(passes)
        result = prober.run(module.text, passes)
        if isinstance(result, str):
            return _Examined(cause, message, advice, None)
        fault = Fault(result.kind, result.diagnostic)
        cause, message = Cause.INVALID_IR, f"{name} printed a module that does not verify: {fault}."
    found = reduced(prober, module, anchor, passes, partial(prober.shows, fault))
    return _Examined(cause, message, advice, found)


def _unreadable(prober: Prober, module: Module, failed: Pass, fault: Fault) -> _Examined:
    """Explains a program that refuses the module before its pass starts."""

    def is_refused(text: str, passes: Sequence[Pass]) -> bool:
        return fault.shows_in(prober.run(text, passes))

    program = code(Path(failed.tool).name or "TensorFlow")
    advice = f"Check that {program} has the module's dialects, in the same version."
    if failed.is_appended and "tosa" in module.dialect_counts():
        advice += " For a program that predates TOSA 1.0, use the target `tosa-0.80`."
    return _Examined(
        Cause.FAILED_PASS,
        f"{program} cannot read the module, so none of its passes ran: {fault}.",
        advice,
        reduced(prober, module, named_in(module.ops, fault.detail), [failed], is_refused),
    )


def _original(module: Module, op: Op) -> Op:
    """Returns the op of `module` that `op`, which is from a reduction of it, is a copy of."""
    alike = [other for other in module.ops if other.name == op.name]
    return min(
        alike,
        key=lambda other: (other.origin != op.origin, other.result_types != op.result_types),
        default=op,
    )
