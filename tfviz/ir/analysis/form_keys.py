"""The key for ops of the same form, which are so alike that a probe of one speaks for all."""

from collections.abc import Hashable

import numpy as np

from tfviz.ir.model import Op, Value
from tfviz.ir.types import TensorType

# Larger constants are data, not axes, sizes or bounds, and one value can stand for them.
MOST_PARAMETERS = 16
# A validator also reads longer lists of integers, such as a shift for each channel.
_MOST_EXACT_VALUES = 64


def form_key(op: Op, with_sizes: bool = False) -> Hashable:
    """Returns a key that is equal for ops that differ only in their weights and their sizes.

    Args:
        op: An op of any dialect.
        with_sizes: Whether sizes, and the exact values of small integer constants, also tell ops apart.
    """
    outline = _exact_outline if with_sizes else _outline
    values = tuple(map(outline, (*op.operands, *op.results)))
    return tuple(inner.name for inner in op.walk()), tuple(own_attributes(op).items()), values


def own_attributes(op: Op) -> dict[str, str]:
    """Returns the attributes of `op`, without those that only place it or repeat its types."""
    return {name: text for name, text in op.attributes.items() if name != "device" and name[:1] != "_"}


def is_parameter_type(type: TensorType) -> bool:
    """Returns whether `type` is small and integral, as those of axes, sizes and bounds are."""
    return type.element in ("i32", "i64") and type.is_static and type.element_count <= MOST_PARAMETERS


def _exact_outline(value: Value) -> Hashable:
    producer = value.inner.producer
    if producer is None or not producer.is_constant:
        return value.type
    is_weight = value.is_float or sum(value.sizes) > _MOST_EXACT_VALUES
    return value.type, is_weight or tuple(own_attributes(producer).items())


def _outline(value: Value) -> Hashable:
    type = value.tensor
    if type is None:
        return value.type
    signs: Hashable = value.is_constant
    if value.is_constant and is_parameter_type(type) and (values := value.constant) is not None:
        # What matters in an axis or a stride is whether it is negative, zero, one, or more.
        signs = np.clip(values, -1, 2).tobytes()
    return type.element, type.rank, type.is_static, signs
