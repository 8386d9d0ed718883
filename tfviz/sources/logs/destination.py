"""Tells which target a log was heading for, and whether it is one that tfviz knows."""

import re
from collections.abc import Sequence

from tfviz.ir.analysis.census import census
from tfviz.ir.editing import grafting
from tfviz.record.model import StepRecord
from tfviz.targets import DEFAULT, TARGETS, Target

_NAMED_DIALECT = re.compile(r"error: .*?'(\w+)\.\w+'")


def likely_target(steps: Sequence[StepRecord]) -> str:
    """Returns the name of the target that is nearest to where `steps` end."""
    target = _by_dialects(steps) or _by_passes(steps)
    return target.name if target else DEFAULT


def refusing_target(diagnostic: str) -> str:
    """Returns the name of the target for a tool that refused its input, by the op that it names."""
    dialects = set(_NAMED_DIALECT.findall(diagnostic))
    named = (name for name, target in TARGETS.items() if dialects & {*target.marker_dialects})
    return next(named, None) or next(name for name, target in TARGETS.items() if target.ends_in_mlir_opt)


def reaches_target(steps: Sequence[StepRecord]) -> bool:
    """Returns whether `likely_target` can judge the last step. Otherwise no op counts as left over."""
    last = steps[-1]
    dialects = census(last.ir).dialects.keys()
    # An executable or a device's module belongs to another compiler, whatever dialect is inside it.
    if any(part.children and part.name != grafting.MODULE for part in grafting.outline(last.ir).walk()):
        return False
    if (target := _by_dialects(steps)) is None:
        # No target accepts `tf` ops, so they are left over, unless the log is from TFLite's converter.
        is_converted = "tfl" in dialects and _by_passes(steps) is None
        return any(dialect.startswith("tf") for dialect in dialects) and not is_converted
    if dialects & {*target.specification.dialects, *target.legalizer.dialects} & {*target.marker_dialects}:
        return True
    # Dialects such as linalg lead to many places. Only the target's own passes show that it is this one.
    names = {step.name for step in steps}
    return target.legalizer.name in names and any(own.name == last.name for own in target.passes)


def _by_dialects(steps: Sequence[StepRecord]) -> Target | None:
    dialects = census(steps[-1].ir).dialects.keys()
    return next(
        (target for target in reversed(TARGETS.values()) if dialects & {*target.marker_dialects}), None
    )


def _by_passes(steps: Sequence[StepRecord]) -> Target | None:
    words = {word for step in steps for word in step.name.split("-")}
    return next((target for target in TARGETS.values() if words & {*target.legalizer.keywords}), None)
