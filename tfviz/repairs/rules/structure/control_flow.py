"""Repairs of branches and loops.

If = tosa.cond_if, While = tosa.while_loop, and Case = a chain of Ifs.

The legalizer knows no control flow, but it lowers whatever lies inside a region. So branches and loop bodies
become regions before it runs, and the ops around them become TOSA's afterwards.
"""

import re

from tfviz.ir import Block, Op, Value
from tfviz.ir.editing.building import InsertPoint
from tfviz.ir.model import outside_values
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import Order, rule
from tfviz.repairs.patch import Patch
from tfviz.repairs.rules.structure import regions
from tfviz.targets.lacking import lacks
from tfviz.targets.legalizers import TOSA_LEGALIZER

_FUNCTIONAL = ("tf.If", "tf.While", "tf.Case")
_BRANCH = "tf.IfRegion"
_TOSA_NAMES = {_BRANCH: "tosa.cond_if", "tf.WhileRegion": "tosa.while_loop"}
_TO_REGIONS = "tf-functional-control-flow-to-regions, inline, tf-shape-inference, canonicalize, symbol-dce"
# On the side that is not taken, these may never end, divide by zero or read out of bounds.
_UNSAFE = re.compile(r"tf\.(?:While.*|(?:Floor|Truncate)?(?:Div|Mod)|Gather.*)")


@rule(tidy=_TO_REGIONS)
def control_flow_regions(patch: Patch) -> int:
    """Moves the functions of `cond`, `while_loop` and `switch_case` into their op, where they get lowered."""
    if patch.target.legalizer.lowers_control_flow and not any(lacks(patch.target, op) for op in _TOSA_NAMES):
        return 0
    return sum(op.name in _FUNCTIONAL and not op.is_wrapped for op in patch.module.ops)


@rule()
def switch_case(patch: Patch) -> int:
    """Turns a choice among many branches into a chain of two-way ones."""
    if patch.target.legalizer.lowers_control_flow and not lacks(patch.target, _BRANCH):
        return 0
    cases = regions.innermost([op for op in patch.module.ops if op.name == "tf.CaseRegion"])
    for op in cases:
        build = patch.before(op)
        patch.rewriter.replace(op, _chain(build, op, build.point, 0))
    return len(cases)


def _chain(build: Builder, case: Op, point: InsertPoint, number: int) -> list[Value]:
    """Builds a chain of Ifs for the branches from `number` on. An index out of range takes the last."""
    block = case.regions[number].blocks[0]
    if number == len(case.regions) - 1:
        return [
            point.cast(value, type)
            for value, type in zip(point.inline(block, []), case.result_types, strict=True)
        ]
    is_chosen = build.apply("Equal", case.operands[0], number)
    then, otherwise = point.region(), point.region()
    then.add("tf.Yield", then.inline(block, []))
    otherwise.add("tf.Yield", _chain(build, case, otherwise, number + 1))
    return point.add(
        "tf.IfRegion", [is_chosen], case.result_types, {"is_stateless": "false"}, [then, otherwise]
    )


@rule(owner=TOSA_LEGALIZER, tidy="canonicalize")
def inner_branches(patch: Patch) -> int:
    """Computes both sides of a branch in a branch, which MLIR's lowering of TOSA refuses, and selects one."""
    return _select(patch, [op for op in patch.module.ops if op.name == _BRANCH and regions.is_nested(op)])


@rule(tidy="canonicalize", order=Order.FLATTENING, is_for_backends=True)
def select_branches(patch: Patch) -> int:
    """Computes both sides of a branch, and selects one."""
    found = [op for op in patch.module.ops if op.name == _BRANCH and lacks(patch.target, _BRANCH)]
    for op in found:
        if not _is_harmless(op):
            patch.decline(op, "the side that is not taken might never end, divide by 0 or read out of bounds")
    return _select(patch, found)


def _select(patch: Patch, found: list[Op]) -> int:
    branches = regions.innermost([op for op in found if regions.has_static_results(op) and _is_harmless(op)])
    for op in branches:
        point = patch.rewriter.before(op)
        sides = zip(*(point.inline(region.blocks[0], []) for region in op.regions), strict=True)
        patch.rewriter.replace(
            op, [point.add("tf.SelectV2", [op.operands[0], *pair], [pair[0].type])[0] for pair in sides]
        )
    return len(branches)


@rule(owner=TOSA_LEGALIZER, stage="late")
def tosa_control_flow(patch: Patch) -> int:
    """Makes `tosa.cond_if` and `tosa.while_loop` of the ops around lowered branches and loop bodies."""
    converted = []
    for op in regions.innermost([op for op in patch.module.ops if op.name in _TOSA_NAMES]):
        captured = _captured(op)
        passed = [value for value in captured if not value.is_constant]
        handed_on = [value for region in op.regions for value in region.blocks[0].ops[-1].operands]
        if not op.results and all(nested is op or nested.is_structure for nested in op.walk()):
            # Its results were all folded away, and the reference model cannot run an empty region.
            patch.rewriter.erase(op)
            converted.append(op)
        elif all(
            regions.is_static_tensor(value) for value in (*op.operands, *op.results, *passed, *handed_on)
        ):
            _convert(patch, op, passed)
            converted.append(op)
        else:
            patch.decline(op, "TOSA's control flow carries only numeric tensors of static shapes")
    inside = {inner for op in converted for region in op.regions for inner in _ops(region.blocks[0])}
    for value in {value for op in converted for value in _captured(op) if value.is_constant}:
        if value.producer and inside.issuperset(value.users):
            patch.rewriter.erase(value.producer)
    return len(converted)


def _is_harmless(branch: Op) -> bool:
    return all(not _UNSAFE.fullmatch(op.name) and (op.results or op.is_structure) for op in branch.walk())


def _ops(block: Block) -> list[Op]:
    return [inner for op in block.ops for inner in op.walk()]


def _captured(op: Op) -> list[Value]:
    """Returns the values that the regions of `op` use from outside, which TOSA does not allow."""
    ops = [inner for region in op.regions for inner in region.blocks[0].ops]
    return [value for value in outside_values(ops) if value.block.owner is not op]


def _convert(patch: Patch, op: Op, passed: list[Value]) -> None:
    """Replaces `op` by TOSA's. Each region gets `passed` as arguments, and its own copy of each constant."""
    is_loop, point = op.name == "tf.WhileRegion", patch.rewriter.before(op)
    bodies = [point.region(), point.region()]
    for region, body in zip(op.regions, bodies, strict=True):
        [block] = region.blocks
        own = [body.argument(value.type) for value in block.arguments]
        mapping = {value: body.argument(value.type) for value in passed}
        carried = list(mapping.values())
        for value in outside_values(block.ops):
            if value.producer and value.is_constant:
                body.clone(value.producer, mapping)
        yielded = body.inline(block, own, mapping)
        if is_loop:
            yielded = yielded[:1] if body is bodies[0] else [*yielded, *carried]
        body.add("tosa.yield", yielded)
    types = [value.type for value in (*op.results, *(passed if is_loop else ()))]
    results = point.add(_TOSA_NAMES[op.name], [*op.operands, *passed], types, {}, bodies)
    patch.rewriter.replace(op, results[: len(op.results)])
