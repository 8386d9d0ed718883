"""A Python interpreter that can run tfviz's child processes, and the packages that it has."""

import os
import sys
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

_BOOT = Path(__file__).with_name("boot.py")
# These would show one interpreter the libraries of another.
_CALLERS_PATHS = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "PYTHONPLATLIBDIR", "__PYVENV_LAUNCHER__")


@dataclass(frozen=True)
class PythonInterpreter:
    python: Path
    search_path: tuple[str, ...] | None = None
    """The interpreter's `sys.path`, or None if it is the one that runs this process."""
    bytecode: Path | None = None
    """The folder for compiled modules, so that none is left among the files of the caller's tfviz."""

    def distribution(self, package: str) -> metadata.Distribution | None:
        path = sys.path if self.search_path is None else list(self.search_path)
        return next(iter(metadata.distributions(name=package, path=path)), None)

    def version(self, package: str) -> str:
        """Returns the version of `package`, or "" if it is not installed."""
        found = self.distribution(package)
        return (found and found.version) or ""

    def command(self, *arguments: str) -> list[str]:
        # -P: a file in the user's folder must not shadow a library.
        return [str(self.python), "-P", *arguments]

    def tfviz_command(self, module: str, *arguments: str, needs_api: bool = False) -> list[str]:
        """Returns the command that runs `module` of the caller's tfviz, with the public names if needed."""
        return self.command(str(_BOOT), module, "whole" if needs_api else "bare", *arguments)

    def environment(self) -> dict[str, str]:
        if self.search_path is None:
            return dict(os.environ)
        variables = {name: value for name, value in os.environ.items() if name not in _CALLERS_PATHS}
        if self.bytecode:
            variables |= {"PYTHONPYCACHEPREFIX": str(self.bytecode), "PYTHONDONTWRITEBYTECODE": ""}
        return variables


OWN = PythonInterpreter(Path(sys.executable))
