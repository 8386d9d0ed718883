"""Keeps parsed modules, which take thirty times the memory of their text."""

import gc
from collections import OrderedDict
from collections.abc import Callable
from weakref import WeakValueDictionary

from tfviz.ir.model import Module

_MOST_MODULES = 64
_MOST_OPS = 150_000
_FEW_MODULES = 16
_FEW_OPS = 50_000
_CHARACTERS_IN_AN_OP = 100


class ModuleCache:
    """Caches the most recently parsed modules, and any older one that is still referenced elsewhere."""

    def __init__(self, read: Callable[[str], Module]) -> None:
        self._read = read
        self._latest: OrderedDict[str, Module] = OrderedDict()
        self._alive: WeakValueDictionary[str, Module] = WeakValueDictionary()
        self._dropped_ops = 0

    def __call__(self, text: str) -> Module:
        if (module := self._latest.pop(text, None)) is None:
            self._make_room(len(text) // _CHARACTERS_IN_AN_OP)
            module = self._alive.get(text) or self._alive.setdefault(text, self._read(text))
        self._latest[text] = module
        return module

    def shrink(self) -> None:
        """Frees most of the cache, for work that goes through many modules and seldom comes back to one."""
        while len(self._latest) > _FEW_MODULES and self._ops > _FEW_OPS:
            self._drop_oldest()
        # With few modules the garbage collector keeps up by itself, unless it is disabled.
        if self._dropped_ops > _FEW_OPS and (len(self._latest) >= _FEW_MODULES or not gc.isenabled()):
            self._collect()

    @property
    def _ops(self) -> int:
        return sum(len(module.ops) for module in list(self._latest.values()))

    def _make_room(self, ops: int) -> None:
        excess, freed = ops + self._ops - _MOST_OPS, 0
        while len(self._latest) > 1 and (freed < excess or len(self._latest) >= _MOST_MODULES):
            freed += self._drop_oldest()
        # While the collector is off, the caller still holds these modules.
        if freed > _FEW_OPS and gc.isenabled():
            self._collect()

    def _drop_oldest(self) -> int:
        ops = len(self._latest.popitem(last=False)[1].ops)
        self._dropped_ops += ops
        return ops

    def _collect(self) -> None:
        # Ops form reference cycles, and automatic collection would free them only much later.
        self._dropped_ops = 0
        gc.collect()

    def cache_clear(self) -> None:
        self._latest.clear()
        self._alive.clear()
