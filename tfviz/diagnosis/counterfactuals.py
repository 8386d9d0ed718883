"""Asks which failed_ops would be gone had the legalizer been given another module."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from tfviz.diagnosis.advice import helpful_repairs
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.diagnosis.reproduction import Reproduction
from tfviz.diagnosis.wording import tally_of
from tfviz.errors import PassFailure
from tfviz.ir import Op, parse
from tfviz.ir.isolation import is_separable, isolate
from tfviz.probing.faults import is_lowered
from tfviz.probing.grouping import form_key


@dataclass
class Counterfactual:
    gone: list[FailedOp] = field(default_factory=list)
    """They fold away or lower."""
    next_blocked: list[FailedOp] = field(default_factory=list)
    """They get past their fault, and meet another."""
    unmoved: dict[FailedOp, Op] = field(default_factory=dict)
    """They have the same fault; each with its counterpart in the other module."""
    unprobed: list[FailedOp] = field(default_factory=list)
    """The budget ran out before their turn, and nothing says that they could not lower."""

    @property
    def freed(self) -> list[FailedOp]:
        return [*self.gone, *self.next_blocked, *self.unprobed]

    def evidence(self, condition: str) -> list[str]:
        """`condition` starts the sentences, such as "With static shapes"."""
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
        """Let later probes work on the counterparts, which have one obstacle less."""
        for failed, counterpart in self.unmoved.items():
            failed.op = counterpart


def given(diagnosis: Diagnosis, failed_ops: Iterable[FailedOp], text: str) -> Counterfactual:
    """`text` is the other module. Its ops are matched to the failed_ops by their origins."""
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
            counterfactual.gone += [failed] if source is not None and source.origin else []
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
    """The result of lowering `op` alone, or None where nothing is wrong with it."""
    assert diagnosis.prober is not None
    alone = Reproduction(
        isolate([op]), diagnosis.probing_passes(failed), True, partial(diagnosis.prober.shows, failed.fault)
    )
    result = diagnosis.prober.run(alone.module, alone.passes)
    if is_lowered(result) and not failed.fault.shows_in(result):
        return None
    return None if diagnosis.record.repair and helpful_repairs(diagnosis, alone) else result


def could_lower(diagnosis: Diagnosis, failed_ops: Sequence[FailedOp]) -> list[FailedOp]:
    """With nothing to probe: all but those that have no pattern, no repair, and would not fold away."""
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
    """The failed_ops that are held back by the unknown sizes which other ops, the `makers`, give."""
    roots = set(makers)
    return could_lower(
        diagnosis, [one for one in diagnosis.open if roots & (diagnosis.dynamism.roots(one.op) - {one.op})]
    )


def take_stranded(diagnosis: Diagnosis, makers: Iterable[Op | None]) -> list[FailedOp]:
    return diagnosis.close(stranded_by(diagnosis, makers))
