"""Converts between the text of MLIR attributes and Python values."""

import json
import re
from collections.abc import Iterable
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np

from tfviz.ir.parsing.forms import dictionary
from tfviz.ir.parsing.syntax import STRING, quote, split_list, unquote
from tfviz.ir.types import TensorType, tensor_type

_STRING = re.compile(STRING)
_NUMBER = re.compile(r"(0x[0-9A-Fa-f]+|[-+]?\d+(\.\d*)?([eE][-+]?\d+)?)(?:\s*:\s*(\w+))?")
_DENSE = re.compile(r"dense<(.*)>\s*:\s*(tensor<.*>)", re.DOTALL)
_DENSE_ARRAY = re.compile(r"array<\w+(?::(.*))?>", re.DOTALL)
_ELEMENT = re.compile(r"[^\s,\[\]()]+")
_MOST_ELEMENTS_AS_DECIMALS = 64


class Attribute(str):
    """A string that is already MLIR attribute text, so `encode` does not quote it."""


def decode(text: str) -> Any:
    """Returns an attribute as a bool, number, string, list or array. Other attributes stay text."""
    text = text.strip()
    if text in ("true", "false", "unit"):
        return text != "false"
    if _STRING.fullmatch(text):
        return unquote(text)
    if number := _NUMBER.fullmatch(text):
        digits, fraction, exponent, element = number.groups()
        scalar = TensorType((), element or "")
        if digits.startswith("0x"):
            return _element(digits, np.dtype(scalar.dtype or "int64")).item()
        return float(digits) if fraction or exponent or scalar.is_float else int(digits)
    if text.startswith("[") and text.endswith("]"):
        return [decode(item) for item in split_list(text[1:-1])]
    if items := _DENSE_ARRAY.fullmatch(text):
        return [decode(item) for item in split_list(items[1] or "")]
    array = dense_array(text)
    return text if array is None else array


def whole_numbers(text: str) -> list[int]:
    """Returns the integers of an `index` constant or a shape constant, with a splat expanded."""
    literal, _, type = text.partition(" : ")
    numbers = [int(number) for number in re.findall(r"-?\d+", literal)]
    tensor = tensor_type(type)
    return numbers * tensor.element_count if tensor and tensor.is_static and len(numbers) == 1 else numbers


def encode(value: Any) -> str:
    """Returns the attribute text for a Python value. Integers become `i64`, and floats `f32`."""
    if isinstance(value, bool | np.bool_):
        return json.dumps(bool(value))
    if isinstance(value, int | np.integer):
        return f"{value} : i64"
    if isinstance(value, float | np.floating):
        return f"{_spell(np.float32(value))} : f32"
    if isinstance(value, np.ndarray):
        return dense(value)
    if isinstance(value, list | tuple):
        return f"[{', '.join(encode(item) for item in value)}]"
    return value if isinstance(value, Attribute) else quote(value)


def integers(values: Iterable[int], element: str = "i64") -> Attribute:
    listed = ", ".join(str(int(value)) for value in values)
    return Attribute(f"array<{element}: {listed}>" if listed else f"array<{element}>")


def booleans(values: Iterable[int]) -> Attribute:
    return Attribute(f"array<i1: {', '.join(json.dumps(bool(value)) for value in values)}>")


def enumerated(dialect: str, enum: str, member: str) -> Attribute:
    return Attribute(f"#{dialect}<{enum} {member}>")


def member(enum: str, name: str) -> Attribute:
    """Returns an enum attribute for a dialect that spells it `#dialect.enum<NAME>`."""
    return Attribute(f"#{enum}<{name}>")


def unknown_shape() -> Attribute:
    """Returns TensorFlow's attribute for a shape of unknown rank."""
    return Attribute("#tf_type.shape<*>")


def structured(name: str, **fields: int | Iterable[int]) -> Attribute:
    """Returns the attribute `#dialect.name<key = [...], ...>`, leaving out empty lists."""
    values = {key: value if isinstance(value, int) else list(value) for key, value in fields.items()}
    return Attribute(
        f"#{name}<{', '.join(f'{key} = {value}' for key, value in values.items() if value != [])}>"
    )


