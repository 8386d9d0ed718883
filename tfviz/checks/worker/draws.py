"""Runs in the worker: evaluates dropout that keeps everything, whose random numbers decide nothing.

A uniform draw is followed at its lowest and at its highest value, through ops that keep that order. If both
give the same mask, so does every draw.
"""

import ml_dtypes
import numpy as np
import tensorflow as tf

from tfviz.checks.comparing.taps import watched
from tfviz.ir import Op
from tfviz.ir.analysis.flow import Use, flow_of
from tfviz.ir.types import DTYPE_OF_ELEMENT
from tfviz.repairs.definition import tf_ops
from tfviz.targets.runners import kernels
from tfviz.targets.runners.model import NotRun

_UNIFORM = "tf.RandomUniform"
_MONOTONIC = tf_ops("Add AddV2 Sub Mul")
_MASKING = tf_ops("Floor Greater GreaterEqual Less LessEqual")
_RANDOM = f"The model draws random numbers with {_UNIFORM}, so no two runs of it agree."


class Draws:
    """The uniform draws of one run. The run itself goes on with the lowest value of each."""

    def __init__(self) -> None:
        self._highest: dict[Op, tuple[int, tf.Tensor]] = {}
        """For each op that is about to take a random operand, its position and its highest value."""

    def involve(self, op: Op) -> bool:
        """Return whether `op` is a uniform draw, or lies between one and its mask."""
        return op.name == _UNIFORM or op in self._highest

    def evaluate(self, op: Op, operands: list[tf.Tensor]) -> list[tf.Tensor]:
        """Return the results of `op` for the lowest draw. Raises `NotRun` where the draw matters."""
        if op.name == _UNIFORM:
            dtype = np.dtype(DTYPE_OF_ELEMENT[op.results[0].element])
            ends = (0, 1 - ml_dtypes.finfo(dtype).eps)
            lowest, highest = (tf.constant(np.full(operands[0].numpy(), end, dtype)) for end in ends)
        else:
            position, drawn = self._highest.pop(op)
            [lowest] = kernels.run(op, operands)
            [highest] = kernels.run(op, [*operands[:position], drawn, *operands[position + 1 :]])
        if op.name not in _MASKING:
            user, position = self._only_use(op)
            self._highest[user] = position, highest
        elif not np.array_equal(lowest.numpy(), highest.numpy()):
            raise NotRun(_RANDOM)
        return [lowest]

    def _only_use(self, op: Op) -> Use:
        uses = list(flow_of(op.module).uses(op.results[0]))
        is_on_the_way = len(uses) == 1 and uses[0][0].name in (*_MONOTONIC, *_MASKING)
        # A watched value is compared with that of the lowered module, which makes draws of its own.
        if not is_on_the_way or uses[0][0] in self._highest or op.results[0] in watched(op.module):
            raise NotRun(_RANDOM)
        return uses[0]
