"""Runs a float model and its quantized form on the same samples. This runs in the worker.

An error is the root mean square of the differences, over that of the float values.
"""

import copy
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from tfviz.quantization.corrections import CONVERSIONS
from tfviz.quantization.models import Spread
from tfviz.quantization.quantizer import as_stored
from tfviz.quantization.samples import SampleFiles
from tfviz.record.accuracy import LayerLoss, OutputLoss
from tfviz.record.quantized import dequantized
from tfviz.sources.tflite.interpreting import invoke, started, values_of
from tfviz.sources.tflite.reading import read_model
from tfviz.sources.tflite.schema import (
    DTYPES,
    as_tensor,
    data_of,
    is_quantized,
    kind_of,
    present,
    scale_of,
    text_of,
)


class _Error:
    def __init__(self) -> None:
        self._differences = self._values = 0.0

    def add(self, actual: np.ndarray, expected: np.ndarray) -> None:
        values = expected.reshape(-1).astype(np.float64)
        found = actual.reshape(-1)
        if not (is_finite := np.isfinite(values)).all():
            # Where the float model gives no number, quantizing has none to lose.
            values, found = values[is_finite], found[is_finite]
        differences = found - values
        self._differences += float(differences @ differences)
        self._values += float(values @ values)

    @property
    def share(self) -> float | None:
        """The error. It is None if only the float values are all zero, or if only they are finite."""
        if not self._differences:
            return 0.0
        share = math.sqrt(self._differences / self._values) if self._values else math.inf
        return float(f"{share:.4g}") if math.isfinite(share) else None


class _RunningModel:
    """A model on the interpreter, which takes and gives floats in the place of quantized values."""

    def __init__(self, model: Any, file: Path | None, shapes: list[tuple[int, ...]], keeps_all: bool) -> None:
        self.graph = model.subgraphs[0]
        self.inputs, self.outputs = present(self.graph.inputs), present(self.graph.outputs)
        self._interpreter = started(model, True, file, shapes, keeps_all)

    def call(self, inputs: list[np.ndarray]) -> None:
        tensors = [self.graph.tensors[at] for at in self.inputs]
        invoke(self._interpreter, self.inputs, list(map(as_stored, inputs, tensors)))

    def __getitem__(self, place: int) -> np.ndarray:
        [values] = values_of(self._interpreter, [place])
        return dequantized(values, as_tensor("", self.graph.tensors[place]))


def output_losses(
    float_file: Path, quantized_file: Path, samples: SampleFiles, chosen: list[int], names: list[str]
) -> tuple[list[OutputLoss], list[int]]:
    """Returns how far each output is off on the `chosen` samples, and those samples, the worst first."""
    model, shapes = read_model(float_file), [array.shape for array in samples[0]]
    exact = _RunningModel(model, float_file, shapes, False)
    rounded = _RunningModel(read_model(quantized_file), quantized_file, shapes, False)
    is_whole = ["float" not in DTYPES[exact.graph.tensors[at].type] for at in exact.outputs]
    errors, agreements = [_Error() for _ in names], defaultdict(list)
    worst = dict.fromkeys(chosen, 0.0)
    for sample in worst:
        exact.call(samples[sample])
        rounded.call(samples[sample])
        for at, (was, now) in enumerate(zip(exact.outputs, rounded.outputs, strict=True)):
            expected, actual, own = exact[was], rounded[now], _Error()
            if expected.shape != actual.shape:
                actual = np.full(expected.shape, np.nan)
            if is_whole[at]:
                agreements[at].append(np.mean(expected == actual) if expected.size else 1.0)
            elif _has_classes(expected):
                agreements[at].append(np.mean(expected.argmax(-1) == actual.argmax(-1)))
            errors[at].add(actual, expected)
            own.add(actual, expected)
            worst[sample] = max(worst[sample], math.inf if own.share is None else own.share)
    makers = {
        result: kind_of(model, op) for op in exact.graph.operators or () for result in present(op.outputs)
    }
    losses = []
    for at, name in enumerate(names):
        agreement = float(np.mean(agreements[at])) if agreements[at] else None
        error = round(1 - (agreement or 0), 6) if is_whole[at] else errors[at].share
        losses.append(
            OutputLoss(name, error, agreement, makers.get(exact.outputs[at]) == "softmax", is_whole[at])
        )
    return losses, sorted(worst, key=lambda sample: -worst[sample])


def _has_classes(output: np.ndarray) -> bool:
    """Whether an output has the shape of a classifier's: one row of scores for each item of the batch."""
    is_row = output.ndim >= 2 and set(output.shape[1:-1]) <= {1}
    return is_row and output.dtype.kind == "f" and output.shape[-1] > 1


