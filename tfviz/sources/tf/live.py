"""Traces live models with the user's own TensorFlow, through its public interface."""

import inspect
import sys
from dataclasses import replace
from typing import Any

import tensorflow as tf

from tfviz.engine.op_registry import op_definition
from tfviz.errors import InputError
from tfviz.sources import huggingface
from tfviz.sources.graphs.frozen import FrozenGraph
from tfviz.sources.graphs.nodes import DTYPE_NAMES
from tfviz.sources.graphs.transfer import GraphImport, Maker
from tfviz.sources.keras import keras_models
from tfviz.sources.keras.keras_inputs import is_keras
from tfviz.sources.program import OWN_TENSORFLOW
from tfviz.sources.request import Choices
from tfviz.sources.tf import functions, graphdefs


def load(source: Any, choices: Choices) -> tuple[str, str, FrozenGraph]:
    """Returns the source's name, its kind and its frozen graph."""
    if getattr(source, "signatures", None) and (choices.signature is not None or not is_keras(source)):
        name = functions.choose_signature(sorted(source.signatures), choices.signature)
        return (
            name,
            "saved-model",
            functions.from_callable(source.signatures[name], choices, choices.fixes_batch, source),
        )
    if isinstance(source, tf.Module) and not callable(source) and (methods := _traced_methods(source)):
        name = functions.choose_signature(methods, choices.signature)
        return name, "function", functions.from_callable(getattr(source, name), choices, owner=source)
    choices.refuse_signature()
    if huggingface.is_model(source):
        traced = huggingface.trace(source, choices.inputs, choices.outputs, True, 0)
        return type(source).__name__, "transformers", functions.from_traced(traced, None)
    if is_keras(source):
        return source.name, "keras", keras_models.from_model(source, choices)
    if isinstance(source, tf.Graph | tf.compat.v1.GraphDef):
        graph_def = source.as_graph_def(add_shapes=True) if isinstance(source, tf.Graph) else source
        return "GraphDef", "graphdef", graphdefs.from_graph_def("The GraphDef", graph_def, choices)
    if not callable(source) or isinstance(source, type):
        raise InputError(
            f"Cannot lower a {type(source).__name__}. Pass a tf.function, such as one of its methods, "
            "a Keras or transformers model, or a GraphDef."
        )
    name = getattr(source, "__name__", None) or getattr(getattr(source, "graph", source), "name", "function")
    return name, "function", functions.from_callable(source, choices)


def for_engine(graph: GraphImport) -> GraphImport:
    """Returns `graph` with what the engine must know of this process's TensorFlow."""
    graph_def = tf.compat.v1.GraphDef.FromString(graph.graph_def)
    inner = (node for function in graph_def.library.function for node in function.node_def)
    defaults = {
        op: {
            attribute.name: attribute.default_value.SerializeToString()
            for attribute in op_definition(op).attr
            if attribute.HasField("default_value")
        }
        for op in {node.op for node in (*graph_def.node, *inner)}
    }
    traced_with = {OWN_TENSORFLOW: tf.__version__}
    if graph.program.kind == "transformers":
        traced_with["your transformers"] = sys.modules["transformers"].__version__
    program = replace(graph.program, traced_with=traced_with)
    return replace(graph, program=program, maker=Maker(tf.__version__, defaults, DTYPE_NAMES))


def _traced_methods(module: Any) -> list[str]:
    members = inspect.getmembers_static(module)
    return [name for name, member in members if isinstance(member, tf.types.experimental.PolymorphicFunction)]
