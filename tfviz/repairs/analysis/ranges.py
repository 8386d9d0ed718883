"""Infers the lowest and the highest number that a `tf` or TOSA value can hold, ignoring NaN."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from tfviz.ir import Module, Op, Value
from tfviz.ir.analysis.flow import flow_of
from tfviz.repairs.analysis.accepted import accepted_bounds
from tfviz.repairs.analysis.bounds import LARGEST_SIZE, UNBOUNDED, Bounds, hull, limits_of
from tfviz.repairs.analysis.moves import GATHERS, moved, moves
from tfviz.sources.preparing.standins import MOST_FLOATS_KEPT, MOST_INTEGERS_KEPT

_MOST_ROUNDS = 2**30
_MAX_DEPTH = 100
_SAME_AS = {
    **dict.fromkeys(("addv2", "addn", "biasadd"), "add"),
    **dict.fromkeys(("realdiv", "intdiv", "truncatediv"), "div"),
    **dict.fromkeys(("floormod", "truncatemod"), "mod"),
    "negate": "neg",
    "argmin": "argmax",
}
_WRAPPING = ("add", "sub", "mul", "neg", "sum", "cumsum", "pad", "square")


def verb_of(op: Op) -> str:
    """Returns a name for `op` that both dialects share: `sum` for `tf.Sum` and `tosa.reduce_sum`."""
    word = op.name.rpartition(".")[2].lower().replace("_", "").removeprefix("reduce")
    return _SAME_AS.get(word, word)


class Ranges:
    """The range of each value of a module, in any run that TensorFlow accepts.

    `read` gives a constant's values, and `given` has ranges that are known from elsewhere. Without
    `looks_ahead`, a range follows only from how the value is computed, and not from how it is used.
    `rounding` is the share by which one op may move a float. The default is enough for 16 bits.
    """

    def __init__(
        self,
        module: Module,
        read: Callable[[Value], np.ndarray | None] = lambda value: value.constant,
        given: Mapping[Value, Bounds] | None = None,
        looks_ahead: bool = True,
        rounding: float = 0.01,
    ) -> None:
        self._module, self._flow, self._read = module, flow_of(module), read
        self._given, self._looks_ahead, self._rounding = given or {}, looks_ahead, rounding
        self._known: dict[Value, Bounds] = {}
        self._depth = 0

    def of(self, value: Value) -> Bounds:
        if value not in self._known:
            limits = limits_of(value.element)
            if self._depth == _MAX_DEPTH:
                return limits
            # A value that a loop carries depends on itself. The limits of its type end that recursion.
            self._known[value] = limits
            self._depth += 1
            bounds = self._unwrapped(value)
            self._depth -= 1
            bounds = bounds if bounds.within(limits) else limits
            for known in (self._given, {} if value.is_float or value.is_constant else self.accepted):
                bounds = bounds.limited_to(known.get(value, UNBOUNDED))
            self._known[value] = bounds
        return self._known[value]

    @cached_property
    def accepted(self) -> dict[Value, Bounds]:
        """The ranges outside which TensorFlow refuses to run."""
        if not self._looks_ahead:
            return {}
        return accepted_bounds(self._module, Ranges(self._module, self._read, self._given, False).of)

    def may_overflow(self, value: Value) -> bool:
        """Returns whether the integer `value` may overflow its type, and is used as more than an index."""
        # A branch whose result nothing takes may stay in the module, and run.
        is_outside = not self._unwrapped(value).within(limits_of(value.element))
        return is_outside and not (self._flow.is_needed(value) and self.ends_as_index(value))

    def ends_as_index(self, value: Value, or_else: Callable[[Op, int], bool] = lambda op, at: False) -> bool:
        """Returns whether every use of `value` ends as the index of a gather, or satisfies `or_else`.

        Such a value must be small, since TensorFlow refuses an index that is out of range.
        """

        def passes(op: Op, at: int) -> bool:
            is_whole = bool(op.results) and op.results[0].element in ("i32", "i64")
            return is_whole and not or_else(op, at) and (moves(op, at) or verb_of(op) in (*_WRAPPING, "cast"))

        return all(
            (op.name in GATHERS and at == 1) or or_else(op, at) for op, at in self._flow.ends(value, passes)
        )

    def _unwrapped(self, value: Value) -> Bounds:
        sources = self._flow.sources(value)
        if sources != [value]:
            steps = [source for source in sources if self._is_counter_step(source, value)]
            low, high = hull(self.of(source) for source in sources if source not in steps)
            return Bounds(low - _MOST_ROUNDS, high + _MOST_ROUNDS) if steps else Bounds(low, high)
        op = value.producer
        if op is None:
            return limits_of(value.element)
        if op.is_constant:
            return _of_constant(self._read(value))
        if data := moved(op):
            return hull(map(self.of, data))
        return self._computed(op, value)

    def _is_counter_step(self, step: Value, counter: Value) -> bool:
        """Returns whether `step` is `counter` plus or minus one. Such a loop is assumed to end."""
        op = step.producer
        if op is None or step.is_float or verb_of(op) != "add" or len(op.operands) != 2:
            return False
        same = set(self._flow.sources(counter))
        return any(
            set(self._flow.sources(x)) == same and _of_constant(increment.constant).size == 1
            for x, increment in (op.operands, reversed(op.operands))
        )

    def _computed(self, op: Op, result: Value) -> Bounds:
        verb = verb_of(op)
        if verb in ("argmax", "shape", "shapen", "size", "rank", "where"):
            return Bounds(
                0, max(op.operands[0].sizes or [LARGEST_SIZE]) if verb == "argmax" else LARGEST_SIZE
            )
        if verb in ("sigmoid", "softmax", "relu6", "tanh", "erf", "sign"):
            return Bounds(-(verb in ("tanh", "erf", "sign")), 6 if verb == "relu6" else 1)
        if not result.is_float and (rest := self._remainder(op)):
            return rest
        formula = _FORMULAS.get(verb)
        if formula is None:
            return Bounds(0, math.inf) if verb in ("exp", "rsqrt", "sqrt", "softplus") else UNBOUNDED
        bounds = formula(op, *map(self.of, op.operands))
        if math.isnan(bounds.low) or math.isnan(bounds.high):
            return UNBOUNDED
        # Rounding moves a float a little, and never past 0.
        slack = self._rounding if result.is_float and verb not in _UNROUNDED else 0
        return hull(_product(bounds, Bounds(factor, factor)) for factor in (1 - slack, 1 + slack))

    def _remainder(self, op: Op) -> Bounds | None:
        """Returns the range of `x / y * y` or `x - x / y * y`, which is tighter than that of its parts."""
        product = op.operands[1].producer if verb_of(op) == "sub" else op
        quotient = product.operands[0].producer if product and verb_of(product) == "mul" else None
        if not (product and quotient and verb_of(quotient) == "div"):
            return None
        (x, y), factor = quotient.operands, product.operands[1]
        if y is not factor and len({*self.of(y), *self.of(factor)}) > 1:
            return None
        low, high = hull([self.of(x), Bounds(0, 0)])
        if product is op:
            return Bounds(low, high)
        most = self.of(y).size - 1
        return Bounds(max(low, -most), min(high, most)) if op.operands[0] is x else None


@lru_cache(maxsize=8)
def ranges_of(module: Module) -> Ranges:
    return Ranges(module)


def bounds_of(value: Value) -> Bounds:
    owner = value.producer or value.block.owner
    return ranges_of(owner.module).of(value) if owner else limits_of(value.element)


def _of_constant(values: np.ndarray | None) -> Bounds:
    if values is None or not values.size or values.dtype.kind not in "biufV":
        return UNBOUNDED
    is_whole = values.dtype.kind in "biu"
    distinct = np.asarray(values.flat[0]) if not any(values.strides) else values
    numbers = (
        distinct.astype(np.int8) if values.dtype == bool else distinct if is_whole else distinct.astype(float)
    )
    bounds = Bounds(numbers.min().item(), numbers.max().item())
    if is_whole and values.size > MOST_INTEGERS_KEPT and values.dtype != bool:
        # A stand-in is near the end of the real range that is farthest from 0.
        return Bounds(-bounds.size, bounds.size)
    is_unsure = not is_whole and (math.isnan(bounds.low) or (values.size > MOST_FLOATS_KEPT and bounds.size))
    return UNBOUNDED if is_unsure else bounds


def _product(x: Bounds, y: Bounds) -> Bounds:
    ends = [a * b if a and b else 0 for a in x for b in y]
    return Bounds(min(ends), max(ends))


def _square(x: Bounds) -> Bounds:
    return Bounds(0, x.size * x.size)


def _quotient(op: Op, x: Bounds, y: Bounds) -> Bounds:
    if not op.results[0].is_float:
        least = max(y.low, -y.high, 1)
        most = x.size // least + (op.name == "tf.FloorDiv" and least > 1)
        return Bounds(0 if x.low >= 0 and y.low >= 0 else -most, most)
    if op.name in ("tf.RealDiv", "tf.Div") and (y.low > 0 or y.high < 0):
        return _product(x, Bounds(1 / y.high, 1 / y.low))
    return Bounds(0, math.inf) if x.low >= 0 and y.low >= 0 else UNBOUNDED


def _sum(op: Op, x: Bounds, *_: Bounds) -> Bounds:
    given, result = op.operands[0].sizes, op.results[0].sizes
    terms = max(given) if given and verb_of(op) == "cumsum" else math.prod(given) // max(math.prod(result), 1)
    return _product(x, Bounds(0, terms if given else LARGEST_SIZE))


def _whole(op: Op, x: Bounds) -> Bounds:
    if op.results[0].is_float and verb_of(op) == "cast":
        return x
    return Bounds(
        *(
            rounded(end) if math.isfinite(end) else end
            for rounded, end in zip((math.floor, math.ceil), x, strict=True)
        )
    )


def _bits(op: Op, x: Bounds, y: Bounds) -> Bounds:
    highs = [bounds.high for bounds in (x, y) if bounds.low >= 0]
    return Bounds(0, min(highs)) if highs else UNBOUNDED


_UNROUNDED = ("neg", "abs", "relu", "maximum", "minimum", "clipbyvalue", "max", "min", "floor", "ceil", "pad")
_FORMULAS: dict[str, Any] = {
    "add": lambda op, *terms: Bounds(sum(x.low for x in terms), sum(x.high for x in terms)),
    "sub": lambda op, x, y: Bounds(x.low - y.high, x.high - y.low),
    "mul": lambda op, x, y, *_: _square(x) if op.operands[0] is op.operands[1] else _product(x, y),
    "square": lambda op, x: _square(x),
    "squareddifference": lambda op, x, y: _square(Bounds(x.low - y.high, x.high - y.low)),
    "neg": lambda op, x, *_: Bounds(-x.high, -x.low),
    "abs": lambda op, x: Bounds(max(x.low, -x.high, 0), x.size),
    "relu": lambda op, x: Bounds(max(x.low, 0), max(x.high, 0)),
    "maximum": lambda op, x, y: Bounds(max(x.low, y.low), max(x.high, y.high)),
    "minimum": lambda op, x, y: Bounds(min(x.low, y.low), min(x.high, y.high)),
    "clipbyvalue": lambda op, x, low, high: hull([low, high]),
    "mod": lambda op, x, y: Bounds(0 if y.low >= 0 and op.name == "tf.FloorMod" else -y.size, y.size),
    "pad": lambda op, x, _, *fill: hull([x, Bounds(0, 0), *fill]),
    "onehot": lambda op, _, __, on, off: hull([on, off]),
    "bitwiseand": _bits,
    "div": _quotient,
    "floordiv": _quotient,
    "sum": _sum,
    "cumsum": _sum,
}
_FORMULAS |= dict.fromkeys(("max", "min", "mean"), lambda op, x, *_: x)
_FORMULAS |= dict.fromkeys(("cast", "floor", "ceil", "round", "rint"), _whole)
