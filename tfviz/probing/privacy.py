"""Takes a model's own values out of a reproducer, as far as its fault allows."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfviz.ir import parse
from tfviz.ir.constants.elision import Elider, IsPrivate, is_elided, with_stand_ins
from tfviz.ir.constants.literals import ValueLiteral, literals
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.probing.reduction import Shows, fewest

# The search for the constants that a fault needs costs a probe or two for each.
_MOST_CONSTANTS_SEARCHED = 8


@dataclass(frozen=True)
class ShareableModule:
    text: str
    kept: int = 0
    """How many private constants the module still has, because the fault does not show without them."""


def without_private_values(
    text: str, is_private: IsPrivate, shows: Shows, is_of_values: bool = False
) -> ShareableModule:
    """Replaces large literals and those that `is_private` picks, where `text` still `shows` its fault.

    A splat can hide a fault that `is_of_values`, so arguments are tried first for one. Any other fault
    tries splats first, since an op may also fail just because an operand is not constant.
    """
    private = _private_in(text, is_private)
    if not private:
        return ShareableModule(text)
    candidates = [_with_splats(text, private), _with_arguments(text, private)]
    for candidate in dict.fromkeys(reversed(candidates) if is_of_values else candidates):
        if shows(candidate):
            return ShareableModule(candidate)

    def keeping(kept: Sequence[str]) -> str:
        return _with_splats(text, [literal for literal in private if literal.text not in kept])

    needed = list(dict.fromkeys(literal.text for literal in private))
    if 1 < len(needed) <= _MOST_CONSTANTS_SEARCHED:
        needed = fewest(needed, lambda kept: bool(kept) and shows(keeping(kept)))
    return ShareableModule(keeping(needed), len(needed))


def _private_in(text: str, is_private: IsPrivate) -> list[ValueLiteral]:
    return [
        literal for literal in literals(text, with_scalars=True) if literal.is_large or is_private(literal)
    ]


def _with_splats(text: str, private: list[ValueLiteral]) -> str:
    return with_stand_ins(Elider().only(text, private))


def _with_arguments(text: str, private: list[ValueLiteral]) -> str:
    """Makes arguments of the entry function's own constants, and splats of the other literals."""
    module = parse(Elider().only(text, private))
    rewriter, entry = Rewriter(module), module.entry
    if entry is not None and not entry.is_generic:
        for op in entry.terminator.block.ops:
            if op.is_constant and is_elided(op.literal):
                rewriter.replace(op, [rewriter.add_argument(entry, op.results[0].type)])
    return with_stand_ins(rewriter.text())
