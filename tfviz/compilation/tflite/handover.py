"""Hands a `tf` module to TFLite's converter, which reads only graphs. This runs in the worker.

Each function becomes one `MlirPassthroughOp` node that holds its text. The converter's first passes put the
ops back in that node's place, with their locations.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tensorflow as tf

from tfviz.errors import PassFailure
from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.constants import blobs
from tfviz.ir.editing.isolation import function_alone
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.editing.signatures import for_other_tools
from tfviz.ir.types import Shape
from tfviz.sources.graphs.lstms import FUSION_ATTRIBUTES
from tfviz.sources.graphs.nodes import AttrValue, shape_proto

PASSTHROUGH = "MlirPassthroughOp"
_BODY = "body"
_NOT_IN_A_NAME = re.compile(r"^[^A-Za-z]+|\W", re.ASCII)
_HANDLES = ("resource", "variant", "string")


@dataclass(frozen=True)
class Handover:
    graph_def: bytes
    inputs: dict[str, Shape | None]
    outputs: list[str]


def handed_over(module: Module, folder: Path | None) -> Handover:
    """Returns the entry function of `module` as a graph. Its large constants are in `folder`."""
    module = _with_graph_names(module)
    assert module.entry is not None
    graph = tf.compat.v1.GraphDef(versions={"producer": tf.version.GRAPH_DEF_VERSION})
    inputs = {f"input{at}": x for at, x in enumerate(module.entry.arguments)}
    for name, x in inputs.items():
        attributes = {"dtype": AttrValue(type=_dtype(x)), "shape": AttrValue(shape=shape_proto(x.shape))}
        graph.node.add(name=name, op="Placeholder", attr=attributes)
    _add_body(graph.node, module.entry, list(inputs), folder, "")
    for function in module.functions.values():
        if function is not module.entry and function.regions:
            _add_function(graph.library.function.add(), function, folder)
    outputs = [f"{_BODY}:{at}" for at in range(len(module.entry.terminator.operands))]
    return Handover(graph.SerializeToString(), {name: x.shape for name, x in inputs.items()}, outputs)


def _with_graph_names(module: Module) -> Module:
    """Gives each function the name that it will have again, as the importer adds `0` to a name."""
    module = parse(for_other_tools(module.text))
    rewriter = Rewriter(module)
    others = (symbol for symbol, function in module.functions.items() if function is not module.entry)
    names = {symbol: f"{_NOT_IN_A_NAME.sub('', symbol) or 'f'}_{at}_0" for at, symbol in enumerate(others)}
    rewriter.rename_symbols(names | ({module.entry.symbol: "main"} if module.entry else {}))
    return parse(rewriter.text())


def _add_function(proto: Any, function: Op, folder: Path | None) -> None:
    proto.signature.name = function.symbol.removesuffix("0")
    arguments = [f"input{at}" for at in range(len(function.arguments))]
    for name, x in zip(arguments, function.arguments, strict=True):
        proto.signature.input_arg.add(name=name, type=_dtype(x))
    for at, x in enumerate(function.terminator.operands):
        proto.signature.output_arg.add(name=f"output{at}", type=_dtype(x))
        proto.ret[f"output{at}"] = f"{_BODY}:outputs:{at}"
    proto.attr["_input_shapes"].CopyFrom(_shapes(function.arguments))
    for key in FUSION_ATTRIBUTES:
        if (value := function.attribute(f"tf.{key}")) is not None:
            proto.attr[key].CopyFrom(
                AttrValue(s=value.encode()) if type(value) is str else AttrValue(b=value)
            )
    _add_body(proto.node_def, function, arguments, folder, ":output:0")


def _add_body(nodes: Any, function: Op, arguments: list[str], folder: Path | None, slot: str) -> None:
    """Adds a node for each weight of `function`, since text would double its size, and one for the rest."""
    function = function_alone(function)
    weights = [op for op in function.walk() if blobs.is_blob(op)]
    for op in weights:
        tensor = tf.make_tensor_proto(blobs.load(op, folder))
        attributes = {"dtype": AttrValue(type=tensor.dtype), "value": AttrValue(tensor=tensor)}
        nodes.add(name=op.origin, op="Const", attr=attributes)
    operands = [*function.arguments, *(op.results[0] for op in weights)]
    callees = dict.fromkeys(symbol for op in function.walk() for symbol in op.callees)
    attributes = {
        "mlir_module": AttrValue(s=_as_main(function, weights).encode()),
        "Tinputs": AttrValue(list={"type": map(_dtype, operands)}),
        "Toutputs": AttrValue(list={"type": map(_dtype, function.terminator.operands)}),
        "_output_shapes": _shapes(function.terminator.operands),
    }
    if callees:
        # The importer takes only the functions that an attribute names.
        attributes["_callees"] = AttrValue(list={"func": [{"name": name[:-1]} for name in callees]})
    inputs = [*arguments, *(op.origin + slot for op in weights)]
    nodes.add(name=_BODY, op=PASSTHROUGH, input=inputs, attr=attributes)


def _as_main(function: Op, weights: list[Op]) -> str:
    """Returns a module with `function` as `@main`, in the importer's types. `weights` become arguments."""
    rewriter = Rewriter(function.module)
    for op in weights:
        rewriter.replace(op, [rewriter.add_argument(function, op.results[0].type)])
    # A graph does not say what a tensor list holds. The converter infers that again, and the casts go.
    for x in function.arguments:
        if _imported_type(x) != x.type:
            rewriter.resize_argument(x, _imported_type(x))
    rewriter = Rewriter(parse(rewriter.text()))
    own = rewriter.module.functions[function.symbol]
    results = own.terminator.operands
    if any(_imported_type(x) != x.type for x in results):
        end = rewriter.before(own.terminator)
        rewriter.modify(own.terminator, operands=[end.cast(x, _imported_type(x)) for x in results])
        rewriter.header(own).results = list(map(_imported_type, results))
    rewriter = Rewriter(parse(rewriter.text()))
    rewriter.rename_symbols({function.symbol: "main"})
    return rewriter.text()


def _imported_type(value: Value) -> str:
    is_handle = value.tensor and (value.holds("variant") or value.holds("resource"))
    return (
        str(value.tensor.with_element(value.element.partition("<")[0]))
        if is_handle and value.tensor
        else value.type
    )


def _shapes(values: Sequence[Value]) -> Any:
    return AttrValue(list={"shape": [shape_proto(x.shape) for x in values]})


def _dtype(value: Value) -> int:
    name = next(filter(value.holds, _HANDLES), None) or (value.tensor and value.tensor.dtype)
    if not name:
        raise PassFailure("error", f"TFLite's converter cannot take or give a value of type {value.type}.")
    return int(tf.as_dtype(name).as_datatype_enum)
