"""Prints TOSA 1.0 in generic form, which all tools read. The custom form changes between releases."""

from tfviz.ir import Op, parse
from tfviz.ir.attributes import member
from tfviz.ir.constants import blobs
from tfviz.ir.dialects import variables
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.parsing.forms import is_plain

_SIGNLESS = {"ui8": "i8", "ui16": "i16"}
ENUMS = {"rounding_mode": "tosa.rounding_mode", "nan_mode": "tosa.nan_mode", "mode": "tosa.resize_mode"}


def in_generic_form(text: str) -> str:
    """Returns `text` with its TOSA ops in generic form. An op in an unknown syntax stays as it is."""
    module = parse(blobs.with_listed_booleans(text))
    rewriter = Rewriter(module)
    custom = [op for op in module.ops if op.dialect == "tosa" and not op.is_generic and op.pieces]
    for op in custom:
        if op.is_structure:
            rewriter.modify(op)
        elif variables.variable_of(op):
            rewriter.modify(op, attributes=variables.generic_attributes(op))
        elif not op.regions and is_plain(op.body):
            attributes = {key: spelled(key, value) for key, value in op.attributes.items()}
            # The custom form of a constant has no name for its value.
            rewriter.modify(op, attributes={key: text for key, text in attributes.items() if key != "value"})
    text = rewriter.text() if custom else text
    while any(op.regions for op in custom) and (innermost := _innermost_custom(text)):
        text = _with_generic_regions(innermost)
    return _signless(text)


def has_newest_syntax(op: Op) -> bool:
    """Whether a TOSA op has its attributes as in `kernel([2, 2])`, which only Arm's programs can read."""
    return not (op.is_generic or op.is_structure or op.regions or is_plain(op.body))


def _signless(text: str) -> str:
    """Makes unsigned types signless, as TOSA has none, if every op on them marks them by an attribute."""
    if not any(element in text for element in _SIGNLESS):
        return text
    module = parse(text)
    for op in (op for op in module.ops if not op.is_structure):
        for values, end in ((op.operands, "input"), (op.results, "output")):
            if any(x.element in _SIGNLESS for x in values) and not op.attribute(f"{end}_unsigned"):
                return text
    rewriter = Rewriter(module)
    rewriter.retype_elements(_SIGNLESS)
    return rewriter.text()


def spelled(key: str, value: str) -> str:
    """Returns an attribute of a custom form as the generic form has it."""
    return member(ENUMS[key], value) if key in ENUMS and value.isidentifier() else value


def _innermost_custom(text: str) -> Op | None:
    ops = [op for op in parse(text).ops if op.dialect == "tosa" and op.regions and not op.is_generic]
    return ops[-1] if ops else None


def _with_generic_regions(op: Op) -> str:
    """Returns the module with `op` in generic form. Each region gets its own copy of outer constants."""
    rewriter = Rewriter(op.module)
    point = rewriter.before(op)
    bodies = [point.region() for _ in op.regions]
    for region, body in zip(op.regions, bodies, strict=True):
        block = region.blocks[0]
        carried = op.operands[len(op.operands) - len(block.arguments) :]
        arguments = [body.argument(value.type) for value in carried]
        body.add("tosa.yield", body.inline_with_constants(block, arguments))
    rewriter.replace(op, point.add(op.name, op.operands, op.result_types, {}, bodies))
    return rewriter.text()
