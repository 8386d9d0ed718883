"""An interval of numbers, and the interval that each element type can hold."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tfviz.ir.types import DTYPE_OF_ELEMENT


class Bounds(NamedTuple):
    low: float
    high: float

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    def within(self, other: "Bounds") -> bool:
        return other.low <= self.low and self.high <= other.high

    def limited_to(self, other: "Bounds") -> "Bounds":
        return Bounds(max(self.low, other.low), min(self.high, other.high))


UNBOUNDED = Bounds(-math.inf, math.inf)
LARGEST_SIZE = 2**31 - 1


def limits_of(element: str) -> Bounds:
    if "int" not in DTYPE_OF_ELEMENT.get(element, ""):
        return Bounds(0, 1) if element == "i1" else UNBOUNDED
    limits = np.iinfo(DTYPE_OF_ELEMENT[element])
    return Bounds(limits.min, limits.max)


def hull(all_bounds: Iterable[Bounds]) -> Bounds:
    """Return the smallest interval that holds all of `all_bounds`."""
    lows, highs = zip(*(list(all_bounds) or [UNBOUNDED]), strict=True)
    return Bounds(min(lows), max(highs))
