"""The targets. Every `Target` that a module of this package defines is found without registration."""

import importlib
import os
import pkgutil
from dataclasses import replace

from tfviz.errors import InputError, unknown
from tfviz.targets import tosa
from tfviz.targets.backends import Backend, target_of
from tfviz.targets.formats.model import Description
from tfviz.targets.formats.vela import ACCELERATORS
from tfviz.targets.model import Owner, Specification, Target

__all__ = [
    "ACCELERATORS",
    "DEFAULT",
    "TARGETS",
    "Backend",
    "Owner",
    "Specification",
    "Target",
    "TargetChoice",
    "target_named",
]

TargetChoice = str | os.PathLike[str] | Backend
"""The name of a target, a backend, or the path of its description."""

_MODULES = [importlib.import_module(f"{__name__}.{entry.name}") for entry in pkgutil.iter_modules(__path__)]
_DEFINED = [value for module in _MODULES for value in vars(module).values() if isinstance(value, Target)]
TARGETS = {target.name: target for target in sorted(_DEFINED, key=lambda target: target.order)}
DEFAULT = next(iter(TARGETS))


def target_named(choice: TargetChoice | Target) -> Target:
    if isinstance(choice, Target):
        return choice
    if not isinstance(choice, Backend):
        name = str(choice).strip()
        if name.lower() in TARGETS:
            return TARGETS[name.lower()]
        if (accelerator := name.lower().replace("_", "-")) in ACCELERATORS:
            return target_of(Description(accelerator, tosa.TARGET.name, accelerator=accelerator))
        if not name.lower().endswith(".toml"):
            known = ACCELERATORS if "ethos" in name.lower() else TARGETS
            others = "" if known is ACCELERATORS else f"an Ethos-U NPU, such as {ACCELERATORS[2]}, or "
            raise InputError(f"{unknown('target', name, known)} Or give {others}the .toml file of a backend.")
        choice = Backend.read(name)
    if choice.description.name.lower() in (*TARGETS, *ACCELERATORS):
        raise InputError(f"{choice.description.name} is a target already. Give the backend another name.")
    return replace(target_of(choice.description, choice.rule), backend_path=choice.absolute_path)
