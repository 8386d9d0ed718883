"""The explorer in a notebook: controls, and the viewer that they feed."""

import html
from numbers import Integral
from typing import Any

import ipywidgets as widgets
from IPython.display import display

from tfviz import runner
from tfviz.api.lowering import Lowering
from tfviz.errors import InputError
from tfviz.ir import Op, parse
from tfviz.record.model import Record
from tfviz.runner import Run
from tfviz.sources.inputs import InputSpec
from tfviz.targets.legalizers import SOURCE_DIALECTS
from tfviz.views import summary
from tfviz.views.controls import Controls
from tfviz.views.parts import PairedParts, Parts, packed
from tfviz.views.widget import NO_OP, Viewer

_RUN_AGAIN = "<p><b>The explorer needs a running kernel. Run this cell again to get it back.</b></p>"


class Explorer(widgets.VBox):
    """`lowering` is what it shows. `step` and `op` are its selection, and can be set."""

    def __init__(self, shown: Lowering | None, other: Record | None = None) -> None:
        """`other` is a second lowering to compare with. It stays when the controls make a new one."""
        self.lowering: Any = None
        self._run: Run | None = None
        self._other = other
        self._stock: Record | None = None
        self._controls = Controls(self._lower, self._check)
        self._viewer = Viewer()
        self._viewer.on_msg(self._answer)
        super().__init__([self._controls.widget, self._viewer])
        if shown is not None:
            shown._explorers.add(self)
            self._controls.fill(shown._run)
            self._show(shown._run, "compare" if other else "")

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
        static = (
            {"text/html": f"<p>{html.escape(summary.headline(self._run.record))}</p>"} if self._run else {}
        )
        return super()._repr_mimebundle_(**options) | {"text/plain": repr(self)} | static

    def _ipython_display_(self) -> None:
        """With a summary, for where the widget is gone: on GitHub, or in a notebook that is opened again."""
        display(self._repr_mimebundle_(), raw=True)
        shown = summary.as_html(self._run.record) if self._run else ""
        display(
            {"text/html": f'<div class="tfviz-fallback">{_RUN_AGAIN}{shown}</div>', "text/plain": ""},
            raw=True,
        )

    def _steps(self) -> Any:
        if self.lowering is None:
            raise InputError("The explorer has no lowering yet. Choose a model and press Lower.")
        return self.lowering.steps

    def _show(self, run: Run, tab: str = "") -> None:
        """A run with the same steps keeps the selection, and the `lowering` that the user may hold."""
        is_same = self._run is not None and self._run.record.steps is run.record.steps
        selection = self._viewer.selection if is_same else None
        self._run, self._parts = run, Parts(run.record)
        self._paired: PairedParts | None = None
        if is_same:
            self.lowering._become(run)
        else:
            self.lowering = Lowering(run)
            self.lowering._explorers.add(self)
        self._controls.describe(run)
        step, op = selection or (self._parts.opening, NO_OP)
        step = min(step, len(run.record.steps) - 1)
        first = f"snapshot/{self._parts.owners[step]}"
        title = "Compare" if self._other else "Repairs" if run.record.repair and run.job is not None else ""
        with self._viewer.hold_sync():
            self._viewer.opening = packed(
                {"overview": self._parts.overview(title), first: self._part(first), "tab": tab}
            )
            self._viewer.selection = (step, op)

    def _follow(self, before: Run, run: Run) -> None:
        """After a check or a write, unless the explorer has a later result of its own."""
        if self._run is before and run is not before:
            self._show(run)

    def _lower(self) -> None:
        with self._controls.busy("starting"):
            before, job = self._run, self._controls.job()
            run = runner.run(job, self._controls.progress)
            if run.was_interrupted:
                raise KeyboardInterrupt
            is_twin = before and job.repair and not before.record.repair and _same_request(before, run)
            self._stock = before.record if before and is_twin else None
            self._controls.progress("drawing", 1, 1)
            self._controls.fill(run)
            self._show(run, "compare" if is_twin else "")

    def _cut(self, is_end: bool, node: str) -> None:
        # A GraphDef need not say what shape a node has.
        imported = (
            x.tensor
            for op in self.lowering.steps[0].ops(node)
            if op.dialect in SOURCE_DIALECTS
            for x in op.results
        )
        shape = next((type.shape for type in imported if type), None)
        self._controls.cut(is_end, node if is_end else str(InputSpec(node, shape)))
        self._lower()

    def _check(self) -> None:
        with self._controls.busy("compiling the result and running it beside TensorFlow"):
            assert self._run is not None
            self._show(self._run.checked(progress=self._controls.progress), "findings")

    def _part(self, name: str) -> object:
        if name.startswith("snapshot/") or self._run is None:
            return self._parts.part(name)
        if self._paired is None:
            self._stock = self._other or self._stock or self._run.without_repairs() or self._run.record
            self._paired = PairedParts(self._stock, self._parts)
        return self._paired.part(name)

    def _answer(self, _: object, request: dict[str, str], buffers: object) -> None:
        if "cut" in request:
            self._cut(request["cut"] == "output", request["node"])
            return
        try:
            self._viewer.send({"id": request["id"]}, [packed(self._part(request["part"]))])
        except (Exception, KeyboardInterrupt) as error:
            # Without an answer the browser would wait for ever.
            self._viewer.send(
                {"id": request["id"], "problem": f"This cannot be shown: {str(error) or 'interrupted'}"}
            )


def _same_request(one: Run, other: Run) -> bool:
    return (
        one.job is not None
        and other.job is not None
        and one.job.source is other.job.source
        and all(
            one.record.arguments.get(name) == other.record.arguments.get(name)
            for name in ("input", "output", "signature")
        )
        and all(
            getattr(one.record, key) == getattr(other.record, key)
            for key in ("target", "backend", "pipeline")
        )
    )
