"""Finds the constants of each step that are stand-ins for weights, or were computed from stand-ins."""

import math
from collections.abc import Collection
from functools import lru_cache

from tfviz.ir import Module, Op
from tfviz.ir.analysis.flow import SHAPE_READERS
from tfviz.record.lineage import Lineage, OpMapping
from tfviz.record.model import Record


def is_stand_in(op: Op, stand_ins: Collection[float]) -> bool:
    """Returns whether `op` is a constant that is filled with one of the numbers in `stand_ins`."""
    if not stand_ins or not op.is_constant or not op.results or math.prod(op.results[0].sizes) < 2:
        return False
    values = op.results[0].constant
    is_splat = values is not None and not any(values.strides) and values.dtype.kind != "b"
    return values is not None and is_splat and bool(values.item(0)) and values.item(0) in stand_ins


def stand_ins_at(record: Record, lineage: Lineage, step: int) -> frozenset[int]:
    """Returns the `Op.index` of each constant at `step` that is a stand-in or was folded from some."""
    values = frozenset(record.stand_ins)
    found = _imported(lineage.module(0), values)
    if not values:
        return found
    for mapping in filter(None, map(lineage.mapping_into, range(1, step + 1))):
        found = _across(mapping, found, values)
    return found


@lru_cache(maxsize=4)
def _imported(module: Module, values: frozenset[float]) -> frozenset[int]:
    return frozenset(op.index for op in module.ops if is_stand_in(op, values))


@lru_cache(maxsize=64)
def _across(mapping: OpMapping, earlier: frozenset[int], values: frozenset[float]) -> frozenset[int]:
    found = {new.index for old, new in (*mapping.diff.kept, *mapping.diff.changed) if old.index in earlier}
    made = [op for op in mapping.diff.added if op.is_constant and op.results]
    found |= {op.index for op in made if is_stand_in(op, values)}
    others = [op for op in made if op.index not in found and op.results[0].is_float]
    folded = _folded(mapping, earlier) if others else set()
    if not folded:
        return frozenset(found)
    for op in others:
        # A new constant counts if it replaces an op that was folded from stand-ins.
        users = (old for user in op.results[0].users for old in mapping.sources.get(user.index, ()))
        taken = (x for old in users for x in old.operands if x.inner.producer in folded)
        if any(x.sizes == op.results[0].sizes for x in taken):
            found.add(op.index)
    return frozenset(found)


def _folded(mapping: OpMapping, stand_ins: frozenset[int]) -> set[Op]:
    """Returns the removed ops that were stand-ins, or were computed from stand-ins and constants alone."""
    fixed: set[Op] = set()
    for op in mapping.diff.removed:
        sources = [x.inner.producer for x in op.operands]
        is_fixed = all(source is not None and (source.is_constant or source in fixed) for source in sources)
        is_derived = any(
            source in fixed or (source is not None and source.index in stand_ins) for source in sources
        )
        if op.index in stand_ins or (is_fixed and is_derived and op.name not in SHAPE_READERS):
            fixed.add(op)
    return fixed
