"""Counts the multiply-accumulates of linalg's ops, on tensors and on memrefs, as `products` defines them."""

import math
import re

from tfviz.ir.analysis.products import sizes_of, spread_lengths, without_spread_zeros
from tfviz.ir.model import Op
from tfviz.ir.parsing.syntax import split_list

_MATMUL = re.compile(r"linalg\.(.*(matmul|matvec|vecmat|mmt4d).*|dot|contract)")
_CONVOLUTION = re.compile(r"linalg\.(depthwise_)?conv_\dd(?:_\w{3,}?_(\w{2,}?))?(?:_q)?")
_MAP = re.compile(r"affine_map<\([^)]*\)(?:\[[^\]]*\])? -> \((.*?)\)>")
_LOOP = re.compile(r"d\d+")
_MULTIPLICATIONS = ("arith.mulf", "arith.muli", "complex.mul")
_FUSED = "math.fma"
_ADDITIONS = ("arith.addf", "arith.addi", "complex.add")


def has_formula(name: str) -> bool:
    """Whether `count` takes ops of this name."""
    return name == "linalg.generic" or bool(_MATMUL.fullmatch(name) or _CONVOLUTION.fullmatch(name))


def count(op: Op) -> int:
    """Returns the op's multiply-accumulates. Raises ValueError where a size is unknown."""
    if op.name == "linalg.generic":
        products = sum(map(_is_accumulated, op.regions[0].blocks[0].ops)) or int(_is_outer_product(op))
        return products and products * _iterations(op)
    if layouts := _CONVOLUTION.fullmatch(op.name):
        return _convolution(op, *layouts.groups(""))
    if "indexing_maps" in op.attributes:
        return _iterations(op)
    # Each loop's length occurs in two of the three shapes, and the batch's in all three: hence the root.
    x, y, result = (sizes_of(value) for value in (*op.operands[:2], op.operands[-1]))
    batch = result[0] if "batch_" in op.name and "batch_reduce" not in op.name else 1
    return math.isqrt(math.prod((*x, *y, *result)) // max(batch, 1))


def _convolution(op: Op, is_depthwise: str, kernel_layout: str) -> int:
    kernel, result = sizes_of(op.operands[1]), sizes_of(op.operands[-1])
    summed = "dhw" if is_depthwise else "dhwc"
    terms = (
        size for size, axis in zip(kernel, kernel_layout or "w" * len(kernel), strict=True) if axis in summed
    )
    spread = ((length, result[axis]) for axis, length in spread_lengths(op.operands[0]).items())
    return without_spread_zeros(math.prod(result) * math.prod(terms), spread)


def _indices(op: Op) -> list[list[str]]:
    """Returns, for each operand, the expression that indexes each of its axes."""
    return [split_list(results) for results in _MAP.findall(op.attributes["indexing_maps"])]


def _iterations(op: Op) -> int:
    indices = _indices(op)
    lengths = {
        index: size
        for value, axes in zip(op.operands, indices, strict=True)
        for index, size in zip(axes, sizes_of(value) if axes else (), strict=True)
    }
    loops = set(_LOOP.findall(" ".join(lengths)))
    # An index such as `d1 * 2 + d4` is a sliding window. It slides along the loop that indexes the result.
    windows = (
        (length, lengths[loop])
        for axis, length in spread_lengths(op.operands[0]).items()
        for loop in _LOOP.findall(indices[0][axis])
        if "+" in indices[0][axis] and loop in indices[-1]
    )
    return without_spread_zeros(math.prod(lengths[loop] for loop in loops), windows)


def _is_accumulated(op: Op) -> bool:
    """Whether an op of a `linalg.generic` multiplies two values, and adds the product to the result."""
    if op.name not in (*_MULTIPLICATIONS, _FUSED) or op.operands[0] is op.operands[1] or op.parent is None:
        return False
    if "reduction" not in op.parent.attributes["iterator_types"]:
        return False
    if op.name == _FUSED and op.operands[2] is op.block.arguments[-1]:
        return True
    values = op.results
    while values:
        users = [user for value in values for user in value.users]
        if any(user.name in _ADDITIONS and op.block.arguments[-1] in user.operands for user in users):
            return True
        # Only a change of width may come between.
        values = [user.results[0] for user in users if user.name.startswith(("arith.ext", "arith.trunc"))]
    if set(op.operands[:2]) <= set(op.block.arguments[:-1]):
        raise ValueError("The product of two inputs is reduced in some other way")
    return False


def _is_outer_product(op: Op) -> bool:
    body = op.regions[0].blocks[0].ops
    if len(op.operands) != 3 or len(body) > 3 or body[0].name not in _MULTIPLICATIONS:
        return False
    *factors, result = map(set, _indices(op))
    return all(axes < result for axes in factors) and factors[0] | factors[1] == result
