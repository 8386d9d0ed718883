"""A `.tflite` file as a source."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfviz.engine import Libraries
from tfviz.ir import Op
from tfviz.ir.constants import blobs
from tfviz.sources.cached_imports import CachedImport
from tfviz.sources.program import Converter, Program
from tfviz.sources.request import Request
from tfviz.sources.source import Source, call_importer
from tfviz.sources.tflite.conversion import TfliteConversion
from tfviz.targets.formats import tflite_converter
from tfviz.targets.runners import tflite
from tfviz.targets.runners.model import Runner


class TfliteSource(Source):
    """No pass of TensorFlow's takes its module. Arm's converter reads the file itself."""

    def __init__(self, request: Request, is_cached: bool = True) -> None:
        tflite_converter.require()
        self._conversion = TfliteConversion()
        self.file = self._conversion.file
        cached = CachedImport(request) if is_cached else None
        if kept := cached and cached.read():
            function = "tflite.selecting:write_selection"
            call_importer(request.name, function, None, request, self.file, needs=Libraries.PASS_RUNNER)
        self.program = kept or call_importer(
            request.name, "tflite.importing:import_file", Program, request, self.file
        )
        if cached and kept is None:
            cached.write(self.program)
        self.converter = Converter(
            tflite_converter.PACKAGE, self._convert, self._conversion.edit, tflite_converter.custom_ops
        )

    def materialize(self, folder: Path, seed: int = 0) -> str:
        """Returns the module as it was imported, since the converter reads the weights from the file."""
        return self.program.ir

    def _convert(self, text: str, aside: Sequence[Op], folder: Path | None) -> str:
        converted = self._conversion.convert(text, aside, folder)
        self.program = replace(self.program, weights="real" if blobs.listed(converted) else "none")
        return converted if folder else blobs.elide(converted)

    def reference(self, inputs: dict[str, np.ndarray], seed: int = 0) -> list[np.ndarray]:
        return self.references[-1].run(self.program.ir, list(inputs.values()))

    @property
    def references(self) -> tuple[Runner, ...]:
        # The reference kernels define TFLite's arithmetic. But they lack some ops, and get a per-channel
        # `fully_connected` of more than two axes wrong, so the optimized ones have a say too.
        return tuple(tflite.interpreter(self.file, is_optimized) for is_optimized in (False, True))
