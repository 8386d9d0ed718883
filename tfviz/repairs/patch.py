"""One repair's pending changes to a module."""

import numpy as np

from tfviz.engine.compiler import Compiler
from tfviz.ir import Module, Op, Value
from tfviz.ir.constants import blobs
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.pipelines import parse_passes
from tfviz.repairs.builder import Builder
from tfviz.repairs.route import ConverterRoute
from tfviz.targets import Target


class Patch:
    """One repair's pending changes to a module.

    Edit through `rewriter` or `before(op)`, or give a whole new text to `rewrite_as`.
    """

    def __init__(
        self,
        module: Module,
        target: Target,
        compiler: Compiler,
        unrepaired: Module,
        route: ConverterRoute | None = None,
    ) -> None:
        self.module = module
        self.route = route
        self.unrepaired = unrepaired
        """The module as it was before any repair of this stage."""
        self.target = target
        self.rewriter = Rewriter(module)
        self.notes: list[str] = []
        """Changes in behaviour, for the user."""
        self.declined: list[tuple[str, str, str]] = []
        """For each op that was left alone: its name, the reason, and `Declined.operand`."""
        self._compiler = compiler
        self._text: str | None = None

    def before(self, op: Op) -> Builder:
        """Returns a builder whose ops go in front of `op` and take its location."""
        return Builder(self.rewriter.before(op), op, self.target, self.notes, self.constant)

    def on(self, module: Module) -> "Patch":
        """Returns a new, empty patch of `module`, to try edits on or to continue from an earlier result."""
        return Patch(module, self.target, self._compiler, self.unrepaired, self.route)

    def decline(self, op: Op, reason: str) -> None:
        """Tell the user why `op` stays as it is."""
        self.declined.append((op.name, reason, ""))

    def run(self, text: str, passes: str = "") -> str:
        """Returns `text` after TensorFlow's `passes`. Invalid IR or a failed pass raises `PassFailure`."""
        return self._compiler.run(text, parse_passes(passes) if passes else ())

    def rewrite_as(self, text: str) -> None:
        """Make `text` the result, in place of the rewriter's."""
        self._text = text

    def text(self) -> str:
        return self.rewriter.text() if self._text is None else self._text

    def constant(self, x: Value) -> np.ndarray | None:
        """Returns the elements of a constant, or None. It also loads a table of indices from its blob."""
        is_table = x.is_constant and x.tensor is not None and x.tensor.element in ("i1", "i32", "i64")
        return (
            blobs.load(x.inner.producer, self._compiler.blobs)
            if is_table and x.inner.producer
            else x.constant
        )
