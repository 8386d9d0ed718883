"""The forms of resizing that TOSA's own resize op is given wrongly, or not at all."""

import math
from fractions import Fraction

import numpy as np

from tfviz.ir import Op, Value
from tfviz.probing.specs import OpSpec
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import Order, defect, rule
from tfviz.targets.legalizers import TOSA_LEGALIZER, XLA_LEGALIZER

_NEAREST = "ResizeNearestNeighbor"


@defect(
    XLA_LEGALIZER,
    _NEAREST,
    OpSpec.of(_NEAREST, "1x3x3x2xi32", [6, 6], gives="1x6x6x2xi32", half_pixel_centers=True),
)
def rounded_pixels(op: Op) -> bool:
    """The lowering takes integers through float32, which rounds those above 16,777,216."""
    return op.results[0].element in ("i32", "i64")


@defect(
    TOSA_LEGALIZER,
    _NEAREST,
    OpSpec.of(
        _NEAREST, "1x3x5x1xf32", [6, 10], gives="1x6x10x1xf32", half_pixel_centers=True, align_corners=False
    ),
)
def shifted_samples(op: Op) -> bool:
    """The lowering samples half a pixel too far, so it picks other neighbours."""
    is_aligned, is_centred = op.attribute("align_corners"), op.attribute("half_pixel_centers")
    half = Fraction(1, 2)
    for old, new in zip(op.operands[0].sizes[1:3], op.results[0].sizes[1:3], strict=False):
        step = Fraction(old - 1, new - 1) if is_aligned and new > 1 else Fraction(old, new)
        places = (
            (at + half) * step if is_centred else at * step + half * bool(is_aligned) for at in range(new)
        )
        if any(min(math.floor(place + half), old - 1) != min(math.floor(place), old - 1) for place in places):
            return True
    return False


@rule(f"tf.{_NEAREST}", mends=[rounded_pixels, shifted_samples], order=Order.COMPOSITE)
def resize_nearest(op: Op, build: Builder) -> Value | None:
    """Gathers the rows and columns that TensorFlow picks."""
    x = op.operands[0]
    if not build.is_for(TOSA_LEGALIZER) and not rounded_pixels(op):
        return None
    is_aligned, is_centred = (
        build.attribute(name, False) for name in ("align_corners", "half_pixel_centers")
    )
    for axis, new in enumerate(build.known(op.operands[1], "size").tolist(), 1):
        old = build.shape(x)[axis]
        ends = int(is_aligned and new > 1)
        # Positions are float32, as in the kernel.
        places = (np.arange(new, dtype=np.float32) + 0.5 * is_centred) * (
            np.float32(old - ends) / (new - ends)
        )
        x = build.take(x, np.minimum(np.floor(places.astype(float) + 0.5 * is_aligned), old - 1), axis)
    return x


@rule("tf.ResizeBilinear", owner=TOSA_LEGALIZER, order=Order.COMPOSITE)
def resize_bilinear(op: Op, build: Builder) -> Value | None:
    """Casts the image to float32 first, which is the type of the result."""
    x, size = op.operands
    return None if build.element(x) == "f32" else build.like([build.cast(x, "f32"), size], op.result_types)[0]
