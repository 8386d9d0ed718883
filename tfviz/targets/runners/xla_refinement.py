"""Runs in the worker: has XLA infer a module's open sizes, as it does before a run, and runs nothing."""

import tensorflow as tf

from tfviz.engine import pass_runner, private
from tfviz.ir import Module, parse
from tfviz.ir.tracking.identity import stamp_in
from tfviz.targets.runners.model import entry_of, tensor_types

# XLA gives the second message for a loop whose values change their sizes.
_UNSETTLED = ("op has dynamic shapes", "expect operands to be compatible with body block return types")
# XLA gives this message, which names no op, for branches whose results differ in size.
_UNDECIDED = "does not converge"


def unsettled_lines(text: str, size: int) -> list[int] | None:
    """Returns the stamp of each op whose size stays open when each open size of an input is `size`.

    An op without a stamp gives 0. Returns None if XLA stops for another reason, such as a size that the model
    does not accept.
    """
    entry = entry_of(parse(text))
    artifact, complaint = pass_runner.serialize_portable(text)
    if complaint:
        return None
    results = tensor_types(entry.terminator.operands)
    dtypes, shapes = [tf.as_dtype(type.dtype) for type in results], [type.shape for type in results]
    specs = [
        tf.TensorSpec([size if fixed is None else fixed for fixed in type.shape or ()], type.dtype)
        for type in tensor_types(entry.arguments)
    ]
    call = tf.function(
        lambda *inputs: private.call_module(artifact, inputs, dtypes, shapes),
        jit_compile=True,
        autograph=False,
    )
    try:
        call.experimental_get_compiler_ir(*specs)(stage="hlo_serialized")
    except (tf.errors.OpError, ValueError) as error:
        if _UNDECIDED in str(error):
            return _open_branches(entry.module) or None
        lines = str(error).splitlines()
        return [stamp_in(line) for line in lines if any(words in line for words in _UNSETTLED)] or None
    return []


def _open_branches(module: Module) -> list[int]:
    branches = (op for op in module.ops if op.name in ("stablehlo.if", "stablehlo.case"))
    return [stamp_in(op.location) for op in branches if any(None in (x.shape or ()) for x in op.results)]
