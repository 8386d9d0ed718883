"""Runs in the worker: walks a tf-dialect module and its control flow, with no pass applied to it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfviz.ir import Op, Region, Value, blobs, parse
from tfviz.ir.syntax import unquote
from tfviz.targets.runners import kernels
from tfviz.targets.runners.model import Arrays, Invocation, NotRun, as_replies, entry_of, one_by_one

Tensors = list[tf.Tensor]
_Values = dict[Value, tf.Tensor]

_CALLS = ("func.call", "tf.PartitionedCall", "tf.StatefulPartitionedCall", "tf.LegacyCall")
_WRAPPERS = ("tf_executor.graph", "tf_executor.island", "tf_device.cluster", "tf_device.launch")
_MOST_ITERATIONS = 100_000


def evaluate_each(invocations: list[Invocation], blob_folder: Path | None) -> list[list[Arrays] | str]:
    def evaluate(invocation: Invocation, folder: Path | None) -> list[Arrays]:
        return [Interpreter(invocation.text, folder).run(inputs) for inputs in invocation.calls]

    return as_replies(one_by_one(evaluate, invocations, blob_folder))


class Interpreter:
    def __init__(self, text: str, blob_folder: Path | None) -> None:
        self._module = parse(text)
        self._blob_folder = blob_folder

    def run(self, inputs: Arrays) -> Arrays:
        body = entry_of(self._module).regions[0]
        parameters = body.blocks[0].arguments
        if len(inputs) != len(parameters):
            raise NotRun(f"The module takes {len(parameters)} arguments, not {len(inputs)}.")
        arguments = [
            tf.constant(array, parameter.tensor.dtype if parameter.tensor else None)
            for array, parameter in zip(inputs, parameters, strict=True)
        ]
        results = self._region(body, arguments, {})
        if any(result.dtype in (tf.string, tf.variant, tf.resource) for result in results):
            raise NotRun("The module returns strings or handles, which cannot be compared.")
        return [np.asarray(result.numpy()) for result in results]

    def compute(self, op: Op, operands: Tensors) -> Tensors:
        """An op that is neither a constant nor control flow."""
        return kernels.run(op, operands)

    def _region(self, region: Region, arguments: Tensors, scope: _Values) -> Tensors:
        block = region.blocks[0]
        scope.update(zip(block.arguments, arguments, strict=False))
        for op in block.ops:
            # Control tokens have no value: the order of the text already respects them.
            operands = [scope[value] for value in op.operands if value in scope]
            if op.is_structure:
                return operands
            scope.update(zip(op.results, self._op(op, operands, scope), strict=False))
        raise NotRun("The module has branches between blocks, which TensorFlow's kernels cannot follow.")

    def _op(self, op: Op, operands: Tensors, scope: _Values) -> Tensors:
        if op.is_constant:
            return [self.constant(op)]
        if op.name in _WRAPPERS:
            return self._region(op.regions[0], [], scope)
        if op.name in _CALLS:
            return self._region(self._body(op.callees[0]), operands, {})
        if op.name == "tensor.cast":
            return operands
        if op.name in ("tf.If", "tf.IfRegion"):
            branches = op.regions or self._bodies(op, "then_branch", "else_branch")
            return self._region(branches[not _is_true(operands[0])], operands[1:], scope)
        if op.name in ("tf.Case", "tf.CaseRegion"):
            branches = op.regions or [self._body(symbol) for symbol in op.callees]
            index = int(operands[0])
            return self._region(branches[index if 0 <= index < len(branches) else -1], operands[1:], scope)
        if op.name in ("tf.While", "tf.WhileRegion"):
            return self._loop(op.regions or self._bodies(op, "cond", "body"), operands, scope)
        return self.compute(op, operands)

    def _loop(self, regions: Sequence[Region], state: Tensors, scope: _Values) -> Tensors:
        condition, body = regions
        for _ in range(_MOST_ITERATIONS):
            if not _is_true(self._region(condition, state, scope)[0]):
                return state
            state = self._region(body, state, scope)
        raise NotRun(f"A loop had not ended after {_MOST_ITERATIONS:,} iterations on these inputs.")

    def _bodies(self, op: Op, *attributes: str) -> list[Region]:
        return [self._body(unquote(op.attributes[name].removeprefix("@"))) for name in attributes]

    def _body(self, symbol: str) -> Region:
        function = self._module.functions.get(symbol)
        if function is None or not function.regions:
            raise NotRun(f"The module calls @{symbol} but does not define it.")
        return function.regions[0]

    def constant(self, op: Op) -> tf.Tensor:
        type = op.results[0].tensor
        if (array := blobs.load(op, self._blob_folder)) is not None:
            return tf.constant(array)
        if type is not None and type.dtype == "string":
            # Strings only reach messages, such as an assert's; a string result is refused.
            return tf.fill(type.sizes, "")
        raise NotRun(f"The constant at {op.origin or f'line {op.line}'} has no readable value.")


def _is_true(condition: tf.Tensor) -> bool:
    return bool(condition.numpy()) if condition.shape.rank == 0 else condition.shape.num_elements() > 0
