"""What an op costs, from its shapes: multiply-accumulates, and the bytes of its results and weights."""

import math
import re
from collections.abc import Callable
from functools import cache

from tfviz.ir.model import Op, Value

_NUMBER = re.compile(r"\d+")
_CONTRACTED = re.compile(r"(?:lhs_contracting_dimensions|contracting_dims) = \[([\d, ]*)\]")
_KERNEL_LAYOUT = re.compile(r"\]x\[([^\]]*)\]")
_MATMULS = re.compile(
    r"tf\.(Batch)?MatMul(V\d)?|tosa\.(matmul|fully_connected)|\w+hlo\.dot|linalg\.(batch_)?matmul"
)
_CONVOLUTIONS = re.compile(r"tf\.(Conv([23]D)?|DepthwiseConv2dNative)|tosa\.(conv[23]d|depthwise_conv2d)")
_TRANSPOSED = (
    "tf.Conv2DBackpropInput",
    "tf.Conv3DBackpropInputV2",
    "tfl.transpose_conv",
    "tosa.transpose_conv2d",
)
_OTHER_PRODUCTS = re.compile(r"tf\.(Xla)?Einsum|\w+hlo\.(dot_general|convolution|dynamic_conv)")
# How many terms an element of the result has, from the op and the shape of its second operand.
_TFLITE_TERMS: dict[str, Callable[[Op, tuple[int, ...]], int]] = {
    "tfl.conv_2d": lambda op, y: math.prod(y[1:]),
    "tfl.conv_3d": lambda op, y: math.prod(y[:-1]),
    "tfl.depthwise_conv_2d": lambda op, y: y[1] * y[2],
    "tfl.fully_connected": lambda op, y: y[-1],
    "tfl.batch_matmul": lambda op, y: y[-1 if op.attribute("adj_y") else -2],
}


def multiply_accumulates(op: Op) -> int | None:
    """Those of a matrix product or a convolution; 0 for any other op. None where a size is unknown."""
    if not _is_product(op.name) or len(op.operands) < 2 or not op.results:
        return 0
    x, y = op.operands[2:0:-1] if op.name in _TRANSPOSED[:3] else op.operands[:2]
    if not all(one.tensor and one.tensor.is_static for one in (x, y, op.results[0])):
        return None
    try:
        return _product(op, x.sizes, y.sizes, op.results[0].sizes)
    except (LookupError, TypeError, ValueError, ZeroDivisionError):
        # A dump may hold an op that contradicts itself.
        return None


@cache
def _is_product(name: str) -> bool:
    return name in (*_TRANSPOSED, *_TFLITE_TERMS) or any(
        one.fullmatch(name) for one in (_MATMULS, _CONVOLUTIONS, _OTHER_PRODUCTS)
    )


def _product(op: Op, x: tuple[int, ...], y: tuple[int, ...], result: tuple[int, ...]) -> int:
    count = math.prod(result)
    if op.name in _TFLITE_TERMS:
        return count * _TFLITE_TERMS[op.name](op, y)
    if _MATMULS.fullmatch(op.name):
        return count * x[-2 if op.attribute("transpose_a") or op.attribute("adj_x") else -1]
    if op.name in _TRANSPOSED:
        return math.prod(x) * math.prod(y) // y[-1]
    if "epthwise" in op.name:
        return count * y[0] * y[1]
    if _CONVOLUTIONS.fullmatch(op.name):
        return count * math.prod(y) // y[0 if op.dialect == "tosa" else -1]
    if op.name.endswith("Einsum"):
        labels = op.attribute("equation").replace(" ", "").partition("->")
        first, second = (one.replace("...", "." * (len(x) + 3 - len(one))) for one in labels[0].split(","))
        return count * math.prod(
            x[at] for at, one in enumerate(first) if one in second and one not in f"{labels[2]}."
        )
    if op.name.endswith("dot_general"):
        axes = _CONTRACTED.search(op.body)
        return count * math.prod(x[axis] for axis in map(int, _NUMBER.findall(axes[1] if axes else "")))
    layout = _KERNEL_LAYOUT.findall(op.body)[0].replace(" ", "").split(",")
    return count * math.prod(y) // y[layout.index("o")]


def bytes_of(value: Value) -> int | None:
    """None where a size is unknown, and 0 for what is no tensor of numbers."""
    type = value.tensor and value.tensor.stored
    if type is None or type.dtype in (None, "string"):
        return 0
    bits = int(_NUMBER.findall(type.dtype or "")[0]) if type.element != "i1" else 8
    return type.element_count * bits // 8 if type.is_static else None
