"""Repairs that replace `shape`, `tensor` and `arith` ops by StableHLO.

shape.shape_of = get_dimension_size, and so on: a portable artifact holds nothing but StableHLO.

TensorFlow has a pass for this, but its parser cannot read the `tensor` ops that the pass would be given.
"""

import math
from functools import reduce

from tfviz.ir import Op, Value, parse
from tfviz.ir.attributes import integers, whole_numbers
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.repairs.builder import Decline
from tfviz.repairs.definition import Order, rule
from tfviz.repairs.patch import Patch
from tfviz.repairs.rules.open_sizes.sizes import Size, Sizes
from tfviz.repairs.rules.structure import regions
from tfviz.targets.stablehlo import STABLEHLO

_DIALECTS = ("shape", "tensor", "arith")
_WITNESSES = ("shape.cstr_", "shape.const_witness", "shape.assuming_all")
_UNCHANGING = ("index_cast", "extsi", "trunci", "cast", "to_extent_tensor", "from_elements", "concat")
_ARITHMETIC = {"addi": "add", "subi": "subtract", "muli": "multiply", "divsi": "divide", "divui": "divide"}
_ARITHMETIC |= {"remsi": "remainder", "remui": "remainder", "maxsi": "maximum", "minsi": "minimum"}


@rule(stage="late", owner=STABLEHLO)
def shape_assumptions(patch: Patch) -> int:
    """Takes ops out of `shape.assuming`. Sizes that do not broadcast remain an error."""
    found = regions.innermost([op for op in patch.module.ops if op.name == "shape.assuming"])
    for op in found:
        patch.rewriter.replace(op, patch.rewriter.before(op).inline(op.regions[0].blocks[0], []))
    return len(found)


@rule(stage="late", owner=STABLEHLO, order=Order.FINISH)
def shape_ops(patch: Patch) -> int:
    """Computes in StableHLO the sizes for which the legalizer uses `shape`, `tensor` and `arith` ops."""
    ops = [op for op in patch.module.ops if op.dialect in _DIALECTS]
    known: dict[Value, list[Size]] = {}
    for op in ops:
        sizes = Sizes(patch.before(op))
        if op.name.startswith(_WITNESSES):
            patch.rewriter.erase(op)
        elif not _holds_sizes(op):
            patch.rewriter.replace(op, [_as_data(op, sizes)])
        else:
            operands = [known.get(x) for x in op.operands]
            known.update(zip(op.results, _computed(op, sizes, operands), strict=True))
            if any(user.dialect not in _DIALECTS for x in op.results for user in x.users):
                patch.rewriter.replace(op, [_as_tensor(sizes, known[x], x) for x in op.results])
            else:
                patch.rewriter.erase(op)
    if ops:
        rewriter = Rewriter(parse(patch.text()))
        rewriter.retype_elements({"index": "i32"})
        patch.rewrite_as(patch.run(rewriter.text(), "cse"))
    return len(ops)


def _holds_sizes(op: Op) -> bool:
    """Returns whether `op` computes sizes. A cast or a constant may hold the model's data instead."""
    return (
        op.name not in ("tensor.cast", "arith.constant")
        or not op.results[0].tensor
        or op.results[0].element == "index"
    )


def _as_data(op: Op, sizes: Sizes) -> Value:
    [result] = op.results
    if op.is_constant:
        return sizes.build.point.constant(op.literal, result.type, "stablehlo.constant")
    return sizes.build.op("stablehlo.convert", op.operands, result.type)


def _as_tensor(sizes: Sizes, elements: list[Size], like: Value) -> Value:
    type = sizes.build.type(like)
    x = sizes.vector(elements) if type.rank else sizes.scalar(elements[0])
    is_wide = type.element not in ("index", "i32")
    return sizes.build.op("stablehlo.convert", [x], type) if is_wide else x


def _computed(op: Op, sizes: Sizes, given: list[list[Size] | None]) -> list[list[Size]]:
    """Returns the elements of each result. `given` has those of each operand, or None for model data."""
    verb = op.name.partition(".")[2]
    if verb in ("constant", "const_shape", "const_size"):
        return [[*whole_numbers(op.literal)]]
    if verb == "shape_of":
        return [sizes.of(op.operands[0])]
    if verb == "dim" and given[1] and isinstance(given[1][0], int):
        return [[sizes.along(op.operands[0], given[1][0])]]
    operands = [
        _elements(sizes, x) if elements is None else elements
        for x, elements in zip(op.operands, given, strict=True)
    ]
    first, *others = operands
    if verb in _UNCHANGING:
        return [[size for elements in operands for size in elements]]
    if verb in _ARITHMETIC:
        return [[sizes.apply(_ARITHMETIC[verb], *pair) for pair in zip(*operands, strict=True)]]
    if verb == "broadcast":
        return [reduce(sizes.common, operands)]
    if verb == "num_elements":
        return [[sizes.product(first)]]
    at = others[0][0] if others else 0
    if verb in ("extract", "get_extent", "split_at") and isinstance(at, int):
        return [first[:at], first[at:]] if verb == "split_at" else [[first[at]]]
    raise Decline(f"it has no StableHLO for {op.name}")


def _elements(sizes: Sizes, x: Value) -> list[Size]:
    """Returns the elements of `x`, an integer scalar or vector that StableHLO ops computed."""
    count = math.prod(sizes.build.shape(x))
    if x.is_float or len(x.sizes) > 1:
        raise Decline(f"it takes a {x.type} for sizes")
    flat = sizes.shaped("reshape", [sizes.shaped("convert", [x], x.sizes, "i32")], [count])
    bounds = ({"start_indices": [at], "limit_indices": [at + 1], "strides": [1]} for at in range(count))
    parts = (
        sizes.shaped("slice", [flat], [1], **{key: integers(numbers) for key, numbers in bound.items()})
        for bound in bounds
    )
    return [sizes.shaped("reshape", [part], []) for part in parts]
