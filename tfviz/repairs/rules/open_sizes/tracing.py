"""Reads a shape operand as the sizes that it was computed from."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.analysis.flow import Use, flow_of
from tfviz.repairs.analysis.bounds import LARGEST_SIZE
from tfviz.repairs.builder import Decline
from tfviz.repairs.rules.indexing.ranks import ELEMENTWISE
from tfviz.repairs.rules.open_sizes.sizes import Size, Sizes

_LONGEST_SHAPE = 32
LARGEST_FACTOR = 2**8
"""The largest safe factor of a size. A larger product may round in `float32`, or overflow `int32`."""
# A narrower type might round or wrap a size. A boolean is held as 0 or 1.
_ELEMENTS = ("i1", "i32", "i64", "f32", "f64")
_REDUCTIONS = {
    "Prod": "multiply",
    "Sum": "add",
    "Max": "maximum",
    "Min": "minimum",
    "All": "minimum",
    "Any": "maximum",
}
_UNCHANGING = ("Identity", "Cast", "Reshape", "ExpandDims", "Squeeze", "StopGradient", "Floor", "Ceil")
_MOVES = (
    "Pack",
    "ConcatV2",
    "Unpack",
    "SplitV",
    "Fill",
    "GatherV2",
    "StridedSlice",
    "Slice",
    "Transpose",
    "ReverseV2",
)


def _plain(name: str) -> Callable[[Sizes, Size, Size], Size]:
    return lambda sizes, x, y: sizes.apply(name, x, y)


def _comparison(direction: str) -> Callable[[Sizes, Size, Size], Size]:
    return lambda sizes, x, y: sizes.select(direction, x, y, 1, 0)


def _negated(sizes: Sizes, x: Size) -> Size:
    return sizes.apply("subtract", 0, x)


def _chosen(sizes: Sizes, condition: Size, x: Size, y: Size) -> Size:
    return sizes.select("NE", condition, 0, x, y)


_DIVISIONS: dict[str, Callable[..., Size]] = {
    "FloorDiv": Sizes.floor_quotient,
    "FloorMod": Sizes.floor_remainder,
    "TruncateDiv": _plain("divide"),
    "Div": _plain("divide"),
    "Mod": _plain("remainder"),
    "TruncateMod": _plain("remainder"),
}
_ELEMENTWISE: dict[str, Callable[..., Size]] = {
    **_DIVISIONS,
    "Add": _plain("add"),
    "AddV2": _plain("add"),
    "Sub": _plain("subtract"),
    "Mul": _plain("multiply"),
    "Maximum": _plain("maximum"),
    "Minimum": _plain("minimum"),
    "LogicalAnd": _plain("minimum"),
    "LogicalOr": _plain("maximum"),
    "LogicalNot": lambda sizes, x: sizes.apply("subtract", 1, x),
    "Neg": _negated,
    "ZerosLike": lambda sizes, x: 0,
    "OnesLike": lambda sizes, x: 1,
    "Abs": lambda sizes, x: sizes.apply("maximum", x, _negated(sizes, x)),
    "Square": lambda sizes, x: sizes.apply("multiply", x, x),
    "Relu": Sizes.at_least_zero,
    "ClipByValue": lambda sizes, x, low, high: sizes.apply("maximum", sizes.apply("minimum", x, high), low),
    "Equal": _comparison("EQ"),
    "NotEqual": _comparison("NE"),
    "Less": _comparison("LT"),
    "LessEqual": _comparison("LE"),
    "Greater": _comparison("GT"),
    "GreaterEqual": _comparison("GE"),
    "SelectV2": _chosen,
}


def decides_a_size(value: Value) -> bool:
    """Return whether `value` reaches an operand that sets an open size. Any other may not fit in 32 bits."""
    users = (op for op, _ in _small_uses(value) if op.name not in ELEMENTWISE)
    return any(result.tensor and not result.tensor.is_static for op in users for result in op.results)


def require_traced(sizes: Sizes, x: Value, what: str) -> list[Size]:
    """Returns `traced(sizes, x)`, and declines if that is None. `what` names the operand in the reason."""
    if (found := traced(sizes, x)) is None:
        raise Decline(f"its {what} depends on more than whole-number arithmetic on the sizes of the inputs")
    return found


def traced(sizes: Sizes, x: Value) -> list[Size] | None:
    """Returns the flattened elements of `x` if they follow from sizes and integers alone, or else None."""
    found = _SizeTracer(sizes).elements(x)
    return None if found is None else found.ravel().tolist()


class _SizeTracer:
    """Holds each value as an array of `Size` objects, so that NumPy can broadcast and move them."""

    def __init__(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._found: dict[Value, np.ndarray | None] = {}

    def elements(self, x: Value) -> np.ndarray | None:
        if x not in self._found:
            found = self._traced(x, x.producer) if x.producer and _is_small(x) else None
            self._found[x] = None if found is None else np.array(found, object).reshape(x.sizes)
        return self._found[x]

    def _traced(self, x: Value, op: Op) -> object:
        sizes, name = self._sizes, op.name.removeprefix("tf.")
        if (values := sizes.build.constant(x)) is not None:
            is_whole = values.dtype.kind in "biu" or (
                values.dtype.kind == "f" and bool((np.isfinite(values) & (values == np.round(values))).all())
            )
            return (
                np.clip(values.astype(float), -(2**31), 2**31 - 1).astype(int).tolist() if is_whole else None
            )
        if name in ("Shape", "Size") and op.operands[0].shape is not None:
            return sizes.of(op.operands[0]) if name == "Shape" else sizes.product(sizes.of(op.operands[0]))
        if x.element not in _ELEMENTS or name not in (*_ELEMENTWISE, *_REDUCTIONS, *_UNCHANGING, *_MOVES):
            return None
        operands = [found for operand in op.operands if (found := self.elements(operand)) is not None]
        if len(operands) < len(op.operands) or (name == "Div" and x.is_float):
            return None
        if name == "Cast" and x.element == "i1":
            return self._each(_comparison("NE"), operands[0], 0)
        if not _is_exact_in_32_bits(x, name, operands):
            return None
        if name in _ELEMENTWISE:
            is_undefined = name in _DIVISIONS and 0 in operands[1]
            return None if is_undefined else self._each(_ELEMENTWISE[name], *operands)
        return operands[0] if name in _UNCHANGING else _moved(sizes, op, x.position, operands)

    def _each(self, function: Callable[..., Size], *operands: object) -> object:
        arrays = [np.array(operand, object) for operand in operands]
        return np.frompyfunc(partial(function, self._sizes), len(arrays), 1)(*arrays)


def _is_exact_in_32_bits(result: Value, name: str, operands: list[np.ndarray]) -> bool:
    """Return whether `int32` gives what the op's own type does, where the final size fits."""
    numbers = (abs(size) for operand in operands for size in operand.flat if isinstance(size, int))
    largest = max(numbers, default=0)
    if result.element == "i32" or name in ("Minimum", "Maximum", "ClipByValue", *_UNCHANGING, *_MOVES):
        return True
    # A larger constant was clipped to 32 bits, which is harmless only for the ops above.
    if largest >= LARGEST_SIZE:
        return False
    if name != "Mul" or largest <= LARGEST_FACTOR:
        return True
    # A large product that is divided again may be a small size, as in `n * 44100 // 16000`.
    return not result.is_float and not any(op.name[3:] in _DIVISIONS for op, _ in _small_uses(result))


