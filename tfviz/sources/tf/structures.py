"""Reads nested arguments and results through TensorFlow's public interface. Importing this imports it."""

from collections.abc import Iterator, Mapping
from typing import Any

import tensorflow as tf

KeyPath = tuple[str | int, ...]


def leaves_with_paths(structure: Any, expands_composites: bool = False) -> list[tuple[KeyPath, Any]]:
    """Returns each leaf, in the order of `tf.nest.flatten`, with the keys or positions that lead to it."""
    return list(_leaves((), structure, expands_composites))


def _leaves(path: KeyPath, value: Any, expands_composites: bool) -> Iterator[tuple[KeyPath, Any]]:
    if tf.nest.is_nested(value):
        for key, part in _parts(value):
            yield from _leaves((*path, key), part, expands_composites)
        return
    components = tf.nest.flatten(value, expand_composites=expands_composites)
    if len(components) == 1 and components[0] is value:
        yield path, value
        return
    kind = value.value_type if isinstance(value, tf.TypeSpec) else tf.type_spec_from_value(value).value_type
    for position, component in enumerate(components):
        yield (*path, kind.__name__, position), component


def _parts(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, Mapping):
        return ((key, value[key]) for key in sorted(value))
    if fields := getattr(type(value), "__attrs_attrs__", None):
        return ((field.name, getattr(value, field.name)) for field in fields)
    if hasattr(value, "_asdict"):
        return iter(value._asdict().items())
    return enumerate(value.__tf_flatten__()[1] if hasattr(value, "__tf_flatten__") else value)
