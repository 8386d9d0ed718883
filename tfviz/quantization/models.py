"""A float `.tflite` file on its way through calibration to quantized files."""

import copy
import math
import re
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import count
from operator import itemgetter
from pathlib import Path
from typing import Any

from tfviz import engine, limits, scratch
from tfviz.errors import InputError, PassFailure, WorkerError, unknown
from tfviz.ir import Value, parse
from tfviz.ir.analysis.flow import flow_of
from tfviz.progress import Progress
from tfviz.quantization.samples import SampleFiles
from tfviz.record.accuracy import Accuracy, LayerLoss, OutputLoss

DTYPES = ("int8", "int16")
# Each call of the calibrator reads the model again, so it gets at least this many samples.
_LEAST_PER_CALL = 32
_MOST_CALLS = 20
# To measure layers, every value inside the model is read three times. This many are read at most.
_MOST_VALUES_FOR_LAYERS = 60_000_000
_MOST_CALLS_FOR_LAYERS = 64
_MOST_CALLS_TO_CHOOSE = 32
# Each trial of a narrower range quantizes the model again. With a smaller error there is little to win.
_MOST_RANGE_TRIALS = 8
_SMALL_TOTAL_ERROR = 0.02
_NODE_NUMBER = re.compile(r"\.?(?<=\S)(?=Node number)")
_RAISED = re.compile(r"^\w+(Error|Exception): ")


@dataclass(frozen=True)
class Spread:
    """How the float values of one operand or result of a layer fill the range of its integers."""

    name: str
    role: str
    """`input`, `weights` or `result`."""
    step: float
    peaks: list[float]
    """The largest size in each channel, on the last axis."""
    usual: float
    """The median size of the values that are not zero."""
    clipping: float
    """The error of cutting off the values that lie outside the range."""

    @property
    def channel(self) -> int:
        """The channel with the largest values."""
        return self.peaks.index(max(self.peaks))

    @property
    def others(self) -> float:
        """The median peak of the other channels that are not all zero, or else the largest peak."""
        return statistics.median(sorted(filter(None, self.peaks))[:-1] or [max(self.peaks)])


def is_within(origin: str, name: str) -> bool:
    """Returns whether `name` is the source node `origin`, or one of the scopes around it."""
    return any(f"/{name.strip('/')}/" in f"/{own}/" for own in (origin, origin.partition(";")[0]))


def require_known(names: Iterable[str], origins: Iterable[str]) -> None:
    """Raises `InputError` if one of the `names` for `keep_float` is not a node or a scope of the model."""
    origins = list(dict.fromkeys(filter(None, origins)))
    for name in names:
        if not any(is_within(origin, own) for origin in origins for own in (name, name.partition(";")[0])):
            scopes = (part for origin in origins for part in origin.split("/")[:-1] or [origin])
            raise unknown("layer for `keep_float`", name, dict.fromkeys(scopes))


