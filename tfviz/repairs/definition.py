"""What a repair and a defect are, and the decorators that make them."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import wraps
from typing import Any, Literal, get_args

import numpy as np

from tfviz.errors import InputError, unknown
from tfviz.ir import Op, Value
from tfviz.ir.dialects import stablehlo
from tfviz.pipelines import Pass
from tfviz.probing.specs import OpSpec
from tfviz.repairs.builder import Builder
from tfviz.targets import TARGETS, Backend, Owner, Target, TargetChoice, target_named
from tfviz.targets.legalizers import LEGALIZERS, Legalizer

Stage = Literal["source", "early", "main", "late", "tflite", "converted"]
"""When a repair runs: on StableHLO before it is raised, on the first `tf` module, before legalization, or
on the final module. For a `.tflite` file, it runs before or after Arm's converter."""
LATE_STAGES: tuple[Stage, ...] = ("late", "converted")
"""The stages that follow legalization."""
OpRewrite = Callable[[Op, Builder], Value | Sequence[Value] | None]


CANONICALIZER = Pass("canonicalize")
"""The owner of the defects of `canonicalize`. It runs before a legalizer, so they are found in the import."""
_BEFORE_LEGALIZING = ("tf", "tf_device", "tf_executor", "func", "arith", "tensor")

Culprit = Owner | Pass | None
"""The owner of a defect. It is None for one that both of TensorFlow's legalizers have."""


class Order(IntEnum):
    """Within a stage, a repair waits until those of a lower order have nothing left to do."""

    USER = 0
    STRUCTURE = 1
    """Control flow and the like, whose tidying passes would undo later repairs."""
    FLATTENING = 2
    """The control flow that is left once all which constants decide has gone."""
    COMPOSITE = 3
    """Ops that become other ops which may need a repair themselves."""
    PLAIN = 4
    FINISH = 5
    """Element types and ranks, once the ops are settled."""


@dataclass(frozen=True, eq=False)
class ModelExample:
    """An example of a defect in an op that only a converter makes, such as a `tfl` op."""

    function: Callable[..., Any]
    """Takes the `tensorflow` module and a tensor for each input. It converts to the defect's first op."""
    inputs: tuple[np.ndarray, ...]
    """Values on which the result is wrong."""
    number_format: Literal["float", "mixed", "int8", "int16"] = "float"
    """What the model is converted to. `mixed` is int8 with float inputs and outputs. With integer inputs,
    `inputs` give only their shapes."""


@dataclass(frozen=True, eq=False)
class Defect:
    """A form of an op that lowers with no error, and then gives wrong values."""

    name: str
    owner: Culprit
    is_present: Callable[[Op], bool]
    explanation: str
    examples: tuple[OpSpec | ModelExample | str, ...]
    """The tests show that each goes wrong and is recognised, and that it is right after any repair. A string
    is the name of one of the sweep's StableHLO cases."""
    ops: tuple[str, ...]
    """The full names of the ops that can have the form."""
    is_edge_case: bool = False
    """Whether it shows only on NaN, infinity or the limits of a type, and so leaves the status alone."""
    is_refused: bool = False
    """Whether the target's runner stops at the op, and so gives no values at all."""

    def __call__(self, op: Op) -> bool:
        return op.name in self.ops and self.is_present(op)

    def concerns(self, target: Target) -> bool:
        if self.owner is None:
            return target.legalizer in LEGALIZERS
        return self.owner in (CANONICALIZER, *target.parts)


@dataclass(frozen=True)
class Repair:
    """A rewrite of ops, as the decorator `tfviz.repair` returns it. Pass it to `lower` in `repair=[...]`."""

    name: str
    """The name of its step."""
    function: Callable[..., Any]
    ops: tuple[str, ...]
    """The ops that `function` is called on. With none, it is called once on the whole module."""
    owners: tuple[Owner, ...]
    """The repair applies to targets that have one of these as a part, or to all if there is none."""
    mends: tuple[Defect, ...]
    stage: Stage
    order: Order
    tidy: str
    """TensorFlow's passes to run after it has fired."""
    is_lossy: bool = False
    """Whether the repair changes values, and so runs only if it is asked for by name."""
    is_for_backends: bool = False
    """Whether the repair has something to do only where a backend lacks an op."""
    targets: tuple[str, ...] = ()
    """The repair applies to the targets and backends of these names, or to all if there is none."""
    listed_ops: tuple[str, ...] = ()
    """The ops that the manual lists for a repair that is called on the whole module."""

    def serves(self, target: Target) -> bool:
        if self.is_for_backends and target.backend is None and target.rule is None:
            return False
        is_named = not self.targets or not {target.name, target.twin, target.label}.isdisjoint(self.targets)
        return is_named and (not self.owners or any(owner in target.parts for owner in self.owners))


def tf_ops(names: str) -> tuple[str, ...]:
    """Returns the full names of the tf ops in a list such as "Sum Prod"."""
    return tuple(f"tf.{name}" for name in names.split())


