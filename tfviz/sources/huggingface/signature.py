"""Which inputs a model is fed, with their shapes and dtypes."""

import inspect
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tfviz.errors import InputError, unknown
from tfviz.ir.types import Shape
from tfviz.record.tensor import Tensor

if TYPE_CHECKING:
    from tfviz.sources.inputs import InputSpec

# This differs from every usual head size, so that attention's matrices are not square by accident.
_TOKENS = 16
_DECODER_TOKENS = 8
_CHOICES = 2
_IMAGE_SIDE = 224
_AUDIO_SAMPLES = 16_000
_AUDIO_FRAMES = 100
_IMAGE_REGIONS = 10
_MOST_SHRUNKEN_TOKENS = 100

_FED_BY_DEFAULT = (
    "input_ids", "input_values", "input_features", "pixel_values", "attention_mask", "token_type_ids", "bbox",
    "decoder_input_ids", "visual_feats", "visual_pos", "input_points", "image_attention_mask", "noise",
)  # fmt: skip
_SWITCHES = (
    "training", "return_dict", "return_loss", "use_cache", "use_mems", "multimask_output",
    "interpolate_pos_encoding",
)  # fmt: skip
# These hold tuples of tensors, which are named as outputs are: `past_key_values.0.1`.
NESTED = ("past_key_values", "mems", "encoder_outputs")
_INTEGER_ENDINGS = ("_ids", "_positions", "attention_mask", "labels", "label", "bbox", "langs", "lengths")


def choose_inputs(model: Any, given: "tuple[InputSpec, ...]") -> tuple[tuple[Tensor, ...], tuple[str, ...]]:
    """Returns the given inputs, or else the model's usual ones, and notes on the choices made."""
    usual = _usual_shapes(model)
    if not given:
        inputs = default_inputs(model)
        return inputs, (f"No inputs were given, so these were chosen: {describe(inputs)}.",)
    accepted = [*_tensor_parameters(model), *(name for name in NESTED if _is_nested(model, name))]
    chosen = []
    for spec in given:
        if spec.name.partition(".")[0] not in accepted:
            raise unknown(
                "input",
                spec.name,
                [*accepted, *(other.name for other in given if _is_nested(model, other.name))],
            )
        shape = usual.get(spec.name) if spec.shape is None else spec.shape
        if shape is None:
            raise InputError(f"The input {spec.name} has no usual shape. Give one: {spec.name}=1,16.")
        tensor = Tensor(spec.name, shape, spec.dtype or usual_dtype(spec.name))
        _require_usable(tensor, usual.get(spec.name))
        chosen.append(tensor)
    guessed = tuple(tensor for tensor, spec in zip(chosen, given, strict=True) if spec.shape is None)
    return tuple(chosen), (f"These shapes were chosen: {describe(guessed)}.",) if guessed else ()


