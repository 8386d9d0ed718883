"""The versions of the engine's libraries, read without importing the libraries."""

from functools import cache

from tfviz.engine import selection
from tfviz.engine.interpreter import PythonInterpreter
from tfviz.version import __version__

_LIBRARIES = (
    "tensorflow",
    "tf-keras",
    "keras",
    "transformers",
    "tosa-tools",
    "tosa-converter-for-tflite",
    "numpy",
)


def installed(package: str) -> str:
    """Returns the engine's version of `package`, or "" if the engine lacks it."""
    engine = selection.require()
    # A miss is asked again, since the user may have followed the advice to install the package.
    return _version(engine, package) or engine.version(package)


def of_engine() -> dict[str, str]:
    """Returns the versions of all that an import or a lowering depends on."""
    return {"tfviz": __version__} | of(*_LIBRARIES)


def of(*packages: str) -> dict[str, str]:
    return {package: installed(package) for package in packages}


_version = cache(PythonInterpreter.version)
