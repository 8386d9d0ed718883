"""Imports a frozen GraphDef with TensorFlow's own importer. Runs in the worker."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

import tensorflow as tf

from tfviz.engine import private, purity
from tfviz.errors import InputError, PassFailure
from tfviz.ir import Op, parse
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.editing.signatures import state_ranges
from tfviz.ir.types import ELEMENT_OF_DTYPE, Shape, TensorType
from tfviz.record.tensor import Tensor
from tfviz.sources.complaints import complaint
from tfviz.sources.graphs import loops, switches, versions
from tfviz.sources.graphs.transfer import BLOB_ATTRIBUTE, GraphImport
from tfviz.sources.mlir.arguments import set_names
from tfviz.sources.preparing import variables
from tfviz.sources.preparing.decisions import deciding_ops, weights_behind
from tfviz.sources.preparing.lookups import require_rows_in_range
from tfviz.sources.program import Program


def import_graph(graph: GraphImport) -> Program:
    serialized = versions.for_engine(graph.graph_def, graph.maker) if graph.maker else graph.graph_def
    graph = replace(graph, graph_def=_without_kernels(serialized))
    program = _imported(graph, {})
    module = parse(program.ir)
    if deciding := deciding_ops(module, program.stand_ins):
        # The importer infers shapes from constants, so hide the weights that could decide a shape.
        literals = {op.node: op.literal for op in weights_behind(deciding, program.stand_ins)}
        program = _imported(replace(graph, graph_def=_hidden(graph.graph_def, literals)), literals)
        if not literals.keys().isdisjoint(program.variables):
            # The deciding ops will become constants that are computed from variables.
            program = replace(program, variables=(*program.variables, *(op.node for op in deciding)))
    require_rows_in_range(program)
    return program


def _without_kernels(serialized: bytes) -> bytes:
    """Disables the kernels of stateless ops with side effects, which the importer runs to infer shapes."""
    graph_def = tf.compat.v1.GraphDef.FromString(serialized)
    inner = (node for function in graph_def.library.function for node in function.node_def)
    nodes = [node for node in (*graph_def.node, *inner) if purity.is_wrongly_folded(node.op)]
    for node in nodes:
        node.attr["_kernel"].s = b"none"
    return graph_def.SerializeToString() if nodes else serialized


def _hidden(serialized: bytes, names: Collection[str]) -> bytes:
    graph_def = tf.compat.v1.GraphDef.FromString(serialized)
    for node in (node for node in graph_def.node if node.name in names):
        node.op = "Placeholder"
        node.attr["shape"].shape.CopyFrom(node.attr["value"].tensor.tensor_shape)
        del node.attr["value"]
    return graph_def.SerializeToString()


def _imported(graph: GraphImport, hidden: Mapping[str, str]) -> Program:
    """Imports the graph. `hidden` maps each placeholder that hides a constant to that constant's value."""
    program = graph.program
    shapes = ":".join(
        _spell(() if at in graph.states else tensor.shape) for at, tensor in enumerate(program.inputs)
    )
    names = [",".join(graph.feeds), ",".join(graph.feed_types), shapes, ",".join(graph.fetches)]
    try:
        text = private.import_graph_def(graph.graph_def, *names)
    except tf.errors.OpError as error:
        raise InputError(
            f"TensorFlow cannot import {program.name}: {complaint(error)} Check the graph and its inputs."
        ) from None
    if parse(text).counts().keys() & switches.OPS:
        # Where the conversion fails, the graph is still worth exploring as it is.
        with suppress(tf.errors.OpError, PassFailure):
            feeds = dict(zip(graph.feeds, program.inputs, strict=True))
            text = switches.import_structured(graph.graph_def, feeds, graph.fetches)
            program = replace(program, notes=(*program.notes, switches.NOTE))
    if graph.is_resized:
        text = loops.with_chosen_sizes(text)
    states = {_main(text).arguments[at]: program.inputs[at] for at in graph.states}
    if states:
        types = {
            handle: TensorType(tensor.shape, ELEMENT_OF_DTYPE[tensor.dtype])
            for handle, tensor in states.items()
        }
        text = variables.promote(_main(text), types)
    main = _main(text)
    outputs = (*program.outputs, *(replace(tensor, name=f"{tensor.name}/new") for tensor in states.values()))
    outputs = tuple(map(_with_inferred_shape, outputs, (value.tensor for value in main.terminator.operands)))
    rewriter = Rewriter(main.module)
    set_names(rewriter, main, program.inputs, outputs)
    domains = zip(
        main.arguments, (program.domains.get(tensor.name) for tensor in program.inputs), strict=True
    )
    if ranges := {x: domain.range for x, domain in domains if domain and domain.range and not x.is_float}:
        state_ranges(rewriter, main, ranges)
    if hidden or BLOB_ATTRIBUTE in text:
        for op in main.module.ops:
            if op.name == "tf.Placeholder" and op.node in hidden:
                rewriter.modify(op, "tf.Const", attributes={"value": hidden[op.node]})
            elif op.is_constant and (blob := op.attribute(BLOB_ATTRIBUTE)):
                rewriter.modify(op, attributes={"value": blob})
    return replace(program, ir=rewriter.text(), outputs=outputs)


def _main(text: str) -> Op:
    return parse(text).functions["main"]


def _spell(shape: Shape | None) -> str:
    return "*" if shape is None else ",".join("?" if size is None else str(size) for size in shape)


def _with_inferred_shape(output: Tensor, imported: TensorType | None) -> Tensor:
    if imported is None or imported.shape is None:
        return output
    stated = output.shape if output.shape and len(output.shape) == imported.rank else imported.shape
    shape = tuple(other if size is None else size for size, other in zip(imported.shape, stated, strict=True))
    return replace(output, shape=shape)
