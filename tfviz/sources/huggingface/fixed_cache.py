"""Calls a decoder with a key-value cache of fixed size, so that one lowered step can be called in a loop.

transformers appends each call's keys and values to the cache. Here the cache has a fixed number of slots, and
the input `past_length` says how many are in use. The model sees every slot, with the unused ones masked. What
it appends is then moved to the first unused slots.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tfviz.errors import InputError
from tfviz.record.tensor import Tensor
from tfviz.sources.program import Domain

if TYPE_CHECKING:
    from tfviz.sources.inputs import InputSpec

CACHE = "past_key_values"
LENGTH = "past_length"
# These take a token's position from `position_ids` or the mask, and count from 0. Others use the cache's
# size, or start at an offset, and would compute wrong values. A test compares each with a whole forward pass.
ARCHITECTURES = ("gpt2", "gptj", "mistral", "opt", "xglm")
_DERIVED = ("attention_mask", "position_ids")
_SLOT_AXIS = -2
_EXAMPLE = f"`input_ids=1,1`, `{LENGTH}` and `{CACHE}=SLOTS`"


def is_requested(specs: "Sequence[InputSpec]") -> bool:
    """Returns whether the user asked for a fixed cache, and refuses a size for any other cache."""
    if any(spec.name == LENGTH for spec in specs):
        return True
    if any(spec.name == CACHE and len(spec.shape or ()) == 1 for spec in specs):
        raise InputError(f"A cache of fixed size also needs the input `{LENGTH}`. Give {_EXAMPLE}.")
    return False


def inputs_for(
    model: Any, specs: "Sequence[InputSpec]", usual_cache: Callable[[], dict[str, tuple[int, ...]]]
) -> tuple[Tensor, ...]:
    """Returns the step's inputs in the order of `specs`, with a tensor for each part of the cache.

    `usual_cache` gives the shape of each part after a call on the model's usual inputs.
    """
    parts = [spec for spec in specs if spec.name.startswith(f"{CACHE}.")]
    specs = _with_whole_cache(specs, parts)
    batch, slots = _checked_sizes(model, {spec.name: spec for spec in specs})
    tensors = []
    for spec in specs:
        if spec.name != CACHE:
            tensors.append(Tensor(spec.name, spec.shape or (), spec.dtype or "int32"))
            continue
        # Every part ends with the axes batch, head, slot and feature.
        for name, (*outer, _, heads, _, width) in usual_cache().items():
            tensors.append(Tensor(name, (*outer, batch, heads, slots, width), "float32"))
    shapes = {tensor.name: tensor.shape for tensor in tensors}
    if odd := [p.name for p in parts if p.shape != shapes.get(p.name) or p.dtype not in (None, "float32")]:
        raise InputError(f"`{odd[0]}` does not fit this model's cache. Give only {_EXAMPLE}.")
    return tuple(tensors)


def _with_whole_cache(specs: "Sequence[InputSpec]", parts: "list[InputSpec]") -> "list[InputSpec]":
    """Returns `specs` with the cache in the place of its `parts`, which is how a survey's CSV lists it."""
    if not parts:
        return list(specs)
    if any(spec.name == CACHE for spec in specs):
        raise InputError(f"The cache is given both whole and in parts. Give only {_EXAMPLE}.")
    first, *others = parts
    whole = replace(first, name=CACHE, shape=(first.shape or ())[_SLOT_AXIS:-1])
    return [whole if spec == first else spec for spec in specs if spec not in others]


