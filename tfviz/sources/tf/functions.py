"""Imports concrete functions, `tf.function`s and other callables. Importing this imports TensorFlow."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfviz.errors import InputError, unknown
from tfviz.sources.complaints import complaint
from tfviz.sources.graphs.frozen import FrozenGraph, GraphEndpoints
from tfviz.sources.graphs.nodes import RESOURCE, AttrValue, Body, Content, Node, shape_from
from tfviz.sources.graphs.reading import Graph
from tfviz.sources.inputs import InputSpec, plain_name
from tfviz.sources.request import Choices
from tfviz.sources.tf.structures import leaves_with_paths
from tfviz.sources.tf.traced import Traced, trace_python

_DEFAULT_SIGNATURE = "serving_default"
_VARIABLE_DTYPES = dict.fromkeys(
    [tf.float32, *(x for x in vars(tf.dtypes).values() if isinstance(x, tf.DType))]
)


def from_traced(
    traced: Traced,
    specs: tuple[InputSpec, ...] | None,
    outputs: tuple[str, ...] = (),
    with_values: bool = True,
    fixes_batch: bool = False,
    keeps_lstms: bool = False,
) -> FrozenGraph:
    """Freezes a traced function. If `with_values` is false, floating-point variables are never read."""
    function = traced.function
    graph = Graph(function.graph.as_graph_def(), keeps_lstms)
    captures = function.captured_inputs
    placeholders = [graph.nodes[tensor.op.name] for tensor in function.inputs]
    arguments = placeholders[: len(placeholders) - len(captures)]
    variables = {id(variable.handle): variable for variable in _variables(function)}
    for node, captured in zip(placeholders[len(arguments) :], captures, strict=True):
        _capture(node, captured, variables.get(id(captured)), with_values)
    handles = [node for node in arguments if node.attribute("dtype").type == RESOURCE]
    if len(specs_of_variables := _variable_arguments(function)) == len(handles):
        for node, spec in zip(handles, specs_of_variables, strict=True):
            node.attributes["_handle_shapes"] = AttrValue(list={"shape": [spec.shape.as_proto()]})

    chosen = select_outputs(traced.output_names, outputs)
    results = [function.outputs[index] for index in chosen]
    body = Body("main", arguments, [(graph.nodes[tensor.op.name], tensor.value_index) for tensor in results])
    shapes = [shape_from(tensor.shape.as_proto()) for tensor in results]
    ends = GraphEndpoints(
        body,
        traced.input_names,
        [traced.output_names[index] for index in chosen],
        shapes,
        traced.notes,
        traced.domains,
        [
            Content(tuple(variable.shape), tf.as_dtype(variable.dtype).as_datatype_enum, variable.numpy)
            for variable in traced.variables
            if hasattr(variable, "numpy")
        ],
    )

    def run(arrays: list[np.ndarray]) -> list[np.ndarray]:
        tensors = [
            tf.constant(array, tensor.dtype) for array, tensor in zip(arrays, function.inputs, strict=False)
        ]
        # Calling the function itself would need the tensors nested as they were traced.
        flat = tf.raw_ops.StatefulPartitionedCall(
            args=[*tensors, *captures], Tout=[tensor.dtype for tensor in function.outputs], f=traced.function
        )
        return [flat[index].numpy() for index in chosen]

    return FrozenGraph(
        graph, ends, specs, run if graph.is_harmless() else None, traced.has_weights, fixes_batch
    )


def from_callable(
    function: Any, choices: Choices, fixes_batch: bool = False, owner: Any = None
) -> FrozenGraph:
    """Traces and freezes a callable. `owner` is the module or the loaded model that it belongs to."""
    specs: tuple[InputSpec, ...] | None = choices.inputs
    if not isinstance(function, tf.types.experimental.ConcreteFunction):
        function, specs = _concrete(function, choices.inputs)
    count = len(function.inputs) - len(function.captured_inputs)
    names = tuple(tensor.op.name for tensor in function.inputs[:count])
    variables = tuple(getattr(owner, "variables", ()))
    return from_traced(
        Traced(function, names, result_names(function.structured_outputs), variables=variables),
        specs,
        choices.outputs,
        fixes_batch=fixes_batch,
        keeps_lstms=choices.keeps_lstms,
    )


def trace(name: str, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Returns the concrete function, or raises an `InputError` with the model's own error message."""
    try:
        return trace_python(function, *arguments, **keywords)
    except Exception as error:
        raise InputError(
            f"Cannot trace {name}: {complaint(error)} Check the inputs' shapes and dtypes."
        ) from error


def result_names(results: Any) -> tuple[str, ...]:
    """Names the results by dictionary key or field name, or else `output`, `output_0` and so on."""
    names = []
    for path, result in leaves_with_paths(results, expands_composites=True):
        if result is not None:
            is_named = path and isinstance(path[0], str)
            names.append(".".join(map(str, path)) if is_named else "_".join(["output", *map(str, path)]))
    return tuple(names)


