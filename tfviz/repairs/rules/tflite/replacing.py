"""What the repairs of single `tfl` ops share: when one is needed, and the function that replaces the op."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import wraps

from tfviz.ir import Op, Value
from tfviz.ir.editing.building import ModuleBuilder
from tfviz.ir.types import TensorType
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import Defect, Order, Repair, rule
from tfviz.repairs.patch import Patch
from tfviz.sources.tflite.replacements import converted_type, replace_by
from tfviz.targets.formats.tosa_spelling import respell
from tfviz.targets.tosa import TOSA


class Substitute:
    """A function that is being built to replace the `tfl` op `op`."""

    def __init__(self, op: Op, patch: Patch, is_for_backend: bool = False) -> None:
        self.op, self.patch = op, patch
        self.is_for_backend = is_for_backend
        """Whether the op is right as the converter lowers it, and only the backend refuses that."""
        self.notes: list[str] = []
        self.module = ModuleBuilder()
        self.build = Builder(self.module, op, patch.target, self.notes, lambda value: value.constant)
        self.arguments: dict[Value, Value] = {}
        """The argument for each value of the `tfl` module that the function takes."""

    def take(self, value: Value, type: TensorType | None = None) -> Value:
        """Returns the argument for `value`, of `type` or else of the type that the converter gives it."""
        self.build.shape(value)
        if value not in self.arguments:
            self.arguments[value] = self.module.argument(type or converted_type(value))
        return self.arguments[value]

    def text(self, results: Sequence[Value]) -> str:
        """Returns the module in TOSA 1.0, for a function of TOSA ops."""
        return respell(self.module.text(results))


Replacing = Callable[[Op, Substitute], str | None]
"""Returns the TOSA module that replaces an op, or None to leave the op to another repair."""


def is_static(value: Value) -> bool:
    """Whether `value` has no unknown size. A variable's handle has none to know."""
    return value.tensor is None or value.tensor.is_static or value.holds("resource")


def tfl_ops(names: str) -> tuple[str, ...]:
    return tuple(f"tfl.{name}" for name in names.split())


def replacing(
    *ops: str, mends: Iterable[Defect] = (), order: Order = Order.COMPOSITE
) -> Callable[[Replacing], Repair]:
    """Makes a repair of a function that replaces one op. With no `ops`, it is offered every `tfl` op.

    It is called on the ops that have one of the defects in `mends`, and on those that give the converter
    trouble. The converter's own lowering of any other op stays.
    """
    mends = tuple(mends)

    def decorate(function: Replacing) -> Repair:
        @wraps(function)
        def on_module(patch: Patch) -> int:
            assert patch.route is not None
            entry = patch.module.entry
            has_open_inputs = entry is not None and not all(map(is_static, entry.arguments))
            troubles, count = patch.route.troubles(patch.module.text), 0
            for op in patch.module.ops:
                if op.dialect != "tfl" or not op.origin or (ops and op.name not in ops):
                    continue
                if has_open_inputs and not all(map(is_static, (*op.operands, *op.results))):
                    # A finding asks for the sizes, and each op would only repeat that.
                    continue
                is_wrong = any(defect(op) for defect in mends)
                if (is_wrong or op.origin in troubles) and any(value.users for value in op.results):
                    is_for_backend = not is_wrong and troubles[op.origin] == "backend"
                    count += _replace(Substitute(op, patch, is_for_backend), function)
            return count

        made = rule(owner=TOSA, mends=mends, stage="tflite", order=order, is_on_module=True)(on_module)
        return replace(made, listed_ops=ops)

    return decorate


def _replace(substitute: Substitute, function: Replacing) -> bool:
    op, patch = substitute.op, substitute.patch
    try:
        lowered = function(op, substitute)
        if lowered and not all(map(is_static, op.results)):
            raise Decline("the shape of its result is not static")
    except Decline as reason:
        patch.decline(op, str(reason))
        return False
    if lowered is not None:
        replace_by(patch.rewriter, op, list(substitute.arguments), lowered)
        patch.notes += substitute.notes
    return lowered is not None
