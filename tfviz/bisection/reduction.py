"""Shrinks a module to the few ops whose values a pass changes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from tfviz.bisection.runners import runner_for
from tfviz.checks import compare_all, seeded_inputs
from tfviz.engine.compiler import Compiler
from tfviz.errors import InputError, PassFailure
from tfviz.ir import Op, parse
from tfviz.ir.constants import blobs
from tfviz.ir.editing.isolation import is_separable, isolate
from tfviz.ir.tracking.identity import stamped, unstamped
from tfviz.pipelines import Pass
from tfviz.probing.grouping import form_key
from tfviz.probing.privacy import without_private_values
from tfviz.probing.reduction import reduce_module
from tfviz.probing.reproducer import reproducer
from tfviz.record.lineage import mapping_between
from tfviz.record.model import Record
from tfviz.record.variable_values import VariableValues
from tfviz.targets import TARGETS
from tfviz.targets.runners.model import NotRun, Undefined

# Each try runs the user's program and two modules, which takes about a second.
_MOST_TRIES = 80
_MOST_OPS_TRIED_ALONE = 24
_SCALES = (1, 8)
"""What seeded floats are multiplied by. A wrong bound of a clamp shows only on large ones."""


@dataclass(frozen=True)
class ValueFault:
    """Passes that change the values of a module, and the smallest module that is known to show it."""

    record: Record
    passes: Sequence[Pass]
    folder: Path
    tolerance: float | None
    module: str = ""
    scale: int = 1
    _problems: dict[str, str] = field(default_factory=dict)

    @cached_property
    def ops(self) -> list[Op]:
        """The module's ops, the changed ones first, without constants unless there is nothing else."""
        touched = [op.index for op in self.touched_ops(self.module)]
        ops = [op for op in parse(self.module).ops if not op.is_structure]
        ops.sort(key=lambda op: op.index not in touched)
        return [op for op in ops if not op.is_constant] or ops

    @property
    def origins(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(op.node for op in self.ops if op.node))

    def reduced(self, modules: Iterable[str]) -> "ValueFault | None":
        """Returns the fault on a small part of the first of `modules` that shows it on drawn inputs."""
        texts = list(dict.fromkeys(modules))
        found = (replace(self, scale=scale, _problems={})._reduced(texts) for scale in _SCALES)
        return next(filter(None, found), None)

    def _reduced(self, texts: list[str]) -> "ValueFault | None":
        for text in texts:
            touched = self.touched_ops(text)
            forms = {form_key(op): op for op in reversed(touched) if is_separable(op)}
            alone = (isolate([op]) for op in list(reversed(forms.values()))[:_MOST_OPS_TRIED_ALONE])
            small = next(filter(self._problem, alone), None)
            small = small or reduce_module(parse(text), next(iter(touched), None), self._shows)
            if small:
                return replace(self, module=small)
        return None

    def reproducer(self) -> str:
        """Returns the file for a bug report, without the model's own values where the fault allows."""
        values = VariableValues(self.record)
        module = without_private_values(
            self.module,
            lambda literal: values.has_any and values.may_be_private(literal),
            lambda text: bool(self._problem(text)),
            is_of_values=True,
        )
        # A fault that needs a whole large weight gets no reproducer, which would give that weight away.
        if blobs.listed(module.text):
            return ""
        name = self.passes[-1].name or "Reading the module"
        inputs = f" on inputs of about {self.scale} in size" if self.scale > 1 else ""
        fault = f"{name} changes the values{inputs}: {self._problem(module.text)}"
        # tfviz can check a module as a source only where the target takes it as it is.
        is_legal = not any(map(TARGETS[self.record.target].why_illegal, parse(self.module).ops))
        flags = "--check" if is_legal and self.scale == 1 else None
        return reproducer(module, self.passes, self.record.target, fault, flags)

    def touched_ops(self, text: str) -> list[Op]:
        """Returns the functions' own ops that the passes change, or whose constants they change."""
        result = Compiler(self.folder).attempt(stamped(text), self.passes)
        if isinstance(result, PassFailure):
            return []
        module = parse(text)
        change = mapping_between(module, parse(unstamped(result)[0])).diff
        # A program's own spelling can make any op look changed, so those that are gone come first.
        ops = (op for op in (*change.removed, *(old for old, _ in change.changed)) if not op.is_structure)
        touched = [op for op in ops if op.parent is op.function]
        users = (user for op in touched if op.is_constant for user in op.results[0].users)
        return [
            op
            for op in dict.fromkeys((*touched, *users))
            if op.parent is op.function and not (op.is_constant or op.is_structure)
        ]

    def _shows(self, text: str) -> bool:
        return (text in self._problems or len(self._problems) < _MOST_TRIES) and bool(self._problem(text))

    def _problem(self, text: str) -> str:
        """Returns how the passes change the module's outputs on seeded inputs, or ""."""
        if text not in self._problems:
            self._problems[text] = self._compared(text)
        return self._problems[text]

    def _compared(self, text: str) -> str:
        try:
            drawn = seeded_inputs(text, 0)
            inputs = [np.asarray(x * self.scale) if x.dtype.kind == "f" else x for x in drawn]
            expected = runner_for(text).run(text, inputs, self.folder)
            result = Compiler(self.folder).run(text, self.passes)
        except (NotRun, PassFailure, InputError):
            return ""
        try:
            actual = runner_for(result).run(result, inputs, self.folder, expected)
        except NotRun as error:
            return f"its result is undefined: {error}" if isinstance(error, Undefined) else ""
        outputs = compare_all(actual, expected, self.tolerance)
        return next((f"{output.name} {output.problem}" for output in outputs if not output.matches), "")
