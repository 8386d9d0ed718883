"""Turns state into plain tensors.

A variable that the model writes becomes an argument for its old value and a result for its new one. A
TensorArray of TensorFlow 1 becomes a tensor inside the model, with one row for each element.
"""

from contextlib import suppress

import numpy as np

from tfviz.errors import PassFailure
from tfviz.ir import Op, Value, parse
from tfviz.ir.types import TensorType
from tfviz.repairs.builder import Builder, Decline
from tfviz.repairs.definition import rule
from tfviz.repairs.patch import Patch
from tfviz.sources.preparing import variables

_TO_REGIONS = "tf-functional-control-flow-to-regions, inline, tf-shape-inference, canonicalize"
_LIFTING = "tf-device-decompose-resource-ops, tf-resource-op-lifting-for-main-function"
_TIDYING = "tf-shape-inference, canonicalize, symbol-dce"
_ARRAY = "tf.TensorArrayV3"
_READS = ("tf.TensorArrayReadV3", "tf.TensorArrayGatherV3")
_WRITE, _SCATTER, _SIZE = "tf.TensorArrayWriteV3", "tf.TensorArrayScatterV3", "tf.TensorArraySizeV3"


@rule()
def explicit_state(patch: Patch) -> int:
    """Passes the variables that are left in as arguments, and their new values out as results."""
    entry = patch.module.functions.get("main")
    handles = [
        value for value in (entry.arguments if entry else []) if value.holds("resource") and value.users
    ]
    if not handles or any(op.dialect == "tf_executor" or "TensorList" in op.name for op in patch.module.ops):
        return 0
    with suppress(PassFailure):
        entry = parse(patch.run(patch.module.text, _LIFTING)).functions["main"]
    assert entry is not None
    lifted = [entry.arguments[handle.position] for handle in handles]
    types = {handle: type for handle in lifted if (type := variables.value_type(handle))}
    if len(types) < len(handles):
        patch.decline(handles[0].users[0], "TensorFlow cannot follow this variable through the model")
        return 0
    patch.rewrite_as(patch.run(variables.promote(entry, types), _TIDYING))
    patch.notes.append(
        "Variables are now plain arguments, and each one that the model writes has a result of its own, "
        "after the model's. The caller keeps the state between calls."
    )
    return len(handles)


@rule()
def tensor_arrays(patch: Patch) -> int:
    """Holds each `TensorArray` of TensorFlow 1, as `dynamic_rnn` makes them, in one tensor."""
    if not any(op.name == _ARRAY and not op.is_wrapped for op in patch.module.ops):
        return 0
    # Inside a region, every op refers to the array's own handle and not to an argument.
    inlined = patch.on(parse(patch.run(patch.module.text, _TO_REGIONS)))
    count = 0
    for op in (op for op in inlined.module.ops if op.name == _ARRAY):
        try:
            _as_variable(inlined, op)
            count += 1 + len(op.results[0].users)
        except Decline as reason:
            # The next round may know more shapes, where this array is made from another.
            patch.decline(op, str(reason))
    if count:
        patch.rewrite_as(patch.run(inlined.text(), f"{_LIFTING}, {_TIDYING}"))
    return count


def _as_variable(patch: Patch, array: Op) -> None:
    build = patch.before(array)
    users = list(dict.fromkeys(array.results[0].users))
    if build.attribute("dynamic_size"):
        raise Decline("it grows as the model runs, so no tensor of one size can hold it")
    if other := next((op for op in users if op.name not in (*_READS, _WRITE, _SCATTER, _SIZE)), None):
        raise Decline(f"it is used by {other.name}")
    size, item = int(build.known(array.operands[0], "size")), _item_type(build, users)
    type = item.with_shape((size, *item.sizes))
    variable = build.op("tf.MlirLocalVarOp", [], TensorType.resource(type))
    build.ops("tf.AssignVariableOp", [variable, build.full(type.sizes, 0, type.element)], [])
    patch.rewriter.replace(array, [variable, build.const(0, "f32")])
    for op in users:
        build = patch.before(op)
        rows = build.op("tf.ReadVariableOp", [variable], type)
        if op.name == _SIZE:
            result = build.const(size)
        elif op.name in _READS:
            result = build.take(rows, op.operands[1])
        else:
            build.ops("tf.AssignVariableOp", [variable, _written(build, op, rows)], [])
            result = op.operands[-1]
        patch.rewriter.replace(op, [build.fit(result, op.results[0].type)])


def _item_type(build: Builder, users: list[Op]) -> TensorType:
    for op in users:
        if op.name in (_WRITE, _SCATTER) and (type := build.type(op.operands[2])).is_static:
            return type.with_shape(type.sizes[op.name == _SCATTER :])
    for op in users:
        if op.name == _READS[0] and build.type(op.results[0]).is_static:
            return build.type(op.results[0])
    raise Decline("the shape of its elements is not static")


def _written(build: Builder, op: Op, rows: Value) -> Value:
    _, where, value, _ = op.operands
    size, *item = build.shape(rows)
    if op.name == _WRITE:
        start = build.pad(build.reshape(where, [1]), [(0, len(item))])
        return build.op(
            "tf.XlaDynamicUpdateSlice", [rows, build.reshape(value, (1, *item)), start], rows.type
        )
    indices = build.constant(where)
    if indices is not None and np.array_equal(indices, np.arange(size)):
        return build.reshape(value, (size, *item))
    return build.op("tf.TensorScatterUpdate", [rows, build.reshape(where, (-1, 1)), value], rows.type)
