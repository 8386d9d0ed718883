"""Runs passes on MLIR text, in the worker or in an outside program."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from tfviz import limits
from tfviz.engine import client, tools
from tfviz.engine.libraries import Libraries
from tfviz.errors import PassFailure, WorkerError
from tfviz.ir.constants import blobs
from tfviz.ir.editing.signatures import for_other_tools
from tfviz.pipelines import Pass, pipeline_text


@dataclass(frozen=True)
class Compiler:
    blobs: Path | None = None
    """The folder of the large constants that the text refers to, where it is light IR.
    The passes see a placeholder for each weight, so they fold none: `compilation.folding` does that."""
    seconds: float | None = None
    """The time limit for one run, if it is not the usual one for a pass."""

    def run(self, text: str, passes: Sequence[Pass]) -> str:
        """Returns the module after `passes`, with locations. With no pass, it is verified and printed."""
        if not passes:
            return self._in_wheel(text, [])
        for _, group in groupby(passes, key=lambda each: (each.tool, each.settings, each.is_converter)):
            together = list(group)
            if together[0].is_converter:
                text = self.convert(text)
            else:
                text = self._in_tool(text, together) if together[0].tool else self._in_wheel(text, together)
        return text

    def convert(self, text: str, dumps: Path | None = None) -> str:
        """Returns the module after TFLite's converter, which writes each of its passes into `dumps`."""
        # Weights and dumps make it as slow as an import. No probe has either.
        seconds = limits.IMPORT_SECONDS if self.blobs or dumps else None
        arguments = text, self.blobs, dumps
        return self._in_worker("compilation.tflite.running:convert", arguments, Libraries.TENSORFLOW, seconds)

    def attempt(self, text: str, passes: Sequence[Pass]) -> str | PassFailure:
        try:
            return self.run(text, passes)
        except PassFailure as failure:
            return failure

    def _in_wheel(self, text: str, passes: list[Pass]) -> str:
        arguments = blobs.hide(text), pipeline_text(passes), self.blobs
        return blobs.reveal(
            self._in_worker("engine.pass_runner:run_pipeline", arguments, Libraries.PASS_RUNNER)
        )

    def _in_worker(
        self, function: str, arguments: Sequence[object], needs: Libraries, seconds: float | None = None
    ) -> str:
        try:
            has_succeeded, result = client.call(
                f"tfviz.{function}",
                *arguments,
                returns=tuple[bool, str],
                timeout=self.seconds or max(seconds or 0, limits.pass_seconds()),
                needs=needs,
            )
        except WorkerError as error:
            if error.kind == "error":
                raise
            advice = " Set TFVIZ_PASS_TIMEOUT to allow more." if error.kind == "timeout" else ""
            raise PassFailure(error.kind, f"{error}{advice}", error.is_overrun) from None
        if not has_succeeded:
            raise PassFailure("error", result.strip())
        return result

    def _in_tool(self, text: str, passes: list[Pass]) -> str:
        first = passes[0]
        if first.is_appended:
            # The user's passes may fold weights, so they get the module that `write` would give.
            text = for_other_tools(text)
        elif self.blobs is not None:
            text = blobs.as_resources(text) if first.tool == tools.MLIR_OPT else blobs.hide(text)
        if self.blobs is not None:
            text = "".join(blobs.expand(text, self.blobs))
        seconds = self.seconds or limits.pass_seconds()
        text = tools.run(first.tool, text, pipeline_text(passes), seconds, first.settings)
        return (
            text
            if self.blobs is None
            else blobs.reveal(blobs.from_resources(blobs.lighten(text, self.blobs)))
        )
