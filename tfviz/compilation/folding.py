"""Computes the ops that depend on weights alone. The passes would, had they seen the weights."""

import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tfviz import engine, limits
from tfviz.ir import Op, Value, parse
from tfviz.ir.attributes import dense
from tfviz.ir.constants import blobs
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import TensorType
from tfviz.sources.preparing.standins import LEAST_BLOB_BYTES
from tfviz.targets.runners.model import NotRun

_Compute = Callable[[Op, list[np.ndarray]], list[np.ndarray]]

_SAME_BYTES = {"reshape", "identity", "Reshape", "Identity", "StopGradient", "ExpandDims", "Squeeze"}
_REORDERING = {"transpose", "reverse"}
# As in TensorFlow's own folding, a broadcast is cheaper to run than to store.
_MOST_GROWTH = 2


def fold_tensorflow(text: str, folder: Path) -> str:
    """Folds each `tf` op on weights alone, by running its kernel."""
    if not any(user.dialect == "tf" and all(x.is_constant for x in user.operands) for user in _users(text)):
        return text
    function = "tfviz.compilation.folding:by_kernels"
    return engine.call(function, text, folder, returns=str, timeout=limits.IMPORT_SECONDS)


def by_kernels(text: str, folder: Path) -> str:
    """Runs in the worker."""
    import tensorflow as tf

    from tfviz.targets.runners import kernels

    def compute(op: Op, operands: list[np.ndarray]) -> list[np.ndarray]:
        return [np.asarray(x.numpy()) for x in kernels.run(op, list(map(tf.constant, operands)))]

    return _folded(text, folder, kernels.is_pure, compute)


def may_settle_more(text: str) -> bool:
    """Whether a folded value could decide a branch or a size, once the passes see it."""
    module = parse(text)
    return module.has_unknown_sizes or any(
        op.dialect == "tf" and (op.regions or op.callees) for op in module.ops
    )


def fold_layout(text: str, folder: Path) -> str:
    """Folds the reshapes, transposes and reversals with which a legalizer lays out a kernel."""
    return _folded(
        text, folder, lambda op: op.dialect != "tf" and _verb(op) in _SAME_BYTES | _REORDERING, _laid_out
    )


def _users(text: str) -> list[Op]:
    return [user for op in parse(text).ops if blobs.is_blob(op) for user in op.results[0].users]


def _is_weight(op: Op) -> bool:
    """Whether the op is a weight. Small ones count, as TOSA passes fold only the transpose of a splat."""
    return blobs.is_blob(op) or (
        op.is_constant and op.dialect != "tf" and any(x.is_float for x in op.results)
    )


def _verb(op: Op) -> str:
    return op.name.partition(".")[2]


def _laid_out(op: Op, operands: list[np.ndarray]) -> list[np.ndarray]:
    x, *given = operands
    named = (
        op.attribute(name) for name in ("dims", "permutation", "dimensions", "axis") if name in op.attributes
    )
    axes = tuple(np.ravel(given[0] if given else next(named)).tolist())
    return [x.transpose(axes) if _verb(op) == "transpose" else np.flip(x, axes)]


def _folded(text: str, folder: Path, can_fold: Callable[[Op], bool], compute: _Compute) -> str:
    module = parse(text)
    rewriter = Rewriter(module)
    # Each constant's op name and value, and which of them come from a weight.
    known = {op.results[0]: (op.name, op.literal) for op in module.ops if op.is_constant and op.results}
    weights = {op.results[0] for op in module.ops if _is_weight(op)}
    folded: list[Op] = []
    for op in module.ops:
        operands = op.operands
        if not (weights.intersection(operands) and known.keys() >= set(operands) and can_fold(op)):
            continue
        if literals := _results(op, [known[x][1] for x in operands], folder, compute):
            name = next(known[x][0] for x in operands if x in weights)
            known.update((x, (name, literal)) for x, literal in zip(op.results, literals, strict=True))
            weights.update(op.results)
            folded.append(op)
    gone = set(folded)

    def is_needed(value: Value) -> bool:
        return not gone.issuperset(value.users)

    for op in folded:
        if any(map(is_needed, op.results)):
            point = rewriter.before(op)
            rewriter.replace(op, [point.constant(known[x][1], x.type, known[x][0]) for x in op.results])
        else:
            rewriter.erase(op)
    for x in {x for op in folded for x in op.operands if x.is_constant}:
        if x.producer and x in known and not is_needed(x):
            rewriter.erase(x.producer)
    return rewriter.text()


def _results(op: Op, literals: list[str], folder: Path, compute: _Compute) -> list[str]:
    """Returns the op's results as constants, or nothing if the op is better left as it is."""
    types = [x.tensor for x in op.results if x.tensor and x.tensor.is_static and x.tensor.dtype]
    given = sum(x.tensor.element_count for x in op.operands if x.tensor and x.tensor.is_static)
    if len(types) < len(op.results) or sum(type.element_count for type in types) > _MOST_GROWTH * given:
        return []
    if (
        _verb(op) in _SAME_BYTES
        and blobs.listed(literals[0])
        and math.prod(op.operands[0].sizes) == types[0].element_count
    ):
        return [blobs.retyped(literals[0], types[0])]
    operands = [blobs.values_of(literal, folder) for literal in literals]
    arrays = [array for array in operands if array is not None]
    if len(arrays) < len(operands) or any(type.dtype == "string" for type in types):
        return []
    try:
        results = [arrays[0].reshape(types[0].sizes)] if _verb(op) in _SAME_BYTES else compute(op, arrays)
    except (NotRun, ValueError):
        # A legalizer may have made an op that contradicts itself. The validator says so.
        return []
    if list(map(TensorType.of, results)) != types:
        return []
    return [
        blobs.store(x, folder) if x.nbytes >= LEAST_BLOB_BYTES and x.dtype != bool else dense(x)
        for x in results
    ]
