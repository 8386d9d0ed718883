"""The traces of a SavedModel's `tf.function`s, read as data. Importing this imports TensorFlow."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfviz.engine import private
from tfviz.errors import InputError
from tfviz.sources.graphs.frozen import GraphEndpoints
from tfviz.sources.graphs.nodes import Body, Content, shape_from
from tfviz.sources.graphs.reading import Graph
from tfviz.sources.inputs import plain_name
from tfviz.sources.request import Choices
from tfviz.sources.tf import functions, graphdefs

_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"


def traces(meta: Any, choices: Choices) -> list[tuple[str, str]]:
    """Returns the chosen function's traces, inference first, each as its library name and a note."""
    objects = meta.object_graph_def
    saved = {child.local_name: objects.nodes[child.node_id].function for child in objects.nodes[0].children}
    if not (names := sorted(name for name, function in saved.items() if function.concrete_functions)):
        return []
    name = functions.choose_signature(names, choices.signature)
    described = {
        trace: _arguments(saved[name].function_spec, objects.concrete_functions[trace])
        for trace in saved[name].concrete_functions
    }
    found = []
    for trace, arguments in sorted(described.items(), key=lambda pair: _is_training(pair[1])):
        spelled = ", ".join(f"{key}={_spelled(value)}" for key, value in arguments.items())
        note = f"The trace is {name}({spelled}), of {len(described)} that the SavedModel has."
        found.append((trace, note if len(described) > 1 or _is_training(arguments) else ""))
    return found


def _arguments(spec: Any, trace: Any) -> dict[str, Any]:
    names = private.decode_structure(spec.fullargspec).args[spec.is_method :]
    positional, keywords = private.decode_structure(trace.canonicalized_input_signature)
    names = [*names, *(f"argument_{at}" for at in range(len(names), len(positional)))]
    return dict(zip(names, positional, strict=False)) | keywords


def _is_training(arguments: dict[str, Any]) -> bool:
    return any(
        ("train" in name.lower() and value is True)
        or (isinstance(value, str) and value.lower().startswith("train"))
        for name, value in arguments.items()
    )


def _spelled(value: Any) -> str:
    return (
        f"{value.dtype.name}{list(value.shape) if value.shape.rank is not None else ''}"
        if isinstance(value, tf.TensorSpec)
        else repr(value)[:40]
    )


def trace_ends(
    graph: Graph, meta: Any, name: str, choices: Choices, read: Callable[[str], np.ndarray]
) -> GraphEndpoints:
    """Returns the inputs and outputs of the trace `name`. `read` returns an entry of the checkpoint."""
    objects = meta.object_graph_def
    trace, function = objects.concrete_functions[name], graph.function(name)
    count = len(function.arguments) - len(trace.bound_inputs)
    stored = cache(lambda: private.TrackableObjectGraph.FromString(read(_OBJECT_GRAPH_KEY).item()).nodes)

    def value_of(index: int) -> np.ndarray:
        keys = [
            attribute.checkpoint_key for node in stored()[index : index + 1] for attribute in node.attributes
        ]
        if not keys:
            raise InputError(
                f"The checkpoint lacks {objects.nodes[index].variable.name!r}. Save the model again."
            )
        return read(keys[0])

    for node, index in zip(function.arguments[count:], trace.bound_inputs, strict=True):
        captured = objects.nodes[index]
        if captured.HasField("variable"):
            node.name = plain_name(captured.variable.name) or node.name
            node.content = Content(
                shape_from(captured.variable.shape), captured.variable.dtype, partial(value_of, index)
            )
        elif captured.HasField("constant") and (constant := graph.find(captured.constant.operation)):
            node.replacement = [constant]
    structure = private.decode_structure(trace.output_signature)
    available = functions.result_names(structure)
    chosen = functions.select_outputs(available, choices.outputs)
    body = Body("main", function.arguments[:count], [function.results[at] for at in chosen])
    body.arguments += [
        node for node in body.nodes() if graphdefs.is_input(node) and node not in body.arguments
    ]
    specs = [spec for spec in tf.nest.flatten(structure, expand_composites=True) if spec is not None]
    shapes = [shape_from(specs[at].shape.as_proto()) for at in chosen]
    return GraphEndpoints(
        body, [node.name for node in body.arguments], [available[at] for at in chosen], shapes
    )
