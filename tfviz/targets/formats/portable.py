"""StableHLO's portable artifact: bytecode that later versions of StableHLO promise to read."""

from collections.abc import Hashable, Iterator
from pathlib import Path

from tfviz import engine, limits
from tfviz.engine import versions
from tfviz.errors import TfvizError, WorkerError
from tfviz.ir import Module, Op, parse
from tfviz.ir.analysis.form_keys import form_key
from tfviz.ir.constants import blobs, bytecode
from tfviz.ir.editing.isolation import is_separable, isolate
from tfviz.ir.editing.signatures import for_other_tools, with_open_sizes_declared
from tfviz.targets.formats.model import Means, Rejection, Validation
from tfviz.targets.formats.refinement import unsettled_ops

NAME_KEY = "ml_program.identifier"
_UNKNOWN_RANK = "StableHLO has no tensors of unknown rank"
_UNSETTLED = "XLA cannot settle its size"
HELPER_DIALECTS = frozenset({"chlo", "shape", "arith", "tensor"})
"""The dialects that the legalizer uses beside StableHLO, mostly for sizes. No artifact may hold them."""


def write_artifact(text: str, folder: Path | None) -> Iterator[bytes]:
    def emit(module: str) -> bytes:
        artifact, refusal = _serialized(module)
        if refusal:
            raise TfvizError(f"StableHLO's serializer refuses the module: {refusal}. Write `.mlir` instead.")
        return artifact

    return bytecode.with_weights(with_open_sizes_declared(text), folder, emit)


def validate(text: str, means: Means = Means.TENSORFLOW) -> Validation:
    """Validates a module. Without TensorFlow, which has the serializer, it checks only dialects and ranks."""
    module = parse(text)
    reasons = {op.index: reason for op in module.ops if (reason := _plain_fault(op))}
    if means < Means.TENSORFLOW:
        return Validation("tfviz, for dialects and ranks alone", _sorted(reasons))
    is_pure = all(op.dialect in ("stablehlo", "func", "builtin") for op in module.ops)
    if is_pure and not reasons and (refusal := _serializer_error(text)):
        reasons = _culprits(module) or {(module.entry or module.ops[0]).index: refusal}
    version = f"TensorFlow {versions.installed('tensorflow')}"
    if is_pure and not reasons and (unsettled := unsettled_ops(module)):
        return Validation(
            f"XLA, in {version}", tuple(Rejection(op.index, _UNSETTLED, True) for op in unsettled)
        )
    return Validation(f"the serializer of {version}", _sorted(reasons))


def _sorted(reasons: dict[int, str]) -> tuple[Rejection, ...]:
    return tuple(Rejection(*pair) for pair in sorted(reasons.items()))


def _plain_fault(op: Op) -> str:
    if op.dialect in HELPER_DIALECTS and not op.is_structure:
        return f"a portable artifact holds no op of the `{op.dialect}` dialect"
    values = op.arguments if op.is_function else op.results if op.dialect == "stablehlo" else []
    return _UNKNOWN_RANK if any(x.tensor and x.tensor.shape is None for x in values) else ""


def _culprits(module: Module) -> dict[int, str]:
    forms: dict[Hashable, list[Op]] = {}
    for op in module.ops:
        if op.dialect == "stablehlo" and is_separable(op) and not op.regions and not op.is_constant:
            forms.setdefault(form_key(op), []).append(op)
    refusals = ((ops, _serializer_error(isolate(ops[:1]))) for ops in forms.values())
    return {op.index: refusal for ops, refusal in refusals if refusal for op in ops}


def _serializer_error(text: str) -> str:
    return _serialized(for_other_tools(blobs.as_zeros(text)))[1]


def _serialized(text: str) -> tuple[bytes, str]:
    """Returns the artifact and "", or else no bytes and the serializer's error."""
    try:
        return engine.call(
            "tfviz.engine.pass_runner:serialize_portable",
            text,
            returns=tuple[bytes, str],
            timeout=limits.IMPORT_SECONDS,
            needs=engine.Libraries.PASS_RUNNER,
        )
    except WorkerError as error:
        return b"", str(error).partition("\n")[0].rstrip(".")
