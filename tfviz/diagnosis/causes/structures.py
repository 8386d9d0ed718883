"""Tensor lists and control flow: groups of ops that lower only once they are rewritten as a whole."""

from collections.abc import Iterator

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.causes.entry import NEEDS_MAIN
from tfviz.diagnosis.counterfactuals import take_stranded
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.diagnosis.reproducers.reproduction import as_file, reproduce
from tfviz.diagnosis.wording import REPAIR, complaints, either, located, tally_of
from tfviz.ir import Op
from tfviz.record.model import Cause, Finding
from tfviz.wording import code, listed

_DECOMPOSITIONS = {name: prefixes for name, prefixes in NEEDS_MAIN.items() if name.endswith("decomposition")}
_LIST_OPS = tuple(prefix for prefixes in _DECOMPOSITIONS.values() for prefix in prefixes)
_CONTROL_FLOW = {f"tf.{name}{form}" for name in ("If", "While", "Case") for form in ("", "Region")}


@explanation("tf")
def explain_tensor_lists(diagnosis: Diagnosis) -> Iterator[Finding]:
    own = diagnosis.take(lambda failed: failed.name.startswith(_LIST_OPS))
    if not own:
        return
    passes = [
        name for name, ops in _DECOMPOSITIONS.items() if any(failed.name.startswith(ops) for failed in own)
    ]
    # TOSA has no loops, so there a loop would be left without its lists too.
    carriers = diagnosis.take(
        lambda failed: (
            failed.op is not None
            and any(value.holds("variant") for value in (*failed.op.operands, *failed.op.results))
            and (failed.name not in _CONTROL_FLOW or diagnosis.target.legalizer.lowers_control_flow)
        )
    )
    advice = f"Run {listed(passes)} before legalization; it needs static sizes and an entry called `@main`."
    entry = diagnosis.module(diagnosis.last).entry
    if entry is not None and entry.symbol != "main":
        advice += f" It would do nothing for {code(f'@{entry.symbol}')}."
    if any(step.name in passes for step in diagnosis.steps) or diagnosis.record.repair:
        advice = "Give each list a constant size and a static `element_shape`, and the inputs static shapes."
    yield _finding(
        diagnosis,
        Cause.TENSOR_LIST,
        [*own, *carriers],
        f"The model keeps tensors in lists, as `tf.map_fn`, `tf.TensorArray` and recurrent layers do. "
        f"{diagnosis.title} has no list type, so each list must first become one tensor of a fixed size.",
        "which does that where the size is static",
        advice,
    )


@explanation("tf")
def explain_control_flow(diagnosis: Diagnosis) -> Iterator[Finding]:
    # The HLO legalizer lowers control flow, so there it is left for some other reason.
    lowers_none = not diagnosis.target.legalizer.lowers_control_flow
    own = diagnosis.take(
        lambda failed: failed.name in _CONTROL_FLOW and (lowers_none or not failed.name.endswith("Region"))
    )
    if not own:
        return
    owners = {failed.left for failed in own}
    predicates = diagnosis.take(lambda failed: failed.name == "tf.ToBool" and _feeds(failed.left, owners))
    legalizer = code(diagnosis.steps[diagnosis.legalizer].name)
    if lowers_none:
        message = f"{legalizer} lowers no control flow, so {tally_of(own)} stayed."
        advice = "Write a branch with `tf.where`, and a loop of fixed length as a Python loop."
    else:
        message = (
            f"{legalizer} lowers control flow only where it has regions, and not where it calls functions."
        )
        advice = "Run `tf-functional-control-flow-to-regions` and `inline` before legalization."
    if checks := [failed.op for failed in own if failed.op and _guards_assertion(failed.op)]:
        message += f" {located(checks[0])} guards a `tf.Assert`, which no target can check."
    yield _finding(
        diagnosis,
        Cause.CONTROL_FLOW,
        [*own, *predicates],
        message,
        "which rewrites branches and loops, and drops assertions",
        advice,
    )


def _finding(
    diagnosis: Diagnosis, cause: Cause, own: list[FailedOp], message: str, repair_effect: str, advice: str
) -> Finding:
    makers = {failed.op for failed in own}
    unsized = take_stranded(diagnosis, makers)
    found = reproduce(diagnosis, own[0])
    evidence = [
        f"Left after {code(diagnosis.step_name(own[0]))}: {tally_of(own)}.",
        f"Lowered alone, {code(own[0].name)} has the same fault." if found and found.is_alone else "",
        *complaints(own),
        f"The sizes of their results are unknown, which also blocks {tally_of(unsized)}." if unsized else "",
        *(note for name in {failed.name: None for failed in own} for note in diagnosis.declined(name)),
    ]
    if _is_repairable(diagnosis, own):
        advice = either(f"Lower with {REPAIR}, {repair_effect}.", advice)
    file = as_file(diagnosis, found, own[0].fault)
    return diagnosis.finding(cause, [*own, *unsized], message, evidence, advice, file)


def _is_repairable(diagnosis: Diagnosis, own: list[FailedOp]) -> bool:
    """Returns whether the repairs rewrite any of these ops. They decline an op with unknown sizes."""
    if diagnosis.record.repair or (tried := diagnosis.with_repairs) is None:
        return not diagnosis.record.repair
    kinds = ("tf.While", "tf.If", "tf.Case") if "TensorList" not in own[0].name else ("tf.TensorList",)
    return bool(tried.steps) and not any(declined.op.startswith(kinds) for declined in tried.declined)


def _feeds(op: Op | None, users: set[Op | None]) -> bool:
    return op is not None and any(user in users for value in op.results for user in value.users)


def _guards_assertion(op: Op) -> bool:
    functions = op.module.functions
    bodies = [op, *(functions[name] for name in op.callees if name in functions)]
    return "If" in op.name and any(inner.name == "tf.Assert" for body in bodies for inner in body.walk())