def fit_to_shrunken(model: Any, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Returns inputs that were meant for the full-size model, resized to fit the shrunken one."""
    usual = _usual_shapes(model)

    def fit(tensor: Tensor) -> Shape | None:
        if not tensor.shape or "input_values" in usual:
            return tensor.shape
        is_whisper = tensor.name == "input_features" and hasattr(model.config, "num_mel_bins")
        if tensor.name in ("pixel_values", "noise") or is_whisper:
            return (tensor.shape[0], *usual[tensor.name][1:])
        sizes = [size and min(size, _MOST_SHRUNKEN_TOKENS) for size in tensor.shape]
        if tensor.name in ("visual_feats", "input_features"):
            sizes[-1] = usual[tensor.name][-1]
        return tuple(sizes)

    return tuple(replace(tensor, shape=fit(tensor)) for tensor in inputs)


def default_inputs(model: Any) -> tuple[Tensor, ...]:
    shapes = _usual_shapes(model)
    names = [name for name in _tensor_parameters(model) if name in _FED_BY_DEFAULT and name in shapes]
    return tuple(Tensor(name, shapes[name], usual_dtype(name)) for name in names)


def describe(inputs: tuple[Tensor, ...]) -> str:
    return ", ".join(map(str, inputs))


def _tensor_parameters(model: Any) -> list[str]:
    return [
        name
        for name, parameter in inspect.signature(model.call).parameters.items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        and name not in (*_SWITCHES, *NESTED, "cache")
        and not name.startswith("output_")
    ]


def _is_nested(model: Any, name: str) -> bool:
    parameter, *places = name.split(".")
    is_taken = parameter in NESTED and parameter in inspect.signature(model.call).parameters
    return is_taken and all(map(str.isdecimal, places))


def usual_dtype(name: str) -> str:
    if name == "bool_masked_pos":
        return "bool"
    return "int32" if name.endswith(_INTEGER_ENDINGS) else "float32"


def _require_usable(tensor: Tensor, usual: Shape | None) -> None:
    """Refuses a wrong rank or dtype, which a model may trace without error into a graph that cannot run."""
    # Masks broadcast, so they have more than one right rank.
    if usual and len(tensor.shape or ()) != len(usual) and not tensor.name.endswith("mask"):
        example = ",".join(map(str, usual))
        raise InputError(f"The input {tensor} needs {len(usual)} dimensions. Try {tensor.name}={example}.")
    if tensor.name.endswith("_ids") and tensor.dtype not in ("int32", "int64"):
        raise InputError(f"The input {tensor} holds indices. Make it int32 or int64.")


def _usual_shapes(model: Any) -> dict[str, Shape]:
    config, parameters = model.config, _tensor_parameters(model)
    if "input_values" in parameters:
        return {"input_values": (1, _AUDIO_SAMPLES), "attention_mask": (1, _AUDIO_SAMPLES)}
    shapes: dict[str, Shape] = dict.fromkeys(
        ("decoder_input_ids", "decoder_attention_mask"), (1, _DECODER_TOKENS)
    )
    if type(model).__name__.endswith("ForSequenceClassification"):
        # An encoder-decoder classifier feeds its decoder the text itself.
        shapes = {}
    if "input_features" in parameters:
        shapes |= _spectrogram_shapes(config)
    if "input_ids" in parameters:
        shapes |= _text_shapes(config, type(model).__name__.endswith("ForMultipleChoice"))
    if "pixel_values" in parameters:
        shapes |= _image_shapes(config, parameters)
    if "visual_feats" in parameters:
        shapes["visual_feats"] = (1, _IMAGE_REGIONS, config.visual_feat_dim)
        shapes["visual_pos"] = (1, _IMAGE_REGIONS, config.visual_pos_dim)
    return shapes


def _text_shapes(config: Any, has_choices: bool) -> dict[str, Shape]:
    text = getattr(config, "text_config", config)
    positions = getattr(text, "max_position_embeddings", -1)
    length = min(_TOKENS, positions) if positions > 0 else _TOKENS
    tokens = (1, _CHOICES, length) if has_choices else (1, length)
    shapes: dict[str, Shape] = dict.fromkeys(
        ("input_ids", "attention_mask", "global_attention_mask", "position_ids"), tokens
    )
    shapes["bbox"] = (*tokens, 4)
    if hasattr(text, "type_vocab_sizes"):
        shapes["token_type_ids"] = (*tokens, len(text.type_vocab_sizes))
    elif getattr(text, "type_vocab_size", 0):
        shapes["token_type_ids"] = tokens
    return shapes


def _spectrogram_shapes(config: Any) -> dict[str, Shape]:
    if hasattr(config, "num_mel_bins"):
        # The encoder halves the frames, and then adds one embedding for each of its positions.
        return {"input_features": (1, config.num_mel_bins, 2 * config.max_source_positions)}
    features = config.input_feat_per_channel * config.input_channels
    return {"input_features": (1, _AUDIO_FRAMES, features), "attention_mask": (1, _AUDIO_FRAMES)}


def image_shape(config: Any) -> tuple[int, int, int]:
    """Returns the channels, height and width of the images that the model was made for."""
    vision = getattr(config, "vision_config", None) or getattr(config, "encoder", config)
    side = getattr(vision, "image_size", None) or getattr(vision, "input_size", _IMAGE_SIDE)
    height, width = (side, side) if isinstance(side, int) else side
    return getattr(vision, "num_channels", 3), height, width


def _image_shapes(config: Any, parameters: list[str]) -> dict[str, Shape]:
    image = image_shape(config)
    if "image_attention_mask" in parameters:
        return {"pixel_values": (1, 1, *image), "image_attention_mask": (1, _TOKENS, 1)}
    shapes: dict[str, Shape] = {"pixel_values": (1, *image), "input_points": (1, 1, 1, 2)}
    if "noise" in parameters:
        # Without this input the model draws its own noise, and no two runs agree.
        shapes["noise"] = (1, (image[1] // config.patch_size) * (image[2] // config.patch_size))
    return shapes
