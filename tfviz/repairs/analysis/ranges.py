"""The lowest and the highest number that a value can hold, in the `tf` dialect and in TOSA. NaN aside."""

import math
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tfviz.ir import Module, Op, Value
from tfviz.ir.flow import flow_of
from tfviz.ir.types import DTYPE_OF_ELEMENT
from tfviz.repairs.analysis.moves import GATHERS, KEEPING_ALL, moved, moves
from tfviz.sources.mlir.arguments import listed_names
from tfviz.sources.standins import MOST_FLOATS_KEPT, MOST_INTEGERS_KEPT


class Bounds(NamedTuple):
    low: float
    high: float

    @property
    def size(self) -> float:
        return max(-self.low, self.high)

    def within(self, other: "Bounds") -> bool:
        return other.low <= self.low and self.high <= other.high


_ANY = Bounds(-math.inf, math.inf)
_LARGEST_SIZE = 2**31 - 1
_MOST_ROUNDS = 2**30
_DEEPEST_LOOK = 100
_BY_NAME = {
    re.compile(r"(.*_)?masks?(_\d+)?"): Bounds(0, 1),
    re.compile(r"(.*_)?(input|position|token_type|segment)_ids"): Bounds(0, 2**24),
}
_SAME_AS = {
    **dict.fromkeys(("addv2", "addn", "biasadd"), "add"),
    **dict.fromkeys(("realdiv", "intdiv", "truncatediv"), "div"),
    **dict.fromkeys(("floormod", "truncatemod"), "mod"),
    "negate": "neg",
    "argmin": "argmax",
}
_WRAPPING = ("add", "sub", "mul", "neg", "sum", "cumsum", "pad", "square")


def limits_of(element: str) -> Bounds:
    if "int" not in DTYPE_OF_ELEMENT.get(element, ""):
        return Bounds(0, 1) if element == "i1" else _ANY
    limits = np.iinfo(DTYPE_OF_ELEMENT[element])
    return Bounds(limits.min, limits.max)


def verb_of(op: Op) -> str:
    """One word for `tf.Sum` and `tosa.reduce_sum`, and so on."""
    word = op.name.rpartition(".")[2].lower().replace("_", "").removeprefix("reduce")
    return _SAME_AS.get(word, word)


def named_bounds(module: Module) -> dict[Value, tuple[str, Bounds]]:
    """The integer inputs whose names say that they hold a mask or token ids."""
    arguments = module.entry.arguments if module.entry else []
    names = listed_names(module.entry, "inputs", [""] * len(arguments)) if module.entry else []
    return {
        argument: (name, bounds)
        for argument, name in zip(arguments, names, strict=True)
        for pattern, bounds in _BY_NAME.items()
        if not argument.is_float and pattern.fullmatch(name.lower())
    }


