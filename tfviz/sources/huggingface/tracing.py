"""A transformers model as a concrete function."""

import inspect
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tfviz.errors import InputError, UnknownName, unknown
from tfviz.record.tensor import Tensor
from tfviz.sources.complaints import complaint
from tfviz.sources.huggingface import checkpoints, fixed_cache
from tfviz.sources.huggingface.configs import choose_class, load_config, pinned
from tfviz.sources.huggingface.domains import domain_of
from tfviz.sources.huggingface.references import ModelRef
from tfviz.sources.huggingface.settings import require_honoured_in_call
from tfviz.sources.huggingface.signature import (
    NESTED,
    choose_inputs,
    default_inputs,
    describe,
    fit_to_shrunken,
)
from tfviz.sources.tf.traced import Traced, trace_python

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
        chosen, notes = _chosen_inputs(model, inputs)
        return _trace_model(model, model, chosen, outputs, has_weights=True, notes=notes)

    model = pinned(model)
    config = load_config(model)
    model_class, notes = choose_class(model, config)

    from tfviz.sources.huggingface.variables import fill_randomly, left_empty

    with left_empty() as variables:
        built = _build(model.name, model_class, config)
        chosen, input_notes = _chosen_inputs(built, inputs)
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


def _chosen_inputs(model: Any, specs: "tuple[InputSpec, ...]") -> tuple[tuple[Tensor, ...], tuple[str, ...]]:
    """Returns the tensors that the model is traced with, and notes on the choices made."""

    def usual_cache() -> dict[str, tuple[int, ...]]:
        function, names = _trace_call(model, default_inputs(model), (fixed_cache.CACHE,))
        return {name: tuple(tensor.shape) for name, tensor in zip(names, function.outputs, strict=True)}

    if fixed_cache.is_requested(specs):
        return fixed_cache.inputs_for(model, specs, usual_cache), ()
    chosen, notes = choose_inputs(model, _spelled_out(model, specs))
    has_cache = any(tensor.name.startswith(fixed_cache.CACHE) for tensor in chosen)
    if has_cache and model.config.model_type in fixed_cache.ARCHITECTURES:
        notes += (
            "The returned cache is longer than the one given. For a step that can be called in a loop, give "
            f"the inputs `{fixed_cache.LENGTH}` and `{fixed_cache.CACHE}=SLOTS`.",
        )
    return chosen, notes


def _spelled_out(model: Any, specs: "tuple[InputSpec, ...]") -> "tuple[InputSpec, ...]":
    """Expands each nested input without a shape, such as `past_key_values`, into a spec for each tensor.

    The names and shapes are those that a call with the usual inputs returns.
    """
    spelled = []
    for spec in specs:
        if spec.name not in NESTED or spec.shape is not None:
            spelled.append(spec)
            continue
        source = "encoder_last_hidden_state" if spec.name == "encoder_outputs" else spec.name
        try:
            function, names = _trace_call(model, default_inputs(model), (source,))
        except UnknownName:
            raise InputError(f"{type(model).__name__} takes no {spec.name}. Leave it out.") from None
        batch = next((other.shape[0] for other in specs if other.shape and other.name.endswith("_ids")), 1)
        if batch != 1:
            first = replace(
                spec, name=names[0].replace(source, spec.name), shape=tuple(function.outputs[0].shape)
            )
            raise InputError(
                f"For a batch of {batch}, name each part of {spec.name} with its shape. "
                f"For a batch of 1 the first is {first}."
            )
        for name, tensor in zip(names, function.outputs, strict=True):
            spelled.append(replace(spec, name=name.replace(source, spec.name), shape=tuple(tensor.shape)))
    return tuple(spelled)


def _nested(flat: dict[str, Any], prefix: str) -> Any:
    """Returns the entries named `prefix.0`, `prefix.1` and so on as a nested tuple."""
    if prefix in flat:
        return flat[prefix]
    places = {
        name.removeprefix(f"{prefix}.").partition(".")[0] for name in flat if name.startswith(f"{prefix}.")
    }
    if gaps := [at for at in range(len(places)) if str(at) not in places]:
        raise InputError(f"The input {prefix}.{gaps[0]} is missing. Name every part, from 0 on.")
    return tuple(_nested(flat, f"{prefix}.{at}") for at in range(len(places)))


