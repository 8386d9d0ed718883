"""The values that transformers documents for each parameter of a model's `call`."""

from typing import Any

import numpy as np

from tfviz.sources.huggingface.signature import image_shape, usual_dtype
from tfviz.sources.program import Domain, Tokens


def domain_of(name: str, config: Any) -> Domain:
    part = "decoder" if name.startswith("decoder") else "encoder"
    text = getattr(config, "text_config", None) or getattr(config, part, config)
    if name.endswith("input_ids"):
        ids = (text.eos_token_id, text.pad_token_id)
        end, padding = (
            token if isinstance(token, int) and 0 <= token < text.vocab_size else None for token in ids
        )
        tokens = Tokens(name.replace("input_ids", "attention_mask"), end, padding)
        count = text.vocab_size + getattr(text, "additional_vocab_size", 0)
        return Domain("integers", 0, (text.vocab_size,), text=tokens, range=_below(count))
    if name == "token_type_ids":
        counts = getattr(text, "type_vocab_sizes", None) or [max(getattr(text, "type_vocab_size", 2), 1)]
        # A `type_vocab_size` of 0 means that the model ignores the ids.
        stated = _below(max(counts)) if getattr(text, "type_vocab_size", 0) else None
        # Use few distinct ids, so that tokens share a segment, a row or a column.
        return Domain("integers", 0, tuple(np.minimum(counts, 3).tolist()), range=stated)
    if name.endswith("position_ids"):
        return Domain("positions", range=_below(getattr(text, "max_position_embeddings", None)))
    if name.endswith("attention_mask"):
        return Domain("first" if name.startswith("global") else "padding mask", range=(0, 1))
    if name == "lengths":
        return Domain("integers", 1, (2,))
    if name == "bbox":
        # Sorted, so that each box has its left before its right and its top above its bottom.
        count = config.max_2d_position_embeddings
        return Domain("integers", 0, (count,), is_sorted=True, range=_below(count))
    if name in ("input_points", "input_boxes"):
        return Domain("uniform", 0, image_shape(config)[-1:], is_sorted=True)
    if name == "noise":
        return Domain("uniform")
    if usual_dtype(name) != "float32" or name.endswith("mask"):
        return Domain("integers", 0, (2,), range=(0, 1) if name.endswith("mask") else None)
    return Domain("normal", last_sizes=image_shape(config) if name == "pixel_values" else ())


def _below(count: int | None) -> tuple[int, int] | None:
    """Return the range of an index. A config says "no limit" with None or with -1."""
    return (0, count - 1) if count and count > 0 else None
