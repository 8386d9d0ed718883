"""Tensor types as MLIR spells them."""

import math
import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from tfviz.ir.parsing.syntax import split_list

Shape = tuple[int | None, ...]

# TensorFlow and NumPy share these names.
ELEMENT_OF_DTYPE = {
    "bool": "i1",
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    "bfloat16": "bf16",
    "complex64": "complex<f32>",
    "complex128": "complex<f64>",
    "string": "!tf_type.string",
}
DTYPE_OF_ELEMENT = {element: dtype for dtype, element in ELEMENT_OF_DTYPE.items()}

_TENSOR = re.compile(r"tensor<(\*x|(?:(?:\d+|\?)x)*)(.+?)(?:, #.*)?>", re.DOTALL)
_HANDLE = re.compile(r"!tf_type\.(?:resource|variant)<(.*)>")
_UNIFORM = re.compile(r"!quant\.uniform<([iu]\d+)(?:<[^>]*>)?:\w+(?::\d+)?, \{?([^}>]*)\}?>")


@dataclass(frozen=True)
class Quantization:
    """Uniform quantization, value = scale * (stored - zero point), per tensor or per channel."""

    storage: str
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]

    def __str__(self) -> str:
        if len(self.scales) > 1:
            return f"{len(self.scales)} scales"
        return f"s={self.scales[0]:.3g} z={self.zero_points[0]}"


@dataclass(frozen=True)
class TensorType:
    """A tensor's type. `shape` is None if the rank is unknown, and has None for each unknown size."""

    shape: Shape | None
    element: str

    @staticmethod
    def of(array: Any) -> "TensorType":
        """Returns the type of a NumPy array or a tensor."""
        return TensorType(tuple(array.shape), ELEMENT_OF_DTYPE[array.dtype.name])

    @staticmethod
    def resource(value_type: "TensorType | None" = None) -> "TensorType":
        """Returns the type of a handle to a variable of the given type."""
        return TensorType((), f"!tf_type.resource<{value_type}>" if value_type else "!tf_type.resource")

    def __str__(self) -> str:
        if self.shape is None:
            return f"tensor<*x{self.element}>"
        sizes = "".join("?x" if size is None else f"{size}x" for size in self.shape)
        return f"tensor<{sizes}{self.element}>"

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def is_static(self) -> bool:
        return self.shape is not None and None not in self.shape

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape of a static type."""
        if self.shape is None or None in self.shape:
            raise ValueError(f"{self} has no static shape")
        return tuple(size or 0 for size in self.shape)

    @property
    def element_count(self) -> int:
        return math.prod(self.sizes)

    @property
    def is_float(self) -> bool:
        return self.element.startswith(("f", "bf"))

    @property
    def dtype(self) -> str | None:
        """The NumPy and TensorFlow name of the element type, where it has one."""
        return DTYPE_OF_ELEMENT.get(self.element)

    @cached_property
    def quantization(self) -> Quantization | None:
        if (found := _UNIFORM.fullmatch(self.element)) is None:
            return None
        pairs = [pair.partition(":") for pair in found[2].split(",")]
        scales, zero_points = (
            tuple(_double(pair[0].strip()) for pair in pairs),
            tuple(int(pair[2] or 0) for pair in pairs),
        )
        return Quantization(found[1].replace("u", "ui"), scales, zero_points)

    @property
    def stored(self) -> "TensorType":
        """The type with a quantized element type replaced by its storage integer type."""
        return self.with_element(self.quantization.storage) if self.quantization else self

    @property
    def value_type(self) -> "TensorType | None":
        """The type of a variable's value or a list's elements, where this is a handle that states it."""
        return tensor_type(handle[1]) if (handle := _HANDLE.fullmatch(self.element)) else None

    def with_shape(self, shape: Iterable[int | None]) -> "TensorType":
        return TensorType(tuple(None if size is None else int(size) for size in shape), self.element)

    def with_element(self, element: str) -> "TensorType":
        return TensorType(self.shape, element)


def _double(text: str) -> float:
    """Parses a scale. MLIR prints a number that has no short decimal form as hexadecimal bits."""
    return struct.unpack(">d", bytes.fromhex(text[2:]))[0] if text.startswith("0x") else float(text)


@lru_cache(maxsize=8192)
def tensor_type(text: str) -> TensorType | None:
    """Parses a tensor type. Returns None for any other type."""
    match = _TENSOR.fullmatch(text)
    if match is None:
        return None
    sizes, element = match.groups()
    if sizes == "*x":
        return TensorType(None, element)
    return TensorType(tuple(None if size == "?" else int(size) for size in sizes.split("x")[:-1]), element)


@lru_cache(maxsize=8192)
def shaped_type(text: str) -> TensorType | None:
    """Returns the shape and the element type of a tensor, a memref or a vector, and None for other types."""
    kind, _, rest = text.partition("<")
    if kind in ("memref", "vector") and rest:
        return tensor_type(f"tensor<{''.join(split_list(rest[:-1])[:1])}>")
    return tensor_type(text)


def with_storage_types(text: str) -> str:
    """Returns the module `text` with each quantized type replaced by the integer type that it stores."""
    return _UNIFORM.sub(lambda found: found[1].replace("u", "ui"), text)


def parse_tensor(text: str) -> TensorType:
    """Parses the part of a tensor type inside the brackets, such as `3x5xf32`."""
    type = tensor_type(f"tensor<{text}>")
    assert type is not None
    return type
