"""The immutable record of a lowering. Every view reads this and nothing else."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Final, Literal

from tfviz.errors import FailureKind
from tfviz.ir.tracking.identity import Ancestry
from tfviz.pipelines.registry import TFLITE_CONVERTER
from tfviz.record.accuracy import Accuracy
from tfviz.record.check import Check
from tfviz.record.tensor import Tensor
from tfviz.targets.formats.model import Description, Estimate, Validation

Status = Literal["complete", "wrong", "partial", "failed"]
StepKind = Literal["import", "pass", "repair", "tfviz"]
"""`tfviz` is a step of tfviz's own that is no repair, such as the upgrade to TOSA 1.0."""
Outcome = Literal["changed", "unchanged", "failed"]
CALIBRATING, QUANTIZING = "calibrate", "quantize"
"""The names of the steps of TFLite's quantizer."""
QUANTIZER = "tflite-quantizer"
TFLITE_KIND: Final = "tflite"


class Cause(StrEnum):
    """The kinds of findings. docs/reference/findings.md says what each means."""

    NO_LOWERING = "no-lowering"
    UNSUPPORTED_FORM = "unsupported-form"
    INVALID_IR = "invalid-ir"
    CRASH = "crash"
    TIMEOUT = "timeout"
    FAILED_PASS = "failed-pass"
    WRONG_VALUES = "wrong-values"
    EDGE_CASE = "edge-case"
    OUTSIDE_SPEC = "outside-spec"
    NOT_RUNNABLE = "not-runnable"
    NOT_ON_BACKEND = "not-on-backend"
    STILL_FLOAT = "still-float"
    ACCURACY_LOSS = "accuracy-loss"
    WEIGHT_DEPENDENT = "weight-dependent"
    RUNNER_DEFECT = "runner-defect"
    DYNAMIC_SHAPE = "dynamic-shape"
    DATA_DEPENDENT_SHAPE = "data-dependent-shape"
    HOST_WORK = "host-work"
    RANDOM_VALUES = "random-values"
    WRAPPED_PROGRAM = "wrapped-program"
    CONTROL_FLOW = "control-flow"
    TENSOR_LIST = "tensor-list"
    UNFROZEN_VARIABLE = "unfrozen-variable"
    UNBOUND_INPUT = "unbound-input"
    INSIDE_EXECUTOR = "inside-executor"
    ENTRY_NOT_MAIN = "entry-not-main"
    MISSING_PASS = "missing-pass"
    STRAY_OP = "stray-op"
    NOT_PORTABLE = "not-portable"
    MISSING_TOOL = "missing-tool"
    WRONG_TOOL = "wrong-tool"
    EMPTY_MODULE = "empty-module"
    UNKNOWN = "unknown"
    # Why a survey's row has no lowering.
    NOT_IMPORTED = "not-imported"
    BAD_INPUT = "bad-input"
    OUT_OF_MEMORY = "out-of-memory"

    __repr__ = str.__repr__


@dataclass(frozen=True)
class SetAside:
    """An op that failed or crashed a pass, and was hidden from it so that the rest could lower."""

    op: str
    origin: str
    """The op's `Op.origin`: its source node, or its line and column in MLIR text."""
    kind: FailureKind
    diagnostic: str
    """TensorFlow's own words."""


@dataclass(frozen=True)
class StepRecord:
    name: str
    """`import`, the pass's name, or the repair's name."""
    kind: StepKind
    outcome: Outcome
    ir: str
    """The module after the step, with locations. After a failed pass: the last module there was."""
    spec: str = ""
    """A pass as pipeline text, with nesting and options: `func.func(tosa-legalize-tf)`."""
    tool: str = ""
    """The program that ran the pass, where it was not the TensorFlow wheel."""
    seconds: float | None = None
    """None where the time is not known, as in a dump log."""
    diagnostic: str = ""
    failure: FailureKind | None = None
    """How a failed step ended, where that is known."""
    is_overrun: bool = False
    """The step, or its first try, ran out of time or memory."""
    set_aside: tuple[SetAside, ...] = ()
    rewrites: int = 0
    """How many ops a repair rewrote."""
    notes: tuple[str, ...] = ()
    ancestry: Ancestry = field(default_factory=dict, repr=False)
    """Empty where the ops had no identities, as in a dump log."""
    replayed: int = 0
    """How many passes ran again before this one. `ancestry` refers to the module before those."""
    is_appended: bool = False
    """Whether it is one of the user's passes from `then`, which follow the target's last step."""

    @property
    def is_of_converter(self) -> bool:
        """Whether it is a pass of TFLite's converter, whose dumps do not say where a new op came from."""
        return self.spec == TFLITE_CONVERTER


@dataclass(frozen=True)
class StepSummary:
    """A step without its module, as the JSON output and a survey have it."""

    name: str
    outcome: Outcome
    kind: StepKind | None = None
    seconds: float | None = None
    diagnostic: str = ""
    set_aside: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(step: StepRecord) -> "StepSummary":
        aside = dict(Counter(culprit.op for culprit in step.set_aside))
        return StepSummary(
            step.name, step.outcome, step.kind, step.seconds, step.diagnostic, aside, step.notes
        )


