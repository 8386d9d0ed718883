"""Inputs on which lowerings go wrong: exact multiples, ties, extreme sizes, and those that turn a branch."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import count

import numpy as np

from tfviz.checks.inputs.domains import ANY_FLOAT, ANY_INTEGER, MASK
from tfviz.checks.inputs.given import Feed
from tfviz.checks.subjects import FunctionUnderTest
from tfviz.ir import Module, Value, parse
from tfviz.ir.analysis.flow import LOOPS, SHAPE_READERS, bodies_of, flow_of
from tfviz.repairs.analysis.digits import QUOTIENTS, STEPS, is_product
from tfviz.repairs.definition import tf_ops
from tfviz.sources.program import Domain

# In float32, the product of 41, 47, 55 or 61 with its reciprocal is below 1, and so is that for 49's root.
_WHOLE_NUMBERS = (1, 2, 3, 7, 41, 47, 49, 55, 61, 82)
SMALL = "small numbers"
LARGE = "large numbers"
WHOLE = "whole numbers, ties and multiples"
_HALVES = (0.5, 1.5, 2.5)
_SIZING = tf_ops(
    "Range LinSpace Fill Tile BroadcastTo Pad PadV2 OneHot TensorListReserve Bincount DenseBincount"
)
_SENSITIVE_TO_SCALE = tf_ops("RealDiv Div DivNoNan Xdivy Reciprocal Inv Sqrt Rsqrt Pow Log Log1p Expm1")
_Draw = Callable[[np.ndarray], np.ndarray]


class EdgeCaseInputs:
    """Makes edge cases of seeded inputs. Only `steering` changes an input that sets a size or ends a loop."""

    def __init__(
        self, function: FunctionUnderTest, domains: Mapping[str, Domain], drawn: list[str], seed: int
    ) -> None:
        module = parse(function.text)
        sizing = _sizing(module)
        arguments = zip(function.inputs, module.entry.arguments if module.entry else (), strict=True)
        self._free = [name for name in drawn if _is_free(domains[name])]
        safe = {tensor.name: x for tensor, x in arguments if tensor.name in self._free and x not in sizing}
        self._safe = list(safe)
        unmasked = [name for name in safe if domains[name] != MASK]
        # A mask may overflow on other values than 0 and 1, which must not cost the other inputs their turn.
        self._groups = [list(names) for names in dict.fromkeys([tuple(safe), tuple(unmasked)]) if names]
        self._drawn, self._narrowed = drawn, function.narrowed
        self._constants = _constants(module)
        self._generator = np.random.default_rng(seed)
        self.has_front_end = _has_front_end(module, [value for value in safe.values() if value.is_float])
        """Whether the model divides by its inputs, or takes their root, before its first layer."""

    def whole(self, seeded: Feed) -> Iterator[tuple[Feed, str]]:
        """Yields sets of whole numbers to try in turn: with both signs, then positive, then small."""
        for signs, largest in (((-1, 1), np.inf), ((1,), np.inf), ((1,), 3)):
            for names in self._groups:
                draw = partial(self._whole, signs, largest, {})
                yield _changed(seeded, names, draw), WHOLE

    def _whole(
        self, signs: tuple[int, ...], largest: float, shared: dict[object, np.ndarray], old: np.ndarray
    ) -> np.ndarray:
        is_integer = old.dtype.kind in "iu"
        multiples = [
            abs(number) * times for number in self._constants if abs(number) < 1000 for times in (1, 2, 3, 7)
        ]
        zero = [0] if -1 in signs else []
        pool = np.array([*_WHOLE_NUMBERS, *multiples, *_HALVES, *zero])
        values = self._generator.choice(pool[(pool <= largest) & (pool >= is_integer)], old.shape)
        values = values * self._generator.choice((1,) if old.dtype.kind == "u" else signs, old.shape)
        # Inputs of one shape are equal in places.
        first = shared.setdefault((old.shape, is_integer), values)
        return np.where(self._generator.random(old.shape) < 0.5, first, values)

    def large(self, seeded: Feed) -> Iterator[tuple[Feed, str]]:
        """Yields sets of large numbers. Integers are too long for a float32, or for an int32 if int64."""
        for names in self._groups:
            for scale in (100, 8):
                feed = seeded | {name: self._large(name, seeded[name], scale) for name in names}
                yield feed, LARGE
            if integers := [name for name in names if seeded[name].dtype.kind in "iu"]:
                yield seeded | {name: feed[name] for name in integers}, "large integers"

    def _large(self, name: str, old: np.ndarray, scale: int) -> np.ndarray:
        if old.dtype.kind not in "iu":
            return np.asarray(old * scale).astype(old.dtype)
        bits = 41 if old.itemsize == 8 and name not in self._narrowed else 25
        high = min(2**bits, np.iinfo(old.dtype).max)
        return np.asarray(self._generator.integers(high // 2, high, old.shape)).astype(old.dtype)

    def small(self, seeded: Feed) -> Iterator[tuple[Feed, str]]:
        """Yields sets of floats so small that a padded divisor or an absolute error shows."""
        floats = [name for name in self._safe if seeded[name].dtype.kind not in "iu"]
        for names in filter(None, dict.fromkeys([*map(tuple, self._groups), tuple(floats)])):
            for scale in (1e-6, 1e-3):
                yield _changed(seeded, list(names), partial(self._small, scale)), SMALL

    def _small(self, scale: float, old: np.ndarray) -> np.ndarray:
        if old.dtype.kind in "iu":
            return self._generator.permuted(np.arange(old.size) % 2).reshape(old.shape)
        # Below 6e-5, float16 has fewer digits.
        return old * (max(scale, 2e-3) if old.dtype == np.float16 else scale)

    def steering(self, seeded: Feed) -> Iterator[Feed]:
        """Yields sets that may turn a branch: each input is near 0, a constant or a large number."""
        near = [number + offset for number in self._constants for offset in (0, 1, -1)]
        centres = list(dict.fromkeys([2, -2, 0, 1, 100, -100, *near, 1e4, -1e4]))
        flags = [name for name in self._drawn if seeded[name].dtype == bool]
        for number in count():
            is_together = number < len(centres) and (number < 4 or len(self._free) + len(flags) == 1)
            choices = centres[number : number + 1] if is_together else centres
            yield _changed(seeded, [*self._free, *flags], partial(self._gathered, choices))

    def _gathered(self, centres: list[float], old: np.ndarray) -> np.ndarray:
        centre = self._generator.choice(centres)
        if old.dtype.kind in "biu":
            return np.full(old.shape, centre > 0 if old.dtype == bool else centre)
        return np.asarray(centre + 0.2 * np.tanh(old.astype(float)) * (centre != 0 and old.size > 1))


def _is_free(domain: Domain) -> bool:
    """Return whether other values may suit the input too. Indices and documented inputs are only redrawn."""
    return domain in (ANY_FLOAT, ANY_INTEGER) or (domain.is_guess and domain.values != "integers")


def _has_front_end(module: Module, inputs: list[Value]) -> bool:
    flow = flow_of(module)
    reached = flow.downstream(inputs, lambda op, at: not is_product(op) and op.name not in SHAPE_READERS)
    uses = (use for value in reached for use in flow.uses(value))
    return any(op.name in _SENSITIVE_TO_SCALE and (at == 1 or "Div" not in op.name) for op, at in uses)


def _changed(seeded: Feed, names: list[str], draw: _Draw) -> Feed:
    with np.errstate(all="ignore"):
        return seeded | {name: np.asarray(draw(seeded[name])).astype(seeded[name].dtype) for name in names}


def _constants(module: Module) -> list[float]:
    """Returns the numbers that the model compares with or divides by."""
    operands = (
        x
        for op in module.ops
        if op.name in (*STEPS, *QUOTIENTS) and op.name != "tf.Mean"
        for x in op.operands
    )
    found = (x.constant for operand in operands for x in flow_of(module).sources(operand))
    numbers = (
        float(array.item())
        for array in found
        if array is not None and array.size == 1 and array.dtype.kind in "iufV"
    )
    return [number for number in dict.fromkeys(numbers) if abs(number) < 1e6][:8]


def _sizing(module: Module) -> set[Value]:
    """Returns the values that decide the size of a result, or the number of rounds of a loop."""
    ends = [
        x
        for op in module.ops
        if op.name in _SIZING
        for x in op.operands
        if not x.is_float or op.name == "tf.Range"
    ]
    for op in module.ops:
        ends += bodies_of(op)[0].blocks[-1].ops[-1].operands[:1] if op.name in LOOPS and bodies_of(op) else []
    return set(flow_of(module).upstream(ends, lambda op, at: op.name not in SHAPE_READERS))
