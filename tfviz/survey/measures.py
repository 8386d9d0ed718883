"""What a survey keeps of a lowered module: the target's ops that it uses, and what its leftover ops cost."""

from collections import Counter

from tfviz.diagnosis.dynamism import is_dynamic
from tfviz.ir import Op, parse
from tfviz.ir.analysis.cost import macs_of
from tfviz.ir.types import DTYPE_OF_ELEMENT
from tfviz.probing.grouping import grouped
from tfviz.record.model import Cause, Finding, Record
from tfviz.record.verdict import Verdict
from tfviz.survey.model import BlockerCost, Usage
from tfviz.targets import TARGETS
from tfviz.targets.formats.model import Rejection
from tfviz.targets.lacking import data_of


def uses(record: Record, verdict: Verdict) -> tuple[Usage, ...]:
    target, left = TARGETS[record.target], {op.index for op in verdict.leftover_ops}
    own = (op for op in parse(record.steps[-1].ir).ops if op.dialect in target.specification.dialects)
    found = []
    for name, ops in grouped((op for op in own if not op.is_constant and not op.is_structure), _name).items():
        types = {value.tensor for op in ops for value in data_of(target, op) if value.tensor}
        dtypes = sorted({DTYPE_OF_ELEMENT.get(type.element, type.element) for type in types})
        ranks = sorted({type.rank for type in types if type.rank is not None})
        count_left = sum(op.index in left for op in ops)
        found.append(Usage(name, len(ops), count_left, tuple(dtypes), tuple(ranks), macs_of(ops)))
    return tuple(sorted(found, key=lambda usage: (-usage.count, usage.op)))


def blocker_costs(record: Record, verdict: Verdict) -> tuple[BlockerCost, ...]:
    is_open = any(tensor.shape is None or None in tensor.shape for tensor in record.inputs)
    by_name = grouped(verdict.leftover_ops, _name)
    needs_of = {lacked.op: lacked.needs for lacked in _backend_rejections(record)}

    def cost(finding: Finding) -> BlockerCost:
        origins = {"", *finding.origins}
        ops = [op for name in finding.ops for op in by_name.get(name, ()) if op.origin in origins]
        has_open_sizes = any(is_dynamic(value) for op in ops for value in (*op.operands, *op.results))
        is_of_inputs = is_open and has_open_sizes and finding.cause == Cause.OUTSIDE_SPEC
        lacked = ops if finding.cause == Cause.NOT_ON_BACKEND else []
        needs = dict.fromkeys(need for op in lacked for need in needs_of.get(op.index, ()))
        return BlockerCost(macs_of(ops), verdict.partition.crossings(ops), is_of_inputs, tuple(needs))

    return tuple(map(cost, record.findings)) if verdict.status != "failed" else ()


def lacking(record: Record) -> dict[str, dict[str, int]]:
    """Returns, for each op that the backend refuses, how many of them have each need."""
    ops = parse(record.steps[-1].ir).ops
    by_name = grouped(_backend_rejections(record), lambda lacked: ops[lacked.op].name)
    return {
        name: dict(Counter(need for rejection in rejections for need in rejection.needs))
        for name, rejections in by_name.items()
    }


def _backend_rejections(record: Record) -> tuple[Rejection, ...]:
    return record.validation.by("backend") if record.validation else ()


def _name(op: Op) -> str:
    return op.name
