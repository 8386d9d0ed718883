"""Stand-ins: a weight is replaced by one value, repeated over its shape, which costs a pass nothing."""

import hashlib
import math
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np

# Up to these sizes a constant keeps its values. Integers get more room, as passes read them as indices.
MOST_FLOATS_KEPT = 256
MOST_INTEGERS_KEPT = 65_536
LEAST_BLOB_BYTES = 65_536
# The bit patterns of 16-bit floats that lie between this one and that of 1 are all normal numbers.
_LEAST_HALF_BITS = 0x0400


def is_float(dtype: np.dtype) -> bool:
    return "float" in dtype.name


def is_splat(values: np.ndarray) -> bool:
    """Whether all elements are the same, to the bit."""
    if values.dtype.kind in "OSc" or not values.size:
        return False
    bits = values.reshape(-1).view(f"u{values.itemsize}")
    return bool((bits[:MOST_FLOATS_KEPT] == bits[0]).all() and (bits == bits[0]).all())


def is_weight(values: np.ndarray) -> bool:
    """Whether a constant is worth keeping out of the IR."""
    if is_float(values.dtype):
        return values.size > MOST_FLOATS_KEPT and not is_splat(values)
    return values.dtype.kind in "iu" and values.size > MOST_INTEGERS_KEPT and not is_splat(values)


def may_be_stand_in(values: np.ndarray) -> bool:
    """Whether a constant of a module with stand-ins may be one. That of a float is no whole number."""
    if is_float(values.dtype):
        return values.size > MOST_FLOATS_KEPT and not any(values.strides) and values.item(0) % 1 > 0
    return values.size > MOST_INTEGERS_KEPT and not any(values.strides)


class StandIns:
    """Chooses stand-in values: distinct, so that `cse` does not merge weights, and none that would fold."""

    def __init__(self, earlier: int = 0) -> None:
        """Starts after the values of `earlier` stand-ins that the module has already."""
        self._earlier = earlier
        self.count = 0
        self.total_bytes = 0
        self.values: list[float] = []
        self._by_content: dict[bytes, Any] = {}

    def for_weight(self, values: np.ndarray) -> Any:
        """Returns the stand-in for a weight. Equal weights get the same one, since `cse` merges those too."""
        content = np.ascontiguousarray(values).view(np.uint8)
        key = hashlib.sha1(content.data, usedforsecurity=False).digest() + values.dtype.name.encode()
        if key in self._by_content:
            self.total_bytes += values.nbytes
        else:
            value = self.for_unread(values.shape, values.dtype)
            if not is_float(values.dtype):
                # Within the real range, so that it is a valid index wherever the real values are, and near
                # the end that is farthest from 0, so that it fits a narrower type where they do.
                least, most = int(values.min()), int(values.max())
                inward = self.count % (most - least)
                value = values.dtype.type(most - inward if most >= -least else least + inward)
                self.values.append(value.item())
            self._by_content[key] = value
        return self._by_content[key]

    def for_unread(self, shape: tuple[int, ...], dtype: np.dtype) -> Any:
        self.count += 1
        self.total_bytes += math.prod(shape) * dtype.itemsize
        if not is_float(dtype):
            return dtype.type(0)
        number = self._earlier + self.count
        if dtype.itemsize > 2:
            value = dtype.type(0.10005 + number / 10_000)
        else:
            bits_of_one = int(np.ones((), dtype).view(np.uint16))
            value = np.array(bits_of_one - 1 - number % (bits_of_one - _LEAST_HALF_BITS), np.uint16).view(
                dtype
            )[()]
        self.values.append(float(value))
        return value
