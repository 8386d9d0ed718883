"""Builds tf ops with NumPy-like calls, and works out their result types."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from tfviz.ir import Op, Value
from tfviz.ir.attributes import dense, encode, filled
from tfviz.ir.editing.building import InsertPoint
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
    """Builds the ops that replace the op under repair. Each repair is given one as `build`.

    The methods insert `tf` ops in front of that op and return their results. A call that would change nothing
    inserts nothing. A call that needs a static shape or a constant, and finds none, raises `Decline` with the
    reason. Element types have MLIR's names, such as "f32", "i32" and "i1".

    Example:
        @tfviz.repair("tf.Softsign")
        def softsign(op, build):
            [x] = op.operands
            return build.div(x, build.add(build.apply("Abs", x), 1))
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
        """Adds the sentence `change` to the lowering's notes, to report a change in behaviour."""
        self._notes.append(change)

    def attribute(self, name: str, default: Any = None) -> Any:
        """Returns the attribute `name` of the op under repair as a Python value, or else `default`."""
        return self._anchor.attribute(name, default)

    def is_for(self, owner: Owner) -> bool:
        """Returns whether the target uses `owner`, which is a legalizer or a specification."""
        return owner in self.target.parts

    def type(self, x: Value) -> TensorType:
        """Returns the tensor type of `x`, and declines if `x` is not a tensor."""
        if x.tensor is None:
            raise Decline(f"{x.type} is not a tensor")
        return x.tensor

    def shape(self, x: Value) -> tuple[int, ...]:
        """Returns the shape of `x`, such as `(2, 3)`, and declines if it is not static."""
        if not self.type(x).is_static:
            raise Decline(f"the shape of {x.type} is not static")
        return self.type(x).sizes

    def rank(self, x: Value) -> int:
        """Returns the number of axes of `x`, and declines if that is unknown."""
        rank = self.type(x).rank
        if rank is None:
            raise Decline(f"the rank of {x.type} is unknown")
        return rank

    def element(self, x: Value) -> str:
        """Returns the element type of `x`, such as "f32"."""
        return self.type(x).element

    def limits(self, x: Value) -> tuple[float, float]:
        """Returns the lowest and the highest finite number of the element type of `x`."""
        info = (ml_dtypes.finfo if self.type(x).is_float else np.iinfo)(DTYPE_OF_ELEMENT[self.element(x)])
        return info.min, info.max

    def neutral(self, reduction: str, x: Value) -> float:
        """Returns the neutral element of `reduction` for the element type of `x`.

        `reduction` is "Sum", "Prod", "Min", "Max", "All" or "Any". For floats, `build.neutral("Max", x)` is
        `-inf`.
        """
        if reduction not in ("Min", "Max"):
            return reduction in ("Prod", "All")
        return ((-math.inf, math.inf) if x.is_float else self.limits(x))[reduction == "Min"]

    def constant(self, x: Value) -> np.ndarray | None:
        """Returns the elements of `x` if it is a constant, or else None.

        Use it for axes, sizes and indices. Do not use it for weights, which may be stand-ins.
        """
        return self._constants[x.name] if x.name in self._constants else self._read(x)

    def known(self, x: Value, what: str) -> np.ndarray:
        """Returns the elements of the constant `x`, and declines if it is not a constant.

        `what` names the operand in the reason: `build.known(op.operands[1], "axis")`.
        """
        value = self.constant(x)
        if value is None:
            raise NotConstant(what)
        return value

    def ops(
        self, name: str, operands: Iterable[Value], types: Iterable[TensorType | str], /, **attributes: Any
    ) -> list[Value]:
        """Inserts any op, and returns its results.

        Args:
            name: The op's name, with its dialect.
            operands: The values that it takes.
            types: The type of each result, as a `TensorType` or as MLIR text.
            **attributes: Its attributes, as Python values.

        Example:
            a, b = build.ops("tf.Unpack", [x], ["tensor<3xf32>"] * 2, axis=0)
        """
        encoded = {key: encode(value) for key, value in attributes.items()}
        return self.point.add(name, list(operands), types, encoded)

    def op(self, name: str, operands: Iterable[Value], type: TensorType | str, /, **attributes: Any) -> Value:
        """Inserts the op `name` with `operands` and `attributes`, and returns its one result, of `type`.

        For example: `build.op("tf.LeakyRelu", [x], x.type, alpha=0.1)`.
        """
        return self.ops(name, operands, [type], **attributes)[0]

    def like(
        self, operands: Iterable[Value], types: Iterable[TensorType | str], **attributes: Any
    ) -> list[Value]:
        """Inserts a copy of the op under repair, and returns its results.

        Args:
            operands: The values that the copy takes.
            types: The type of each of its results.
            **attributes: The attributes to change, as Python values. The others are copied.

        Example:
            [y] = build.like([build.apply("Abs", x)], op.result_types)
        """
        changed = {key: encode(value) for key, value in attributes.items()}
        return self.point.add(self._anchor.name, list(operands), types, self._anchor.attributes | changed)

    def const(self, values: ArrayLike, element: str = "i32") -> Value:
        """Returns a constant of `values` with the type `element`: `build.const([0.5, 2], "f32")`."""
        array = np.asarray(values).astype(DTYPE_OF_ELEMENT[element])
        result = self.point.constant(dense(array), TensorType(array.shape, element))
        self._constants[result.name] = array
        return result

    def full(self, shape: Iterable[int], value: float, element: str) -> Value:
        """Returns a constant of `shape` and the type `element` that is filled with `value`."""
        type = TensorType(tuple(shape), element)
        return self.point.constant(filled(value, type), type)

    def iota(self, shape: Sequence[int], axis: int, element: str = "i32") -> Value:
        """Returns the constant 0, 1, 2... of the type `element`, along `axis` of `shape`.

        Its other axes have size 1: `build.iota((2, 3), 1)` is `[[0, 1, 2]]`.
        """
        sizes = [size if index == axis % len(shape) else 1 for index, size in enumerate(shape)]
        return self.const(np.arange(shape[axis]).reshape(sizes), element)

    def reshape(self, x: Value, shape: Iterable[int]) -> Value:
        """Returns `x` with the new `shape`, in which one size may be -1: `build.reshape(x, (-1, 4))`."""
        sizes = [int(size) for size in shape]
        if -1 in sizes:
            sizes[sizes.index(-1)] = math.prod(self.shape(x)) // max(1, -math.prod(sizes))
        if self.type(x).shape == tuple(sizes):
            return x
        return self._shaped("Reshape", [x, self.const(sizes)], sizes)

    def transpose(self, x: Value, order: Iterable[int]) -> Value:
        """Returns `x` with its axes in `order`, as `numpy.transpose` does."""
        order = [axis % self.rank(x) for axis in order]
        if order == sorted(order):
            return x
        shape = self._sizes(x)
        return self._shaped("Transpose", [x, self.const(order)], [shape[axis] for axis in order])

    def move_axis(self, x: Value, source: int, destination: int) -> Value:
        """Returns `x` with the axis `source` moved to `destination`, as `numpy.moveaxis` does."""
        order = list(range(self.rank(x)))
        order.insert(destination % len(order), order.pop(source))
        return self.transpose(x, order)

    def window(self, x: Value, begin: Iterable[int], size: Iterable[int]) -> Value:
        """Returns the block of `x` that starts at `begin` and has the shape `size`.

        For example, `build.window(x, (0, 1), (2, 2))` is `x[0:2, 1:3]`.
        """
        size = tuple(size)
        if size == self.type(x).shape:
            return x
        if 0 in size:
            return self.full(size, 0, self.element(x))
        return self._shaped("Slice", [x, self.const(list(begin)), self.const(size)], size)

    def slice(self, x: Value, axis: int, start: int, stop: int) -> Value:
        """Returns `x[start:stop]` along `axis`. It needs 0 <= start <= stop <= the size of that axis."""
        begin, size = [0] * self.rank(x), list(self.shape(x))
        begin[axis], size[axis] = start, stop - start
        return self.window(x, begin, size)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        """Returns `parts` joined along `axis`, as `numpy.concatenate` does."""
        parts = [part for part in parts if self.shape(part)[axis]] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        shape = list(self.shape(parts[0]))
        shape[axis] = sum(self.shape(part)[axis] for part in parts)
        return self._shaped("ConcatV2", [*parts, self.const(axis % len(shape))], shape)

    def pad(self, x: Value, widths: Sequence[tuple[int, int]], value: Value | float = 0) -> Value:
        """Returns `x` padded with `value`, which is a number or a scalar.

        `widths` has a pair (before, after) for each axis: `build.pad(x, [(0, 0), (1, 2)])`.
        """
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
        """Returns `x` reversed along each of `axes`, as `numpy.flip` does."""
        axes = [axis % self.rank(x) for axis in axes if self._sizes(x)[axis] != 1]
        return self.op("tf.ReverseV2", [x, self.const(axes)], x.type) if axes else x

    def tile(self, x: Value, multiples: Sequence[int]) -> Value:
        """Returns `x` repeated `multiples[axis]` times along each axis."""
        if all(multiple == 1 for multiple in multiples):
            return x
        return self._shaped("Tile", [x, self.const(multiples)], np.multiply(self.shape(x), multiples))

    def with_rank(self, x: Value, rank: int) -> Value:
        """Returns `x` with leading axes of size 1 added, so that it has at least `rank` axes."""
        return x if self.rank(x) >= rank else self.reshape(x, (1,) * (rank - self.rank(x)) + self.shape(x))

    def broadcast(self, x: Value, shape: Sequence[int]) -> Value:
        """Returns `x` broadcast to `shape`, as `numpy.broadcast_to` does."""
        x = self.with_rank(x, len(shape))
        return self.tile(x, [new if old == 1 else 1 for old, new in zip(self.shape(x), shape, strict=True)])

    def take(self, x: Value, indices: ValueLike, axis: int = 0) -> Value:
        """Returns the slices of `x` at `indices` along `axis`, as `numpy.take` does.

        `indices` is a value or numbers, in range and not negative: `build.take(x, [2, 0], axis=1)`.
        """
        indices = self.cast(indices, "i32") if isinstance(indices, Value) else self.const(indices)
        shape, axis = self._sizes(x), axis % self.rank(x)
        sizes = shape[:axis] + self._sizes(indices) + shape[axis + 1 :]
        return self._shaped("GatherV2", [x, indices, self.const(axis)], sizes, batch_dims=0)

    def cast(self, x: Value, element: str) -> Value:
        """Returns `x` converted to the type `element`: `build.cast(x, "f32")`."""
        if self.element(x) == element:
            return x
        return self.op("tf.Cast", [x], self.type(x).with_element(element), Truncate=False)

    def fit(self, x: Value, type: str) -> Value:
        """Returns `x` cast to `type`, which may differ from its own only in which sizes are static."""
        return self.point.cast(x, type)

    def apply(self, name: str, *operands: ValueLike) -> Value:
        """Returns the elementwise op `tf.<name>` of `operands`, with broadcasting.

        A number takes the type of the first operand that is a value: `build.apply("Maximum", x, 0)`.
        """
        if name in _MIRRORED:
            name, operands = _MIRRORED[name], operands[::-1]
        values, type = self._aligned(operands)
        return self.op(f"tf.{name}", values, type.with_element("i1") if name in _PREDICATES else type)

    def add(self, x: ValueLike, y: ValueLike) -> Value:
        """Returns `x + y`, with broadcasting. One of the two may be a number or an array."""
        return self.apply("AddV2", x, y)

    def sub(self, x: ValueLike, y: ValueLike) -> Value:
        """Returns `x - y`, with broadcasting. One of the two may be a number or an array."""
        return self.apply("Sub", x, y)

    def mul(self, x: ValueLike, y: ValueLike) -> Value:
        """Returns `x * y`, with broadcasting. One of the two may be a number or an array."""
        return self.apply("Mul", x, y)

    def div(self, x: ValueLike, y: ValueLike) -> Value:
        """Returns `x / y` as `tf.RealDiv`, with broadcasting. One of the two may be a number or an array."""
        return self.apply("RealDiv", x, y)

    def select(self, condition: Value, x: ValueLike, y: ValueLike, element: str = "") -> Value:
        """Returns `x` where `condition` is true and `y` elsewhere, as `numpy.where` does.

        `element` is the result's element type. It is needed only if both `x` and `y` are numbers:
        `build.select(mask, 1, 0, "f32")`.
        """
        element = element or next(self.element(v) for v in (x, y) if isinstance(v, Value))
        values, type = self._aligned([condition, x, y], element)
        return self.op("tf.SelectV2", values, type)

    def reduce(self, name: str, x: Value, axes: Iterable[int], keepdims: bool = False) -> Value:
        """Returns `x` reduced over `axes`, which stay with size 1 if `keepdims` is true.

        `name` is "Sum", "Prod", "Mean", "Max", "Min", "All" or "Any": `build.reduce("Sum", x, [-1])`.
        """
        axes = sorted({axis % self.rank(x) for axis in axes})
        if not axes:
            return x
        sizes = enumerate(self._sizes(x))
        shape = [1 if axis in axes else size for axis, size in sizes if keepdims or axis not in axes]
        return self._shaped(name, [x, self.const(axes)], shape, keep_dims=keepdims)

    def matmul(self, x: Value, y: Value) -> Value:
        """Returns `x @ y`, as `numpy.matmul` does. Both need at least two axes."""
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
        """Returns the operands as values of one rank, which TOSA needs, and the type they broadcast to."""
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
