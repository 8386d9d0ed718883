"""resize(x) = Rows x Columnsᵀ: each of these filters is linear, and treats the two axes apart."""

import numpy as np

from tfviz.ir import Op, Value
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import Order, rule

_MOST_WEIGHTS = 1 << 24
# TensorFlow reads the cubic from a table of this many steps for each pixel.
_CUBIC_STEPS = 1024


def _keys_cubic(distance: np.ndarray, a: float = -0.5) -> np.ndarray:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _mitchell_cubic(distance: np.ndarray) -> np.ndarray:
    near = np.polyval([7 / 6, -2, 0, 8 / 9], distance)
    far = np.polyval([-7 / 18, 2, -10 / 3, 16 / 9], distance)
    return np.where(distance < 1, near, np.where(distance < 2, far, 0))


_KERNELS = {
    **{f"lanczos{n}": lambda d, n=n: np.sinc(d) * np.sinc(d / n) * (d <= n) for n in (1, 3, 5)},
    "gaussian": lambda d: np.exp(-2 * d**2) * (d < 1.5),
    "box": lambda d: (d < 0.5) + 0.5 * (d == 0.5),
    "triangle": lambda d: np.maximum(1 - d, 0),
    "keyscubic": _keys_cubic,
    "mitchellcubic": _mitchell_cubic,
}


@rule("tf.ResizeBicubic", "tf.ResizeArea", "tf.ScaleAndTranslate", order=Order.COMPOSITE)
def resampling(op: Op, build: Builder) -> Value:
    """Resizes images by the bicubic, area, Lanczos and antialiased filters, as two matrix products."""
    x = build.cast(op.operands[0], "f32")
    for axis, new in enumerate(build.known(op.operands[1], "size").tolist(), start=1):
        old = build.shape(x)[axis]
        if old * new > _MOST_WEIGHTS:
            raise Decline(f"the matrix that takes {old} pixels to {new} would be too large")
        if op.name == "tf.ScaleAndTranslate":
            scale, shift = (build.known(operand, "scale")[axis - 1] for operand in op.operands[2:])
            weights = _filtered(build, old, new, scale, shift)
        else:
            is_aligned = build.attribute("align_corners") and new > 1
            step = (
                np.float32(old - 1) / np.float32(new - 1) if is_aligned else np.float32(old) / np.float32(new)
            )
            weights = _area(old, new, step) if op.name == "tf.ResizeArea" else _bicubic(build, old, new, step)
        rows = build.move_axis(x, axis, -1)
        product = build.matmul(build.reshape(rows, (-1, old)), build.const(weights.T, "f32"))
        x = build.move_axis(build.reshape(product, (*build.shape(rows)[:-1], new)), -1, axis)
    return x


def _filtered(build: Builder, old: int, new: int, scale: np.float32, shift: np.float32) -> np.ndarray:
    step = np.float32(1 / float(scale))
    centres = (_pixels(new) + 0.5) * step - step * shift
    width = max(step, np.float32(1)) if build.attribute("antialias", True) else np.float32(1)
    distances = np.abs((_pixels(old).T + 0.5 - centres) * (1 / width))
    weights = _KERNELS[build.attribute("kernel_type", "lanczos3").lower()](distances)
    return _normalized(weights) * ((centres >= 0) & (centres <= old))


def _bicubic(build: Builder, old: int, new: int, step: np.float32) -> np.ndarray:
    is_centred = build.attribute("half_pixel_centers")
    centres = (_pixels(new) + 0.5) * step - 0.5 if is_centred else _pixels(new) * step
    centres = np.round(centres.astype(float) * _CUBIC_STEPS) / _CUBIC_STEPS
    if is_centred:
        return _normalized(_keys_cubic(np.abs(_pixels(old).T - centres)))
    return _with_edges_repeated(_keys_cubic(np.abs(np.arange(-2, old + 2) - centres), -0.75), 2)


def _area(old: int, new: int, step: np.float32) -> np.ndarray:
    if old == 1:
        return np.ones((new, 1))
    margin = int(step) + 2
    edges = np.arange(-margin, old + margin)
    overlaps = np.minimum(edges + 1, (_pixels(new) + 1) * step) - np.maximum(edges, _pixels(new) * step)
    return _with_edges_repeated(np.maximum(overlaps, 0) / step, margin)


def _pixels(count: int) -> np.ndarray:
    """A column, in the precision in which TensorFlow's kernels place their samples."""
    return np.arange(count, dtype=np.float32)[:, None]


def _normalized(weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(1, keepdims=True)
    return weights / np.where(totals == 0, 1, totals)


def _with_edges_repeated(weights: np.ndarray, margin: int) -> np.ndarray:
    """The pixels in the margins outside the image are copies of those at its edges."""
    inside = weights[:, margin:-margin].copy()
    inside[:, 0] += weights[:, :margin].sum(1)
    inside[:, -1] += weights[:, -margin:].sum(1)
    return inside
