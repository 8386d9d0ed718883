"""`tfviz lab`: the example notebooks in the user's folder, and JupyterLab on the first."""

import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import NoReturn

from tfviz import files
from tfviz.errors import InputError

_PACKAGE = Path(__file__).parents[1]


def lab(arguments: Namespace) -> NoReturn:
    folder = Path(arguments.folder).expanduser()
    first = copy_notebooks(folder)[0]
    print(f"The notebooks are in {folder}. Starting JupyterLab.", file=sys.stderr, flush=True)
    # The kernel is started as `python`, which must be the one that has tfviz.
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    # Containers run as root, where Jupyter would refuse to start.
    as_root = ["--allow-root"] if os.geteuid() == 0 else []
    opening = f"--LabApp.default_url=/lab/tree/{first.name}"
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder.resolve()}", opening]
    os.execv(sys.executable, [*command, *as_root, *arguments.for_jupyter])


def copy_notebooks(folder: Path) -> list[Path]:
    """Copies the notebooks and models that `folder` lacks, and returns the paths of all notebooks."""
    # A wheel has them inside the package, and a checkout beside it.
    examples = next(
        place for place in (_PACKAGE / "notebooks", _PACKAGE.parent / "notebooks") if place.is_dir()
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot make the folder {folder}: {error.strerror}. Give another --folder."
        ) from None
    copies = {
        example: folder / example.name
        for example in sorted([*examples.glob("*.ipynb"), *examples.glob("*.mlir")])
    }
    for example, copy in copies.items():
        if not os.path.lexists(copy):
            files.write_text(copy, files.read_text(example))
    return [copy for copy in copies.values() if copy.suffix == ".ipynb"]
