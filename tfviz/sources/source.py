"""Opening a source, and getting its real weights and results later."""

import shutil
import sys
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from tfviz import engine, limits, scratch
from tfviz.engine import Libraries
from tfviz.errors import InputError, UnknownName, WorkerError
from tfviz.ir import blobs, parse
from tfviz.sources.cached_imports import CachedImport
from tfviz.sources.decisions import deciding_ops, weights_behind
from tfviz.sources.inputs import as_names, as_specs
from tfviz.sources.program import Converter, Program
from tfviz.sources.recognition import SOURCES, as_request, require_unchanged
from tfviz.sources.request import TFLITE, Choices, Cut, Request
from tfviz.targets.formats import tflite_converter
from tfviz.targets.runners import tflite
from tfviz.targets.runners.model import Runner
from tfviz.targets.runners.references import reference_for
from tfviz.targets.runners.tensorflow_kernels import TENSORFLOW

_CACHED_SOURCES = 8
_OLDEST_TRACING_VERSION = (2, 16)
_Arrays = dict[str, np.ndarray]


class Source(ABC):
    program: Program
    converter: Converter | None = None
    """What takes it to a target, where TensorFlow's passes cannot."""
    can_change = False
    """Whether its weights may be others by the next call, as after training."""

    @abstractmethod
    def materialize(self, folder: Path, seed: int = 0) -> str:
        """Returns the module with its weights, the large ones in `folder`. Missing ones come from `seed`."""

    @abstractmethod
    def reference(self, inputs: _Arrays, seed: int = 0) -> list[np.ndarray] | None:
        """Returns the outputs of the source as it came, with the weights of `materialize`.

        Returns None for MLIR, and for a graph that does more than compute.
        """

    @property
    def references(self) -> tuple[Runner, ...]:
        """The runners that define what the source computes, the best first. A match with one is enough."""
        if runner := reference_for(parse(self.program.ir).dialect_counts()):
            return (runner,)
        # It may only return its inputs or constants, which TensorFlow can run.
        return (TENSORFLOW,) if self.program.parseable else ()

    def _with_integers(self, folder: Path) -> str:
        """Does as `materialize` does, but the float weights may stay stand-ins."""
        return self.materialize(folder)

    def _with_decisions_folded(self, program: Program) -> Program:
        self.program = program
        if not (deciding := deciding_ops(parse(program.ir), program.stand_ins)):
            return program
        # GPT-J's causal mask decides, and must not cost it the 24 GB of its other weights.
        needs_floats = any(op.results[0].is_float for op in weights_behind(deciding, program.stand_ins))
        with scratch.folder() as name:
            real = self.materialize(Path(name)) if needs_floats else self._with_integers(Path(name))
            text = _call(
                program.name,
                "decisions:fold_deciding_ops",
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


class _LoadedInWorker(Source):
    def __init__(self, request: Request) -> None:
        self._request = request
        cached = CachedImport(request)
        kept = cached.read()
        program = kept or self._import(None, 0)
        self._request = replace(
            request, model=request.model and replace(request.model, revision=program.revision)
        )
        self.program = kept or self._with_decisions_folded(program)
        if kept is None:
            cached.write(self.program)

    def materialize(self, folder: Path, seed: int = 0) -> str:
        if self.program.weights == "none":
            return self.program.ir
        _require_room(self.program, folder)
        require_unchanged(self._request)
        return self._import(folder, seed).ir

    def reference(self, inputs: _Arrays, seed: int = 0) -> list[np.ndarray] | None:
        if self.program.kind == "mlir":
            return None
        require_unchanged(self._request)
        return _call(
            self.program.name, "loading:run_source", list[np.ndarray] | None, self._request, inputs, seed
        )

    def _with_integers(self, folder: Path) -> str:
        return self._import(folder, 0, loads_floats=False).ir

    def _import(self, blob_folder: Path | None, seed: int, loads_floats: bool = True) -> Program:
        if self._request.format.startswith("mlir"):
            function, name = "mlir.reading:load_program", self._request.name
            return _call(
                name, function, Program, self._request, blob_folder, seed, needs=Libraries.PASS_RUNNER
            )
        arguments = self._request, blob_folder, seed, loads_floats and blob_folder is not None
        return _call(self._request.name, "loading:load_program", Program, *arguments)


class _Live(Source):
    can_change = True

    def __init__(self, source: Any, choices: Choices) -> None:
        if "tensorflow" not in sys.modules and not callable(source):
            raise InputError(
                f"Cannot lower a {type(source).__name__}. Give a TensorFlow model, or {SOURCES}."
            )
        _require_own_tensorflow()
        # The worker imports TensorFlow while this process traces.
        engine.start(Libraries.TENSORFLOW)
        from tfviz.sources import live

        self._name, self._kind, self._model = live.load(source, choices)
        self.program = self._with_decisions_folded(self._import(None))

    def materialize(self, folder: Path, seed: int = 0) -> str:
        _require_room(self.program, folder)
        # Even without stand-ins: training may have changed the variables since.
        return self._import(folder).ir

    def reference(self, inputs: _Arrays, seed: int = 0) -> list[np.ndarray] | None:
        return self._model.run(inputs)

    def _import(self, blob_folder: Path | None) -> Program:
        from tfviz.sources import live

        graph = live.for_engine(self._model.for_import(self._name, self._kind, blob_folder))
        return _call(self._name, "graphs.importer:import_graph", Program, graph)


class TfliteSource(Source):
    """No pass of TensorFlow's takes its module. Arm's converter reads the file itself."""

    def __init__(self, request: Request) -> None:
        tflite_converter.require()
        self._folder = scratch.folder()
        self._file = Path(self._folder.name, "model.tflite")
        cached = CachedImport(request)
        if kept := cached.read():
            function = "tflite.selecting:write_selection"
            _call(request.name, function, None, request, self._file, needs=Libraries.PASS_RUNNER)
        self.program = kept or _call(
            request.name, "tflite.importing:import_file", Program, request, self._file
        )
        if kept is None:
            cached.write(self.program)
        self.converter = Converter(tflite_converter.PACKAGE, self._convert, tflite_converter.custom_ops)
        self._converted = ""

    def materialize(self, folder: Path, seed: int = 0) -> str:
        """Returns the module as it was imported, since the converter reads the weights from the file."""
        return self.program.ir

    def _convert(self, folder: Path | None) -> str:
        own = Path(self._folder.name)
        self._converted = self._converted or tflite_converter.convert(self._file, own)
        self.program = replace(self.program, weights="real" if blobs.listed(self._converted) else "none")
        if folder is None:
            return blobs.elide(self._converted)
        for weight in blobs.listed(self._converted):
            if not (link := blobs.file_of(weight, folder)).exists():
                link.hardlink_to(blobs.file_of(weight, own))
        return self._converted

    def reference(self, inputs: _Arrays, seed: int = 0) -> list[np.ndarray]:
        return self.references[-1].run(self.program.ir, list(inputs.values()))

    @property
    def references(self) -> tuple[Runner, ...]:
        # The reference kernels define TFLite's arithmetic. But they lack some ops, and get a per-channel
        # `fully_connected` of more than two axes wrong, so the optimized ones have a say too.
        return tuple(tflite.interpreter(self._file, is_optimized) for is_optimized in (False, True))


class _Part(Source):
    """The part of another source that lies between some of its nodes. A check runs it op by op."""

    def __init__(self, whole: Source, where: Cut) -> None:
        self._whole, self._where, self.can_change = whole, where, whole.can_change
        self.program = self._cut(whole.program.ir, None)

    def materialize(self, folder: Path, seed: int = 0) -> str:
        return self._cut(self._whole.materialize(folder, seed), folder).ir

    def reference(self, inputs: _Arrays, seed: int = 0) -> list[np.ndarray] | None:
        return None

    def _cut(self, text: str, folder: Path | None) -> Program:
        whole = self._whole.program
        arguments = replace(whole, ir=""), text, self._where, folder
        return _call(whole.name, "cuts:cut", Program, *arguments, needs=Libraries.PASS_RUNNER)


def open_source(
    source: Any,
    inputs: Any = None,
    outputs: Any = None,
    signature: str | None = None,
    fixes_batch: bool = False,
    tags: Any = None,
) -> Source:
    """Import `source` with stand-in weights. A path, id or text that is unchanged is imported only once."""
    choices = Choices(as_specs(inputs), as_names(outputs), signature, tags=as_names(tags))
    if (request := as_request(source, choices)) is not None and request.format == TFLITE:
        return _open_tflite(request)
    where = Cut()
    unknown_name: UnknownName | None = None
    while True:
        try:
            whole = _open_whole(source, choices, fixes_batch)
            break
        except UnknownName as error:
            # What is not one of the source's own ends may be a node inside it.
            unknown_name = error
            inner = tuple(spec for spec in choices.inputs if spec.name not in error.choices)
            if error.what == "output" and choices.outputs:
                where, choices = replace(where, ends=choices.outputs), replace(choices, outputs=())
            elif error.what == "input" and inner:
                own = tuple(spec for spec in choices.inputs if spec not in inner)
                where, choices = replace(where, starts=(*where.starts, *inner)), replace(choices, inputs=own)
            else:
                raise
        except InputError as error:
            # Without a misspelt input, a model may not trace at all.
            raise unknown_name if unknown_name and where.starts else error from None
    is_cut = where.starts or where.ends or (choices.outputs and _has_unused_input(whole.program, choices))
    return _Part(whole, where) if is_cut else whole


def _has_unused_input(program: Program, choices: Choices) -> bool:
    module, named = parse(program.ir), {spec.name for spec in choices.inputs}
    pairs = zip(module.entry.arguments if module.entry else (), program.inputs, strict=False)
    return any(not value.users and tensor.name not in named for value, tensor in pairs)


def _open_whole(source: Any, choices: Choices, fixes_batch: bool) -> Source:
    request = as_request(source, choices)
    if request is None:
        return _Live(source, replace(choices, fixes_batch=fixes_batch))
    # Other formats are the same for every target, and so share one import.
    if request.format.startswith(("saved-model", "graphdef")):
        request = replace(request, choices=replace(request.choices, fixes_batch=fixes_batch))
    return _open_request(request)


_open_request = lru_cache(maxsize=_CACHED_SOURCES)(_LoadedInWorker)
_open_tflite = lru_cache(maxsize=1)(TfliteSource)


def _require_own_tensorflow() -> None:
    advice = "Or save the model as a .keras file or a SavedModel, and give its path."
    try:
        import tensorflow as tf
    except ImportError as error:
        raise InputError(
            f"A live model is traced with your own TensorFlow, which cannot be imported ({error}). "
            f"Run: pip install tensorflow. {advice}"
        ) from None
    if tuple(map(int, tf.__version__.split(".")[:2])) < _OLDEST_TRACING_VERSION:
        raise InputError(
            f"A live model needs TensorFlow {'.'.join(map(str, _OLDEST_TRACING_VERSION))} or later, and "
            f"yours is {tf.__version__}. Upgrade it. {advice}"
        )


def _require_room(program: Program, folder: Path) -> None:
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


def _call(
    name: str, function: str, returns: Any, *arguments: Any, needs: Libraries = Libraries.TENSORFLOW
) -> Any:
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
