"""The explorer in a notebook: controls, and the viewer that they feed."""

from numbers import Integral
from typing import Any

import ipywidgets as widgets

from tfviz import runner
from tfviz.api.lowering import Lowering
from tfviz.errors import InputError
from tfviz.ir import Op, parse
from tfviz.record.model import Record
from tfviz.runner import Run
from tfviz.views import summary
from tfviz.views.controls import Controls
from tfviz.views.parts import Parts, packed
from tfviz.views.widget import NO_OP, Viewer


class Explorer(widgets.VBox):
    """`lowering` is what it shows. `step` and `op` are its selection, and can be set."""

    def __init__(self, run: Run | None) -> None:
        self.lowering: Any = None
        self._run: Run | None = None
        self._stock: Record | None = None
        self._controls = Controls(self._lower, self._check)
        self._viewer = Viewer()
        self._viewer.on_msg(self._answer)
        super().__init__([self._controls.widget, self._viewer])
        if run is not None:
            self._show(run)

    @property
    def step(self) -> Any:
        """The selected step. Set it to a step, its index or its name."""
        if self.lowering is None:
            return None
        # A click during a rerun can name a step of the run before.
        return self.lowering.steps[min(self._viewer.selection[0], len(self.lowering.steps) - 1)]

    @step.setter
    def step(self, step: Any) -> None:
        steps = self._steps()
        key = step if isinstance(step, str) else getattr(step, "index", step)
        if not isinstance(key, str) and not (
            isinstance(key, Integral) and -len(steps) <= int(key) < len(steps)
        ):
            raise InputError(f"There is no step {step!r}. Give a pass's name, or 0 to {len(steps) - 1}.")
        self._viewer.selection = (steps[key].index, NO_OP)

    @property
    def op(self) -> Op | None:
        """The selected op of the selected step, or None."""
        ops = parse(self.step.ir).ops if self.lowering else []
        index = self._viewer.selection[1]
        return ops[index] if 0 <= index < len(ops) else None

    @op.setter
    def op(self, op: Op | None) -> None:
        steps = [self.step, *self._steps()]
        holders = [step for step in steps if op is None or (isinstance(op, Op) and step.ir == op.module.text)]
        if not holders:
            raise InputError(f"{op!r} is not an op of this lowering. Take one from `explorer.step.ops()`.")
        self._viewer.selection = (holders[0].index, NO_OP if op is None else op.index)

    def __repr__(self) -> str:
        return (
            summary.as_text(self._run.record, with_steps=False) if self._run else "<Explorer with no model>"
        )

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        """Where widgets do not run, as on GitHub, the summary shows in this one's place."""
        static = {"text/html": summary.as_html(self._run.record)} if self._run else {}
        return super()._repr_mimebundle_(**options) | {"text/plain": repr(self)} | static

    def _steps(self) -> Any:
        if self.lowering is None:
            raise InputError("The explorer has no lowering yet. Choose a model and press Lower.")
        return self.lowering.steps

    def _show(self, run: Run, tab: str = "", selection: tuple[int, int] | None = None) -> None:
        self._run, self._parts, self.lowering = run, Parts(run.record), Lowering(run)
        self._controls.fill(run)
        step, op = selection or (self._parts.opening, NO_OP)
        first = f"snapshot/{self._parts.owners[step]}"
        overview = self._parts.overview(has_stock=run.record.repair and run.job is not None)
        with self._viewer.hold_sync():
            self._viewer.opening = packed({"overview": overview, first: self._part(first), "tab": tab})
            self._viewer.selection = (step, op)

    def _lower(self) -> None:
        with self._controls.busy("starting"):
            before, job = self._run, self._controls.job()
            run = runner.run(job, self._controls.progress)
            is_twin = before and job.repair and not before.record.repair and _same_request(before, run)
            self._stock = before.record if before and is_twin else None
            self._controls.progress("drawing", 1, 1)
            self._show(run, "repairs" if is_twin else "")

    def _check(self) -> None:
        with self._controls.busy("compiling the result and running it beside TensorFlow"):
            assert self._run is not None
            selection = (self.step.index, self.op.index if self.op else NO_OP)
            self._show(self._run.checked(progress=self._controls.progress), "findings", selection)

    def _part(self, name: str) -> object:
        parts = self._parts
        if name.startswith("stock/"):
            assert self._run is not None
            self._stock = self._stock or self._run.without_repairs() or self._run.record
            parts = Parts(self._stock)
        return parts.outcome() if name.endswith("overview") else parts.snapshot(int(name.rpartition("/")[2]))

    def _answer(self, _: object, request: dict[str, str], buffers: object) -> None:
        try:
            self._viewer.send({"id": request["id"]}, [packed(self._part(request["part"]))])
        except Exception as error:
            # Without an answer the browser would wait for ever.
            self._viewer.send({"id": request["id"], "problem": f"This cannot be shown: {error}"})


def _same_request(one: Run, other: Run) -> bool:
    fields = ("source", "target", "inputs", "pipeline")
    return all(getattr(one.record, name) == getattr(other.record, name) for name in fields)
