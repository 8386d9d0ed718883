"""The result of `tfviz.lower` and `tfviz.load`."""

from __future__ import annotations

import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from tfviz import files
from tfviz.api.frames import pandas
from tfviz.api.steps import Step, Steps
from tfviz.errors import InputError
from tfviz.ir.tracking.diff import Diff
from tfviz.progress import progress_bar
from tfviz.record import saved
from tfviz.record.check import Check
from tfviz.record.model import Cause, Finding, Record, Status
from tfviz.record.sharing import shareable
from tfviz.record.tensor import Tensor
from tfviz.record.verdict import as_json, repair_counts
from tfviz.runner import Progress, Run
from tfviz.runner.writing import require_writable
from tfviz.targets.formats.model import Estimate
from tfviz.views import summary

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from tfviz.api.explorer import Explorer


_LEAST_BYTES_WITH_PROGRESS = 20_000_000


class Findings(list[Finding]):
    """A list of findings that displays itself in a notebook."""

    def __repr__(self) -> str:
        return summary.findings_text(self)

    def _repr_html_(self) -> str:
        return summary.findings_html(self)


@dataclass(frozen=True, repr=False, eq=False)
class CheckResult(Check):
    """The result of `Lowering.check`. It is true only for a match.

    Attributes:
        outcome: "match", "mismatch" or "not run".
        reason: What differs, or why nothing was compared.
        max_error: The largest absolute error of any output. For a match it is that on the ordinary inputs,
            unless it counts quantization steps.
        outputs: For each output, its `name`, `matches`, `max_error` and `tolerance`. `counts_steps` says that
            those count quantization steps, `is_amplified` that only rounding took it past the tolerance, and
            `differing_share` then how many of its values are not TFLite's.
        ops: For each source op that was compared, its `op`, `origin` and relative `error`.
        steps: For each step whose module was run, by its index: whether it matches.
        method: What ran, with which weights, and on which inputs. The JSON output has this as fields too.

    Example:
        result = run.check()
        assert result, result.reason
    """

    def __bool__(self) -> bool:
        return self.outcome == "match"

    def __repr__(self) -> str:
        return summary.check_text(self)

    def _repr_html_(self) -> str:
        return summary.check_html(self)


