"""Runs passes on MLIR text, in the worker or in an outside program."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from tfviz import limits
from tfviz.engine import client, tools
from tfviz.errors import PassFailure, WorkerError
from tfviz.ir import blobs
from tfviz.pipelines import Pass, pipeline_text


@dataclass(frozen=True)
class Compiler:
    blobs: Path | None = None
    """The folder of the large constants that the text refers to, where it is light IR.
    The passes see a placeholder for each weight, so they fold none: `compilation.folding` does that."""

    def run(self, text: str, passes: Sequence[Pass]) -> str:
        """The module after `passes`, with locations. With no pass, it is verified and printed."""
        if not passes:
            return self._in_wheel(text, [])
        for tool, group in groupby(passes, key=lambda one: one.tool):
            together = list(group)
            text = self._in_tool(tool, text, together) if tool else self._in_wheel(text, together)
        return text

    def attempt(self, text: str, passes: Sequence[Pass]) -> str | PassFailure:
        try:
            return self.run(text, passes)
        except PassFailure as failure:
            return failure

    def _in_wheel(self, text: str, passes: list[Pass]) -> str:
        try:
            has_succeeded, result = client.call(
                "tfviz.engine.private:run_pipeline",
                blobs.hide(text),
                pipeline_text(passes),
                self.blobs,
                returns=tuple[bool, str],
                timeout=limits.pass_seconds(),
            )
        except WorkerError as error:
            if error.kind == "error":
                raise
            advice = " Set TFVIZ_PASS_TIMEOUT to allow more." if error.kind == "timeout" else ""
            raise PassFailure(error.kind, f"{error}{advice}", error.is_overrun) from None
        if not has_succeeded:
            raise PassFailure("error", result.strip())
        return blobs.reveal(result)

    def _in_tool(self, tool: str, text: str, passes: list[Pass]) -> str:
        if self.blobs is None:
            return tools.run(tool, text, pipeline_text(passes), limits.pass_seconds())
        hidden = blobs.as_resources(text) if tool == tools.MLIR_OPT else blobs.hide(text)
        text = "".join(blobs.expand(hidden, self.blobs))
        text = tools.run(tool, text, pipeline_text(passes), limits.pass_seconds())
        return blobs.reveal(blobs.from_resources(blobs.lighten(text, self.blobs)))
