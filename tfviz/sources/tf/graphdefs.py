"""Imports GraphDefs, and finds their inputs and outputs. Importing this imports TensorFlow."""

from collections import defaultdict
from typing import Any

import tensorflow as tf

from tfviz.errors import InputError, nearest, unknown
from tfviz.sources.graphs.freezing import is_variable
from tfviz.sources.graphs.frozen import FrozenGraph, GraphEndpoints
from tfviz.sources.graphs.nodes import RESOURCE, Body, Node, Output, placeholder
from tfviz.sources.graphs.protos import read_proto
from tfviz.sources.graphs.reading import Graph
from tfviz.sources.request import Choices
from tfviz.wording import some


def from_file(path: str, is_text: bool, choices: Choices) -> FrozenGraph:
    return from_graph_def(path, read_proto(tf.compat.v1.GraphDef(), path, is_text), choices)


def from_graph_def(name: str, graph_def: Any, choices: Choices) -> FrozenGraph:
    if not graph_def.node:
        raise InputError(f"{name} has no nodes: it is empty, or not a GraphDef. Export it again.")
    graph = Graph(graph_def, choices.keeps_lstms)
    return FrozenGraph(
        graph, find_ends(graph, choices), choices.inputs, None, fixes_batch=choices.fixes_batch
    )


def find_ends(graph: Graph, choices: Choices) -> GraphEndpoints:
    """Returns the named outputs, or else the graph's last nodes, with the inputs that they need."""
    outputs = {name: find_node(graph, "output", name) for name in choices.outputs} or _last_outputs(graph)
    body = Body("main", [], list(outputs.values()))
    given = {spec.name: find_node(graph, "input", spec.name) for spec in choices.inputs}
    is_cut = any(node.inputs and node.op != "PlaceholderWithDefault" for node, _ in given.values())
    is_cut = is_cut or (bool(choices.outputs) and _has_users(graph, body.results))
    fed = {name: feed(graph, body, output) for name, output in given.items() if not is_variable(output[0])}
    needed = set(body.nodes())
    dropped = [name for name, node in fed.items() if is_cut and node not in needed]
    fed = {name: node for name, node in fed.items() if name not in dropped}
    names = {node: name for name, node in fed.items()}
    names |= {node: node.name for node in body.nodes() if is_input(node) and node not in names}
    body.arguments = list(names)
    if len(fed) < len(names):
        # The inputs take the graph's order, unless the user lists them all, as for tf-mlir-translate.
        order = {name: position for position, name in enumerate(graph.nodes)}
        body.arguments.sort(key=lambda node: order[node.name])
    notes = use_defaults(body)
    if not choices.outputs:
        notes += (f"No outputs were named, so they are the nodes that nothing uses: {some(list(outputs))}.",)
    return GraphEndpoints(
        body, [names[node] for node in body.arguments], list(outputs), notes=notes, dropped=dropped
    )


def _has_users(graph: Graph, outputs: list[Output]) -> bool:
    return any(used in outputs for node in graph.nodes.values() for used in node.inputs)


def feed(graph: Graph, body: Body, output: Output) -> Node:
    """Replaces `output` by a placeholder in all its users, and returns that placeholder."""
    node, index = output
    if node.op == "Placeholder":
        return node
    fed = placeholder(node.name, node.recorded_shape(index), node.slots()[index][1])
    for user in graph.nodes.values():
        user.inputs = [(fed, 0) if used == output else used for used in user.inputs]
    body.results = [(fed, 0) if result == output else result for result in body.results]
    return fed


def use_defaults(body: Body) -> tuple[str, ...]:
    """Gives optional inputs that are not fed their default values, and returns a note that says so."""
    optional = [node for node in body.nodes() if node.op == "PlaceholderWithDefault"]
    for node in optional:
        node.become("Identity", T=node.attribute("dtype"))
    names = some([node.name for node in optional])
    return (f"These inputs keep their default values unless you name them: {names}.",) if optional else ()


def is_input(node: Node) -> bool:
    return node.op == "Placeholder" and not is_variable(node)


def find_node(graph: Graph, kind: str, name: str) -> Output:
    if (output := graph.find(name)) is not None:
        return output
    inputs = [node.name for node in graph.nodes.values() if node.op.startswith("Placeholder")]
    likely = inputs if kind == "input" else [] if graph.has_custom_ops() else list(_last_outputs(graph))
    close = nearest(name, graph.nodes) if name not in nearest(name, likely) else []
    others = f" The nearest: {', '.join(close)}." if close else ""
    raise InputError(f"{unknown(kind, name, likely or graph.nodes)} Any other node's name works too.{others}")


def _last_outputs(graph: Graph) -> dict[str, Output]:
    users = defaultdict(list)
    for node in graph.nodes.values():
        for producer, _ in node.inputs:
            users[producer].append(node)
    last = [node for node in graph.nodes.values() if not users[node] and _computes_a_result(node)]
    # A node that is only a control dependency marks the end of a branch or a loop, and is no result.
    awaited = {control for node in Body("", [], [], last).nodes() for control in node.controls}
    last = [node for node in last if node not in awaited]
    # Initializers and savers end in unused nodes too, but no input leads to those.
    waiting = list(filter(is_input, graph.nodes.values()))
    reached = set(waiting)
    for node in waiting:
        waiting += set(users[node]) - reached
        reached.update(users[node])
    outputs = {
        f"{node.name}:{index}".removesuffix(":0"): (node, index)
        for node in [node for node in last if node in reached] or last
        for index in range(1 if node.op.startswith(("FusedBatchNorm", "Merge")) else len(node.slots()))
    }
    if not outputs:
        raise InputError(
            f"No node of the graph looks like an output. Name one of: {some(list(graph.nodes))}."
        )
    return outputs


def _computes_a_result(node: Node) -> bool:
    if (
        not node.inputs
        or node.op.endswith("Summary")
        or node.op in ("Switch", "Exit", "PlaceholderWithDefault")
    ):
        return False
    changes_state = any(argument.is_ref for argument in node.definition.input_arg)
    return not changes_state and any(dtype != RESOURCE for _, dtype in node.slots())
