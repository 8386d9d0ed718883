"""Chooses the engine: the interpreter with TensorFlow 2.18 and Arm's tools, which runs the workers."""

import json
import os
import shlex
import shutil
import subprocess
from functools import cache
from pathlib import Path

from packaging.specifiers import SpecifierSet

from tfviz.engine import installation
from tfviz.engine.interpreter import OWN, PythonInterpreter
from tfviz.errors import InputError

SETTING = "TFVIZ_ENGINE"
REQUIRED = {
    # Later wheels have no TOSA legalizer.
    "tensorflow": "==2.18.*",
    "tf-keras": "==2.18.*",
    # transformers 5 has no TensorFlow models.
    "transformers": "==4.57.*",
    "tosa-tools": ">=2026.11",
    "msgspec": ">=0.19",
    "psutil": ">=5.9",
}

_DESCRIBE = "import json, sys; print(json.dumps([sys.version_info[:2], sys.path]))"
_DESCRIBE_SECONDS = 60


def find() -> PythonInterpreter | None:
    """Returns the engine, or None if it has yet to be installed. Raises `InputError` for a bad setting."""
    if setting := os.environ.get(SETTING, "").strip():
        return _named(setting)
    return OWN if _is_own_suitable() else installation.installed()


def require() -> PythonInterpreter:
    """Returns the engine, and installs it first if there is none."""
    return find() or installation.install()


def host_of(package: str) -> PythonInterpreter:
    """Returns the interpreter whose copy of an optional package is used: the user's own, or the engine."""
    return require() if not OWN.version(package) and is_at_hand() else OWN


def is_at_hand() -> bool:
    """Whether the engine can be used without installing anything or correcting a setting."""
    return not obstacle()


def obstacle() -> str:
    """Returns why the engine is not at hand and what to do about it, or "" if it is."""
    try:
        return "" if find() else "There is no engine yet. Run `tfviz engine install`."
    except InputError as error:
        return str(error)


def shortcomings(interpreter: PythonInterpreter) -> list[str]:
    """Returns what keeps `interpreter` from being the engine, such as `tensorflow 2.22.1`."""
    versions = {package: interpreter.version(package) for package in REQUIRED}
    return [
        f"{package} {version}" if version else f"no {package}"
        for package, version in versions.items()
        if not version or not SpecifierSet(REQUIRED[package]).contains(version, prereleases=True)
    ]


@cache
def _is_own_suitable() -> bool:
    return not shortcomings(OWN)


@cache
def _named(setting: str) -> PythonInterpreter:
    def refusal(reason: str, advice: str = "Give the path of an environment's `python`") -> InputError:
        return InputError(
            f"{SETTING} is `{setting}`, which {reason}. {advice}, or unset {SETTING} so that tfviz "
            "installs an engine of its own."
        )

    place = os.path.expanduser(setting)  # noqa: PTH111  (Path would drop a leading "./")
    if (found := shutil.which(place) or shutil.which(str(Path(place, "bin", "python")))) is None:
        raise refusal("is not a program that can be run")
    # A link is not followed, because an environment's `python` is one.
    bare = PythonInterpreter(Path(found).absolute(), ())
    try:
        printed = subprocess.check_output(
            [bare.python, "-c", _DESCRIBE],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=bare.environment(),
            cwd="/",
            timeout=_DESCRIBE_SECONDS,
        )
        (major, minor), search_path = json.loads(printed.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, TypeError, IndexError):
        raise refusal("does not start as Python does") from None
    if f"{major}.{minor}" not in installation.PYTHONS:
        wanted = " or ".join(installation.PYTHONS)
        raise refusal(f"is Python {major}.{minor}", f"Give a Python {wanted}, as TensorFlow 2.18 needs")
    interpreter = PythonInterpreter(bare.python, tuple(filter(None, search_path)))
    if lacking := shortcomings(interpreter):
        command = shlex.join([str(bare.python), "-m", "pip", "install", "-r", str(installation.PINS)])
        raise refusal(f"has {', '.join(lacking)}", f"To replace its packages, run `{command}`")
    return interpreter
