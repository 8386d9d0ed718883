"""The ops that this process's TensorFlow has: the engine's in a worker, and the user's own in the caller."""

from contextlib import suppress
from functools import cache
from typing import Any

from tfviz.engine import libraries

_known: dict[str, Any] = {}


def op_definition(name: str) -> Any:
    """Returns the `OpDef` of an op, by its name in a GraphDef, or None if there is no such op."""
    # A miss is not remembered, because the user may load a library of ops later.
    if (definition := _known.get(name)) is None and (definition := _look_up(name)) is not None:
        _known[name] = definition
    return definition


def _look_up(name: str) -> Any:
    if libraries.has_pass_runner():
        from tfviz.engine.pass_runner import registered_op

        return registered_op(name)
    import tensorflow as tf

    with suppress(RuntimeError, tf.errors.NotFoundError):
        return _empty_graph().op_def_for_type(name)
    return None


@cache
def _empty_graph() -> Any:
    import tensorflow as tf

    return tf.Graph()
