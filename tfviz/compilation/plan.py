"""What a lowering is to do: one list of steps, whatever the source and the target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

from tfviz.compilation import folding
from tfviz.engine import tools
from tfviz.ir.constants import blobs
from tfviz.pipelines import Pass
from tfviz.record.model import Declined
from tfviz.repairs.definition import Repair, Stage
from tfviz.sources.program import Converter
from tfviz.targets import Target
from tfviz.targets.legalizers import after_raising, first_legalizing, legalizer_of
from tfviz.targets.model import Respelling


@dataclass(frozen=True)
class Repairs:
    """One stage of repairs."""

    stage: Stage


@dataclass(frozen=True)
class Folding:
    """Computes the ops that depend on weights alone. It does nothing while the weights are stand-ins."""

    fold: Callable[[str, Path], str]
    repeats: tuple[Pass, ...] = ()
    """The passes that run again where a folded value may decide a branch or a size."""


@dataclass(frozen=True)
class Validating:
    """Has the target's validator and backend judge the module. It ends the target's own steps."""


PlannedStep = Pass | Repairs | Folding | Converter | Respelling | Validating


@dataclass(frozen=True)
class Plan:
    """The choices that decide the steps of a lowering."""

    target: Target
    passes: tuple[Pass, ...]
    own_repairs: tuple[Repair, ...] | None = None
    """The repairs that the user added. None means that no repair runs."""
    withheld: tuple[Declined, ...] = ()
    """The built-in repairs that do not run, since the backend lacks what they make."""
    avoided: tuple[str, ...] = ()
    """The backend's ops that repairs are to do without, since it lacks the ops that come with them."""
    converter: Converter | None = None
    """The program that takes the source to the target's dialect, in place of any pass."""
    appended: tuple[Pass, ...] = ()
    """The user's own passes, which follow the target's last step."""
    stages: tuple[Stage, ...] = get_args(Stage)
    """The stages of repairs that suit the source."""
    needed: tuple[str, ...] = ()
    """The built-in repairs that run even where the user asked for none, as they mend tfviz's own choices."""

    @property
    def repair_target(self) -> Target:
        """The target as repairs see it."""
        backend = self.target.backend
        if backend is None or not self.avoided:
            return self.target
        return replace(self.target, backend=replace(backend, without=(*backend.without, *self.avoided)))

    @property
    def runs_tflite_converter(self) -> bool:
        """Whether TFLite's converter is among the passes."""
        return any(each.is_converter for each in self.passes)

    @property
    def first_missing(self) -> Pass | None:
        """The first pass whose program is not installed. The steps stop before it."""
        return next((each for each in self.passes if each.tool and not tools.find(each.tool)), None)

    @property
    def late_respelling(self) -> Respelling | None:
        """The step that makes a converter's module generic. Other programs cannot read its custom forms."""
        respelling = self.target.respelling
        return replace(respelling, is_appended=True) if self.converter and respelling else None

    def for_target(self) -> "Plan":
        """Returns this plan without the user's own passes."""
        return replace(self, appended=())

    def steps(self) -> list[PlannedStep]:
        """Returns every step, in the order in which they run."""
        if self.converter:
            respelling = [self.late_respelling] if self.late_respelling and self.appended else []
            own: list[PlannedStep] = [Repairs("tflite"), self.converter, Repairs("converted"), Validating()]
            return [*own, *respelling, *self.appended]
        missing = self.first_missing
        passes = self.passes[: self.passes.index(missing)] if missing else self.passes
        # Repairs need TensorFlow to read the module, which it cannot once mlir-opt has had it.
        upstream = [index for index, each in enumerate(passes) if each.tool == tools.MLIR_OPT]
        split = min([first_legalizing(passes), *upstream])
        raised = min(after_raising(passes), split)
        steps: list[PlannedStep] = [
            Repairs("source"),
            *passes[:raised],
            Repairs("early"),
            *passes[raised:split],
            Folding(folding.fold_tensorflow, repeats=passes[raised:split]),
            Repairs("main"),
            Folding(folding.fold_tensorflow),
            *passes[split:],
        ]
        late: list[PlannedStep] = [Repairs("late")]
        if any(legalizer_of(each.name) for each in passes):
            late = [Folding(self._reveal_weights), *late, Folding(folding.fold_layout)]
        # TFLite's module stands for a file, which no edit of the text would change.
        steps += [] if self.runs_tflite_converter else late
        if self.target.respelling:
            steps.append(self.target.respelling)
        steps = [step for step in steps if not isinstance(step, Repairs) or step.stage in self.stages]
        return [*steps, Validating(), *(() if missing else self.appended)]

    def _reveal_weights(self, text: str, folder: Path) -> str:
        """Gives the target's dialect to a weight that is only returned, and so met no legalizer."""
        return blobs.reveal(blobs.hide(text), self.target.legalizer.dialects[0])
