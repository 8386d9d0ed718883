"""GraphDefs and FunctionDefs as nodes, with function calls inlined."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfviz import limits
from tfviz.engine.op_registry import op_definition
from tfviz.engine.purity import is_harmless
from tfviz.errors import InputError
from tfviz.sources.graphs.lstms import fusion_marks
from tfviz.sources.graphs.nodes import AttrValue, Body, Content, Node, Output, placeholder, shape_from
from tfviz.sources.preparing.standins import MOST_FLOATS_KEPT

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_UNNAMED_CALL = re.compile(r"(Stateful)?PartitionedCall(_\d+)?/$")
_TRACE_MARKS = re.compile(r"^__inference_+|(_\d+)+$")
# These name other nodes or argument positions, which inlining and freezing make untrue.
_STALE_ATTRIBUTES = ("_class", "_read_only_resource_inputs")
_VALUE_LISTS = ("float_val", "double_val", "half_val", "int_val", "int64_val", "uint32_val", "uint64_val")
# Before this version of the format, a placeholder's empty shape meant "unknown" and not "scalar".
_FIRST_VERSION_WITH_SCALAR_PLACEHOLDERS = 22
# Functions that each call the next one twice double in size at every level.
_MOST_INLINED_NODES = 1_000_000


class Graph:
    """The top-level nodes of a GraphDef by name, in its order."""

    def __init__(self, graph_def: Any, keeps_lstms: bool = False) -> None:
        self.versions = graph_def.versions
        self._library = {function.signature.name: function for function in graph_def.library.function}
        self._inlined_nodes = 0
        self._keeps_lstms = keeps_lstms
        self.nodes = self._read_nodes(graph_def.node, {})
        _connect(graph_def.node, self.nodes, self._numbered_output)
        if 0 < self.versions.producer < _FIRST_VERSION_WITH_SCALAR_PLACEHOLDERS:
            for node in self.nodes.values():
                if node.op == "Placeholder" and node.recorded_shape() == ():
                    node.attributes.pop("shape", None)

    def find(self, name: str) -> Output | None:
        """Returns the output named `node` or `node:index`, or None if there is none."""
        node_name, _, index = name.partition(":")
        node = self.nodes.get(node_name)
        if node is None or not (index or "0").isdecimal() or int(index or 0) >= len(node.slots()):
            return None
        return node, int(index or 0)

    def is_harmless(self) -> bool:
        """Whether no op of the graph or its functions reaches outside the model."""
        return all(map(is_harmless, self._ops()))

    def has_custom_ops(self) -> bool:
        return any(op_definition(op) is None for op in self._ops() - self._library.keys())

    def _ops(self) -> set[str]:
        inner = (node.op for function in self._library.values() for node in function.node_def)
        return {*inner, *(node.op for node in self.nodes.values())}

    def forwarded_inputs(self, call: Node) -> list[Node]:
        """Returns the inputs of a call to a wrapper, in the order that it passes them to its callee."""
        wrapper = self._library.get(call.attribute("f").func.name) if call.op in _CALLS else None
        if wrapper is None:
            return []
        names = [argument.name for argument in wrapper.signature.input_arg]
        given = dict(zip(names, call.inputs, strict=False))
        inner = [node for node in wrapper.node_def if node.op in _CALLS]
        return [given[name][0] for node in inner for name in node.input if name in given]

    def inline(self, body: Body, callers: tuple[str, ...] = ()) -> None:
        """Replace each call by its function's nodes, and give other ops their own copies of functions."""
        for node in body.nodes():
            if node.op in _CALLS:
                name = node.attribute("f").func.name
                function = self.function(name, callers)
                if self._keeps_lstms and (marks := fusion_marks(node, self._library[name])):
                    node.bodies["f"] = [replace(function, attributes=marks)]
                else:
                    _splice(node, function)
                continue
            for key, value in node.attributes.items():
                functions = [value.func] if value.HasField("func") else value.list.func
                if functions:
                    node.bodies[key] = [self.function(function.name, callers) for function in functions]

    def function(self, name: str, callers: tuple[str, ...] = ()) -> Body:
        function = self._library.get(name)
        if function is None:
            raise InputError(f"The graph calls the function {name!r}, but does not hold it. Export it again.")
        self._inlined_nodes += len(function.node_def) + 1
        if (
            name in callers
            or len(callers) >= limits.NESTING_DEPTH
            or self._inlined_nodes > _MOST_INLINED_NODES
        ):
            raise InputError(
                f"The function {name!r} is recursive, nests more than {limits.NESTING_DEPTH} deep, or takes "
                f"the graph past {_MOST_INLINED_NODES:,} nodes. Write the repetition as a tf.while_loop."
            )
        arguments = _arguments(function)
        nodes = self._read_nodes(function.node_def, {node.name: node for node in arguments})
        positions = cache(lambda node: {slot: index for index, (slot, _) in enumerate(node.slots())})

        def find(reference: str) -> Output:
            node_name, _, slot = reference.partition(":")
            node = nodes[node_name]
            is_direct_call = node.op in _CALLS and not slot.startswith("output:")
            if slot and is_direct_call:
                outputs = self._library[node.attribute("f").func.name].signature.output_arg
                return node, [f"{output.name}:0" for output in outputs].index(slot)
            # A custom op is later cut off or refused, so the index of its result does not matter.
            return node, positions(node)[slot] if slot and not node.is_custom else 0

        _connect(function.node_def, nodes, find)
        results = [find(function.ret[output.name]) for output in function.signature.output_arg]
        effects = [nodes[function.control_ret[key]] for key in sorted(function.control_ret)]
        body = Body(_TRACE_MARKS.sub("", name) or "function", arguments, results, effects)
        self.inline(body, (*callers, name))
        return body

    def _read_nodes(self, protos: Iterable[Any], nodes: dict[str, Node]) -> dict[str, Node]:
        for proto in protos:
            if proto.name in nodes:
                raise InputError(f"The graph has two nodes named {proto.name!r}. Give each its own name.")
            attributes = {key: proto.attr[key] for key in proto.attr if key not in _STALE_ATTRIBUTES}
            node = nodes[proto.name] = Node(proto.name, proto.op, attributes)
            if proto.op in self._library:
                dtypes = [output.type for output in self._library[proto.op].signature.output_arg]
                function, results = AttrValue(func={"name": proto.op}), AttrValue(list={"type": dtypes})
                node.become("PartitionedCall", f=function, Tout=results)
            elif proto.op == "Const":
                node.content = _large_content(proto.name, node.attribute("value").tensor)
        return nodes

    def _numbered_output(self, reference: str) -> Output:
        name, _, index = reference.partition(":")
        return self.nodes[name], int(index or 0)


