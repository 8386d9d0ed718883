"""`.keras` and `.h5` files. Their config is inspected first, because loading one can run code from it."""

import builtins
import importlib
import json
import re
import tempfile
import zipfile
from collections.abc import Iterator
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

import h5py
import tensorflow as tf

from tfviz import limits
from tfviz.engine import private
from tfviz.errors import InputError
from tfviz.sources.complaints import complaint

# Each of these holds Python bytecode or a pickle, or loads another model from a path that the file chooses.
_CLASSES_WITH_CODE = ("Lambda", "__lambda__", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "TFSMLayer")
_MODEL_PART_MODULE = re.compile(
    r"(tf_)?keras(\.src)?(\.(activations|applications|backend|constraints|dtype_policies|engine|initializers|layers"
    r"|legacy\.layers|mixed_precision|models|ops|quantizers|regularizers)(\.\w+)*)?"
)
_SIDE_EFFECT = re.compile(r"(^|\.)(io|raw_ops|data|summary|print|py_func\w*|numpy_function|\w*_files?)(\.|$)")
# A file's name for one of TensorFlow's functions is looked up here, so its module is never imported.
_TENSORFLOW_MODULE = re.compile(r"tensorflow\.python\.ops\.(gen_)?(nn|math|array)_(ops|impl)")
_NN_NAMES = "crelu elu gelu leaky_relu log_softmax relu relu6 selu silu softmax softplus softsign"
_MATH_NAMES = """abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor l2_normalize log
    log1p log_sigmoid negative reciprocal rint round rsqrt sigmoid sign sin sinh sqrt square tan tanh"""
# A file has the function's own name, such as `softmax_v2` for `tf.nn.softmax`.
_ACTIVATIONS = {function.__name__: function for function in attrgetter(*_NN_NAMES.split())(tf.nn)}
_MATH = {
    function.__name__: function
    for function in (*attrgetter(*_MATH_NAMES.split())(tf.math), tf.identity, tf.stop_gradient)
}
_LOAD_IT_YOURSELF = "If you trust the file, load it in Python and pass the model to tfviz.lower."


def load(path: str) -> Any:
    """Loads a Keras file or folder with the major version of Keras that wrote it."""
    if Path(path).is_dir():
        with tempfile.NamedTemporaryFile(suffix=".keras") as file:
            with zipfile.ZipFile(file, "w") as archive:
                for part in sorted(Path(path).rglob("*")):
                    archive.write(part, part.relative_to(path))
            file.flush()
            return _load_file(file.name, path)
    return _load_file(path, path)


def _load_file(file: str, path: str) -> Any:
    """Loads the model in `file`. `path` is the name that the user gave, for error messages."""
    version, config = _read_config(file, path)
    is_keras_3 = version.startswith("3")
    functions, others = {}, []
    for entry in _entries(config):
        if function := _known_function(entry, is_keras_3):
            functions[entry["config"]] = function
        else:
            others.append(entry)
    if code := next(filter(None, map(_code_in, others)), ""):
        raise InputError(f"{path} needs {code}, and tfviz never runs code from a file. {_LOAD_IT_YOURSELF}")
    # Keras uses a custom function for every entry of that name. Only the two `gelu`s compute differently.
    if "gelu" in functions and any(entry.get("config") == "gelu" for entry in others):
        raise InputError(
            f"{path} has both tf.nn.gelu and keras.ops.gelu, which Keras cannot tell apart when it loads. "
            'Save the model with activation="gelu" in place of tf.nn.gelu.'
        )
    keras = importlib.import_module("keras" if is_keras_3 else "tf_keras")
    if not is_keras_3:
        _accept_later_input_layers(keras)
    with tempfile.TemporaryDirectory(prefix="tfviz-") as folder:
        # Keras picks the format by the file's suffix, which must be in lower case.
        link = Path(folder, "model.h5" if h5py.is_hdf5(file) else "model.keras")
        link.symlink_to(file)
        try:
            if functions and not is_keras_3 and h5py.is_hdf5(file):
                return _load_with_names(keras, config, functions, str(link))
            return keras.models.load_model(str(link), functions, compile=False, safe_mode=True)
        except Exception as error:
            raise InputError(
                f"The engine's Keras {keras.__version__} cannot load {path}, which Keras {version} wrote: "
                f"{complaint(error)} {_LOAD_IT_YOURSELF}"
            ) from None


