"""The notebook's controls: they describe a job, and show its progress."""

import html
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import ipywidgets as widgets

from tfviz.errors import InputError, TfvizError
from tfviz.runner import Job, Run
from tfviz.sources.huggingface import ARCHITECTURES
from tfviz.sources.inputs import InputSpec
from tfviz.targets import TARGETS, Target, TargetChoice, target_named
from tfviz.views.pass_editor import PassEditor, on_enter

# Shapes hold commas and spaces too, so an input ends only where the next `NAME=` starts.
_BETWEEN_INPUTS = re.compile(r"\s*;(?:\s+|$)|[\s,]+(?=[^\s=,]+\s*=)")
# The name of a node that TFLite fused holds semicolons, and a shape holds none.
_AFTER_SHAPE = re.compile(r"(=[^;=]*);")
_BACKEND = "a backend…"


class Controls:
    def __init__(self, lower: Callable[[], None], check: Callable[[], None]) -> None:
        self._run: Run | None = None
        self._described: tuple[object, ...] = ()
        self._filled = {"model": "", "inputs": "", "outputs": ""}
        self._filled_backend = ""
        self._is_filling = False
        wide, snug = widgets.Layout(flex="1 1 200px", width="auto"), widgets.Layout(width="auto")
        labelled = {"description_width": "initial"}
        self.model = widgets.Combobox(
            description="Model",
            placeholder="A Hub id, an architecture such as bert, or a path",
            options=list(ARCHITECTURES),
            layout=wide,
            style=labelled,
        )
        self.inputs = widgets.Text(
            description="Inputs", placeholder="input_ids=3,5; attention_mask=3,5", layout=wide, style=labelled
        )
        self.outputs = widgets.Text(
            description="Outputs", placeholder="All, or outputs and nodes", layout=wide, style=labelled
        )
        self.target = widgets.Dropdown(
            description="Target", options=[*TARGETS, _BACKEND], layout=snug, style=labelled
        )
        self.backend = widgets.Text(
            description="Backend",
            placeholder="The path of its .toml file",
            layout=widgets.Layout(flex="1 1 200px", width="auto", display="none"),
            style=labelled,
        )
        self._backend_passes = TARGETS[self.target.value].passes
        self.repair = widgets.Checkbox(description="Repair", indent=False, layout=snug)
        self.passes = PassEditor(self._default_passes, self._compare)
        opener = widgets.ToggleButton(description="Passes", tooltip="Edit the passes", layout=snug)
        self._lower = widgets.Button(description="Lower", button_style="primary", layout=snug)
        self._check = widgets.Button(
            description="Check",
            tooltip="Run the result and compare it with TensorFlow",
            layout=snug,
            disabled=True,
        )
        self._bar = widgets.IntProgress(layout={"width": "160px", "flex": "none", "display": "none"})
        self._message = widgets.HTML()
        self._stale = widgets.HTML()

        opener.observe(lambda change: self.passes.set_open(change.new), "value")
        self.model.observe(lambda _: self._forget_inputs(), "value")
        self.target.observe(lambda _: self._follow_target(), "value")
        self.backend.observe(lambda _: self._follow_backend(), "value")
        self.repair.observe(
            lambda _: self._run and self._run.job and not self._is_filling and lower(), "value"
        )
        for field in (self.model, self.inputs, self.outputs, self.backend):
            on_enter(field, lambda: None if self._lower.disabled else lower())
        for control in (self.model, self.inputs, self.outputs, self.target, self.backend):
            control.observe(lambda _: self._compare(), "value")
        self._lower.on_click(lambda _: lower())
        self._check.on_click(lambda _: check())
        fields = [
            self.model,
            self.inputs,
            self.outputs,
            self.target,
            self.backend,
            opener,
            self.repair,
            self._lower,
            self._check,
        ]
        row = widgets.HBox(fields, layout={"flex_flow": "row wrap"})
        self.widget = widgets.VBox(
            [row, self.passes.widget, widgets.HBox([self._bar, self._message, self._stale])]
        )
        self.widget.add_class("tfviz-controls")
        self.passes.show(self._default_passes())

    def fill(self, run: Run) -> None:
        """Make the controls describe `run`."""
        record = run.record
        given = record.arguments.get("input") or [
            str(InputSpec(tensor.name, tensor.shape))
            for tensor in record.inputs
            if tensor.name not in record.variable_arguments
        ]
        self._is_filling = True
        self._filled_backend = (record.backend.file or record.backend.name) if record.backend else ""
        if record.backend:
            self._backend_passes = TARGETS[record.target].passes
            self.backend.value = self._filled_backend
        self.target.value = _BACKEND if record.backend else record.target
        self.repair.value = record.repair
        if run.job:
            ends = ", ".join(record.arguments.get("output", ()))
            self._filled = {"model": record.source, "inputs": "; ".join(given), "outputs": ends}
            self.model.value, self.inputs.value, self.outputs.value = self._filled.values()
            # After a run from these controls, the list still has the passes that were switched off.
            if self._run is None and run.job.passes is not None:
                self.passes.show(record.pipeline)
        self._is_filling = False
        self._described = self._values()
        self.describe(run)

    def describe(self, run: Run) -> None:
        """`run` is what the explorer shows now. The user's edits stay."""
        self._run = run
        self._check.disabled = run.job is None
        self._compare()

    def _values(self) -> tuple[object, ...]:
        typed = (field.value.strip() for field in (self.model, self.inputs, self.outputs, self.backend))
        return *typed, self.target.value, self.passes.passes

    def _compare(self) -> None:
        is_stale = self._run is not None and not self._is_filling and self._values() != self._described
        self._stale.value = (
            '<div class="tfviz-stale">The result below is from before these edits. Press Lower.</div>'
            * is_stale
        )

    def job(self) -> Job:
        name, inputs = self.model.value.strip(), self.inputs.value.strip()
        if not name:
            raise InputError(
                "There is no model to lower. Type a Hub id, an architecture such as bert, or a path."
            )
        last = self._run.job if self._run else None
        # The name of a live object does not lead back to it, so an untouched field keeps what was given.
        job = last if last and name == self._filled["model"] else Job(name, tool=last.tool if last else None)
        if job is not last or inputs != self._filled["inputs"]:
            job = replace(
                job, inputs=[*filter(None, _BETWEEN_INPUTS.split(_AFTER_SHAPE.sub(r"\1; ", inputs)))] or None
            )
        target = self._target(last)
        passes = None if self.passes.passes == self._default_passes() else self.passes.passes
        repair = self.repair.value and ((last and last.repair) or True)
        return replace(job, outputs=self.outputs.value or None, target=target, passes=passes, repair=repair)

    @contextmanager
    def busy(self, what: str) -> Iterator[None]:
        """Locks the controls. An error in the block is shown beside them, as a callback has no cell."""
        locked = (self._lower, self._check, self.repair)
        for widget in locked:
            widget.disabled = True
        self.progress(what, 0, 1)
        self._bar.layout.display = "flex"
        try:
            yield
            self._message.value = ""
        except (Exception, KeyboardInterrupt) as error:
            text = str(error) if isinstance(error, TfvizError) else f"Stopped by {error!r}."
            text = "Interrupted." if isinstance(error, KeyboardInterrupt) else text
            text += " The earlier result is still shown." * (self._run is not None)
            self._is_filling = True
            self.repair.value = self._run.record.repair if self._run else self.repair.value
            self._is_filling = False
            self._message.value = f'<div class="tfviz-error" role="alert">{html.escape(text)}</div>'
        finally:
            self._bar.layout.display = "none"
            for widget in locked:
                widget.disabled = False
            self._check.disabled = not (self._run and self._run.job)

    def cut(self, is_end: bool, node: str) -> None:
        """Let the model end or start at a node."""
        if is_end:
            self.outputs.value = node
        else:
            self.inputs.value = f"{self.inputs.value}; {node}".lstrip("; ")

    def progress(self, what: str, done: int, total: int) -> None:
        self._bar.max, self._bar.value = total, done
        self._message.value = f"{html.escape(what)}…"

    def _target(self, last: Job | None) -> TargetChoice | Target:
        typed = self.backend.value.strip()
        if self.target.value != _BACKEND:
            return str(self.target.value)
        if not typed:
            raise InputError("There is no backend to lower to. Type the path of its .toml file.")
        # No path leads back to a backend from Python, so an untouched field keeps what was given.
        if last and typed == self._filled_backend:
            return last.target
        self._follow_backend()
        return str(typed)

    def _follow_target(self) -> None:
        self.backend.layout.display = "flex" if self.target.value == _BACKEND else "none"
        self.passes.show(self._default_passes())

    def _follow_backend(self) -> None:
        """A path that is half typed is no error yet."""
        with suppress(InputError):
            if (passes := target_named(self.backend.value).passes) != self._backend_passes:
                self._backend_passes = passes
                self._follow_target()

    def _default_passes(self) -> list[str]:
        is_backend = self.target.value == _BACKEND
        return [
            one.spec for one in (self._backend_passes if is_backend else TARGETS[self.target.value].passes)
        ]

    def _forget_inputs(self) -> None:
        """One model's inputs seldom fit another."""
        if self.inputs.value == self._filled["inputs"] and not self._is_filling:
            self.inputs.value = self._filled["inputs"] = self.outputs.value = ""
