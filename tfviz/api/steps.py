"""The steps of a lowering."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tfviz import files
from tfviz.errors import InputError, unknown
from tfviz.ir import Op, parse
from tfviz.ir.tracking.diff import Diff
from tfviz.record.lineage import Lineage, mapping_between
from tfviz.record.model import Record, StepRecord
from tfviz.record.stand_ins import stand_ins_at
from tfviz.views import summary

if TYPE_CHECKING:
    import graphviz


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Step(StepRecord):
    """The import, a pass or a repair, with the module that it left.

    Attributes:
        index: Its place in `Lowering.steps`.
        name: The name of the pass or the repair, or "import".
        kind: "import", "pass", "repair", or "tfviz" for the upgrade to TOSA 1.0.
        outcome: "changed", "unchanged" or "failed".
        ir: The module after the step, as MLIR text with locations and stand-in weights. After a failed
            pass, it is the last module that there was.
        spec: The pass with its nesting and options, such as "func.func(tosa-legalize-tf)".
        tool: The program that ran the pass, if that was not TensorFlow 2.18.
        seconds: The time that the step took, or None where a log does not say.
        diagnostic: The compiler's error, if there was one.
        set_aside: The ops that broke the pass, each with `op`, `origin`, `kind` and `diagnostic`.

    Example:
        step = run.steps["tosa-legalize-tf"]
        print(step.diff())
    """

    index: int
    _steps: Steps = field(compare=False)

    @property
    def counts(self) -> dict[str, int]:
        """How many ops of each type the module has."""
        return dict(parse(self.ir).counts().most_common())

    @property
    def dialects(self) -> dict[str, int]:
        """Op counts by dialect, without modules, functions and terminators."""
        return dict(parse(self.ir).dialect_counts().most_common())

    def ops(self, name: str | None = None) -> list[Op]:
        """Returns the module's ops.

        Each has `name`, `origin`, `text`, `attributes`, `operands`, `results` and `line`. The `type` of an
        operand or a result is "" where an op's custom form does not show it.

        Args:
            name: An op type such as "tf.Add", or a source node. Only its ops are returned.
        """
        ops = self._steps.lineage.module(self.index).ops
        return [op for op in ops if name is None or name == op.name or name in op.origins]

    def diff(self, since: Step | int | str | None = None) -> Diff:
        """Returns the ops that were added, removed, changed and moved.

        Args:
            since: A step of any lowering, or an index or name in this one. The default is the step before.
        """
        if isinstance(since, Step) and not self._is_sibling(since):
            return mapping_between(parse(since.ir), parse(self.ir)).diff
        return self._steps.lineage.diff(self._index_of(since, max(self.index - 1, 0)), self.index)

    def became(self, op: Op, at: Step | int | str | None = None) -> list[Op]:
        """Returns the ops that an op has become.

        Args:
            op: An op from this step's `ops()`.
            at: A later step, its index or its name. The default is the last.
        """
        later = self._index_of(at, len(self._steps) - 1)
        return self._steps.lineage.descendants(self.index, self._own(op), later)

    def came_from(self, op: Op, at: Step | int | str | None = None) -> list[Op]:
        """Returns the ops that an op came from.

        Args:
            op: An op from this step's `ops()`.
            at: An earlier step, its index or its name. The default is the import.
        """
        return self._steps.lineage.ancestors(self.index, self._own(op), self._index_of(at, 0))

    def creation(self, op: Op) -> tuple[Step, list[Op]]:
        """Returns the step that made an op, and the ops that it was made from.

        Args:
            op: An op from this step's `ops()`.
        """
        index, sources = self._steps.lineage.creation(self.index, self._own(op))
        return self._steps[index], sources

    def is_guessed(self, op: Op) -> bool:
        """Returns whether `creation` rests on a guess.

        In a log, and where a pass drops a location, ops are paired by source node, operands and order.
        A choice among several is a guess.

        Args:
            op: An op from this step's `ops()`.
        """
        return self._steps.lineage.is_guessed(self.index, self._own(op))

    @property
    def stand_ins(self) -> list[Op]:
        """The constants that stand in for weights, or come from such. Their values are not the model's."""
        found = stand_ins_at(self._steps.record(), self._steps.lineage, self.index)
        return [op for op in self.ops() if op.index in found]

    def graph(self, scope: str | None = None) -> graphviz.Source:
        """Returns the module as a Graphviz graph that a notebook displays.

        Args:
            scope: A name scope or "@function" to draw. The default is the entry function.
        """
        from tfviz.views.graph import step_graph

        return step_graph(self._steps.record(), self.index, scope, self._steps.sources)

    def __repr__(self) -> str:
        ops = ", ".join(f"{name} {count}" for name, count in self.dialects.items()) or "no ops"
        return summary.printable(f"<Step {self.index} {self.name}: {self.outcome}; {ops}>")

    def _is_sibling(self, step: Step) -> bool:
        return step._steps.record().steps is self._steps.record().steps

    def _index_of(self, step: Step | int | str | None, default: int) -> int:
        if isinstance(step, Step) and not self._is_sibling(step):
            raise InputError(
                f"{step!r} is a step of another lowering, and lineage runs within one. Give one of this."
            )
        return default if step is None else (step if isinstance(step, Step) else self._steps[step]).index

    def _own(self, op: Op) -> Op:
        if not isinstance(op, Op) or op.module.text != self.ir:
            raise InputError(f"{op!r} is not an op of step {self.index}. Take one from its `ops()`.")
        return op


class Steps(list[Step]):
    """A list of steps that also takes a name as its index, and gives the first step of that name."""

    def __init__(self, current: Callable[[], Record], sources: files.Sources) -> None:
        """Takes a function that gives the current record, since a check replaces that."""
        self.record, record = current, current()
        self.lineage, self.sources = Lineage(record), sources
        super().__init__(
            Step(**vars(step), index=index, _steps=self) for index, step in enumerate(record.steps)
        )

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        for step in self:
            if step.name == key:
                return step
        raise unknown("step", key, dict.fromkeys(step.name for step in self))

    def __repr__(self) -> str:
        return summary.steps_text(self.record())

    def _repr_html_(self) -> str:
        return summary.steps_html(self.record())
