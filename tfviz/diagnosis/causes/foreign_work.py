"""Ops that no repair should lower: strings and tables, random numbers, and programs inside an op."""

from collections.abc import Iterator

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.counterfactuals import take_stranded
from tfviz.diagnosis.cutting import ending_before, starting_after
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp, listing_order
from tfviz.diagnosis.wording import REPAIR, either, located, tally_of
from tfviz.ir import Op, parse
from tfviz.ir.dialects.stablehlo import WRAPPER
from tfviz.record.model import Cause, Finding
from tfviz.wording import code

_TABLES = (
    "tf.LookupTable",
    "tf.HashTable",
    "tf.MutableHashTable",
    "tf.MutableDenseHashTable",
    "tf.InitializeTable",
)
_DRAWS = (
    "tf.RandomUniform",
    "tf.RandomStandardNormal",
    "tf.TruncatedNormal",
    "tf.Multinomial",
    "tf.RandomShuffle",
    "tf.FractionalAvgPool",
    "tf.FractionalMaxPool",
)


@explanation("tf")
def explain_host_work(diagnosis: Diagnosis) -> Iterator[Finding]:
    if not (own := sorted(diagnosis.take(lambda failed: _is_host_work(failed.op)), key=listing_order)):
        return
    ops = {op: None for op in own[0].op.module.ops if _is_host_work(op)} if own[0].op else {}
    lacking = "strings" if any(map(_has_strings, ops)) else "lookup tables"
    cut = starting_after(diagnosis, ops) or ending_before(diagnosis, ops) or "Export the numeric part alone."
    stranded = take_stranded(diagnosis, ops)
    yield diagnosis.finding(
        Cause.HOST_WORK,
        [*own, *stranded],
        f"No target has {lacking}, so {tally_of(own)} must run on the host.",
        [f"The first is {located(_op(own[0]))}."],
        f"Do that work outside the model. {cut}",
    )


def _is_host_work(op: Op | None) -> bool:
    if op is None or op.dialect != "tf" or op.regions or op.callees or op.is_structure:
        return False
    return op.name.startswith(_TABLES) or (_has_strings(op) and not _only_reports(op))


def _has_strings(op: Op) -> bool:
    return any(x.holds("string") for x in (*op.operands, *op.results))


def _only_reports(op: Op) -> bool:
    """Returns whether `op` only makes the text of an assertion or a print, which a repair drops."""
    users = [user for x in op.results for user in x.users]
    return all(user.name in ("tf.Assert", "tf.PrintV2", "tf.Print") or "If" in user.name for user in users)


def _op(failed: FailedOp) -> Op:
    assert failed.op is not None
    return failed.op


@explanation("tf")
def explain_random_values(diagnosis: Diagnosis) -> Iterator[Finding]:
    if not (own := diagnosis.take(lambda failed: failed.op is not None and failed.name.startswith(_DRAWS))):
        return
    ops = [_op(failed) for failed in own]
    is_dropout = any(map(_makes_mask, ops))
    given = starting_after(diagnosis, ops, "Pass the numbers in with")
    advice = "Export the model for inference, as with `training=False`." if is_dropout else ""
    advice = either(advice, given or "Draw the numbers on the host, and pass them in.")
    if not diagnosis.record.repair and (repaired := diagnosis.with_repairs):
        after = repaired.steps
        if after and not any(op.name.startswith(_DRAWS) for op in parse(after[-1].ir).ops):
            advice = f"This dropout keeps every value. Lower with {REPAIR}: in a probe, that removed it."
    what = "This is dropout, which is meant for training. " if is_dropout else ""
    yield diagnosis.finding(
        Cause.RANDOM_VALUES,
        own,
        f"{what}{code(diagnosis.step_name(own[0]))} cannot draw random numbers, so {tally_of(own)} stayed.",
        [f"The first is {located(ops[0])}."],
        advice,
    )


def _makes_mask(op: Op) -> bool:
    users = op.results[0].users
    following = [*users, *(later for user in users for x in user.results for later in x.users)]
    return op.name == "tf.RandomUniform" and any(
        op.name in ("tf.Floor", "tf.GreaterEqual") for op in following
    )


@explanation("tf")
def explain_wrapped_programs(diagnosis: Diagnosis) -> Iterator[Finding]:
    # An import opens each of these, so only a log has them.
    if own := diagnosis.take(lambda failed: failed.name == WRAPPER):
        yield diagnosis.finding(
            Cause.WRAPPED_PROGRAM,
            own,
            f"{code(WRAPPER)} holds a whole program in StableHLO, as jax2tf writes it.",
            ["No pass in the log opened it, so none of the ops inside were lowered."],
            "Give the model to `tfviz lower`, which opens it.",
        )
