"""Checks that a file which is first written without its weights has a slot for each of them."""

from collections.abc import Collection

from tfviz.errors import TfvizError
from tfviz.ir.constants import blobs
from tfviz.ir.model import Op
from tfviz.ir.parsing.parser import parse


def require_placed(text: str, placed: Collection[str]) -> None:
    """Raises an error if a weight that the module `text` needs is not among the attributes in `placed`."""
    weights = blobs.listed(text)
    missing = weights.keys() - set(placed)
    if missing := missing and missing - _unused(text):
        first = next(type for literal, type in weights.items() if literal in missing)
        raise TfvizError(
            f"The format's own tool left no place for {len(missing)} of the module's {len(weights)} large "
            f"constants, such as a {first}, so no file was written. Write `.mlir` instead."
        )


def _unused(text: str) -> set[str]:
    """Returns the weights that a tool may drop, since nothing that is returned or stored depends on them."""
    ops = parse(text).ops
    live: set[Op] = set()
    for op in reversed(ops):
        if not op.results or any(user in live for x in op.results for user in x.users):
            live.add(op)
    weights = [op for op in ops if blobs.is_blob(op)]
    return {op.literal for op in weights} - {op.literal for op in weights if op in live}
