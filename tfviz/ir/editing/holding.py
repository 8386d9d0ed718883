"""Hides ops from the passes. No pass touches an op with an unregistered name, like `tf.Sum.held`."""

import re
from collections.abc import Callable, Iterable

from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.model import Module, Op

_SUFFIX = ".held"
_DEFERRED = "tf.deferred."
_HELD_NAME = re.compile(r"(?<=[\"'])(tf\.\w+)\.held(?=[\"'])")
# The quotes are escaped in the module inside a `tf.MlirPassthroughOp`.
_OP_NAME = re.compile(r'tf\.(\w+)(?:\.held)?(?=(?:"|\\22)\s*\()')


def deferred(name: str) -> str:
    """Returns a name under which an op of a dialect that TensorFlow cannot read gets through its passes."""
    return f"{_DEFERRED}{name}"


def undeferred(name: str) -> str:
    return name.removeprefix(_DEFERRED)


def can_hold(op: Op) -> bool:
    """Whether `hold` can hide the op. Only the `tf` dialect allows unregistered ops."""
    return op.dialect == "tf" and op.is_generic and not op.is_structure and not op.name.endswith(_SUFFIX)


def hold(module: Module, ops: Iterable[Op]) -> str:
    rewriter = Rewriter(module)
    for op in ops:
        # A `tf.Yield` checks the name of the op around it.
        ends = [end for region in op.regions for block in region.blocks for end in block.ops[-1:]]
        for renamed in (op, *(end for end in ends if end.name == "tf.Yield")):
            rewriter.rename(renamed, renamed.name + _SUFFIX)
    return rewriter.text()


def release(text: str) -> str:
    return _HELD_NAME.sub(r"\1", text) if _SUFFIX in text else text


def hold_by_name(text: str, is_held: Callable[[str], bool]) -> tuple[str, set[str]]:
    """Hides every op whose name, without `tf.`, satisfies `is_held`. Returns the text and those names.

    Unlike `hold`, this does not parse the text.
    """
    names = set(filter(is_held, set(_OP_NAME.findall(text))))
    if names:
        text = _OP_NAME.sub(lambda op: f"tf.{op[1]}{_SUFFIX}" if op[1] in names else op[0], text)
    return text, names


def release_by_name(text: str, names: Iterable[str]) -> str:
    """Undoes `hold_by_name`, and leaves other held ops as they are."""
    for name in names:
        text = text.replace(f"tf.{name}{_SUFFIX}", f"tf.{name}")
    return text
