"""Copies ops into a module of their own, for a probe, a reproducer or a numerical test."""

from collections.abc import Iterable, Sequence

from tfviz.ir.dialects.variables import declarations, variable_of
from tfviz.ir.editing.building import VERSIONS, ModuleBuilder
from tfviz.ir.model import Module, Op, Value, outside_values
from tfviz.ir.parsing.parser import parse
from tfviz.ir.parsing.syntax import VALUE_USE, identifier


def isolate(ops: Sequence[Op], returns: bool = True) -> str:
    """Returns a module whose `@main` holds `ops`, which come from one block or from islands of one graph.

    Constant operands are copied, and other operands become arguments, in the order of `outside_values`. If
    `returns` is true, `@main` returns each result that is unused or is used outside `ops`.
    """
    module = ops[0].module
    builder = ModuleBuilder(module.ops[0].attributes.get("tf.versions", VERSIONS))
    mapping: dict[Value, Value] = {}
    for value in outside_values(list(ops)):
        if value.producer and value.is_constant:
            builder.clone(value.producer, mapping)
        else:
            mapping[value] = builder.argument(value.type)
    for op in sorted(ops, key=lambda op: op.index):
        builder.clone(op, mapping)
    inside = {nested for op in ops for nested in op.walk()}
    for function in called(module, inside):
        builder.add_function(function)
    for name in dict.fromkeys(filter(None, map(variable_of, inside))):
        if declared := declarations(module).get(name):
            builder.declare(declared)
    returned = [mapping[value] for value in results_of_isolated(ops)]
    return module.aliases.expand(builder.text(returned if returns else []))


def results_of_isolated(ops: Sequence[Op]) -> list[Value]:
    """Returns the results of `ops` that `isolate` returns."""
    inside = {nested for op in ops for nested in op.walk()}
    return [x for op in ops for x in op.results if not (x.users and inside.issuperset(x.users))]


def function_alone(function: Op) -> Op:
    """Returns a copy of `function` in a module of its own, which only declares its callees."""
    lines = [function.source]
    for symbol in dict.fromkeys(symbol for op in function.walk() for symbol in op.callees):
        if (callee := function.module.functions.get(symbol)) and callee is not function and callee.regions:
            takes, gives = (
                ", ".join(x.type for x in own) for own in (callee.arguments, callee.terminator.operands)
            )
            lines.append(f"func.func private @{identifier(symbol)}({takes}) -> ({gives})")
    return parse("\n".join(["module {", *lines, "}", ""])).functions[function.symbol]


def alone(line: str) -> Module:
    """Parses one op out of its context. Its operands are counted, but have no types."""
    used = dict.fromkeys(filter(None, VALUE_USE.findall(line.partition(" = ")[2])))
    return parse(f"func.func @main({', '.join(f'{name}: none' for name in used)}) {{\n{line}\n}}")


def is_separable(op: Op) -> bool:
    """Whether `isolate` can lift the op out."""
    values = (*op.operands, *op.results)
    return not op.is_structure and op.dialect != "tf_executor" and all(value.type for value in values)


def called(module: Module, ops: Iterable[Op]) -> list[Op]:
    found: set[Op] = set()
    pending = list(ops)
    while pending:
        for symbol in pending.pop().callees:
            function = module.functions.get(symbol)
            if function is not None and function not in found and symbol != "main":
                found.add(function)
                pending += function.walk()
    return sorted(found, key=lambda function: function.index)
