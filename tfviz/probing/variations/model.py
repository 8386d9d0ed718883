"""One change to an op, and the words for it."""

from collections.abc import Callable
from dataclasses import dataclass

from tfviz.probing.specs import OpSpec


@dataclass(frozen=True, eq=False)
class Variation:
    aspect: str
    """What is varied, such as "the rank". Ops that the same aspects hold back share a finding."""
    trait: str
    """The op as it is, such as "with `adj_y = true`"."""
    change: str
    """The op as it is tried, such as "with `adj_y = false`"."""
    advice: str
    apply: Callable[[OpSpec], OpSpec]
