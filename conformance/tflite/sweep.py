"""Lowers and checks each file as a user would, with and without repairs."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tfviz
from conformance.sweep import Outcome
from conformance.tflite.models import NUMBER_FORMATS, ModelCase
from tfviz import scratch
from tfviz.sources import open_source
from tfviz.targets.runners.model import NotRun


@dataclass(frozen=True)
class SweptFile:
    case: ModelCase
    number_format: str
    stock: Outcome
    repaired: Outcome
    is_known: bool
    """Whether the status said `wrong` before any check."""

    @property
    def is_news(self) -> bool:
        """Whether a wrong result is unknown or unmended, or a right one is called wrong."""
        is_misjudged = self.stock.state == ("right" if self.is_known else "wrong")
        return is_misjudged or self.repaired.state == "wrong"

    def __str__(self) -> str:
        known = " (a known miscompile)" if self.is_known else ""
        outcomes = f"is {self.stock.state}{known}, and with repairs {self.repaired.state}"
        detail = self.repaired.detail or self.stock.detail
        return f"{self.case} in {self.number_format} {outcomes}. {detail}".strip()


def sweep_models(cases: Iterable[ModelCase]) -> list[SweptFile]:
    swept = []
    with scratch.folder() as folder:
        for case in cases:
            for number_format in NUMBER_FORMATS:
                if content := case.converted(number_format):
                    (file := Path(folder, "case.tflite")).write_bytes(content)
                    swept += [sweep_file(case, number_format, file)] if _runs(file) else []
    return swept


def sweep_file(case: ModelCase, number_format: str, file: Path) -> SweptFile:
    stock = tfviz.lower(file)
    is_known = stock.status == "wrong"
    is_plain = all(finding.cause == "edge-case" for finding in stock.findings)
    outcome = _outcome(stock)
    repaired = outcome
    if not is_plain:
        run = tfviz.lower(file, repair=True)
        repaired = Outcome("wrong", run.findings[0].message) if run.status == "wrong" else _outcome(run)
    return SweptFile(case, number_format, outcome, repaired, is_known)


def _runs(file: Path) -> bool:
    """Whether TFLite has a kernel for the op in this format. The inputs do not matter for that."""
    source = open_source(file)
    try:
        source.reference({x.name: np.ones(x.shape or (), x.dtype) for x in source.program.inputs})  # type: ignore[arg-type]
    except NotRun:
        return False
    return True


def _outcome(run: tfviz.Lowering) -> Outcome:
    if run.leftover or run.status == "failed":
        is_refused = all(name.startswith(("tosa.", "func.")) for name in run.leftover)
        return Outcome("invalid" if is_refused else "not lowered", " ".join(run.leftover))
    check = run.check()
    if check.outcome == "not run":
        return Outcome("not run", check.reason)
    return Outcome("right" if check.outcome == "match" else "wrong", check.reason)
