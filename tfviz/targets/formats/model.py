"""What a validator says of a module, and what a writer is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from tfviz.ir import blobs

Writer = Callable[[str, Path | None], Iterable[bytes]]
"""Gives a file in pieces, from a module and the folder of its blobs."""


@dataclass(frozen=True)
class Rejection:
    op: int
    """The op's `Op.index` in the module."""
    reason: str


@dataclass(frozen=True)
class Validation:
    validator: str
    """Who judged, and by which rules."""
    rejections: tuple[Rejection, ...] = ()
    """Ops of other dialects than the target's are illegal anyway, and are not among them."""
    profiles: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()
    """Those of TOSA that an accepted module needs."""


def write_text(text: str, folder: Path | None) -> Iterable[bytes]:
    return (piece.encode() for piece in (blobs.expand(text, folder) if folder else [text]))
