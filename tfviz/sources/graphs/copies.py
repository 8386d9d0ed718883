"""Finds the constants that hold a copy of a variable, as Keras's `Normalization` makes of its statistics."""

import math
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import tensorflow as tf

from tfviz import limits
from tfviz.errors import InputError
from tfviz.sources.graphs.nodes import Body, Content, Node


def copies_of(variables: Iterable[Content], body: Body) -> list[Node]:
    """Return the small float constants of `body` that have the values of one of `variables`."""
    known: dict[int, list[np.ndarray]] = {}
    for variable in variables:
        count = math.prod(size or 0 for size in variable.shape or ())
        if variable.read and count <= limits.SHARED_ELEMENTS and tf.as_dtype(variable.dtype).is_floating:
            # A checkpoint may lack a variable that the model never reads.
            with suppress(InputError):
                known.setdefault(count, []).append(np.ravel(variable.read()))
    constants = (node for part in body.bodies() for node in part.nodes() if known and node.op == "Const")
    return [node for node in constants if _is_among(node, known)]


def _is_among(constant: Node, known: dict[int, list[np.ndarray]]) -> bool:
    tensor, content = constant.attribute("value").tensor, constant.content
    shape = content.shape if content else [axis.size for axis in tensor.tensor_shape.dim]
    candidates = known.get(math.prod(size or 0 for size in shape or ()))
    if not candidates or not tf.as_dtype(constant.attribute("dtype").type).is_floating:
        return False
    if content and content.read is None:
        return False
    values = np.ravel(content.read() if content and content.read else tf.make_ndarray(tensor))
    return any(np.array_equal(values, candidate.astype(values.dtype)) for candidate in candidates)
