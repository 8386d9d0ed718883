"""A diagnosis in progress: the record, the failed ops that still lack a cause, and the prober."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from tfviz.compilation.driver import Compilation, repair_stage
from tfviz.compilation.plan import Plan
from tfviz.diagnosis.dynamism import Dynamism
from tfviz.diagnosis.failed_ops import FailedOp, gather
from tfviz.engine.compiler import Compiler
from tfviz.ir import Module, Op
from tfviz.ir.dialects import stablehlo
from tfviz.pipelines import Pass, from_spec
from tfviz.probing.faults import is_tensorflow
from tfviz.probing.prober import Prober
from tfviz.record.lineage import Lineage
from tfviz.record.model import Cause, Finding, Record
from tfviz.record.variable_values import VariableValues
from tfviz.record.verdict import entry_step, legalizing_steps
from tfviz.repairs.driver import Repaired
from tfviz.targets import TARGETS, Target
from tfviz.targets.formats.tflite_converter import is_known
from tfviz.targets.legalizers import (
    ARM_CONVERTER,
    RAISER,
    SOURCE_DIALECTS,
    Legalizer,
    after_raising,
    is_fusion,
    legalizer_of,
)

VALIDATOR_RUNS = 3
"""What one validation counts as in the budget. A module that is refused takes about this many runs."""


class Diagnosis:
    def __init__(self, record: Record, compiler: Compiler | None, target: Target | None = None) -> None:
        """Starts a diagnosis. `target` is the target that ran, with its backend and the backend's rule."""
        self.record = record
        self.steps = record.steps
        self.last = len(record.steps) - 1
        self.target = target or TARGETS[record.target]
        self.is_log = record.source_kind == "log"
        self.title = self.target.title if record.has_target else "A lowered module"
        self.lineage = Lineage(record)
        self.prober = None if compiler is None else Prober(compiler)
        self.legalizing = legalizing_steps(record)
        self.entering = max(self.legalizing[0] - 1, 0) if self.legalizing else self.last
        """The step whose snapshot the first legalizing pass gets."""
        self.unrepaired = min(entry_step(record), self.entering)
        """The last step that has the model's own ops, before any repair of the main stage."""
        self.legalizer = self.legalizing[-1] if self.legalizing else self.last
        ran = legalizer_of(self.steps[self.legalizer].name) or self.target.legalizer
        self.source_dialect = ran.source_dialect
        """The dialect that is lowered by the legalizer which ran, or else by the target's own."""
        self.raising = next((at for at, step in enumerate(self.steps) if step.name == RAISER.name), 0)
        """The step that raised StableHLO to the `tf` dialect, or 0 if there is none."""
        self.findings: list[Finding] = []
        """The findings so far."""
        self.failed_ops = gather(record, self.lineage, self.entering, self.legalizer)
        self.open = list(self.failed_ops)
        """The failed ops that no finding explains yet."""
        self.stalled: list[FailedOp] = []
        """The ops that are left only because the run stopped before their pass."""
        self.explained_rejections: set[Op] = set()
        """The ops that the validator refused, and that a finding explains already."""
        self.cause_of_stop: Cause | None = None
        """The cause of the finding that also explains why the last step failed, if there is one."""

    @property
    def known_legalizer(self) -> Legalizer | None:
        """The legalizer that ran, if it is the very build whose patterns and defects are known."""
        step = self.steps[self.legalizer]
        legalizer = legalizer_of(step.name) if self.legalizing else None
        is_known_build = is_known(self.record.versions) if legalizer is ARM_CONVERTER else not step.tool
        return legalizer if is_known_build else None

    @property
    def can_probe(self) -> bool:
        """Whether there is a compiler to probe with, and some of the budget is left."""
        return self.prober is not None and not self.prober.is_spent

    def has_pattern(self, op_name: str) -> bool | None:
        """Returns whether the legalizer has a pattern for the op, or None if that is not known."""
        known = self.known_legalizer
        has_run = known is not None and self.steps[self.legalizer].name == known.name
        return op_name in known.patterns if known and has_run and known.patterns else None

    def declined(self, op_name: str) -> list[str]:
        """Returns the reasons that repairs gave for leaving ops of this name as they were."""
        return [str(declined) for declined in self.record.declined if declined.op == op_name][:2]

    def module(self, step: int) -> Module:
        return self.lineage.module(step)

    @cached_property
    def dynamism(self) -> Dynamism:
        is_inferred = any(step.name == "tf-shape-inference" for step in self.steps[: self.entering + 1])
        return Dynamism(self.module(self.entering), is_inferred)

    @cached_property
    def variable_values(self) -> VariableValues:
        return VariableValues(self.record)

    @cached_property
    def with_repairs(self) -> Repaired | None:
        """What repairs would make of the module that enters legalization. None if no probe can run."""
        if self.prober is None or self.prober.is_spent:
            return None
        return repair_stage("main", self.steps[self.entering].ir, self.target, self.prober.compiler)

    def lowered(self, text: str, has_repairs: bool, passes: tuple[Pass, ...] = ()) -> Compilation | None:
        """Takes another module through the passes and the validator. Returns None if no probe can run.

        Without `passes`, they are the legalizing ones.
        """
        if self.prober is None or self.prober.is_spent:
            return None
        self.prober.charge(text, VALIDATOR_RUNS)
        plan = Plan(self.target, passes or self.passes(self.entering), () if has_repairs else None)
        return Compilation(text, plan, self.prober.compiler).at_once()

    def passes(self, after: int = 0, through: int | None = None) -> tuple[Pass, ...]:
        """Returns the passes of the steps after the step `after`, up to and including `through`."""
        steps = self.steps[after + 1 : None if through is None else through + 1]
        passes = [from_spec(step.spec or step.name, step.tool) for step in steps if step.kind == "pass"]
        # All the steps of TFLite's converter are one item of a pipeline.
        return tuple(
            each for at, each in enumerate(passes) if not (each.is_converter and each in passes[:at])
        )

    @cached_property
    def pipeline(self) -> tuple[Pass, ...]:
        """Every pass that was asked for, also those after a failure."""
        if self.is_log:
            return tuple(map(from_spec, self.record.pipeline))
        ran = self.passes()
        return (*ran, *map(from_spec, self.record.pipeline[len(ran) :]))

    @cached_property
    def has_default_passes(self) -> bool:
        own = self.pipeline[after_raising(self.pipeline) :]
        return [pass_.spec for pass_ in own] == [pass_.spec for pass_ in self.target.passes]

    def probing_passes(self, failed: FailedOp) -> tuple[Pass, ...]:
        """Returns the passes that a probe of one op has to run to show the fault of `failed`."""
        passes = self.passes(failed.start, failed.step) or self.passes()
        return (*(pass_ for pass_ in passes[:-1] if not is_fusion(pass_)), *passes[-1:])

    def pending_converter(self, op_name: str) -> str:
        """Returns the pass that would lower an op of an intermediate dialect, or "" if it has run."""
        dialect = op_name.partition(".")[0]
        if is_tensorflow(op_name) or self.target.is_foreign(dialect):
            return ""
        converters = self.target.converters
        converter = converters.get(dialect, converters.get("*", ""))
        has_run = any(step.name == converter and step.outcome != "failed" for step in self.steps)
        return "" if has_run else converter

    def put_stalled_aside(self) -> None:
        """Moves the ops that the run stopped short of from `open` to `stalled`."""
        has_run_all = self.is_log or len(self.pipeline) == len(self.passes())
        if has_run_all and self.steps[-1].outcome != "failed":
            return
        has_legalized = bool(self.legalizing) and self.steps[self.legalizer].outcome != "failed"
        # An op that is not raised stops TFLite's converter, and has had its own pass.
        is_raised = bool(self.raising) and self.steps[-1].is_of_converter
        self.stalled = self.take(
            lambda failed: (
                failed.fault.kind == "left"
                and (not has_legalized or self.pending_converter(failed.name))
                and not (is_raised and failed.name.partition(".")[0] in stablehlo.DIALECTS)
            )
        )

    def step_name(self, failed: FailedOp) -> str:
        return self.steps[failed.step].name

    def take(self, belongs: Callable[[FailedOp], object]) -> list[FailedOp]:
        return self.close(filter(belongs, self.open))

    def close(self, failed_ops: Iterable[FailedOp]) -> list[FailedOp]:
        """Marks ops as explained. Returns those that were open, and the constants that only they use."""
        still_open = set(self.open)
        taken = [failed for failed in failed_ops if failed in still_open]
        explained = {failed.left for failed in taken}
        taken += [
            failed
            for failed in self.open
            if failed.left not in explained and _serves_only(failed.left, explained)
        ]
        closed = set(taken)
        self.open = [failed for failed in self.open if failed not in closed]
        return taken

    def finding(
        self,
        cause: Cause,
        failed_ops: Sequence[FailedOp],
        message: str,
        evidence: Iterable[str],
        next_step: str,
        reproducer: str = "",
        op: str = "",
        step: int | None = None,
    ) -> Finding:
        """Makes a finding. `op` and `step` default to those of the first of `failed_ops`."""
        ops = Counter(failed.name for failed in failed_ops)
        op = op or failed_ops[0].name
        return Finding(
            cause,
            op,
            ops[op] or 1,
            self.steps[failed_ops[0].step if step is None else step].name,
            message,
            tuple(dict.fromkeys(filter(None, evidence))),
            next_step,
            # An edge case stops no op from lowering.
            {} if cause == Cause.EDGE_CASE else dict(ops.most_common()),
            tuple(dict.fromkeys(failed.origin for failed in failed_ops if failed.origin)),
            reproducer,
        )


def _serves_only(op: Op | None, users: set[Op | None]) -> bool:
    if op is None or not op.is_constant or op.dialect not in SOURCE_DIALECTS:
        return False
    own = [user for value in op.results for user in value.users]
    return bool(own) and users.issuperset(own)
