"""Infers the types that custom forms do not print, from the ops around them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tfviz.ir.parsing.stated_types import named_types, operand_types

if TYPE_CHECKING:
    from tfviz.ir.model import Module, Op, Value

_COUNTING_LOOPS = ("scf.for", "scf.forall", "scf.parallel", "affine.for", "affine.parallel")
_WHILE_LOOPS = ("hlo.while", "scf.while", "tosa.while_loop")


def infer_types(module: Module) -> dict[Value, str]:
    """Returns the type of each value that has no stated one, or "" where nothing shows it."""
    inference = _Inference()
    for op in module.ops:
        inference.visit(op)
    return inference.found


class _Inference:
    """Visits ops in the order of the text, so that no chain of ops needs a recursion."""

    def __init__(self) -> None:
        self.found: dict[Value, str] = {}

    def visit(self, op: Op) -> None:
        if not all(value.stated_type for value in op.results):
            for value, type in zip(op.results, self._results(op), strict=False):
                self.found[value] = type
            self._ask_users(op.results)
        for region in op.regions:
            arguments = region.blocks[0].arguments
            if not all(value.stated_type for value in arguments):
                self.found.update(zip(arguments, self._arguments(op, len(arguments)), strict=False))
                self._ask_users(arguments)

    def _type(self, value: Value) -> str:
        return value.stated_type or self.found.get(value, "")

    def _results(self, op: Op) -> list[str]:
        if op.written_types:
            operands = {value.name: self._type(value) for value in op.operands}
            return [operands.get(type, "") if type.startswith("%") else type for type in op.written_types]
        # A type that the op names, and that no operand has, can only be that of a result.
        given = set(map(self._type, op.operands))
        others = [type for type in named_types(op.body) if type not in given]
        return others if "" not in given and len(others) == len(op.results) else []

    def _arguments(self, op: Op, count: int) -> list[str]:
        if op.name.endswith(_WHILE_LOOPS):
            return list(map(self._type, op.operands))
        if op.name in _COUNTING_LOOPS:
            carried = [] if op.name.endswith("parallel") else list(map(self._type, op.results))
            counter = named_types(op.body) if op.name == "scf.for" else ()
            return [*(counter or ["index"] * (count - len(carried))), *carried]
        return []

    def _ask_users(self, values: list[Value]) -> None:
        for value in values:
            for user in value.users:
                if self._type(value):
                    break
                types = operand_types(user.body, user.is_generic)
                if len(types) == len(user.operands):
                    self.found[value] = types[user.operands.index(value)]