def _checked_sizes(model: Any, specs: "dict[str, InputSpec]") -> tuple[int, int]:
    """Returns the batch size and the number of slots, or raises `InputError` if the request cannot be met."""
    config = model.config
    if config.model_type not in ARCHITECTURES:
        raise InputError(
            f"A cache of fixed size works for the architectures {', '.join(ARCHITECTURES)}, and this is "
            f"{config.model_type}. Leave `{LENGTH}` out. Another decoder takes `{CACHE}` without a size."
        )
    if others := [name for name in specs if name not in ("input_ids", LENGTH, CACHE)]:
        reason = (
            f"follows from `{LENGTH}`" if others[0] in _DERIVED else "is not supported with a fixed cache"
        )
        raise InputError(f"The input `{others[0]}` {reason}. Give only {_EXAMPLE}.")
    ids, cache = (specs[name].shape or () if name in specs else () for name in ("input_ids", CACHE))
    sizes = [size for size in (*ids, *cache) if size]
    if (len(ids), len(cache), len(sizes)) != (2, 1, 3) or specs[LENGTH].shape:
        raise InputError(
            f"A fixed cache needs fixed sizes for `input_ids`, one number of slots for `{CACHE}`, and no "
            f"shape for `{LENGTH}`, which is a scalar. Give, for example, {_EXAMPLE}."
        )
    for spec in specs.values():
        dtype = "float32" if spec.name == CACHE else "int32"
        if spec.dtype not in (None, dtype):
            raise InputError(f"With a fixed cache, `{spec.name}` is {dtype}. Leave the dtype out.")
    batch, tokens, slots = sizes
    if tokens > slots:
        raise InputError(
            f"A cache of {slots} slots cannot hold {tokens} tokens. Give `{CACHE}={tokens}` or more."
        )
    most, limit = config.max_position_embeddings, "number of positions"
    if config.model_type == "gptj":
        # GPT-J cuts its causal mask, for the slots and the new tokens together, from a table of that size.
        most, limit = most - tokens, "number of positions, less the new tokens,"
    if config.model_type == "mistral" and config.sliding_window and config.sliding_window < most:
        # TensorFlow's class ignores the window, which makes no difference while the text fits in it.
        most, limit = config.sliding_window, "sliding window"
    if slots > most:
        raise InputError(f"The model's {limit} allows at most {most} slots. Give `{CACHE}={most}` or fewer.")
    return batch, slots


def length_domain(inputs: Sequence[Tensor]) -> Domain:
    """Returns the values of `past_length` that leave room in the cache for the new tokens."""
    shapes: dict[str, Any] = {tensor.name.partition(".")[0]: tensor.shape for tensor in inputs}
    last = shapes[CACHE][_SLOT_AXIS] - shapes["input_ids"][1]
    # With a length of 0 no slot is read, so a check draws that only where there is no other.
    return Domain("integers", min(1, last), (last + 1,), range=(0, last))


def call(model: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Calls `model` on the fixed cache in `arguments`, and returns its result with the cache updated."""
    import tensorflow as tf

    arguments = dict(arguments)
    length, cache = arguments.pop(LENGTH), arguments[CACHE]
    batch, tokens = arguments["input_ids"].shape
    slots = tf.range(tf.nest.flatten(cache)[0].shape[_SLOT_AXIS])
    with tf.name_scope("fixed_cache"):
        is_used = slots < length
        mask = tf.concat([tf.cast(is_used, tf.int32), tf.ones([tokens], tf.int32)], 0)
        arguments["attention_mask"] = tf.tile(mask[None], [batch, 1])
        arguments["position_ids"] = tf.tile((length + tf.range(tokens))[None], [batch, 1])
    result = model(**arguments)

    with tf.name_scope("fixed_cache"):
        is_written = tf.reshape(~is_used & (slots < length + tokens), [-1, 1])
        token_of_slot = tf.clip_by_value(slots - length, 0, tokens - 1)

        def updated(old: Any, grown: Any) -> Any:
            axis = old.shape.rank + _SLOT_AXIS
            appended = tf.split(grown, [old.shape[axis], tokens], axis)[1]
            if tokens > 1:
                appended = tf.gather(appended, token_of_slot, axis=axis)
            return tf.where(is_written, appended, old)

        parts = map(updated, tf.nest.flatten(cache), tf.nest.flatten(result[CACHE]))
        return replace(result, **{CACHE: tf.nest.pack_sequence_as(cache, list(parts))})
