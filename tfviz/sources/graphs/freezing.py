"""Turns variables into constants, or into arguments if they have no value.

Each handle is followed through control flow into every function that receives it. Those ops and functions
then pass the value instead of the handle.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

from tfviz.errors import InputError
from tfviz.ir.types import Shape
from tfviz.sources.graphs.nodes import (
    RESOURCE,
    AttrValue,
    Body,
    Content,
    Node,
    Output,
    constant,
    shape_from,
    shape_proto,
)
from tfviz.sources.preparing.variables import WRITES

REFERENCE_VARIABLES = ("Variable", "VariableV2")
_BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")
_LOOPS = ("While", "StatelessWhile")
_OUTPUTS_PASSED_ON = {"Identity": (0,), "StopGradient": (0,), "Enter": (0,), "Switch": (0, 1)}
_READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd")
_METADATA_READS = ("VariableShape", "VarIsInitializedOp")
_PLAIN_OF_REFERENCE_OP = {"RefSwitch": "Switch", "RefEnter": "Enter", "RefIdentity": "Identity"}


@dataclass
class FrozenVariables:
    arguments: list[Node] = field(default_factory=list)
    """The variables that became arguments because they have no value, or must stay resources."""
    states: list[Node] = field(default_factory=list)
    """The variables that the model writes. They are arguments, and stay resources up to the import."""
    constants: list[Node] = field(default_factory=list)
    """The variables that became constants."""
    notes: list[str] = field(default_factory=list)


@dataclass
class _Uses:
    """All the uses of one variable's handle."""

    reads: list[Node] = field(default_factory=list)
    writes: list[Node] = field(default_factory=list)
    carriers: list[tuple[Node, int]] = field(default_factory=list)
    """The ops that forward the handle, each with the position of that input."""
    arguments: list[Node] = field(default_factory=list)
    obstacle: str = ""
    """Describes a use that needs the variable itself rather than its value, or "" if there is none."""


def is_variable(node: Node) -> bool:
    if node.op == "Placeholder":
        return node.attribute("dtype").type == RESOURCE
    return node.op == "VarHandleOp" or node.op in REFERENCE_VARIABLES


def freeze(body: Body) -> FrozenVariables:
    """Freeze an inlined graph in place."""
    users = _users(body)
    frozen = FrozenVariables()
    order = {node: position for position, node in enumerate(body.nodes())}
    for variable in filter(is_variable, order):
        if variable.op in REFERENCE_VARIABLES:
            _drop_references(variable, users)
            uses = _Uses()
        else:
            uses = _follow((variable, 0), users)
        shape, dtype = _value_type(variable, uses)
        direct = {user for user, _ in users[variable, 0] if isinstance(user, Node)}
        outside_functions = {node for node in (*uses.reads, *dict(uses.carriers)) if node in order}
        if uses.writes and not direct >= {*uses.writes, *outside_functions}:
            uses.obstacle = f"{uses.writes[0].op} at `{uses.writes[0].name}`"
        if uses.obstacle or not dtype:
            variable.become_placeholder((), RESOURCE)
            variable.content = Content(shape, dtype, None) if dtype else None
            frozen.arguments.append(variable)
            reason = f"{uses.obstacle} needs the resource itself" if uses.obstacle else "nothing reads it"
            frozen.notes.append(f"`{variable.name}` cannot be frozen: {reason}. It is a resource argument.")
            continue
        if uses.writes:
            # Each direct user gets a read of its own, which keeps that user's order among the writes.
            uses.reads = [node for node in uses.reads if node not in direct or node.op != "ReadVariableOp"]
            for user in direct.intersection([*uses.reads, *dict(uses.carriers)]):
                read = Node(f"{user.name}/read", "ReadVariableOp", {"dtype": AttrValue(type=dtype)})
                read.inputs, read.controls = [(variable, 0)], list(user.controls)
                user.inputs = [(read, 0) if used == (variable, 0) else used for used in user.inputs]
        _carry_value(uses, shape, dtype)
        if uses.writes:
            variable.become_placeholder(shape, dtype)
            frozen.states.append(variable)
        elif variable.content is None:
            variable.become_placeholder(shape, dtype)
            frozen.arguments.append(variable)
        else:
            variable.become("Const", dtype=AttrValue(type=dtype))
            frozen.constants.append(variable)
    _drop_idle_waits(body)
    return frozen


_Users = dict[Output, list[tuple[Node | Body, int]]]


def _users(top: Body) -> _Users:
    users: _Users = defaultdict(list)
    for body in top.bodies():
        for node in body.nodes():
            for position, output in enumerate(node.inputs):
                users[output].append((node, position))
        for position, output in enumerate(body.results):
            users[output].append((body, position))
    return users