def _is_head_unwanted(model: ModelRef, model_class: Any, outputs: tuple[str, ...]) -> bool:
    """Whether to drop the head: it is a Hub model's pre-training head, and no output asks for it."""
    is_pretraining = model.kind == "hub" and model_class.__name__.endswith(("ForMaskedLM", "ForPreTraining"))
    return is_pretraining and not any("logits" in name or "score" in name for name in outputs)


def _needed_handles(function: Any) -> set[int]:
    """Returns the ids of the captures that an output depends on. Many heads compute an unused pooler."""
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
    """Traces `called`, which is either `model` or its main layer."""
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
    names = tuple(tensor.name for tensor in inputs)
    # Only in transformers' own `call` does the name of a parameter have a documented meaning.
    is_documented = inspect.unwrap(type(model).call).__module__.startswith("transformers.")
    domains = {name: domain_of(name, model.config) for name in names} if is_documented else {}
    if fixed_cache.LENGTH in names:
        domains[fixed_cache.LENGTH] = fixed_cache.length_domain(inputs)
    return Traced(function, names, output_names, has_weights, notes, model, domains)


def _trace_call(
    model: Any, inputs: tuple[Tensor, ...], outputs: tuple[str, ...]
) -> tuple[Any, tuple[str, ...]]:
    import tensorflow as tf

    parameters = inspect.signature(model.call).parameters
    roots = dict.fromkeys(tensor.name.partition(".")[0] for tensor in inputs)
    wanted = {_SWITCH_OF_OUTPUT[kind] for kind in _SWITCH_OF_OUTPUT if any(kind in name for name in outputs)}
    wanted |= {_SWITCH_OF_OUTPUT[kind] for kind in _CACHES if kind in roots}
    # The model always runs its decoder. Those ops are dropped later if no output needs them.
    is_encoder_alone = bool(outputs) and all(name.startswith("encoder_") for name in outputs)
    switches = {"training": False, "return_dict": True, "use_cache": False, "use_mems": False}
    switches = {
        name: on for name, on in (switches | dict.fromkeys(wanted, True)).items() if name in parameters
    }
    results: dict[str, Any] = {}

    def forward(*tensors: Any) -> list[Any]:
        # Keras requires the first argument, even if another input takes its place.
        flat = {spec.name: x for spec, x in zip(inputs, tensors, strict=True)}
        fed = {next(iter(parameters)): None} | {name: _nested(flat, name) for name in roots}
        if tf.is_tensor(fed.get("encoder_outputs")):
            fed["encoder_outputs"] = (fed["encoder_outputs"],)
        if is_encoder_alone and "decoder_input_ids" in parameters and "decoder_input_ids" not in fed:
            fed["decoder_input_ids"] = tf.zeros([tf.shape(tensors[0])[0], 1], tf.int32)
        results.clear()
        fed |= switches
        result = fixed_cache.call(model, fed) if fixed_cache.LENGTH in fed else model(**fed)
        results.update(_flatten("", result))
        return [results[name] for name in _select(list(results), outputs, roots)]

    specs = [tf.TensorSpec(tensor.shape, tensor.dtype, tensor.name) for tensor in inputs]
    return trace_python(forward, *specs), _select(list(results), outputs, roots)


def _flatten(name: str, value: Any) -> dict[str, Any]:
    """Returns the tensors in a model's result, under names such as `logits` and `hidden_states.0`."""
    if not isinstance(value, dict | list | tuple):
        return {name or "output": value} if hasattr(value, "dtype") else {}
    flat: dict[str, Any] = {}
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        flat |= _flatten(f"{name}.{key}" if name else str(key), part)
    return flat


def _select(available: list[str], outputs: tuple[str, ...], fed: Collection[str]) -> tuple[str, ...]:
    if not outputs:
        # Return a cache only if one was fed, and do not return encoder outputs that were fed.
        unwanted = [name for name in _CACHES if name not in fed]
        if "encoder_outputs" in fed:
            unwanted.append("encoder_")
        return tuple(name for name in available if not name.startswith(tuple(unwanted)))
    selected = []
    for output in outputs:
        matches = [name for name in available if f"{name}.".startswith(f"{output}.")]
        if output == "logits":
            matches = [name for name in available if name.endswith("logits")]
        if not matches:
            raise unknown("output", output, available)
        selected += matches
    return tuple(dict.fromkeys(selected))
