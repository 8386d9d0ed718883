"""A model's config, and the TensorFlow class that it asks for."""

import copy
import gc
import json
import sys
from dataclasses import replace
from typing import Any

from tfviz.errors import InputError, unknown
from tfviz.sources.huggingface import repository
from tfviz.sources.huggingface.architectures import REQUIRED_SETTINGS
from tfviz.sources.huggingface.references import CLASS_NAME, CONFIG_FILE, ModelRef
from tfviz.sources.huggingface.settings import in_old_spelling, require_honoured
from tfviz.sources.huggingface.shrinking import shrink
from tfviz.sources.huggingface.signature import image_shape


def pinned(model: ModelRef) -> ModelRef:
    """Returns `model` fixed to its current Hub commit, so that its config and weights belong together."""
    _import_transformers()
    from transformers.models.auto.configuration_auto import CONFIG_MAPPING

    if model.kind != "hub":
        return model
    if model.location.lower() in CONFIG_MAPPING:
        raise _no_tensorflow_version(model.name, model.location.lower())
    return replace(model, revision=repository.commit_of(model))


def load_config(model: ModelRef) -> Any:
    _import_transformers()
    from transformers.models.auto.configuration_auto import CONFIG_MAPPING

    settings = in_old_spelling(_read_settings(model), model.name)
    model_type = settings.get("model_type")
    if not isinstance(settings.get("architectures") or [], list):
        raise InputError(f"`architectures` in the config of {model.name} is not a list. Correct it.")
    if _needs_own_code(settings):
        raise InputError(
            f"{model.name} needs Python code from its own repository, which tfviz never runs. "
            "Build the model in TensorFlow yourself and pass the object, or a SavedModel of it."
        )
    if not isinstance(model_type, str):
        raise InputError(
            f"The {CONFIG_FILE} of {model.name} has no `model_type`, so it is not a transformers model. "
            "Give a model that `save_pretrained` wrote."
        )
    # A part of a model, such as BLIP's vision tower, is known only through its class.
    classes = filter(None, map(_tensorflow_class, settings.get("architectures") or ()))
    parts = {found.config_class.model_type: found.config_class for found in classes}
    if model_type not in CONFIG_MAPPING and model_type not in parts:
        raise _no_tensorflow_version(model.name, model_type)
    try:
        config_class = CONFIG_MAPPING[model_type] if model_type in CONFIG_MAPPING else parts[model_type]
        config = config_class.from_dict(_without_code(settings))
        if model.shrunken:
            config = type(config).from_dict(shrink(config.to_dict(), model_type))
    except Exception as error:
        raise InputError(f"transformers rejects the config of {model.name}: {error}. Correct it.") from None
    if not model.shrunken:
        require_honoured(model.name, config)
    vision = getattr(config, "vision_config", config)
    # The TensorFlow models read both settings, but BLIP's config has no channels and CvT's no size.
    if hasattr(vision, "image_size") != hasattr(vision, "num_channels"):
        channels, height, _ = image_shape(vision)
        vision.num_channels, vision.image_size = channels, getattr(vision, "image_size", height)
    return config


def choose_class(model: ModelRef, config: Any) -> tuple[Any, tuple[str, ...]]:
    """Returns the class with the config's task head, or else the base model and a note on the lost head."""
    import transformers
    from transformers.models.auto.modeling_tf_auto import TF_MODEL_MAPPING_NAMES

    wanted = config.architectures or ()
    for name in wanted:
        found = _tensorflow_class(name)
        if found is not None and isinstance(config, found.config_class):
            return found, ()
    base = TF_MODEL_MAPPING_NAMES.get(model.location if model.kind == "architecture" else config.model_type)
    if base is None:
        raise _no_tensorflow_version(model.name, config.model_type)
    base = base if isinstance(base, str) else base[0]
    notes = tuple(f"{name} has no TensorFlow version, so this is {base}, with no head." for name in wanted)
    return getattr(transformers, base), notes


def _import_transformers() -> None:
    if "transformers" in sys.modules:
        return
    # The import creates only long-lived objects, so garbage collection would only cost time.
    gc.disable()
    try:
        import transformers.modeling_tf_utils  # noqa: F401
    finally:
        gc.freeze()
        gc.enable()


def _read_settings(model: ModelRef) -> dict[str, Any]:
    if model.kind == "architecture":
        return _default_settings(model.location)
    if model.kind == "class":
        found = _tensorflow_class(model.location)
        if found is None:
            raise unknown("TensorFlow model class", model.location, _class_names())
        return _default_settings(found.config_class.model_type) | {"architectures": [model.location]}
    if model.kind == "config":
        return json.loads(model.location)
    return repository.read_json(repository.fetch_config(model))


def _default_settings(model_type: str) -> dict[str, Any]:
    return {"model_type": model_type, **copy.deepcopy(REQUIRED_SETTINGS.get(model_type, {}))}


def _class_names() -> list[str]:
    import transformers

    names = (name for name in dir(transformers) if name.startswith("TF") and CLASS_NAME.fullmatch(name))
    return [name for name in names if "pretrained" not in name.lower() and "Auto" not in name]


def _tensorflow_class(name: Any) -> Any:
    import transformers

    found = getattr(transformers, f"TF{str(name).removeprefix('TF')}", None)
    return found if getattr(found, "config_class", None) else None


def _needs_own_code(settings: dict[str, Any]) -> bool:
    has_model_code = any("AutoModel" in str(key) for key in settings.get("auto_map") or ())
    return has_model_code and not any(map(_tensorflow_class, settings.get("architectures") or ()))


def _without_code(settings: dict[str, Any]) -> dict[str, Any]:
    """Removes `auto_map` at every level, since the parts of a composite model could run the code it names."""
    return {
        key: _without_code(value) if isinstance(value, dict) else value
        for key, value in settings.items()
        if key != "auto_map"
    }


def _no_tensorflow_version(name: str, model_type: str) -> InputError:
    return InputError(
        f"{name} has the architecture {model_type!r}, which has no TensorFlow version in transformers. "
        "Export it to StableHLO with `jax.export` or one of PyTorch's exporters, and lower that file. Or, if "
        "KerasHub has the model, build it there and pass it to `tfviz.lower`."
    )
