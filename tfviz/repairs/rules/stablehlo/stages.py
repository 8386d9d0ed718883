"""The two places where a StableHLO op can be repaired."""

from collections.abc import Callable

from tfviz.repairs.definition import Defect, OpRewrite, Repair, rule
from tfviz.targets.legalizers import RAISER


def for_unraised(names: str) -> Callable[[OpRewrite], Repair]:
    """Makes a repair of the ops in a list such as "gather scatter", where the raising pass has left them."""
    return rule(*(f"stablehlo.{name}" for name in names.split()), owner=RAISER, stage="early", tidy="cse")


def before_raising(repair: Repair, *defects: Defect) -> Repair:
    """Returns `repair` as one that takes the ops with `defects` before the raising pass can."""
    return rule(name=repair.name, mends=defects, stage="source")(repair.function)