def _follow(handle: Output, users: _Users) -> _Uses:
    uses = _Uses()
    carried: set[tuple[Body, int]] = set()
    waiting = [handle]
    for output in waiting:
        for user, position in users[output]:
            if isinstance(user, Body):
                if (user, position) not in carried:
                    uses.obstacle = f"the result of `{user.name}`"
            elif user.op in _READS + _METADATA_READS:
                uses.reads.append(user)
            elif f"tf.{user.op}" in WRITES and position == 0:
                uses.writes.append(user)
            elif (outputs := _passed_on(user, position)) is not None:
                uses.carriers.append((user, position))
                functions = [function for functions in user.bodies.values() for function in functions]
                arguments = [function.arguments[position - (user.op in _BRANCHES)] for function in functions]
                uses.arguments += arguments
                waiting += [*((user, index) for index in outputs), *((node, 0) for node in arguments)]
                if user.op in _LOOPS:
                    carried.add((user.bodies["body"][0], position))
            else:
                uses.obstacle = f"{user.op} at `{user.name}`"
    return uses


def _passed_on(node: Node, position: int) -> tuple[int, ...] | None:
    """Returns the outputs of `node` that forward its input at `position`, or None if it does not forward."""
    if node.op in _BRANCHES:
        return ()
    return (position,) if node.op in (*_LOOPS, "IdentityN") else _OUTPUTS_PASSED_ON.get(node.op)


def _value_type(variable: Node, uses: _Uses) -> tuple[Shape | None, int]:
    """Returns the shape and dtype of a variable's value. The dtype is 0 if it is unknown."""
    if variable.content is not None:
        return variable.content.shape, variable.content.dtype
    if variable.op != "Placeholder":
        return variable.recorded_shape(), variable.attribute("dtype").type
    shapes = [shape_from(shape) for shape in variable.attribute("_handle_shapes").list.shape]
    shapes += [read.recorded_shape() for read in uses.reads if read.op == "ReadVariableOp"]
    dtypes = [*variable.attribute("_handle_dtypes").list.type]
    dtypes += [read.attribute("dtype").type for read in uses.reads if read.op in _READS]
    return next((shape for shape in shapes if shape is not None), None), next(iter(dtypes), 0)


def _carry_value(uses: _Uses, shape: Shape | None, dtype: int) -> None:
    for argument in uses.arguments:
        argument.become_placeholder(shape, dtype)
    for node, position in uses.carriers:
        node.attributes.pop("_output_shapes", None)
        if node.op in _OUTPUTS_PASSED_ON:
            node.attributes["T"] = AttrValue(type=dtype)
        elif node.op in _BRANCHES:
            _copied_list(node, "Tin").type[position - 1] = dtype
        else:
            _copied_list(node, "T").type[position] = dtype
            if node.op in _LOOPS and node.attribute("output_shapes").list.shape:
                _copied_list(node, "output_shapes").shape[position].CopyFrom(shape_proto(shape))
    for read in uses.reads:
        _read_value(read, AttrValue(type=dtype))


def _copied_list(node: Node, key: str) -> Any:
    node.attributes[key] = AttrValue(list=node.attributes[key].list)
    return node.attributes[key].list


def _read_value(node: Node, dtype: Any) -> None:
    if node.op == "ResourceGather":
        batch_dims, indices = node.attribute("batch_dims"), node.attribute("Tindices")
        axis = constant(f"{node.name}/axis", batch_dims.i, tf.int32)
        # In a TensorFlow 1 loop, a constant must wait for something inside the loop.
        axis.controls = [node.inputs[0][0]] if node.inputs[0][0].op == "Enter" else []
        node.inputs.append((axis, 0))
        node.become("GatherV2", Tparams=dtype, Tindices=indices, Taxis=axis.attribute("dtype"))
        node.attributes["batch_dims"] = batch_dims
    elif node.op == "ResourceGatherNd":
        node.become("GatherNd", Tparams=dtype, Tindices=node.attribute("Tindices"))
    elif node.op == "VariableShape":
        node.become("Shape", T=dtype, out_type=node.attribute("out_type"))
    elif node.op == "VarIsInitializedOp":
        node.replacement = [(constant(node.name, True, tf.bool), 0)]
    elif node.controls:
        node.become("Identity", T=dtype)
    else:
        node.replacement = node.inputs


def _drop_references(variable: Node, users: _Users) -> None:
    waiting = [(variable, 0)]
    for output in waiting:
        for user, position in users[output]:
            if isinstance(user, Body):
                continue
            if user.op in _PLAIN_OF_REFERENCE_OP:
                user.op = _PLAIN_OF_REFERENCE_OP[user.op]
                waiting += [(user, index) for index in _OUTPUTS_PASSED_ON[user.op]]
            elif any(argument.is_ref for argument in user.definition.input_arg[position : position + 1]):
                raise InputError(
                    f"The outputs depend on {user.op} at {user.name!r}, which needs the reference variable "
                    f"{variable.name!r} itself. Name outputs that only read variables, as inference does."
                )


def _drop_idle_waits(top: Body) -> None:
    """Remove the NoOps that waited only for reads of variables."""
    for body in top.bodies():
        for node in body.nodes():
            node.follow_replacements()
            if node.op == "NoOp" and not node.controls:
                node.replacement = []
