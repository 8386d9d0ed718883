"""Opens whatever the user gives as a source."""

import sys
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from tfviz import engine, files, scratch
from tfviz.engine import Libraries
from tfviz.errors import InputError, UnknownName
from tfviz.ir import parse
from tfviz.ir.dialects.stablehlo import WRAPPER
from tfviz.sources import binaries
from tfviz.sources.cached_imports import CachedImport
from tfviz.sources.inputs import as_names, as_specs
from tfviz.sources.program import Program
from tfviz.sources.recognition import SOURCES, as_request, require_unchanged
from tfviz.sources.request import TFLITE, Choices, Cut, Export, Request
from tfviz.sources.source import Source, call_importer, require_room
from tfviz.sources.stablehlo.jax_models import is_jax
from tfviz.sources.stablehlo.source import JaxSource, Unwrapped
from tfviz.sources.tflite.source import TfliteSource

_CACHED_SOURCES = 8
_OLDEST_TRACING_VERSION = (2, 16)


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
        require_room(self.program, folder)
        require_unchanged(self._request)
        return self._import(folder, seed).ir

    def reference(self, inputs: dict[str, np.ndarray], seed: int = 0) -> list[np.ndarray] | None:
        if self.program.kind == "mlir":
            return None
        require_unchanged(self._request)
        return call_importer(
            self.program.name, "loading:run_source", list[np.ndarray] | None, self._request, inputs, seed
        )

    def _with_integers(self, folder: Path) -> str:
        return self._import(folder, 0, loads_floats=False).ir

    @cached_property
    def _as_text(self) -> Path:
        self._folder = scratch.folder()
        file = Path(self._folder.name, "printed.mlir")
        binaries.print_as_text(Path(self._request.location), file, self._request.name)
        return file

    def _import(self, blob_folder: Path | None, seed: int, loads_floats: bool = True) -> Program:
        if self._request.format.startswith("mlir"):
            function, name = "mlir.reading:load_program", self._request.name
            request = self._request
            if request.format == "mlir-binary":
                request = replace(request, format="mlir", location=str(self._as_text))
                request = replace(request, export=Export(binaries.platform_of(Path(self._request.location))))
            return call_importer(
                name, function, Program, request, blob_folder, seed, needs=Libraries.PASS_RUNNER
            )
        arguments = self._request, blob_folder, seed, loads_floats and blob_folder is not None
        return call_importer(self._request.name, "loading:load_program", Program, *arguments)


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
        from tfviz.sources.tf import live

        self._name, self._kind, self._model = live.load(source, choices)
        self.program = self._with_decisions_folded(self._import(None))

    def materialize(self, folder: Path, seed: int = 0) -> str:
        require_room(self.program, folder)
        # Even without stand-ins: training may have changed the variables since.
        return self._import(folder).ir

    def reference(self, inputs: dict[str, np.ndarray], seed: int = 0) -> list[np.ndarray] | None:
        return self._model.run(inputs)

    def _import(self, blob_folder: Path | None) -> Program:
        from tfviz.sources.tf import live

        graph = live.for_engine(self._model.for_import(self._name, self._kind, blob_folder))
        return call_importer(self._name, "graphs.importer:import_graph", Program, graph)


class _Part(Source):
    """The part of another source that lies between some of its nodes. A check runs it op by op."""

    def __init__(self, whole: Source, where: Cut) -> None:
        self._whole, self._where, self.can_change = whole, where, whole.can_change
        self.program = self._cut(whole.program.ir, None)

    def materialize(self, folder: Path, seed: int = 0) -> str:
        return self._cut(self._whole.materialize(folder, seed), folder).ir

    def _cut(self, text: str, folder: Path | None) -> Program:
        whole = self._whole.program
        arguments = replace(whole, ir=""), text, self._where, folder
        return call_importer(
            whole.name, "preparing.cuts:cut", Program, *arguments, needs=Libraries.PASS_RUNNER
        )


def open_source(
    source: Any,
    inputs: Any = None,
    outputs: Any = None,
    signature: str | None = None,
    fixes_batch: bool = False,
    tags: Any = None,
    keeps_lstms: bool = False,
) -> Source:
    """Import `source` with stand-in weights. A path, id or text that is unchanged is imported only once."""
    choices = Choices(as_specs(inputs), as_names(outputs), signature, tags=as_names(tags))
    if (request := as_request(source, choices)) is not None and request.format == TFLITE:
        return _open_tflite(request)
    if request is None or request.format.startswith(("saved-model", "graphdef", "keras")):
        choices = replace(choices, keeps_lstms=keeps_lstms)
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
        choices = replace(choices, fixes_batch=fixes_batch)
        if isinstance(source, bytes | bytearray):
            return _from_bytes(source, choices)
        return JaxSource(source, choices) if is_jax(source) else _unwrapped(_Live(source, choices))
    # Other formats are the same for every target, and so share one import.
    if request.format.startswith(("saved-model", "graphdef", "mlir")):
        request = replace(request, choices=replace(request.choices, fixes_batch=fixes_batch))
    return _open_request(request)


def _unwrapped(source: Source) -> Source:
    has_wrapper = source.program.parseable and f'"{WRAPPER}"' in source.program.ir
    return Unwrapped(source) if has_wrapper else source


def _from_bytes(content: bytes | bytearray, choices: Choices) -> Source:
    with scratch.folder() as folder:
        (file := Path(folder, "module")).write_bytes(content)
        if not content or not (binaries.is_binary(bytes(content[:8])) or binaries.holds_artifact(file)):
            raise InputError(
                "Cannot lower these bytes, which are neither StableHLO nor TOSA. Give a file's path."
            )
        export = Export(binaries.platform_of(file))
        binaries.print_as_text(file, file, "The serialized module")
        return _unwrapped(
            _LoadedInWorker(
                Request("serialized module", "mlir-text", files.read_text(file), choices, export=export)
            )
        )


@lru_cache(maxsize=_CACHED_SOURCES)
def _open_request(request: Request) -> Source:
    return _unwrapped(_LoadedInWorker(request))


_open_tflite = lru_cache(maxsize=1)(TfliteSource)


def _require_own_tensorflow() -> None:
    advice = "Or save the model as a .keras file or a SavedModel, and give its path."
    try:
        import tensorflow as tf
    except ImportError as error:
        if "jax" in sys.modules:
            raise InputError(
                "For a function of JAX, give `jax.jit(function)` with `inputs`, or the result of "
                f"`jax.export.export`. Any other needs TensorFlow, which cannot be imported ({error})."
            ) from None
        raise InputError(
            f"A live model is traced with your own TensorFlow, which cannot be imported ({error}). "
            f"Run: pip install tensorflow. {advice}"
        ) from None
    if tuple(map(int, tf.__version__.split(".")[:2])) < _OLDEST_TRACING_VERSION:
        raise InputError(
            f"A live model needs TensorFlow {'.'.join(map(str, _OLDEST_TRACING_VERSION))} or later, and "
            f"yours is {tf.__version__}. Upgrade it. {advice}"
        )
