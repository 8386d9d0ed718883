"""Large constants kept in files, so that IR with real weights stays small enough to parse and edit.

In "light" IR a large constant reads `dense<"blob:DIGEST">`, and its bytes are in the file DIGEST.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from tfviz.errors import InputError
from tfviz.ir.attributes import Attribute, dense_array
from tfviz.ir.model import Op
from tfviz.ir.syntax import STRING
from tfviz.ir.types import TensorType, tensor_type

# Smaller constants stay in the text, where a repair can read them.
_LEAST_HEX_DIGITS = 1 << 17
_HEX_OPENING = 'dense<"0x'
_BLOB = re.compile(r'dense<"blob:([0-9a-f]{40})">')
_WEIGHT = re.compile(r'"tf\.Const"\(\) <?\{value = dense<("blob:\w+")> : (tensor<[^>]*>)\}>?(?: \{[^{}]*\})?')
_PLACEHOLDER = re.compile(
    r'"tf\.Placeholder"\(\) \{[^{}]*tfviz\.weight = ("blob:\w+") : (tensor<[^>]*>)[^{}]*\}'
)
_INDEX_TABLE = re.compile(r"xi(1|32|64)>")
_LARGE_CONSTANT = re.compile(
    r'//[^\n]*|(?:dense<(?P<literal>"0x[0-9A-Fa-f]{256,}+"|\[[^>"]{256,}+)>|dense_resource<(?P<resource>[^>]+)>)'
    rf"\s*:\s*(?P<type>tensor<[^<>]*>)|{STRING}"
)
# A resource's bytes follow four that give its alignment.
_RESOURCE = re.compile(r'([\w$.\-]+|"[^"\n]*"): "0x[0-9A-Fa-f]{8}([0-9A-Fa-f]*+)"')


def store(values: np.ndarray, folder: Path) -> Attribute:
    """Keep a constant in `folder`, and give the attribute that stands for it."""
    return Attribute(f"{_stored(values.tobytes(), folder)} : {TensorType.of(values)}")


def _stored(data: bytes, folder: Path) -> str:
    digest = hashlib.sha1(data, usedforsecurity=False).hexdigest()
    if not (folder / digest).exists():
        (folder / digest).write_bytes(data)
    return f'dense<"blob:{digest}">'


def is_blob(constant: Op) -> bool:
    return bool(_BLOB.match(constant.attributes.get("value", "")))


def load(constant: Op, folder: Path | None) -> np.ndarray | None:
    """The value of a constant, be it in the text or in `folder`."""
    match, type = _BLOB.match(constant.attributes.get("value", "")), constant.results[0].tensor
    if match is None or folder is None or type is None:
        return constant.results[0].constant
    data = np.fromfile(folder / match[1], np.uint8)
    if type.dtype == "bool":
        data = np.unpackbits(data, count=type.element_count, bitorder="little")
    return data.view(str(type.dtype)).reshape(type.sizes)


def hide(text: str) -> str:
    """With a placeholder for each weight, which TensorFlow reads at no cost. Tables of indices stay."""

    def placeholder(weight: re.Match[str]) -> str:
        is_table = _INDEX_TABLE.search(weight[2])
        return weight[0] if is_table else f'"tf.Placeholder"() {{tfviz.weight = {weight[1]} : {weight[2]}}}'

    return _WEIGHT.sub(placeholder, text)


def reveal(text: str) -> str:
    return _PLACEHOLDER.sub(r'"tf.Const"() <{value = dense<\1> : \2}>', text)


def elide(text: str) -> str:
    return _BLOB.sub("dense_resource<__elided__>", text)


def replace_large(text: str, new: Callable[[TensorType, np.ndarray | None], str]) -> str:
    """`new` gives an attribute for each long or elided constant, whose values are then None.

    It works on text that is too large to parse, and keeps every line's number, as locations count them.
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
        if searched - digits >= _LEAST_HEX_DIGITS:
            pieces += [text[copied:opening], _stored(bytes.fromhex(text[digits:searched]), folder)]
            copied = searched + len('">')
    return "".join([*pieces, text[copied:]])


def expand(text: str, folder: Path) -> Iterator[str]:
    """The full text in pieces, so that it can be written without being held in memory."""
    for index, piece in enumerate(_BLOB.split(text)):
        if index % 2:
            yield from (_HEX_OPENING, (folder / piece).read_bytes().hex(), '">')
        else:
            yield piece