def _connect(protos: Iterable[Any], nodes: dict[str, Node], find: Callable[[str], Output]) -> None:
    for proto in protos:
        node = nodes[proto.name]
        for reference in proto.input:
            try:
                if reference.startswith("^"):
                    node.controls.append(nodes[reference[1:]])
                else:
                    node.inputs.append(find(reference))
            except InputError:
                raise
            except (KeyError, ValueError):
                raise InputError(
                    f"The node {proto.name!r} needs {reference!r}, which is not in the graph. "
                    "The graph may be cut short: export it again."
                ) from None


def _arguments(function: Any) -> list[Node]:
    listed = function.attr["_input_shapes"].list.shape if "_input_shapes" in function.attr else ()
    arguments = []
    for index, argument in enumerate(function.signature.input_arg):
        own = function.arg_attr[index].attr if index in function.arg_attr else {}
        shapes = own["_output_shapes"].list.shape if "_output_shapes" in own else listed[index : index + 1]
        arguments.append(placeholder(argument.name, shape_from(shapes[0]) if shapes else None, argument.type))
    return arguments


def _splice(call: Node, function: Body) -> None:
    scope = _UNNAMED_CALL.sub("", f"{call.name}/")
    inner = function.nodes()[len(function.arguments) :]
    producers = {node for node, _ in function.results}
    stateful = dict.fromkeys(node for node in inner if not node.is_custom and node.definition.is_stateful)
    for node in inner:
        node.name = scope + node.name
        if node in producers or node in stateful:
            node.controls += call.controls
    if len(function.arguments) != len(call.inputs):
        raise InputError(f"The node {call.name!r} does not fit the function that it calls. Export it again.")
    for argument, output in zip(function.arguments, call.inputs, strict=True):
        argument.replacement = [output]
    call.replacement = function.results
    # Nodes that waited for the call must wait for its reads too, or a write could overtake a read.
    call.controls = [*function.effects, *stateful, *call.controls]


def _large_content(name: str, tensor: Any) -> Content | None:
    shape = tuple(dim.size for dim in tensor.tensor_shape.dim)
    if math.prod(shape) <= MOST_FLOATS_KEPT:
        return None
    dtype = tf.as_dtype(tensor.dtype)
    is_spelled_out = any(len(getattr(tensor, key)) > 1 for key in _VALUE_LISTS) or tensor.tensor_content
    if (dtype.is_floating or dtype.is_integer) and is_spelled_out:
        return Content(shape, tensor.dtype, partial(_read_tensor, name, tensor))
    return None


def _read_tensor(name: str, tensor: Any) -> np.ndarray:
    try:
        return tf.make_ndarray(tensor)
    except ValueError:
        raise InputError(
            f"The values of the constant {name!r} do not fit its shape. Export it again."
        ) from None
