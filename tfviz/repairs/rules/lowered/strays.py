"""Repairs of ops in the wrong dialect: the legalizer's constants, and TOSA ops that it cannot make."""

from tfviz.ir.editing.holding import undeferred
from tfviz.repairs.definition import rule
from tfviz.repairs.patch import Patch
from tfviz.targets.legalizers import TOSA_LEGALIZER

_FOREIGN_CONSTANTS = ("arith.constant", "tf.Const")


@rule(stage="late", owner=TOSA_LEGALIZER)
def stray_constants(patch: Patch) -> int:
    """Turns the `arith` constants that the legalizer leaves into TOSA's own."""
    count = 0
    for op in patch.module.ops:
        if op.name not in _FOREIGN_CONSTANTS or op.is_wrapped:
            continue
        [result] = op.results
        if not result.users:
            patch.rewriter.erase(op)
        elif result.tensor and all(user.dialect in ("tosa", "func") for user in result.users):
            patch.rewriter.modify(op, "tosa.const", attributes={"value": op.attributes["value"]})
        else:
            continue
        count += 1
    return count


@rule(stage="late", owner=TOSA_LEGALIZER)
def deferred_ops(patch: Patch) -> int:
    """Gives their TOSA names to the ops that other repairs took past the legalizer, such as `sin`."""
    ops = [op for op in patch.module.ops if undeferred(op.name) != op.name]
    for op in ops:
        patch.rewriter.rename(op, undeferred(op.name))
    return len(ops)
