"""Gives the ops that make up a module's structure their custom forms, which a `Header` can edit."""

from collections.abc import Sequence

from tfviz.ir.editing.building import dictionary_text
from tfviz.ir.model import Op
from tfviz.ir.parsing.parser import parse
from tfviz.ir.parsing.syntax import Splice, blank_nested, identifier, leading_types, spliced, split_list

_IN_HEADER = ("function_type", "sym_name", "sym_visibility", "arg_attrs", "res_attrs")


def with_custom_structure(text: str) -> str:
    """Returns `text` with its modules and functions in custom form. Other ops keep their forms."""
    found = (op for op in parse(text).ops if op.is_generic and op.name in ("builtin.module", "func.func"))
    return spliced(text, [splice for op in found for splice in _splices(op)])


def _splices(op: Op) -> list[Splice]:
    if not op.regions or not (block := op.regions[0].blocks[0]).ops:
        return []
    others = {key: value for key, value in op.attributes.items() if key not in _IN_HEADER}
    symbol = op.attribute("sym_name")
    words = ["func.func" if op.is_function else "module", op.attribute("sym_visibility", "")]
    words.append((f"@{identifier(symbol)}" if symbol else "") + (_signature(op) if op.is_function else ""))
    words.append(f"attributes {dictionary_text(others)}" if others else "")
    return [
        (op.name_start, block.ops[0].start, f"{' '.join(filter(None, words))} {{\n    "),
        (*op.pieces[-1], f" {op.written_location}".rstrip()),
    ]


def _signature(function: Op) -> str:
    type = function.attributes["function_type"]
    results = leading_types(type[blank_nested(type).index("->") + 2 :])
    arguments = _described([f"{x.name}: {x.type}" for x in function.arguments], function, "arg_attrs")
    return f"({arguments})" + (f" -> ({_described(results, function, 'res_attrs')})" if results else "")


def _described(parts: Sequence[str], function: Op, key: str) -> str:
    listed = split_list(function.attributes[key][1:-1]) if key in function.attributes else ["{}"] * len(parts)
    return ", ".join(
        part if own == "{}" else f"{part} {own}" for part, own in zip(parts, listed, strict=True)
    )
