"""A transformers model as a concrete function."""

import inspect
from typing import TYPE_CHECKING, Any

from tfviz.errors import InputError, unknown
from tfviz.record.model import Tensor
from tfviz.sources.complaints import complaint
from tfviz.sources.huggingface import checkpoints
from tfviz.sources.huggingface.configs import choose_class, load_config, pinned
from tfviz.sources.huggingface.domains import domain_of
from tfviz.sources.huggingface.references import ModelRef
from tfviz.sources.huggingface.settings import require_honoured_in_call
from tfviz.sources.huggingface.signature import choose_inputs, default_inputs, describe, fit_to_shrunken
from tfviz.sources.traced import Traced, trace_python

if TYPE_CHECKING:
    from tfviz.sources.inputs import InputSpec

# Outputs that a model computes only when a switch of its `call` is on.
_SWITCH_OF_OUTPUT = {
    "hidden_states": "output_hidden_states",
    "attentions": "output_attentions",
    "past_key_values": "use_cache",
    "mems": "use_mems",
}
_CACHES = ("past_key_values", "mems")


def trace(
    model: Any,
    inputs: "tuple[InputSpec, ...]" = (),
    outputs: tuple[str, ...] = (),
    with_values: bool = False,
    seed: int = 0,
) -> Traced:
    """Trace a `ModelRef` or a live model.

    Without `with_values`, the floating-point variables of a `ModelRef` are left empty and cannot be read.
    """
    if not isinstance(model, ModelRef):
        if not model.built:
            model.build_in_name_scope()
        chosen, notes = choose_inputs(model, inputs)
        return _trace_model(model, model, chosen, outputs, has_weights=True, notes=notes)

    model = pinned(model)
    config = load_config(model)
    model_class, notes = choose_class(model, config)

    from tfviz.sources.huggingface.variables import fill_randomly, left_empty

    with left_empty() as variables:
        built = _build(model.name, model_class, config)
        chosen, input_notes = choose_inputs(built, inputs)
        if model.shrunken:
            chosen = fit_to_shrunken(built, chosen)
            notes += ("The config was shrunken to a few narrow layers.",)
        called = built
        if _is_head_unwanted(model, model_class, outputs):
            called = getattr(built, built.base_model_prefix)
            if model_class.__name__.endswith("ForMaskedLM"):
                # Such a checkpoint has no pooler, though the TensorFlow class may.
                outputs = outputs or ("last_hidden_state",)
            notes += ("Its head serves only pre-training, so it is left out. The output `logits` keeps it.",)
        if model.kind in ("hub", "folder", "config") and not model.shrunken:
            require_honoured_in_call(model.name, built, called is built, chosen)
        traced = _trace_model(
            built, called, chosen, outputs, checkpoints.has_weights(model), notes + input_notes
        )
    if with_values:
        captured = {id(handle) for handle in traced.function.captured_inputs}
        used = [variable for variable in variables if id(variable.handle) in captured]
        if traced.has_weights:
            checkpoints.load(model, built, used, _needed_handles(traced.function))
        else:
            fill_randomly(used, seed)
    return traced


def _is_head_unwanted(model: ModelRef, model_class: Any, outputs: tuple[str, ...]) -> bool:
    """People take a pre-trained checkpoint from the Hub for its body. Any other head was chosen."""
    is_pretraining = model.kind == "hub" and model_class.__name__.endswith(("ForMaskedLM", "ForPreTraining"))
    return is_pretraining and not any("logits" in name or "score" in name for name in outputs)


def _needed_handles(function: Any) -> set[int]:
    """The ids of the captures that an output depends on. Many heads also compute a pooler, and drop it."""
    reached, pending = set(), [tensor.op for tensor in function.outputs]
    while pending:
        if (op := pending.pop()) not in reached:
            reached.add(op)
            pending += [tensor.op for tensor in op.inputs]
    return {id(handle) for handle, placeholder in function.graph.captures if placeholder.op in reached}


def _build(name: str, model_class: Any, config: Any) -> Any:
    import tf_keras

    # Keras numbers unnamed layers per process, and node names must not depend on what was built before.
    tf_keras.backend.reset_uids()
    try:
        model = model_class(config)
        model.build_in_name_scope()
    except Exception as error:
        raise InputError(
            f"transformers cannot build {name} as {model_class.__name__}: {complaint(error)} "
            "Check its config."
        ) from None
    return model


def _trace_model(
    model: Any,
    called: Any,
    inputs: tuple[Tensor, ...],
    outputs: tuple[str, ...],
    has_weights: bool,
    notes: tuple[str, ...],
) -> Traced:
    """`called` is the model, or its main layer."""
    try:
        function, output_names = _trace_call(called, inputs, outputs)
    except InputError:
        raise
    except Exception as error:
        usual = default_inputs(model)
        advice = "Check its config." if inputs == usual else f"Its usual inputs are {describe(usual)}."
        raise InputError(
            f"{type(model).__name__} cannot be traced with {describe(inputs)}. {complaint(error)} {advice}"
        ) from None
    notes = (f"Traced {type(model).__name__} for inference.", *notes)
    domains = {tensor.name: domain_of(tensor.name, model.config) for tensor in inputs}
    return Traced(function, tuple(domains), output_names, has_weights, notes, model, domains)


def _trace_call(
    model: Any, inputs: tuple[Tensor, ...], outputs: tuple[str, ...]
) -> tuple[Any, tuple[str, ...]]:
    import tensorflow as tf

    parameters = inspect.signature(model.call).parameters
    wanted = {_SWITCH_OF_OUTPUT[kind] for kind in _SWITCH_OF_OUTPUT if any(kind in name for name in outputs)}
    switches = {"training": False, "return_dict": True, "use_cache": False, "use_mems": False}
    switches = {
        name: on for name, on in (switches | dict.fromkeys(wanted, True)).items() if name in parameters
    }
    results: dict[str, Any] = {}

    def forward(*tensors: Any) -> list[Any]:
        # Keras insists on the first argument, even where another input takes its place.
        fed = {next(iter(parameters)): None} | {spec.name: x for spec, x in zip(inputs, tensors, strict=True)}
        results.clear()
        results.update(_flatten("", model(**fed, **switches)))
        return [results[name] for name in _select(list(results), outputs)]

    specs = [tf.TensorSpec(tensor.shape, tensor.dtype, tensor.name) for tensor in inputs]
    return trace_python(forward, *specs), _select(list(results), outputs)


def _flatten(name: str, value: Any) -> dict[str, Any]:
    """The tensors in a model's result, under names such as `logits` and `hidden_states.0`."""
    if not isinstance(value, dict | list | tuple):
        return {name or "output": value} if hasattr(value, "dtype") else {}
    flat: dict[str, Any] = {}
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        flat |= _flatten(f"{name}.{key}" if name else str(key), part)
    return flat


def _select(available: list[str], outputs: tuple[str, ...]) -> tuple[str, ...]:
    if not outputs:
        return tuple(name for name in available if not name.startswith(_CACHES))
    selected = []
    for output in outputs:
        matches = [name for name in available if f"{name}.".startswith(f"{output}.")]
        if output == "logits":
            matches = [name for name in available if name.endswith("logits")]
        if not matches:
            raise unknown("output", output, available)
        selected += matches
    return tuple(dict.fromkeys(selected))
