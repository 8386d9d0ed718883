"""What a user is told of the quantizer's own steps: why one failed, and which layers stay in float."""

from collections.abc import Iterator, Sequence

from tfviz.ir import parse
from tfviz.probing.faults import Fault
from tfviz.record.accuracy import Accuracy, LayerLoss
from tfviz.record.model import CALIBRATING, Cause, Finding, Record
from tfviz.wording import code, some

_MOST_LAYERS_LISTED = 6


def failure_finding(record: Record) -> Finding:
    """Returns the finding for a `record` whose last step, `calibrate` or `quantize`, has failed."""
    step = record.steps[-1]
    fault = Fault.of(step)
    if step.name == CALIBRATING:
        message = "TFLite cannot run the float model on the calibration samples."
        advice = "Give samples that the model takes: with indices in range, and on which it gives no NaN."
    else:
        message = "TFLite cannot quantize the model, or cannot run what it made of it."
        advice = "Leave the part that fails in float, with `keep_float`, or quantize to the other type."
    if fault.kind == "timeout":
        advice = "Give fewer samples, or lower a part of the model with `outputs`."
    elif fault.kind == "crash" and "tfl.while" in parse(step.ir).counts():
        message = "TFLite crashes on the model, as it does on many with a loop."
        advice = "Write the loop out, as Keras does with `unroll=True`."
        if not record.repair:
            advice = "Lower with `repair=True` (`--repair`), which unrolls a loop of fixed length."
    elif "tfl.custom" in parse(step.ir).counts():
        advice = "Cut the custom op off with `inputs` or `outputs`."
    cause = Cause.FAILED_PASS if fault.kind == "error" else fault.cause
    return Finding(cause, "", 0, step.name, message, (f"The reason: {fault}.",), advice)


def notes_on_floats(accuracy: Accuracy, kept: Sequence[str], unbounded: Sequence[str]) -> Iterator[str]:
    """Yields why layers stay in float. The user has `kept` some, and `unbounded` ones meet an infinity."""
    floats = [layer for layer in accuracy.layers if layer.is_float]
    asked = [layer for layer in floats if layer.origin in kept]
    infinite = [layer for layer in floats if layer.origin in unbounded and layer not in asked]
    for layers, opening in (
        (asked, "`keep_float` leaves these layers in float"),
        (infinite, "These layers meet an infinity, which has no integer, and so stay in float"),
        (
            [layer for layer in floats if layer not in (*asked, *infinite)],
            "These layers have no correct integer kernel, and so stay in float",
        ),
    ):
        if layers:
            yield f"{opening}: {some(map(_described, layers), _MOST_LAYERS_LISTED)}."


def _described(layer: LayerLoss) -> str:
    return f"{code(layer.op)} at {code(layer.origin)}"
