"""Counts the multiply-accumulates of the products and convolutions of TensorFlow, TFLite, TOSA and HLO.

A convolution counts each weight once for each place of its result. Along an axis on which a transposed one
has a stride, it counts the input's places. So that costs the same whether it is one op, or zeros between the
input's elements and an ordinary convolution.
"""

import math
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from tfviz.ir.attributes import decode
from tfviz.ir.model import Op, Value
from tfviz.ir.types import shaped_type

Sizes = tuple[int, ...]

_CONTRACTED = re.compile(r"(?:lhs_contracting_dimensions|contracting_dims) = \[([\d, ]*)\]")
_LAYOUTS = re.compile(r"\[([^\]]*)\]x\[([^\]]*)\]->\[([^\]]*)\]")
_INPUT_DILATION = re.compile(r"lhs_dilat(?:e|ion) = (?:array<i64:|dense<)?([\[\d, ]+)")
_LISTS = re.compile(r"\[([^\]]*)\]")


def has_formula(name: str) -> bool:
    """Whether `count` takes ops of this name."""
    return _formula(name) is not None


def count(op: Op) -> int:
    """Returns the op's multiply-accumulates. Raises ValueError where a size is unknown."""
    formula = _formula(op.name)
    assert formula is not None
    return formula(op)


def sizes_of(value: Value) -> Sizes:
    """Returns the shape of a tensor or a memref. Raises ValueError where a size is unknown."""
    if (type := shaped_type(value.type)) is None:
        raise ValueError(f"{value} has no shape")
    return type.sizes


def spread_lengths(value: Value) -> dict[int, int]:
    """Returns how many elements linalg's input has along each axis that has zeros between them."""
    producer = value.producer
    if producer is not None and producer.name == "tensor.insert_slice" and _is_filled(producer.operands[1]):
        spreading = [(producer, producer.operands[0])]
    elif producer is not None and producer.name == "memref.alloc":
        views = ((user, user.results[0]) for user in value.users if user.name == "memref.subview")
        spreading = [
            (op, view) for op, view in views if any(_is_copy_into(user, view) for user in view.users)
        ]
    else:
        spreading = []
    if len(spreading) != 1:
        return {}
    [(op, elements)] = spreading
    strides = op.attribute("static_strides") or decode(f"[{_LISTS.findall(op.body.partition(' : ')[0])[-1]}]")
    axes = enumerate(zip(strides, sizes_of(elements), strict=False))
    return {axis: length for axis, (stride, length) in axes if stride != 1}


def without_spread_zeros(total: int, axes: Iterable[tuple[int, int]]) -> int:
    """Scales a convolution's `total` down along the axes whose input has zeros between its elements.

    `axes` has the pair (input length, result length) for each of those.
    """
    for before, after in axes:
        total = total * before // after if after else 0
    return total


def _is_filled(value: Value) -> bool:
    """Whether a linalg op made the value from scalars alone, as `linalg.fill` does."""
    producer = value.producer
    return (
        producer is not None
        and producer.dialect == "linalg"
        and not any(x.tensor for x in producer.operands[:-1])
    )


def _is_copy_into(op: Op, buffer: Value) -> bool:
    return op.name.endswith(".copy") and op.operands[-1] is buffer


def _elements(op: Op) -> int:
    return math.prod(sizes_of(op.results[0]))


def _matmul(op: Op) -> int:
    is_transposed = op.attribute("transpose_a") or op.attribute("adj_x")
    return _elements(op) * sizes_of(op.operands[0])[-2 if is_transposed else -1]


def _dot_general(op: Op) -> int:
    axes = _CONTRACTED.search(op.body)
    x = sizes_of(op.operands[0])
    return _elements(op) * math.prod(x[int(axis)] for axis in re.findall(r"\d+", axes[1] if axes else ""))


def _einsum(op: Op) -> int:
    equation = op.attribute("equation") or op.attribute("einsum_config") or op.attribute("config", "")
    operands, _, result = equation.replace(" ", "").partition("->")
    if "," not in operands:
        return 0
    x = sizes_of(op.operands[0])
    first, second = operands.split(",")
    labels = first.replace("...", "." * (len(x) + 3 - len(first)))
    summed = {label: x[axis] for axis, label in enumerate(labels) if label in second}
    return _elements(op) * math.prod(size for label, size in summed.items() if label not in f"{result}.")


