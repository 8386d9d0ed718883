"""Models and layers of Keras 3 and tf-keras that run on TensorFlow. Importing this imports it."""

from typing import Any

import tensorflow as tf

from tfviz.errors import InputError
from tfviz.sources.graphs.frozen import FrozenGraph
from tfviz.sources.keras.keras_inputs import KerasInputs, backend_of, layer_names
from tfviz.sources.request import Choices
from tfviz.sources.tf import functions
from tfviz.sources.tf.structures import leaves_with_paths
from tfviz.sources.tf.traced import Traced


def from_model(model: Any, choices: Choices) -> FrozenGraph:
    if (backend := backend_of(model)) != "tensorflow":
        raise InputError(f"Keras runs on {backend} here. Set KERAS_BACKEND to tensorflow or jax.")
    taken = KerasInputs(model, choices.inputs, leaves_with_paths, tf.nest.pack_sequence_as)

    def forward(*tensors: Any) -> Any:
        return taken.call(*tensors)

    specs = [tf.TensorSpec(tensor.shape, tensor.dtype, tensor.name) for tensor in taken.tensors]
    function = functions.trace(model.name, forward, *specs)
    names = functions.result_names(function.structured_outputs)
    names = layer_names(model, function.structured_outputs, len(names)) or names
    input_names, variables = tuple(tensor.name for tensor in taken.tensors), tuple(model.weights)
    traced = Traced(function, input_names, names, notes=taken.notes, owner=model, variables=variables)
    return functions.from_traced(traced, None, choices.outputs, keeps_lstms=choices.keeps_lstms)