class CalibratedModel:
    """A float model with the ranges of its values. Its methods raise `PassFailure` where TFLite fails."""

    def __init__(
        self,
        file: Path,
        ends: tuple[list[str], list[str]],
        fused: Mapping[str, tuple[str, ...]],
        samples: SampleFiles,
        is_stateless: bool,
        progress: Progress,
    ) -> None:
        """Calibrates the model in `file`.

        Args:
            file: The float model.
            ends: The names of its inputs, and those of its outputs.
            fused: For the source node whose value an op gives, the other nodes that went into that op.
            samples: The user's data.
            is_stateless: Whether the model's LSTMs start each call from zeros.
            progress: Is told how many samples have run.
        """
        self.samples, self._fused, self._is_stateless = samples, fused, is_stateless
        self._file, self._ends, self._folder, self._numbers = file, ends, scratch.folder(), count()
        self._ranges: list[Any] = []
        self._for_layers: list[int] = []
        self._calibrate(samples.calibrating, progress)

    def _calibrate(self, chosen: list[int], progress: Progress) -> None:
        """Widens the ranges by the `chosen` samples, and sets `ir` and the `unbounded` layers."""
        size, per_call = max(len(chosen) // _MOST_CALLS, _LEAST_PER_CALL), self.samples.per_call
        for start in range(0, len(chosen), size):
            progress(f"calibrating on {len(chosen) * per_call:,} samples", start, len(chosen))
            some = chosen[start : start + size]
            found = _call(
                "quantizer:ranges_on", list[Any], self._file, self.samples, some, self._is_stateless
            )
            self._ranges = [*self._ranges, *found]
        self._calibrated = self._new_file()
        arguments = self._file, self._ranges, self._calibrated
        self.ir, self.unbounded = _call("quantizer:write_calibrated", tuple[str, list[str]], *arguments)

    def _new_file(self) -> Path:
        return Path(self._folder.name, f"{next(self._numbers)}.tflite")

    def with_all_samples(self) -> "CalibratedModel":
        """Returns the model with ranges that the held-out samples have widened."""
        wider = copy.copy(self)
        wider._calibrate(self.samples.held_out, lambda *_: None)
        return wider

    def feeders(self, layer: str) -> list[str]:
        """Returns the layers whose results `layer` takes."""
        ops = (op for op in parse(self.ir).ops if layer in op.origins and op.dialect == "tfl")
        # Each value passes through an op that states its range.
        values = (
            x.producer.operands[0] if x.producer and x.producer.dialect == "quantfork" else x
            for op in ops
            for x in op.operands
        )
        return [origin for x in values if x.producer and not x.is_constant for origin in x.producer.origins]

    def unrelated_to(self, output: str) -> set[str]:
        """Returns the layers that feed other outputs, and not `output`."""
        module = parse(self.ir)
        returned = module.entry.terminator.operands if module.entry else []

        def layers_before(values: Iterable[Value]) -> set[str]:
            sources = flow_of(module).upstream(values, lambda *_: True)
            return {origin for x in sources if x.producer for origin in x.producer.origins}

        own = (x for x, name in zip(returned, self._ends[1], strict=True) if name == output)
        return layers_before(returned) - layers_before(own)

    def selected(self, names: Iterable[str]) -> list[str]:
        """Returns the layers that `names` mean. An op that was fused into a layer stands for all of it."""
        names = list(names)
        ops = (op for op in parse(self.ir).ops if op.dialect == "tfl" and not op.is_constant)
        return [
            layer
            for op in ops
            for layer in op.origins
            if any(is_within(origin, name) for origin in (layer, *self._nodes_in(layer)) for name in names)
        ]

    def _nodes_in(self, layer: str) -> tuple[str, ...]:
        return self._fused.get(layer, self._fused.get(layer.partition(";")[0], ()))

    def quantized(self, dtype: str, keep_float: Iterable[str]) -> Path:
        """Returns a new file in which all layers are quantized, but those that `keep_float` names."""
        kept = [*self.selected(keep_float), *self.unbounded]
        arguments = self._calibrated, dtype, kept, self._ends, self.samples

        def write(narrow: list[str]) -> tuple[Path, list[str]]:
            file = self._new_file()
            return file, _call("quantizer:write_quantized", list[str], *arguments, file, narrow)

        file, widened = write([])
        if not widened:
            return file

        @cache
        def trial(*narrow: str) -> tuple[float, Path]:
            own = write(list(narrow))[0] if narrow else file
            return self._total_error(own), own

        # A wider range has coarser steps, which may cost more than the clipping that it prevents.
        best: tuple[str, ...] = ()
        for name in widened[:_MOST_RANGE_TRIALS]:
            if min(trial(*best)[0], trial(*widened)[0]) <= _SMALL_TOTAL_ERROR:
                break
            best = min(best, (*best, name), key=lambda narrow: trial(*narrow)[0])
        return min(trial(*best), trial(*widened), key=itemgetter(0))[1]

    def _total_error(self, quantized: Path) -> float:
        """Returns the sum of the outputs' errors, on samples that are not held out."""
        calls = self.samples.calibrating
        outputs, _ = self._measured(quantized, calls[:: math.ceil(len(calls) / _MOST_CALLS_TO_CHOOSE)])
        return sum(math.inf if output.error is None else output.error for output in outputs)

    def output_losses(self, quantized: Path) -> tuple[OutputLoss, ...]:
        return self._measured(quantized, self.samples.measuring)[0]

    def _measured(self, quantized: Path, chosen: list[int]) -> tuple[tuple[OutputLoss, ...], list[int]]:
        arguments = self._file, quantized, self.samples, chosen, self._ends[1]
        outputs, worst_first = _call(
            "measuring:output_losses", tuple[list[OutputLoss], list[int]], *arguments
        )
        return tuple(outputs), worst_first

    def accuracy(self, quantized: Path, dtype: str) -> Accuracy:
        """Measures how far the file `quantized` is from the float model."""
        samples = self.samples
        outputs, worst_first = self._measured(quantized, samples.measuring)
        results = (x.tensor for op in parse(self.ir).ops if op.origins for x in op.results)
        values = sum(math.prod(size or 1 for size in type.shape or ()) for type in results if type)
        most = min(max(_MOST_VALUES_FOR_LAYERS // max(values, 1), 1), _MOST_CALLS_FOR_LAYERS)
        # These go from the worst call to the best, so that a rare large error is among them.
        self._for_layers = worst_first[:: -(-len(worst_first) // most)]
        layers = _call(
            "measuring:layer_losses", list[LayerLoss], self._file, quantized, samples, self._for_layers
        )
        return Accuracy(
            dtype,
            calibrated_on=len(samples.calibrating) * samples.per_call,
            measured_on=len(samples.measuring) * samples.per_call,
            is_held_out=bool(samples.held_out),
            layers_measured_on=len(self._for_layers) * samples.per_call,
            outputs=outputs,
            layers=tuple(replace(layer, fused=self._nodes_in(layer.origin)) for layer in layers),
        )

    def spreads(self, quantized: Path, layer: str) -> list[Spread]:
        """Returns the spreads around `layer`, on the samples that `accuracy` has measured layers on."""
        arguments = self._file, quantized, self.samples, self._for_layers, layer
        return list(_call("measuring:spreads", list[Spread], *arguments))


def as_ir(file: Path) -> str:
    return str(_call("quantizer:as_ir", str, file))


def _call(function: str, returns: Any, *arguments: Any) -> Any:
    try:
        return engine.call(
            f"tfviz.quantization.{function}", *arguments, returns=returns, timeout=limits.RUN_SECONDS
        )
    except WorkerError as error:
        reason = _RAISED.sub("", str(error).partition("\nTraceback")[0]).strip()
        raise PassFailure(error.kind, _NODE_NUMBER.sub(". ", reason), error.is_overrun) from None
    except InputError as error:
        raise PassFailure("error", f"{str(error)[:1].upper()}{str(error)[1:].rstrip('.')}.") from None
