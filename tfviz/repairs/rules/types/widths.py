"""Replaces the element types that TOSA lacks: i64, ui8 and ui16 by i32, and f64 by f32.

The legalizer lets these types through or fails on them, and a TOSA compiler rejects them.
"""

from collections.abc import Callable

import numpy as np

from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.analysis.flow import flow_of
from tfviz.ir.attributes import filled
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.editing.signatures import stated_ranges
from tfviz.ir.types import DTYPE_OF_ELEMENT
from tfviz.repairs.analysis.bounds import UNBOUNDED, Bounds, limits_of
from tfviz.repairs.analysis.elements import has_element
from tfviz.repairs.analysis.moves import moves
from tfviz.repairs.analysis.ranges import Ranges
from tfviz.repairs.definition import Order, rule, tf_ops
from tfviz.repairs.patch import Patch
from tfviz.targets.tosa import TOSA

_Reader = Callable[[Value], np.ndarray | None]

_NARROWER = {"i64": "i32", "f64": "f32"}
# To these, the largest `int64` means "no limit", and so does the largest `int32`.
_BOUNDED = tf_ops("Minimum Maximum ClipByValue StridedSlice")
_FIXED_WIDTH = tf_ops("Where Bitcast LeftShift RightShift PopulationCount")
_WRAPPING = tf_ops(
    """Add AddN AddV2 BatchMatMulV2 BiasAdd Cast Cumprod Cumsum Invert MatMul Mul Neg Pow Prod Square
    SquaredDifference Sub Sum"""
)


@rule(owner=TOSA, order=Order.FINISH, tidy="cse")
def narrow_indices(patch: Patch) -> int:
    """Computes `int64` in 32 bits, where every such value is known to fit or ends only as an index."""
    if not has_element(patch.module, "i64"):
        return 0
    if (value := unproven(patch.module, patch.unrepaired, patch.constant)) is not None:
        what = "its result" if value.producer else "an input"
        for op in [value.producer] if value.producer else value.users[:1]:
            patch.decline(op, f"{what} may need more than 32 bits")
        return 0
    return _retyped(patch, "i64", "i32")


@rule(owner=TOSA, order=Order.FINISH, tidy="cse", is_lossy=True)
def narrow_integers(patch: Patch) -> int:
    """Computes all `int64` in 32 bits."""
    return _retyped(patch, "i64", "i32", "64-bit integers are computed in 32 bits, so they must fit in those")


@rule(owner=TOSA, order=Order.FINISH, tidy="cse", is_lossy=True)
def narrow_floats(patch: Patch) -> int:
    """Computes `float64` in `float32`."""
    return _retyped(patch, "f64", "f32", "float64 is computed in float32, which keeps about 7 digits")


NARROWINGS = {"i64": narrow_integers, "f64": narrow_floats}


def unproven(module: Module, unrepaired: Module, read: _Reader = lambda x: x.constant) -> Value | None:
    """Return the first `int64` value that may not fit in 32 bits, and whose upper bits may matter.

    `unrepaired` is the module before the repairs, which drop the checks that bound its inputs.
    """
    given = zip(module.entry.arguments if module.entry else (), _input_ranges(unrepaired, read), strict=False)
    ranges, flow = Ranges(module, read, dict(given)), flow_of(module)

    def keeps_what_fits(op: Op, position: int) -> bool:
        """Returns whether `op` only moves elements into results that fit, as a slice of ids may."""
        fitting = (x.element == "i64" and ranges.of(x).within(limits_of("i32")) for x in op.results)
        return moves(op, position) and all(fitting)

    def needs_only_low_bits(op: Op, position: int) -> bool:
        return _is_narrowing_cast(op) or keeps_what_fits(op, position)

    arguments = [
        x for function in module.functions.values() if not function.is_private for x in function.arguments
    ]
    for value in (*arguments, *(x for op in module.ops for x in op.results)):
        if (
            value.element != "i64"
            # The quantized bias of a 16-bit `.tflite` model keeps its width.
            or (value.producer and value.producer.name == "tfl.pseudo_qconst")
            or flow.sources(value) != [value]
            or ranges.of(value).within(limits_of("i32"))
        ):
            continue
        # A float saturates on its way to 32 bits, so its low bits are lost too.
        is_from_float = value.producer is not None and any(x.is_float for x in value.producer.operands)
        is_bound = value.is_constant and all(op.name in _BOUNDED for op, _ in flow.uses(value))
        suffices = keeps_what_fits if is_from_float else needs_only_low_bits
        if not is_bound and not ranges.ends_as_index(value, suffices):
            return value
    return None


def _input_ranges(module: Module, read: _Reader) -> list[Bounds]:
    if module.entry is None:
        return []
    stated = {value: Bounds(*ends) for value, ends in stated_ranges(module.entry).items()}
    ranges = Ranges(module, read, stated)
    return [UNBOUNDED if value.is_float else ranges.of(value) for value in module.entry.arguments]


def _is_narrowing_cast(op: Op) -> bool:
    return op.name == "tf.Cast" and op.results[0].element in ("i8", "i16", "i32", "ui8", "ui16")


def is_narrowable(module: Module, old: str) -> bool:
    """Returns whether the lossy repair that narrows the element type `old` would succeed."""
    return not any(
        _obstacle(op, _NARROWER[old]) for op in module.ops if _has([*op.results, *op.operands], old)
    )


@rule(owner=TOSA, order=Order.FINISH, tidy="cse")
def widen_unsigned(patch: Patch) -> int:
    """Holds uint8 and uint16 in int32, with a mask wherever a result would wrap around."""
    element = next((name for name in ("ui8", "ui16") if has_element(patch.module, name)), None)
    if element is None:
        return 0
    for op in patch.module.ops:
        if op.name in _WRAPPING and _has(op.results, element):
            build = patch.before(op)
            [result] = build.like(op.operands, op.result_types)
            patch.rewriter.replace(op, [build.apply("BitwiseAnd", result, build.limits(result)[1])])
    return _retyped(patch, element, "i32", f"{DTYPE_OF_ELEMENT[element]} is held in int32")


def _retyped(patch: Patch, old: str, new: str, change: str = "") -> int:
    module = parse(patch.text())
    if not has_element(module, old):
        return 0
    ops = [op for op in module.ops if _has(op.results, old) or _has(op.operands, old)]
    # A weight stays as it is stored. The legalizer folds the cast that follows it.
    stored = [op for op in ops if op.is_constant and op.results[0].constant is None]
    kept_wide = {user for op in stored if _is_only_cast(op) for user in (op, *op.results[0].users)}
    ops = [op for op in ops if op not in kept_wide or (not op.is_constant and _has(op.results, old))]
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
    if change and (any(_has(op.results, old) and not op.is_constant for op in ops) or _has(arguments, old)):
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
    """Returns `values` as `element`, or None if one does not fit. The old limits become the new limits."""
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
