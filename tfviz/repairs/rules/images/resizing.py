"""The forms of resizing that TOSA's own resize op is given wrongly, or not at all."""

import math
from fractions import Fraction

import numpy as np

from tfviz.ir import Op, Value
from tfviz.probing.specs import OpSpec
from tfviz.repairs.builder import Builder, Decline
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
    for old, new in zip(
        *((x.shape or [None] * 4)[1:3] for x in (op.operands[0], op.results[0])), strict=True
    ):
        if not (old and new):
            return True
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
    if not build.is_for(TOSA_LEGALIZER) and not rounded_pixels(op) and build.type(x).is_static:
        return None
    is_aligned, is_centred = (
        build.attribute(name, False) for name in ("align_corners", "half_pixel_centers")
    )
    for axis, new in enumerate(build.known(op.operands[1], "size").tolist(), 1):
        old = image_size(build, x, axis)
        ends = int(is_aligned and new > 1)
        # Positions are float32, as in the kernel.
        places = (np.arange(new, dtype=np.float32) + 0.5 * is_centred) * (
            np.float32(old - ends) / (new - ends)
        )
        x = build.take(x, np.minimum(np.floor(places.astype(float) + 0.5 * is_aligned), old - 1), axis)
    return x


@defect(
    None,
    "ResizeBilinear",
    OpSpec.of(
        "ResizeBilinear",
        "1x3x5x2xf32",
        [6, 10],
        gives="1x6x10x2xf32",
        align_corners=False,
        half_pixel_centers=True,
    ),
    is_edge_case=True,
)
def spreading_pixels(op: Op) -> bool:
    """The lowering weighs pixels with 0 that TensorFlow does not read, so NaN and infinity spread."""
    return op.operands[0].is_float


@rule("tf.ResizeBilinear", mends=[spreading_pixels], order=Order.COMPOSITE)
def resize_bilinear(op: Op, build: Builder) -> Value:
    """Blends the rows and columns that TensorFlow reads."""
    x, size = build.cast(op.operands[0], "f32"), op.operands[1]
    # Columns first, and positions in float32, as in the kernel.
    for axis, new in reversed(list(enumerate(build.known(size, "size").tolist(), 1))):
        old, centre = (
            image_size(build, x, axis),
            np.float32(0.5 * build.attribute("half_pixel_centers", False)),
        )
        ends = int(build.attribute("align_corners", False) and new > 1)
        places = (np.arange(new, dtype=np.float32) + centre) * (
            np.float32(old - ends) / np.float32(new - ends)
        ) - centre
        low, high = (
            build.take(x, np.clip(rounded(places), 0, old - 1), axis) for rounded in (np.floor, np.ceil)
        )
        shares = (places - np.floor(places)).reshape(-1, *[1] * (3 - axis))
        x = build.add(low, build.mul(build.sub(high, low), shares))
    return x


def image_size(build: Builder, x: Value, axis: int) -> int:
    if (size := (build.type(x).shape or [None] * 4)[axis]) is None:
        raise Decline("the size of its image is not fixed")
    return size
