"""The immutable record of a survey: the result of each lowering, and the IR of only some."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace

from tfviz.pipelines import Pass
from tfviz.record.check import Check
from tfviz.record.model import Cause, Finding, Status, StepSummary
from tfviz.record.tensor import Tensor
from tfviz.sources.huggingface import ModelRef
from tfviz.targets import TARGETS
from tfviz.targets.formats.model import Description, Estimate, Validation
from tfviz.targets.legalizers import ARM_CONVERTER


@dataclass(frozen=True)
class Model:
    name: str
    """The model's name, which is unique within its survey."""
    source: ModelRef | str
    """A transformers model, or the absolute path of any other. A saved survey has relative paths."""
    inputs: tuple[str, ...] = ()
    """The input specs, as the command line spells them."""
    outputs: tuple[str, ...] = ()
    signature: str | None = None
    problem: str = ""
    """What is wrong with the model's entry in the list. A model with a problem is not lowered."""

    @property
    def stem(self) -> str:
        """The name without the inputs and the number that tell apart entries of the same model."""
        return re.sub(r" #\d+$", "", self.name).removesuffix(" ".join(("", *self.inputs)))

    @property
    def place(self) -> str:
        """The path of its file or folder. Empty for a model that has none, such as one from the Hub."""
        source = self.source
        return source if isinstance(source, str) else source.location if source.kind == "folder" else ""

    @property
    def has_files(self) -> bool:
        return isinstance(self.source, str) or self.source.kind == "folder"

    def at(self, place: str) -> "Model":
        """Returns this model with its files at `place`, if it has any."""
        if isinstance(self.source, str):
            return replace(self, source=place)
        return replace(self, source=replace(self.source, location=place)) if self.has_files else self


@dataclass(frozen=True)
class OwnCode:
    """The user's own repairs and a backend's rule, pickled to be sent to a worker process."""

    packed: bytes
    search_path: tuple[str, ...]


@dataclass(frozen=True)
class Task:
    """One lowering of one model."""

    model: Model
    target: str
    passes: tuple[Pass, ...] | None = None
    repair: bool = False
    check: bool = False
    backend: Description | None = None
    """The backend, if there is one. `target` then names its base."""
    repair_with: tuple[str, ...] = ()
    """The built-in repairs that are asked for by name."""
    own_code: OwnCode | None = None

    @property
    def pipeline(self) -> tuple[Pass, ...]:
        return TARGETS[self.target].passes if self.passes is None else self.passes


@dataclass(frozen=True)
class Usage:
    """One of the target's ops in a lowered model."""

    op: str
    count: int
    left: int
    dtypes: tuple[str, ...]
    ranks: tuple[int, ...]
    macs: int | None


@dataclass(frozen=True)
class BlockerCost:
    """What the leftover ops of one finding cost."""

    macs: int | None = None
    crossings: int | None = None
    is_of_inputs: bool = False
    """Whether the ops are left over because an input's shape is open."""
    needs: tuple[str, ...] = ()
    """What the backend must gain to take the ops, as in `Rejection.needs`."""


