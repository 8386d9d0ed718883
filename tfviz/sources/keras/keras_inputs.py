"""What a Keras model takes and gives, whichever backend it runs on."""

import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any

from tfviz.errors import InputError
from tfviz.record.tensor import Tensor
from tfviz.sources.inputs import InputSpec, with_batch_size

_Arrange = Callable[[list[Any]], dict[str, Any]]
"""Puts flat tensors into the arguments of a model's `call`, by parameter name."""


def is_keras(source: Any) -> bool:
    return any(base.__name__ == "Layer" and "keras" in base.__module__ for base in type(source).__mro__)


def backend_of(model: Any) -> str:
    is_keras_3 = any(base.__module__.startswith("keras.") for base in type(model).__mro__)
    return str(sys.modules["keras"].backend.backend()) if is_keras_3 else "tensorflow"


def layer_names(model: Any, results: Any, count: int) -> tuple[str, ...]:
    """Returns the names of the layers that give the `count` results, unless those have keys or share one."""
    names = tuple(getattr(model, "output_names", None) or ())
    return names if len(set(names)) == count and not isinstance(results, dict) else ()


class KerasInputs:
    """A model's inputs as a flat list, `tensors`, with the user's `specs`. `notes` says what was inferred.

    `leaves_with_paths` and `pack` take a nested structure apart and put it together, as the backend does.
    """

    def __init__(
        self,
        model: Any,
        specs: tuple[InputSpec, ...],
        leaves_with_paths: Callable[[Any], Iterable[tuple[tuple[Any, ...], Any]]],
        pack: Callable[[Any, list[Any]], Any],
    ) -> None:
        self._model, self._leaves_with_paths, self._pack = model, leaves_with_paths, pack
        self._parameters = list(inspect.signature(model.call).parameters)
        if getattr(model, "inputs", None):
            # A Sequential model of Keras 3 has no `input` of its own.
            is_single = _base_class(model, "Sequential") and len(model.inputs) == 1
            structure = {self._parameters[0]: model.inputs[0] if is_single else model.input}
            declared, self._arrange = self._flatten(structure, _input_layer_names(model))
            # Keras leaves the batch size open unless told otherwise, so here an open one is not a choice.
            self.tensors, self.notes = with_batch_size(declared, specs)
        else:
            self.tensors, self._arrange = self._of_subclass(specs)
            listed = "; ".join(map(str, self.tensors))
            self.notes = () if specs else (f"Inputs are as in the model's first call: {listed}.",)

    def call(self, *tensors: Any) -> Any:
        """Calls the model for inference, on one tensor for each of `self.tensors`."""
        arguments = self._arrange(list(tensors))
        return self._model(arguments.pop(self._parameters[0]), **arguments, training=False)

    def _flatten(self, structure: dict[str, Any], names: dict[int, str]) -> tuple[list[Tensor], _Arrange]:
        tensors = [
            Tensor(
                _name(path, names.get(id(leaf))), tuple(leaf.shape), getattr(leaf.dtype, "name", leaf.dtype)
            )
            for path, leaf in self._leaves_with_paths(structure)
        ]
        return tensors, lambda flat: self._pack(structure, flat)

    def _of_subclass(self, specs: tuple[InputSpec, ...]) -> tuple[tuple[Tensor, ...], _Arrange]:
        model, parameters = self._model, self._parameters
        signature = inspect.signature(model.call).parameters.values()
        required = [p.name for p in signature if p.default is p.empty and p.kind == p.POSITIONAL_OR_KEYWORD]
        called_with = _first_call(model, parameters)
        remembered, arrange = self._flatten(called_with, {})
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


def _specs_of(shapes: Any) -> Any:
    if isinstance(shapes, dict):
        return {key: _specs_of(shape) for key, shape in shapes.items()}
    if all(size is None or isinstance(size, int) for size in shapes):
        return Tensor("", tuple(shapes), "float32")
    return [_specs_of(shape) for shape in shapes]


def _name(path: tuple[Any, ...], layer_name: str | None) -> str:
    if len(path) > 1 and isinstance(path[-1], str):
        return path[-1]
    return layer_name or "_".join(map(str, path))


def _overridden(tensor: Tensor, spec: InputSpec) -> Tensor:
    return Tensor(tensor.name, tensor.shape if spec.shape is None else spec.shape, spec.dtype or tensor.dtype)