def _small_uses(value: Value) -> list[Use]:
    """Return the uses of `value`, and of all the small tensors that are computed from it."""
    flow = flow_of(value.block.ops[0].module)
    reached = flow.downstream([value], lambda op, at: all(map(_is_small, op.results)))
    return [use for small in reached for use in flow.uses(small)]


def _is_small(x: Value) -> bool:
    return x.tensor is not None and x.tensor.is_static and x.tensor.element_count <= _LONGEST_SHAPE


def _moved(sizes: Sizes, op: Op, position: int, operands: list[np.ndarray]) -> object:
    name, (first, *others) = op.name.removeprefix("tf."), operands
    if name == "Pack":
        return np.stack(operands, op.attribute("axis", 0))
    if name == "Unpack":
        return np.take(first, position, op.attribute("axis", 0))
    if name == "Fill":
        return np.broadcast_to(others[0], op.results[0].sizes)
    if name == "ConcatV2":
        axis = operands[-1].item()
        return np.concatenate(operands[:-1], axis) if isinstance(axis, int) else None
    numbers = [other.ravel().tolist() for other in others]
    if not all(isinstance(number, int) for row in numbers for number in row):
        return None
    if name == "SplitV":
        axis = numbers[1][0]
        lengths = [result.sizes[axis] for result in op.results if result.tensor and result.tensor.is_static]
        is_known = len(lengths) == len(op.results)
        return np.split(first, np.cumsum(lengths[:-1]), axis)[position] if is_known else None
    if name == "Transpose":
        return first.transpose(numbers[0])
    if name == "ReverseV2":
        return np.flip(first, numbers[0])
    if name == "Slice":
        spans = zip(numbers[0], op.results[0].sizes, strict=True)
        return first[tuple(slice(start, start + size) for start, size in spans)]
    if first.ndim != 1:
        return None
    if name in _REDUCTIONS:
        return reduce(partial(sizes.apply, _REDUCTIONS[name]), first) if numbers[0] and first.size else None
    if name == "GatherV2":
        return first[numbers[0]] if all(0 <= at < len(first) for at in numbers[0]) else None
    return _sliced(op, first, numbers)


def _sliced(op: Op, elements: np.ndarray, numbers: list[list[int]]) -> object:
    if len(numbers[0]) != 1 or op.attribute("ellipsis_mask") or op.attribute("new_axis_mask"):
        return None
    [begin], [end], [step] = numbers
    if op.attribute("shrink_axis_mask"):
        return elements[begin]
    return elements[
        None if op.attribute("begin_mask") else begin : None if op.attribute("end_mask") else end : step
    ]
