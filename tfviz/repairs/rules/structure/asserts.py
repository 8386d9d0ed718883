"""Removes asserts, prints and copies, since no target has a runtime that could act on them."""

from collections.abc import Iterator

from tfviz.ir import Op, Value
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import Order, rule
from tfviz.repairs.patch import Patch
from tfviz.targets.legalizers import TOSA_LEGALIZER

_CHECKS = ("tf.Assert",)
_PRINTS = ("tf.Print", "tf.PrintV2")
_BRANCHING = ("tf.If", "tf.IfRegion", "tf.Case", "tf.CaseRegion")


@rule(tidy="canonicalize,symbol-dce")
def asserts(patch: Patch) -> int:
    """Drops assertions and prints, with the branches that only guard them."""
    ops = [op for op in patch.module.ops if not op.is_wrapped]
    dropped = [op for op in ops if op.name in _CHECKS + _PRINTS]
    guards = [op for op in ops if op.name in _BRANCHING and _is_idle(op)]
    for op in dropped + guards:
        patch.rewriter.replace(op, op.operands[:1]) if op.name == "tf.Print" else patch.rewriter.erase(op)
    if checks := sum(op.name in _CHECKS for op in dropped):
        subject = "A runtime check was" if checks == 1 else f"{checks} runtime checks were"
        patch.notes.append(f"{subject} dropped: the module accepts inputs that `tf.Assert` refused.")
    if len(dropped) > checks:
        patch.notes.append("The model no longer prints.")
    return len(dropped) + len(guards)


def _is_idle(branching: Op) -> bool:
    """Returns whether a branch has no effect and no used result. TensorFlow keeps one that held an assert."""
    if any(value.users for value in branching.results):
        return False
    return not any(_has_effect(op) for op in _reached(branching, set()))


def _reached(op: Op, seen: set[str]) -> Iterator[Op]:
    for inner in op.walk():
        yield inner
        for callee in set(inner.callees) - seen:
            seen.add(callee)
            if function := op.module.functions.get(callee):
                yield from _reached(function, seen)


def _has_effect(op: Op) -> bool:
    if op.is_structure or op.name in (*_CHECKS, *_PRINTS, *_BRANCHING, "tf.NoOp"):
        return False
    return not op.results or any("resource" in value.type or "ref>" in value.type for value in op.operands)


@rule("tf.IdentityN", "tf.PreventGradient", owner=TOSA_LEGALIZER, order=Order.COMPOSITE)
def identities(op: Op, build: Builder) -> list[Value]:
    """Removes ops that matter only to gradients."""
    return op.operands


@rule("tf.Snapshot", "tf.GuaranteeConst", "tf.DeepCopy", "tf.DebugIdentityV2", order=Order.COMPOSITE)
def copies(op: Op, build: Builder) -> list[Value]:
    """Removes copies and hints to TensorFlow's runtime."""
    if op.name == "tf.DebugIdentityV2":
        build.note("Tensors are no longer sent to the debugger.")
    return op.operands


@rule("tf.CheckNumerics", "tf.CheckNumericsV2", owner=TOSA_LEGALIZER, order=Order.COMPOSITE)
def check_numerics(op: Op, build: Builder) -> list[Value]:
    """Drops run-time checks for NaN and infinity."""
    build.note("A runtime check was dropped: NaN and infinity now pass through.")
    return op.operands
