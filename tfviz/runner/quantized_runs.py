"""A finished run through quantization, and the one record of its two halves."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from tfviz import checks, files
from tfviz.errors import TfvizError
from tfviz.progress import Progress
from tfviz.quantization.samples import Samples
from tfviz.record.check import Check
from tfviz.record.model import CALIBRATING, QUANTIZER, Cause, Finding, Record, StepRecord
from tfviz.record.quantized import dequantized
from tfviz.record.verdict import assess
from tfviz.repairs.rules.tflite_target import BELOW_A_STEP, overflowing_softplus
from tfviz.runner import evaluation, writing
from tfviz.runner.runs import Run
from tfviz.targets import TARGETS
from tfviz.wording import some

_BELOW_A_STEP = {op for defect in BELOW_A_STEP for op in defect.ops}
_ON_A_SAMPLE = "The float model differs from the source on a calibration sample, whose values are not shown."


@dataclass(frozen=True, kw_only=True)
class QuantizedRun(Run):
    """A run in two halves. Its record has the steps of both, with those of the quantizer between them."""

    before: Run | None
    """The way to the float file. None where the source is such a file."""
    middle: Record
    """The steps up to the quantized file, with its accuracy."""
    after: Run | None
    """The way on from the quantized file. None where that file is the target, or was not made."""
    samples: Samples = field(repr=False)
    folder: TemporaryDirectory[str] = field(repr=False)
    """Holds the quantized file."""
    run_without_repairs: Callable[[], Run] = field(repr=False)

    @property
    def weight_bytes(self) -> int:
        half = self.before or self.after
        return half.weight_bytes if half else 0

    def checked(
        self,
        inputs: object = None,
        seed: int = 0,
        on: str | None = None,
        progress: Progress | None = None,
        tolerance: float | None = None,
    ) -> Run:
        """Compares the module with the quantized model, and the float file with the source."""
        if self.record.steps[-1].outcome == "failed" and self.after is None:
            failed = Check(reason="The lowering failed, so there is no module to run.")
            return replace(self, record=replace(self.record, check=failed))
        self._require_same_weights()
        sample = next(iter(self.samples))
        if self.after:
            after = self.after.checked(inputs, seed, on, progress, tolerance)
            before = self.before and _on_a_sample(self.before, sample, progress=progress)
            start, own = len(self.middle.steps) - 1, after.record.check
            own = replace(own, steps={start + index: matches for index, matches in own.steps.items()})
            return self.with_halves(before, after, _joined_check(before, own))
        given = {} if inputs is None else checks.given_inputs(inputs, self.record.inputs)
        tensors = {tensor.name: tensor for tensor in self.record.inputs}
        sample |= {name: dequantized(array, tensors[name]) for name, array in given.items()}
        TARGETS[self.record.target].runner_named(on)
        before = self.before and _on_a_sample(self.before, sample, seed, on, progress, tolerance)
        return self.with_halves(before, None, _joined_check(before, self._own_check(sample)))

    def _own_check(self, sample: dict[str, np.ndarray]) -> Check:
        try:
            self.evaluate(sample)
        except TfvizError as error:
            return Check(reason=str(error))
        method = "The module is the quantized model itself, and TFLite's interpreter ran it on one sample."
        return Check("match", reason="", method=method, is_unchanged=True)

    def realized(self, progress: Progress | None = None) -> Run:
        self._require_same_weights()
        after = self.after and self.after.realized(progress)
        return self.with_halves(self.before, after, self.record.check)

    def write(self, path: files.PathLike, notice: str = "") -> str:
        notice = notice or writing.notice_of(self.verdict)
        if self.after:
            return replace(self.after, sources=self.sources).write(path, notice)
        notice = writing.with_format_notice(notice, self.record, path)
        writing.write(self.record, Path(self.folder.name), path, self.sources, notice)
        return notice

    def evaluate(self, inputs: object) -> dict[str, np.ndarray]:
        # The quantized file does not record the ranges of the source's inputs.
        if self.before:
            evaluation.require_in_range(inputs, self.record.inputs, self.before.domains)
        return (
            self.after.evaluate(inputs)
            if self.after
            else evaluation.evaluate(self.record, Path(self.folder.name), inputs)
        )

    def without_repairs(self) -> Record | None:
        if self.before and any(step.kind == "repair" for step in self.before.record.steps):
            return self.run_without_repairs().record
        stock = self.after.without_repairs() if self.after else None
        return stock and replace(
            _joined(self.middle, self.before.record if self.before else None, stock), repair=False
        )

    def with_halves(self, before: Run | None, after: Run | None, check: Check) -> "QuantizedRun":
        record = _joined(self.middle, before.record if before else None, after.record if after else None)
        return replace(self, record=replace(record, check=check), before=before, after=after)

    def _require_same_weights(self) -> None:
        if self.before and self.middle.accuracy and self.before.has_other_weights():
            raise TfvizError("The model's weights have changed since it was quantized. Lower it again.")


def obstacle_to_calibration(record: Record) -> str:
    """Returns why the float model of `record` cannot be calibrated, or "" if it can."""
    verdict = assess(record)
    if verdict.status in ("complete", "wrong"):
        return ""
    if verdict.leftover:
        return f"TFLite has no built-in op for {some(verdict.leftover, 3)}, so it cannot run the model."
    return "TFLite's converter made no model to run on the samples."


def stopped(record: Record, asked: Record, obstacle: str) -> Record:
    """Returns the steps to a float file, `record`, as a lowering to the target of `asked` that failed."""
    last = record.steps[-1]
    failed = StepRecord(
        CALIBRATING, "pass", "failed", last.ir, tool=QUANTIZER, diagnostic=obstacle, failure="error"
    )
    steps = record.steps if last.outcome == "failed" else (*record.steps, failed)
    return replace(record, steps=steps, target=asked.target, backend=asked.backend, arguments=asked.arguments)


def _joined(middle: Record, before: Record | None, after: Record | None) -> Record:
    """Returns `middle`, which has the steps up to the quantized file, with what the two halves found."""
    is_mismatch = before is not None and before.check.outcome == "mismatch"
    earlier = [
        found for found in (before.findings if before else ()) if is_mismatch or _still_holds(found, middle)
    ]
    record = replace(middle, findings=(*earlier, *middle.findings))
    if after is None:
        return record
    # The notes say which layers stay float, and why.
    later = [found for found in after.findings if found.cause != Cause.STILL_FLOAT]
    return replace(
        record,
        steps=(*middle.steps[:-1], replace(middle.steps[-1], ir=after.steps[0].ir), *after.steps[1:]),
        inputs=after.inputs,
        outputs=after.outputs,
        notes=tuple(dict.fromkeys([*middle.notes, *after.notes])),
        declined=(*middle.declined, *after.declined),
        validation=after.validation,
        realized=after.realized,
        findings=tuple(sorted([*record.findings, *later], key=lambda found: found.cause == Cause.EDGE_CASE)),
        versions=middle.versions | after.versions,
    )


def _still_holds(finding: Finding, record: Record) -> bool:
    """Whether a finding about the float file also holds for the quantized model of `record`."""
    if record.accuracy is None:
        return finding.cause != Cause.EDGE_CASE
    # A quantized value is never NaN or infinite, and stays within its calibrated range.
    if finding.cause == Cause.EDGE_CASE or (
        finding.cause == Cause.WRONG_VALUES and finding.op in overflowing_softplus.ops
    ):
        floats = (layer for layer in record.accuracy.layers if layer.is_float)
        return any(layer.origin.partition(";")[0] in finding.origins for layer in floats)
    return finding.cause != Cause.WRONG_VALUES or finding.op not in _BELOW_A_STEP


def _on_a_sample(run: Run, sample: dict[str, np.ndarray], *settings: Any, **named: Any) -> Run:
    """Returns `run` after a check on `sample`. Its findings quote no values, which follow from the data."""
    checked = run.checked(sample, *settings, **named)
    record, check = checked.record, replace(checked.record.check, arguments={})
    if check.outcome == "mismatch":
        outputs = tuple(replace(output, problem=output.problem and "differs") for output in check.outputs)
        check = replace(check, reason=_ON_A_SAMPLE, outputs=outputs)
    advice = f"For the values and a reproducer, lower to {record.target} without `quantize`, and check that."
    findings = tuple(
        found
        if found in run.record.findings
        else replace(found, evidence=(_ON_A_SAMPLE,), next_step=advice, reproducer="")
        for found in record.findings
    )
    return replace(checked, record=replace(record, check=check, findings=findings))


def _joined_check(before: Run | None, check: Check) -> Check:
    """Returns the `check` of the quantized model, made worse by that of the float file."""
    if before is None:
        return check
    own = before.record.check
    if own.outcome == "mismatch":
        return own
    if check.outcome == "not run":
        return check
    if own.outcome == "not run":
        reason = f"The float model could not be compared with the source. {own.reason}"
        return Check(reason=reason, method=check.method) if check.outcome == "match" else check
    reference = own.reference.title if own.reference else "the source"
    sentence = f"Before quantization, the float model matched {reference} on one sample."
    return replace(check, method=f"{check.method} {sentence}")
