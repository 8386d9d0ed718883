"""Finds the ops of a StableHLO module whose sizes XLA cannot settle.

Before a run, XLA's shape refinement must make every size static. A size that stays open is unsettled.
"""

import math
from itertools import pairwise

import numpy as np

from tfviz import engine, limits
from tfviz.errors import WorkerError
from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.attributes import dense, encode, integers
from tfviz.ir.constants import blobs
from tfviz.ir.editing.building import InsertPoint
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.editing.signatures import for_other_tools, with_entry, with_open_sizes_declared
from tfviz.ir.tracking.identity import stamped
from tfviz.ir.types import TensorType

# Sizes to try for the inputs' open axes, in order, since a model may not accept them all. The first takes the
# branches that pad a length to a multiple, and the last has many divisors.
_TRIED_SIZES = (17, 16, 1, 224, 720)
_LARGEST_TRIED = 2**20
# The operands that hold sizes.
_SIZE_OPERANDS = {
    "stablehlo.dynamic_broadcast_in_dim": slice(1, 2),
    "stablehlo.dynamic_conv": slice(2, 3),
    "stablehlo.dynamic_gather": slice(2, 3),
    "stablehlo.dynamic_iota": slice(0, 1),
    "stablehlo.dynamic_pad": slice(2, 5),
    "stablehlo.dynamic_reshape": slice(1, 2),
    "stablehlo.real_dynamic_slice": slice(1, 4),
}


def size_operands(op: Op) -> list[Value]:
    """Returns the operands whose values decide the shape of the op's result."""
    return op.operands[_SIZE_OPERANDS.get(op.name, slice(0))]


def unsettled_ops(module: Module) -> list[Op]:
    """Returns the first ops whose sizes XLA leaves open. The list is also empty if that cannot be told."""
    entry = module.entry
    if entry is None or not module.has_unknown_sizes:
        return []
    if not all(x.tensor and x.tensor.dtype for x in (*entry.arguments, *entry.terminator.operands)):
        return []
    marked = parse(stamped(module.text))
    is_fixed = all(x.tensor and x.tensor.is_static for x in entry.arguments)
    for size in _TRIED_SIZES[:1] if is_fixed else dict.fromkeys([*_TRIED_SIZES, *_multiples(module)]):
        lines = _ask(marked.text, entry.symbol, size)
        if lines == []:
            break
        if lines is None:
            continue
        roots = _roots(marked, set(lines))
        sized = [op for op in roots if size_operands(op)]
        # Bounds that do not fit this input leave a size open too, so XLA is asked about the bounds alone.
        unfolded = (_ask(_with_probes(marked, sized), entry.symbol, size) or []) if sized else []
        probed = {line for before, line in pairwise(unfolded) if not before}
        if refused := [op for op in roots if op not in sized or op.end_line in probed]:
            return [module.ops[op.index] for op in refused]
    return []


def _multiples(module: Module) -> list[int]:
    """Return the sizes that the module's reshapes ask for, and one that suits them all."""
    reshaped = (op.results[0].shape or () for op in module.ops if op.name == "stablehlo.dynamic_reshape")
    blocks = sorted({math.prod(size for size in shape if size) for shape in reshaped})
    return [size for size in (math.lcm(*blocks), *blocks[-3:]) if size < _LARGEST_TRIED]


def _roots(module: Module, lines: set[int]) -> list[Op]:
    """Returns the ops that end on `lines`, without those that depend on another of them."""
    roots: list[Op] = []
    reached: set[Op | None] = set()
    # An op ends after those that it holds, and so after all that it depends on.
    for op in sorted(module.ops, key=lambda op: op.end_line):
        if any(x.producer in reached for inner in op.walk() for x in inner.operands):
            reached.add(op)
        elif op.end_line in lines and not op.is_structure and not _is_in_open_loop(op, lines):
            reached.add(op)
            roots.append(op)
    return roots


def _is_in_open_loop(op: Op, lines: set[int]) -> bool:
    """Returns whether `op` lies in a loop whose own sizes stay open."""
    loop = op.parent
    while loop is not None and not (loop.name == "stablehlo.while" and loop.end_line in lines):
        loop = loop.parent
    return loop is not None


def _with_probes(module: Module, ops: list[Op]) -> str:
    """Returns the module with a probe for each size operand of `ops`. It stays open unless that folds."""
    rewriter = Rewriter(module)
    for op in ops:
        point = rewriter.before(op)
        point.location = ""
        for sizes in size_operands(op):
            _probe(point, sizes)
    return rewriter.text()


def _probe(point: InsertPoint, sizes: Value) -> None:
    assert sizes.tensor is not None
    ones = np.ones(sizes.sizes, sizes.tensor.dtype)
    bound = point.constant(dense(ones), sizes.type, "stablehlo.constant")
    for name in ("stablehlo.minimum", "stablehlo.maximum"):
        [sizes] = point.add(name, [sizes, bound], [sizes.type])
    zero = point.constant(dense(np.zeros((), np.float32)), TensorType((), "f32"), "stablehlo.constant")
    filled = point.add(
        "stablehlo.dynamic_broadcast_in_dim",
        [zero, sizes],
        [TensorType((None,) * ones.size, "f32")],
        {"broadcast_dimensions": integers([])},
    )
    # A use with a side effect keeps the probe from being removed.
    point.add(
        "stablehlo.custom_call",
        filled,
        [],
        {"call_target_name": encode("keep"), "has_side_effect": encode(True)},
    )


def _ask(text: str, entry: str, size: int) -> list[int] | None:
    text = with_open_sizes_declared(with_entry(for_other_tools(blobs.as_zeros(text)), entry))
    try:
        return engine.call(
            "tfviz.targets.runners.xla_refinement:unsettled_lines",
            text,
            size,
            returns=list[int] | None,
            timeout=limits.pass_seconds(),
        )
    except WorkerError:
        # XLA crashes where this size makes the model divide by zero.
        return None