def layer_losses(
    float_file: Path, quantized_file: Path, samples: SampleFiles, chosen: list[int]
) -> list[LayerLoss]:
    """Returns the errors of each layer of the main graph on the `chosen` samples, as they run."""
    before, after = read_model(float_file), read_model(quantized_file)
    shapes, counterparts = [array.shape for array in samples[0]], _counterparts(before, after)
    exact, whole = (
        _RunningModel(before, float_file, shapes, True),
        _RunningModel(after, quantized_file, shapes, True),
    )
    layers = {
        result: op
        for op in whole.graph.operators or ()
        for result in present(op.outputs)
        if result in counterparts and kind_of(after, op) not in CONVERSIONS
    }
    apart, fed = _with_operands_as_inputs(after, counterparts)
    own, so_far = ({result: _Error() for result in layers} for _ in range(2))
    alone = None
    for sample in chosen:
        inputs = samples[sample]
        exact.call(inputs)
        whole.call(inputs)
        operands = [*inputs, *(exact[counterparts[at]] for at in fed)]
        alone = alone or _RunningModel(apart, None, [array.shape for array in operands], True)
        alone.call(operands)
        for result in layers:
            expected = exact[counterparts[result]]
            for error, actual in ((own[result], alone[result]), (so_far[result], whole[result])):
                error.add(
                    actual if actual.size == expected.size else np.full(expected.size, np.nan), expected
                )
    return [
        LayerLoss(
            text_of(tensor.name),
            f"tfl.{kind_of(after, op)}",
            own[result].share,
            so_far[result].share,
            DTYPES[tensor.type],
        )
        for result, op in layers.items()
        for tensor in [whole.graph.tensors[result]]
    ]


def _counterparts(before: Any, after: Any) -> dict[int, int]:
    """Maps each op's result in the quantized model, other than a state, to the float one of that name."""
    old, new = before.subgraphs[0], after.subgraphs[0]
    results = (at for op in old.operators or () for at in present(op.outputs))
    floats = (at for at in results if DTYPES[old.tensors[at].type] == "float32")
    places = {text_of(old.tensors[at].name): at for at in floats if not old.tensors[at].isVariable}
    names = {at: text_of(new.tensors[at].name) for op in new.operators or () for at in present(op.outputs)}
    return {at: places[name] for at, name in names.items() if name in places}


def _with_operands_as_inputs(model: Any, counterparts: dict[int, int]) -> tuple[Any, list[int]]:
    """Returns a copy of `model` in which ops read new inputs in the place of results, and those results."""
    apart, graph = copy.copy(model), copy.copy(model.subgraphs[0])
    apart.subgraphs, apart.signatureDefs = [graph, *model.subgraphs[1:]], None
    fed = list(
        dict.fromkeys(at for op in graph.operators or () for at in present(op.inputs) if at in counterparts)
    )
    twins = {at: len(graph.tensors) + number for number, at in enumerate(fed)}
    graph.tensors = [*graph.tensors, *(graph.tensors[at] for at in fed)]
    graph.inputs = [*present(graph.inputs), *twins.values()]
    graph.operators = list(map(copy.copy, graph.operators or ()))
    for op in graph.operators:
        op.inputs = [twins.get(int(at), int(at)) for at in op.inputs]
    return apart, fed


def spreads(
    float_file: Path, quantized_file: Path, samples: SampleFiles, chosen: list[int], layer: str
) -> list[Spread]:
    """Returns the spread of each quantized operand, and of the result, of the op whose result is `layer`."""
    before, graph = read_model(float_file), read_model(quantized_file).subgraphs[0]
    exact = _RunningModel(before, float_file, [array.shape for array in samples[0]], True)
    old, new = (
        next(op for op in own.operators if any(text_of(own.tensors[at].name) == layer for at in op.outputs))
        for own in (exact.graph, graph)
    )
    pairs = [*zip(old.inputs, new.inputs, strict=False), *zip(old.outputs, new.outputs, strict=False)]
    pairs = [
        (int(was), graph.tensors[now])
        for was, now in pairs
        if min(was, now) >= 0 and not graph.tensors[now].isVariable
    ]
    pairs = [(was, now) for was, now in pairs if is_quantized(now) and DTYPES[now.type] in ("int8", "int16")]
    values: dict[int, list[np.ndarray]] = defaultdict(list)
    for sample in chosen:
        exact.call(samples[sample])
        for was in dict(pairs):
            is_known = values[was] and data_of(before, exact.graph.tensors[was]) is not None
            values[was] += [] if is_known else [np.atleast_1d(exact[was])]
    found, inputs = [], dict(zip(exact.inputs, (tensor.name for tensor in samples.inputs), strict=True))
    for was, now in pairs:
        is_constant = data_of(before, exact.graph.tensors[was]) is not None
        role = "result" if was in old.outputs else "weights" if is_constant else "input"
        rows = np.concatenate(
            [array.reshape(-1, array.shape[-1]) for array in values[was] if array.size] or [np.zeros((1, 1))]
        )
        found.append(_spread(inputs.get(was) or text_of(exact.graph.tensors[was].name), role, rows, now))
    return found


def _spread(name: str, role: str, rows: np.ndarray, tensor: Any) -> Spread:
    sizes, levels = np.abs(rows), np.iinfo(DTYPES[tensor.type])
    peaks, step = sizes.max(0), float(np.max(tensor.quantization.scale))
    least, most = (step * (level - scale_of(tensor)[1]) for level in (levels.min - 1, levels.max + 1))
    clipping = _Error()
    clipping.add(rows if role == "weights" else np.clip(rows, least, most), rows)
    return Spread(
        *(name, role, step, peaks.tolist()),
        usual=float(np.median(sizes[sizes > 0])) if sizes.any() else 0.0,
        clipping=clipping.share or 0.0,
    )
