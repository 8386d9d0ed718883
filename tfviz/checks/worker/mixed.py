"""Runs in the worker: walks a module of `tf` and StableHLO ops, and has XLA run each stretch of StableHLO."""

from itertools import takewhile
from pathlib import Path

import tensorflow as tf

from tfviz.checks.worker.interpreter import Interpreter, Scope, Tensors, arrays
from tfviz.ir import Op, Value
from tfviz.ir.dialects.stablehlo import DIALECTS
from tfviz.ir.editing.isolation import isolate, results_of_isolated
from tfviz.ir.model import outside_values
from tfviz.targets.runners import xla_runtime
from tfviz.targets.runners.model import Invocation, Outcomes, as_replies, one_by_one


def evaluate_each(invocations: list[Invocation], blob_folder: Path | None) -> Outcomes:
    return as_replies(one_by_one(_MixedInterpreter.run_calls, invocations, blob_folder))


class _MixedInterpreter(Interpreter):
    def __init__(self, text: str, blob_folder: Path | None) -> None:
        super().__init__(text, blob_folder)
        self._ahead: dict[Value, tf.Tensor | None] = {}
        """The results of the stretch that XLA has run. A value that only the stretch uses is None."""

    def evaluate(self, op: Op, operands: Tensors, scope: Scope) -> Tensors:
        if op.dialect not in DIALECTS:
            return super().evaluate(op, operands, scope)
        if op.results and op.results[0] not in self._ahead:
            self._run_stretch(op, scope)
        return [self._ahead.pop(value) for value in op.results]

    def _run_stretch(self, first: Op, scope: Scope) -> None:
        following = (op for op in first.block.ops if op.index >= first.index and not op.is_constant)
        ops = list(takewhile(lambda op: op.dialect in DIALECTS and not op.is_structure, following))
        inputs = arrays([scope[value] for value in outside_values(ops) if not value.is_constant])
        [results] = xla_runtime.execute(Invocation(isolate(ops), [inputs]), self._blob_folder)
        self._ahead |= {value: None for op in ops for value in op.results}
        self._ahead |= dict(zip(results_of_isolated(ops), map(tf.constant, results), strict=True))
