"""`tfviz engine`: shows the engine that is in use, and installs or removes the one that tfviz keeps."""

import os
import shlex
import sys
from argparse import Namespace

from tfviz.engine import installation, selection, versions
from tfviz.engine.interpreter import OWN, PythonInterpreter
from tfviz.errors import InputError
from tfviz.progress import progress_bar
from tfviz.views.summary import printable


def engine(arguments: Namespace) -> int:
    if arguments.action == "remove":
        return _remove()
    if arguments.action == "install":
        with progress_bar() as progress, installation.reporting_to(progress):
            selection.require()
    found = selection.find()
    rows = _describe(found) if found else _describe_absence()
    for place in installation.all_folders():
        if found is None or not found.python.is_relative_to(place):
            rows.append(("Unused", f"{place}. `tfviz engine remove` removes it."))
    print(printable("\n".join(f"{title:<9}{text}" for title, text in rows)))
    return 0 if found else 1


def _describe(found: PythonInterpreter) -> list[tuple[str, str]]:
    install_pins = shlex.join([str(found.python), "-m", "pip", "install", "-r", str(installation.PINS)])
    if os.environ.get(selection.SETTING, "").strip():
        reason, renewal = f"{selection.SETTING} names it", install_pins
    elif found is OWN:
        reason, renewal = "Your own environment has the right versions", install_pins
    else:
        reason = f"tfviz keeps it, as your own environment has {_own_shortcomings()}"
        renewal = "tfviz engine remove && tfviz engine install"
    packages = (
        f"{name} {version}" for name, version in versions.of_engine().items() if version and name != "tfviz"
    )
    return [
        ("Engine", str(found.python)),
        ("Why", f"{reason}."),
        ("Has", ", ".join(packages)),
        ("Renew", renewal),
    ]


def _describe_absence() -> list[tuple[str, str]]:
    return [
        ("Engine", f"None yet. Your own environment has {_own_shortcomings()}."),
        (
            "Next",
            f"The first lowering installs one in {installation.folder()}, as does `tfviz engine install`.",
        ),
        (
            "Size",
            f"About {installation.DOWNLOAD_MB:,} MB to download, {installation.INSTALLED_MB:,} MB on disk.",
        ),
    ]


def _own_shortcomings() -> str:
    return ", ".join(selection.shortcomings(OWN))


def _remove() -> int:
    try:
        removed = installation.remove()
    except OSError as error:
        raise InputError(f"Cannot remove {installation.home()}: {error.strerror}. Delete it.") from None
    for place in removed:
        print(printable(f"Removed {place}."))
    if removed:
        print(f"uv's cache still has the downloads: `{sys.executable} -m uv cache clean` empties it.")
    else:
        print("tfviz keeps no engine, so there is nothing to remove.")
    return 0
