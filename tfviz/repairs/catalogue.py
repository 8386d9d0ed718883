"""The built-in repairs: every `Repair` that a module of `rules` defines."""

import importlib
import pkgutil
from functools import cache

from tfviz.repairs import rules
from tfviz.repairs.definition import Defect, Repair


@cache
def built_in() -> tuple[Repair, ...]:
    """By module name, and within a module in the order of their definitions."""
    found: dict[Repair, None] = {}
    for entry in pkgutil.walk_packages(rules.__path__, f"{rules.__name__}."):
        members = vars(importlib.import_module(entry.name)).values()
        found.update((member, None) for member in members if isinstance(member, Repair))
    return tuple(found)


def defects() -> list[Defect]:
    return list(dict.fromkeys(defect for repair in built_in() for defect in repair.mends))


def lossy() -> dict[str, Repair]:
    return {repair.name: repair for repair in built_in() if repair.is_lossy}
