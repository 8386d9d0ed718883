"""rfft(x) = x cos - i x sin: a product with two constant matrices, in which no complex number appears."""

import numpy as np

from tfviz.ir import Op, Value
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import Order, rule
from tfviz.repairs.rules.arithmetic.formulas import is_finite, square_root
from tfviz.targets.legalizers import TOSA_LEGALIZER

# The matrices grow with the square of the length.
_LONGEST = 2048


@rule("tf.ComplexAbs", "tf.Real", "tf.Imag", owner=TOSA_LEGALIZER, order=Order.COMPOSITE, tidy="canonicalize")
def real_fft(op: Op, build: Builder) -> Value | None:
    """Computes the magnitude, or one part, of a real Fourier transform by matrix products."""
    transform = op.operands[0].producer
    if transform is None or transform.name != "tf.RFFT":
        return None
    x, length = transform.operands[0], build.known(transform.operands[1], "length").item()
    if length > _LONGEST or build.element(x) != "f32":
        raise Decline(f"it is for float32, and for lengths of up to {_LONGEST}")
    *batch, size = build.shape(x)
    rows = build.slice(build.reshape(x, (-1, size)), 1, 0, min(size, length))
    turns = np.outer(np.arange(min(size, length)), np.arange(length // 2 + 1)) % length / length

    def part(wave: np.ndarray) -> Value:
        return build.reshape(build.matmul(rows, build.const(wave.round(15), "f32")), (*batch, -1))

    if op.name == "tf.Real":
        return part(np.cos(2 * np.pi * turns))
    imaginary = part(-np.sin(2 * np.pi * turns))
    return imaginary if op.name == "tf.Imag" else _length(build, part(np.cos(2 * np.pi * turns)), imaginary)


def _length(build: Builder, x: Value, y: Value) -> Value:
    """Without the squares of `x` and `y`, which may overflow."""
    x, y = build.apply("Abs", x), build.apply("Abs", y)
    longer = build.apply("Maximum", x, y)
    ratio = build.div(build.apply("Minimum", x, y), longer)
    length = build.mul(longer, square_root(build, build.add(build.mul(ratio, ratio), 1)))
    # As for `hypot`, an infinite part outweighs one that is NaN.
    is_infinite = build.apply("LogicalOr", *(build.apply("Equal", one, np.inf) for one in (x, y)))
    return build.select(is_infinite, np.inf, build.select(is_finite(build, ratio), length, build.add(x, y)))
