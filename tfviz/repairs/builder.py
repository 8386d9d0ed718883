"""Builds tf ops with NumPy-like calls, and works out their result types."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from tfviz.ir import Op, Value
from tfviz.ir.attributes import dense, encode, filled
from tfviz.ir.building import InsertPoint
from tfviz.ir.types import DTYPE_OF_ELEMENT, Shape, TensorType
from tfviz.targets import Owner, Target

ValueLike = Value | ArrayLike

_PREDICATES = {"Equal", "NotEqual", "Greater", "GreaterEqual", "IsNan", "IsInf", "IsFinite"}
# The TOSA legalizer negates the opposite comparison, which is true for NaN.
_MIRRORED = {"Less": "Greater", "LessEqual": "GreaterEqual"}


class Decline(Exception):
    """Raised by a repair to leave an op as it is. The argument is the reason, which the user sees."""


class NotConstant(Decline):
    def __init__(self, operand: str) -> None:
        super().__init__(f"its {operand} operand is not a constant")
        self.operand = operand


class Builder:
    """Inserts ops in front of the op under repair. A call that would change nothing inserts nothing.

    A call that needs a static shape or a constant, and finds none, raises `Decline` with the reason.
    """

    def __init__(
        self,
        point: InsertPoint,
        anchor: Op,
        target: Target,
        notes: list[str],
        read: Callable[[Value], np.ndarray | None],
    ) -> None:
        self.target = target
        self.point = point
        self._anchor = anchor
        self._notes = notes
        self._read = read
        self._constants: dict[str, np.ndarray] = {}

    def note(self, change: str) -> None:
        """Tell the user of a change in behaviour."""
        self._notes.append(change)

    def attribute(self, name: str, default: Any = None) -> Any:
        """An attribute of the op under repair, as a Python value."""
        return self._anchor.attribute(name, default)

    def is_for(self, owner: Owner) -> bool:
        """Whether the target has this legalizer or specification."""
        return owner in self.target.parts

    def type(self, x: Value) -> TensorType:
        if x.tensor is None:
            raise Decline(f"{x.type} is not a tensor")
        return x.tensor

    def shape(self, x: Value) -> tuple[int, ...]:
        if not self.type(x).is_static:
            raise Decline(f"the shape of {x.type} is not static")
        return self.type(x).sizes

    def rank(self, x: Value) -> int:
        rank = self.type(x).rank
        if rank is None:
            raise Decline(f"the rank of {x.type} is unknown")
        return rank

    def element(self, x: Value) -> str:
        return self.type(x).element

    def limits(self, x: Value) -> tuple[float, float]:
        """The lowest and the highest finite number of its type."""
        info = (ml_dtypes.finfo if self.type(x).is_float else np.iinfo)(DTYPE_OF_ELEMENT[self.element(x)])
        return info.min, info.max

    def neutral(self, reduction: str, x: Value) -> float:
        """The value of its type that does not change a Sum, Prod, Min, Max, All or Any."""
        if reduction not in ("Min", "Max"):
            return reduction in ("Prod", "All")
        return ((-math.inf, math.inf) if x.is_float else self.limits(x))[reduction == "Min"]

    def constant(self, x: Value) -> np.ndarray | None:
        """The value of a constant, or None. Not for weights, which may be stand-ins."""
        return self._constants[x.name] if x.name in self._constants else self._read(x)

    def known(self, x: Value, what: str) -> np.ndarray:
        """The value of an operand that has to be a constant, such as the `axis`."""
        value = self.constant(x)
        if value is None:
            raise NotConstant(what)
        return value

    def ops(
        self, name: str, operands: Iterable[Value], types: Iterable[TensorType | str], /, **attributes: Any
    ) -> list[Value]:
        """Any op, with attributes as Python values."""
        encoded = {key: encode(value) for key, value in attributes.items()}
        return self.point.add(name, list(operands), types, encoded)

    def op(self, name: str, operands: Iterable[Value], type: TensorType | str, /, **attributes: Any) -> Value:
        """Any op with one result."""
        return self.ops(name, operands, [type], **attributes)[0]

    def like(
        self, operands: Iterable[Value], types: Iterable[TensorType | str], **attributes: Any
    ) -> list[Value]:
        """The op under repair again, with other operands and result types, and any attributes changed."""
        changed = {key: encode(value) for key, value in attributes.items()}
        return self.point.add(self._anchor.name, list(operands), types, self._anchor.attributes | changed)

    def const(self, values: ArrayLike, element: str = "i32") -> Value:
        array = np.asarray(values).astype(DTYPE_OF_ELEMENT[element])
        result = self.point.constant(dense(array), TensorType(array.shape, element))
        self._constants[result.name] = array
        return result

    def full(self, shape: Iterable[int], value: float, element: str) -> Value:
        """A constant that holds one value everywhere."""
        type = TensorType(tuple(shape), element)
        return self.point.constant(filled(value, type), type)

    def iota(self, shape: Sequence[int], axis: int, element: str = "i32") -> Value:
        """0, 1, 2... along `axis` of `shape`, with size 1 on the other axes."""
        sizes = [size if index == axis % len(shape) else 1 for index, size in enumerate(shape)]
        return self.const(np.arange(shape[axis]).reshape(sizes), element)

    def reshape(self, x: Value, shape: Iterable[int]) -> Value:
        """One size may be -1."""
        sizes = [int(size) for size in shape]
        if -1 in sizes:
            sizes[sizes.index(-1)] = math.prod(self.shape(x)) // max(1, -math.prod(sizes))
        if self.type(x).shape == tuple(sizes):
            return x
        return self._shaped("Reshape", [x, self.const(sizes)], sizes)

    def transpose(self, x: Value, order: Iterable[int]) -> Value:
        order = [axis % self.rank(x) for axis in order]
        if order == sorted(order):
            return x
        shape = self._sizes(x)
        return self._shaped("Transpose", [x, self.const(order)], [shape[axis] for axis in order])

    def move_axis(self, x: Value, source: int, destination: int) -> Value:
        order = list(range(self.rank(x)))
        order.insert(destination % len(order), order.pop(source))
        return self.transpose(x, order)

    def window(self, x: Value, begin: Iterable[int], size: Iterable[int]) -> Value:
        """The block of `size` that starts at `begin`."""
        size = tuple(size)
        if size == self.type(x).shape:
            return x
        if 0 in size:
            return self.full(size, 0, self.element(x))
        return self._shaped("Slice", [x, self.const(list(begin)), self.const(size)], size)

    def slice(self, x: Value, axis: int, start: int, stop: int) -> Value:
        """`x[start:stop]` along one axis, for 0 <= start <= stop <= its size."""
        begin, size = [0] * self.rank(x), list(self.shape(x))
        begin[axis], size[axis] = start, stop - start
        return self.window(x, begin, size)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        parts = [part for part in parts if self.shape(part)[axis]] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        shape = list(self.shape(parts[0]))
        shape[axis] = sum(self.shape(part)[axis] for part in parts)
        return self._shaped("ConcatV2", [*parts, self.const(axis % len(shape))], shape)

    def pad(self, x: Value, widths: Sequence[tuple[int, int]], value: Value | float = 0) -> Value:
        """`widths` holds the padding before and after each axis."""
        if value == 0 and np.any(widths):
            return self._shaped("Pad", [x, self.const(widths)], np.sum(widths, axis=1) + self.shape(x))
        # TOSA has no lowering of PadV2.
        for axis, sides in enumerate(widths):
            shape, parts = list(self.shape(x)), [x]
            for side, width in enumerate(sides):
                shape[axis] = width
                if width:
                    margin = (
                        self.broadcast(value, shape)
                        if isinstance(value, Value)
                        else self.full(shape, value, self.element(x))
                    )
                    parts.insert(side * len(parts), margin)
            x = self.concat(parts, axis)
        return x

    def reverse(self, x: Value, axes: Iterable[int]) -> Value:
        axes = [axis % self.rank(x) for axis in axes if self._sizes(x)[axis] != 1]
        return self.op("tf.ReverseV2", [x, self.const(axes)], x.type) if axes else x

    def tile(self, x: Value, multiples: Sequence[int]) -> Value:
        if all(multiple == 1 for multiple in multiples):
            return x
        return self._shaped("Tile", [x, self.const(multiples)], np.multiply(self.shape(x), multiples))

    def with_rank(self, x: Value, rank: int) -> Value:
        """`x` with leading axes of size 1 added."""
        return x if self.rank(x) >= rank else self.reshape(x, (1,) * (rank - self.rank(x)) + self.shape(x))

    def broadcast(self, x: Value, shape: Sequence[int]) -> Value:
        x = self.with_rank(x, len(shape))
        return self.tile(x, [new if old == 1 else 1 for old, new in zip(self.shape(x), shape, strict=True)])

    def take(self, x: Value, indices: ValueLike, axis: int = 0) -> Value:
        """`numpy.take`, for indices that are in range and not negative."""
        indices = self.cast(indices, "i32") if isinstance(indices, Value) else self.const(indices)
        shape, axis = self._sizes(x), axis % self.rank(x)
        sizes = shape[:axis] + self._sizes(indices) + shape[axis + 1 :]
        return self._shaped("GatherV2", [x, indices, self.const(axis)], sizes, batch_dims=0)

    def cast(self, x: Value, element: str) -> Value:
        if self.element(x) == element:
            return x
        return self.op("tf.Cast", [x], self.type(x).with_element(element), Truncate=False)

    def fit(self, x: Value, type: str) -> Value:
        """`x` as a type that knows more or less of its shape, which the text of its users may spell out."""
        return self.point.cast(x, type)

    def apply(self, name: str, *operands: ValueLike) -> Value:
        """The elementwise op `tf.NAME`, with broadcasting. Numbers take the type of the other operands."""
        if name in _MIRRORED:
            name, operands = _MIRRORED[name], operands[::-1]
        values, type = self._aligned(operands)
        return self.op(f"tf.{name}", values, type.with_element("i1") if name in _PREDICATES else type)

    def add(self, x: ValueLike, y: ValueLike) -> Value:
        return self.apply("AddV2", x, y)

    def sub(self, x: ValueLike, y: ValueLike) -> Value:
        return self.apply("Sub", x, y)

    def mul(self, x: ValueLike, y: ValueLike) -> Value:
        return self.apply("Mul", x, y)

    def div(self, x: ValueLike, y: ValueLike) -> Value:
        return self.apply("RealDiv", x, y)

    def select(self, condition: Value, x: ValueLike, y: ValueLike, element: str = "") -> Value:
        """`numpy.where`. `element` is needed only where both choices are numbers."""
        element = element or next(self.element(v) for v in (x, y) if isinstance(v, Value))
        values, type = self._aligned([condition, x, y], element)
        return self.op("tf.SelectV2", values, type)

    def reduce(self, name: str, x: Value, axes: Iterable[int], keepdims: bool = False) -> Value:
        """`name` is Sum, Prod, Mean, Max, Min, All or Any."""
        axes = sorted({axis % self.rank(x) for axis in axes})
        if not axes:
            return x
        sizes = enumerate(self._sizes(x))
        shape = [1 if axis in axes else size for axis, size in sizes if keepdims or axis not in axes]
        return self._shaped(name, [x, self.const(axes)], shape, keep_dims=keepdims)

    def matmul(self, x: Value, y: Value) -> Value:
        """`numpy.matmul`, for ranks of 2 and more."""
        left, right = self._sizes(x), self._sizes(y)
        shape = (*_broadcast([left[:-2], right[:-2]]), left[-2], right[-1])
        if len(shape) == 2:
            return self._shaped("MatMul", [x, y], shape, transpose_a=False, transpose_b=False)
        return self._shaped("BatchMatMulV2", [x, y], shape, adj_x=False, adj_y=False)

    def _sizes(self, x: Value) -> Shape:
        self.rank(x)
        return self.type(x).shape or ()

    def _shaped(
        self, name: str, operands: list[Value], shape: Iterable[int | None], **attributes: Any
    ) -> Value:
        return self.op(f"tf.{name}", operands, self.type(operands[0]).with_shape(shape), **attributes)

    def _aligned(self, operands: Sequence[ValueLike], element: str = "") -> tuple[list[Value], TensorType]:
        """The operands as values of one rank, which TOSA needs, and the type that they broadcast to."""
        element = element or next(self.element(x) for x in operands if isinstance(x, Value))
        shapes = [self.type(x).shape if isinstance(x, Value) else np.shape(x) for x in operands]
        rank = max(len(shape or ()) for shape in shapes)
        values = []
        for x in operands:
            if not isinstance(x, Value):
                values.append(self.const(np.array(x, ndmin=rank), element))
            else:
                values.append(self.with_rank(x, rank) if self.type(x).is_static else x)
        ranked = [shape for shape in shapes if shape is not None]
        return values, TensorType(_broadcast(ranked) if ranked == shapes else None, element)


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(
        next((size for size in sizes if size not in (1, None)), None if None in sizes else 1)
        for sizes in columns
    )
