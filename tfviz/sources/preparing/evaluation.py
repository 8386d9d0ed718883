"""Evaluates single values of an imported module with TensorFlow's kernels. Runs in the worker."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfviz.ir import Module, Op, Value
from tfviz.ir.analysis.flow import flow_of
from tfviz.ir.constants import blobs
from tfviz.ir.types import DTYPE_OF_ELEMENT
from tfviz.targets.runners import kernels
from tfviz.targets.runners.model import NotRun


class Evaluator:
    """Evaluates values on demand. It runs only pure ops, and reads no constant that `is_unknown` picks."""

    def __init__(
        self,
        module: Module,
        folder: Path | None = None,
        given: Mapping[Value, np.ndarray] | None = None,
        is_unknown: Callable[[Op], bool] = lambda op: False,
    ) -> None:
        self._flow, self._folder, self._is_unknown = flow_of(module), folder, is_unknown
        self._known: dict[Value, np.ndarray | None] = dict(given or {})

    def value(self, wanted: Value) -> np.ndarray | None:
        """Returns the array for `wanted`, or None if it depends on a missing input, a branch or a loop."""
        source, *others = self._flow.sources(wanted) or [wanted]
        op = source.producer
        if others or (op is None and source not in self._known):
            return None
        if op is not None and source not in self._known:
            self._known.update(dict.fromkeys(op.results))
            with suppress(NotRun, RecursionError):
                self._known.update(zip(op.results, self._results(op), strict=False))
        return self._known[source]

    def _results(self, op: Op) -> list[np.ndarray | None]:
        if op.is_constant:
            return [None if self._is_unknown(op) else blobs.load(op, self._folder)]
        if op.name == "tf.Shape" and op.operands[0].sizes:
            return [np.array(op.operands[0].sizes, DTYPE_OF_ELEMENT[op.results[0].element])]
        if not kernels.is_pure(op):
            return []
        operands = []
        for x in op.operands:
            if (array := self.value(x)) is None:
                return []
            operands.append(tf.constant(array))
        return [np.asarray(result.numpy()) for result in kernels.run(op, operands)] if operands else []
