"""The script that starts a child process: `python boot.py MODULE bare|whole ARGUMENT...`.

It makes the folder above this one the package `tfviz`. So a child runs its caller's code in any interpreter,
and sees none of the libraries that are installed beside that code.
"""

import runpy
import sys
from importlib import util
from pathlib import Path


def run(module: str, extent: str) -> None:
    spec = util.spec_from_file_location("tfviz", Path(__file__).parents[1] / "__init__.py")
    assert spec and spec.loader
    package = sys.modules["tfviz"] = util.module_from_spec(spec)
    # The public names import all of tfviz, which a worker has no use for.
    if extent == "whole":
        spec.loader.exec_module(package)
    runpy.run_module(module, run_name="__main__")


if __name__ == "__main__":
    run(sys.argv.pop(1), sys.argv.pop(1))
