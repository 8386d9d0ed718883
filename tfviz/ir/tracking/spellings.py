"""Compares an op in a custom form with one in the generic form."""

import re

import numpy as np

from tfviz.ir.attributes import decode
from tfviz.ir.model import Op
from tfviz.ir.parsing import forms
from tfviz.ir.parsing.syntax import blank_nested

# A custom form leaves these out, since its syntax or a default implies them.
_IMPLIED_KEYS = ("operandSegmentSizes", "function_type", "sym_name", "sym_visibility")
_NO_FLAGS = re.compile(r"#[\w.]+<none>")
_ENUM = re.compile(r"#[\w.]+<(?:\w+ )?(\w+)>")
# Matches custom forms that `Op.attributes` reads completely: operands, `key = value` and a dictionary.
_FULLY_READ = re.compile(r"[\w.]+(?:[ ,]|%[\w#.$-]+|\w+ = (?:\[\x00*\]|[-\w.]+)|\{\x00*\})*(?::.*)?")


def are_alike(custom: Op, generic: Op) -> bool:
    """Whether both ops have the same types and attributes. False if their text cannot prove that."""
    if len(custom.operands) != len(generic.operands) or len(custom.results) != len(generic.results):
        return False
    values = zip((*custom.operands, *custom.results), (*generic.operands, *generic.results), strict=True)
    if any(value.type and other.type and value.type != other.type for value, other in values):
        return False
    shown, listed = _attributes(custom), _attributes(generic)
    if custom.is_structure:
        has_argument_attributes = custom.is_function and "{" in custom.body.partition(" attributes ")[0][:-5]
        has_same_header = custom.is_private == generic.is_private and not has_argument_attributes
        return has_same_header and shown == listed
    if not (custom.is_constant or _FULLY_READ.fullmatch(blank_nested(custom.body))):
        return False
    # An attribute outside the dictionary may go by another name: `dims` is a transpose's `permutation`.
    named = forms.attributes(custom.body, is_generic=True, is_constant=False).keys() | (shown.keys() & listed)
    if any(shown.get(key) != listed.get(key) for key in named):
        return False
    inline, rest = (
        [value for key, value in attributes.items() if key not in named] for attributes in (shown, listed)
    )
    return len(inline) <= 1 and inline == rest


def _attributes(op: Op) -> dict[str, str]:
    return {
        key: _plain(text)
        for key, text in op.attributes.items()
        if key not in _IMPLIED_KEYS and not _NO_FLAGS.fullmatch(text)
    }


def _plain(text: str) -> str:
    """Returns an attribute's value in a canonical spelling."""
    if enum := _ENUM.fullmatch(text):
        return enum[1]
    value = text if text.startswith("dense") else decode(text)
    return text if isinstance(value, np.ndarray) else value if isinstance(value, str) else repr(value)
