"""Runs in the worker: walks a tf-dialect module and its control flow, with no pass applied to it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfviz.checks.inputs.trials import MOST_ROUNDS
from tfviz.checks.worker.draws import Draws
from tfviz.engine import purity
from tfviz.ir import Block, Op, Region, Value, parse
from tfviz.ir.analysis.flow import BRANCHES, CALLS, LOOPS, WRAPPERS, bodies_of
from tfviz.ir.attributes import dense_array
from tfviz.ir.constants import blobs
from tfviz.sources.preparing.variables import written
from tfviz.targets.runners import kernels
from tfviz.targets.runners.model import Arrays, Invocation, NotRun, Outcomes, as_replies, entry_of, one_by_one

Tensors = list[tf.Tensor]
Scope = dict[Value, tf.Tensor]

# Their kernels would print, or write files.
_PASSING_ON = ("tensor.cast", "tf.Print", "tf.DebugIdentity", "tf.DebugIdentityV2", "tf.DebugIdentityV3")
_SHORT_LITERAL = 200


def evaluate_each(invocations: list[Invocation], blob_folder: Path | None) -> Outcomes:
    return as_replies(one_by_one(Interpreter.run_calls, invocations, blob_folder))


class Interpreter:
    def __init__(self, text: str, blob_folder: Path | None, most_rounds: int = MOST_ROUNDS) -> None:
        self.module = parse(text)
        self.rounds = 0
        """How many rounds the longest loop has run so far."""
        self._blob_folder = blob_folder
        self._most_rounds = most_rounds
        self._constants: dict[Op, tf.Tensor] = {}
        self._draws = Draws()

    @classmethod
    def run_calls(cls, invocation: Invocation, blob_folder: Path | None) -> list[Arrays]:
        return [cls(invocation.text, blob_folder).run(inputs) for inputs in invocation.calls]

    def run(self, inputs: Arrays) -> Arrays:
        """Returns the results, then each written variable's new value. Variables are given by value."""
        entry = entry_of(self.module)
        if len(inputs) != len(entry.arguments):
            raise NotRun(f"The module takes {len(entry.arguments)} arguments, not {len(inputs)}.")
        given = [
            tf.Variable(array)
            if argument.holds("resource")
            else tf.constant(array, argument.tensor and argument.tensor.dtype)
            for array, argument in zip(inputs, entry.arguments, strict=True)
        ]
        results = self._region(entry.regions[0], [getattr(tensor, "handle", tensor) for tensor in given], {})
        if any(result.dtype in (tf.string, tf.variant, tf.resource) for result in results):
            raise NotRun("The module returns strings or handles, which cannot be compared.")
        return arrays([*results, *(given[at] for at in written(entry))])

    def evaluate(self, op: Op, operands: Tensors, scope: Scope) -> Tensors:
        """Returns the results of `op`, which is any op but a constant."""
        if op.name in WRAPPERS:
            return self._region(op.regions[0], [], scope)
        if op.name in _PASSING_ON:
            return operands[:1]
        if op.name not in (*CALLS, *BRANCHES, *LOOPS):
            is_idle = not any(result.outer.users for result in op.results)
            if is_idle and not purity.is_harmless(op.name[3:]):
                return []
            return (
                self._draws.evaluate(op, operands) if self._draws.involve(op) else self.compute(op, operands)
            )
        if not (bodies := bodies_of(op)):
            raise NotRun(f"The module calls @{op.callees[0]} but does not define it.")
        scope = scope if op.regions else {}
        if op.name in LOOPS:
            return self._loop(op, bodies, operands, scope)
        if op.name in CALLS:
            return self._region(bodies[0], operands, scope)
        side = int(not _is_true(operands[0])) if op.name.startswith("tf.If") else int(operands[0])
        side = side if 0 <= side < len(bodies) else len(bodies) - 1
        self.enter(op, side)
        return self._region(bodies[side], operands[1:], scope)

    def compute(self, op: Op, operands: Tensors) -> Tensors:
        """Returns the results of `op`, which is neither a constant nor control flow."""
        return kernels.run(op, operands)

    def enter(self, op: Op, side: int) -> None:
        """Is called for each branch that is taken, and for each round of a loop. Subclasses record it."""

    def constant(self, op: Op) -> tf.Tensor:
        type = op.results[0].tensor
        if len(op.literal) < _SHORT_LITERAL and (tensor := _small_constant(op.literal)) is not None:
            return tensor
        if (array := blobs.load(op, self._blob_folder)) is not None:
            return tf.constant(array)
        if type is not None and type.dtype == "string":
            # Strings only reach messages, such as an assert's; a string result is refused.
            return tf.fill(type.sizes, "")
        raise NotRun(f"The constant at {op.origin or f'line {op.line}'} has no readable value.")

    def _region(self, region: Region, arguments: Tensors, scope: Scope) -> Tensors:
        block = region.blocks[0]
        scope.update(zip(block.arguments, arguments, strict=False))
        for op in block.ops:
            if op.is_constant or (
                op.yielded and op.regions[0].blocks[0].ops[0].is_wrapped and op.results[0].is_constant
            ):
                continue
            # Control tokens have no value: the order of the text already respects them.
            operands = [self._value(x, scope) for x in op.operands if x in scope or x.is_constant]
            results = operands if op.is_structure else self.evaluate(op, operands, scope)
            scope.update(zip(op.results, results, strict=False))
            for value in _expiring(block).get(op, ()):
                scope.pop(value, None)
            if op.is_structure:
                return results
        raise NotRun("The module has branches between blocks, which TensorFlow's kernels cannot follow.")

    def _value(self, value: Value, scope: Scope) -> tf.Tensor:
        """Returns the tensor of `value`. A weight is read for each use, and not kept."""
        op = value.inner.producer
        if value in scope or op is None:
            return scope[value]
        if blobs.is_blob(op):
            return self.constant(op)
        if op not in self._constants:
            self._constants[op] = self.constant(op)
        return self._constants[op]

    def _loop(self, op: Op, bodies: Sequence[Region], state: Tensors, scope: Scope) -> Tensors:
        for done in range(self._most_rounds):
            if not _is_true(self._region(bodies[0], state, scope)[0]):
                self.rounds = max(self.rounds, done)
                return state
            self.enter(op, 1)
            state = self._region(bodies[1], state, scope)
        raise NotRun(f"A loop had not ended after {self._most_rounds:,} iterations on these inputs.")


@lru_cache(maxsize=4096)
def _small_constant(literal: str) -> tf.Tensor | None:
    """Return the tensor of a shape, an axis or the like, of which a model repeats thousands."""
    values = dense_array(literal)
    return tf.constant(values) if values is not None and values.size < _SHORT_LITERAL else None


def arrays(tensors: Tensors) -> Arrays:
    return [np.asarray(tensor.numpy()) for tensor in tensors]


@lru_cache(maxsize=4096)
def _expiring(block: Block) -> dict[Op, list[Value]]:
    """Returns, for each op, the results in its block that nothing after it uses."""
    starts, expiring = [op.index for op in block.ops], defaultdict(list)
    for op in block.ops:
        for value in op.results:
            last = max((user.index for user in value.users), default=op.index)
            expiring[block.ops[bisect_right(starts, last) - 1]].append(value)
    return expiring


def _is_true(condition: tf.Tensor) -> bool:
    return bool(condition.numpy()) if condition.shape.rank == 0 else condition.shape.num_elements() > 0