def defect(
    owner: Culprit,
    ops: str,
    *examples: OpSpec | ModelExample | str,
    is_edge_case: bool = False,
    is_refused: bool = False,
) -> Callable[[Callable[[Op], bool]], Defect]:
    """Makes a defect of the function that recognises it, whose docstring says what goes wrong.

    `ops` is a list such as "Sum Prod", of names in the dialect that `owner` lowers.
    """
    dialect = owner.source_dialect if isinstance(owner, Legalizer) else "tf"
    names = tuple(f"{dialect}.{name}" for name in ops.split())

    def decorate(is_present: Callable[[Op], bool]) -> Defect:
        name, explanation = is_present.__name__.replace("_", " "), " ".join(str(is_present.__doc__).split())
        return Defect(name, owner, is_present, explanation, examples, names, is_edge_case, is_refused)

    return decorate


def repair(
    *ops: str, name: str = "", targets: TargetChoice | Iterable[TargetChoice] = (), **settings: Any
) -> Callable[[OpRewrite], Repair]:
    """Makes a repair of a function `(op, build)`, which is called on each op with one of these names.

    The function returns the value or values that replace the op's results. It returns None
    where the op needs no repair, and raises `Decline` where it needs one but cannot have it.

    Args:
        *ops: The full names of the ops to repair, such as "tf.Softplus". They may instead be ops of a source
            in StableHLO, such as "stablehlo.custom_call".
        name: The name of the repair's step. The default is the function's name.
        targets: The targets or backends that it applies to. The default is all.
        **settings: Options for built-in repairs. `stage="late"` runs a repair on the lowered ops.

    Example:
        @tfviz.repair("tf.Tanh", targets=["tosa"])
        def tanh_by_sigmoid(op, build):
            [x] = op.operands
            return build.sub(build.mul(build.apply("Sigmoid", build.mul(x, 2)), 2), 1)
    """
    if not ops or not all(isinstance(op, str) and "." in op for op in ops):
        raise InputError('Name the ops to repair with their dialect, as in @tfviz.repair("tf.Softplus").')
    if all(op.partition(".")[0] in stablehlo.DIALECTS for op in ops):
        settings.setdefault("stage", "source")
    for op in ops:
        _require_seen(op, settings.get("stage", "main"))
    chosen = (targets,) if isinstance(targets, str | os.PathLike | Backend) else targets
    labels, decorate = (
        tuple(target_named(choice).label for choice in chosen),
        rule(*ops, name=name, **settings),
    )
    return lambda function: replace(decorate(function), targets=labels)


def _require_seen(op: str, stage: Stage) -> None:
    dialect, _, rest = op.partition(".")
    if dialect == "tf" and not re.fullmatch(r"[A-Z_][\w>]*", rest):
        raise InputError(f"A repair never sees {op}. Name the op as the explorer shows it, such as tf.AddV2.")
    if stage == "source" and dialect in stablehlo.DIALECTS:
        return
    if dialect == "tfl":
        raise InputError(
            f"A repair never sees {op}. Write it for the `tf` op that {op} equals: it then also runs "
            "where tfviz lowers an op of a .tflite file as that op."
        )
    if dialect not in _BEFORE_LEGALIZING and stage != "late":
        sources = {
            made: tf for target in TARGETS.values() for tf, made in target.specification.counterparts.items()
        }
        source = f": {sources[op]}" if op in sources else ", which a finding names"
        raise InputError(
            f"A repair never sees {op}, as it runs on `tf` ops. Repair the op that it comes from{source}."
        )


def rule(
    *ops: str,
    name: str = "",
    owner: Owner | list[Owner] | None = None,
    mends: Iterable[Defect] = (),
    stage: Stage = "main",
    order: Order | None = None,
    tidy: str = "",
    is_lossy: bool = False,
    is_for_backends: bool = False,
    is_on_module: bool = False,
) -> Callable[[Callable[..., Any]], Repair]:
    """Makes a built-in repair of a function.

    With `ops`, the function is as for `repair`. With `mends` alone, it is called on just the ops that have
    those defects. With neither, or `is_on_module`, it takes a `Patch` and returns how many ops it rewrote.
    """
    if stage not in get_args(Stage):
        raise unknown("stage", stage, get_args(Stage))
    mends = tuple(mends)
    culprits = [defect.owner for defect in mends if isinstance(defect.owner, Owner)]
    owners = owner if isinstance(owner, list) else [owner] if owner else []
    owners = owners or (culprits if not ops and len(culprits) == len(mends) else [])
    called_on = ops or tuple(dict.fromkeys(op for defect in mends for op in defect.ops))
    called_on = () if is_on_module else called_on

    def decorate(function: Callable[..., Any]) -> Repair:
        @wraps(function)
        def on_defects(op: Op, build: Builder) -> Any:
            return (
                function(op, build)
                if any(defect.concerns(build.target) and defect(op) for defect in mends)
                else None
            )

        return Repair(
            name or function.__name__.strip("_").replace("_", "-"),
            on_defects if called_on and not ops else function,
            called_on,
            tuple(owners),
            mends,
            stage,
            order if order is not None else Order.PLAIN if called_on else Order.STRUCTURE,
            tidy,
            is_lossy,
            is_for_backends,
        )

    return decorate
