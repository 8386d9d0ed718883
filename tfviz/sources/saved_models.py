"""SavedModels of TensorFlow 1 and 2. Importing this imports TensorFlow.

The graph and the checkpoint are read as data, so exploring a SavedModel runs none of its ops.
"""

import re
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfviz.engine.private import SavedModel
from tfviz.errors import InputError
from tfviz.sources import functions, graphdefs
from tfviz.sources.complaints import complaint
from tfviz.sources.graphs.freezing import is_variable
from tfviz.sources.graphs.frozen import Ends, FrozenGraph
from tfviz.sources.graphs.nodes import Body, Content, Node, Output, shape_from
from tfviz.sources.graphs.reading import Graph
from tfviz.sources.request import Choices


def from_file(path: str, choices: Choices) -> FrozenGraph:
    """`path` is that of `saved_model.pb` or `saved_model.pbtxt`."""
    folder = Path(path).parent
    saved = graphdefs.read_proto(SavedModel(), path, is_text=path.lower().endswith("txt"))
    if not saved.meta_graphs or not saved.meta_graphs[0].graph_def.node:
        raise InputError(f"{path} holds no graph: it is not a SavedModel, or is cut short. Save it again.")
    meta = min(saved.meta_graphs, key=lambda meta: list(meta.meta_info_def.tags) != ["serve"])
    signatures = sorted(name for name in meta.signature_def if not name.startswith("__saved_model_"))
    is_version_2 = meta.HasField("object_graph_def")
    if is_version_2 and not signatures:
        return _from_saved_function(folder, meta, choices)

    graph = Graph(meta.graph_def)
    _attach_checkpoint(graph, meta, folder)
    if is_version_2:
        _share_with_twins(graph)
    if not signatures and choices.signature is None:
        return FrozenGraph(
            graph, graphdefs.find_ends(graph, choices), choices.inputs, None, fixes_batch=choices.fixes_batch
        )
    name = functions.choose_signature(signatures, choices.signature)
    signature = meta.signature_def[name]
    ends = _signature_ends(graph, signature, choices.outputs)
    if choices.signature is None and len(signatures) > 1:
        ends = replace(ends, notes=(f"The signature is {name}, of {', '.join(signatures)}.", *ends.notes))

    def run(arrays: list[np.ndarray]) -> list[np.ndarray]:
        feeds = dict(zip(ends.input_names, arrays, strict=True))
        tags = list(meta.meta_info_def.tags)
        if is_version_2:
            loaded = tf.saved_model.load(str(folder), tags)
            results = loaded.signatures[name](**{key: tf.constant(array) for key, array in feeds.items()})
            return [results[key].numpy() for key in ends.output_names]
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            tf.compat.v1.saved_model.load(session, tags, str(folder))
            names = {key: described.name for key, described in signature.inputs.items()}
            fetches = [signature.outputs[key].name for key in ends.output_names]
            return session.run(fetches, {names.get(key, f"{key}:0"): array for key, array in feeds.items()})

    return FrozenGraph(graph, ends, choices.inputs, run, fixes_batch=choices.fixes_batch)


def _from_saved_function(folder: Path, meta: Any, choices: Choices) -> FrozenGraph:
    """A model saved without signatures still has the traces of its `tf.function`s."""
    objects = meta.object_graph_def.nodes
    names = [
        child.local_name
        for child in objects[0].children
        if objects[child.node_id].function.concrete_functions
    ]
    if not names:
        raise InputError(
            f"{folder} has no signature and no traced function. "
            "Save it again with tf.saved_model.save(model, path, signatures=...)."
        )
    name = functions.choose_signature(sorted(names), choices.signature)
    try:
        loaded = tf.saved_model.load(str(folder))
    except (OSError, ValueError, RuntimeError, tf.errors.OpError) as error:
        raise InputError(f"TensorFlow cannot load {folder}: {complaint(error)} Save it again.") from None
    return functions.from_callable(getattr(loaded, name).concrete_functions[0], choices, choices.fixes_batch)


def _signature_ends(graph: Graph, signature: Any, wanted: tuple[str, ...]) -> Ends:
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
    return Ends(body, inputs, outputs, shapes, graphdefs.use_defaults(body))


def _natural_order(name: str) -> list[int | str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _attach_checkpoint(graph: Graph, meta: Any, folder: Path) -> None:
    """Give each variable the entry of the checkpoint that the graph's restore op would assign to it."""
    restore = graph.nodes.get(meta.saver_def.restore_op_name.partition(":")[0])
    if restore is None:
        return
    body = Body("restore", [], [], [restore])
    graph.inline(body)
    open_checkpoint = cache(partial(tf.train.load_checkpoint, str(folder / "variables" / "variables")))

    def read(key: str, part: str) -> np.ndarray:
        try:
            return np.asarray(open_checkpoint().get_tensor(key))[_slices(part)]
        except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
            raise InputError(
                f"Cannot read the weights in {folder / 'variables'}: {complaint(error)} "
                "Copy or save the whole SavedModel again."
            ) from None

    entries = cache(lambda node: [tf.make_ndarray(n.attribute("value").tensor) for n, _ in node.inputs[1:3]])
    for node in body.nodes():
        if node.op in ("Assign", "AssignVariableOp"):
            (variable, _), (reader, index) = map(_before_identities, node.inputs)
            if reader.op == "RestoreV2" and is_variable(variable):
                key, part = (strings[index].decode() for strings in entries(reader))
                dtype = variable.attribute("dtype").type
                variable.content = Content(variable.recorded_shape(), dtype, partial(read, key, part))


def _share_with_twins(graph: Graph) -> None:
    """Keras 3 saves each weight under a second variable, which starts as a copy of the one that is used."""
    for node in graph.nodes.values():
        if node.op == "AssignVariableOp":
            (twin, _), (read, _) = node.inputs
            if read.op == "ReadVariableOp" and (used := read.inputs[0][0]).content is None:
                used.content = twin.content


def _before_identities(output: Output) -> Output:
    node: Node = output[0]
    return _before_identities(node.inputs[0]) if node.op == "Identity" else output


def _slices(part: str) -> Any:
    """The index of one part of a partitioned variable, from a text such as `10 4 5,5:-`."""
    if not part:
        return ...
    extents = [extent.split(",") for extent in part.split()[-1].split(":")]
    return tuple(slice(None) if e == ["-"] else slice(int(e[0]), int(e[0]) + int(e[1])) for e in extents)