class Ranges:
    """`read` gives a constant's values, and `given` is what is taken for granted."""

    def __init__(
        self,
        module: Module,
        read: Callable[[Value], np.ndarray | None] = lambda value: value.constant,
        given: Iterable[tuple[Value, Bounds]] = (),
    ) -> None:
        self._flow, self._entry, self._read = flow_of(module), module.entry, read
        self._known = dict(given)
        self._depth = 0

    def of(self, value: Value) -> Bounds:
        if value not in self._known:
            limits = limits_of(value.element)
            if self._depth == _DEEPEST_LOOK:
                return limits
            # This is what a loop sees of the value that it carries.
            self._known[value] = limits
            self._depth += 1
            bounds = self._unwrapped(value)
            self._depth -= 1
            self._known[value] = bounds if bounds.within(limits) else limits
        return self._known[value]

    def may_overflow(self, value: Value) -> bool:
        """Whether the integer that an op computes may lie outside its type, and is more than an index."""
        # A branch whose result nothing takes may stay in the module, and run.
        is_outside = not self._unwrapped(value).within(limits_of(value.element))
        return is_outside and not (self._flow.is_needed(value) and self.ends_as_index(value))

    def ends_as_index(self, value: Value, or_else: Callable[[Op], bool] = lambda op: False) -> bool:
        """Whether it only picks rows. TensorFlow refuses an index that is out of range."""

        def passes(op: Op, at: int) -> bool:
            is_whole = bool(op.results) and op.results[0].element in ("i32", "i64")
            return is_whole and not or_else(op) and (moves(op, at) or verb_of(op) in (*_WRAPPING, "cast"))

        return all(
            (op.name in GATHERS and at == 1) or or_else(op) for op, at in self._flow.ends(value, passes)
        )

    def _unwrapped(self, value: Value) -> Bounds:
        sources = self._flow.sources(value)
        if sources != [value]:
            steps = [one for one in sources if self._counts(one, value)]
            low, high = _hull(self.of(one) for one in sources if one not in steps)
            return Bounds(low - _MOST_ROUNDS, high + _MOST_ROUNDS) if steps else Bounds(low, high)
        op = value.producer
        if op is None:
            return self._as_index(value)
        if op.is_constant:
            return _of_constant(self._read(value))
        if data := moved(op):
            return _hull(map(self.of, data))
        return self._computed(op, value)

    def _counts(self, step: Value, counter: Value) -> bool:
        """Whether a loop adds one to `counter` in each round. None goes on for a billion."""
        op = step.producer
        if op is None or step.is_float or verb_of(op) != "add" or len(op.operands) != 2:
            return False
        same = set(self._flow.sources(counter))
        return any(
            set(self._flow.sources(x)) == same and _of_constant(one.constant).size == 1
            for x, one in (op.operands, reversed(op.operands))
        )

    def _as_index(self, argument: Value) -> Bounds:
        def keeps_all(op: Op, at: int) -> bool:
            return at == 0 and (op.name in KEEPING_ALL or verb_of(op) == "cast") and len(op.results) == 1

        for op, at in self._flow.ends(argument, keeps_all) if not argument.is_float else ():
            if op.name in GATHERS and at == 1 and op.parent is self._entry and op.operands[0].sizes:
                way = self._flow.upstream(op.operands[1:2], keeps_all)
                if all(one.element in ("i32", "i64", argument.element) for one in way):
                    return Bounds(0, max(op.operands[0].sizes))
        return limits_of(argument.element)

    def _computed(self, op: Op, result: Value) -> Bounds:
        verb = verb_of(op)
        if verb in ("argmax", "shape", "shapen", "size", "rank", "where"):
            return Bounds(
                0, max(op.operands[0].sizes or [_LARGEST_SIZE]) if verb == "argmax" else _LARGEST_SIZE
            )
        if verb in ("sigmoid", "softmax", "relu6", "tanh", "erf", "sign"):
            return Bounds(-(verb in ("tanh", "erf", "sign")), 6 if verb == "relu6" else 1)
        if not result.is_float and (rest := self._remainder(op)):
            return rest
        formula = _FORMULAS.get(verb)
        if formula is None:
            return Bounds(0, math.inf) if verb in ("exp", "rsqrt", "sqrt", "softplus") else _ANY
        bounds = formula(op, *map(self.of, op.operands))
        if math.isnan(bounds.low) or math.isnan(bounds.high):
            return _ANY
        # Rounding moves a float a little, and never past 0.
        slack = 0.01 if result.is_float and verb not in _UNROUNDED else 0
        return _hull(_product(bounds, Bounds(one, one)) for one in (1 - slack, 1 + slack))

    def _remainder(self, op: Op) -> Bounds | None:
        """Those of `x / y * y` and of `x - x / y * y`, whose parts say little by themselves."""
        product = op.operands[1].producer if verb_of(op) == "sub" else op
        quotient = product.operands[0].producer if product and verb_of(product) == "mul" else None
        if not (product and quotient and verb_of(quotient) == "div"):
            return None
        (x, y), factor = quotient.operands, product.operands[1]
        if y is not factor and len({*self.of(y), *self.of(factor)}) > 1:
            return None
        low, high = _hull([self.of(x), Bounds(0, 0)])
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
        return _ANY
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
    return _ANY if is_unsure else bounds


def _hull(all_bounds: Iterable[Bounds]) -> Bounds:
    lows, highs = zip(*(list(all_bounds) or [_ANY]), strict=True)
    return Bounds(min(lows), max(highs))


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
    return Bounds(0, math.inf) if x.low >= 0 and y.low >= 0 else _ANY


def _sum(op: Op, x: Bounds, *_: Bounds) -> Bounds:
    given, result = op.operands[0].sizes, op.results[0].sizes
    terms = max(given) if given and verb_of(op) == "cumsum" else math.prod(given) // max(math.prod(result), 1)
    return _product(x, Bounds(0, terms if given else _LARGEST_SIZE))


def _whole(op: Op, x: Bounds) -> Bounds:
    if op.results[0].is_float and verb_of(op) == "cast":
        return x
    return Bounds(
        *(
            one(end) if math.isfinite(end) else end
            for one, end in zip((math.floor, math.ceil), x, strict=True)
        )
    )


def _bits(op: Op, x: Bounds, y: Bounds) -> Bounds:
    highs = [one.high for one in (x, y) if one.low >= 0]
    return Bounds(0, min(highs)) if highs else _ANY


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
    "clipbyvalue": lambda op, x, low, high: _hull([low, high]),
    "mod": lambda op, x, y: Bounds(0 if y.low >= 0 and op.name == "tf.FloorMod" else -y.size, y.size),
    "pad": lambda op, x, _, *fill: _hull([x, Bounds(0, 0), *fill]),
    "onehot": lambda op, _, __, on, off: _hull([on, off]),
    "bitwiseand": _bits,
    "div": _quotient,
    "floordiv": _quotient,
    "sum": _sum,
    "cumsum": _sum,
}
_FORMULAS |= dict.fromkeys(("max", "min", "mean"), lambda op, x, *_: x)
_FORMULAS |= dict.fromkeys(("cast", "floor", "ceil", "round", "rint"), _whole)
