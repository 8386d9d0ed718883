"""Chooses the values to draw for each input, from what the source states or from the ops that use the input.

What the ops suggest is only a guess at ordinary values. Further sets of inputs go past it, as far as
TensorFlow accepts them. An input's name is never looked at.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from tfviz.checks.inputs.sampling import OpenSizes
from tfviz.checks.subjects import FunctionUnderTest
from tfviz.errors import InputError
from tfviz.ir import Op, Value, parse
from tfviz.ir.analysis.fitting import fitting_shape
from tfviz.ir.analysis.flow import SHAPE_READERS, Use, flow_of
from tfviz.ir.types import ELEMENT_OF_DTYPE
from tfviz.record.tensor import Tensor
from tfviz.repairs.analysis.bounds import Bounds
from tfviz.repairs.analysis.moves import GATHERS, moves
from tfviz.repairs.analysis.ranges import bounds_of
from tfviz.repairs.definition import tf_ops
from tfviz.sources.program import Domain

Domains = dict[str, Domain]

ANY_FLOAT = Domain("normal")
ANY_INTEGER = Domain("integers", 1, (10,))
POSITIVE = Domain("uniform", 0.5, (2,), is_guess=True)
MASK = Domain("mask", is_guess=True)

# Modules that are lowered already have these in place of the `tf` ops that move or convert elements.
_LOWERED_MOVES = (
    *(
        f"tosa.{name}"
        for name in ["cast", "concat", "identity", "reshape", "reverse", "slice", "tile", "transpose"]
    ),
    *(
        f"stablehlo.{name}"
        for name in ["broadcast_in_dim", "concatenate", "convert", "reshape", "slice", "transpose"]
    ),
    *(f"tensor.{name}" for name in ["cast", "collapse_shape", "expand_shape", "extract_slice"]),
)
_KEEPING_POSITIVE = (
    *tf_ops("Cast Add AddV2 RealDiv Sum Mean"),
    *("tosa.add", "tosa.reduce_sum", "stablehlo.add", "stablehlo.divide", *_LOWERED_MOVES),
)
_KEEPING_AN_INDEX = (*_KEEPING_POSITIVE, "tf.Sub")
_NEEDING_POSITIVE = (
    *tf_ops("Log Log1p Sqrt Rsqrt Pow Lgamma Digamma"),
    *(f"tosa.{name}" for name in ["log", "pow", "rsqrt"]),
    *(f"stablehlo.{name}" for name in ["log", "log_plus_one", "power", "rsqrt", "sqrt"]),
    *(f"math.{name}" for name in ["log", "log1p", "powf", "rsqrt", "sqrt"]),
    *(f"linalg.{name}" for name in ["log", "powf", "rsqrt", "sqrt"]),
)
# Attention adds at least this much to the scores that a mask shuts out.
_MASK_FILL = -1000


def domains_of(function: FunctionUnderTest) -> Domains:
    """Return the domain of ordinary values for each input of `function`."""
    return {
        tensor.name: function.domains.get(tensor.name)
        or replace(_domain(tensor, value), shape=None if value.holds("resource") else fitting_shape(value))
        for tensor, value in _arguments(function)
    }


def narrower(domains: Domains) -> Iterator[tuple[Domains, str]]:
    """Yield other domains with their description, for a model that gives NaN on `domains` or refuses them."""
    floats = [name for name, domain in domains.items() if domain in (ANY_FLOAT, POSITIVE)]
    if floats:
        for low in (0, 1):
            inside = Domain("uniform", low + 0.05, (low + 0.95,), is_guess=True)
            kind = f"floats between {low} and {low + 1} to avoid NaN"
            yield _with(domains, dict.fromkeys(floats, inside)), kind
    if integers := [name for name, domain in domains.items() if domain == ANY_INTEGER]:
        yield _with(domains, dict.fromkeys(integers, MASK)), "integers of 0 and 1"


def with_both_signs(domains: Domains) -> Domains:
    """Return `domains` without the guesses that keep floats positive."""
    positive = (name for name, domain in domains.items() if domain.is_guess and domain.values == "uniform")
    return _with(domains, dict.fromkeys(positive, ANY_FLOAT))


def past_the_tables(function: FunctionUnderTest, domains: Domains) -> Iterator[Domains]:
    """Yield domains whose indices lie on both sides of their table, then above it, then below it."""
    for below, above in ((1, 1), (0, 1), (1, 0)):
        wider = {}
        for tensor, value in _arguments(function):
            domain = domains[tensor.name]
            if domain.is_guess and domain.values == "integers":
                low, high = domain.low, domain.high[0] - 1
                span = high - low + 1
                wider[tensor.name] = _indices(Bounds(low - below * span, high + above * span), value)
        yield _with(domains, wider)


def _with(domains: Domains, changed: Mapping[str, Domain]) -> Domains:
    return domains | {
        name: replace(domain, shape=domains[name].shape, last_sizes=domains[name].last_sizes)
        for name, domain in changed.items()
    }


def _arguments(function: FunctionUnderTest) -> Iterator[tuple[Tensor, Value]]:
    entry = parse(function.text).entry
    return zip(function.inputs, entry.arguments if entry else [], strict=True)


def _domain(tensor: Tensor, argument: Value) -> Domain:
    if tensor.dtype not in ELEMENT_OF_DTYPE or tensor.dtype == "string":
        raise InputError(
            f"The input {tensor.name!r} is a {tensor.dtype}, for which there are no sample values. "
            "Check a part of the model that takes numbers."
        )
    if tensor.dtype == "bool":
        return Domain("mask")
    uses = _uses(argument, _KEEPING_AN_INDEX)
    if counts := [count for op, position in uses if (count := _index_count(op, position))]:
        return _indices(Bounds(0, min(counts) - 1), argument)
    if _is_mask(argument):
        return MASK
    if tensor.dtype in ("int8", "uint8") and any(op.dialect == "tosa" for op, _ in uses):
        # TOSA holds quantized values in 8 bits, and those span the whole type.
        limits = np.iinfo(tensor.dtype)
        return Domain("integers", limits.min, (limits.max + 1,))
    if "int" in tensor.dtype:
        return ANY_INTEGER
    uses = _uses(argument, _KEEPING_POSITIVE)
    is_positive = any(_needs_positive(op, position) for op, position in uses)
    return POSITIVE if is_positive else ANY_FLOAT


def _indices(wanted: Bounds, argument: Value) -> Domain:
    """Return the part of `wanted` that TensorFlow may accept for `argument`, or else all that it may."""
    accepted = bounds_of(argument)
    overlap = wanted.limited_to(accepted)
    low, high = next((ends for ends in (overlap, accepted) if ends.low <= ends.high), wanted)
    return Domain("integers", int(low), (int(high) + 1,), is_guess=True)


def _uses(argument: Value, passing: tuple[str, ...]) -> list[Use]:
    """Return the uses that the argument's values reach, through moves and the `passing` ops."""
    flow = flow_of(argument.block.ops[0].module)
    return list(flow.ends(argument, lambda op, at: op.name in passing or moves(op, at)))


