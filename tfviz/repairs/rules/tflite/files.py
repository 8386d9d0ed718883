"""Repairs that edit the `.tflite` file as a whole, before any of its ops is replaced."""

from tfviz.errors import InputError
from tfviz.ir import Module, Op, Value
from tfviz.repairs.analysis.tflite import view_of
from tfviz.repairs.definition import rule
from tfviz.repairs.patch import Patch
from tfviz.repairs.rules.tflite import defects
from tfviz.repairs.rules.tflite.replacing import is_static
from tfviz.repairs.rules.types.widths import narrow_integers, unproven
from tfviz.sources.program import FileEdit
from tfviz.sources.tflite.replacements import replacements_in
from tfviz.targets.tosa import TOSA


def _edited(patch: Patch, edit: FileEdit, first: Op) -> int:
    """Has the file edited. If that fails, `first` is named as the op that stays."""
    assert patch.route is not None
    if replacements_in(patch.module):
        return 0
    try:
        text, count = patch.route.edit(patch.module.text, edit)
    except InputError as obstacle:
        patch.decline(first, str(obstacle).rstrip("."))
        return 0
    patch.rewrite_as(text)
    return count


@rule(owner=TOSA, stage="tflite")
def dense_weights(patch: Patch) -> int:
    """Stores the sparse weights of a `.tflite` file in full."""
    sparse = next((op for op in patch.module.ops if op.name.startswith("tfl.pseudo_sparse")), None)
    return _edited(patch, "dense", sparse) if sparse else 0


@rule(owner=TOSA, stage="tflite")
def int8_weights(patch: Patch) -> int:
    """Stores the `int4` weights of a `.tflite` file as `int8`, if the converter cannot take one of them."""
    assert patch.route is not None
    users = [op for op in patch.module.ops if any(_is_int4(x) for x in op.operands)]
    troubles = patch.route.troubles(patch.module.text) if users else {}
    first = next((op for op in users if op.origin in troubles), None)
    return _edited(patch, "int8", first) if first else 0


def _is_int4(value: Value) -> bool:
    return value.tensor is not None and value.tensor.stored.element == "i4"


@rule(owner=TOSA, stage="tflite")
def known_sizes(patch: Patch) -> int:
    """Works out the shapes in a `.tflite` file from those of its inputs, and what is computed from them."""
    assert patch.route is not None
    entry = patch.module.entry
    if entry is None or not all(map(is_static, entry.arguments)):
        return 0
    first = next((op for op in entry.terminator.block.ops if _is_about_sizes(op)), None)
    if first is None:
        return 0
    # The converter infers shapes by itself, but not past an op that a repair replaces.
    is_wrong = any(defect(op) for defect in defects.miscompiles() for op in patch.module.ops)
    return _edited(patch, "sizes", first) if is_wrong or patch.route.troubles(patch.module.text) else 0


def _is_about_sizes(op: Op) -> bool:
    return not all(map(is_static, op.results)) or op.name in ("tfl.shape", "tfl.rank")


@rule(owner=TOSA, stage="tflite")
def int32_indices(patch: Patch) -> int:
    """Gives `int32` to the `int64` values of a `.tflite` file, where `narrow-indices` would."""
    assert patch.route is not None
    module = patch.module
    users = (op for op in module.ops if not op.is_constant)
    first = next(
        (op for op in users if any(x.element == "i64" and not x.is_constant for x in op.operands)), None
    )
    if first is None or module.entry is None:
        return 0
    if narrow_integers in patch.route.asked:
        patch.notes.append("64-bit integers are computed in 32 bits, so they must fit in those.")
    elif (wide := _unproven_op(module)) is not None:
        patch.decline(wide, "an `int64` value may need more than 32 bits")
        return 0
    if any(x.element == "i64" for x in (*module.entry.arguments, *module.entry.terminator.operands)):
        patch.notes.append("Inputs and outputs of type int64 are now int32.")
    return _edited(patch, "int32", first)


def _unproven_op(module: Module) -> Op | None:
    """Returns the op that gives or first takes an `int64` whose upper bits may matter."""
    view = view_of(module).module
    if (value := unproven(view, view)) is None:
        return None
    origin = next((op.origin for op in (value.producer, *value.users) if op and op.origin), None)
    return next((op for op in module.ops if op.origin == origin), module.entry)
