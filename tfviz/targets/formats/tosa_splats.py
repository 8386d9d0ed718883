"""Shrinks the splat constants of a TOSA module, since a flatbuffer stores every element of a constant."""

from tfviz.ir import Op, Value, parse
from tfviz.ir.constants import blobs
from tfviz.ir.constants.literals import ValueLiteral
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.targets.formats.tosa_spelling import BROADCASTING

_MOST_ELEMENTS_KEPT = 1024


def with_small_splats(text: str) -> str:
    """Returns `text` with one element in the place of each large splat that its user can broadcast."""
    module = parse(text)
    rewriter = Rewriter(module)
    shrunk = {op: positions for op in module.ops if (positions := _shrinkable(op))}
    small: dict[Value, Value] = {}
    for op, positions in shrunk.items():
        for x in (op.operands[at] for at in positions):
            if x not in small:
                assert x.producer is not None and x.tensor is not None
                type = x.tensor.with_shape((1,) * len(x.sizes))
                attributes = {"values": blobs.retyped(x.producer.literal, type)}
                [small[x]] = rewriter.before(x.producer).add("tosa.const", [], [type], attributes)
        rewriter.modify(op, operands=[small[x] if at in positions else x for at, x in enumerate(op.operands)])
    for x in small:
        uses = ((op, at) for op in x.users for at, operand in enumerate(op.operands) if operand is x)
        if x.producer and all(at in shrunk.get(op, ()) for op, at in uses):
            rewriter.erase(x.producer)
    return rewriter.text()


def _shrinkable(op: Op) -> list[int]:
    """Returns the positions of the large splats that `op` can broadcast."""
    if op.name not in BROADCASTING or not op.is_generic:
        return []
    splats = [at for at, x in enumerate(op.operands) if _is_large_splat(x)]
    whole = [at for at, x in enumerate(op.operands) if x.sizes and x.sizes == op.results[0].sizes]
    if not whole:
        return []
    # One operand must keep the result's shape.
    kept = next((at for at in whole if at not in splats), whole[0])
    return [at for at in splats if at != kept]


def _is_large_splat(x: Value) -> bool:
    if not (x.producer and x.producer.name == "tosa.const" and x.tensor) or blobs.is_blob(x.producer):
        return False
    literal = ValueLiteral("elements", 0, x.producer.literal)
    return literal.is_splat and x.tensor.element_count > _MOST_ELEMENTS_KEPT
