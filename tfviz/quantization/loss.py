"""Finds a large loss of accuracy, and tries what may win it back."""

import json
import math
import shlex
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tfviz.errors import PassFailure
from tfviz.progress import Progress
from tfviz.quantization.models import CalibratedModel, Spread
from tfviz.quantization.reasons import is_clipped, reason_for
from tfviz.record.accuracy import Accuracy, LayerLoss, OutputLoss
from tfviz.record.model import QUANTIZING, Cause, Finding
from tfviz.targets import Target
from tfviz.wording import code, share

# A model that quantizes well is off by about 1%.
_LARGE_ERROR = 0.05
# A softmax magnifies small changes of its scores, so its top class says more than its values do.
_LARGE_ERROR_OF_SOFTMAX = 0.3
_MOST_DISAGREEING = 0.1
# Any other row of numbers may be no scores at all, and its largest two may be nearly equal.
_MOST_DISAGREEING_SCORES = 0.25
_MOST_ROUNDS = 3
_MOST_LAYERS_A_ROUND = 8
# A layer that is off by this much is worth a trial, even if the last one won nothing.
_LARGE_ERROR_OF_LAYER = 0.1
# A trial is worth advising if at most this share of the loss is left.
_MOST_LEFT = 0.7


@dataclass(frozen=True)
class _Variant:
    """The outputs' errors with other choices for `quantize`, `keep_float` or the calibration data."""

    dtype: str
    kept: tuple[str, ...]
    outputs: tuple[OutputLoss, ...]
    has_all_samples: bool = False

    @property
    def worst(self) -> OutputLoss:
        return max(self.outputs, key=_excess)

    @property
    def excess(self) -> float:
        return _excess(self.worst)


def explain_loss(
    model: CalibratedModel,
    file: Path,
    accuracy: Accuracy,
    kept: Sequence[str],
    target: Target,
    progress: Progress,
) -> Finding | None:
    """Returns the finding for the quantized `file`, if an output is far from the float model's.

    `kept` is the user's own `keep_float`.
    """
    given, layers = _Variant(accuracy.dtype, tuple(kept), accuracy.outputs), accuracy.worst_first
    if given.excess <= 1 or not layers:
        return None
    progress("trying to win back accuracy", 0, 1)
    suspects = _feeding(model, given.worst, layers) or layers
    layer, spreads, trials = suspects[0], list[Spread](), []
    # The int16 kernels are slow, so that trial runs in a second worker. An interrupt does not wait for it.
    executor = ThreadPoolExecutor(1)
    has_int16 = given.dtype == "int8" and target.has_int16
    as_int16 = executor.submit(_tried, model, "int16", kept) if has_int16 else None
    executor.shutdown(wait=False)
    # Where TFLite fails on a trial, the finding does without it.
    with suppress(PassFailure):
        spreads = model.spreads(file, layer.origin)
        if is_clipped(spreads, layer) and accuracy.is_held_out:
            wider = model.with_all_samples()
            outputs = wider.output_losses(wider.quantized(given.dtype, kept))
            trials.append(_Variant(given.dtype, given.kept, outputs, has_all_samples=True))
    mixed = list[_Variant]()
    with suppress(PassFailure):
        mixed.extend(_with_float_layers(model, given, layers, suspects))
    with suppress(PassFailure):
        trials += [as_int16.result()] if as_int16 else []
    trials += mixed
    runners_up = ", ".join(f"{code(other.origin)} {share(other.error)}" for other in suspects[1:4])
    return Finding(
        Cause.ACCURACY_LOSS,
        layer.op,
        1,
        QUANTIZING,
        f"As {accuracy.dtype}, {_outcome(given)}. {code(layer.op)} at {code(layer.origin)} loses most: on "
        f"the float model's own operands, it is off by {share(layer.error)}. "
        f"{reason_for(spreads, suspects)}",
        (
            *([f"The next layers by their own error: {runners_up}."] if runners_up else []),
            *(f"With {_options(trial, given)[0]}, {_outcome(trial)}." for trial in trials),
        ),
        _advice(given, trials, target),
        origins=(layer.origin, *layer.fused),
    )


def _feeding(model: CalibratedModel, output: OutputLoss, layers: list[LayerLoss]) -> list[LayerLoss]:
    unrelated = model.unrelated_to(output.name)
    return [layer for layer in layers if layer.origin not in unrelated]


def _tried(model: CalibratedModel, dtype: str, kept: Sequence[str]) -> _Variant:
    return _Variant(dtype, tuple(kept), model.output_losses(model.quantized(dtype, kept)))


