"""What every source has: its module, and a way to get its real weights and its results later."""

import shutil
from abc import ABC, abstractmethod
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from tfviz import engine, limits, scratch
from tfviz.engine import Libraries
from tfviz.errors import InputError, WorkerError
from tfviz.ir import parse
from tfviz.sources.preparing.decisions import deciding_ops, weights_behind
from tfviz.sources.program import Converter, Program
from tfviz.targets.runners.model import Runner
from tfviz.targets.runners.references import reference_for
from tfviz.targets.runners.tensorflow_kernels import TENSORFLOW


class Source(ABC):
    program: Program
    converter: Converter | None = None
    """What takes it to a target, where TensorFlow's passes cannot."""
    can_change = False
    """Whether its weights may be others by the next call, as after training."""

    @abstractmethod
    def materialize(self, folder: Path, seed: int = 0) -> str:
        """Returns the module with its weights, the large ones in `folder`. Missing ones come from `seed`."""

    def reference(self, inputs: dict[str, np.ndarray], seed: int = 0) -> list[np.ndarray] | None:
        """Returns the outputs of the source as it came, with the weights of `materialize`.

        Returns None for MLIR, for a part of a model, and for a graph that does more than compute.
        """
        return None

    @property
    def references(self) -> tuple[Runner, ...]:
        """The runners that define what the source computes, the best first. A match with one is enough."""
        if runner := reference_for(parse(self.program.ir).dialect_counts()):
            return (runner,)
        # It may only return its inputs or constants, which TensorFlow can run.
        return (TENSORFLOW,) if self.program.parseable else ()

    def _with_integers(self, folder: Path) -> str:
        """Returns the module with its real integer weights. The float weights may stay stand-ins."""
        return self.materialize(folder)

    def _with_decisions_folded(self, program: Program) -> Program:
        self.program = program
        if not (deciding := deciding_ops(parse(program.ir), program.stand_ins)):
            return program
        # GPT-J's causal mask decides, and must not cost it the 24 GB of its other weights.
        needs_floats = any(op.results[0].is_float for op in weights_behind(deciding, program.stand_ins))
        with scratch.folder() as name:
            real = self.materialize(Path(name)) if needs_floats else self._with_integers(Path(name))
            text = call_importer(
                program.name,
                "preparing.decisions:fold_deciding_ops",
                str,
                program.ir,
                program.stand_ins,
                real,
                Path(name),
            )
        weights = "real" if program.weights == "real" or not needs_floats else "seeded random"
        note = f"Values that may decide a branch or a shape were computed from the {weights} weights."
        return replace(
            program, ir=text, notes=(*program.notes, note) if text != program.ir else program.notes
        )


def require_room(program: Program, folder: Path) -> None:
    """Raises `InputError` unless the weights fit both in memory and on the disk of `folder`."""
    for room, what, advice in (
        (psutil.virtual_memory().total, "this machine's memory is", "Use a larger machine"),
        (
            shutil.disk_usage(folder).free,
            "the free space for temporary files is",
            "Set TMPDIR to a larger disk",
        ),
    ):
        if program.weight_bytes > room:
            raise InputError(
                f"{program.name} has {program.weight_bytes / limits.MB:,.0f} MB of weights, and {what} "
                f"{room / limits.MB:,.0f} MB. {advice}, or lower a part of it by naming outputs."
            )


def call_importer(
    name: str, function: str, returns: Any, *arguments: Any, needs: Libraries = Libraries.TENSORFLOW
) -> Any:
    """Calls a `function` of this package in the worker. If that crashes, the source `name` is at fault."""
    try:
        return engine.call(
            f"tfviz.sources.{function}",
            *arguments,
            returns=returns,
            timeout=limits.IMPORT_SECONDS,
            needs=needs,
        )
    except WorkerError as error:
        reason = str(error).partition("\n")[0][:400].rstrip(".")
        raise InputError(
            f"Cannot load {name}. {reason}. Check that TensorFlow itself can load it."
        ) from error
