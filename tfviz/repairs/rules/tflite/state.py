"""Repairs of the variables in what Arm's converter gives."""

import numpy as np

from tfviz.ir import Op, Value, parse
from tfviz.ir.attributes import filled
from tfviz.ir.dialects import variables
from tfviz.repairs.builder import Decline
from tfviz.repairs.definition import Order, rule
from tfviz.repairs.patch import Patch
from tfviz.repairs.rules.tflite.fixed_point import FixedPoint
from tfviz.targets.formats.tosa_generic import in_generic_form
from tfviz.targets.formats.tosa_spelling import respell
from tfviz.targets.tosa import TOSA


@rule(owner=TOSA, stage="converted")
def idle_casts(patch: Patch) -> int:
    """Drops the casts from a type to itself that Arm's converter leaves around variables."""
    casts = (
        op for op in patch.module.ops if op.name in ("builtin.unrealized_conversion_cast", "tensor.cast")
    )
    idle = [op for op in casts if [x.type for x in op.operands] == list(op.result_types)]
    for op in idle:
        patch.rewriter.replace(op, op.operands)
    return len(idle)


@rule(owner=TOSA, stage="converted")
def unused_variables(patch: Patch) -> int:
    """Drops the variables that nothing reads or writes, as after a cut."""
    used = {variables.variable_of(op) for op in patch.module.ops if op.name != variables.VARIABLE}
    unused = [op for name, op in variables.declarations(patch.module).items() if name not in used]
    for op in unused:
        patch.rewriter.erase(op)
    return len(unused)


@rule(owner=TOSA, stage="converted", order=Order.FINISH)
def variables_in_bytes(patch: Patch) -> int:
    """Keeps a variable of 16 or 32 bits as its bytes, since TOSA's only integer variables have 8."""
    if not any(_bytes_of(op) for op in patch.module.ops):
        return 0
    generic = patch.on(parse(in_generic_form(patch.module.text)))
    declared, rewriter = variables.declarations(generic.module), generic.rewriter
    wide = [op for op in generic.module.ops if _bytes_of(op)]
    for name, op in {variables.variable_of(op): op for op in wide}.items():
        type = [*op.results, *op.operands][0].tensor
        assert type is not None
        initial = declared[name].attribute("initial_value", np.zeros((), int))
        if isinstance(initial, str):
            raise Decline(f"the first value of the variable {name} is too large to take apart")
        for at in range(count := _bytes_of(op)):
            part, own = (initial.astype(int) >> 8 * at), type.with_element("i8")
            first = filled(part if at == count - 1 else part % 256 - 128, own)
            rewriter.before(declared[name]).add(
                variables.VARIABLE, [], [], variables.declaration(_byte_name(name, at), own, first)
            )
        rewriter.erase(declared[name])
    for op in wide:
        rewriter.replace(
            op, (_read_bytes if op.results else _write_bytes)(op, FixedPoint(generic.before(op)))
        )
    patch.rewrite_as(respell(rewriter.text()))
    return len(wide)


def _bytes_of(op: Op) -> int:
    """Returns how many bytes each element has, if `op` reads or writes a wide integer variable, or else 0."""
    is_access = op.name in (variables.READ, variables.WRITE)
    return {"i16": 2, "i32": 4}.get([*op.results, *op.operands][0].element, 0) if is_access else 0


def _byte_name(variable: str, position: int) -> str:
    return f"{variable}.byte{position}"


def _read_bytes(op: Op, tosa: FixedPoint) -> list[Value]:
    """Joins the bytes. The highest has the sign, and each other is stored less 128."""
    type, name = tosa.build.type(op.results[0]), variables.variable_of(op)
    *lower, whole = (
        tosa.build.op(variables.READ, [], type.with_element("i8"), name=_byte_name(name, at))
        for at in range(_bytes_of(op))
    )
    whole = tosa.cast(whole, "i32")
    for byte in reversed(lower):
        whole = tosa.apply("add", tosa.apply("mul", whole, 256), tosa.rescale(byte, 1, "i32", -128))
    return [tosa.cast(whole, type.element)]


def _write_bytes(op: Op, tosa: FixedPoint) -> list[Value]:
    rest, parts = tosa.cast(op.operands[0], "i32"), []
    for _ in range(_bytes_of(op) - 1):
        higher = tosa.halved(rest, 8, rounds=False)
        parts.append(
            tosa.rescale(tosa.apply("sub", rest, tosa.apply("mul", higher, 256)), 1, "i8", added=-128)
        )
        rest = higher
    for at, byte in enumerate([*parts, tosa.rescale(rest, 1, "i8")]):
        tosa.build.ops(variables.WRITE, [byte], [], name=_byte_name(variables.variable_of(op), at))
    return []
