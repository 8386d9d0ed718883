"""Results for an entry function that has none, as when a GraphDef was converted without naming outputs."""

from tfviz.errors import unknown
from tfviz.ir import Op, Value
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.record.tensor import Tensor
from tfviz.sources.mlir.arguments import as_tensor


def add_results(entry: Op, wanted: tuple[str, ...]) -> tuple[str, tuple[Tensor, ...]]:
    """Makes `entry` return the `wanted` nodes, or else the unused ones. Returns the text and the outputs."""
    ops = entry.terminator.block.ops[:-1]
    if ops and ops[-1].name == "tf_executor.graph" and not ops[-1].results:
        ops = ops[-1].terminator.block.ops[:-1]
    computed = {
        f"{op.node or f'unnamed_{op.index}'}:{value.position}".removesuffix(":0"): value
        for op in ops
        for value in op.results
        if op.operands or any(inner.operands and not inner.is_structure for inner in op.walk())
        if _is_data(value)
    }
    for name in wanted:
        if name not in computed:
            raise unknown("output", name, computed)
    names = wanted or [name for name, value in computed.items() if not value.users]
    values = [computed[name] for name in names]
    rewriter = Rewriter(entry.module)
    rewriter.add_results(entry, values)
    return rewriter.text(), tuple(map(as_tensor, names, (value.type for value in values)))


def _is_data(value: Value) -> bool:
    return value.tensor is not None and value.tensor.dtype is not None