def _is_mask(argument: Value) -> bool:
    """Return whether the model only tests the input for zero, or computes `(1 - x) * -10000` of it."""
    uses = [(op, at) for op, at in _uses(argument, ()) if op.name not in SHAPE_READERS]
    if uses and all(_tests_for_zero(op, at) for op, at in uses):
        return True
    complements = (
        op.results[0]
        for op, at in _uses(argument, ("tf.Cast",))
        if op.name == "tf.Sub" and at == 1 and _number(op.operands[0]) == 1
    )
    return any(
        op.name == "tf.Mul" and (_number(op.operands[1 - at]) or 0) <= _MASK_FILL
        for complement in complements
        for op, at in _uses(complement, ("tf.Cast",))
    )


def _tests_for_zero(op: Op, position: int) -> bool:
    if op.name == "tf.Cast":
        return op.results[0].element == "i1"
    return op.name in ("tf.Equal", "tf.NotEqual") and _number(op.operands[1 - position]) == 0


def _number(value: Value) -> float | None:
    sources = flow_of(value.block.ops[0].module).sources(value)
    values = sources[0].constant if len(sources) == 1 else None
    is_number = values is not None and values.size == 1 and not np.iscomplexobj(values)
    return float(values.item()) if values is not None and is_number else None


def _needs_positive(op: Op, position: int) -> bool:
    if op.name == "linalg.generic":
        return any(inner.name in _NEEDING_POSITIVE for inner in op.walk())
    if position != 0:
        return False
    exponent = op.operands[1].constant if op.name in ("tf.Pow", "stablehlo.power") else None
    return op.name in _NEEDING_POSITIVE and not (exponent is not None and (exponent % 1 == 0).all())


def _index_count(op: Op, position: int) -> int | None:
    """Return how many values the operand can take, if it is an index."""
    if op.name == "tf.OneHot" and position == 0 and (depth := op.operands[1].constant) is not None:
        return int(depth)
    if op.name.startswith("tf.UnsortedSegment") and position == 1:
        count = op.operands[2].constant
        return None if count is None else int(count)
    if op.name in ("tosa.gather", "tosa.scatter", "stablehlo.gather") and position == 1:
        # TOSA's first axis is the batch.
        shape = (op.operands[0].shape or ())[op.dialect == "tosa" :]
        return shape[0] if shape else None
    if op.name == "linalg.generic" and not op.operands[position].is_float:
        tables = (inner.operands[0] for inner in op.walk() if inner.name == "tensor.extract")
        return min(
            (size for table in tables for size in table.shape or () if size and size > 1), default=None
        )
    is_gather = op.name in GATHERS or op.name.startswith(("tf.TensorScatter", "tf.ResourceGather"))
    table = op.operands[0].tensor if is_gather and position == 1 else None
    table = table and (table.value_type or table)
    if table is None or not table.shape:
        return None
    axis = op.operands[2].constant if op.name == "tf.GatherV2" else None
    sizes = table.shape if axis is None else [table.shape[int(axis)]]
    indices = op.operands[1].tensor
    axes = 1 if op.name.endswith("Gather") or not (indices and indices.shape) else indices.shape[-1]
    return min((size or OpenSizes.batch for size in sizes[:axes]), default=None)
