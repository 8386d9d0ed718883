"""Finds the first source op whose lowering computes something else than its kernel does."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tfviz import engine, limits
from tfviz.checks.comparing.arrays import compare_all
from tfviz.checks.comparing.judging import Judgement
from tfviz.checks.comparing.rounding import RoundingQuery, find_faults
from tfviz.checks.comparing.taps import unconditional_ops
from tfviz.checks.inputs.domains import domains_of
from tfviz.checks.inputs.sampling import sample
from tfviz.checks.inputs.trials import sides_of
from tfviz.checks.subjects import FunctionUnderTest
from tfviz.compilation.driver import recompile
from tfviz.compilation.plan import Plan
from tfviz.errors import WorkerError
from tfviz.ir import Op, parse
from tfviz.ir.attributes import dense
from tfviz.ir.constants.literals import ValueLiteral, literals
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import TensorType
from tfviz.probing.privacy import without_private_values
from tfviz.probing.reproducer import reproducer
from tfviz.record.model import Cause, Finding, Record
from tfviz.record.variable_values import VariableValues
from tfviz.record.verdict import assess, final_module, legalizing_steps
from tfviz.repairs import Repair
from tfviz.sources import open_source
from tfviz.targets.runners.model import Arrays, Invocation, NotRun, Runner, Undefined
from tfviz.targets.runners.tensorflow_kernels import TENSORFLOW
from tfviz.wording import code, listed, some

# The search stops at the first batch that has a wrong op, and each batch costs one compilation.
_BATCH = 24
_MOST_BUILT_IN_VALUES = 20_000


@dataclass(frozen=True)
class Execution:
    """One op of the source as it ran."""

    position: int
    """Its place in the order of execution."""
    origin: str
    inputs: Arrays
    expected: Arrays


@dataclass(frozen=True)
class Probe:
    """A module of one source op, or of an op and those that feed it, with the values that it really saw."""

    op: str
    text: str
    count: int
    """How many ops of the source have the same types and attributes."""
    executions: list[Execution]


@dataclass(frozen=True)
class _Divergence:
    probe: Probe
    execution: Execution
    problem: str


def can_try_repairs(record: Record) -> bool:
    """Returns whether the lowering ran without repairs, on a source with ops for them to rewrite."""
    return not record.repair and bool(parse(record.steps[0].ir).dialect_counts().keys() & {"tf", "stablehlo"})


def runnable_text(record: Record) -> str:
    """Returns the final module of `record`. Raises `NotRun` if the lowering failed or left ops."""
    # What a backend lacks is valid all the same, and the reference runs it.
    verdict = assess(record.for_format())
    if verdict.status == "failed":
        raise NotRun("The lowering failed, so there is no module to run.")
    if verdict.leftover:
        causes = {finding.cause for finding in record.findings}
        may_help = can_try_repairs(record) and Cause.RANDOM_VALUES not in causes
        advice = " Lower it with repairs." if may_help else " See the findings."
        raise NotRun(f"The module cannot run while it holds {some(verdict.leftover, 3)}.{advice}")
    return final_module(record)


class Blame:
    """Lowers each op alone, and runs it on the values that TensorFlow gave it inside the model."""

    def __init__(
        self, record: Record, plan: Plan, runner: Runner, folder: Path, tolerance: float | None
    ) -> None:
        self._tolerance = tolerance
        self._record = record
        self._plan = plan
        self._runner = runner
        self._is_judge = runner is plan.target.runner
        self._folder = folder
        self._untested: set[str] = set()

    def in_control_flow(self, text: str, calls: list[Arrays]) -> Finding | None:
        """Returns the finding for a faulty op in a branch or a loop, which no result of the module shows."""
        module = parse(text)
        with suppress(WorkerError):
            if sides_of(module) and (fault := self._search(text, calls, unconditional_ops(module), False)):
                where = f"in a branch or a loop, {code(fault.probe.op)} at {code(fault.execution.origin)}"
                return self._blaming(fault, f"The outputs agree, but {where} goes wrong.")
        return None

    def finding(self, text: str, judgement: Judgement, difference: str) -> Finding:
        """Returns the finding for a mismatch of the source `text`, with the op at fault if there is one."""
        if judgement.is_rounding:
            return Finding(
                self._cause(),
                "",
                0,
                self._step(),
                "The lowered module's values differ from TensorFlow's by more than your tolerance.",
                (difference, "Rounding explains the difference."),
                "Check with a larger `tolerance` (`--tolerance`), or with none.",
            )
        calls = [judgement.trial.inputs]
        try:
            # Some faults need two ops, such as a transpose that is folded into a product.
            for with_producers in (False, True):
                if fault := self._search(text, calls, judgement.cleared, with_producers):
                    return self._blaming(fault, difference)
            evidence = "No op went wrong alone, or together with those that feed it."
            if self._untested:
                evidence += f" These could not run alone: {', '.join(sorted(self._untested))}."
        except WorkerError as error:
            evidence = f"The search for the op stopped: {str(error).splitlines()[0]}"
        if judgement.culprit:
            op = judgement.culprit[0]
            return Finding(
                self._cause(),
                op.name,
                1,
                self._step(),
                f"{code(op.name)} at {code(op.origin)} is the first op whose result is not TensorFlow's.",
                (difference, evidence),
                f"{self._advice(op.name)} with a saved lowering (`--save`).",
                {op.name: 1},
                (op.origin,),
            )
        return Finding(
            self._cause(),
            "",
            0,
            self._step(),
            f"On {self._runner.identify()} the lowered module's values differ from TensorFlow's, and no "
            "single op explains it.",
            (difference, evidence),
            f"{self._advice()} with a saved lowering (`--save`).",
        )

    def _search(
        self, text: str, calls: list[Arrays], cleared: Iterable[Op], with_producers: bool
    ) -> _Divergence | None:
        arguments = (text, calls, self._folder, [op.index for op in cleared], with_producers)
        function = "tfviz.checks.worker.recorder:probes"
        return self._first_fault(
            engine.call(function, *arguments, returns=list[Probe], timeout=limits.IMPORT_SECONDS)
        )

    def _own_repairs(self) -> list[Repair]:
        """Return the repairs that the user wrote, and that fired."""
        fired = {step.name for step in self._record.steps}
        return [
            repair for repair in self._plan.own_repairs or () if repair.name in fired and not repair.is_lossy
        ]

    def _advice(self, op: str = "") -> str:
        if names := [repair.name for repair in self._own_repairs() if op in repair.ops]:
            return f"Correct your repair {listed(names)}, which rewrites this op, or report it"
        return "Report it" if self._record.repair else "Lower with `--repair`, or report it"

    def _first_fault(self, probes: list[Probe]) -> _Divergence | None:
        first = None
        for start in range(0, len(probes), _BATCH):
            if first and first.execution.position < probes[start].executions[0].position:
                break
            faults = [*self._faults(probes[start : start + _BATCH]), *filter(None, [first])]
            first = min(faults, key=lambda fault: fault.execution.position, default=None)
        return first

    def _faults(self, probes: list[Probe]) -> Iterator[_Divergence]:
        lowered, invocations = [], []
        for probe in probes:
            try:
                invocations.append(
                    Invocation(
                        self.lower(probe.text),
                        [each.inputs for each in probe.executions],
                        probe.executions[0].expected,
                    )
                )
                lowered.append(probe)
            except NotRun:
                self._untested.add(probe.op)
        for probe, outcome in zip(lowered, self._runner.run_each(invocations, self._folder), strict=True):
            if isinstance(outcome, Undefined):
                yield _Divergence(probe, probe.executions[0], f"result is undefined: {outcome}")
                continue
            if isinstance(outcome, NotRun):
                self._untested.add(probe.op)
                continue
            for execution, actual in zip(probe.executions, outcome, strict=True):
                if problem := self._problem(probe.text, execution.inputs, actual, execution.expected):
                    yield _Divergence(probe, execution, problem)

    def lower(self, text: str) -> str:
        return runnable_text(recompile(self._plan, self._record, text, self._folder))

    def _problem(self, text: str, inputs: Arrays, actual: Arrays, expected: Arrays) -> str:
        outputs = compare_all(actual, expected, self._tolerance, holds_last_place=True)
        wrong = [at for at, output in enumerate(outputs) if not output.matches]
        if wrong and [array.shape for array in actual] == [array.shape for array in expected]:
            wrong = find_faults(
                RoundingQuery(text, inputs, actual, tolerance=self._tolerance), self._folder
            ).outputs
        return next((f"{outputs[at].name} {outputs[at].problem}" for at in wrong), "")

    def _cause(self) -> Cause:
        return Cause.WRONG_VALUES if self._is_judge else Cause.RUNNER_DEFECT

    def _step(self) -> str:
        return self._record.steps[(legalizing_steps(self._record) or [-1])[-1]].name

    def _blaming(self, fault: _Divergence, difference: str) -> Finding:
        op, origin = fault.probe.op, fault.execution.origin
        evidence = [difference, f"Lowered apart from the model, on the same values, its {fault.problem}."]
        if fault.probe.count > 1:
            evidence.append(f"The model has {fault.probe.count} ops with these types and attributes.")
        subject = f"`{op}`{f' at `{origin}`' if origin else ''} is the first op"
        if self._is_judge:
            message = f"{subject} whose lowering gives other values than TensorFlow."
            advice = self._advice(op)
        else:
            message = (
                f"{subject} that {self._runner.identify()} gets wrong. The lowering is right: on "
                f"{self._plan.target.runner.identify()} it matches."
            )
            advice = f"Report it to the makers of {self._runner.identify()}"
        return Finding(
            self._cause(),
            op,
            1,
            self._step(),
            message,
            tuple(evidence),
            f"{advice} with the reproducer.",
            {op: 1},
            (origin,) if origin else (),
            self._reproducer(fault),
        )

    def _reproducer(self, fault: _Divergence) -> str:
        """Returns a reproducer. Its command has `--check` only if that was seen to show the fault."""
        target, inputs = self._record.target, fault.execution.inputs
        passes = self._plan.passes
        chosen = [
            f"--repair-with {repair.name} " for repair in self._plan.own_repairs or () if repair.is_lossy
        ]
        if self._own_repairs():
            chosen.append("--repair-with REPAIRS.py ")
        repair = "".join(chosen) or ("--repair " if self._record.repair else "")
        on = "" if self._is_judge else f" --on {self._runner.name}"
        texts = [fault.probe.text]
        if sum(array.size for array in inputs) <= _MOST_BUILT_IN_VALUES:
            texts.append(_with_inputs_built_in(fault.probe.text, inputs))
        values = VariableValues(self._record)
        own = {literal.text for literal in literals(fault.probe.text, with_scalars=True)}
        problem_of = cache(self._problem_on_seeded_inputs)

        def is_private(literal: ValueLiteral) -> bool:
            # The inputs that are built in may be weights, or the user's data.
            return literal.text not in own or values.may_be_private(literal)

        for text in filter(problem_of, texts):
            module = without_private_values(
                text, is_private, lambda text: bool(problem_of(text)), is_of_values=True
            )
            described = f"{fault.probe.op}: {problem_of(module.text)}"
            return reproducer(module, passes, target, described, f"{repair}--check{on}")
        problem = values.without_numbers(fault.problem)
        described = f"{fault.probe.op}: on the model's values, but not on seeded ones, {problem}"
        # The fault does not show with the probe's own constants either, so nothing speaks for keeping them.
        module = without_private_values(fault.probe.text, is_private, lambda text: True)
        return reproducer(module, passes, target, described, repair)

    def _problem_on_seeded_inputs(self, text: str) -> str:
        subject = FunctionUnderTest("", text, open_source(text).program.inputs, ())
        inputs = list(sample(subject.inputs, domains_of(subject), 0).values())
        try:
            expected = TENSORFLOW.run(text, inputs)
            actual = self._runner.run(self.lower(text), inputs, self._folder, expected)
            return self._problem(text, inputs, actual, expected)
        except Undefined as error:
            return f"its result is undefined: {error}"
        except NotRun:
            return ""


def _with_inputs_built_in(text: str, inputs: Arrays) -> str:
    """Returns the probe `text`, changed so that its op always sees `inputs`. Constants would be folded."""
    main = parse(text).functions["main"]
    rewriter = Rewriter(main.module)
    point = rewriter.before(main.terminator.block.ops[0])
    for argument, array in zip(main.arguments, inputs, strict=True):
        [always] = point.add("tf.Equal", [argument, argument], [TensorType(array.shape, "i1")])
        choices = [always, point.constant(dense(array), argument.type), argument]
        rewriter.replace_uses(argument, *point.add("tf.SelectV2", choices, [argument.type]))
    return rewriter.text()
