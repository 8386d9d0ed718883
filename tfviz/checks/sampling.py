"""Seeded inputs for any program. The source, or else what an argument flows into, says which are valid."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np

from tfviz.checks.inputs import Feed
from tfviz.checks.subjects import Subject
from tfviz.errors import InputError
from tfviz.ir import Op, Value, parse
from tfviz.ir.fitting import fitting_shape
from tfviz.ir.types import ELEMENT_OF_DTYPE
from tfviz.record.model import Tensor
from tfviz.repairs.analysis.moves import GATHERS
from tfviz.sources.program import Domain


@dataclass(frozen=True)
class OpenSizes:
    """What the sizes become that the inputs leave open."""

    batch: int = 2
    other: int = 16
    is_batch_first: bool = True
    """Or else it is the first axis that is open, as in a cache of keys and values."""


ANY_FLOAT, POSITIVE, ANY_INTEGER = (
    Domain("normal"),
    Domain("uniform", 0.5, (2,)),
    Domain("integers", 1, (10,)),
)
_USUAL = OpenSizes()
SIZE_CHOICES = (
    (_USUAL, OpenSizes(3, 25), OpenSizes(3, 32)),
    (OpenSizes(2, 16, False), OpenSizes(3, 25, False), OpenSizes(3, 32, False)),
    (OpenSizes(16, 16), OpenSizes(25, 25), OpenSizes(32, 32)),
)
"""A model may tie its sizes to each other, or need multiples. The first row that fits it is used."""


def _tf(names: str) -> frozenset[str]:
    return frozenset(f"tf.{name}" for name in names.split())


# What keeps an index an index, and a positive number positive.
_PASSING_ON = _tf(
    "Identity Cast Reshape ExpandDims Squeeze Transpose Slice StridedSlice Split Unpack Pack ConcatV2 Tile "
    "BroadcastTo StopGradient EnsureShape Select SelectV2 Add AddV2 RealDiv Sum Mean"
)
_NEEDING_POSITIVE = _tf("Log Log1p Sqrt Rsqrt Pow Lgamma Digamma")


def domains_of(subject: Subject) -> dict[str, Domain]:
    entry = parse(subject.text).entry
    pairs = zip(subject.inputs, entry.arguments if entry else [], strict=True)
    return {
        one.name: subject.domains.get(one.name)
        or replace(_domain(one, value), shape=None if value.holds("resource") else fitting_shape(value))
        for one, value in pairs
    }


def sample(
    inputs: Sequence[Tensor],
    domains: Mapping[str, Domain],
    seed: int | list[int],
    open_sizes: OpenSizes = _USUAL,
) -> Feed:
    generator = np.random.default_rng(seed)
    feed = {
        one.name: np.array(_draw(one, domains[one.name], open_sizes, generator)).astype(one.dtype)
        for one in inputs
    }
    for name, ids in feed.items():
        if (text := domains[name].text) and ids.size:
            mask = feed.get(text.mask)
            is_text = mask != 0 if mask is not None and mask.shape == ids.shape else np.ones(ids.shape, bool)
            # Models pool at the one end token, and count positions up to the padding.
            if text.end is not None and ids.shape[-1] > 1:
                ids[ids == text.end] = text.end - 1 if text.end else 1
                np.put_along_axis(ids, is_text.sum(-1, keepdims=True) - 1, text.end, -1)
            if text.padding is not None:
                ids[~is_text] = text.padding
    return feed


def candidates(seeded: Feed, given: Feed) -> Iterator[tuple[Feed, str]]:
    """Inputs to try in turn, with their description. The later ones suit roots, logarithms and arcs."""
    yield seeded | given, ""
    floats = {name: array for name, array in seeded.items() if array.dtype.kind in "fV" and name not in given}
    for offset in (0, 1) if floats else ():
        moved = {
            name: np.asarray(offset + 0.5 + 0.45 * np.tanh(array.astype(float))).astype(array.dtype)
            for name, array in floats.items()
        }
        yield seeded | moved | given, f"floats between {offset} and {offset + 1} to avoid NaN"


def _draw(
    tensor: Tensor, domain: Domain, open_sizes: OpenSizes, generator: np.random.Generator
) -> np.ndarray:
    declared = next(shape for shape in (domain.shape, tensor.shape, (None,)) if shape is not None)
    batch = 0 if open_sizes.is_batch_first or None not in declared else declared.index(None)
    leading = range(len(declared) - len(domain.last_sizes))
    usual = [open_sizes.batch if axis == batch else open_sizes.other for axis in leading]
    sizes = zip(declared, [*usual, *domain.last_sizes], strict=False)
    shape = [other if size is None else size for size, other in sizes]
    if domain.values == "normal":
        values = generator.standard_normal(shape)
        return values + 1j * generator.standard_normal(shape) if "complex" in tensor.dtype else values
    if domain.values in ("integers", "uniform"):
        high = domain.high if len(domain.high) > 1 else domain.high[0]
        values = getattr(generator, domain.values)(domain.low, high, shape)
        return np.sort(values) if domain.is_sorted else values
    if domain.values == "mask":
        mask = generator.integers(2, size=shape)
        if shape and shape[-1] > 1:
            mask[..., 0], mask[..., -1] = 1, 0
        return mask
    positions = np.broadcast_to(np.arange(shape[-1]), shape)
    if domain.values == "padding mask":
        rows = np.arange(math.prod(shape[:-1])).reshape(*shape[:-1], 1)
        return positions < np.maximum(shape[-1] - max(shape[-1] // 4, 1) - rows % max(shape[-1] // 2, 1), 1)
    return positions == 0 if domain.values == "first" else positions


def _domain(tensor: Tensor, argument: Value) -> Domain:
    if tensor.dtype not in ELEMENT_OF_DTYPE or tensor.dtype == "string":
        raise InputError(
            f"The input {tensor.name!r} is a {tensor.dtype}, for which there are no sample values. "
            "Check a part of the model that takes numbers."
        )
    uses = list(_uses(argument))
    if bounds := [bound for op, position in uses if (bound := _index_bound(op, position))]:
        return Domain(
            "integers", 0, (min(*bounds, np.iinfo(tensor.dtype).max if "int" in tensor.dtype else bounds[0]),)
        )
    if tensor.dtype == "bool" or "mask" in tensor.name.lower():
        return Domain("mask")
    if "int" in tensor.dtype:
        return ANY_INTEGER
    is_positive = any(_needs_positive(op) and position == 0 for op, position in uses)
    return POSITIVE if is_positive else ANY_FLOAT


def _needs_positive(op: Op) -> bool:
    exponent = op.operands[1].constant if op.name == "tf.Pow" else None
    return op.name in _NEEDING_POSITIVE and not (exponent is not None and (exponent % 1 == 0).all())


def _uses(argument: Value) -> Iterator[tuple[Op, int]]:
    """Each op that the argument's values reach, with the position of that operand."""
    waiting, seen = [argument], {argument}
    for value in waiting:
        for op in value.users:
            position = op.operands.index(value)
            yield op, position
            reached = []
            if op.name in _PASSING_ON:
                reached = op.results
            elif op.name == "tf_executor.yield" and op.parent:
                reached = [op.parent.results[position]]
            waiting += [result for result in reached if result not in seen]
            seen.update(reached)


def _index_bound(op: Op, position: int) -> int | None:
    """How many values the operand can take, if it is an index."""
    if op.name == "tf.OneHot" and position == 0 and (depth := op.operands[1].constant) is not None:
        return int(depth)
    if op.name.startswith("tf.UnsortedSegment") and position == 1:
        count = op.operands[2].constant
        return None if count is None else int(count)
    is_gather = op.name in GATHERS or op.name.startswith(("tf.TensorScatter", "tf.ResourceGather"))
    table = op.operands[0].tensor if is_gather and position == 1 else None
    table = table and (table.held or table)
    if table is None or not table.shape:
        return None
    axis = op.operands[2].constant if op.name == "tf.GatherV2" else None
    sizes = table.shape if axis is None else [table.shape[int(axis)]]
    indices = op.operands[1].tensor
    axes = 1 if op.name.endswith("Gather") or not (indices and indices.shape) else indices.shape[-1]
    return min((size or _USUAL.batch for size in sizes[:axes]), default=None)
