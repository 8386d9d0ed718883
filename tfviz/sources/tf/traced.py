"""A model as a TensorFlow function: what transformers, Keras and SavedModel sources have in common."""

from dataclasses import dataclass, field
from typing import Any

from tfviz.sources.program import Domain


@dataclass(frozen=True)
class Traced:
    function: Any
    """A concrete function with flat tensor arguments and results. It may capture variables."""
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    has_weights: bool = True
    """False where the source has no values for its variables, as for an architecture name."""
    notes: tuple[str, ...] = ()
    owner: Any = None
    """The model, kept alive because a function holds its variables weakly."""
    domains: dict[str, Domain] = field(default_factory=dict)
    variables: tuple[Any, ...] = ()
    """All the model's variables, including those that the function does not capture."""


def trace_python(function: Any, *arguments: Any, **keywords: Any) -> Any:
    """Returns the concrete function of a `tf.function` or any other callable."""
    import tensorflow as tf

    if hasattr(function, "get_concrete_function"):
        return function.get_concrete_function(*arguments, **keywords)
    try:
        return tf.function(function, autograph=False).get_concrete_function(*arguments, **keywords)
    except tf.errors.OperatorNotAllowedInGraphError:
        # Autograph takes three times as long, and only Python control flow on tensors needs it.
        return tf.function(function).get_concrete_function(*arguments, **keywords)