def _convolution(terms: Callable[[Sizes], int]) -> Callable[[Op], int]:
    """Returns a convolution's formula. `terms` maps the kernel's shape to the weights per result element."""
    return lambda op: _elements(op) * terms(sizes_of(op.operands[1]))


def _transposed(terms: Callable[[Sizes], int], x: int = 2) -> Callable[[Op], int]:
    """Returns the formula for the cost of a transposed convolution, whose input is the operand `x`."""

    def formula(op: Op) -> int:
        spatial = slice(2, None) if op.attribute("data_format", "").startswith("NC") else slice(1, -1)
        named = [op.attribute(f"stride_{axis}") for axis in "dhw" if f"stride_{axis}" in op.attributes]
        strides = named or op.attribute("stride") or op.attribute("strides")[spatial]
        result, users = list(sizes_of(op.results[0])), op.results[0].users
        # For TOSA the op gives every place that the kernel reaches, and a slice then does the cropping.
        if len(users) == 1 and users[0].name in ("tf.Slice", "tosa.slice") and users[0].results[0].sizes:
            result[spatial] = users[0].results[0].sizes[spatial]
        axes = zip(strides, sizes_of(op.operands[x])[spatial], result[spatial], strict=True)
        total = math.prod(result) * terms(sizes_of(op.operands[1]))
        return without_spread_zeros(total, ((before, after) for stride, before, after in axes if stride > 1))

    return formula


def _hlo_convolution(op: Op) -> int:
    x, kernel, result = (layout.replace(" ", "").split(",") for layout in _LAYOUTS.findall(op.body)[0])
    weights, before, after = (sizes_of(value) for value in (op.operands[1], op.operands[0], op.results[0]))
    found = _INPUT_DILATION.search(op.body)
    dilations = [int(number) for number in re.findall(r"\d+", found[1] if found else "1")]
    # One number stands for all axes.
    spread = [axis for axis in x if axis.isdecimal() and dilations[int(axis) % len(dilations)] > 1]
    return without_spread_zeros(
        _elements(op) * math.prod(weights) // weights[kernel.index("o")],
        ((before[x.index(axis)], after[result.index(axis)]) for axis in spread),
    )


_FORMULAS: dict[str, Callable[[Op], int]] = {
    r"tf\.(Batch)?MatMul(V\d)?|tosa\.(matmul|fully_connected)|\w+hlo\.dot|tfl\.batch_matmul": _matmul,
    r"tfl\.fully_connected": lambda op: _elements(op) * sizes_of(op.operands[1])[-1],
    r"\w+hlo\.dot_general": _dot_general,
    r"tf\.(Xla)?Einsum|\w+hlo\.einsum": _einsum,
    r"\w+hlo\.(convolution|dynamic_conv)": _hlo_convolution,
    r"tf\.Conv([23]D)?|tfl\.conv_3d": _convolution(lambda kernel: math.prod(kernel[:-1])),
    r"tosa\.transpose_conv2d": _transposed(lambda kernel: math.prod(kernel[1:]), x=0),
    r"tosa\.conv[23]d|tfl\.conv_2d": _convolution(lambda kernel: math.prod(kernel[1:])),
    r"tf\.DepthwiseConv2dNative|tosa\.depthwise_conv2d": _convolution(lambda kernel: math.prod(kernel[:2])),
    r"tfl\.depthwise_conv_2d": _convolution(lambda kernel: math.prod(kernel[1:3])),
    r"tf\.Conv(2DBackpropInput|3DBackpropInputV2)|tfl\.conv_3d_transpose": _transposed(
        lambda kernel: math.prod(kernel) // kernel[-2]
    ),
    r"tfl\.transpose_conv": _transposed(lambda kernel: math.prod(kernel[1:])),
}


@lru_cache(maxsize=4096)
def _formula(name: str) -> Callable[[Op], int] | None:
    return next((formula for pattern, formula in _FORMULAS.items() if re.fullmatch(pattern, name)), None)