@cache
def _accept_later_input_layers(keras: Any) -> None:
    """Lets tf-keras 2.18 pass over `optional`, which later releases write and no trace needs."""

    def from_config(layer_class: Any, config: dict[str, Any]) -> Any:
        return layer_class(**{key: value for key, value in config.items() if key != "optional"})

    keras.layers.InputLayer.from_config = classmethod(from_config)


def _load_with_names(keras: Any, config: Any, functions: dict[str, Any], file: str) -> Any:
    """Loads an HDF5 model with its function entries replaced by plain names, which tf-keras can read."""
    named = json.loads(
        json.dumps(config),
        object_hook=lambda entry: entry["config"] if _known_function(entry, False) else entry,
    )
    model = keras.models.model_from_json(json.dumps(named), functions)
    model.load_weights(file)
    return model


def _read_config(location: str, path: str) -> tuple[str, Any]:
    try:
        if not h5py.is_hdf5(location):
            with zipfile.ZipFile(location) as archive:
                if archive.getinfo("config.json").file_size > limits.WEIGHTLESS_IR_BYTES:
                    raise ValueError("the config is too large")
                version = json.loads(archive.read("metadata.json"))["keras_version"]
                return str(version), json.loads(archive.read("config.json"))
        with h5py.File(location) as file:
            version, config = file.attrs.get("keras_version", ""), file.attrs.get("model_config")
            parsed = None if config is None else json.loads(config)
    except (OSError, KeyError, ValueError, TypeError, RecursionError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is not a Keras model: it is cut short, or in another format. Save or download it again."
        ) from None
    if parsed is None:
        raise InputError(f"{path} holds weights but no model. Save the whole model with model.save.")
    return version.decode() if isinstance(version, bytes) else str(version), parsed


def _entries(config: Any) -> Iterator[dict[str, Any]]:
    waiting = [config]
    for value in waiting:
        if isinstance(value, dict):
            yield value
            # The optimizer, losses and metrics are never loaded.
            waiting += [part for key, part in value.items() if key != "compile_config"]
        elif isinstance(value, list):
            waiting += value


def _known_function(entry: dict[str, Any], is_keras_3: bool) -> Any:
    """Returns the pure TensorFlow function that an entry names, as for `activation=tf.nn.relu`, or None."""
    module, name = str(entry.get("module")), entry.get("config")
    if entry.get("class_name") != "function" or not isinstance(name, str):
        return None
    if _TENSORFLOW_MODULE.fullmatch(module):
        return (_ACTIVATIONS | _MATH).get(name)
    # tf-keras saves no module, and a `sin` or a `round` may well be the user's own.
    return _ACTIVATIONS.get(name) if module == "builtins" and not is_keras_3 else None


def _code_in(entry: dict[str, Any]) -> str:
    """Names the code from outside Keras that one object's config would run. Returns "" if there is none."""
    class_name, module, config = str(entry.get("class_name")), entry.get("module"), entry.get("config")
    if class_name.rpartition(">")[2] in _CLASSES_WITH_CODE:
        return f"a {class_name} layer"
    if module == "builtins":
        # This is how Keras names its own activations, but it would look in Python's built-ins next.
        return f"the function {config}" if hasattr(builtins, str(config)) or class_name != "function" else ""
    if module and not _MODEL_PART_MODULE.fullmatch(str(module)):
        return f"{class_name} from the module {module}"
    function = config.get("function") if isinstance(config, dict) else None
    if isinstance(function, str) and not _is_tensor_math(function):
        return f"the function tf.{function}"
    return ""


def _is_tensor_math(name: str) -> bool:
    """Whether `tf.NAME` is a tensor op without side effects. Loading a layer calls its function."""
    return private.is_dispatched(name) and not _SIDE_EFFECT.search(name)
