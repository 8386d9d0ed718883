"""Cuts out the part of a program between nodes, named as the explorer shows them. Runs in the worker."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfviz.engine.pass_runner import run_pipeline
from tfviz.errors import InputError, nearest, unknown
from tfviz.ir import Op, Value, parse
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import TensorType
from tfviz.record.tensor import Tensor
from tfviz.sources.inputs import dropped_notes
from tfviz.sources.mlir.arguments import as_tensor, set_names
from tfviz.sources.program import Program
from tfviz.sources.request import Cut

_OUT_OF_ISLANDS = "func.func(tf-executor-graph-pruning,tf-executor-to-functional-conversion)"
_READS = ("tf.ReadVariableOp", "tf.ResourceGather", "tf.LookupTableFind", "tf.Identity")


def cut(program: Program, text: str, where: Cut, blob_folder: Path | None) -> Program:
    """Returns the part of `program` that `where` selects. `text` is its IR, with stand-ins or weights."""
    entry = parse(_run_passes(program, text, _OUT_OF_ISLANDS, blob_folder)).entry
    if (
        entry is None
        or entry.regions[0].blocks[1:]
        or any(entry.symbol in op.callees for op in entry.module.ops)
    ):
        raise InputError(f"{program.name} has no plain entry function to cut. Leave the nodes out.")
    nodes, rewriter = _nodes(entry), Rewriter(entry.module)
    own = dict(zip((output.name for output in program.outputs), entry.terminator.operands, strict=False))
    ends = {name: own.get(name) or _find("output", name, nodes, list(own)) for name in where.ends} or own
    inputs = dict(zip(entry.arguments, program.inputs, strict=True))
    fed: dict[Value, Value] = {}
    for spec in where.starts:
        value = _find("input", spec.name, nodes, [tensor.name for tensor in program.inputs])
        assert value.tensor is not None
        tensor = spec.refine(as_tensor(spec.name, value.type))
        argument = rewriter.add_argument(entry, TensorType(tensor.shape, value.tensor.element))
        fed[value] = rewriter.before(entry.terminator.block.ops[0]).cast(argument, value.type)
        inputs[argument] = tensor
        rewriter.replace_uses(value, fed[value])
    ops = entry.terminator.block.ops[:-1]
    last = max((x.producer.index for x in ends.values() if x.producer), default=0)
    # A read of a variable needs the writes before it, though it takes no value from them.
    writers = {op for op in ops if (op.index <= last or not where.ends) and _may_write(op)}
    needed = _needed(
        [*ends.values(), *(x for op in writers for nested in op.walk() for x in nested.operands)], fed
    )
    for op in ops:
        if needed.isdisjoint(op.results) and op not in writers:
            rewriter.erase(op)
    header = rewriter.header(entry)
    for argument in entry.arguments:
        if argument not in needed:
            del inputs[argument], header.arguments[argument]
    header.results = [value.type for value in ends.values()]
    rewriter.modify(entry.terminator, operands=[fed.get(value, value) for value in ends.values()])
    stated = {output.name: output for output in program.outputs}
    outputs = tuple(stated.get(name) or as_tensor(name, value.type) for name, value in ends.items())
    set_names(rewriter, entry, list(inputs.values()), outputs)
    return _with_ends(
        program,
        _run_passes(program, rewriter.text(), "symbol-dce", blob_folder),
        tuple(inputs.values()),
        outputs,
    )


def _with_ends(program: Program, ir: str, inputs: tuple[Tensor, ...], outputs: tuple[Tensor, ...]) -> Program:
    names = {tensor.name for tensor in inputs}
    notes = dropped_notes(tensor.name for tensor in program.inputs if tensor.name not in names)
    return replace(
        program,
        ir=ir,
        inputs=inputs,
        outputs=outputs,
        variable_arguments=tuple(name for name in program.variable_arguments if name in names),
        domains={name: domain for name, domain in program.domains.items() if name in names},
        notes=(*program.notes, *notes),
    )


def _run_passes(program: Program, text: str, passes: str, blob_folder: Path | None) -> str:
    succeeded, result = run_pipeline(text, passes, blob_folder)
    if not succeeded:
        reason = result.strip().partition("\n")[0][:400].rstrip(".")
        raise InputError(
            f"Cannot cut {program.name}: {reason}. Cut it as a GraphDef, or in the model's code."
        )
    return result


def _nodes(entry: Op) -> dict[str, Value]:
    """Maps node names to values, in execution order. If several ops share a name, the last one wins."""
    return {
        f"{op.origin}:{value.position}" if value.position else op.origin: value
        for op in entry.terminator.block.ops
        for value in op.results
        if op.origin and value.tensor is not None
    }


def _find(kind: str, name: str, nodes: dict[str, Value], own: Sequence[str]) -> Value:
    """Returns the value of a node, or the only value that leaves a name scope such as a Keras layer's."""
    if name in nodes:
        return nodes[name]
    inside = {value.producer: value for node, value in nodes.items() if f"/{name}/" in f"/{node}/"}
    leaving = [
        value
        for op, value in inside.items()
        if op and not op.is_constant and any(user not in inside for user in value.users)
    ]
    if len(leaving) != 1:
        close = [node for node, value in nodes.items() if value in leaving] or nearest(name, nodes, 5)
        offer = f" The nearest: {', '.join(close[:5])}." if close else ""
        raise InputError(f"{unknown(kind, name, own)} A node's name works too.{offer}")
    return leaving[0]


def _may_write(op: Op) -> bool:
    inner = (nested for nested in op.walk() if not nested.name.startswith(_READS))
    return any(x.holds("resource") for nested in inner for x in nested.operands)


def _needed(ends: list[Value], fed: dict[Value, Value]) -> set[Value]:
    waiting, needed = list(ends), set()
    for value in waiting:
        if value not in needed and value not in fed:
            needed.add(value)
            if value.producer:
                waiting += [x for op in value.producer.walk() for x in op.operands]
    return needed
