"""i64 = i32, f64 = f32 and ui8 = i32, for values that fit: the TOSA specification has none of the former.

The legalizer lets these types through, or trips over them, and a TOSA compiler rejects them.
"""

import numpy as np

from tfviz.ir import Op, Value, parse
from tfviz.ir.attributes import filled
from tfviz.ir.rewriter import Rewriter
from tfviz.ir.types import DTYPE_OF_ELEMENT
from tfviz.repairs.definition import Order, rule, tf_ops
from tfviz.repairs.patch import Patch
from tfviz.targets.tosa import TOSA

_FIXED_WIDTH = tf_ops("Where Bitcast LeftShift RightShift PopulationCount")
_WRAPPING = tf_ops(
    """Add AddN AddV2 BatchMatMulV2 BiasAdd Cast Cumprod Cumsum Invert MatMul Mul Neg Pow Prod Square
    SquaredDifference Sub Sum"""
)


@rule(owner=TOSA, order=Order.FINISH, tidy="cse")
def narrow_integers(patch: Patch) -> int:
    """Computes 64-bit integers, which are nearly always indices, in 32 bits."""
    return _retyped(patch, "i64", "i32", "64-bit integers are computed in 32 bits, so they must fit in those")


@rule(owner=TOSA, order=Order.FINISH, tidy="cse")
def narrow_floats(patch: Patch) -> int:
    """Computes float64 in float32."""
    return _retyped(patch, "f64", "f32", "float64 is computed in float32, which keeps about 7 digits")


@rule(owner=TOSA, order=Order.FINISH, tidy="cse")
def widen_unsigned(patch: Patch) -> int:
    """Holds uint8 and uint16 in int32, with a mask wherever a result would wrap around."""
    element = next((name for name in ("ui8", "ui16") if f"{name}>" in patch.module.text), None)
    if element is None:
        return 0
    for op in patch.module.ops:
        if op.name in _WRAPPING and _has(op.results, element):
            build = patch.before(op)
            [result] = build.like(op.operands, op.result_types)
            patch.rewriter.replace(op, [build.apply("BitwiseAnd", result, build.limits(result)[1])])
    return _retyped(patch, element, "i32", f"{DTYPE_OF_ELEMENT[element]} is held in int32")


def _retyped(patch: Patch, old: str, new: str, change: str) -> int:
    module = parse(patch.text())
    if f"{old}>" not in module.text:
        return 0
    ops = [op for op in module.ops if _has(op.results, old) or _has(op.operands, old)]
    # A weight stays as it is stored. The legalizer folds the cast that follows it.
    stored = [op for op in ops if op.is_constant and op.results[0].constant is None]
    settled = {user for op in stored if _is_only_cast(op) for user in (op, *op.results[0].users)}
    ops = [op for op in ops if op not in settled or (not op.is_constant and _has(op.results, old))]
    obstacles = [(op, reason) for op in ops if (reason := _obstacle(op, new))]
    for op, reason in obstacles:
        patch.decline(op, reason)
    arguments = module.entry.arguments if module.entry else []
    if obstacles or not (ops or _has(arguments, old)):
        return 0

    rewriter = Rewriter(module)
    rewriter.retype_elements({old: new})
    for op in module.ops:
        if op.is_constant and _has(op.results, old):
            _retype_constant(rewriter, op, new)
    patch.rewrite_as(rewriter.text())
    if any(_has(op.results, old) and not op.is_constant for op in ops) or _has(arguments, old):
        patch.notes.append(f"{change}.")
    if _has(arguments, old) or any(op.is_structure and op.parent is module.entry for op in ops):
        patch.notes.append(
            f"Inputs and outputs of type {DTYPE_OF_ELEMENT[old]} are now {DTYPE_OF_ELEMENT[new]}."
        )
    return max(len(ops), 1)


def _has(values: list[Value], element: str) -> bool:
    return any(value.element == element for value in values)


def _is_only_cast(constant: Op) -> bool:
    return all(user.name == "tf.Cast" for user in constant.results[0].users)


def _obstacle(op: Op, new: str) -> str:
    if op.name in _FIXED_WIDTH:
        return "it depends on the width of its type"
    values = op.results[0].constant if op.is_constant else None
    if values is not None and _converted(values, new) is None:
        return f"it holds a number that does not fit in {DTYPE_OF_ELEMENT[new]}"
    return ""


def _converted(values: np.ndarray, element: str) -> np.ndarray | None:
    """The values in another type; None if one does not fit. The ends of the range stand for each other."""
    dtype = np.dtype(DTYPE_OF_ELEMENT[element])
    if values.dtype.kind == "u":
        return values.astype(dtype)
    limits = np.finfo if dtype.kind == "f" else np.iinfo
    old, new = limits(values.dtype), limits(dtype)
    clipped = np.where(np.isfinite(values), np.clip(values, new.min, new.max), values)
    fits = (clipped == values) | (values == old.min) | (values == old.max) | np.isnan(values)
    return clipped.astype(dtype) if fits.all() else None


def _retype_constant(rewriter: Rewriter, op: Op, element: str) -> None:
    [result] = op.results
    assert result.tensor is not None
    type, values = result.tensor.with_element(element), result.constant
    if values is None:
        stored = rewriter.before(op).clone(op, {})
        rewriter.modify(op, "tf.Cast", stored, {"Truncate": "false"}, [type])
        return
    # A splat is converted as one number, however large its shape.
    is_splat = values.size > 1 and not any(values.strides)
    converted = _converted(np.asarray(values.flat[0]) if is_splat else values, element)
    rewriter.modify(op, attributes={"value": filled(converted, type)}, types=[type])
