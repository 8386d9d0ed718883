"""Repairs of what Arm's converter gives, which is TOSA 1.0."""

import numpy as np

from tfviz.ir import Block, Op, Value, parse, variables
from tfviz.ir.attributes import filled, integers, scalar
from tfviz.ir.building import InsertPoint
from tfviz.ir.flow import bodies_of
from tfviz.ir.model import outside_values
from tfviz.ir.types import TensorType
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import Defect, Order, rule
from tfviz.repairs.patch import Patch
from tfviz.repairs.rules.tflite import defects
from tfviz.repairs.rules.tflite.fixed_point import FixedPoint
from tfviz.targets.formats.tosa_generic import in_generic_form, spelled
from tfviz.targets.formats.tosa_spelling import respell
from tfviz.targets.tosa import TOSA

_CONVOLUTIONS = ("tosa.conv2d", "tosa.depthwise_conv2d", "tosa.transpose_conv2d")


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
def inlined_branches(patch: Patch) -> int:
    """Makes a `tosa.cond_if` of a branch that Arm's converter leaves, with its two functions inside."""
    module = patch.module
    branches = [op for op in module.ops if op.name == "tf.If" and bodies_of(op)]
    for op in branches:
        if any(inner.name == op.name for body in bodies_of(op) for inner in body.blocks[0].ops):
            # The branches inside go first.
            continue
        point = patch.rewriter.before(op)
        bodies = [_copied(point, body.blocks[0], op.operands[1:], []) for body in bodies_of(op)]
        patch.rewriter.replace(op, point.add("tosa.cond_if", op.operands, op.result_types, {}, bodies))
    called = {symbol for op in module.ops for symbol in op.callees}
    unused = [function for symbol, function in module.functions.items() if symbol not in called]
    unused = [function for function in unused if function.is_private and not branches]
    for function in unused:
        patch.rewriter.erase(function)
    return len(branches) or len(unused)


@rule(owner=TOSA, stage="converted", order=Order.FLATTENING)
def isolated_loops(patch: Patch) -> int:
    """Passes a loop the values that it takes from outside, as TOSA asks."""
    loops = [op for op in patch.module.ops if op.name == "tosa.while_loop" and _captured(op)]
    innermost = [op for op in loops if not any(inner in loops for inner in op.walk() if inner is not op)]
    for op in innermost:
        point, captured = patch.rewriter.before(op), _captured(op)
        bodies = [
            _copied(point, region.blocks[0], op.operands, captured, carries=region is op.regions[1])
            for region in op.regions
        ]
        operands = [*op.operands, *captured]
        results = point.add(op.name, operands, [x.type for x in operands], {}, bodies)
        patch.rewriter.replace(op, results[: len(op.results)])
    return len(innermost)


def _captured(loop: Op) -> list[Value]:
    """Returns the values that the loop's regions take from outside, but for constants."""
    blocks = [region.blocks[0] for region in loop.regions]
    used = outside_values([op for block in blocks for op in block.ops])
    return [x for x in used if not x.is_constant and x.block not in blocks]


def _copied(
    point: InsertPoint, block: Block, given: list[Value], captured: list[Value], carries: bool = False
) -> InsertPoint:
    """Returns a region with the ops of `block`, which takes `given` and `captured` and uses nothing else."""
    body = point.region()
    arguments = [body.argument(x.type) for x in given]
    mapping = {x: body.argument(x.type) for x in captured}
    for value in outside_values(block.ops):
        if value.producer and value.is_constant:
            body.clone(value.producer, mapping)
    results = body.inline(block, arguments, mapping)
    body.add("tosa.yield", [*results, *(mapping[x] for x in captured if carries)])
    return body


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
                variables.VARIABLE, [], [], variables.declaration(f"{name}_{at}", own, first)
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


def _read_bytes(op: Op, tosa: FixedPoint) -> list[Value]:
    """Joins the bytes. The highest has the sign, and each other is stored less 128."""
    type, name = tosa.build.type(op.results[0]), variables.variable_of(op)
    *lower, whole = (
        tosa.build.op(variables.READ, [], type.with_element("i8"), name=f"{name}_{at}")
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
        tosa.build.ops(variables.WRITE, [byte], [], name=f"{variables.variable_of(op)}_{at}")
    return []


def _made_of(patch: Patch, defect: Defect, names: tuple[str, ...]) -> list[Op]:
    """Returns the ops with these names that the converter made of the ops that have `defect`."""
    assert patch.route is not None
    origins = {op.origin for op in parse(patch.route.source).ops if defect(op)}
    return [op for op in patch.module.ops if op.name in names and not origins.isdisjoint(op.origins)]


def _attributes(op: Op) -> dict[str, str]:
    return {key: spelled(key, text) for key, text in op.attributes.items()}


@rule(owner=TOSA, stage="converted", mends=[defects.kernel_with_a_zero_point], is_on_module=True)
def symmetric_kernels(patch: Patch) -> int:
    """Ignores the zero point of an `int8` kernel, as TFLite does."""
    convolutions = _made_of(patch, defects.kernel_with_a_zero_point, _CONVOLUTIONS)
    ops = [op for op in convolutions if (zero := op.operands[4].constant) is not None and zero.any()]
    for op in ops:
        type = TensorType((1,), op.operands[4].element)
        [zero_point] = patch.rewriter.before(op).add("tosa.const", [], [type], {"values": filled(0, type)})
        patch.rewriter.modify(op, operands=[*op.operands[:4], zero_point], attributes=_attributes(op))
    return len(ops)


@rule(owner=TOSA, stage="converted", mends=[defects.spare_rows], is_on_module=True)
def spare_rows_last(patch: Patch) -> int:
    """Puts the rows and columns that a transposed convolution does not reach at the end of its result."""
    ops = [
        op for op in _made_of(patch, defects.spare_rows, _CONVOLUTIONS) if any(op.attribute("out_pad")[::2])
    ]
    for op in ops:
        top, bottom, left, right = op.attribute("out_pad")
        moved = {"out_pad": integers([0, top + bottom, 0, left + right])}
        patch.rewriter.modify(op, attributes=_attributes(op) | moved)
    return len(ops)


@rule("tosa.reduce_max", "tosa.reduce_min", owner=TOSA, stage="converted", is_for_backends=True)
def narrow_extremes(op: Op, build: Builder) -> Value | None:
    """Finds a maximum before the values are rescaled to 32 bits, in which an Ethos-U55 finds none."""
    rescale, backend = op.operands[0].producer, build.target.backend
    if not (backend and backend.accelerator and rescale and rescale.name == "tosa.rescale"):
        return None
    narrow, *parameters = rescale.operands
    if (
        narrow.element not in ("i8", "i16")
        or op.results[0].element != "i32"
        or rescale.attribute("per_channel")
    ):
        return None
    # Rescaling keeps the order of the values.
    type = build.type(op.results[0]).with_element(narrow.element)
    extreme = build.op(op.name, [narrow], type, axis=scalar(op.attribute("axis"), "i32"))
    return build.point.add(rescale.name, [extreme, *parameters], op.result_types, _attributes(rescale))[0]
