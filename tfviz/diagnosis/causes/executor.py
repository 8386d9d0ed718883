"""Ops that meet the legalizer while they are still inside `tf_executor` islands."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.counterfactuals import could_lower, given
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.diagnosis.reproducers.reproduction import as_file, reduced_failure, reproducer_of, shareable_module
from tfviz.diagnosis.wording import passes_option
from tfviz.ir import Op, parse
from tfviz.ir.editing.isolation import is_separable, isolate
from tfviz.pipelines import Pass, parse_passes
from tfviz.probing.faults import Fault
from tfviz.probing.reproducer import reproducer
from tfviz.record.model import Cause, Finding
from tfviz.targets.legalizers import first_legalizing
from tfviz.wording import code, counted, listed, tally

_COARSENING = "tf-executor-island-coarsening"
_CONVERSION = "tf-executor-to-functional-conversion"
_V1_CONTROL_FLOW = ("Switch", "_SwitchN", "Merge", "Enter", "Exit", "NextIteration", "LoopCond")
_MOST_OPS_REWRAPPED = 3


@explanation("tf", needs_target=False)
def explain_v1_control_flow(diagnosis: Diagnosis) -> Iterator[Finding]:
    prefixes = tuple(f"tf_executor.{name}" for name in _V1_CONTROL_FLOW)
    if own := diagnosis.take(lambda failed: failed.name.startswith(prefixes)):
        trapped = diagnosis.take(lambda failed: _is_in_executor(failed.left))
        if diagnosis.steps[-1].outcome == "failed":
            diagnosis.cause_of_stop = Cause.CONTROL_FLOW
        yield diagnosis.finding(
            Cause.CONTROL_FLOW,
            [*own, *trapped],
            "The graph has TensorFlow 1 control flow, which exists only in the `tf_executor` dialect. "
            "No pass can take the graph out of its islands, so nothing in it lowers whole.",
            [f"It has {tally(failed.name for failed in own)}."],
            "Export the graph again from a `tf.function`, or after `tf.compat.v1.enable_control_flow_v2()`. "
            "If you froze it, pass `lower_control_flow=False` to `convert_variables_to_constants_v2`.",
            as_file(diagnosis, reduced_failure(diagnosis, diagnosis.last), "")
            if diagnosis.cause_of_stop
            else reproducer_of(diagnosis, own[0]),
        )


@explanation("tf")
def explain_islands(diagnosis: Diagnosis) -> Iterator[Finding]:
    islands = diagnosis.module(diagnosis.entering).counts()["tf_executor.island"]
    inside = [
        failed for failed in diagnosis.open if _is_in_executor(failed.op) or _is_in_executor(failed.left)
    ]
    if not diagnosis.legalizing or not islands or not inside:
        return
    legalizer = code(diagnosis.steps[diagnosis.legalizer].name)
    fault, corrected = _correction(diagnosis)
    evidence = [f"The module that {legalizer} got has {counted(islands, 'island')}."]
    stranded = [failed for failed in inside if failed.name.startswith("tf.")]
    prepared = _prepared(diagnosis, corrected)
    if prepared is None:
        freed = could_lower(diagnosis, stranded)
    else:
        counterfactual = given(diagnosis, stranded, prepared)
        counterfactual.pass_on_the_rest()
        freed = counterfactual.freed
        evidence.append("The corrected pipeline removes the islands before it legalizes.")
        evidence += counterfactual.evidence("With it")
    wrappers = [failed for failed in inside if failed.name.startswith("tf_executor.")]
    wrappers.sort(key=lambda failed: failed.name != "tf_executor.island")
    if taken := [*diagnosis.close(wrappers), *diagnosis.close(freed)]:
        yield diagnosis.finding(
            Cause.INSIDE_EXECUTOR,
            taken,
            f"{legalizer} ran while the ops were still inside `tf_executor` islands. It leaves the islands, "
            f"and an op in one island cannot see a constant in another. {fault}",
            evidence,
            f"Take the graph out of its islands first: {passes_option(corrected)}.",
            _reproducer(diagnosis, freed),
            step=diagnosis.legalizer,
        )


def _is_in_executor(op: Op | None) -> bool:
    while op is not None and op.dialect != "tf_executor":
        op = op.parent
    return op is not None


def _correction(diagnosis: Diagnosis) -> tuple[str, list[Pass]]:
    """Returns a sentence on what is wrong with the pipeline, and the corrected pipeline."""
    pipeline = [pass_ for pass_ in diagnosis.pipeline if " " not in pass_.name]
    gate = first_legalizing(pipeline)
    before, after = ([pass_.name for pass_ in part] for part in (pipeline[:gate], pipeline[gate:]))
    if _COARSENING in before and "canonicalize" in before[before.index(_COARSENING) :]:
        fault = f"Coarsening could not merge them, and `{_CONVERSION}` is missing."
        return fault, [*pipeline[:gate], *parse_passes(f"{_CONVERSION},canonicalize"), *pipeline[gate:]]
    standard = parse_passes("tf-standard-pipeline")
    late = [name for name in after if name.startswith("tf-executor-")]
    if {_COARSENING, _CONVERSION}.intersection(late):
        fault = f"The passes are out of order: {listed(late)} must run before it, not after."
    elif _COARSENING in before:
        fault = f"`canonicalize` is missing after `{_COARSENING}`, where it removes the one island left."
    else:
        missing = [name for name in ("tf-executor-graph-pruning", _COARSENING) if name not in before]
        fault = f"Missing before it: {listed(missing)}, then `canonicalize`. `tf-standard-pipeline` has them."
    names = [pass_.name for pass_ in pipeline]
    for start in range(len(pipeline)):
        if names[start : start + len(standard)] == [pass_.name for pass_ in standard]:
            del pipeline[start : start + len(standard)]
            break
    return fault, [*standard, *(pass_ for pass_ in pipeline if not pass_.name.startswith("tf-executor-"))]


def _prepared(diagnosis: Diagnosis, corrected: Sequence[Pass]) -> str | None:
    """Returns the module that the corrected pipeline gives the legalizer, or None if it has islands."""
    if diagnosis.prober is None:
        return None
    text = diagnosis.prober.run(diagnosis.steps[0].ir, corrected[: first_legalizing(corrected)])
    return text if isinstance(text, str) and "tf_executor.island" not in parse(text).counts() else None


def _reproducer(diagnosis: Diagnosis, stranded: Sequence[FailedOp]) -> str:
    """Returns a reproducer of one op and its constants, each put back into an island of its own."""
    prober = diagnosis.prober
    wrapping = parse_passes("tf-functional-to-executor-conversion,tf-executor-break-up-islands")
    passes = diagnosis.passes(diagnosis.legalizer - 1, diagnosis.legalizer)
    ops = (op for op in diagnosis.module(diagnosis.entering).ops if op.dialect == "tf" and not op.is_constant)
    examples = [(failed.op, failed.fault) for failed in stranded[:_MOST_OPS_REWRAPPED]]
    examples += [(op, Fault("left", "tf_executor.graph")) for op in islice(ops, _MOST_OPS_REWRAPPED)]
    for op, fault in examples:
        if prober is not None and op is not None and is_separable(op):
            text = prober.run(isolate([op]), wrapping)
            if isinstance(text, str) and prober.shows(fault, text, passes):
                module = shareable_module(diagnosis, text, partial(prober.shows, fault, passes=passes))
                return reproducer(module, passes, diagnosis.target.name, str(fault))
    return ""
