"""Fixes the symbolic sizes of a StableHLO module. Runs in the worker.

The wheel refines shapes only inside `tf.XlaCallModule`. So the module is wrapped in one, and unpacked again.
"""

import re
from collections.abc import Sequence

from tfviz.engine import pass_runner
from tfviz.errors import InputError
from tfviz.ir import Op, parse
from tfviz.ir.attributes import encode, unknown_shape
from tfviz.ir.constants import blobs
from tfviz.ir.dialects.stablehlo import CHLO_EXPANSION, WRAPPER
from tfviz.ir.editing.building import ModuleBuilder
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.editing.signatures import for_other_tools, with_entry, with_open_sizes_declared
from tfviz.ir.parsing.syntax import quote_bytes
from tfviz.ir.types import TensorType
from tfviz.sources.preparing.standins import MOST_FLOATS_KEPT
from tfviz.sources.stablehlo.preparing import after, required
from tfviz.targets.runners.model import as_last_arguments

_UNPACKING = (
    "tf-shape-inference,xla-legalize-tf{device-type=XLA_CPU_JIT use-tf2xla-fallback=true},"
    "inline,symbol-dce,canonicalize,hlo-legalize-to-stablehlo"
)
_SPECIFICATION = re.compile(r"polymorphic shapes specifications: (.*?\))\. ")
_REASON = re.compile(r"Input shapes do not match.*?\. (.*?)\. Using|error: (.*)")


def sized(name: str, text: str, types: Sequence[TensorType]) -> str:
    """Returns the entry function of the inlined module `text` as `@main`, for arguments of static `types`."""
    entry = parse(required(name, text, CHLO_EXPANSION) if "chlo." in text else text).entry
    assert entry is not None
    # As arguments, the weights are neither copied nor folded.
    weights = [op for op in entry.terminator.block.ops if _is_weight(op)]
    inner = with_entry(for_other_tools(as_last_arguments(entry, weights)), entry.symbol)
    artifact, refusal = pass_runner.serialize_portable(with_open_sizes_declared(inner))
    if not refusal:
        given = [*types, *(op.results[0].type for op in weights)]
        has_succeeded, result = after(_wrapped(artifact, given, entry), _UNPACKING)
        if has_succeeded and "tf" not in parse(result).dialect_counts():
            return _with_weights(result, weights)
        found = _REASON.search(result) if not has_succeeded else None
        refusal = (found[1] or found[2])[:400].rstrip(".") if found else "XLA refuses them"
    sizes = ", ".join("x".join(map(str, type.sizes)) or "scalar" for type in types)
    stated = _SPECIFICATION.search(text)
    raise InputError(
        f"{name} cannot take inputs of the sizes {sizes}: {refusal}. "
        f"Give sizes that it was exported for{f' ({stated[1]})' if stated else ''}, or export it with others."
    )


def _is_weight(op: Op) -> bool:
    if blobs.is_blob(op):
        return True
    type = op.results[0].tensor if op.is_constant else None
    return type is not None and type.is_float and type.element_count > MOST_FLOATS_KEPT


def _wrapped(artifact: bytes, types: Sequence[object], entry: Op) -> str:
    builder = ModuleBuilder()
    results = [TensorType(None, value.element) for value in entry.terminator.operands]
    attributes = {
        "module": quote_bytes(artifact),
        "version": encode(9),
        "platforms": encode(["CPU"]),
        "disabled_checks": encode(["platform"]),
        "Sout": encode([unknown_shape()] * len(results)),
    }
    arguments = [builder.argument(type) for type in types]
    return builder.text(builder.add(WRAPPER, arguments, results, attributes))


def _with_weights(text: str, weights: Sequence[Op]) -> str:
    """Returns `text` with the `weights` in the place of its last arguments."""
    entry = parse(text).entry
    assert entry is not None
    rewriter = Rewriter(entry.module)
    point = rewriter.before(entry.terminator.block.ops[0])
    point.location = ""
    for argument, weight in zip(entry.arguments[len(entry.arguments) - len(weights) :], weights, strict=True):
        rewriter.replace_uses(argument, point.constant(weight.literal, argument.type, weight.name))
        del rewriter.header(entry).arguments[argument]
    return rewriter.text()
