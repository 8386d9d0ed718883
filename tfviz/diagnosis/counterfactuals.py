"""Works out which failed ops would have lowered if the legalizer had been given another module."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from tfviz.diagnosis.advice import helpful_repairs
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.diagnosis.reproducers.reproduction import Reproduction
from tfviz.diagnosis.wording import tally_of
from tfviz.errors import PassFailure
from tfviz.ir import Op, parse
from tfviz.ir.analysis.form_keys import form_key
from tfviz.ir.editing.isolation import is_separable, isolate
from tfviz.probing.faults import is_lowered


@dataclass
class Counterfactual:
    gone: list[FailedOp] = field(default_factory=list)
    """The ops that fold away or lower."""
    next_blocked: list[FailedOp] = field(default_factory=list)
    """The ops that get past their fault and meet another."""
    unmoved: dict[FailedOp, Op] = field(default_factory=dict)
    """The ops that keep their fault, each with its counterpart in the other module."""
    unprobed: list[FailedOp] = field(default_factory=list)
    """The ops that were not probed for lack of budget, and that are not known to be unable to lower."""

    @property
    def freed(self) -> list[FailedOp]:
        return [*self.gone, *self.next_blocked, *self.unprobed]

    def evidence(self, condition: str) -> list[str]:
        """Returns a sentence for each outcome. Each starts with `condition`, such as "With static shapes"."""
        return [
            f"{condition}, {tally_of(failed_ops)} {outcome}."
            for failed_ops, outcome in (
                (self.gone, "would lower or fold away"),
                (self.next_blocked, "would get past this fault, and meet another"),
                (self.unprobed, "were not probed, as the budget for probes ran out"),
            )
            if failed_ops
        ]

    def pass_on_the_rest(self) -> None:
        """Makes later probes use the counterparts, which have one obstacle less."""
        for failed, counterpart in self.unmoved.items():
            failed.op = counterpart


def given(diagnosis: Diagnosis, failed_ops: Iterable[FailedOp], text: str) -> Counterfactual:
    """Probes the counterpart of each failed op in the module `text`. Ops are matched by their origins."""
    by_origin = defaultdict(list)
    for op in parse(text).ops:
        if op.origin and not op.is_constant and is_separable(op):
            by_origin[op.origin].append(op)
    results: dict[Hashable, str | PassFailure | None] = {}
    counterfactual = Counterfactual()
    for failed in failed_ops:
        source = failed.op
        alike = [] if source is None else by_origin[source.origin]
        # A pass may have turned it into another op, which need not lower either.
        counterpart = min(alike, key=lambda op: source is None or op.name != source.name, default=None)
        if counterpart is None:
            if source is not None and source.origin:
                counterfactual.gone.append(failed)
            continue
        key = form_key(counterpart), failed.step
        if key not in results and diagnosis.prober is not None and diagnosis.prober.is_spent:
            counterfactual.unprobed += could_lower(diagnosis, [failed])
            continue
        if key not in results:
            results[key] = _obstacle(diagnosis, failed, counterpart)
        result = results[key]
        if result is None:
            counterfactual.gone.append(failed)
        elif failed.fault.shows_in(result):
            counterfactual.unmoved[failed] = counterpart
        else:
            counterfactual.next_blocked.append(failed)
    return counterfactual


def _obstacle(diagnosis: Diagnosis, failed: FailedOp, op: Op) -> str | PassFailure | None:
    """Returns the result of lowering `op` alone, or None if nothing is wrong with it."""
    assert diagnosis.prober is not None
    alone = Reproduction(
        isolate([op]), diagnosis.probing_passes(failed), True, partial(diagnosis.prober.shows, failed.fault)
    )
    result = diagnosis.prober.run(alone.module, alone.passes)
    if is_lowered(result) and not failed.fault.shows_in(result):
        return None
    return None if diagnosis.record.repair and helpful_repairs(diagnosis, alone) else result


def could_lower(diagnosis: Diagnosis, failed_ops: Sequence[FailedOp]) -> list[FailedOp]:
    """Returns the ops that have a pattern or a repair, or would fold away. It runs no probe."""
    return [
        failed
        for failed in failed_ops
        if not failed.name.startswith("tf.")
        or diagnosis.has_pattern(failed.name) is not False
        or failed.name == "tf.EnsureShape"
        or diagnosis.declined(failed.name)
        or diagnosis.dynamism.computes_sizes(failed.op)
    ]


def stranded_by(diagnosis: Diagnosis, makers: Iterable[Op | None]) -> list[FailedOp]:
    """Returns the open ops that fail because one of `makers` gives a result of unknown size."""
    roots = set(makers)
    return could_lower(
        diagnosis,
        [failed for failed in diagnosis.open if roots & (diagnosis.dynamism.roots(failed.op) - {failed.op})],
    )


def take_stranded(diagnosis: Diagnosis, makers: Iterable[Op | None]) -> list[FailedOp]:
    return diagnosis.close(stranded_by(diagnosis, makers))
