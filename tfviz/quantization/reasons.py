"""Says why a layer loses accuracy, from the values around it."""

from tfviz.quantization.models import Spread
from tfviz.record.accuracy import LayerLoss
from tfviz.wording import code, counted, share

_OUTLIER_RATIO = 8
_FEW_LEVELS = 16
_COARSE_LEVELS = 3
_MANY_LAYERS = 5


def is_clipped(spreads: list[Spread], layer: LayerLoss) -> bool:
    """Returns whether values outside the calibrated ranges cause at least half of the layer's error."""
    return max((spread.clipping for spread in spreads), default=0) > layer.size / 2 > 0


def reason_for(spreads: list[Spread], layers: list[LayerLoss]) -> str:
    """Returns the likeliest reason for the loss of the first of `layers`, whose `spreads` these are."""
    if is_clipped(spreads, layers[0]):
        spread = max(spreads, key=lambda spread: spread.clipping)
        return (
            f"Some values of {_subject(spread)} lie outside the calibrated range, and cutting them off "
            f"alone is an error of {share(spread.clipping)}."
        )
    if reason := _outlier_channel(spreads) or _coarse_steps(spreads):
        return reason
    if (alike := sum(layer.size >= layers[0].size / 2 for layer in layers[1:])) >= _MANY_LAYERS:
        return f"But no layer stands out: {alike:,} others lose at least half as much, and that adds up."
    return "No outlier and no clipping in its inputs, its weights or its result explains that."


def _outlier_channel(spreads: list[Spread]) -> str:
    for spread in spreads:
        if max(spread.peaks) <= _OUTLIER_RATIO * spread.others:
            continue
        ratio = max(spread.peaks) / spread.others
        times = f"{ratio:,.0f}" if ratio < 1e6 else f"{ratio:.0e}"
        opening = (
            f"One channel of {_subject(spread)} takes up the whole range: channel {spread.channel} is "
            f"{times} times as large as the median of the others"
        )
        if spread.others < _FEW_LEVELS * spread.step:
            return f"{opening}, which are left with {_levels(spread.others, spread)}."
        for weights in (other for other in spreads if other.role == "weights" and spread.role == "input"):
            is_aligned = len(weights.peaks) == len(spread.peaks)
            if is_aligned and (own := weights.peaks[spread.channel]) < _FEW_LEVELS * weights.step:
                return f"{opening}, and the weights for it are left with {_levels(own, weights)}."
    return ""


def _coarse_steps(spreads: list[Spread]) -> str:
    for spread in spreads:
        if spread.usual and spread.usual < _COARSE_LEVELS * spread.step:
            return (
                f"The range of {_subject(spread)} is far wider than most of its values: half of them span "
                f"{_levels(spread.usual, spread)}."
            )
    return ""


def _subject(spread: Spread) -> str:
    return f"its input {code(spread.name)}" if spread.role == "input" else f"its {spread.role}"


def _levels(size: float, spread: Spread) -> str:
    steps = round(size / spread.step)
    return counted(steps, "quantization step") if steps else "less than one quantization step"
