"""Rewrites what an exporter adds to plain StableHLO, and what is newer or older than the wheel's."""

import re

from tfviz.ir import Op, parse
from tfviz.ir.attributes import encode, filled, parameters, structured
from tfviz.ir.dialects.stablehlo import call_target, dimension_pairs, with_arrays, without_attributes
from tfviz.ir.editing.custom_forms import with_custom_structure
from tfviz.ir.editing.headers import attributes_in
from tfviz.ir.editing.rewriter import Rewriter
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
    module = parse(with_custom_structure(with_arrays(text)))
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
        elif op.name == "stablehlo.dot_general" and "algorithm" in op.attributes:
            _without_algorithm(rewriter, op)
        elif op.name == "chlo.square":
            rewriter.modify(op, "stablehlo.multiply", op.operands * 2, {})
        elif not is_manual and _is_sharding(op):
            rewriter.replace(op, op.operands[: len(op.results)])
            shardings += 1
    notes = [f"Composites were decomposed: {tally(composites)}."] if composites else []
    notes += _with_platform(rewriter, platform)
    _without_tuple(rewriter)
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


def _without_algorithm(rewriter: Rewriter, op: Op) -> None:
    """Rounds the operands of a product as its algorithm says, and drops that, as the wheel's XLA has none."""
    algorithm, point, operands = parameters(op.attributes["algorithm"]), rewriter.before(op), []
    for side, x in zip(("lhs", "rhs"), op.operands, strict=True):
        element = algorithm[f"{side}_precision_type"]
        # Several products of parts approach the whole precision again.
        if element not in (x.element, "tf32") and algorithm["num_primitive_operations"] == "1" and x.tensor:
            rounded = point.add("stablehlo.convert", [x], [x.tensor.with_element(element)])
            [x] = point.add("stablehlo.convert", rounded, [x.type])
        operands.append(x)
    axes = {
        f"{side}_{kind}_dimensions": listed
        for kind in ("batching", "contracting")
        for side, listed in zip(("lhs", "rhs"), dimension_pairs(op, f"{kind}_dims"), strict=True)
    }
    numbers = op.attributes.get("dot_dimension_numbers") or structured("stablehlo.dot", **axes)
    rewriter.modify(op, operands=operands, attributes={"dot_dimension_numbers": numbers})


def _without_tuple(rewriter: Rewriter) -> None:
    """Returns the parts of the tuple that the entry function returns, as those of PyTorch/XLA do."""
    entry = rewriter.module.entry
    returned = entry.terminator.operands if entry else []
    if entry and len(returned) == 1 and (op := returned[0].producer) and op.name == "stablehlo.tuple":
        rewriter.header(entry).results = [x.type for x in op.operands]
        rewriter.modify(entry.terminator, operands=op.operands)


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
