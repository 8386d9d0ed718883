"""Loads TensorFlow into a worker in stages, because the pass runner alone loads several times faster."""

import gc
import os
import sys
from enum import IntEnum
from functools import cache
from importlib import import_module, util

SETTINGS = {
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "CUDA_VISIBLE_DEVICES": "-1",
    # oneDNN's kernels, used on some CPUs, round differently and support fewer ranks. Checks must not vary by
    # CPU.
    "TF_ENABLE_ONEDNN_OPTS": "0",
    # transformers builds Idefics on `tf.keras`, which must be tf-keras. The choice is fixed at first use.
    "TF_USE_LEGACY_KERAS": "1",
    "KERAS_BACKEND": "tensorflow",
    # By default, transformers imports PyTorch and JAX if they are installed.
    "USE_TF": "1",
    "USE_TORCH": "0",
    "USE_FLAX": "0",
    "TRANSFORMERS_VERBOSITY": "error",
    # XLA must run a module as written: propagate NaN in a maximum, keep 16-bit precision, simplify no
    # algebra.
    "XLA_FLAGS": "--xla_cpu_enable_fast_min_max=false --xla_allow_excess_precision=false "
    "--xla_disable_hlo_passes=algsimp",
}
# TensorFlow and Keras import these if they are installed, for features that a worker never uses.
_UNUSED = ("pandas", "jax", "scipy", "matplotlib")


class Libraries(IntEnum):
    """How much of TensorFlow a process has imported. Each stage includes those before it."""

    NONE = 0
    PASS_RUNNER = 1
    """What `tfviz.engine.pass_runner` imports."""
    TENSORFLOW = 2


@cache
def load(libraries: Libraries) -> str:
    """Imports the `libraries`. Returns "", or the reason why they cannot be imported."""
    if libraries == Libraries.NONE:
        return ""
    if problem := load(Libraries(libraries - 1)):
        return problem
    # Importing creates millions of long-lived objects, so garbage collection would only cost time.
    gc.disable()
    try:
        (_load_pass_runner if libraries == Libraries.PASS_RUNNER else _load_the_rest)()
    except Exception as error:
        return f"{sys.executable} cannot import TensorFlow ({error})"
    finally:
        gc.freeze()
        gc.enable()
    return ""


def has_pass_runner() -> bool:
    """Whether this process is a worker, or any other that may use TensorFlow 2.18's private names."""
    return "tfviz.engine.pass_runner" in sys.modules


def _load_pass_runner() -> None:
    sys.modules.update(dict.fromkeys(_UNUSED))  # type: ignore[arg-type]
    # The package's `__init__` imports everything, so it stays unexecuted until `_load_the_rest`.
    spec = util.find_spec("tensorflow")
    if spec is None:
        raise ImportError("it is not installed")
    sys.modules["tensorflow"] = util.module_from_spec(spec)
    import_module("tfviz.engine.pass_runner").load_op_libraries()


def _load_the_rest() -> None:
    package = sys.modules["tensorflow"]
    assert package.__spec__ and package.__spec__.loader
    package.__spec__.loader.exec_module(package)


if __name__ == "__main__":
    # The trial of a new engine.
    os.environ.update(SETTINGS)
    if failure := load(Libraries.TENSORFLOW):
        sys.exit(failure)
    import_module("transformers.modeling_tf_utils")
