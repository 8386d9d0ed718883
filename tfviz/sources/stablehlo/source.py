"""The sources that hold StableHLO, which this process first has to get as text."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfviz import files, scratch
from tfviz.engine import Libraries
from tfviz.ir import parse
from tfviz.ir.attributes import encode
from tfviz.ir.dialects.stablehlo import WRAPPER
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.parsing.syntax import unquote_bytes
from tfviz.sources import binaries
from tfviz.sources.program import Program
from tfviz.sources.request import Choices, Request
from tfviz.sources.source import Source, call_importer, require_room
from tfviz.sources.stablehlo.jax_models import JaxModel


class JaxSource(Source):
    """One of JAX's own objects, or a Keras model that runs on JAX."""

    def __init__(self, source: Any, choices: Choices) -> None:
        choices.refuse_signature()
        self._model, self._choices = JaxModel(source, choices.inputs), choices
        self._folder, self._exported_state = scratch.folder(), b""
        self.can_change = self._model.kind == "keras"
        program = self._import(None)
        # An export cannot tell a model's parameters from its other constants, so all are kept private.
        constants = (op for op in parse(program.ir).ops if op.is_constant and op.results[0].is_float)
        scalars = self._model.scalar_variables()
        private = (x for op in constants for x in op.results if x.sizes or float(x.constant) in scalars)  # type: ignore[arg-type]
        self.program = replace(
            program,
            kind=self._model.kind,
            variables=tuple(x.producer.origin for x in private if x.producer),
            notes=(*self._model.notes, *program.notes),
            traced_with=self._model.versions(),
        )

    def materialize(self, folder: Path, seed: int = 0) -> str:
        require_room(self.program, folder)
        return self._import(folder).ir

    def _import(self, blob_folder: Path | None) -> Program:
        file, name = Path(self._folder.name, "exported.mlir"), self._model.name
        if (state := self._model.state()) != self._exported_state:
            files.write_text(file, self._model.text())
            self._exported_state = state
        request = Request(name, "mlir", str(file), self._choices, export=self._model.export)
        arguments = request, blob_folder, 0
        return call_importer(
            name, "mlir.reading:load_program", Program, *arguments, needs=Libraries.PASS_RUNNER
        )


class Unwrapped(Source):
    """Another source, with the StableHLO of each `tf.XlaCallModule` in the place of that op."""

    def __init__(self, whole: Source) -> None:
        self._whole, self.can_change, self._folder = whole, whole.can_change, scratch.folder()
        self.program = self._opened(whole.program.ir, None)

    def materialize(self, folder: Path, seed: int = 0) -> str:
        if self.program.weights == "none" and not self.can_change:
            return self.program.ir
        return self._opened(self._whole.materialize(folder, seed), folder).ir

    def _opened(self, text: str, blob_folder: Path | None) -> Program:
        module, name = parse(text), self._whole.program.name
        rewriter, texts = Rewriter(module), dict[str, Path]()
        for op in module.ops:
            if op.name == WRAPPER:
                file = self._printed(unquote_bytes(op.attributes["module"]), f"The `{WRAPPER}` of {name}")
                rewriter.set_attributes(op, {"module": encode(file.name)})
                texts[file.name] = file
        arguments = replace(self._whole.program, ir=rewriter.text()), texts, blob_folder
        function = "stablehlo.wrapped:open_wrappers"
        return call_importer(name, function, Program, *arguments, needs=Libraries.PASS_RUNNER)

    def _printed(self, content: bytes, name: str) -> Path:
        file = Path(self._folder.name, hashlib.sha256(content).hexdigest())
        if not file.exists():
            file.write_bytes(content)
            if binaries.is_binary(content):
                binaries.print_as_text(file, file, name)
        return file
