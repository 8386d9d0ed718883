"""A graph that is cheap to rewrite. It refers to the attributes of the source, and never changes them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import tensorflow as tf

from tfviz.engine.op_registry import op_definition
from tfviz.errors import InputError
from tfviz.ir.types import Shape
from tfviz.record.tensor import Tensor

AttrValue = tf.compat.v1.AttrValue
RESOURCE = tf.resource.as_datatype_enum
DTYPE_NAMES = {x.number: x.name for x in AttrValue.DESCRIPTOR.fields_by_name["type"].enum_type.values}
"""Each dtype's name in TensorFlow's protocol buffers, such as `DT_FLOAT`, by its number."""


@dataclass(frozen=True)
class Content:
    """The value of a variable or a large constant, read on demand."""

    shape: Shape | None
    dtype: int
    read: Callable[[], np.ndarray] | None
    """Returns the values. None if they were not loaded."""


@dataclass(eq=False, repr=False)
class Node:
    name: str
    op: str
    attributes: dict[str, Any] = field(default_factory=dict)
    inputs: list[Output] = field(default_factory=list)
    controls: list[Node] = field(default_factory=list)
    bodies: dict[str, list[Body]] = field(default_factory=dict)
    """This node's own copies of the functions that its attributes name."""
    content: Content | None = None
    handle: Any = None
    """A live resource other than a variable, such as a lookup table."""
    replacement: list[Output] | None = None
    """Once set, users take these outputs instead, and wait for `controls` instead of for this node."""

    @property
    def is_custom(self) -> bool:
        return op_definition(self.op) is None

    @property
    def definition(self) -> Any:
        definition = op_definition(self.op)
        if definition is None:
            raise InputError(
                f"The node {self.name!r} has the op {self.op!r}, which TensorFlow {tf.__version__} does not "
                "have. Export the model without custom ops, or name nodes before it as `outputs`, "
                "or after it as `inputs`."
            )
        return definition

    def attribute(self, name: str) -> Any:
        """Returns an attribute, or its default, since exporters strip attributes with default values."""
        if name in self.attributes:
            return self.attributes[name]
        return next(
            (entry.default_value for entry in self.definition.attr if entry.name == name), AttrValue()
        )

    def slots(self) -> list[tuple[str, int]]:
        """Returns each output's name inside a FunctionDef, such as `values:0`, and its dtype."""
        slots = []
        for output in self.definition.output_arg:
            if output.type_list_attr:
                dtypes = list(self.attribute(output.type_list_attr).list.type)
            else:
                dtypes = [self.attribute(output.type_attr).type if output.type_attr else output.type]
                dtypes *= self.attribute(output.number_attr).i if output.number_attr else 1
            if not all(dtypes):
                raise InputError(
                    f"The node {self.name!r} lacks the attribute {output.type_attr!r}. "
                    "Give it one, or export the graph again."
                )
            slots += [(f"{output.name}:{index}", dtype) for index, dtype in enumerate(dtypes)]
        return slots

    def recorded_shape(self, index: int = 0) -> Shape | None:
        """Returns the shape that the source states for an output, or None."""
        stated = [shape_from(self.attributes["shape"].shape)] if "shape" in self.attributes else []
        if "_output_shapes" in self.attributes:
            stated += map(shape_from, self.attributes["_output_shapes"].list.shape[index : index + 1])
        return next((shape for shape in stated if shape is not None), None)

    def become(self, op: str, **attributes: Any) -> None:
        self.op, self.attributes = op, attributes

    def become_placeholder(self, shape: Shape | None, dtype: int) -> None:
        self.become("Placeholder", dtype=AttrValue(type=dtype), shape=AttrValue(shape=shape_proto(shape)))
        self.inputs, self.controls = [], []

    def as_tensor(self, name: str) -> Tensor:
        """Returns this placeholder's shape and dtype as an input called `name`."""
        return Tensor(name, self.recorded_shape(), tf.as_dtype(self.attribute("dtype").type).name)

    def follow_replacements(self) -> None:
        """Points this node's inputs and control inputs at the nodes that have replaced them."""
        self.inputs = [_current(output) for output in self.inputs]
        self.controls = _current_controls(self.controls)


Output = tuple[Node, int]


@dataclass(eq=False, repr=False)
class Body:
    """The top-level graph, or a function."""

    name: str
    arguments: list[Node]
    results: list[Output]
    effects: list[Node] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)

    def nodes(self) -> list[Node]:
        """Returns the arguments and every node that the results and effects need, producers first."""
        self.results = [_current(output) for output in self.results]
        self.effects = _current_controls(self.effects)
        ordered = list(self.arguments)
        seen = set(ordered)
        stack = [(node, False) for node in reversed([*(node for node, _ in self.results), *self.effects])]
        while stack:
            node, is_finished = stack.pop()
            if is_finished:
                ordered.append(node)
            elif node not in seen:
                seen.add(node)
                node.follow_replacements()
                stack.append((node, True))
                stack += [
                    (needed, False) for needed in reversed([*(n for n, _ in node.inputs), *node.controls])
                ]
        return ordered

    def bodies(self) -> Iterator[Body]:
        """Yields this body, then the functions of its nodes at any depth."""
        yield self
        for node in self.nodes():
            for functions in node.bodies.values():
                for function in functions:
                    yield from function.bodies()


def placeholder(name: str, shape: Shape | None, dtype: int) -> Node:
    node = Node(name, "")
    node.become_placeholder(shape, dtype)
    return node


def constant(name: str, value: Any, dtype: Any) -> Node:
    tensor = tf.make_tensor_proto(value, dtype)
    return Node(name, "Const", {"dtype": AttrValue(type=tensor.dtype), "value": AttrValue(tensor=tensor)})


def shape_from(proto: Any) -> Shape | None:
    return None if proto.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in proto.dim)


def shape_proto(shape: Shape | None) -> Any:
    return tf.TensorShape(shape).as_proto()


def _current(output: Output) -> Output:
    node, index = output
    while node.replacement is not None:
        node, index = node.replacement[index]
    return node, index


def _current_controls(controls: Iterable[Node]) -> list[Node]:
    seen: dict[Node, None] = {}
    waiting = list(controls)
    for node in waiting:
        if node not in seen:
            seen[node] = None
            if node.replacement is not None:
                waiting += node.controls
    return [node for node in seen if node.replacement is None]
