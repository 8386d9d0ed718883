"""Makes sure that a file which is written without its weights has a place for each of them."""

from collections.abc import Collection

from tfviz.errors import TfvizError
from tfviz.ir import blobs
from tfviz.ir.model import Op
from tfviz.ir.parser import parse


def require_placed(text: str, placed: Collection[str]) -> None:
    """Raises unless `placed` has the attribute of each weight of the module `text` that a result needs."""
    weights = blobs.listed(text)
    missing = weights.keys() - set(placed)
    if missing := missing and missing - _unused(text):
        first = next(type for literal, type in weights.items() if literal in missing)
        raise TfvizError(
            f"The format's own tool left no place for {len(missing)} of the module's {len(weights)} large "
            f"constants, such as a {first}, so no file was written. Write `.mlir` instead."
        )


def _unused(text: str) -> set[str]:
    """The weights that a tool may drop, as nothing that is returned or stored depends on them."""
    ops = parse(text).ops
    live: set[Op] = set()
    for op in reversed(ops):
        if not op.results or any(user in live for x in op.results for user in x.users):
            live.add(op)
    weights = [op for op in ops if blobs.is_blob(op)]
    return {op.literal for op in weights} - {op.literal for op in weights if op in live}
