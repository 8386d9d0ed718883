"""The values inside a model that a check compares, and where they are in the lowered module."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

import numpy as np

from tfviz.ir import Module, Value, parse
from tfviz.ir.analysis.flow import BRANCHES, IDENTITIES, LOOPS, SHAPE_READERS, flow_of, unconditional_ops
from tfviz.ir.editing.rewriter import Rewriter

Inner = dict[int, np.ndarray]
"""Values inside a model, by their place in `watched`."""


@lru_cache(maxsize=4)
def watched(module: Module) -> list[Value]:
    """Returns the numeric values that depend on the inputs, of the ops outside any branch or loop."""
    flow, found = flow_of(module), []
    varying = set(module.entry.arguments if module.entry else ())
    for op in unconditional_ops(module):
        sources = (source for x in op.operands for source in flow.sources(x))
        if op.name in (*BRANCHES, *LOOPS):
            varying.update(source for x in op.results for source in flow.sources(x))
        elif op.name in (*IDENTITIES, *SHAPE_READERS) or varying.isdisjoint(sources):
            continue
        varying.update(op.results)
        found += [
            x for x in op.results if x.tensor and x.tensor.dtype not in (None, "string") and x.outer.users
        ]
    return found


def counterparts(source: Module, lowered: Module, expected: Inner) -> dict[int, Value]:
    """Returns the lowered value for each key of `expected`, by location. A pass can make that misleading."""
    ends = defaultdict(list)
    if lowered.entry is None:
        return {}
    for op in lowered.entry.regions[0].blocks[0].ops:
        if not op.origin or op.is_constant:
            continue
        for x in op.results:
            if x.tensor and any(user.origin != op.origin or user.is_structure for user in x.users):
                ends[op.origin].append(x)
    values = watched(source)
    sharing = Counter(op.origin for op in unconditional_ops(source) if not op.is_constant)
    found = {}
    for key, array in expected.items():
        made_by = values[key].producer
        if made_by is None or sharing[made_by.origin] > 1:
            continue
        fitting = [x for x in ends[made_by.origin] if _fits(x, array)]
        if len(made_by.results) > 1:
            # Results of one type keep their order.
            peers = [x for x in made_by.results if x.type == values[key].type and x.outer.users]
            fitting = [fitting[peers.index(values[key])]] if len(peers) == len(fitting) else []
        if fitting:
            found[key] = fitting[-1]
    return found


def _fits(value: Value, array: np.ndarray) -> bool:
    type = value.tensor
    if type is None or type.shape is None or type.dtype is None:
        return False
    # A repair may have narrowed or widened it.
    others = {"int64": "int32", "uint8": "int32", "uint16": "int32", "float64": "float32"}
    if type.dtype not in (array.dtype.name, others.get(array.dtype.name)):
        return False
    if type.is_static:
        return [size for size in type.shape if size != 1] == [size for size in array.shape if size != 1]
    return type.rank == array.ndim and all(
        a in (None, b) for a, b in zip(type.shape, array.shape, strict=True)
    )


def with_results(text: str, values: Iterable[Value]) -> str:
    """Returns the module with `values`, which lie in its entry function, as further results."""
    module, added = parse(text), list(values)
    if not added or module.entry is None:
        return text
    rewriter = Rewriter(module)
    rewriter.add_results(module.entry, added)
    return rewriter.text()


def in_shapes_of(actual: Mapping[int, np.ndarray], expected: Inner) -> Inner:
    """Returns the `actual` values in the shapes of the `expected` ones, leaving out any of another size."""
    shapes = {key: expected[key].shape for key in actual if key in expected}
    return {
        key: actual[key].reshape(shape)
        for key, shape in shapes.items()
        if actual[key].size == math.prod(shape)
    }
