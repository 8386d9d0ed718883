"""The repairs that run before the raising pass: on its defects, and on the forms that it may fail on."""

import numpy as np

from tfviz.ir import Op
from tfviz.ir.dialects.stablehlo import Window, reduced_operands
from tfviz.repairs.rules.stablehlo import (
    defects,
    elementwise,
    indexing,
    layout,
    products,
    reductions,
    sorting,
    windows,
)
from tfviz.repairs.rules.stablehlo.formulas import reduction_of
from tfviz.repairs.rules.stablehlo.stages import before_raising

_NOT_FOR_BOOLEANS = ("add", "multiply", "maximum", "minimum", "compare")


def _is_risky_elementwise(op: Op) -> bool:
    name, element = op.name.removeprefix("stablehlo."), op.operands[0].element
    is_unsigned_shift = name.startswith("shift") and element.startswith("u")
    return name == "popcnt" or is_unsigned_shift or (name in _NOT_FOR_BOOLEANS and element == "i1")


_ARITHMETIC = (
    defects.crossed_bounds,
    defects.shift_by_type,
    defects.long_shift,
    defects.negative_exponent,
    defects.division_by_zero,
    defects.unsaturated_cast,
)
early_elementwise = before_raising(elementwise.raise_elementwise, *_ARITHMETIC, also=_is_risky_elementwise)


def _is_risky_layout(op: Op) -> bool:
    is_iota = op.name == "stablehlo.iota" and op.results[0].element not in ("i32", "i64", "f32")
    has_empty = any(0 in x.sizes for x in (*op.operands, *op.results))
    return is_iota or op.name == "stablehlo.broadcast" or has_empty


early_layout = before_raising(layout.raise_layout, defects.reordering_broadcast, also=_is_risky_layout)
early_dynamic_slice = before_raising(
    layout.raise_dynamic_slice, also=lambda op: op.operands[-1].element != "i32" or not op.results[0].sizes
)


# Indices that are computed from constants may be out of range too, so the repair takes every gather.
early_gather = before_raising(indexing.raise_gather, defects.unclamped_index, also=lambda _: True)


def _is_risky_convolution(op: Op) -> bool:
    window = Window.of(op)
    is_unusual = (
        len(window.sizes) > 2
        or max(window.base_dilations, default=1) > 1
        or np.min(window.padding, initial=0) < 0
    )
    return is_unusual or _has_mixed_types(op) or op.attribute("batch_group_count", 1) > 1


def _has_mixed_types(op: Op) -> bool:
    return len({x.element for x in (*op.operands, *op.results)}) > 1 or op.results[0].element == "i1"


_CONVOLUTIONS = (
    defects.unreversed_kernel,
    defects.shifted_transposed_convolution,
    defects.swapped_spatial_axes,
)
early_convolution = before_raising(products.raise_convolution, *_CONVOLUTIONS, also=_is_risky_convolution)
early_product = before_raising(products.raise_product, also=_has_mixed_types)


# The pass finds mean pools by their neighbours, so no test of the op alone could tell which it gets right.
early_reduce_window = before_raising(
    windows.raise_reduce_window, defects.pooled_nan, defects.misread_padding, also=lambda _: True
)


def _is_risky_reduce(op: Op) -> bool:
    inputs, _ = reduced_operands(op)
    return not reduction_of(op) or inputs[0].element == "i1" or 0 in inputs[0].sizes


early_reduce = before_raising(reductions.raise_reduce, defects.searched_nan, also=_is_risky_reduce)
early_sort = before_raising(sorting.raise_sort, defects.unsorted_nan)
