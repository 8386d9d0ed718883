"""Applies repairs until none has anything left to do."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tfviz.engine.compiler import Compiler
from tfviz.errors import PassFailure, WorkerError, report_internal
from tfviz.ir import Op, Value, parse
from tfviz.ir.tracking.identity import stamped, unstamped
from tfviz.ir.types import TensorType
from tfviz.record.model import Declined, StepRecord
from tfviz.repairs.builder import Builder, Decline, NotConstant
from tfviz.repairs.catalogue import built_in
from tfviz.repairs.definition import Order, Repair, Stage
from tfviz.repairs.patch import Patch
from tfviz.repairs.route import ConverterRoute
from tfviz.targets import Target

# A repair that keeps undoing itself or another must still end.
_MOST_FIRINGS = 16

Filter = Callable[[Repair, Op | None], bool]
"""Says whether a repair is to run on an op or, given None, whether it is to run at all."""


@dataclass(frozen=True)
class Repaired:
    steps: tuple[StepRecord, ...] = ()
    """One step for each time that a repair changed the module."""
    declined: tuple[Declined, ...] = ()


def apply(
    stage: Stage,
    text: str,
    target: Target,
    compiler: Compiler,
    extra: Sequence[Repair] = (),
    keeps_identities: bool = False,
    withheld: Collection[str] = (),
    route: ConverterRoute | None = None,
    is_wanted: Filter = lambda repair, op: True,
) -> Repaired:
    """Run the `extra` and the built-in repairs of one stage on `text`, to a fixed point.

    The built-in repairs that are named in `withheld` do not run. Those of a `.tflite` file need `route`.
    """
    offered = [replace(repair, order=Order.USER) for repair in extra if not repair.is_lossy]
    allowed = (repair for repair in built_in() if repair.name not in withheld)
    offered += [repair for repair in allowed if not repair.is_lossy or repair in extra]
    active = [repair for repair in offered if repair.stage == stage and repair.serves(target)]
    active = [repair for repair in active if is_wanted(repair, None)]
    pending = sorted(active, key=lambda repair: repair.order)
    module = parse(stamped(text) if keeps_identities else text)
    present = module.counts()
    new_patch = partial(Patch, target=target, compiler=compiler, unrepaired=module, route=route)
    steps: list[StepRecord] = []
    firings: Counter[Repair] = Counter()
    declined: dict[Repair, list[Declined]] = {}
    while pending:
        repair = pending.pop(0)
        if repair.ops and not any(present[name] for name in repair.ops):
            # A user must hear that their repair failed, even where a built-in one has taken its ops since.
            if repair.order != Order.USER:
                declined.pop(repair, None)
            continue
        try:
            step, declined[repair] = _attempt(repair, new_patch(module), is_wanted)
            if step and firings[repair] == _MOST_FIRINGS:
                raise Decline(f"it still had ops to rewrite after {_MOST_FIRINGS} rounds")
            if step and keeps_identities:
                text, ancestry = unstamped(step.ir)
                step = replace(step, ir=text, ancestry=ancestry)
            module = parse(stamped(step.ir) if keeps_identities else step.ir) if step else module
        except Exception as error:
            if isinstance(error, WorkerError):
                raise
            declined[repair] = [Declined(repair.name, _reason(repair, error))]
            active.remove(repair)
            continue
        if step:
            steps.append(step)
            firings[repair] += 1
            present = module.counts()
            # The other repairs of its order go first, so that one more run covers all the ops they make.
            after = active.index(repair) + 1
            pending = sorted(active[after:] + active[:after], key=lambda repair: repair.order)
    return Repaired(tuple(steps), tuple(entry for group in declined.values() for entry in group))


def _attempt(repair: Repair, patch: Patch, is_wanted: Filter) -> tuple[StepRecord | None, list[Declined]]:
    started = time.perf_counter()
    if repair.ops:
        patch, count = _rewrite_ops(repair, patch, is_wanted)
    else:
        count = repair.function(patch)
    declined = [
        Declined(repair.name, why, op, times, operand)
        for (op, why, operand), times in Counter(patch.declined).items()
    ]
    if not count:
        return None, declined
    text = _verified(repair, patch)
    step = StepRecord(
        repair.name,
        "repair",
        "changed",
        text,
        seconds=time.perf_counter() - started,
        rewrites=count,
        notes=tuple(dict.fromkeys(patch.notes)),
    )
    return step, declined


def _rewrite_ops(repair: Repair, patch: Patch, is_wanted: Filter) -> tuple[Patch, int]:
    candidates = [
        op for op in patch.module.ops if op.name in repair.ops and op.pieces and is_wanted(repair, op)
    ]
    declined = []
    while True:
        rewritten = []
        has_unused_ops = False
        for op in candidates:
            build = patch.before(op)
            try:
                result = repair.function(op, build)
                if result is not None:
                    patch.rewriter.replace(op, _fitted(op, result, build))
                    rewritten.append(op)
                    continue
            except Exception as error:
                operand = error.operand if isinstance(error, NotConstant) else ""
                declined.append((op.name, _reason(repair, error), operand))
            has_unused_ops |= not build.point.is_empty
        if not has_unused_ops or not rewritten:
            patch.declined = declined
            return patch, len(rewritten)
        # A repair gave up on an op after inserting new ops. Start again with only the ops that worked.
        patch, candidates = patch.on(patch.module), rewritten


def _fitted(op: Op, result: Value | Sequence[Value], build: Builder) -> list[Value]:
    """Returns the values that a repair gave, checked against the results of `op` and cast to their types."""
    values = list(result) if isinstance(result, list | tuple) else [result]
    if len(values) != len(op.results) or not all(isinstance(value, Value) for value in values):
        raise Decline(f"it must return {len(op.results)} value(s) from the builder, or None")
    fitted = []
    for old, new in zip(op.results, values, strict=True):
        assert isinstance(new, Value)
        if old.type != new.type and not _agree(old.tensor, new.tensor):
            raise Decline(f"it gave a {new.type} in place of a {old.type}")
        fitted.append(build.fit(new, old.type))
    return fitted


def _agree(old: TensorType | None, new: TensorType | None) -> bool:
    if old is None or new is None or old.element != new.element:
        return False
    if old.shape is None or new.shape is None:
        return True
    sizes = zip(old.shape, new.shape, strict=False)
    return old.rank == new.rank and all(a is None or b is None or a == b for a, b in sizes)


def _verified(repair: Repair, patch: Patch) -> str:
    """Returns the patch's text, after the compiler has verified it if the compiler can read it."""
    text = patch.text()
    is_late = repair.stage == "late"
    if patch.route or "tosa" in (parse(text) if is_late else patch.module).dialect_counts():
        # TensorFlow cannot read the TOSA that it writes, nor `tfl` ops. The validator judges it at the end.
        return text
    # cse drops the operands that a rewritten op leaves unused, and merges the builder's constants.
    tidy = repair.tidy or ("cse" if repair.stage in ("source", "main") and repair.ops else "")
    try:
        verified = patch.run(text, "" if is_late else tidy)
    except PassFailure as failure:
        try:
            patch.run(patch.module.text)
        except PassFailure:
            # TensorFlow cannot read MHLO either.
            return text
        raise failure from None
    return text if is_late else verified


def _reason(repair: Repair, error: Exception) -> str:
    if repair.order != Order.USER and not isinstance(error, Decline):
        report_internal(error)
    if isinstance(error, PassFailure):
        first_line = error.diagnostic.strip().partition("\n")[0]
        return f"the compiler rejected its result: {first_line}".rstrip(".")
    if isinstance(error, Decline):
        return str(error).rstrip(".")
    return f"it raised {type(error).__name__}: {error}".rstrip(".")
