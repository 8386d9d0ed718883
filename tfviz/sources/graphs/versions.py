"""Fits a graph from another TensorFlow to the ops of the engine's. Runs in the worker."""

from typing import Any

import tensorflow as tf

from tfviz.engine.op_registry import op_definition
from tfviz.errors import InputError
from tfviz.sources.graphs.nodes import DTYPE_NAMES
from tfviz.sources.graphs.transfer import Maker


def for_engine(serialized: bytes, maker: Maker) -> bytes:
    """Returns the graph without the new attributes that have their defaults. Refuses whatever else is new.

    TensorFlow's importer would ignore an attribute that it does not know, and so change what the op computes.
    """
    graph_def = tf.compat.v1.GraphDef.FromString(serialized)
    inner = (node for function in graph_def.library.function for node in function.node_def)
    for node in (*graph_def.node, *inner):
        if (definition := op_definition(node.op)) is None:
            raise _unknown(node, maker, f"has the op {node.op!r}")
        # It only says how the wrapped module spells its shardings, which the import drops.
        if node.op == "XlaCallModule":
            node.attr.pop("use_shardy_partitioner", None)
        known = {attribute.name for attribute in definition.attr}
        for name in sorted(name for name in node.attr if name not in known and not name.startswith("_")):
            default = maker.defaults.get(node.op, {}).get(name)
            if default is None or node.attr[name] != tf.compat.v1.AttrValue.FromString(default):
                raise _unknown(node, maker, f"sets the attribute {name!r} of the op {node.op!r}")
            del node.attr[name]
        for dtype in (dtype for value in node.attr.values() for dtype in _dtypes(value)):
            if dtype not in DTYPE_NAMES:
                raise _unknown(node, maker, f"has the dtype {maker.dtypes.get(dtype, dtype)}")
    return graph_def.SerializeToString()


def _dtypes(value: Any) -> list[int]:
    return [value.type] if value.HasField("type") else list(value.list.type)


def _unknown(node: Any, maker: Maker, what: str) -> InputError:
    return InputError(
        f"The node {node.name!r}, made with TensorFlow {maker.version}, {what}, which the engine's "
        f"TensorFlow {tf.__version__} does not know. Write that part with other ops, or leave it out."
    )