def _with_float_layers(
    model: CalibratedModel, given: _Variant, layers: list[LayerLoss], suspects: list[LayerLoss]
) -> Iterator[_Variant]:
    """Yields a trial for each round, with the worst remaining layers of the worst output in float too."""
    kept, latest, untried, waiting = list(given.kept), given, layers, suspects
    quantized = {layer.origin for layer in layers if not layer.is_float}
    for _ in range(_MOST_ROUNDS):
        least = max(waiting[0].size / 2, _LARGE_ERROR_OF_LAYER)
        worst = [waiting[0], *(layer for layer in waiting[1:_MOST_LAYERS_A_ROUND] if layer.size >= least)]
        # A value stays a float only if the layers on both sides of it do.
        names = [name for layer in worst for name in (*model.feeders(layer.origin), layer.origin)]
        added = [name for name in dict.fromkeys(names) if name in quantized]
        kept += dict.fromkeys(_shortest_name(model, name, added) for name in added)
        quantized -= set(model.selected(kept))
        untried = [layer for layer in untried if layer not in worst and layer.origin in quantized]
        if not quantized:
            # That would be the float model.
            return
        earlier, latest = latest, _tried(model, given.dtype, kept) if added else latest
        if added:
            yield latest
        waiting = _feeding(model, latest.worst, untried)
        # If another output is the worst now, its layers are worth a round of their own.
        is_next = latest.worst.name != earlier.worst.name
        has_gained = latest.excess <= _MOST_LEFT * earlier.excess or is_next or not added
        if latest.excess <= 1 or not waiting or not (has_gained or waiting[0].size >= _LARGE_ERROR_OF_LAYER):
            return


def _shortest_name(model: CalibratedModel, layer: str, layers: list[str]) -> str:
    """Returns the innermost scope of `layer` that holds only nodes of `layers`, or else its source node."""
    nodes = set(model.selected(name.partition(";")[0] for name in layers))
    *scopes, _ = (node := layer.partition(";")[0]).split("/")
    return next(
        (scope for scope in reversed(scopes) if scope and set(model.selected([scope])) <= nodes), node
    )


def _advice(given: _Variant, trials: list[_Variant], target: Target) -> str:
    useful = [
        trial for trial in trials if trial.excess <= _MOST_LEFT * given.excess and trial.excess < math.inf
    ]
    # Of those that are good enough, the first changes least.
    enough = [trial for trial in useful if trial.excess <= 1]
    best = enough[0] if enough else min(useful, key=lambda trial: trial.excess, default=None)
    retrain = "Calibrate on more typical inputs, or train the model with quantization."
    if best is None:
        return f"What was tried won little back. {retrain}" if trials else retrain
    before, after = given.worst, next(own for own in best.outputs if own.name == given.worst.name)
    gain = f"the error fell from {share(before.error)} to {share(after.error)}"
    if before.agreement != after.agreement:
        gain += f", and the agreement went from {share(before.agreement)} to {share(after.agreement)}"
    python, flags = _options(best, given)
    if best.has_all_samples:
        return f"Calibrate on more samples, to cover the largest values. In a trial with {python}, {gain}."
    on_host = target.is_integer_only and best.kept != given.kept
    caveat = " The backend cannot run a float layer, so the host must." if on_host else ""
    return f"Lower with {python} ({flags}): in a trial, {gain}.{caveat}"


def _options(trial: _Variant, given: _Variant) -> tuple[str, str]:
    """Returns what `trial` changes, in Python and as flags."""
    if trial.has_all_samples:
        return "the measuring samples in calibration too", ""
    if trial.dtype != given.dtype:
        return f'`quantize="{trial.dtype}"`', f"`--quantize {trial.dtype}`"
    flags = " ".join(f"--keep-float {shlex.quote(name)}" for name in trial.kept)
    return code(f"keep_float={json.dumps(list(trial.kept), ensure_ascii=False)}"), code(flags)


def _outcome(trial: _Variant) -> str:
    return f"the output {code(trial.worst.name)} {trial.worst}"


def _excess(output: OutputLoss) -> float:
    """Returns the output's loss as a multiple of what counts as large."""
    if output.error is None:
        return math.inf
    if output.is_whole:
        return output.error / _MOST_DISAGREEING
    disagreeing = 1 - (1 if output.agreement is None else output.agreement)
    if output.is_softmax:
        return max(output.error / _LARGE_ERROR_OF_SOFTMAX, round(disagreeing / _MOST_DISAGREEING, 6))
    return max(output.error / _LARGE_ERROR, disagreeing / _MOST_DISAGREEING_SCORES)
