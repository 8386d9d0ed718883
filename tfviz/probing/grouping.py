"""Which ops are so alike that a probe of one speaks for all."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

import numpy as np

from tfviz.ir import Op, Value
from tfviz.probing.specs import operand_of, own_attributes

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)


def grouped(items: Iterable[T], key: Callable[[T], K]) -> defaultdict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def form_key(op: Op, with_sizes: bool = False) -> Hashable:
    """Equal for ops that differ in their weights alone and, unless `with_sizes`, in their sizes."""
    values = tuple(_outline(value, with_sizes) for value in (*op.operands, *op.results))
    return tuple(inner.name for inner in op.walk()), tuple(own_attributes(op).items()), values


def _outline(value: Value, with_sizes: bool) -> Hashable:
    operand = operand_of(value)
    if operand is None:
        return value.type
    type, values = operand.type, operand.values
    if with_sizes:
        return type, values is not None and (type.is_float or values.tobytes())
    signs = values is not None and (not operand.is_parameter or np.clip(values, -1, 2).tobytes())
    return type.element, type.rank, type.is_static, signs
