"""Finds the smallest module and the fewest passes that show a fault."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.errors import PassFailure
from tfviz.ir import Module, Op, parse
from tfviz.ir.isolation import is_separable, isolate
from tfviz.pipelines import Pass
from tfviz.probing.faults import Fault, named_in
from tfviz.probing.privacy import ShareableModule, without_private_values
from tfviz.probing.prober import Prober
from tfviz.probing.reduction import Shows, fewest, reduce_module
from tfviz.probing.reproducer import reproducer
from tfviz.targets.legalizers import is_fusion, legalizer_of

_MOST_SPENT_ON_A_REDUCTION = 250

Test = Callable[[str, Sequence[Pass]], bool]
"""Whether the passes show a fault on a module."""


@dataclass(frozen=True)
class Reproduction:
    module: str
    passes: tuple[Pass, ...]
    is_alone: bool
    """The op needed no other op to show the fault."""
    test: Test

    @property
    def ops(self) -> list[Op]:
        """Without the constants, unless there is nothing else."""
        ops = [op for op in parse(self.module).ops if not op.is_structure]
        return [op for op in ops if not op.is_constant] or ops


def reproduce(diagnosis: Diagnosis, failed: FailedOp) -> Reproduction | None:
    """The op alone, or else what is left of its module once nothing more can go."""
    prober, op = diagnosis.prober, failed.op
    if prober is None or failed.fault.kind == "timeout":
        return None
    test = partial(prober.shows, failed.fault)
    passes = diagnosis.probing_passes(failed)
    if op is not None and is_separable(op) and not (op.regions or op.callees) and test(isolate([op]), passes):
        return Reproduction(isolate([op]), passes, True, test)
    module = diagnosis.module(failed.start) if op is None else op.module
    if prober.is_spent:
        return None
    set_aside = {one.op for one in diagnosis.failed_ops if one.op and one.fault.kind != "left"}
    return reduced(prober, module, op, diagnosis.passes(failed.start, failed.step) or passes, test, set_aside)


def reduced_failure(diagnosis: Diagnosis, index: int) -> Reproduction | None:
    """The smallest module on which the failed step `index` fails in the same way."""
    prober, fault = diagnosis.prober, Fault.of(diagnosis.steps[index])
    if prober is None or fault.kind == "timeout":
        return None
    # TensorFlow cannot read all that it prints, so start from before legalization.
    start = index - 1 if diagnosis.steps[index].tool else min(index - 1, diagnosis.entering)
    module = diagnosis.module(start)
    anchor = named_in(module.ops, diagnosis.steps[index].diagnostic)
    return reduced(prober, module, anchor, diagnosis.passes(start, index), partial(prober.shows, fault))


def reduced(
    prober: Prober,
    module: Module,
    anchor: Op | None,
    passes: Sequence[Pass],
    test: Test,
    avoided: Collection[Op] = (),
) -> Reproduction | None:
    limit = prober.spent + _MOST_SPENT_ON_A_REDUCTION
    text = reduce_module(module, anchor, lambda text: prober.spent < limit and test(text, passes), avoided)
    if text is None:
        return None
    # Without its legalizing pass every op is left, which would prove nothing.
    optional = [
        index for index, one in enumerate(passes[:-1]) if not legalizer_of(one.name) or is_fusion(one)
    ]

    def chosen(kept: Sequence[int]) -> tuple[Pass, ...]:
        return tuple(one for index, one in enumerate(passes) if index in kept or index not in optional)

    needed = fewest(optional, lambda kept: test(text, chosen(kept)))
    entry = parse(text).entry
    own = [op for op in parse(text).ops if op.parent is entry and not (op.is_structure or op.is_constant)]
    return Reproduction(text, chosen(needed), len(own) <= 1, test)


def as_file(diagnosis: Diagnosis, found: Reproduction | None, fault: Fault | str) -> str:
    """The reproducer, which quotes the error that it gives itself. Empty where there is none."""
    if found is None or diagnosis.prober is None:
        return ""
    module = shareable_module(diagnosis, found.module, lambda text: found.test(text, found.passes))
    result = diagnosis.prober.run(module.text, found.passes)
    if isinstance(result, PassFailure):
        fault = Fault(result.kind, result.diagnostic)
    return reproducer(module, found.passes, diagnosis.record.target, str(fault))


def shareable_module(
    diagnosis: Diagnosis, text: str, shows: Shows, is_of_values: bool = False
) -> ShareableModule:
    """Returns the module `text` without the model's own values, as `without_private_values` does."""
    values = diagnosis.variable_values
    return without_private_values(
        text, lambda literal: values.has_any and values.may_be_private(literal), shows, is_of_values
    )


def reproducer_of(diagnosis: Diagnosis, failed: FailedOp) -> str:
    return as_file(diagnosis, reproduce(diagnosis, failed), failed.fault)
