"""Large constants kept in files, so that IR with real weights stays small enough to parse and edit.

In "light" IR a large constant reads `dense<"blob:DIGEST">`, and its bytes are in the file DIGEST.
"""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from tfviz.errors import InputError
from tfviz.ir.attributes import Attribute, dense, dense_array, filled
from tfviz.ir.model import Op
from tfviz.ir.parsing.syntax import STRING
from tfviz.ir.types import TensorType, tensor_type

# Smaller constants stay in the text, where a repair can read them.
_LEAST_HEX_DIGITS = 1 << 17
_HEX_OPENING = 'dense<"0x'
_BLOB = re.compile(r'dense<"blob:([0-9a-f]{40})">')
# The element type may have brackets of its own, as a complex one does.
_TYPE = r"(tensor<(?:[^<>]|<[^<>]*>)*>)"
_TYPED_BLOB = re.compile(rf"{_BLOB.pattern} : {_TYPE}")
_WEIGHT = re.compile(
    r'"(?:tf\.Const|\w+\.constant)"\(\) <?\{value = dense<("blob:\w+")> : ' + _TYPE + r"\}>?(?: \{[^{}]*\})?"
)
_CUSTOM_WEIGHT = re.compile(r'stablehlo\.constant (?:\{[^{}]*\} )?dense<("blob:\w+")> : ' + _TYPE)
_PLACEHOLDER = re.compile(
    r'"tf\.Placeholder"\(\) \{[^{}]*tfviz\.weight = ("blob:\w+") : ' + _TYPE + r"[^{}]*\}"
)
_ELIDED = re.compile(r"dense_resource<\w*elided\w*> : " + _TYPE)
_AS_RESOURCE = re.compile(r"dense_resource<blob_([0-9a-f]{40})>")
# Weights become the first of these constants whose dialect the module uses.
_CONSTANTS = ("tosa.const", "stablehlo.constant", "mhlo.constant")
_BOOLEANS = re.compile(r'dense<"0x[0-9A-Fa-f]*+"> : tensor<[\dx]*i1>')
# The formats pack these in different ways, so their bytes cannot be copied.
_PACKED_TYPE = re.compile(r'"> : tensor<[\dx]*i(1|4|48)>')
_INDEX_TABLE = re.compile(r"xi(1|32|64)>")
_LARGE_CONSTANT = re.compile(
    r'//[^\n]*|(?:dense<(?P<literal>"0x[0-9A-Fa-f]{256,}+"|\[[^>"]{256,}+)>|dense_resource<(?P<resource>[^>]+)>)'
    rf"\s*:\s*(?P<type>tensor<[^<>]*>)|{STRING}"
)
# The first four bytes of a resource give its alignment, and its data follows.
_RESOURCE = re.compile(r'([\w$.\-]+|"[^"\n]*"): "0x[0-9A-Fa-f]{8}([0-9A-Fa-f]*+)"')


def store(values: np.ndarray, folder: Path) -> Attribute:
    """Writes a constant into `folder`, and returns the attribute that refers to it."""
    data = np.ascontiguousarray(values).reshape(-1).view(np.uint8).data
    return Attribute(f"{_stored(data, folder)} : {TensorType.of(values)}")


def _stored(data: bytes | memoryview, folder: Path) -> str:
    digest = hashlib.sha1(data, usedforsecurity=False).hexdigest()
    if not (folder / digest).exists():
        (folder / digest).write_bytes(data)
    return f'dense<"blob:{digest}">'


def is_blob(op: Op) -> bool:
    return op.is_constant and bool(_BLOB.match(op.literal))


def retyped(attribute: str, type: TensorType) -> Attribute:
    """Returns the attribute with the same data and another type."""
    return Attribute(f"{attribute.rpartition(' : ')[0]} : {type}")


def load(constant: Op, folder: Path | None) -> np.ndarray | None:
    """Returns the value of a constant op, whether it is in the text or in a file in `folder`."""
    return values_of(constant.literal, folder)


def values_of(attribute: str, folder: Path | None) -> np.ndarray | None:
    match = _TYPED_BLOB.match(attribute)
    type = tensor_type(match[2]) if match else None
    if match is None or folder is None or type is None:
        return dense_array(attribute)
    return np.fromfile(folder / match[1], np.uint8).view(str(type.dtype)).reshape(type.sizes)


def hide(text: str) -> str:
    """Replaces each blob constant by a `tf.Placeholder`, which TensorFlow parses at no cost.

    Constants of `i1`, `i32` and `i64` stay, since they may be tables of indices.
    """

    def placeholder(weight: re.Match[str]) -> str:
        if _INDEX_TABLE.search(weight[2]):
            return weight[0]
        type = f" : () -> {weight[2]}" if weight.re is _CUSTOM_WEIGHT else ""
        return f'"tf.Placeholder"() {{tfviz.weight = {weight[1]} : {weight[2]}}}{type}'

    return _CUSTOM_WEIGHT.sub(placeholder, _WEIGHT.sub(placeholder, text)) if '"blob:' in text else text


