"""Respells the forms that XLA's CPU backend gets wrong or refuses, so that it can be the reference.

XLA leaves negative padding to its simplifier, which is switched off, and it adds booleans modulo 2.
"""

import numpy as np

from tfviz.ir import Op, Value, parse
from tfviz.ir.attributes import Attribute, booleans, filled, integers
from tfviz.ir.dialects.stablehlo import Window, layouts, numbers
from tfviz.ir.editing.building import InsertPoint
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import TensorType


def for_xla(text: str) -> str:
    module = parse(text)
    rewriter = Rewriter(module)
    for op in module.ops:
        if op.name == "stablehlo.add" and (op.results or op.parent.results)[0].element == "i1":  # type: ignore[union-attr]
            _as_disjunction(rewriter, op)
        elif (
            op.is_generic
            or op.name not in ("stablehlo.pad", "stablehlo.convolution")
            or not op.operands[0].sizes
        ):
            continue
        elif op.name == "stablehlo.convolution":
            _with_own_padding(rewriter, op)
        elif min(numbers(op, "low") + numbers(op, "high")) < 0:
            widths = np.array([numbers(op, key) for key in ("low", "high", "interior")])
            rewriter.replace(op, [_padded(rewriter.before(op), op.operands[0], op.operands[1], widths)])
    return rewriter.text()


def _as_disjunction(rewriter: Rewriter, op: Op) -> None:
    if op.pieces or op.parent is None:
        rewriter.modify(op, "stablehlo.or")
        return
    reduce, scalar = op.parent, TensorType((), "i1")
    point = rewriter.before(reduce)
    body = point.region()
    body.add(
        "stablehlo.return", body.add("stablehlo.or", [body.argument(scalar), body.argument(scalar)], [scalar])
    )
    axes = {"dimensions": integers(numbers(reduce, "dimensions"))}
    rewriter.replace(reduce, point.add(reduce.name, reduce.operands, reduce.result_types, axes, [body]))


def _padded(point: InsertPoint, x: Value, value: Value, widths: np.ndarray) -> Value:
    """Pads `x` and then slices it. `widths` has a row each for the front, the back and the gaps."""
    (low, high, gaps), (start, end), sizes = (
        np.maximum(widths, 0),
        np.maximum(-widths[:2], 0),
        np.array(x.sizes),
    )
    whole, type = low + sizes + np.maximum(sizes - 1, 0) * gaps + high, TensorType((), x.element)
    keys = ("edge_padding_low", "edge_padding_high", "interior_padding")
    stated = dict(zip(keys, map(integers, (low, high, gaps)), strict=True))
    padded = point.add("stablehlo.pad", [x, value], [type.with_shape(whole)], stated)
    bounds = {"start_indices": start, "limit_indices": whole - end, "strides": [1] * len(sizes)}
    stated = {key: integers(listed) for key, listed in bounds.items()}
    return point.add("stablehlo.slice", padded, [type.with_shape(whole - start - end)], stated)[0]


def _with_own_padding(rewriter: Rewriter, op: Op) -> None:
    window, (x, kernel) = Window.of(op), op.operands
    if np.min(window.padding, initial=0) >= 0:
        return
    point, scalar = rewriter.before(op), TensorType((), x.element)
    spatial = {
        str(at): (*ends, step - 1)
        for at, (ends, step) in enumerate(zip(window.padding, window.base_dilations, strict=True))
    }
    widths = np.array([spatial.get(label, (0, 0, 0)) for label in layouts(op)[0]]).T
    padded = _padded(point, x, point.constant(filled(0, scalar), scalar, "stablehlo.constant"), widths)
    attributes = {key: text for key, text in op.attributes.items() if key not in ("dim_numbers", "window")}
    attributes |= {
        "dimension_numbers": Attribute(f"#stablehlo.conv<{op.attributes['dim_numbers']}>"),
        "window_strides": integers(window.strides),
        "rhs_dilation": integers(window.dilations),
        "window_reversal": booleans(window.is_reversed or [0] * len(window.sizes)),
    }
    rewriter.modify(op, operands=[padded, kernel], attributes=attributes)
