"""Inputs for a quantized model: every level, quiet and extreme ones, and floats past the last level."""

from collections.abc import Iterator, Mapping

import numpy as np

from tfviz.checks.inputs.given import Feed
from tfviz.ir import Op, Value
from tfviz.record.quantized import calibrated_range
from tfviz.repairs.counterparts import KEEPING_LEVELS
from tfviz.sources.program import Domain

_NEEDING_POSITIVE = ("tfl.log", "tfl.rsqrt", "tfl.sqrt")
_INDEXING = ("tfl.gather", "tfl.gather_nd", "tfl.embedding_lookup", "tfl.one_hot")
# The spread of a quiet input, as a share of its range. Calibration puts the ends at the rarest values.
_QUIET = 1 / 16


def domain_of(argument: Value) -> Domain | None:
    """Returns the values of an input that is quantized, or will be, or that holds bytes. Otherwise None."""
    users = _users(argument)
    if argument.quantization or (
        argument.element in ("i8", "ui8") and not any(op.name in _INDEXING for op in users)
    ):
        assert argument.tensor is not None
        levels = np.iinfo(str(argument.tensor.stored.dtype))
        # The 16-bit kernels are symmetric.
        lowest = levels.min + (levels.bits > 8)
        if argument.quantization and any(op.name in _NEEDING_POSITIVE for op in users):
            lowest = min(argument.quantization.zero_points[0] + 1, levels.max)
        return Domain("integers", lowest, (levels.max + 1,))
    quantizers = (op for op in users if op.name == "tfl.quantize" and op.results[0].quantization)
    if argument.is_float and (ranges := [calibrated_range(op.results[0]) for op in quantizers]):
        return Domain("uniform", max(low for low, _ in ranges), (min(high for _, high in ranges),))
    return None


def _users(argument: Value) -> list[Op]:
    """Returns the ops that take the input, or a cast or a moved part of it."""
    reached = [argument]
    for value in reached:
        passing = (op for op in value.users if op.name in (*KEEPING_LEVELS, "tfl.cast"))
        reached += [x for op in passing if op.operands[0] is value for x in op.results if x not in reached]
    return [op for value in reached for op in value.users]


def level_sets(ordinary: Feed, arguments: Mapping[str, Value], seed: int) -> Iterator[tuple[Feed, str]]:
    """Yields further sets of inputs. Each changes those of the drawn `arguments` that have a `domain_of`."""
    generator = np.random.default_rng([seed, len(ordinary)])
    domains = {name: domain for name, value in arguments.items() if (domain := domain_of(value))}
    quiet, extreme = dict(ordinary), dict(ordinary)
    for name, domain in domains.items():
        old, levels, is_float = ordinary[name], arguments[name].quantization, domain.values == "uniform"
        low, high = domain.low, domain.high[0] - (not is_float)
        near_zero = generator.normal(levels.zero_points[0] if levels else 0, (high - low) * _QUIET, old.shape)
        quiet[name] = np.asarray(np.clip(near_zero if is_float else np.rint(near_zero), low, high), old.dtype)
        past = generator.choice([0, 0.01, 1], old.shape) * (high - low) * is_float
        is_high = generator.random(old.shape) < 0.5
        extreme[name] = np.asarray(np.where(is_high, high + past, low - past), old.dtype)
    if domains:
        has_floats = any(domain.values == "uniform" for domain in domains.values())
        yield quiet, "near zero"
        yield extreme, "outside the calibrated range" if has_floats else "the lowest and highest levels"
