"""Wraps the private TensorFlow names that work before the rest of TensorFlow is imported."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# This import loads the libraries that the others need, so it comes first.
from tensorflow.python import pywrap_mlir  # isort: skip
from tensorflow.compiler.mlir.stablehlo import stablehlo
from tensorflow.python import _pywrap_mlir
from tensorflow.python.client.pywrap_tf_session import TF_LoadLibrary
from tensorflow.python.framework.errors_impl import OpError
from tensorflow.python.framework.op_def_registry import get as registered_op

from tfviz.engine.purity import is_wrongly_folded
from tfviz.ir.constants import blobs
from tfviz.ir.dialects.stablehlo import find_artifact
from tfviz.ir.editing.holding import hold_by_name, release_by_name

__all__ = ["registered_op"]


def load_op_libraries() -> None:
    """Registers the one op that only `import tensorflow` would, so that the passes always know the same."""
    package = Path(sys.modules["tensorflow"].__path__[0])
    for library in package.glob("lite/experimental/microfrontend/python/ops/*.so"):
        TF_LoadLibrary(str(library))


def run_pipeline(text: str, pipeline: str, blob_folder: Path | None) -> tuple[bool, str]:
    """Runs passes on `text`. Returns True and the module with its locations, or False and the diagnostic."""
    text, held_names = hold_by_name(text, is_wrongly_folded)
    if blob_folder is not None:
        text = "".join(blobs.expand(text, blob_folder))
    try:
        text = release_by_name(pywrap_mlir.experimental_run_pass_pipeline(text, pipeline, True), held_names)
    except OpError as error:
        return False, release_by_name(error.message, held_names)
    # TensorFlow raises only if the pass gave a diagnostic. Otherwise it returns this text.
    if text == "// error":
        return False, "The pass failed, and TensorFlow gave no diagnostic."
    return True, text if blob_folder is None else blobs.lighten(text, blob_folder)


def print_bytecode(content: bytes) -> str:
    """Returns MLIR bytecode or a portable artifact as text, with its locations. Raises if it cannot."""
    if find_artifact(content[:64]):
        content = stablehlo.deserialize_portable_artifact_str(content)
    return str(_pywrap_mlir.ExperimentalRunPassPipeline(content, "", True))


def serialize_portable(text: str) -> tuple[bytes, str]:
    """Returns StableHLO's portable artifact and "", or no bytes and the reason for the failure."""
    with standard_error() as logged:
        try:
            return stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version()), ""
        except ValueError as error:
            said = logged().partition("error: ")[2] or str(error)
            return b"", said.partition("\n")[0].strip().rstrip(".")


@contextmanager
def standard_error() -> Iterator[Callable[[], str]]:
    """Yields a function that returns what was written to standard error, where C++ gives its reasons."""
    with tempfile.TemporaryFile() as log:
        saved = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield lambda: os.pread(log.fileno(), os.fstat(log.fileno()).st_size, 0).decode(errors="replace")
        finally:
            os.dup2(saved, 2)
            os.close(saved)


def tflite_schema() -> Any:
    """Returns the module with the classes and the enums of TFLite's schema."""
    from tensorflow.lite.python import schema_py_generated

    return schema_py_generated


def write_tflite(model: Any) -> bytes:
    from tensorflow.lite.tools import flatbuffer_utils

    return flatbuffer_utils.convert_object_to_bytearray(model)
