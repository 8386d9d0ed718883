"""Finds the smallest module and the fewest passes that show a fault."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tfviz import limits
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.errors import PassFailure
from tfviz.ir import Module, Op, parse
from tfviz.ir.editing.grafting import EMPTY_MODULE
from tfviz.ir.editing.isolation import is_separable, isolate
from tfviz.pipelines import Pass
from tfviz.probing.faults import Fault, named_in
from tfviz.probing.privacy import ShareableModule, without_private_values
from tfviz.probing.prober import Prober, reading
from tfviz.probing.reduction import Shows, fewest, reduce_module
from tfviz.probing.reproducer import reproducer
from tfviz.record.variable_values import VariableValues
from tfviz.targets.legalizers import is_fusion, legalizer_of

_MOST_SPENT_ON_A_REDUCTION = 250
# A try counts as a hang once it takes this many times as long as a run that does not hang.
_HANG_FACTOR = 4
_LEAST_HANG_SECONDS = 1.0

Test = Callable[[str, Sequence[Pass]], bool]
"""Whether the passes show a fault on a module."""


@dataclass(frozen=True)
class Reproduction:
    module: str
    passes: tuple[Pass, ...]
    is_alone: bool
    """Whether the op shows the fault with no other op."""
    test: Test
    seconds: float | None = None
    """For a hang, the time limit of `test`."""
    caveat: str = ""
    """A sentence on what was confirmed, where that is less than the fault as it first showed."""

    @property
    def ops(self) -> list[Op]:
        """The ops of the module. Constants are among them only if there is nothing else."""
        ops = [op for op in parse(self.module).ops if not op.is_structure]
        return [op for op in ops if not op.is_constant] or ops


def reproduce(diagnosis: Diagnosis, failed: FailedOp) -> Reproduction | None:
    """Returns the op alone if that shows its fault, and else the smallest part of its module that does."""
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
    set_aside = {failed.op for failed in diagnosis.failed_ops if failed.op and failed.fault.kind != "left"}
    return reduced(prober, module, op, diagnosis.passes(failed.start, failed.step) or passes, test, set_aside)


def reduced_failure(diagnosis: Diagnosis, index: int) -> Reproduction | None:
    """Returns the smallest module that TensorFlow can read and on which step `index` fails the same way."""
    prober, fault = diagnosis.prober, Fault.of(diagnosis.steps[index])
    if prober is None:
        return None
    # TensorFlow cannot read all that it prints, so start from before legalization.
    start = index - 1 if diagnosis.steps[index].tool else min(index - 1, diagnosis.entering)
    module = diagnosis.module(start)
    anchor = named_in(module.ops, diagnosis.steps[index].diagnostic)
    if fault.kind == "timeout":
        return reduced_hang(prober, module, diagnosis.passes(start, index))

    def fails(text: str, passes: Sequence[Pass]) -> bool:
        return fault.shows_in(prober.run(text, passes)) and prober.is_valid(text)

    return reduced(prober, module, anchor, diagnosis.passes(start, index), fails)


def reduced_hang(prober: Prober, module: Module, passes: Sequence[Pass]) -> Reproduction | None:
    """Returns the smallest module on which `passes` hang, found with a short time limit for each try."""
    usual = limits.pass_seconds()
    # The first run may have to start the worker, so it is not timed.
    if not passes or not prober.is_valid(EMPTY_MODULE, passes):
        return None
    to_read = prober.seconds_for(module.text, reading(passes), usual)
    if to_read is None:
        return None
    # A pass may hang on any module at all.
    to_run = prober.seconds_for(EMPTY_MODULE, passes, _longer(to_read, usual)) or 0.0
    short = _longer(max(to_read, to_run), usual)
    hang = Fault("timeout", "")
    found = reduced(prober, module, None, passes, partial(prober.shows, hang, seconds=short))
    # A busy machine can make any try late, so the result has to outlast a longer limit too.
    long = _longer(short, usual)
    if found is None or not prober.shows(hang, found.module, found.passes, long):
        return None
    caveat = f"The reduced module was stopped after {long:g} s. The whole had {usual:g} s."
    test = partial(prober.shows, hang, seconds=long)
    return replace(found, test=test, seconds=long, caveat=caveat if long < usual else "")


def _longer(seconds: float, most: float) -> float:
    return min(round(max(_HANG_FACTOR * seconds, _LEAST_HANG_SECONDS), 1), most)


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
    last = max((index for index, pass_ in enumerate(passes) if pass_.name), default=0)
    optional = [
        index for index, pass_ in enumerate(passes[:last]) if not legalizer_of(pass_.name) or is_fusion(pass_)
    ]

    def chosen(kept: Sequence[int]) -> tuple[Pass, ...]:
        return tuple(pass_ for index, pass_ in enumerate(passes) if index in kept or index not in optional)

    needed = fewest(optional, lambda kept: test(text, chosen(kept)))
    entry = parse(text).entry
    own = [op for op in parse(text).ops if op.parent is entry and not (op.is_structure or op.is_constant)]
    return Reproduction(text, chosen(needed), len(own) <= 1, test)


def as_file(diagnosis: Diagnosis, found: Reproduction | None, fault: Fault | str) -> str:
    """Returns `found` as the text of a reproducer, or "" if nothing was found."""
    if found is None or diagnosis.prober is None:
        return ""
    return reproducer_file(diagnosis.prober, diagnosis.variable_values, diagnosis.record.target, found, fault)


def reproducer_file(
    prober: Prober, values: VariableValues, target: str, found: Reproduction, fault: Fault | str
) -> str:
    """Returns `found` as a reproducer without the private `values`. It quotes the error that it gives."""
    module = _without_values(values, found.module, lambda text: found.test(text, found.passes))
    result = prober.run(module.text, found.passes, found.seconds)
    if isinstance(result, PassFailure):
        fault = Fault(result.kind, result.diagnostic)
    return reproducer(module, found.passes, target, str(fault))


def shareable_module(
    diagnosis: Diagnosis, text: str, shows: Shows, is_of_values: bool = False
) -> ShareableModule:
    """Returns the module `text` without the model's own values, as `without_private_values` does."""
    return _without_values(diagnosis.variable_values, text, shows, is_of_values)


def _without_values(
    values: VariableValues, text: str, shows: Shows, is_of_values: bool = False
) -> ShareableModule:
    return without_private_values(
        text, lambda literal: values.has_any and values.may_be_private(literal), shows, is_of_values
    )


def reproducer_of(diagnosis: Diagnosis, failed: FailedOp) -> str:
    return as_file(diagnosis, reproduce(diagnosis, failed), failed.fault)
