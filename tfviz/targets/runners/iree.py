"""IREE's CPU backend."""

from functools import partial

from tfviz.engine import versions
from tfviz.targets.runners.model import Runner, in_worker


def _identify() -> str:
    versions.require("iree-base-compiler")
    return f"IREE {versions.installed('iree-base-compiler')}"


IREE = Runner(
    "IREE",
    _identify,
    partial(in_worker, "IREE", "tfviz.targets.runners.iree_runtime:execute_each"),
    ("iree-base-compiler", "iree-base-runtime"),
)
