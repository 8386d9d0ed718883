"""Draws seeded inputs, each from its domain."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np

from tfviz.checks.inputs.given import Feed
from tfviz.record.tensor import Tensor
from tfviz.sources.program import Domain


@dataclass(frozen=True)
class OpenSizes:
    """The sizes to use for the axes whose size an input leaves open."""

    batch: int = 2
    other: int = 16
    is_batch_first: bool = True
    """If false, the batch is the first open axis, as in a cache of keys and values."""


_USUAL = OpenSizes()
SIZE_CHOICES = (
    (_USUAL, OpenSizes(3, 25), OpenSizes(3, 32)),
    (OpenSizes(2, 16, False), OpenSizes(3, 25, False), OpenSizes(3, 32, False)),
    (OpenSizes(16, 16), OpenSizes(25, 25), OpenSizes(32, 32)),
)
"""A model may tie its sizes to each other, or need multiples. The first row that fits it is used."""


def sample(
    inputs: Sequence[Tensor],
    domains: Mapping[str, Domain],
    seed: int | list[int],
    open_sizes: OpenSizes = _USUAL,
) -> Feed:
    """Returns seeded values for each of the `inputs`, from the domain of its name."""
    generator = np.random.default_rng(seed)
    feed = {
        tensor.name: np.array(_draw(tensor, domains[tensor.name], open_sizes, generator)).astype(tensor.dtype)
        for tensor in inputs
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
