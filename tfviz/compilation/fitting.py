"""Chooses the repairs that ask least of a backend, so that a repair never costs a model its place on it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from tfviz import repairs
from tfviz.compilation.driver import Compilation
from tfviz.compilation.plan import Plan
from tfviz.engine.compiler import Compiler
from tfviz.ir import Op, parse
from tfviz.record.model import Declined, StepRecord
from tfviz.repairs import Defect, Repair
from tfviz.wording import listed


def fitted(plan: Plan, done: Compilation) -> Plan:
    """Returns `plan`, which made `done`, or a plan with other repairs that asks less of the backend.

    A repair is withheld only where no other op is then left, refused or miscompiled for ordinary numbers.
    """
    # Each trial would cost an NPU's compiler a run for every layer.
    if plan.own_repairs is None or plan.target.accelerator or not done.rejections("backend"):
        return plan
    best = _Candidate(plan, done)
    for name in best.avoidable_ops():
        trial = best.recompiled(replace(best.plan, avoided=(*best.plan.avoided, name)))
        best = trial if trial.improves_on(best) else best
    if not (suspects := best.suspect_repairs()):
        return best.plan
    bare = best.recompiled(_withholding(best.plan, _optional_repairs().values()))
    for repair, origins in suspects.items():
        # Most repairs fire because the passes alone leave the op. That takes no trial of their own to show.
        is_for_edge_cases = any(defect.is_edge_case for defect in repair.mends)
        if is_for_edge_cases or any(bare.improves_at(origin, best) for origin in origins):
            best = best.without([repair])
    # Two repairs may add the same need to one op, and then it helps only to withhold both.
    if not bare.needs and bare.improves_on(best):
        best = best.without(best.suspect_repairs())
        best = best.without(best.fired_repairs())
    return best.plan


def _optional_repairs() -> dict[str, Repair]:
    """Returns the repairs that may be withheld. No trial here would show the loss of an early one."""
    return {
        repair.name: repair
        for repair in repairs.built_in()
        if repair.stage not in ("early", "tflite", "converted") and not repair.is_lossy
    }


def _withholding(plan: Plan, withheld: Iterable[Repair], needs: tuple[str, ...] = ()) -> Plan:
    reason = f"its result needs {listed(needs)}, which the backend lacks"
    declined = (Declined(repair.name, reason, needs=needs) for repair in withheld)
    return replace(plan, withheld=(*plan.withheld, *declined))


@dataclass(frozen=True)
class _Candidate:
    """One choice of repairs, and what came of it. Ops are told apart by their origins in the source."""

    plan: Plan
    done: Compilation

    def recompiled(self, plan: Plan) -> "_Candidate":
        known = [aside for step in self.done.steps for aside in step.set_aside]
        return _Candidate(
            plan, Compilation(self.done.steps[0].ir, plan.for_target(), Compiler()).at_once(known)
        )

    def without(self, withheld: Iterable[Repair]) -> "_Candidate":
        """Returns the candidate without these repairs if it is better, and else this one."""
        withheld = list(withheld)
        if not (withheld and self.needs):
            return self
        trial = self.recompiled(_withholding(self.plan, withheld))
        if not trial.improves_on(self):
            return self
        spared = tuple(sorted({need for _, need in self.needs - trial.needs}))
        return replace(trial, plan=_withholding(self.plan, withheld, spared))

    def improves_on(self, other: "_Candidate") -> bool:
        return (
            self.last.outcome != "failed"
            and self.needs < other.needs
            and self.left <= other.left
            and self.miscompiled <= other.miscompiled
        )

    def improves_at(self, origin: str, other: "_Candidate") -> bool:
        own, others = ({need for at, need in trial.needs if at == origin} for trial in (self, other))
        return own < others and (origin not in self.left or origin in other.left)

    @property
    def last(self) -> StepRecord:
        """The target's last step."""
        return next(step for step in reversed(self.done.steps) if not step.is_appended)

    @cached_property
    def ops(self) -> list[Op]:
        return list(parse(self.last.ir).ops)

    @cached_property
    def needs(self) -> set[tuple[str, str]]:
        """Each origin with each thing that the backend lacks for it."""
        rejections = self.done.rejections("backend")
        return {(self.ops[lacked.op].origin, need) for lacked in rejections for need in lacked.needs}

    @cached_property
    def left(self) -> set[str]:
        """The origins of the ops that no backend could take."""
        refused = [self.ops[rejection.op] for rejection in self.done.rejections("validator")]
        return {op.origin for op in (*refused, *filter(self.plan.target.why_illegal, self.ops))}

    @cached_property
    def miscompiled(self) -> set[tuple[Defect, str]]:
        """The defects that no repair mends, with their origins, but for the model's own edge cases.

        A repair's own ops do count, as it may rely on an edge case: a hash does on sums that wrap around.
        """
        withheld = {declined.repair for declined in self.plan.withheld}
        late = (repair for repair in repairs.built_in() if repair.stage == "late")
        mended = {defect for repair in late if repair.name not in withheld for defect in repair.mends}
        known = [defect for defect in repairs.defects() if defect.concerns(self.plan.target)]
        before, after = (
            {(defect, op.origin) for op in parse(text).ops for defect in known if defect(op)}
            for text in (self.done.unrepaired, self.done.repaired)
        )
        return {
            (defect, origin)
            for defect, origin in after
            if defect not in mended and not (defect.is_edge_case and (defect, origin) in before)
        }

    def avoidable_ops(self) -> list[str]:
        """Returns the backend's ops that repairs can do without, and that bring ops which it lacks."""
        lacking = [self.ops[lacked.op] for lacked in self.done.rejections("backend")]
        origins, absent = {op.origin for op in lacking}, {need for _, need in self.needs}
        sources = {op.name for op in parse(self.done.repaired).ops if op.origin in origins}
        around = {op.parent.name for op in lacking if op.parent}
        return [
            made
            for source, made in self.plan.target.specification.counterparts.items()
            if (source in sources or made in around) and made not in absent
        ]

    def fired_repairs(self) -> list[Repair]:
        names = {step.name for step in self.done.steps if step.kind == "repair"}
        return [repair for name, repair in _optional_repairs().items() if name in names]

    def suspect_repairs(self) -> dict[Repair, set[str]]:
        """Returns the repairs that made ops for an origin with needs, each with those origins."""
        optional, needy = _optional_repairs(), {origin for origin, _ in self.needs}
        suspects: dict[Repair, set[str]] = {}
        for before, step in pairwise(self.done.steps):
            if step.kind == "repair" and step.name in optional:
                old, new = (
                    Counter((op.origin, op.name, op.result_types) for op in parse(text).ops)
                    for text in (before.ir, step.ir)
                )
                if origins := needy & {origin for origin, *_ in new - old}:
                    suspects.setdefault(optional[step.name], set()).update(origins)
        return suspects
