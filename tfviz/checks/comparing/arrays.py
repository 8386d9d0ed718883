"""Decides whether two arrays agree."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import ml_dtypes
import numpy as np

from tfviz.record.check import OutputCheck

# For each type, the share of a value's variation that it may be off by, and the share of its size that is
# rounding in any case. Rounding adds up over a model's layers, and a wrong op is off by far more.
_SHARES = {
    "float64": (1e-6, 1e-12),
    "float32": (1e-3, 2e-5),
    "float16": (2e-2, 4e-3),
    "bfloat16": (1e-1, 3e-2),
}
_SHARES |= {"complex128": _SHARES["float64"], "complex64": _SHARES["float32"]}
# TensorFlow takes these for 0, and the targets may or may not.
SUBNORMAL = 2.0**-126
_MOST_SAMPLED = 4096
HALVES = ("float16", "bfloat16")
# For one op, the share of a 16-bit type would be 25 units in the last place or more.
_LAST_PLACES = 2
# A difference counts as rounding up to this many times the effect of noise in the last digit.
NOISE_FACTOR = 4


@dataclass(frozen=True)
class Difference:
    errors: np.ndarray
    """The absolute errors. One is infinite where only one of the arrays has NaN or an infinity."""
    allowed: np.ndarray
    relative: float
    """The largest error, as a share of the size of its value and of those around it."""

    @property
    def is_wrong(self) -> np.ndarray:
        return np.asarray(self.errors > self.allowed)


def difference(
    actual: np.ndarray,
    expected: np.ndarray,
    tolerance: float | None = None,
    strictness: float = 1,
    holds_last_place: bool = False,
) -> Difference:
    """Returns the errors between two arrays of one shape, and how large each may be.

    Integers and booleans must be equal. A float `x` may be off by

        min(share * (|x| + typical size), share * (|x - median| + typical distance) + rounding * |x|)

    The share is `tolerance`, or else the type's own divided by `strictness`.
    With `holds_last_place` and no `tolerance`, a 16-bit float may be off by two units in its last place.
    """
    if expected.dtype.kind in "biu":
        # The difference of two int64 can overflow, and that of their floats can vanish.
        errors = np.maximum(np.abs(actual.astype(float) - expected.astype(float)), actual != expected)
        sizes = np.maximum(np.abs(expected.astype(float)), 1)
        return Difference(errors, np.zeros(errors.shape), float((errors / sizes).max(initial=0)))
    share, rounding = max(_SHARES.get(array.dtype.name, (0, 0)) for array in (actual, expected))
    share = share / strictness if tolerance is None else tolerance
    is_limited = holds_last_place and tolerance is None and expected.dtype.name in HALVES
    most = _LAST_PLACES * last_place(expected) if is_limited else None
    with np.errstate(all="ignore"):
        actual, expected = (
            array.astype(complex if expected.dtype.kind == "c" else float) for array in (actual, expected)
        )
        errors, is_finite = np.abs(actual - expected), np.isfinite(expected)
        if not np.isfinite(errors).all():
            is_same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
            errors = np.where(is_same, 0, np.nan_to_num(errors, nan=np.inf, posinf=np.inf))
            expected = np.where(is_finite, expected, 0)
        sizes = np.abs(expected)
        scale = sizes + _typical(sizes)
        allowed = share * scale
        distinct = np.unique(_sample(expected))
        if distinct.size > 2:
            spread = np.abs(expected - distinct[distinct.size // 2])
            allowed = np.minimum(allowed, share * (spread + _typical(spread)) + rounding * sizes)
        allowed = allowed if most is None else most
        return Difference(errors, allowed + SUBNORMAL, float((errors / scale).max(initial=0)))


def is_informative(array: np.ndarray) -> bool:
    """Returns whether `array` could show a fault. Floats that are all 0 or NaN cannot."""
    return bool(array.size and (array.dtype.kind in "biu" or np.nan_to_num(array.astype(complex)).any()))


def last_place(values: np.ndarray) -> np.ndarray:
    """Return the distance from each float to the next larger one of its type, or 0 for NaN and infinity."""
    info, sizes = ml_dtypes.finfo(values.dtype), np.abs(values.astype(float))
    _, exponents = np.frexp(np.maximum(sizes, float(info.smallest_normal)))
    return np.where(np.isfinite(sizes), np.ldexp(float(info.eps), exponents - 1), 0)


def compare_all(
    actual: Sequence[np.ndarray],
    expected: Sequence[np.ndarray],
    tolerance: float | None = None,
    names: Sequence[str] = (),
    holds_last_place: bool = False,
) -> tuple[OutputCheck, ...]:
    """Returns a verdict on each pair of outputs. An output that only one side has does not match."""
    checks = []
    for index, (found, wanted) in enumerate(zip_longest(actual, expected)):
        name = names[index] if index < len(names) else f"result {index}"
        if found is None or wanted is None:
            problem = "is missing" if found is None else "is not among the source's outputs"
            checks.append(OutputCheck(name, False, None, 0.0, problem))
        else:
            checks.append(compare(name, found, wanted, tolerance, holds_last_place))
    return tuple(checks)


def compare(
    name: str,
    actual: np.ndarray,
    expected: np.ndarray,
    tolerance: float | None = None,
    holds_last_place: bool = False,
) -> OutputCheck:
    if actual.shape != expected.shape:
        return OutputCheck(name, False, None, 0.0, f"has shape {actual.shape}, not {expected.shape}")
    return verdict(name, actual, expected, difference(actual, expected, tolerance, 1, holds_last_place))


def _sample(values: np.ndarray) -> np.ndarray:
    return values.reshape(-1)[:: values.size // _MOST_SAMPLED | 1]


def _typical(sizes: np.ndarray) -> float:
    """Returns the median size. Each value counts once, since a fill such as a mask's -1e9 repeats."""
    distinct, largest = np.unique(_sample(sizes)), float(sizes.max(initial=0))
    if not largest:
        return float(np.finfo(np.float32).eps)
    distinct = distinct[distinct > 0]
    # Most of a softmax can be next to nothing, which is no measure for the rest.
    return max(float(distinct[(distinct.size - 1) // 2]) if distinct.size else 0, min(largest, 1) / 100)


def verdict(name: str, actual: np.ndarray, expected: np.ndarray, found: Difference) -> OutputCheck:
    """Returns the verdict on one value, which quotes its worst element if `found` is too large."""
    is_wrong, largest = found.is_wrong, float(found.errors.max(initial=0))
    ranked = np.where(is_wrong, found.errors, 0) if is_wrong.any() else found.errors
    max_error = largest if np.isfinite(largest) else None
    tolerance = (
        float(np.ravel(found.allowed)[ranked.argmax()]) if ranked.size and max_error is not None else 0.0
    )
    if not is_wrong.any():
        return OutputCheck(name, True, max_error, tolerance)
    index = np.unravel_index(ranked.argmax(), is_wrong.shape)
    given, wanted = (_spell(array[index].item()) for array in (actual, expected))
    place = f" at {[int(position) for position in index]}" if index else ""
    problem = f"differs in {is_wrong.sum():,} of {is_wrong.size:,} values: {given}{place}, not {wanted}"
    return OutputCheck(name, False, max_error, tolerance, problem)


def _spell(value: complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:.7g}".replace("nan", "NaN")
