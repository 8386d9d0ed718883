"""What a target is. Code elsewhere asks a target for its parts, and never tests its name."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tfviz.ir import Op
from tfviz.pipelines import Pass, resolve
from tfviz.targets.legalizers import LEGALIZERS, Legalizer
from tfviz.targets.runners.model import Runner


@dataclass(frozen=True, eq=False)
class Specification:
    """A format that modules are handed over in."""

    name: str
    dialects: frozenset[str]
    private_calls: tuple[str, ...] = ()
    """Legal ops that call what only some consumers have."""


@dataclass(frozen=True, eq=False)
class Target:
    name: str
    title: str
    pipeline: str
    legalizer: Legalizer
    specification: Specification
    runner: Runner
    rule: Callable[[Op], str | None] = lambda op: None
    """Why an op of a legal dialect is illegal all the same, or None."""
    converters: Mapping[str, str] = field(default_factory=dict)
    """For each dialect on the way, the pass that takes it further. `*` is any other."""
    signs: tuple[str, ...] = ()
    """A dump log that ends with one of these dialects was heading here."""
    ends_in_mlir_opt: bool = False
    order: int = 100
    """Its place in lists."""

    @cached_property
    def passes(self) -> tuple[Pass, ...]:
        return resolve(self.pipeline, ends_in_mlir_opt=self.ends_in_mlir_opt).passes

    @property
    def parts(self) -> tuple["Owner", ...]:
        return self, self.legalizer, self.specification, self.runner

    def why_illegal(self, op: Op) -> str | None:
        # A terminator is left only because the op around it is, but a function is so in its own right.
        if op.is_structure and not op.is_function:
            return None
        if op.dialect not in self.specification.dialects:
            return f"{self.title} does not take the `{op.dialect}` dialect"
        return None if op.is_function else self.rule(op)

    def is_foreign(self, dialect: str) -> bool:
        """Whether the dialect lies on the way to other targets only."""
        return any(dialect in other.dialects for other in LEGALIZERS if other is not self.legalizer)


Owner = Target | Legalizer | Specification | Runner
"""Whose limit or defect a repair is for."""
