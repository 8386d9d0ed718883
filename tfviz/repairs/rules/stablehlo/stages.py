"""The two places where a StableHLO op can be repaired."""

from collections.abc import Callable

from tfviz.ir import Op
from tfviz.ir.dialects.stablehlo import is_in_formula
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import Defect, OpRewrite, Repair, rule
from tfviz.targets.legalizers import RAISER


def for_unraised(names: str) -> Callable[[OpRewrite], Repair]:
    """Makes a repair of the ops in a list such as "gather scatter", where the raising pass has left them."""
    return rule(*(f"stablehlo.{name}" for name in names.split()), owner=RAISER, stage="early", tidy="cse")


def before_raising(repair: Repair, *defects: Defect, also: Callable[[Op], bool] | None = None) -> Repair:
    """Returns `repair` as one that runs before the raising pass.

    It takes the ops that have one of the `defects`, and those for which `also` is true.
    """

    def on_some(op: Op, build: Builder) -> object:
        is_static = all(x.tensor and x.tensor.is_static for x in (*op.operands, *op.results))
        # An op in the region of another is repaired with that.
        is_taken = (
            is_static
            and not is_in_formula(op)
            and (any(defect(op) for defect in defects) or (also and also(op)))
        )
        return repair.function(op, build) if is_taken else None

    on_some.__doc__ = f"Runs `{repair.name}` before `tf-legalize-hlo`, on forms that this pass gets wrong."
    return rule(*repair.ops, name=f"{repair.name}-first", owner=RAISER, mends=defects, stage="source")(
        on_some
    )
