"""Turns a module's variable into a plain argument, and its new value into a result."""

from collections.abc import Mapping

from tfviz.ir import Op, Value
from tfviz.ir.analysis.flow import flow_of
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import TensorType

_READ = "tf.ReadVariableOp"
_ARITHMETIC_OF_WRITE = {"tf.AssignAddVariableOp": "tf.AddV2", "tf.AssignSubVariableOp": "tf.Sub"}
WRITES = ("tf.AssignVariableOp", *_ARITHMETIC_OF_WRITE)


def written(entry: Op) -> list[int]:
    """Returns the positions of the resource arguments that the function changes."""
    flow = flow_of(entry.module)
    handles = (argument for argument in entry.arguments if argument.holds("resource"))
    return [handle.position for handle in handles if any(not op.results for op, _ in flow.uses(handle))]


def value_type(handle: Value, accesses: list[Op] | None = None) -> TensorType | None:
    """Returns a variable's most precise type, or None unless every access is whole and unconditional."""
    accesses = handle.users if accesses is None else accesses
    if not all(op.name in (_READ, *WRITES) and _is_unconditional(op) for op in accesses):
        return None
    types = [
        handle.tensor and handle.tensor.value_type,
        *((op.results or op.operands)[-1].tensor for op in accesses),
    ]
    return max(filter(None, types), key=lambda type: (type.is_static, type.shape is not None), default=None)


def promote(function: Op, types: Mapping[Value, TensorType]) -> str:
    """Returns the module with these resource arguments as tensors, and a result for each that is written."""
    rewriter = Rewriter(function.module)
    results = []
    for handle, type in types.items():
        value = first = rewriter.retype_argument(handle, type)
        for op in sorted(handle.users, key=lambda op: op.index):
            point = rewriter.before(op)
            if op.name in _ARITHMETIC_OF_WRITE:
                [value] = point.add(_ARITHMETIC_OF_WRITE[op.name], [value, op.operands[1]], [type])
            elif op.name != _READ:
                value = point.cast(op.operands[1], type)
            rewriter.replace(op, [point.cast(value, result.type) for result in op.results])
        if value is not first:
            results.append(value)
    if results:
        rewriter.add_results(function, results)
    return rewriter.text()


def _is_unconditional(op: Op) -> bool:
    """Whether the op is directly in its function's body, or in an executor island there."""
    return op.parent is not None and (
        op.parent.is_function or (op.is_wrapped and op.parent.dialect == "tf_executor")
    )
