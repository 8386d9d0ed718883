"""Models and layers of Keras 3 and tf-keras. Importing this imports TensorFlow."""

import inspect
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfviz.errors import InputError
from tfviz.record.model import Tensor
from tfviz.sources import functions
from tfviz.sources.graphs.frozen import FrozenGraph
from tfviz.sources.inputs import InputSpec, with_batch_size
from tfviz.sources.request import Choices
from tfviz.sources.structures import leaves_with_paths
from tfviz.sources.traced import Traced

_Arrange = Callable[[list[Any]], dict[str, Any]]
"""Puts flat tensors into the arguments of a model's `call`, by parameter name."""


def from_model(model: Any, choices: Choices) -> FrozenGraph:
    _require_tensorflow_backend(model)
    parameters = list(inspect.signature(model.call).parameters)
    first = parameters[0]
    if getattr(model, "inputs", None):
        # A Sequential model of Keras 3 has no `input` of its own.
        structure = (
            model.inputs[0] if _base_class(model, "Sequential") and len(model.inputs) == 1 else model.input
        )
        declared, arrange = _flatten({first: structure}, _input_layer_names(model))
        # Keras leaves the batch size open unless told otherwise, so here an open one is not a choice.
        inputs, notes = with_batch_size(declared, choices.inputs)
    else:
        inputs, arrange = _inputs_of_subclass(model, parameters, choices.inputs)
        notes = (
            ()
            if choices.inputs
            else (f"Inputs are as in the model's first call: {'; '.join(map(str, inputs))}.",)
        )

    def forward(*tensors: Any) -> Any:
        arguments = arrange(list(tensors))
        return model(arguments.pop(first), **arguments, training=False)

    specs = [tf.TensorSpec(tensor.shape, tensor.dtype, tensor.name) for tensor in inputs]
    function = functions.trace(model.name, forward, *specs)
    names = functions.result_names(function.structured_outputs)
    layer_names = tuple(getattr(model, "output_names", None) or ())
    if len(set(layer_names)) == len(names) and not isinstance(function.structured_outputs, dict):
        names = layer_names
    input_names, variables = tuple(tensor.name for tensor in inputs), tuple(model.weights)
    traced = Traced(function, input_names, names, notes=notes, owner=model, variables=variables)
    return functions.from_traced(traced, None, choices.outputs)


def _require_tensorflow_backend(model: Any) -> None:
    if any(base.__module__.startswith("keras.") for base in type(model).__mro__):
        import keras

        if keras.backend.backend() != "tensorflow":
            raise InputError(f"Keras runs on {keras.backend.backend()} here. Set KERAS_BACKEND=tensorflow.")


def _first_call(model: Any, parameters: list[str]) -> dict[str, Any]:
    """Returns specs for the arguments that a subclassed model was first called with, by parameter name."""
    if hasattr(model, "save_spec") and (saved := model.save_spec(dynamic_batch=False)):
        return dict(zip(parameters, saved[0], strict=False))
    # Keras 3 remembers shapes alone, and without a `build` method only that of the first argument.
    layer = _base_class(model, "Layer")
    config = (layer.get_build_config(model) if layer.__module__.startswith("keras.") else None) or {}
    shapes = config.get("shapes_dict", config)
    keys = parameters[:1] if len(shapes) == 1 else [key.removesuffix("_shape") for key in shapes]
    return {
        key: _specs_of(shape) for key, shape in zip(keys, shapes.values(), strict=True) if shape is not None
    }


def _base_class(model: Any, name: str) -> Any:
    """Returns the class `name` of the model's own Keras, or None if the model does not inherit from it."""
    bases = (base for base in type(model).__mro__ if base.__module__.startswith(("keras.", "tf_keras.")))
    return next((base for base in bases if base.__name__ == name), None)


def _input_layer_names(model: Any) -> dict[int, str]:
    """Returns the name of each input's layer, by the id of its tensor."""
    if _base_class(model, "Sequential"):
        # It leaves its input layer out of `layers`.
        model = _base_class(model, "Model")(model.inputs, model.outputs, name=model.name)
    return {id(layer.output): layer.name for layer in model.layers if type(layer).__name__ == "InputLayer"}


def _flatten(structure: dict[str, Any], layer_names: dict[int, str]) -> tuple[list[Tensor], _Arrange]:
    leaves = leaves_with_paths(structure)
    tensors = [
        Tensor(_name(path, layer_names.get(id(leaf))), tuple(leaf.shape), tf.as_dtype(leaf.dtype).name)
        for path, leaf in leaves
    ]
    return tensors, lambda flat: tf.nest.pack_sequence_as(structure, flat)


def _specs_of(shapes: Any) -> Any:
    if isinstance(shapes, dict):
        return {key: _specs_of(shape) for key, shape in shapes.items()}
    if all(size is None or isinstance(size, int) for size in shapes):
        return tf.TensorSpec(shapes)
    return [_specs_of(shape) for shape in shapes]


def _name(path: tuple[Any, ...], layer_name: str | None) -> str:
    if len(path) > 1 and isinstance(path[-1], str):
        return path[-1]
    return layer_name or "_".join(map(str, path))


def _inputs_of_subclass(
    model: Any, parameters: list[str], specs: tuple[InputSpec, ...]
) -> tuple[tuple[Tensor, ...], _Arrange]:
    signature = inspect.signature(model.call).parameters.values()
    required = [p.name for p in signature if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD]
    called_with = _first_call(model, parameters)
    remembered, arrange = _flatten(called_with, {})
    given = {spec.name: spec for spec in specs}
    if remembered and set(required) <= set(called_with) and set(given) <= {t.name for t in remembered}:
        return tuple(_overridden(t, given.get(t.name, InputSpec(t.name))) for t in remembered), arrange
    if not specs:
        example = ", ".join(f"{name!r}: (1, 3)" for name in required or parameters[:1])
        raise InputError(
            f"The Keras model {model.name!r} does not say what it takes. "
            f"Give each input a shape: inputs={{{example}}}."
        )
    are_parameters = parameters[0] in given and set(given) <= set(parameters)
    names = sorted(given, key=parameters.index) if are_parameters else list(given)
    inputs = tuple(_overridden(Tensor(name, None, "float32"), given[name]) for name in names)
    if are_parameters:
        return inputs, lambda flat: dict(zip(names, flat, strict=True))
    return inputs, lambda flat: {parameters[0]: flat if len(flat) > 1 else flat[0]}


def _overridden(tensor: Tensor, spec: InputSpec) -> Tensor:
    return Tensor(tensor.name, tensor.shape if spec.shape is None else spec.shape, spec.dtype or tensor.dtype)
