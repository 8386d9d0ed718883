"""Refuses a model that reads past the end of a table, as too long a sequence does. Runs in the worker."""

import numpy as np

from tfviz.errors import InputError
from tfviz.ir import Op, Value, parse
from tfviz.ir.analysis.flow import flow_of
from tfviz.record.stand_ins import is_stand_in
from tfviz.sources.preparing.evaluation import Evaluator
from tfviz.sources.program import Program
from tfviz.wording import code, some


def require_rows_in_range(program: Program) -> None:
    """Raises an error for a gather that is out of range. TensorFlow would refuse it, but a target may not."""
    module = parse(program.ir)
    if module.entry is None:
        return
    given = _longest_text(program, module.entry.arguments)
    evaluator = Evaluator(module, None, given, lambda op: is_stand_in(op, program.stand_ins))
    for op in module.ops:
        if (
            op.name != "tf.GatherV2"
            or not _is_lookup(op)
            or (axis := evaluator.value(op.operands[2])) is None
        ):
            continue
        rows, count = evaluator.value(op.operands[1]), op.operands[0].sizes[axis.item()]
        if rows is not None and rows.size and not 0 <= rows.min() <= rows.max() < count:
            row = rows.max() if rows.max() >= count else rows.min()
            inputs = f" with {some(program.inputs, 3)}" if program.inputs else ""
            raise InputError(
                f"TensorFlow itself cannot run {program.name}{inputs}: {code(op.origin)} reads row {row:,} "
                f"of a table that has {count:,}. If that is a table of positions, give a sequence that is "
                f"shorter by {abs(row - count + 1):,}."
            )


def _is_lookup(op: Op) -> bool:
    """Whether a gather reads a constant table, and runs on every call of the entry function."""
    outer = op.parent
    while outer is not None and outer.dialect == "tf_executor":
        outer = outer.parent
    is_table = len(op.operands[0].sizes) > 1 and all(
        x.is_constant for x in flow_of(op.module).sources(op.operands[0])
    )
    return is_table and outer is op.module.entry


def _longest_text(program: Program, arguments: list[Value]) -> dict[Value, np.ndarray]:
    """Returns token ids and masks without padding, which make a model use its highest positions."""
    given = {}
    for tensor, argument in zip(program.inputs, arguments, strict=False):
        domain = program.domains.get(tensor.name)
        if domain and argument.sizes and (domain.text or domain.values == "padding mask"):
            token = int(domain.text is None or domain.text.padding == 0)
            given[argument] = np.full(argument.sizes, token, tensor.dtype)
    return given