@dataclass(frozen=True)
class Result:
    status: Status = "failed"
    coverage: float = 0.0
    mac_coverage: float | None = None
    crossings: int | None = None
    imported: bool = False
    inputs: tuple[Tensor, ...] = ()
    outputs: tuple[Tensor, ...] = ()
    weight_bytes: int = 0
    ops: int = 0
    """The ops of the imported module, without constants, functions and terminators."""
    entered: dict[str, int] = field(default_factory=dict)
    """The ops that enter legalization."""
    leftover: dict[str, int] = field(default_factory=dict)
    held: dict[str, int] = field(default_factory=dict)
    """The source's ops that lowered to ops which the validator or the backend refuses, by type."""
    lacking: dict[str, dict[str, int]] | None = None
    """For each op that the backend refuses, how many instances have each of `Rejection.needs`.

    It is None in a file of an earlier release, where `coverage` and `held` also count an op that the
    validator refused as lowered.
    """
    withheld: tuple[str, ...] = ()
    """The repairs that did not run, since the backend lacks what they make."""
    uses: tuple[Usage, ...] = ()
    validation: Validation | None = None
    """The validator's verdict, without its rejections."""
    steps: tuple[StepSummary, ...] = ()
    repairs: dict[str, int] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    stakes: tuple[BlockerCost, ...] = ()
    """The cost of each of `findings`, in order. It is empty if the costs are unknown."""
    check: Check = field(default_factory=Check)
    shrunken_check: bool = False
    """The check ran on a cut-down config with seeded weights."""
    notes: tuple[str, ...] = ()
    stopped_by: str = ""
    """The `Cause`, where the task did not run to its end."""
    seconds: float = 0.0
    repeatable: bool = True
    """False if another run may end differently, as after a timeout or a network failure."""
    lowering: bytes = field(default=b"", repr=False)
    """The file of the saved lowering, where the survey has room for it."""

    @property
    def is_converted(self) -> bool:
        """Whether the model is a `.tflite` file, which Arm's converter lowered in the place of the passes."""
        return any(step.name == ARM_CONVERTER.name for step in self.steps)

    @property
    def estimate(self) -> Estimate | None:
        return self.validation.estimate if self.validation else None

    @property
    def is_legal(self) -> bool:
        return self.status in ("complete", "wrong")

    @property
    def causes(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(finding.cause for finding in self.findings))

    @property
    def op_counts(self) -> dict[str, tuple[int, int]]:
        """For each op type, from the source's to the target's: how many are left over, and of how many."""
        totals = self.leftover | {usage.op: usage.count for usage in self.uses} | self.entered
        left = Counter(self.leftover) + Counter(self.held)
        return {op: (left[op], max(total, left[op])) for op, total in totals.items()}

    @property
    def error(self) -> str:
        """The reason why there is no lowering, or "" if there is one."""
        return self.findings[0].message if self.stopped_by and not self.steps else ""

    def stopped(self, cause: Cause, reason: str) -> "Result":
        """Returns this result marked as ended early. If only the check was stopped, the lowering stays."""
        ended = replace(self, stopped_by=cause, repeatable=False)
        if self.steps:
            return replace(ended, check=Check(reason=reason))
        finding = Finding(cause, op="", count=0, step="" if self.imported else "import", message=reason)
        return replace(ended, findings=(finding,), check=Check(reason="There is no lowering to run."))


@dataclass(frozen=True)
class Row:
    model: Model
    target: str
    """The name of the target or the backend."""
    result: Result
    """The result with repairs if the survey has them, and else without."""
    stock: Result | None = None
    """The result without repairs, if `result` has them."""

    def outcome(self, stock: bool = False) -> Result:
        return self.stock if stock and self.stock else self.result

    @property
    def seconds(self) -> float:
        return self.result.seconds + (self.stock.seconds if self.stock else 0.0)


@dataclass(frozen=True)
class SurveyRecord:
    rows: tuple[Row, ...]
    pipelines: dict[str, tuple[str, ...]]
    """By target, the `spec` of every pass."""
    passes: tuple[Pass, ...] | None = None
    """The user's own passes, if any."""
    repair: bool = False
    check: bool = False
    versions: dict[str, str] = field(default_factory=dict)
    date: str = ""
    backends: dict[str, Description] = field(default_factory=dict)
    """The description of each target that is a backend, by name."""
    repair_with: tuple[str, ...] = ()
    """The names of the repairs that the user added."""
    notes: tuple[str, ...] = ()
    has_shareable_results: bool = False
    """Whether each row was filled from the shareable form of its lowering."""

    def title(self, target: str) -> str:
        return target if target in self.backends else TARGETS[target].title

    @property
    def targets(self) -> tuple[str, ...]:
        return tuple(self.pipelines)

    @property
    def models(self) -> tuple[Model, ...]:
        return tuple(dict.fromkeys(row.model for row in self.rows))

    def results(self, target: str, stock: bool = False) -> dict[str, Result]:
        """Returns the results for `target` by model name. `stock` asks for those without repairs."""
        return {row.model.name: row.outcome(stock) for row in self.rows if row.target == target}