class Lowering:
    """One model taken toward one target, as `tfviz.lower` and `tfviz.load` return it.

    A notebook displays its summary. `print(run)` also lists the passes.

    Attributes:
        steps: A `Step` for the import, each pass, and each repair that fired. Index it by number or by name.

    Example:
        run = tfviz.lower("bert", repair=True)
        if run.check():
            run.write("bert.tosa")
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._explorers: WeakSet[Explorer] = WeakSet()
        self.steps = Steps(lambda: self._record, run.sources)

    def _become(self, run: Run) -> None:
        before, self._run = self._run, run
        for explorer in list(self._explorers):
            explorer._follow(before, run)

    @property
    def _record(self) -> Record:
        return self._run.record

    @property
    def _is_large(self) -> bool:
        return self._run.weight_bytes > _LEAST_BYTES_WITH_PROGRESS

    @property
    def source(self) -> str:
        """The name of what was lowered."""
        return self._record.source

    @property
    def target(self) -> str:
        """The name of the target or the backend."""
        return self._record.destination

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The name, shape and dtype of each argument, and the `scale` and `zero_point` of a quantized one."""
        return self._record.inputs

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The name, shape and dtype of each result, and the `scale` and `zero_point` of a quantized one."""
        return self._record.outputs

    @property
    def passes(self) -> list[str]:
        """The pipeline, one pass an item. Edit it and give it to `lower` as `passes`."""
        return list(self._record.pipeline)

    @property
    def status(self) -> Status | None:
        """The verdict: "complete", "wrong", "partial" or "failed". A log with no target has None."""
        return self._run.verdict.stated_status

    @property
    def coverage(self) -> float:
        """The share of the source's ops that lowered, not counting constants."""
        return self._run.verdict.coverage

    @property
    def mac_coverage(self) -> float | None:
        """The share of the multiply-accumulates that stay on the target, or None if it is unknown."""
        return self._run.verdict.mac_coverage

    @property
    def estimate(self) -> Estimate | None:
        """For an Ethos-U target, Vela's `sram_bytes`, `flash_bytes`, `dram_bytes` and `cycles`.

        It is None unless Vela takes the whole model, with its real weights.
        """
        return self._record.estimate

    @property
    def crossings(self) -> int | None:
        """How many tensors would pass between the target and a host that runs the leftover ops."""
        return self._run.verdict.crossings

    @property
    def leftover(self) -> dict[str, int]:
        """The ops that the target does not accept, by type."""
        return dict(self._run.verdict.leftover)

    @property
    def profiles(self) -> tuple[str, ...]:
        """The TOSA profiles that a valid module needs, such as `pro_fp`."""
        return self._record.validation.profiles if self._record.validation else ()

    @property
    def extensions(self) -> tuple[str, ...]:
        """The TOSA extensions that a valid module needs, such as `controlflow`."""
        return self._record.validation.extensions if self._record.validation else ()

    @property
    def findings(self) -> Findings:
        """One finding for each root cause of an op that is left or wrong."""
        return Findings(self._record.findings)

    @property
    def repairs(self) -> dict[str, int]:
        """How many ops each repair rewrote."""
        return repair_counts(self._record)

    @property
    def notes(self) -> list[str]:
        """What tfviz decided for you or could not do, such as the input shapes that it chose."""
        return self._record.all_notes

    @property
    def last_check(self) -> CheckResult:
        """The result of the latest `check()`, also in a saved lowering."""
        return CheckResult(**vars(self._record.check))

    def diff(self, before: Step | int | str = 0, after: Step | int | str = -1) -> Diff:
        """Returns the ops that were added, removed, changed and moved between two steps.

        Args:
            before: A step, its index or its name. The default is the import.
            after: The same for the other step. The default is the last.
        """
        step: Step = after if isinstance(after, Step) else self.steps[after]
        return step.diff(before if isinstance(before, Step) else self.steps[before])

    def table(self) -> pd.DataFrame:
        """Returns a row for each op type: how many entered, lowered and are left, and why.

        The columns are `op`, `entered`, `lowered`, `left`, `became` and `cause`.
        """
        harmless = (Cause.EDGE_CASE, Cause.STILL_FLOAT, Cause.ACCURACY_LOSS)
        stopping = [finding for finding in self._record.findings if finding.cause not in harmless]
        rows = []
        for row in self._run.verdict.rows:
            causes = dict.fromkeys(found.cause for found in stopping if row.op in (found.op, *found.ops))
            rows.append(
                (row.op, row.entered, row.lowered, row.left, ", ".join(row.became), ", ".join(causes))
            )
        return pandas().DataFrame(rows, columns=["op", "entered", "lowered", "left", "became", "cause"])

    def accuracy(self) -> pd.DataFrame:
        """Returns how far each layer of a quantized model is from the float model, the worst first.

        An error is the root mean square of the differences, as a share of that of the float values. `error`
        is what a layer adds by itself, on the float model's operands. `error_so_far` is that of its result
        when the whole quantized model runs. `attrs["outputs"]` has each output's `error`, and for a
        classifier its `agreement`: how often the top class is the float model's.

        Example:
            small = tfviz.lower(model, "tosa", quantize="int8", calibration=samples)
            print(small.accuracy().head(3))
        """
        accuracy = self._record.accuracy
        if accuracy is None:
            has_failed = "quantize" in self._record.arguments
            advice = (
                "See the findings."
                if has_failed
                else "Lower a float model with `quantize` and `calibration`."
            )
            raise InputError(f"tfviz has not quantized this model, so there is no accuracy to show. {advice}")
        columns = ["origin", "op", "error", "error_so_far", "dtype"]
        rows = [[getattr(layer, column) for column in columns] for layer in accuracy.worst_first]
        frame = pandas().DataFrame(rows, columns=columns).astype({"error": float, "error_so_far": float})
        outputs = {
            output.name: {"error": output.error, "agreement": output.agreement} for output in accuracy.outputs
        }
        frame.attrs = {
            "outputs": outputs,
            "samples": accuracy.measured_on,
            "is_held_out": accuracy.is_held_out,
        }
        return frame

    def check(
        self, inputs: Any = None, *, seed: int = 0, on: str | None = None, tolerance: float | None = None
    ) -> CheckResult:
        """Runs the lowered module and its source on the same inputs, and compares the values.

        A mismatch makes the status "wrong", and adds a finding that names the step which caused it.

        Args:
            inputs: Arrays by input name, or a list of all. Inputs that are left out are drawn at random.
            seed: The seed of those draws.
            on: "iree" runs the module on IREE, in place of the target's own runner.
            tolerance: The relative error that floats may have, such as 0.01.

        Example:
            run.check({"input_ids": ids}, tolerance=0.01)
        """
        if inputs is ...:
            raise InputError("`inputs` is still `...`. Put in your arrays, or leave it out to draw them.")
        with progress_bar(self._is_large) as progress:
            self._become(self._run.checked(inputs, seed, on, progress, tolerance))
        return self.last_check

    def evaluate(self, inputs: Any) -> dict[str, np.ndarray]:
        """Runs the module that `write` gives, and returns its outputs by name.

        Args:
            inputs: A dict of arrays by input name, or a list of them in the order of `self.inputs`.
                A quantized model takes its integers, or else floats, and then gives floats.

        Example:
            outputs = run.evaluate({"x": np.ones((1, 4), np.float32)})
        """
        with progress_bar(self._is_large) as progress:
            self._become(self._run.realized(progress))
        return self._run.evaluate(inputs)

    def explore(self) -> Explorer:
        """Returns the explorer as a notebook widget. End a cell with it."""
        from tfviz.api.explorer import Explorer

        return Explorer(Lowering, self)

    def write(self, path: files.PathLike) -> None:
        """Writes the last module, with the real weights.

        It warns where the module is not complete, and where the source has no weights.

        Args:
            path: The file. Its suffix chooses the format: `.tosa`, `.mlirbc`, `.tflite`, or else text.
        """
        with progress_bar(self._is_large) as progress:
            notice = self._write(path, progress)
        if notice:
            warnings.warn(f"{path}: {notice}", stacklevel=2)

    def _write(self, path: files.PathLike, progress: Progress) -> str:
        """Writes the module, and returns why the file is not fit for use, or nothing."""
        require_writable(self._record, path, self._run.sources)
        shown = self.status
        self._become(self._run.realized(progress))
        progress("writing", 2, 3)
        notice = self._run.write(path)
        if self.status != shown:
            return f"With the real weights the module is {self.status}, not {shown}. See the findings."
        return notice

    def save(self, path: files.PathLike) -> None:
        """Saves every snapshot and finding in a file that `tfviz.load` opens without TensorFlow.

        Args:
            path: The file. It gets no values of variables, no large constants and none of your folders.
        """
        saved.save(self._record, path, self._run.sources)

    def to_html(self, path: files.PathLike | None = None) -> str | None:
        """Writes the explorer as one offline file.

        Args:
            path: The file to write. Without it, the text is returned.
        """
        from tfviz.views.report import to_html

        return written_or_returned(
            lambda: to_html(self._record, self._run.without_repairs()), path, self._run.sources
        )

    def to_json(self, path: files.PathLike | None = None) -> str | None:
        """Writes the summary that `--json` prints.

        Args:
            path: The file to write. Without it, the text is returned.
        """
        return written_or_returned(
            lambda: json.dumps(as_json(shareable(self._record)), indent=2), path, self._run.sources
        )

    def __str__(self) -> str:
        return summary.as_text(self._record)

    def __repr__(self) -> str:
        return summary.as_text(self._record, with_steps=False)

    def _repr_html_(self) -> str:
        return summary.as_html(self._record)


def written_or_returned(
    make: Callable[[], str], path: files.PathLike | None, sources: files.Sources
) -> str | None:
    """Writes the text from `make` to `path`, which must not be among `sources`, or else returns it."""
    if path is None:
        return make()
    files.require_writable(path, sources)
    files.write_text(path, make(), sources)
    return None
