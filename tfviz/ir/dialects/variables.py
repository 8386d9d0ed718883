"""TOSA's variables, which keep a value from one call of a module to the next."""

from tfviz.ir.attributes import encode, filled, shape_constant
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.model import Module, Op, Value
from tfviz.ir.types import TensorType, tensor_type

VARIABLE, READ, WRITE = "tosa.variable", "tosa.variable_read", "tosa.variable_write"


def declaration(name: str, type: TensorType, initial: str) -> dict[str, str]:
    """Returns the attributes of a `tosa.variable`. `initial` is its first value as text, or ""."""
    declared = {"sym_name": encode(name), "type": type.element, "var_shape": shape_constant(type.sizes)[0]}
    return declared | ({"initial_value": initial} if initial else {})


def variable_of(op: Op) -> str:
    """Returns the name of the variable that `op` declares, reads or writes, in either form, or ""."""
    if op.name not in (VARIABLE, READ, WRITE):
        return ""
    return str(op.attribute("sym_name" if op.name == VARIABLE else "name") or next(iter(op.callees), ""))


def generic_attributes(op: Op) -> dict[str, str]:
    """Returns the attributes that the generic form gives to one of the three ops."""
    if op.is_generic:
        return op.attributes
    if op.name == VARIABLE and (type := tensor_type(op.body.rpartition(" : ")[2])):
        return declaration(variable_of(op), type, op.body.partition(" = ")[2])
    return {"name": encode(variable_of(op))}


def declarations(module: Module) -> dict[str, Op]:
    return {variable_of(op): op for op in module.ops if op.name == VARIABLE}


def with_state_as_values(module: Module) -> tuple[str, list[str]] | None:
    """Returns the module with a last argument and a last result in the place of each variable.

    Also returns each one's first value, as text. Returns None if a branch or a loop uses a variable.
    """
    entry, rewriter = module.entry, Rewriter(module)
    uses = [op for op in module.ops if op.name in (READ, WRITE)]
    if entry is None or any(op.parent is not entry for op in uses):
        return None
    declared, current, initial = declarations(module), dict[str, Value](), []
    for op in uses:
        name, [value] = variable_of(op), op.results or op.operands
        if name not in current and value.tensor:
            current[name] = rewriter.add_argument(entry, value.type)
            initial.append(generic_attributes(declared[name]).get("initial_value") or filled(0, value.tensor))
        if op.name == READ:
            rewriter.replace(op, [current[name]])
        else:
            current[name] = value
            rewriter.erase(op)
    for op in declared.values():
        rewriter.erase(op)
    rewriter.add_results(entry, list(current.values()))
    return rewriter.text(), initial
