"""Runs in the worker: serializes StableHLO as a portable artifact, and has XLA compile and call that."""

import re
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfviz.engine import private
from tfviz.ir import parse
from tfviz.ir.rewriter import Rewriter
from tfviz.ir.signatures import for_other_tools
from tfviz.targets.runners.model import (
    Arrays,
    Invocation,
    NotRun,
    as_arguments,
    as_replies,
    brief,
    entry_of,
    one_by_one,
    tensor_types,
    with_weights_as_arguments,
)


def execute_each(invocations: list[Invocation], blob_folder: Path | None) -> list[list[Arrays] | str]:
    return as_replies(one_by_one(_execute, invocations, blob_folder))


def _execute(invocation: Invocation, blob_folder: Path | None) -> list[Arrays]:
    entry = entry_of(parse(invocation.text))
    text, weights = with_weights_as_arguments(for_other_tools(invocation.text), blob_folder)
    artifact, complaint = private.serialize_portable(_callable(text))
    if complaint:
        raise NotRun(f"The module cannot be serialized: {complaint}.")
    types = tensor_types(entry.terminator.operands)
    dtypes, shapes = [tf.as_dtype(type.dtype) for type in types], [type.shape for type in types]
    tensors = [tf.constant(weights.pop(0)) for _ in range(len(weights))]
    try:
        calls = ([*map(tf.constant, as_arguments(inputs, entry)), *tensors] for inputs in invocation.calls)
        results = (private.call_module(artifact, arguments, dtypes, shapes) for arguments in calls)
        return [[np.asarray(result.numpy()) for result in each] for each in results]
    except (tf.errors.OpError, ValueError, TypeError) as error:
        reason = re.sub(r"{{.*?}} *", "", getattr(error, "message", str(error)))
        raise NotRun(f"XLA cannot run the module: {brief(reason)}") from None


def _callable(text: str) -> str:
    """XLA calls `@main`, and settles unknown sizes from the inputs where the module asks for that."""
    module = parse(text)
    entry, rewriter = entry_of(module), Rewriter(module)
    rewriter.rename_symbols({entry.symbol: "main"})
    rewriter = Rewriter(parse(rewriter.text() if entry.symbol != "main" else text))
    if module.has_unknown_sizes:
        rewriter.set_attributes(rewriter.module.ops[0], {"jax.uses_shape_polymorphism": "true"})
    return rewriter.text()
