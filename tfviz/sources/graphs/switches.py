"""Converts TensorFlow 1 control flow (Switch, Merge and loop frames) to If and While, which passes lower.

Freezing a TensorFlow 2 function produces such control flow too. Only TensorFlow's SavedModel importer
converts it, so the frozen graph is wrapped in a SavedModel.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from tfviz.engine import pass_runner, private
from tfviz.errors import PassFailure
from tfviz.ir import parse
from tfviz.ir.attributes import decode
from tfviz.ir.editing.headers import Header, attributes_in
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.record.tensor import Tensor
from tfviz.sources.graphs.nodes import shape_proto

NOTE = "TensorFlow 1 control flow (Switch and Merge) was converted to If and While."
OPS = {f"tf_executor.{name}" for name in ("Switch", "_SwitchN", "SwitchN", "Merge", "Enter")}


def import_structured(graph_def: bytes, feeds: dict[str, Tensor], fetches: Sequence[str]) -> str:
    """Imports the graph with If and While ops. Raises an error if its control flow cannot be converted."""
    saved = private.SavedModel(saved_model_schema_version=1)
    meta = saved.meta_graphs.add(meta_info_def={"tags": ["serve"]})
    meta.graph_def.ParseFromString(graph_def)
    dtypes = {node.name: node.attr["dtype"].type for node in meta.graph_def.node if node.name in feeds}
    signature = meta.signature_def["main"]
    for position, (name, tensor) in enumerate(feeds.items()):
        described = signature.inputs[str(position)]
        described.name, described.dtype = name, dtypes[name]
        described.tensor_shape.CopyFrom(shape_proto(tensor.shape))
    for position, name in enumerate(fetches):
        signature.outputs[str(position)].name = name
    with tempfile.TemporaryDirectory(prefix="tfviz-") as folder:
        Path(folder, "saved_model.pb").write_bytes(saved.SerializeToString())
        module = parse(private.import_saved_model(folder, "main", "serve"))
    rewriter, main = Rewriter(module), module.functions["main"]
    for op in module.ops:
        if op.name == "tf_saved_model.session_initializer":
            rewriter.erase(op)
    # The SavedModel importer puts arguments and results in the order of a hash map.
    header = Header(main)
    rewriter.reorder(main, _order(list(header.arguments.values())), _order(header.results or []))
    passes = "tf-strip-saved-module-metadata,tf-shape-inference"
    succeeded, text = pass_runner.run_pipeline(rewriter.text(), passes, None)
    if not succeeded:
        raise PassFailure("error", text)
    return text


def _order(described: list[str]) -> list[int]:
    keys = [int(decode(attributes_in(part)["tf_saved_model.index_path"])[0]) for part in described]
    return sorted(range(len(keys)), key=keys.__getitem__)
