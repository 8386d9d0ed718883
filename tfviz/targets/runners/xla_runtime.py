"""Runs in the worker: serializes StableHLO as a portable artifact, and has XLA compile and call that."""

import re
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfviz.engine import pass_runner, private
from tfviz.ir import parse
from tfviz.ir.dialects.stablehlo import CHLO_EXPANSION, call_target, reaches_out
from tfviz.ir.editing.signatures import for_other_tools, with_entry, with_open_sizes_declared
from tfviz.targets.runners.model import (
    Arrays,
    Invocation,
    NotRun,
    Outcomes,
    Refused,
    as_arguments,
    as_replies,
    brief,
    entry_of,
    one_by_one,
    tensor_types,
    with_weights_as_arguments,
)
from tfviz.targets.runners.xla_forms import for_xla


def execute_each(invocations: list[Invocation], blob_folder: Path | None) -> Outcomes:
    return as_replies(one_by_one(execute, invocations, blob_folder))


def execute(invocation: Invocation, blob_folder: Path | None) -> list[Arrays]:
    entry = entry_of(parse(invocation.text))
    if outward := next(filter(reaches_out, entry.module.ops), None):
        raise NotRun(
            f"tfviz runs no {call_target(outward) or outward.name}, which can act outside the model."
        )
    text, weights = with_weights_as_arguments(for_other_tools(for_xla(invocation.text)), blob_folder)
    text = with_open_sizes_declared(with_entry(text, entry.symbol))
    if "chlo" in entry.module.dialect_counts():
        has_succeeded, expanded = pass_runner.run_pipeline(text, CHLO_EXPANSION, None)
        text = expanded if has_succeeded else text
    try:
        artifact, complaint = pass_runner.serialize_portable(text)
    except SystemError:
        # The serializer fails so, with no reason, on text that it cannot parse.
        if not (foreign := [op.name for op in entry.module.ops if op.dialect in ("chlo", "mhlo")]):
            raise
        raise NotRun(f"XLA runs portable artifacts, which cannot hold {foreign[0]}.") from None
    if complaint:
        raise Refused(f"The module cannot be serialized: {complaint}.")
    types = tensor_types(entry.terminator.operands)
    dtypes, shapes = [tf.as_dtype(type.dtype) for type in types], [type.shape for type in types]
    tensors = [tf.constant(weights.pop(0)) for _ in range(len(weights))]
    try:
        calls = ([*map(tf.constant, as_arguments(inputs, entry)), *tensors] for inputs in invocation.calls)
        results = (private.call_module(artifact, arguments, dtypes, shapes) for arguments in calls)
        return [[np.asarray(result.numpy()) for result in each] for each in results]
    except tf.errors.ResourceExhaustedError:
        raise NotRun("XLA ran out of memory.", True) from None
    except (tf.errors.OpError, ValueError, TypeError) as error:
        reason = re.sub(r"{{.*?}} *", "", getattr(error, "message", str(error)))
        raise Refused(f"XLA cannot run the module: {brief(reason)}") from None
