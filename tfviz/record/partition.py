"""Splits a module's work between the target and the host, which would run the leftover ops."""

from collections.abc import Collection, Iterable

from tfviz.ir import Module, Op
from tfviz.ir.analysis.cost import macs_of


class HostPartition:
    def __init__(self, module: Module, left: Iterable[Op]) -> None:
        self._ops = [op for op in module.ops if _computes(op)]
        self._left = {op.index for op in left if _computes(op)}

    @property
    def mac_coverage(self) -> float | None:
        """The target's share of the multiply-accumulates, or None if there are none or some are unknown."""
        total = macs_of(self._ops)
        on_host = macs_of(op for op in self._ops if op.index in self._left)
        return 1 - on_host / total if total and on_host is not None else None

    def crossings(self, at: Collection[Op] | None = None) -> int:
        """Counts the tensors that pass between target and host, or only those to and from the ops `at`."""
        if not self._left:
            return 0
        ends = None if at is None else {op.index for op in at}
        return len(
            {
                value.inner
                for user in self._ops
                for value in user.operands
                if (maker := value.inner.producer) is not None and _computes(maker)
                if (maker.index in self._left) != (user.index in self._left)
                if ends is None or maker.index in ends or user.index in ends
            }
        )


def _computes(op: Op) -> bool:
    return not (op.is_constant or op.is_structure or op.dialect == "tf_executor")
