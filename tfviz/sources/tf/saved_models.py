"""SavedModels of TensorFlow 1 and 2. Importing this imports TensorFlow.

The graph and the checkpoint are read as data, and never loaded: that would run the model's initializers.
"""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfviz.engine.private import SavedModel
from tfviz.errors import InputError
from tfviz.sources.complaints import complaint
from tfviz.sources.graphs.freezing import is_variable
from tfviz.sources.graphs.frozen import FrozenGraph, GraphEndpoints
from tfviz.sources.graphs.nodes import Body, Content, Node, Output, shape_from
from tfviz.sources.graphs.protos import read_proto
from tfviz.sources.graphs.reading import Graph
from tfviz.sources.request import Choices
from tfviz.sources.tf import functions, graphdefs, saved_functions


def from_file(path: str, choices: Choices) -> FrozenGraph:
    """Reads and freezes a SavedModel. `path` is its `saved_model.pb` or `saved_model.pbtxt`."""
    folder = Path(path).parent
    saved = read_proto(SavedModel(), path, is_text=path.lower().endswith("txt"))
    if not saved.meta_graphs or not saved.meta_graphs[0].graph_def.node:
        raise InputError(f"{path} holds no graph: it is not a SavedModel, or is cut short. Save it again.")
    meta, notes = _meta_graph(saved.meta_graphs, choices.tags)
    read = _checkpoint_reader(folder)

    def frozen(graph: Graph, ends: GraphEndpoints, *more: str) -> FrozenGraph:
        variables = [node.content for node in graph.nodes.values() if node.content and is_variable(node)]
        noted = replace(ends, notes=(*notes, *filter(None, more), *ends.notes), variables=variables)
        return FrozenGraph(graph, noted, choices.inputs, None, fixes_batch=choices.fixes_batch)

    signatures = sorted(name for name in meta.signature_def if not name.startswith("__saved_model_"))
    is_version_2 = meta.HasField("object_graph_def")
    if is_version_2 and not signatures:
        refusals = []
        # Use the first trace that accepts the user's inputs.
        for trace, note in saved_functions.traces(meta, choices):
            try:
                graph = Graph(meta.graph_def, choices.keeps_lstms)
                return frozen(graph, saved_functions.trace_ends(graph, meta, trace, choices, read), note)
            except InputError as refusal:
                refusals.append(refusal)
        advice = "Save it again with tf.saved_model.save(model, path, signatures=...)."
        raise next(iter(refusals), InputError(f"{folder} has no signature and no traced function. {advice}"))

    graph = Graph(meta.graph_def, choices.keeps_lstms)
    _attach_checkpoint(graph, meta, read)
    if is_version_2:
        _take_values_from_copies(graph)
    if not signatures and choices.signature is None:
        return frozen(graph, graphdefs.find_ends(graph, choices))
    name = functions.choose_signature(signatures, choices.signature)
    is_guess = choices.signature is None and len(signatures) > 1
    if graph.has_custom_ops():
        ends = _cut(graph, _signature_ends(graph, meta.signature_def[name], ()), choices)
    else:
        ends = _signature_ends(graph, meta.signature_def[name], choices.outputs)
    note = f"The signature is {name}, of {', '.join(signatures)}." if is_guess else ""
    return frozen(graph, ends, note)


def _meta_graph(graphs: Any, wanted: tuple[str, ...]) -> tuple[Any, tuple[str, ...]]:
    """Returns the graph with the wanted tags, or else the one for inference, and any note on the choice."""
    by_tags = {",".join(sorted(graph.meta_info_def.tags)): graph for graph in graphs}
    if wanted:
        if (found := by_tags.get(",".join(sorted(wanted)))) is None:
            raise InputError(f"No graph has the tags {','.join(wanted)}. Choose from: {'; '.join(by_tags)}.")
        return found, ()
    tags = min(
        by_tags, key=lambda text: ("serve" not in text.split(","), "train" in text.split(","), len(text))
    )
    note = f"The graph is the one tagged {tags}, of: {'; '.join(by_tags)}. `tags` (`--tags`) takes another."
    is_only = (
        f"The SavedModel's only graph is tagged {tags}, and not serve: it may not be meant for inference."
    )
    return by_tags[tags], (note,) if len(by_tags) > 1 else () if "serve" in tags.split(",") else (is_only,)


def _checkpoint_reader(folder: Path) -> Callable[..., np.ndarray]:
    open_checkpoint = cache(partial(tf.train.load_checkpoint, str(folder / "variables" / "variables")))

    def read(key: str, part: str = "") -> np.ndarray:
        try:
            found = open_checkpoint().get_tensor(key)
            return np.asarray(found, object if isinstance(found, bytes) else None)[_slices(part)]
        except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
            raise InputError(
                f"Cannot read the weights in {folder / 'variables'}: {complaint(error)} "
                "Copy or save the whole SavedModel again."
            ) from None

    return read


