"""The op that stands for a repaired `tfl` op, and how its TOSA gets into the converter's result.

Its region has the types that the converter will give the values: stored integers, with `uint8` less 128.
"""

from collections.abc import Sequence

from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.attributes import encode
from tfviz.ir.dialects.variables import VARIABLE
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.parsing.syntax import without_locations
from tfviz.ir.types import TensorType
from tfviz.targets.formats.tflite_converter import CUSTOM

REPLACEMENT = "tfviz.replacement"
COPY = "tfviz.copy"
"""The name of a custom op that gives its operand back."""


def converted_type(value: Value) -> TensorType:
    """Returns the type that the converter gives to a tensor of a `tfl` module."""
    assert value.tensor is not None
    stored = value.tensor.stored
    return stored.with_element("i8") if stored.element == "ui8" else stored


def replace_by(rewriter: Rewriter, op: Op, operands: Sequence[Value], lowered: str) -> None:
    """Replaces `op` by the entry function of the TOSA module `lowered`, called on `operands`.

    Results of that function past those of `op` are dropped, with the ops that only they need.
    """
    located = Rewriter(parse(without_locations(parse(lowered).ops[0].source)))
    for inner in located.module.ops:
        if inner.dialect == "tosa":
            located.locate(inner, op.origins)
    function = parse(located.text()).entry
    assert function is not None
    point, results = rewriter.before(op), function.terminator.operands[: len(op.results)]
    body = point.region()
    mapping = {argument: body.argument(argument.type) for argument in function.arguments}
    for inner in _needed(function, results):
        body.clone(inner, mapping)
    body.add("tosa.yield", [mapping[result] for result in results])
    attributes = {"op": encode(op.name), "places": encode([_place_of(value, op) for value in operands])}
    rewriter.replace(op, point.add(REPLACEMENT, operands, op.result_types, attributes, [body]))


def _needed(function: Op, results: Sequence[Value]) -> list[Op]:
    wanted, needed = set(results), []
    for op in reversed(function.terminator.block.ops[:-1]):
        if not op.results or not wanted.isdisjoint(op.results):
            needed.append(op)
            wanted.update(value for inner in op.walk() for value in inner.operands)
    return needed[::-1]


def _place_of(value: Value, op: Op) -> tuple[str, int]:
    """Returns where the file has `value`: an operator that takes it, and the position among its inputs."""
    user = next(user for user in (op, *value.users) if value in user.operands and user.origin)
    return operand_places(user)[[x for x in user.operands if _is_data(x)].index(value)]


def operand_places(op: Op) -> list[tuple[str, int]]:
    """Returns the place in the file of each tensor that a `tfl` op or a replacement takes."""
    if op.name == REPLACEMENT:
        return [(origin, position) for origin, position in op.attribute("places")]
    return [(op.origin, position) for position, value in enumerate(op.operands) if _is_data(value)]


def _is_data(value: Value) -> bool:
    return value.tensor is not None and not value.holds("resource")


def replacements_in(module: Module) -> list[Op]:
    return [op for op in module.ops if op.name == REPLACEMENT]


def custom_name(number: int) -> str:
    return f"tfviz.held.{number}"


def with_held_ops(converted: str, held: Sequence[Op]) -> str:
    """Returns the converter's result with each of the `held` ops in the place of its custom op."""
    rewriter, by_name = Rewriter(parse(converted)), {custom_name(at): op for at, op in enumerate(held)}
    for custom in rewriter.module.ops:
        name = custom.attribute("operator_name") if custom.name == CUSTOM else ""
        if name == COPY:
            rewriter.replace(custom, custom.operands)
        if (op := by_name.get(name)) is None:
            continue
        if op.name != REPLACEMENT:
            rewriter.modify(custom, op.name, attributes=op.attributes)
            continue
        point, mapping = rewriter.before(custom), dict(zip(op.arguments, custom.operands, strict=True))
        for inner in op.terminator.block.ops[:-1]:
            # A variable is declared in the module.
            (rewriter.before(custom.function or custom) if inner.name == VARIABLE else point).clone(
                inner, mapping
            )
        rewriter.replace(custom, [mapping[value] for value in op.terminator.operands])
    return rewriter.text()
