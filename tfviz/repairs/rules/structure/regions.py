"""What the repairs of loops and branches ask of a region."""

from collections.abc import Sequence

from tfviz.ir import Op, Value


def innermost(ops: Sequence[Op]) -> list[Op]:
    """A copy of a region has its old ops, so an op around another waits for the next round."""
    chosen = set(ops)
    return [op for op in ops if sum(inner in chosen for inner in op.walk()) == 1]


def is_nested(op: Op) -> bool:
    """Whether it lies inside another op of its name."""
    parent = op.parent
    while parent is not None and parent.name != op.name:
        parent = parent.parent
    return parent is not None


def is_settled(op: Op) -> bool:
    """Whether its results are plain tensors of static shapes, with just the types that it yields."""
    bodies = op.regions[1:] if op.name == "tf.WhileRegion" else op.regions
    yielded = (region.blocks[0].ops[-1].operands for region in bodies)
    is_exact = all(tuple(value.type for value in values) == op.result_types for values in yielded)
    return bool(op.results) and is_exact and all(map(is_plain, op.results))


def is_plain(value: Value) -> bool:
    return value.tensor is not None and value.tensor.is_static and not value.tensor.element.startswith("!")
