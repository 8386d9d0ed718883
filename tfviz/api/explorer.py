"""The explorer in a notebook: controls, and the viewer that they feed."""

import html
from collections.abc import Callable
from numbers import Integral
from pathlib import Path
from typing import Any

import ipywidgets as widgets
from IPython.display import display, update_display

from tfviz import files, runner
from tfviz.errors import InputError
from tfviz.ir import Op, parse
from tfviz.record.check import Check
from tfviz.record.model import Record
from tfviz.runner import Run
from tfviz.sources.inputs import InputSpec
from tfviz.targets.legalizers import SOURCE_DIALECTS
from tfviz.views import commands, fallback, report, summary
from tfviz.views.controls import Controls
from tfviz.views.file_controls import FileKind
from tfviz.views.parts import PairedParts, Parts, packed
from tfviz.views.widget import NO_OP, Viewer


class Explorer(widgets.VBox):
    """The explorer as a notebook widget, with controls that lower, check and write a model.

    Attributes:
        lowering: The `Lowering` that is shown. The controls replace it with each new run.
        step: The selected step. It follows the user's clicks, and can be set.
        op: The selected op, or None. It can be set too.

    Example:
        explorer = tfviz.explore("bert")
        explorer.step = "tosa-legalize-tf"
    """

    def __init__(self, as_lowering: Callable[[Run], Any], shown: Any, other: Record | None = None) -> None:
        """Shows the lowering `shown`, or just the controls if that is None.

        `as_lowering` makes the `Lowering` of each new run. `other` is a second lowering to compare with.
        """
        self._as_lowering = as_lowering
        self.lowering: Any = None
        self._run: Run | None = None
        self._other = other
        self._stock: Record | None = None
        self._parts: Parts
        self._module_file = ""
        """Where the controls last wrote this lowering's module."""
        self._is_displayed = False
        self._controls = Controls(self._lower, self._check, self._write)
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
        """Displays the widget, and a summary for where it is gone: on GitHub, or after reopening."""
        # This output cannot be updated without drawing the widget anew, so it holds no verdict.
        display(super()._repr_mimebundle_() | {"text/plain": "<The tfviz explorer>"}, raw=True)
        self._is_displayed = True
        display(self._summary(), raw=True, display_id=self.model_id, metadata={"tfviz": self.model_id})

    def _summary(self) -> dict[str, str]:
        """Returns the output that a saved notebook keeps: the latest result, and the call that gives it."""
        if self._run is None:
            return {"text/html": fallback.as_html(), "text/plain": fallback.RUN_AGAIN}
        python = self._python()
        return {
            "text/html": fallback.as_html(self._run.record, python),
            "text/plain": f"{self!r}\n\n{python}",
        }

    def _update_summary(self) -> None:
        if self._is_displayed:
            data, metadata = self._summary(), {"tfviz": self.model_id}
            update_display(data, raw=True, display_id=self.model_id, metadata=metadata)
            # A page that was reloaded has forgotten its display ids, so the widget finds the output itself.
            self._viewer.send({"summary": {"data": data, "metadata": metadata}})

    def _python(self) -> str:
        assert self._run is not None
        source = self._run.job.source if self._run.job else None
        return commands.as_python(self._run.record, source, self._module_file)

    def _steps(self) -> Any:
        if self.lowering is None:
            raise InputError("The explorer has no lowering yet. Choose a model and press Lower.")
        return self.lowering.steps

    def _show(self, run: Run, tab: str = "") -> None:
        """Shows `run`. One with the same steps keeps the selection, and the `lowering` that users hold."""
        is_same = self._run is not None and self._run.record.steps is run.record.steps
        selection = self._viewer.selection if is_same else None
        if is_same and self._run is not None and self._run.record.check != run.record.check:
            # A check that names a step opens on that step.
            selection = selection if all(run.record.check.steps.values()) else None
        if self._run is None or self._run.record != run.record:
            self._parts = Parts(run.record)
        self._run = run
        self._paired: PairedParts | None = None
        if is_same:
            self.lowering._become(run)
        else:
            self.lowering, self._module_file = self._as_lowering(run), ""
            self.lowering._explorers.add(self)
        self._controls.describe(run)
        step, op = selection or (self._parts.opening, NO_OP)
        step = min(step, len(run.record.steps) - 1)
        first = f"snapshot/{self._parts.owners[step]}"
        title = "Compare" if self._other else "Repairs" if run.record.repair and run.job is not None else ""
        copied = {"python": self._python(), "command": commands.as_command(run.record, self._module_file)}
        parts = {"overview": self._parts.overview(title) | copied, first: self._part(first)}
        with self._viewer.hold_sync():
            self._viewer.opening = packed(parts | {"tab": tab, "canLower": run.job is not None})
            self._viewer.selection = (step, op)
        self._update_summary()

    def _follow(self, before: Run, run: Run) -> None:
        """Shows the result of a check or a write, unless the explorer has a later one of its own."""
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
        # Of several ops with one name, the last gives the node's value. A GraphDef need not say its shape.
        ops = sorted(self.lowering.steps[0].ops(node), key=lambda op: (op.origin != node, -op.index))
        imported = (x.tensor for op in ops if op.dialect in SOURCE_DIALECTS for x in op.results)
        own = (tensor.shape for tensor in self.lowering.inputs if tensor.name == node)
        shape = next(own, next((type.shape for type in imported if type), None))
        self._controls.cut(is_end, node if is_end else str(InputSpec(node, shape)))
        self._lower()

    def _check(self) -> None:
        with self._controls.busy("compiling the result and running it beside TensorFlow"):
            assert self._run is not None
            self._show(self._run.checked(progress=self._controls.progress), "findings")

    def _write(self, kind: FileKind, path: Path) -> str:
        """Writes a file for the controls, and returns what its user must know of it."""
        assert self._run is not None
        if kind == "module":
            return self._write_module(path)
        if kind == "lowering":
            self.lowering.save(path)
        elif self._other is None:
            self.lowering.to_html(path)
        else:
            text = report.to_html(self._run.record, self._other, is_stock=False)
            files.write_text(path, text, self._run.sources)
        return ""

    def _write_module(self, path: Path) -> str:
        notice: str = self.lowering._write(path, self._controls.progress)
        assert self._run is not None
        self._module_file = str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
        self._show(self._run)
        record = self._run.record
        if record.weights == "missing":
            return f"{notice} For real ones, lower a Hub id or a model that was saved with its weights."
        if notice or record.check.outcome == "match":
            return notice
        if record.check == Check() and self._run.job:
            return "Its values have not been checked. Press Check to compare them with TensorFlow's."
        return f"Its values have not been checked. {record.check.reason}"

    def _part(self, name: str) -> object:
        if name.startswith("snapshot/") or self._run is None:
            return self._parts.part(name)
        if self._paired is None:
            self._stock = self._other or self._stock or self._run.without_repairs() or self._run.record
            self._paired = PairedParts(self._stock, self._parts)
        return self._paired.part(name)

    def _answer(self, _: object, request: dict[str, str], buffers: object) -> None:
        if "cut" in request:
            if not self._controls.status.is_stale_press():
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
    """Whether two runs differ in nothing but their repairs."""
    return (
        one.job is not None
        and other.job is not None
        and one.job.source is other.job.source
        and all(
            one.record.arguments.get(name) == other.record.arguments.get(name)
            for name in ("input", "output", "signature", "then")
        )
        and all(
            getattr(one.record, key) == getattr(other.record, key)
            for key in ("target", "backend", "pipeline")
        )
    )
