"""IREE's CPU backend, which the extra `tfviz[iree]` installs. It needs no TensorFlow, and so no engine."""

from pathlib import Path

from tfviz.engine import Libraries, selection
from tfviz.engine.interpreter import PythonInterpreter
from tfviz.errors import InputError
from tfviz.targets.runners.model import Invocation, Results, Runner, in_worker

_PACKAGES = ("iree-base-compiler", "iree-base-runtime")
_OLDEST = (3, 14)


def _host() -> PythonInterpreter:
    return selection.host_of(_PACKAGES[0])


def _packages() -> dict[str, str]:
    return {package: _host().version(package) for package in _PACKAGES}


def _identify() -> str:
    found = list(_packages().values())
    if not all(version and tuple(map(int, version.split(".")[:2])) >= _OLDEST for version in found):
        state = f"{found[0]} is installed" if all(found) else "it is not installed"
        raise InputError(
            f"That check needs IREE {'.'.join(map(str, _OLDEST))} or later, but {state}. "
            f"Run: pip install --upgrade {' '.join(_PACKAGES)}"
        )
    return f"IREE {found[0]}"


def _run_each(invocations: list[Invocation], folder: Path | None) -> list[Results]:
    function = "tfviz.targets.runners.iree_runtime:execute_each"
    return in_worker("IREE", function, invocations, folder, needs=Libraries.NONE, interpreter=_host())


IREE = Runner("iree", _identify, _run_each, _packages)