def parameters(text: str) -> dict[str, str]:
    """Returns the keys and values of an attribute such as `#dialect.name<key = value, ...>`."""
    return dictionary(text[text.index("<") :]) if "<" in text else {}


def scalar(value: float, element: str) -> Attribute:
    """Returns `value` as an attribute of type `element`. Integers saturate; floats overflow to infinity."""
    dtype = np.dtype(TensorType((), element).dtype or "int64")
    if dtype.kind in "iu":
        value = min(max(value, np.iinfo(dtype).min), np.iinfo(dtype).max)
    with np.errstate(over="ignore"):
        return Attribute(f"{_spell(np.array(value).astype(dtype)[()])} : {element}")


def shape_constant(sizes: Iterable[int]) -> tuple[Attribute, str]:
    """Returns the `values` attribute and the result type of a `tosa.const_shape`."""
    listed = [int(size) for size in sizes]
    values = f"dense<{listed or ''}> : {TensorType((len(listed),), 'index')}"
    return Attribute(values), f"!tosa.shape<{len(listed)}>"


def filled(values: Any, type: TensorType) -> Attribute:
    """Returns a `dense` attribute of a static type, from an array of that shape or a single value."""
    literal = dense(np.asarray(values).astype(str(type.dtype))).rpartition(" : ")[0]
    return Attribute(f"{literal if type.element_count else 'dense<>'} : {type}")


def dense(array: np.ndarray) -> Attribute:
    """Returns `array` as `dense<...> : tensor<...>`, exact to the bit."""
    flat = array.reshape(-1)
    if not flat.size:
        literal = ""
    elif flat.tobytes() == flat[:1].tobytes() * flat.size:
        literal = _spell(flat[0])
    elif flat.size <= _MOST_ELEMENTS_AS_DECIMALS or array.dtype == bool:
        literal = _spell(array)
    else:
        literal = f'"0x{flat.tobytes().hex().upper()}"'
    return Attribute(f"dense<{literal}> : {TensorType.of(array)}")


def _spell(value: Any) -> str:
    if value.dtype.kind in "biu":
        return json.dumps(value.tolist())
    if value.ndim:
        return f"[{', '.join(_spell(item) for item in value)}]"
    if value.dtype.kind == "c":
        return f"({_spell(value.real)},{_spell(value.imag)})"
    if not np.isfinite(value):
        return f"0x{value.tobytes()[::-1].hex().upper()}"
    return np.format_float_scientific(value if value.itemsize > 2 else np.float32(value), trim="0")


def dense_array(text: str) -> np.ndarray | None:
    match = _DENSE.fullmatch(text)
    type = tensor_type(match[2]) if match else None
    if match is None or type is None or not type.is_static or type.dtype in (None, "string"):
        return None
    literal, dtype = match[1], np.dtype(type.dtype)
    if literal.startswith('"0x'):
        data = np.frombuffer(bytes.fromhex(literal[3:-1]), np.uint8)
        if dtype.kind == "b":
            # Older MLIR packs eight booleans into a byte, and newer MLIR has a byte for each.
            is_packed = data.size == -(-type.element_count // 8)
            data = np.unpackbits(data, bitorder="little")[: type.element_count] if is_packed else data != 0
        flat = data.view(dtype)
    elif literal.startswith('"'):
        return None
    else:
        part = np.empty(0, dtype).real.dtype
        flat = np.array([_element(item, part) for item in _ELEMENT.findall(literal)], part).view(dtype)
    # A splat takes no memory, however large its shape.
    return np.broadcast_to(flat[0], type.sizes) if flat.size == 1 else flat.reshape(type.sizes)


def _element(text: str, dtype: np.dtype) -> Any:
    if text.startswith("0x"):
        return np.frombuffer(int(text, 16).to_bytes(dtype.itemsize, "little"), dtype)[0]
    if dtype.kind == "b":
        return text not in ("false", "0")
    return np.array(int(text) if dtype.kind in "iu" else float(text)).astype(dtype)
