"""StableHLO's ops in their awkward forms, for the sweep of the raising pass. XLA gives the right results."""

from conformance.stablehlo import arithmetic, exported, indexing, windows
from conformance.stablehlo.cases import ModuleCase

_FAMILIES = (
    *(
        arithmetic.unary,
        arithmetic.binary,
        arithmetic.conversions,
        arithmetic.reductions,
        arithmetic.products,
    ),
    *(indexing.layouts, indexing.dynamic_slices, indexing.gathers, indexing.scatters, indexing.sorts),
    *(windows.pools, windows.convolutions, exported.functions),
)


def module_cases() -> list[ModuleCase]:
    return [case for family in _FAMILIES for case in family()]
