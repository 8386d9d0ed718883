"""Prepares a module so that `tf-shape-inference` reaches every op. Runs in the worker."""

from tfviz.engine.definitions import look_up
from tfviz.ir import parse
from tfviz.ir.editing.building import VERSIONS
from tfviz.ir.editing.rewriter import Rewriter


def inferable(printed: str) -> str:
    """Adds the producer version and default attributes to a module that TensorFlow has printed."""
    module = parse(printed)
    rewriter = Rewriter(module)
    if "tf.versions" not in module.ops[0].attributes:
        rewriter.set_attributes(module.ops[0], {"tf.versions": VERSIONS})
    for op in module.ops:
        # An op's shape function gives up where an attribute is left to its default.
        if op.dialect == "tf" and any(x.tensor is not None and not x.tensor.is_static for x in op.results):
            defaults = look_up(op.name.removeprefix("tf.")).defaults
            if defaults.keys() - op.attributes.keys():
                rewriter.set_attributes(op, defaults | op.attributes)
    return rewriter.text()