@dataclass(frozen=True)
class Declined:
    """Ops that a repair left as they were. With no `op`, the repair as a whole was dropped."""

    repair: str
    reason: str
    op: str = ""
    count: int = 0
    operand: str = ""
    """The operand that would have to be a constant."""
    needs: tuple[str, ...] = ()
    """What a backend lacks for the repair's result, as `Rejection.needs`, if that is why it did not run."""

    def __str__(self) -> str:
        what = f"left {self.count} × {self.op}" if self.op else "was dropped"
        return f"The repair {self.repair} {what}: {self.reason}."


@dataclass(frozen=True)
class Finding:
    """One root cause of ops that are left over or wrong, with its evidence and a next step."""

    cause: Cause
    """The kind of fault, such as "no-lowering". It equals that string."""
    op: str
    """The op type that shows the trouble best, such as `tf.BatchMatMulV2`."""
    count: int
    """How many ops of that type the finding explains."""
    step: str
    """The name of the step where the fault shows."""
    message: str
    """The explanation."""
    evidence: tuple[str, ...] = ()
    """What tfviz tried or read, and what came of it."""
    next_step: str = ""
    """What to do, with the code or flags in backticks."""
    ops: dict[str, int] = field(default_factory=dict)
    """Every op type that the finding explains, with counts."""
    origins: tuple[str, ...] = ()
    """The source node of each of those ops."""
    reproducer: str = ""
    """The text of a standalone `.mlir` file that shows the same fault, or an empty string."""


@dataclass(frozen=True)
class Realized:
    """The verdict on the module with the real weights, where it is worse than that with stand-ins."""

    status: Status
    leftover: dict[str, int]


@dataclass(frozen=True)
class Record:
    source: str
    source_kind: str
    """`Program.kind`, or `log` for a dump log."""
    target: str
    steps: tuple[StepRecord, ...]
    """The import, then each pass and each repair that fired."""
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    pipeline: tuple[str, ...] = ()
    """The `spec` of every pass that was asked for, run or not."""
    arguments: dict[str, str | list[str]] = field(default_factory=dict)
    """What the user gave besides source and target, as command-line values: `passes`, `input`,
    `output`, `signature`, `tags`, `tool`, `then`, `repair-with`, `quantize`, `calibration` and `keep-float`;
    for a log, `file` and `to`. `shortened`
    lists the paths that lost their folders when the record was shared."""
    repair: bool = False
    weights: Literal["real", "missing", "none"] = "none"
    """Whether the source has the values of the stand-ins, lacks them, or needs no stand-ins."""
    stand_ins: tuple[float, ...] = ()
    """The value of each stand-in in the import."""
    is_named: bool = False
    """Whether `source` leads back to the model, which the name of a live object or of text does not."""
    variable_arguments: tuple[str, ...] = ()
    """The names, among `inputs`, of the variables that had no value and became arguments."""
    variables: tuple[str, ...] = ()
    """The nodes that were variables, or were computed from some. Empty in a record made shareable."""
    notes: tuple[str, ...] = ()
    declined: tuple[Declined, ...] = ()
    validation: Validation | None = None
    """The validator's verdict on the target's last snapshot. None if no validator has seen it."""
    backend: Description | None = None
    """The description of the backend, whose base is `target`."""
    realized: Realized | None = None
    findings: tuple[Finding, ...] = ()
    check: Check = field(default_factory=Check)
    versions: dict[str, str] = field(default_factory=dict)
    seconds: float | None = None
    has_target: bool = True
    """False for a log that reaches no known target. `target` is then only the nearest, and judges no op."""
    accuracy: Accuracy | None = None
    """Only where tfviz has had the model quantized."""

    @property
    def tflite_start(self) -> int | None:
        """The index of the step that imports the `.tflite` file which the later steps work on, if any."""
        if self.accuracy:
            return next(
                at for at, step in enumerate(self.steps) if (step.name, step.kind) == (QUANTIZING, "pass")
            )
        return 0 if self.source_kind == TFLITE_KIND else None

    @property
    def estimate(self) -> Estimate | None:
        return self.validation.estimate if self.validation else None

    @property
    def destination(self) -> str:
        """The backend's name, or else the target's."""
        if not self.has_target:
            return "no known target"
        return self.backend.name if self.backend else self.target

    @property
    def target_end(self) -> int:
        """The index of the target's last step. The steps after it are the user's own passes."""
        return sum(not step.is_appended for step in self.steps) - 1

    def for_target(self) -> "Record":
        """Returns this record without the user's own passes that follow the target's."""
        return replace(self, steps=self.steps[: self.target_end + 1]) if self.steps[-1].is_appended else self

    def for_format(self) -> "Record":
        """Returns this record without the backend's rejections, so that the format alone judges it."""
        validation = self.validation and replace(self.validation, rejections=self.validation.by("validator"))
        return replace(self, validation=validation)

    @property
    def all_notes(self) -> list[str]:
        """The record's notes, then what the repairs declined, then the notes of each step."""
        of_steps = (note for step in self.steps for note in step.notes)
        return list(dict.fromkeys([*self.notes, *map(str, self.declined), *of_steps]))
