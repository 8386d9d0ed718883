"""The values inside the `opaque<"tf", "0x...">` constants of old TensorFlow.

The digits spell `tftensor$` and then a TensorProto in protobuf's text format.
"""

import re

import ml_dtypes  # noqa: F401  (gives NumPy the name bfloat16)
import numpy as np

from tfviz.ir.attributes import dense, filled
from tfviz.ir.parsing.syntax import quote
from tfviz.ir.types import TensorType

_PREFIX = "tftensor$"
_FIELD = re.compile(r'(\w+): *("[^"\\]*(?:\\.[^"\\]*)*"|[^\s{}]+)')
# A proto's last value repeats to fill its shape. A constant that needs more repeats stays encoded.
_MOST_REPEATED = 1 << 24


def decode(digits: str, tensor: TensorType) -> str | None:
    """Returns the constant as `dense<...> : tensor<...>`, or None if it cannot be decoded."""
    if not tensor.is_static or tensor.dtype is None:
        return None
    try:
        proto = bytes.fromhex(digits.removeprefix("0x")).decode("latin-1")
        if not proto.startswith(_PREFIX):
            return None
        fields = _FIELD.findall(proto)
        content = b"".join(_unescape(value) for name, value in fields if name == "tensor_content")
        listed = [(name, value) for name, value in fields if name.endswith("_val")]
        if tensor.dtype == "string":
            return _strings(content, [_unescape(value) for _, value in listed], tensor)
        values = np.frombuffer(content, tensor.dtype) if content else _numbers(listed, tensor.dtype)
        if not content and values.size <= 1 and tensor.element_count:
            return filled(np.resize(values, 1)[0], tensor)
        return dense((values if content else _repeat_last(values, tensor)).reshape(tensor.sizes))
    except (ValueError, IndexError, OverflowError):
        return None


def _unescape(literal: str) -> bytes:
    return literal[1:-1].encode("latin-1").decode("unicode_escape").encode("latin-1")


def _numbers(listed: list[tuple[str, str]], dtype: str) -> np.ndarray:
    words = [value for _, value in listed]
    if dtype == "bool":
        return np.array([word == "true" for word in words], bool)
    if any(name == "half_val" for name, _ in listed):
        return np.array([int(word) for word in words], np.uint16).view(dtype)
    if "int" in dtype:
        return np.array([int(word) for word in words], dtype)
    reals = np.array([float(word) for word in words])
    return (reals.view(np.complex128) if dtype.startswith("complex") else reals).astype(dtype)


def _repeat_last(values: np.ndarray, tensor: TensorType) -> np.ndarray:
    missing = tensor.element_count - values.size
    if missing > _MOST_REPEATED:
        raise ValueError("too many elements to spell out")
    return np.concatenate([values, np.repeat(values[-1:], missing)])


def _strings(content: bytes, listed: list[bytes], tensor: TensorType) -> str:
    strings = _split_strings(content, tensor.element_count) if content else listed or [b""]
    literals = np.array([quote(string.decode()) for string in strings], object)
    if tensor.element_count == 0:
        return f"dense<> : {tensor}"
    if literals.size == 1:
        return f"dense<{literals[0]}> : {tensor}"
    return f"dense<{_bracketed(_repeat_last(literals, tensor).reshape(tensor.sizes).tolist())}> : {tensor}"


def _bracketed(nested: str | list) -> str:
    return nested if isinstance(nested, str) else f"[{', '.join(map(_bracketed, nested))}]"


def _split_strings(content: bytes, count: int) -> list[bytes]:
    """Splits packed strings, which are stored as every length as a varint and then all the bytes."""
    lengths: list[int] = []
    position = length = shift = 0
    while len(lengths) < count:
        byte = content[position]
        position, length, shift = position + 1, length | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            lengths.append(length)
            length = shift = 0
    ends = position + np.cumsum(lengths)
    return [content[end - size : end] for end, size in zip(ends, lengths, strict=True)]