def select_outputs(available: Sequence[str], wanted: tuple[str, ...]) -> list[int]:
    """Returns the positions of the wanted outputs, or of all outputs if `wanted` is empty."""
    if not available:
        raise InputError("The source returns no tensor, so there is nothing to lower. Return its results.")
    for name in wanted:
        if name not in available:
            raise unknown("output", name, available)
    return [available.index(name) for name in dict.fromkeys(wanted)] or list(range(len(available)))


def choose_signature(available: list[str], wanted: str | None) -> str:
    if wanted is not None and wanted not in available:
        raise unknown("signature", wanted, available)
    if wanted is None and len(available) > 1 and _DEFAULT_SIGNATURE not in available:
        raise InputError(f"The model has no default signature. Choose from: {', '.join(available)}.")
    return wanted or (_DEFAULT_SIGNATURE if _DEFAULT_SIGNATURE in available else available[0])


def _concrete(function: Any, specs: tuple[InputSpec, ...]) -> tuple[Any, tuple[InputSpec, ...] | None]:
    """Returns a trace of `function`, and the specs that are still to be applied to it."""
    name = getattr(function, "__name__", type(function).__name__)
    if not inspect.isroutine(function) and not hasattr(function, "get_concrete_function"):
        function = function.__call__
    if getattr(function, "input_signature", None) is not None:
        return trace(name, function), specs
    traces = _traces(function)
    if len(traces) == 1 and not specs:
        return traces[0], specs

    parameters = inspect.signature(getattr(function, "python_function", function)).parameters.values()
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    dtypes = {tensor.op.name: tensor.dtype for earlier in traces for tensor in earlier.inputs}
    given = {s.name: tf.TensorSpec(s.shape, s.dtype or dtypes.get(s.name, tf.float32)) for s in specs}
    unknown_names = [key for key in given if key not in named]
    if unknown_names and len(named) == len(parameters):
        raise unknown("input", unknown_names[0], named)
    if missing := [key for key, p in named.items() if p.default is p.empty and key not in given]:
        example = ", ".join(f"{key!r}: (1, 3)" for key in missing)
        raise InputError(f"{name} does not say what it takes. Give each input a shape: inputs={{{example}}}.")
    if unknown_names and not any(p.kind == p.VAR_KEYWORD for p in parameters):
        ordered = [
            tf.TensorSpec.from_spec(given[key], key) for key in (*named, *unknown_names) if key in given
        ]
        return trace(name, function, *ordered), None
    return trace(name, function, **given), None


def _traces(function: Any) -> list[Any]:
    """Returns the concrete functions that a `tf.function` has made so far.

    The public way, by a SavedModel's view, traces again and so may give another function. Should this name
    go, the user is asked for the inputs instead.
    """
    return getattr(function, "_list_all_concrete_functions", list)()


def _variable_arguments(function: Any) -> list[Any]:
    """Returns the specs of the variables that a concrete function takes, each variable once."""
    specs = (
        leaf for leaf in tf.nest.flatten(function.structured_input_signature) if isinstance(leaf, tf.TypeSpec)
    )
    found = [spec for spec in specs if issubclass(spec.value_type, tf.Variable)]
    return list({id(spec) if spec.alias_id is None else spec.alias_id: spec for spec in found}.values())


def _variables(function: Any) -> list[Any]:
    try:
        return list(function.variables)
    except AssertionError:
        # The variables' Python objects were freed. The handles still hold the values; only names are lost.
        return []


def _capture(node: Node, captured: Any, variable: Any, with_values: bool) -> None:
    """Gives `node` the value of the tensor `captured`. `variable` is the one behind it, if that is known."""
    if not hasattr(captured, "numpy") or captured.dtype == tf.variant:
        raise InputError(
            f"The function captures {node.name!r}, which has no value that a constant can hold. "
            "Pass it to the function as a tensor."
        )
    if captured.dtype != tf.resource:
        node.become("Const", dtype=node.attribute("dtype"))
        node.content = Content(tuple(captured.shape), captured.dtype.as_datatype_enum, captured.numpy)
        return
    if variable is not None:
        node.name = plain_name(variable.name)
    if (value := _stored_value(captured) if variable is None else variable) is None:
        node.handle = captured
        return
    dtype = value.dtype.base_dtype
    read = partial(_read_variable, captured, dtype) if with_values or not dtype.is_floating else None
    node.content = Content(shape_from(value.shape.as_proto()), dtype.as_datatype_enum, read)


def _stored_value(handle: Any) -> Any:
    """Returns the value behind a handle, or None if it is not a variable's. Only a read tells the dtype."""
    for dtype in _VARIABLE_DTYPES:
        with suppress(tf.errors.OpError):
            return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
    return None


def _read_variable(handle: Any, dtype: Any) -> np.ndarray:
    return tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype).numpy()
