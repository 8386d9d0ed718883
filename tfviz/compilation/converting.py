"""Keeps a converter going past the ops on which it fails, and finds the ops that it does not lower well."""

import time
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

from tfviz import limits
from tfviz.errors import PassFailure
from tfviz.ir import Op, parse
from tfviz.ir.attributes import encode
from tfviz.probing.grouping import form_key, grouped
from tfviz.probing.reduction import fewest
from tfviz.record.model import SetAside
from tfviz.sources.program import Converter
from tfviz.sources.tflite.replacements import replacements_in
from tfviz.targets import Target
from tfviz.targets.formats.model import Rejecter
from tfviz.targets.lacking import with_backend


def convert_around_culprits(
    converter: Converter, text: str, folder: Path | None
) -> tuple[str, tuple[SetAside, ...]]:
    """Returns the converted module, and the ops that had to be set aside. Raises `PassFailure` otherwise."""
    try:
        return converter.convert(text, (), folder), ()
    except PassFailure as failure:
        # Looking for an op that hangs would take the time limit again with every try.
        if failure.kind not in ("error", "crash") or not (culprits := _culprits(converter, text, failure)):
            raise
    aside = tuple(
        SetAside(op.name, op.origin, cause.kind, cause.diagnostic) for op, cause in culprits.items()
    )
    return converter.convert(text, list(culprits), folder), aside


def _culprits(converter: Converter, text: str, failure: PassFailure) -> dict[Op, PassFailure]:
    """Returns the fewest ops without which the converter gets through, each with the failure it causes."""
    deadline = time.monotonic() + limits.pass_seconds()

    def failure_without(aside: Sequence[Op]) -> PassFailure | None:
        try:
            converter.convert(text, sorted(aside, key=lambda op: op.index), None)
        except PassFailure as other:
            return other
        return None

    def suffice(groups: list[list[Op]]) -> bool:
        return time.monotonic() < deadline and not failure_without([op for group in groups for op in group])

    ops = [op for op in parse(text).ops if _can_hold(op)]
    forms = list(grouped(ops, partial(form_key, with_sizes=True)).values())
    named = [group for group in forms if any(encode(op.origin) in failure.diagnostic for op in group)]
    suspects = next((groups for groups in (named, forms) if groups and suffice(groups)), None)
    if suspects is None:
        return {}
    faulty = [[op] for group in fewest(suspects, suffice) for op in group]
    culprits = sorted((op for [op] in fewest(faulty, suffice)), key=lambda op: op.index)
    # The search has tried each of these sets, unless it ran out of time.
    is_late = time.monotonic() > deadline
    others = ([other for other in culprits if other is not op] for op in culprits)
    causes = ((not is_late and failure_without(aside)) or failure for aside in others)
    return dict(zip(culprits, causes, strict=True))


def _can_hold(op: Op) -> bool:
    """Whether a custom op can stand for `op`. None can give a variable."""
    gives_variable = any(value.holds("resource") for value in op.results)
    return op.dialect in ("tfl", "tf") and bool(op.origin) and not gives_variable


class Troubles:
    """Finds the ops that the converter has trouble with, in the modules of one stage of repairs."""

    def __init__(self, converter: Converter, target: Target) -> None:
        self._converter, self._target = converter, target
        self._found: dict[str, Rejecter] = {}

    def __call__(self, text: str) -> dict[str, Rejecter]:
        # Replacing an op does not change how the others convert.
        if not replacements_in(parse(text)):
            try:
                self._found = _troubles_in(
                    convert_around_culprits(self._converter, text, None)[0], self._target
                )
            except PassFailure:
                self._found = {}
        return self._found


@lru_cache(maxsize=4)
def _troubles_in(converted: str, target: Target) -> dict[str, Rejecter]:
    ops, plain = parse(converted).ops, target.without_compiler()
    validation = with_backend(plain, converted, plain.validate(converted))
    rejections = sorted(validation.rejections if validation else (), key=lambda each: each.owner != "backend")
    owners = {origin: rejection.owner for rejection in rejections for origin in ops[rejection.op].origins}
    return owners | {origin: "validator" for op in ops if target.why_illegal(op) for origin in op.origins}
