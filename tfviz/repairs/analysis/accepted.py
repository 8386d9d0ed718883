"""The ranges outside which TensorFlow refuses to run, inferred backwards from the ops that check an index.

A Keras `Embedding` gathers at `where(x < 0, x + 50, x)` from 50 rows, so `x` lies between -50 and 49.
"""

from collections.abc import Callable, Iterator

from tfviz.ir import Module, Op, Value
from tfviz.ir.analysis.flow import flow_of, unconditional_ops
from tfviz.repairs.analysis.bounds import LARGEST_SIZE, UNBOUNDED, Bounds, hull, limits_of
from tfviz.repairs.analysis.moves import KEEPING_ALL, moved
from tfviz.repairs.definition import tf_ops

Forward = Callable[[Value], Bounds]
"""A function that returns a value's range, as inferred from how the value is computed."""

_SCATTERS = tf_ops("TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax")
_CROSS_ENTROPY = "tf.SparseSoftmaxCrossEntropyWithLogits"


def accepted_bounds(module: Module, forward: Forward) -> dict[Value, Bounds]:
    """Return the accepted range of each integer value that has one. `forward` bounds the other operands."""
    flow, found = flow_of(module), dict[Value, Bounds]()
    # An op in a branch or a loop may never run, and then it refuses nothing.
    for op in reversed(unconditional_ops(module)):
        # An empty result checks no index, and drops the elements of a broadcast operand.
        if not op.results or 0 in (op.results[0].shape or ()):
            continue
        constraints = list(_checked_indices(op))
        if len(op.results) == 1 and op.results[0] in found:
            constraints += _operands_for(op, found[op.results[0]], forward)
        for value, bounds in constraints:
            sources = flow.sources(value)
            # A wider interval would mean that the arithmetic may have wrapped around.
            if len(sources) == 1 and not value.is_float and bounds.within(limits_of(value.element)):
                found[sources[0]] = bounds.limited_to(found.get(sources[0], UNBOUNDED))
    return found


def _checked_indices(op: Op) -> Iterator[tuple[Value, Bounds]]:
    """Yield the operand that the op's kernel checks against the size of a table, with its range."""
    if op.name in ("tf.Gather", "tf.GatherV2", "tf.GatherNd", *_SCATTERS, _CROSS_ENTROPY):
        sizes, indices = op.operands[0].shape, op.operands[1]
    elif op.name == "tf.ScatterNd":
        sizes, indices = op.results[0].shape, op.operands[0]
    else:
        return
    # Coordinates that are empty, or that the op is told to ignore, are not checked.
    if not sizes or 0 in (indices.shape or ()) or op.attribute("bad_indices_policy") == "IGNORE":
        return
    if op.name == "tf.GatherV2" and (axis := op.operands[2].constant) is not None:
        sizes = (sizes[axis.item() % len(sizes)],)
    elif op.name in ("tf.Gather", _CROSS_ENTROPY):
        sizes = sizes[:1] if op.name == "tf.Gather" else sizes[-1:]
    highest = max(LARGEST_SIZE if size is None else size for size in sizes) - 1
    yield indices, Bounds(0, highest).limited_to(limits_of(indices.element))


def _operands_for(op: Op, result: Bounds, forward: Forward) -> Iterator[tuple[Value, Bounds]]:
    """Yield the ranges that the operands of `op` must have for its result to lie in `result`."""
    if op.name in (*KEEPING_ALL, "tf.Pack", "tf.ConcatV2"):
        yield from ((operand, result) for operand in moved(op))
    elif op.name == "tf.Cast":
        # A cast to fewer bits takes many large numbers into the range.
        if forward(op.operands[0]).within(limits_of(op.results[0].element)):
            yield op.operands[0], result.limited_to(limits_of(op.operands[0].element))
    elif op.name == "tf.FloorDiv":
        divisor = forward(op.operands[1])
        if divisor.low > 0 and result.low >= 0:
            yield op.operands[0], Bounds(result.low * divisor.low, (result.high + 1) * divisor.high - 1)
    elif op.name in ("tf.Select", "tf.SelectV2"):
        first, second = (dict(_shifts(choice, forward)) for choice in op.operands[1:])
        for base in first.keys() & second.keys():
            yield base, _difference(result, hull([first[base], second[base]]))
    else:
        yield from ((term, _difference(result, shift)) for term, shift in _terms(op, forward))


def _terms(op: Op, forward: Forward) -> list[tuple[Value, Bounds]]:
    """Return each operand that a sum or a difference only shifts, with the range of the shift."""
    if op.name in ("tf.Add", "tf.AddV2"):
        return [(term, forward(other)) for term, other in (op.operands, op.operands[::-1])]
    if op.name == "tf.Sub":
        return [(op.operands[0], _difference(Bounds(0, 0), forward(op.operands[1])))]
    return []


def _shifts(value: Value, forward: Forward) -> Iterator[tuple[Value, Bounds]]:
    """Yield `value` itself, and each value from which it is one addition away, with what is added."""
    flow = flow_of(value.block.ops[0].module)
    for source in _only_source(flow.sources(value)):
        yield source, Bounds(0, 0)
        if source.producer is None:
            continue
        for term, shift in _terms(source.producer, forward):
            yield from ((base, shift) for base in _only_source(flow.sources(term)))


def _only_source(sources: list[Value]) -> list[Value]:
    return sources if len(sources) == 1 else []


def _difference(total: Bounds, part: Bounds) -> Bounds:
    return Bounds(total.low - part.high, total.high - part.low)
