"""Refuses settings that transformers' TensorFlow classes ignore, since they would build a different model."""

from collections.abc import Iterator, Sequence
from typing import Any

from tfviz.errors import InputError
from tfviz.record.tensor import Tensor
from tfviz.sources.huggingface import fixed_cache

_LIKE_BERT = "albert bert camembert electra roberta roberta-prelayernorm xlm-roberta"
# Each setting, the model types for which only PyTorch reads it, and the value that TensorFlow assumes.
_FIXED = (
    ("position_embedding_type", _LIKE_BERT, "absolute"),
    ("scale_attn_weights", "gpt2", True),
    ("scale_attn_by_inverse_layer_idx", "gpt2", False),
    ("afn", "openai-gpt", "gelu"),
    ("enable_bias", "opt", True),
    ("layer_norm_elementwise_affine", "opt", True),
    ("rope_scaling", "mistral", None),
    ("qkv_bias", "deit vit vit_mae", True),
    ("downsample_in_bottleneck", "resnet", False),
    ("share_encoder_decoder_embeddings", "marian", True),
    ("add_adapter", "wav2vec2", False),
    ("adapter_attn_dim", "hubert wav2vec2", None),
    ("conv_pos_batch_norm", "hubert", False),
    ("feat_proj_layer_norm", "hubert", True),
    ("is_decoder", "convbert", False),
    ("add_cross_attention", "convbert roformer", False),
)
_EXPORT = "Export it from PyTorch instead."


def in_old_spelling(settings: dict[str, Any], name: str) -> dict[str, Any]:
    """Moves `rope_theta` out of `rope_parameters`, where transformers 5 saves it and 4 does not look."""
    rope = settings.get("rope_parameters")
    if rope is None:
        return settings
    plain = {"rope_type": "default", "type": "default"}
    if not isinstance(rope, dict) or any(key != "rope_theta" and plain.get(key) != rope[key] for key in rope):
        raise InputError(
            f"{name} sets `rope_parameters` to {rope!r}, which TensorFlow's class ignores. {_EXPORT}"
        )
    return settings | {key: rope[key] for key in rope if key == "rope_theta"}


def require_honoured(name: str, config: Any) -> None:
    if getattr(config, "quantization_config", None):
        raise InputError(
            f"{name} has a `quantization_config`, and TensorFlow's class would take its weights without "
            "their scales. Give the checkpoint from before quantization."
        )
    for setting, built in _fixed_values(config):
        if (value := getattr(config, setting, built)) not in (built, None):
            raise InputError(
                f"{name} sets `{setting}` to {value!r}, which only the PyTorch class reads. TensorFlow's "
                f"would build another model, with {built!r}. {_EXPORT}"
            )
    for part in vars(config).values():
        if hasattr(part, "model_type"):
            require_honoured(name, part)


def _fixed_values(config: Any) -> Iterator[tuple[str, Any]]:
    yield "pruned_heads", {}
    yield from ((setting, value) for setting, types, value in _FIXED if config.model_type in types.split())
    if config.model_type == "mistral":
        yield "head_dim", config.hidden_size // config.num_attention_heads
    if config.model_type == "marian":
        yield "decoder_vocab_size", config.vocab_size


def require_honoured_in_call(name: str, model: Any, has_head: bool, inputs: Sequence[Tensor]) -> None:
    """Refuses ignored settings that matter only with the model's head, or only for a long sequence."""
    config = model.config
    head = model.get_output_embeddings() if has_head and not config.tie_word_embeddings else None
    if head is not None and head is model.get_input_embeddings():
        raise InputError(
            f"{name} sets `tie_word_embeddings` to false, but {type(model).__name__} has no head of its "
            f"own, and would drop `lm_head.weight`. {_EXPORT}"
        )
    window = getattr(config, "sliding_window", None) if config.model_type == "mistral" else None
    texts = (tensor.shape for tensor in inputs if tensor.name in ("input_ids", "inputs_embeds"))
    length = max((shape[1] or 0 for shape in texts if shape and len(shape) > 1), default=0)
    cached = (tensor.shape for tensor in inputs if tensor.name.startswith(fixed_cache.CACHE))
    if not any(tensor.name == fixed_cache.LENGTH for tensor in inputs):
        length += max((shape[-2] or 0 for shape in cached if shape and len(shape) > 1), default=0)
    if window and length > window:
        raise InputError(
            f"{name} sets `sliding_window` to {window}, which only the PyTorch class reads. "
            f"Give no more than {window} tokens, with those in the cache."
        )