def _signature_ends(graph: Graph, signature: Any, wanted: tuple[str, ...]) -> GraphEndpoints:
    def find(key: str, described: Any) -> Output:
        if (output := graph.find(described.name)) is None:
            raise InputError(
                f"{key!r} in the signature is not a dense tensor. Export a signature of dense ones."
            )
        return output

    available = sorted(signature.outputs, key=_natural_order)
    outputs = [available[index] for index in functions.select_outputs(available, wanted)]
    body = Body("main", [], [find(key, signature.outputs[key]) for key in outputs])
    fed = {key: graphdefs.feed(graph, body, find(key, signature.inputs[key])) for key in signature.inputs}
    # A signature is a map and has no order, but the graph shows the order in which inputs were declared.
    declared = [*graph.forwarded_inputs(body.results[0][0]), *graph.nodes.values()]
    order = [node.name for node in declared]
    inputs = sorted(fed, key=lambda key: order.index(fed[key].name))
    body.arguments = [fed[key] for key in inputs]
    unlisted = [node for node in body.nodes() if graphdefs.is_input(node) and node not in body.arguments]
    body.arguments += unlisted
    inputs += [node.name for node in unlisted]
    shapes = [shape_from(signature.outputs[key].tensor_shape) for key in outputs]
    return GraphEndpoints(body, inputs, outputs, shapes, graphdefs.use_defaults(body))


def _cut(graph: Graph, whole: GraphEndpoints, choices: Choices) -> GraphEndpoints:
    """Cuts a graph that has custom ops, which cannot be imported whole. Others are cut after the import."""
    body = whole.body
    graph.inline(body)
    graph.nodes = {node.name: node for node in body.nodes()}
    for node in graph.nodes.values():
        node.controls = [control for control in node.controls if not control.is_custom]
    own = dict(zip(whole.output_names, body.results, strict=True))
    outputs = {
        name: own.get(name) or graphdefs.find_node(graph, "output", name) for name in choices.outputs
    } or own
    part = Body("main", [], list(outputs.values()))
    names = dict(zip(body.arguments, whole.input_names, strict=True))
    for name in (spec.name for spec in choices.inputs if spec.name not in whole.input_names):
        names[graphdefs.feed(graph, part, graphdefs.find_node(graph, "input", name))] = name
    part.arguments = [node for node in names if node in set(part.nodes())]
    kept = [names[node] for node in part.arguments]
    dropped = [name for name in names.values() if name not in kept]
    return GraphEndpoints(part, kept, list(outputs), notes=whole.notes, dropped=dropped)


def _natural_order(name: str) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _attach_checkpoint(graph: Graph, meta: Any, read: Callable[..., np.ndarray]) -> None:
    """Give each variable the entry of the checkpoint that the graph's restore op would assign to it."""
    restore = graph.nodes.get(meta.saver_def.restore_op_name.partition(":")[0])
    if restore is None:
        return
    body = Body("restore", [], [], [restore])
    graph.inline(body)
    entries = cache(lambda node: [tf.make_ndarray(n.attribute("value").tensor) for n, _ in node.inputs[1:3]])
    for node in body.nodes():
        if node.op in ("Assign", "AssignVariableOp"):
            (variable, _), (reader, index) = map(_before_identities, node.inputs)
            if reader.op == "RestoreV2" and is_variable(variable):
                key, part = (strings[index].decode() for strings in entries(reader))
                dtype = variable.attribute("dtype").type
                variable.content = Content(variable.recorded_shape(), dtype, partial(read, key, part))


def _take_values_from_copies(graph: Graph) -> None:
    """Gives each used variable the value of its copy, since Keras 3 saves weights under a second variable."""
    for node in graph.nodes.values():
        if node.op == "AssignVariableOp":
            (twin, _), (read, _) = node.inputs
            if read.op == "ReadVariableOp" and (used := read.inputs[0][0]).content is None:
                used.content = twin.content


def _before_identities(output: Output) -> Output:
    node: Node = output[0]
    return _before_identities(node.inputs[0]) if node.op == "Identity" else output


def _slices(part: str) -> Any:
    """Returns the index of one part of a partitioned variable, from a text such as `10 4 5,5:-`."""
    if not part:
        return ...
    extents = [extent.split(",") for extent in part.split()[-1].split(":")]
    return tuple(slice(None) if e == ["-"] else slice(int(e[0]), int(e[0]) + int(e[1])) for e in extents)
