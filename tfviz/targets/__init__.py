"""One file a target. Each `Target` that a module of this package defines is found without registration."""

import importlib
import pkgutil

from tfviz.errors import unknown
from tfviz.targets.model import Owner, Specification, Target

__all__ = ["DEFAULT", "TARGETS", "Owner", "Specification", "Target", "target_named"]

_MODULES = [importlib.import_module(f"{__name__}.{entry.name}") for entry in pkgutil.iter_modules(__path__)]
_DEFINED = [one for module in _MODULES for one in vars(module).values() if isinstance(one, Target)]
TARGETS = {target.name: target for target in sorted(_DEFINED, key=lambda target: target.order)}
DEFAULT = next(iter(TARGETS))


def target_named(name: str) -> Target:
    target = TARGETS.get(str(name).strip().lower())
    if target is None:
        raise unknown("target", name, TARGETS)
    return target
