"""Rewrites what an exporter adds to plain StableHLO, and what is newer than the wheel's StableHLO."""

import re

from tfviz.ir import Op, parse
from tfviz.ir.attributes import encode, filled
from tfviz.ir.custom_forms import with_custom_structure
from tfviz.ir.headers import attributes_in
from tfviz.ir.rewriter import Rewriter
from tfviz.ir.stablehlo import call_target, without_attributes
from tfviz.wording import listed, tally

# With these, a program sees one device's part of a tensor, so its shardings are more than hints.
_MANUAL = re.compile(r"sdy\.manual_computation|SPMDFullToShardShape|xla\.sdy\.GlobalToLocalShape")
_SHARDING_OPS = ("sdy.sharding_constraint", "sdy.reshard", "sdy.propagation_barrier", "sdy.sharding_group")
_SHARDING_CALLS = ("Sharding", "xla.sdy.FuncResultSharding", "LayoutConstraint", "annotate_device_placement")
_SHARDING_KEYS = ("sdy.sharding", "sdy.sharding_rule", "mhlo.sharding")
_PLATFORM_INDEX = '"_platform_index"'


def plain(text: str, platform: int) -> tuple[str, tuple[str, ...]]:
    """Returns `text` without composites and sharding annotations, and notes on that.

    `platform` is the index of the platform to take, if the module was exported for several.
    """
    module = parse(with_custom_structure(text))
    rewriter, is_manual = Rewriter(module), _MANUAL.search(module.text) is not None
    composites: list[str] = []
    shardings = 0
    for op in module.ops:
        if op.name == "stablehlo.composite":
            composites.append(op.attribute("name") or op.body.split('"')[1])
            rewriter.modify(op, "func.call", attributes={"callee": op.attributes["decomposition"]})
        elif op.name == "stablehlo.fma":
            point, (x, y, z) = rewriter.before(op), op.operands
            product = point.add("stablehlo.multiply", [x, y], [x.type])
            rewriter.replace(op, point.add("stablehlo.add", [*product, z], [x.type]))
        elif op.name == "chlo.square":
            rewriter.modify(op, "stablehlo.multiply", op.operands * 2, {})
        elif not is_manual and _is_sharding(op):
            rewriter.replace(op, op.operands[: len(op.results)])
            shardings += 1
    notes = [f"Composites were decomposed: {tally(composites)}."] if composites else []
    notes += _with_platform(rewriter, platform)
    text, accuracies = without_attributes(rewriter.text(), ("result_accuracy",))
    if not is_manual:
        text, count = without_attributes(text, _SHARDING_KEYS)
        shardings += count
    if shardings:
        notes.append(f"Sharding annotations change no value here, so they were dropped: {shardings}.")
    if accuracies:
        notes.append(f"Requests for a `result_accuracy` were dropped: {accuracies}.")
    return text, tuple(notes)


def as_custom_calls(text: str, name: str) -> tuple[str, str] | None:
    """Returns `text` with a custom call for each op `name`, and a note, if their types are known."""
    module = parse(text)
    ops, rewriter = [op for op in module.ops if op.name == name], Rewriter(module)
    if not ops or not all(x.type for op in ops for x in (*op.operands, *op.results)):
        return None
    for op in ops:
        attributes = {"call_target_name": encode(name)}
        call = rewriter.before(op).add("stablehlo.custom_call", op.operands, op.result_types, attributes)
        rewriter.replace(op, call)
    note = f"TensorFlow does not know {listed([name])}, so it is shown as a custom call, without attributes."
    return rewriter.text(), note


def _is_sharding(op: Op) -> bool:
    return op.name in ("sdy.mesh", *_SHARDING_OPS) or call_target(op) in _SHARDING_CALLS


def _with_platform(rewriter: Rewriter, platform: int) -> list[str]:
    """Makes a constant of the first argument of a module that JAX exported for several platforms."""
    entry = rewriter.module.entry
    if entry is None or not entry.arguments:
        return []
    arguments, index = rewriter.header(entry).arguments, entry.arguments[0]
    if attributes_in(arguments[index]).get("jax.global_constant") != _PLATFORM_INDEX or not index.tensor:
        return []
    del arguments[index]
    point = rewriter.before(index.block.ops[0])
    rewriter.replace_uses(
        index, point.constant(filled(platform, index.tensor), index.type, "stablehlo.constant")
    )
    return [f"The module was exported for several platforms. Chose the one at index {platform} of its list."]
