"""Decides whether two arrays agree."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from tfviz.record.model import OutputCheck

# Relative tolerances for a whole model: rounding adds up over its layers, and a wrong op is off by far more.
_SINGLE = 1e-3
_BY_ELEMENT = {"bf16": 1e-1, "f16": 2e-2}


def relative_tolerance(text: str) -> float:
    """For the coarsest float type in a module, since a float32 output may come from float16 layers."""
    found = (
        tolerance for name, tolerance in _BY_ELEMENT.items() if f"x{name}>" in text or f"<{name}>" in text
    )
    return max(found, default=_SINGLE)


def compare_all(
    actual: Sequence[np.ndarray], expected: Sequence[np.ndarray], relative: float, names: Sequence[str] = ()
) -> tuple[OutputCheck, ...]:
    checks = []
    for index, (found, wanted) in enumerate(zip_longest(actual, expected)):
        name = names[index] if index < len(names) else f"result {index}"
        if found is None or wanted is None:
            problem = "is missing" if found is None else "is not among TensorFlow's outputs"
            checks.append(OutputCheck(name, False, None, 0.0, problem))
        else:
            checks.append(compare(name, found, wanted, relative))
    return tuple(checks)


def compare(name: str, actual: np.ndarray, expected: np.ndarray, relative: float) -> OutputCheck:
    """Integers and booleans must be equal. A float may be off by `relative` times its own size plus the
    output's typical size. NaN and infinity must be just where TensorFlow has them."""
    if actual.shape != expected.shape:
        return OutputCheck(name, False, None, 0.0, f"has shape {actual.shape}, not {expected.shape}")
    if expected.dtype.kind in "biu":
        is_wrong = actual != expected
        # The difference of two int64 can overflow, and that of their floats can vanish.
        errors = np.abs(actual[is_wrong].astype(object) - expected[is_wrong].astype(object))
        return _verdict(name, actual, expected, is_wrong, float(errors.max(initial=0)), 0.0)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    is_finite = np.isfinite(actual) & np.isfinite(expected)
    is_stray = ~is_finite & (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    if is_stray.any():
        return _verdict(name, actual, expected, is_stray, None, 0.0)
    sizes = np.abs(np.where(is_finite, expected, 0))
    errors = np.abs(np.where(is_finite, actual, 0) - np.where(is_finite, expected, 0))
    allowed = relative * (sizes + _typical(sizes))
    is_wrong = errors > allowed
    ranked = np.where(is_wrong, errors, 0) if is_wrong.any() else errors
    tolerance = float(np.ravel(allowed)[ranked.argmax()]) if ranked.size else 0.0
    return _verdict(name, actual, expected, is_wrong, float(errors.max(initial=0)), tolerance)


def _typical(sizes: np.ndarray) -> float:
    """The median size. Fills such as a mask's -1e9 repeat one value, so each value counts once."""
    distinct = np.unique(sizes[sizes > 0])
    if not distinct.size:
        return float(np.finfo(np.float32).eps)
    # Most of a softmax can be next to nothing, which is no measure for the rest.
    return float(max(distinct[(distinct.size - 1) // 2], min(distinct[-1], 1) / 100))


def _verdict(
    name: str,
    actual: np.ndarray,
    expected: np.ndarray,
    is_wrong: np.ndarray,
    max_error: float | None,
    tolerance: float,
) -> OutputCheck:
    if not is_wrong.any():
        return OutputCheck(name, True, max_error, tolerance)
    index = np.unravel_index(is_wrong.argmax(), is_wrong.shape)
    found, wanted = (_spell(array[index].item()) for array in (actual, expected))
    place = f" at {[int(position) for position in index]}" if index else ""
    problem = f"differs in {is_wrong.sum():,} of {is_wrong.size:,} values: {found}{place}, not {wanted}"
    return OutputCheck(name, False, max_error, tolerance, problem)


def _spell(value: complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:.6g}".replace("nan", "NaN")