def reveal(text: str, fallback: str = "tf") -> str:
    """Undoes `hide`, using the constant op of the dialect that the module has reached, or of `fallback`."""
    if "tfviz.weight" not in text:
        return text
    constants = {name.partition(".")[0]: name for name in _CONSTANTS} | {"linalg": "arith.constant"}
    reached = (name for dialect, name in constants.items() if re.search(rf'= "?{dialect}\.', text))
    name = next(reached, constants.get(fallback, "tf.Const"))
    return _PLACEHOLDER.sub(rf'"{name}"() <{{value = dense<\1> : \2}}>', text)


def as_resources(text: str) -> str:
    """Rewrites each blob as a `dense_resource` without data, which upstream MLIR keeps and never folds."""
    return _BLOB.sub(r"dense_resource<blob_\1>", text)


def from_resources(text: str) -> str:
    return _AS_RESOURCE.sub(r'dense<"blob:\1">', text)


def with_markers(text: str) -> tuple[str, dict[bytes, str]]:
    """Rewrites each blob as a resource whose data is its digest. Also maps that data to the file's name."""
    digests = dict.fromkeys(_BLOB.findall(text))
    listed = ", ".join(f'blob_{digest}: "0x08000000{digest}"' for digest in digests)
    resources = f"\n{{-# dialect_resources: {{ builtin: {{ {listed} }} }} #-}}\n" if digests else ""
    return as_resources(text) + resources, {bytes.fromhex(digest): digest for digest in digests}


def listed(text: str) -> dict[str, TensorType]:
    """Returns the attribute text of each blob in a module, mapped to its type."""
    return {match[0]: type for match in _TYPED_BLOB.finditer(text) if (type := tensor_type(match[2]))}


def replaced(text: str, attributes: Mapping[str, str]) -> str:
    return _TYPED_BLOB.sub(lambda match: attributes.get(match[0], match[0]), text)


def file_of(attribute: str, folder: Path) -> Path:
    return folder / _BLOB.findall(attribute)[0]


def with_listed_booleans(text: str) -> str:
    """Rewrites hexadecimal boolean constants as lists of `true` and `false`.

    In hexadecimal, older MLIR packs eight booleans into a byte, while newer MLIR uses a byte for each.
    """
    return _BOOLEANS.sub(
        lambda match: match[0] if (values := dense_array(match[0])) is None else dense(values), text
    )


def as_zeros(text: str) -> str:
    """Replaces each blob by zeros, for a tool that needs values and does not accept a resource."""
    return replaced(text, {literal: filled(0, type) for literal, type in listed(text).items()})


def elide(text: str) -> str:
    return _BLOB.sub("dense_resource<__elided__>", text)


def has_elided(text: str) -> bool:
    return _ELIDED.search(text) is not None


def elided_as_zeros(text: str) -> str:
    """Returns the module with zeros for the constants whose data is left out."""
    return _ELIDED.sub(lambda match: filled(0, own) if (own := tensor_type(match[1])) else match[0], text)


def replace_large(text: str, new: Callable[[TensorType, np.ndarray | None], str]) -> str:
    """Replaces each long or elided constant by `new(type, values)`. `values` is None if it was elided.

    This works on text that is too large to parse. It keeps line numbers, since locations refer to them.
    """
    start = text.rfind("\n{-#")
    resources = dict(_RESOURCE.findall(text, start)) if start >= 0 else {}

    def replace(match: re.Match[str]) -> str:
        type = tensor_type(match["type"]) if match["type"] else None
        if type is None or not type.is_static or type.dtype in (None, "string"):
            return match[0]
        values: np.ndarray | None
        try:
            if digits := resources.get(match["resource"]):
                values = np.frombuffer(bytes.fromhex(digits), str(type.dtype)).reshape(type.sizes)
            else:
                values = dense_array(f"dense<{match['literal']}> : {type}") if match["literal"] else None
        except (ValueError, OverflowError):
            line = text.count("\n", 0, match.start()) + 1
            raise InputError(
                f"The constant on line {line} does not fit its type, {type}. Print it again."
            ) from None
        return new(type, values) + "\n" * text.count("\n", *match.span())

    return _LARGE_CONSTANT.sub(replace, text[:start] if resources else text)


def lighten(text: str, folder: Path) -> str:
    """Move the large constants of `text` into `folder`."""
    pieces = []
    copied = searched = 0
    while (opening := text.find(_HEX_OPENING, searched)) >= 0:
        digits = opening + len(_HEX_OPENING)
        searched = text.find('"', digits)
        if searched < 0:
            break
        if searched - digits >= _LEAST_HEX_DIGITS and not _PACKED_TYPE.match(text, searched):
            pieces += [text[copied:opening], _stored(bytes.fromhex(text[digits:searched]), folder)]
            copied = searched + len('">')
    return "".join([*pieces, text[copied:]])


def expand(text: str, folder: Path) -> Iterator[str]:
    """Yields the text with each blob's data written out, in pieces so that it is never all in memory."""
    for index, piece in enumerate(_BLOB.split(text)):
        if index % 2:
            yield from (_HEX_OPENING, (folder / piece).read_bytes().hex(), '">')
        else:
            yield piece
