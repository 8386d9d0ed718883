"""Computes from the real weights any value that decides a branch or a shape, as stand-ins must not."""

import math
from pathlib import Path

from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.analysis.flow import SHAPE_READERS, flow_of
from tfviz.ir.attributes import dense
from tfviz.ir.constants import blobs
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import TensorType
from tfviz.record.stand_ins import is_stand_in
from tfviz.sources.preparing.standins import MOST_FLOATS_KEPT, MOST_INTEGERS_KEPT


def is_weight_op(op: Op, stand_ins: tuple[float, ...]) -> bool:
    return is_stand_in(op, stand_ins) or blobs.is_blob(op)


def deciding_ops(module: Module, stand_ins: tuple[float, ...]) -> list[Op]:
    """Returns the ops that reduce weights alone to a few numbers, which then become integers or booleans."""
    flow = flow_of(module)
    inputs = [
        x for function in module.functions.values() if not function.is_private for x in function.arguments
    ]
    weights = [op.results[0] for op in module.ops if is_weight_op(op, stand_ins)]

    def computes(op: Op, at: int) -> bool:
        return op.name not in SHAPE_READERS and bool(op.results) and not (op.regions or op.callees)

    varying = set(flow.downstream(inputs, computes)) if weights else set()

    def is_fixed(op: Op, at: int) -> bool:
        return computes(op, at) and varying.isdisjoint(op.results)

    def decides(value: Value) -> bool:
        reached = flow.downstream(
            [value], lambda op, at: computes(op, at) and any(map(_is_small, op.results))
        )
        return not all(result.is_float for result in reached)

    large = flow.downstream(weights, lambda op, at: is_fixed(op, at) and not any(map(_is_small, op.results)))
    found = (op for value in large for op, at in flow.uses(value) if is_fixed(op, at))
    return [op for op in dict.fromkeys(found) if any(_is_small(x) and decides(x) for x in op.results)]


def weights_behind(ops: list[Op], stand_ins: tuple[float, ...]) -> list[Op]:
    operands = (x for op in ops for x in op.operands)
    found = flow_of(ops[0].module).upstream(operands, lambda op, at: True)
    return [x.producer for x in found if x.producer and is_weight_op(x.producer, stand_ins)]


def _is_small(value: Value) -> bool:
    """Whether a value is small enough to keep. A mask may be larger, as it picks a `tf.where`'s branches."""
    most = MOST_INTEGERS_KEPT if value.element == "i1" else MOST_FLOATS_KEPT
    return value.tensor is not None and (not value.tensor.is_static or math.prod(value.sizes) <= most)


def _ops_of_same_node(module: Module, op: Op) -> list[Op]:
    return [other for other in module.ops if other.name == op.name and other.node == op.node]


def fold_deciding_ops(text: str, stand_ins: tuple[float, ...], real_text: str, folder: Path) -> str:
    """Replaces each deciding op of `text` by a constant of its real value. Runs in the worker.

    `real_text` has the same ops as `text`, with the real weights.
    """
    from tfviz.sources.preparing.evaluation import Evaluator

    module, real = parse(text), parse(real_text)
    rewriter, evaluator = Rewriter(module), Evaluator(real, folder)
    for op in deciding_ops(module, stand_ins):
        twin = _ops_of_same_node(real, op)[_ops_of_same_node(module, op).index(op)]
        arrays = [array for array in map(evaluator.value, twin.results) if array is not None]
        if len(arrays) == len(op.results):
            point = rewriter.before(op)
            constants = (point.constant(dense(array), TensorType.of(array)) for array in arrays)
            rewriter.replace(
                op, [point.cast(constant, x.type) for constant, x in zip(constants, op.results, strict=True)]
            )
    return rewriter.text()
