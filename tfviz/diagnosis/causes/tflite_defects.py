"""Forms of `tfl` ops that Arm's converter lowers with no error, to other values than TFLite's."""

from collections.abc import Callable, Iterator

from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.diagnosis.wording import located
from tfviz.ir import Op
from tfviz.probing.faults import Fault
from tfviz.probing.grouping import grouped
from tfviz.record.model import Cause, Finding
from tfviz.record.quantized import calibrated_range
from tfviz.targets.formats.tflite_converter import KNOWN_VERSION, is_known
from tfviz.wording import code

_CLAMPS = ("tosa.clamp", "tosa.minimum", "tosa.maximum")
_NEVER_NEGATIVE = ("tfl.abs", "tfl.exp", "tfl.logistic", "tfl.relu", "tfl.relu6", "tfl.sqrt", "tfl.square")
_CONVOLUTIONS = ("tfl.conv_2d", "tfl.depthwise_conv_2d", "tfl.transpose_conv")

_EXTREMES = (
    *("tfl.arg_max", "tfl.arg_min", "tfl.max_pool_2d", "tfl.maximum", "tfl.minimum"),
    *("tfl.reduce_max", "tfl.reduce_min", "tfl.relu6"),
)
_SUMS = ("tfl.abs", "tfl.add", "tfl.add_n", "tfl.neg", "tfl.squared_difference", "tfl.sub", "tfl.sum")


def _is_float(op: Op) -> bool:
    return op.operands[0].is_float


def _has_signed_base(op: Op) -> bool:
    base, exponent = op.operands[0], op.operands[1].constant
    is_positive = (base.constant >= 0).all() if base.constant is not None else False
    is_fraction = exponent is not None and (exponent % 1 != 0).all()
    return not (is_positive or is_fraction or (base.producer and base.producer.name in _NEVER_NEGATIVE))


def _broadcasts_batches(op: Op) -> bool:
    left, right = ((x.shape or ())[:-2] for x in op.operands[:2])
    pairs = list(zip(reversed(left), reversed(right), strict=False))
    return len(left) == len(right) and any(None not in pair and pair[0] != pair[1] for pair in pairs)


def _has_spare_rows(op: Op) -> bool:
    kernel, x, result = op.operands[1].sizes, op.operands[2].sizes, op.results[0].sizes
    strides = op.attribute("stride_h"), op.attribute("stride_w")
    spans = ((x[at] - 1) * stride + kernel[at] < result[at] for at, stride in enumerate(strides, 1))
    return bool(kernel and x and result) and op.attribute("padding") == "VALID" and any(spans)


def _has_shifted_kernel(op: Op) -> bool:
    own = op.operands[1].quantization
    return own is not None and own.storage == "i8" and any(own.zero_points)


def _is_unbounded_index(op: Op) -> bool:
    return (maker := op.operands[0].producer) is None or maker.name not in ("tfl.arg_max", "tfl.arg_min")


def _truncates(op: Op) -> bool:
    maker = op.operands[0].producer
    is_whole = maker is not None and maker.name in ("tfl.floor", "tfl.ceil", "tfl.round")
    return _is_float(op) and not is_whole and op.results[0].element in ("i8", "i16", "i32")


DEFECTS: tuple[tuple[str, Callable[[Op], bool], str], ...] = (
    ("tfl.batch_matmul", _broadcasts_batches, "It does not broadcast the batch axes."),
    ("tfl.cast", _truncates, "It rounds to the nearest integer, where TFLite cuts the fraction off."),
    ("tfl.cast", lambda op: "ui8" in (op.operands[0].element, op.results[0].element), "It is off by 128."),
    *(
        (name, _has_shifted_kernel, "It heeds a zero point of the kernel, and TFLite does not.")
        for name in _CONVOLUTIONS
    ),
    ("tfl.floor_div", lambda op: True, "Its quotient can be off by one, as for 41.0 // 41.0."),
    ("tfl.floor_mod", _is_float, "It gives the remainder as a share of the divisor."),
    ("tfl.gelu", _is_float, "It takes a power of the input, which TOSA does not define below 0."),
    ("tfl.log_softmax", _is_float, "It does not subtract the largest logit, so large ones give infinity."),
    ("tfl.one_hot", _is_unbounded_index, "An index out of range, such as -1, has no defined result."),
    ("tfl.pow", _has_signed_base, "TOSA does not define a power of a negative base."),
    (
        "tfl.resize_nearest_neighbor",
        lambda op: not op.attribute("align_corners") and not op.attribute("half_pixel_centers"),
        "Without `half_pixel_centers` it takes the nearest pixel, and TFLite the one before.",
    ),
    ("tfl.round", _is_float, "It rounds a half up, and TFLite to the even number."),
    ("tfl.transpose_conv", _has_spare_rows, "It misplaces a result that is larger than the kernels reach."),
)
"""Each op, how to recognise the form, and what goes wrong. The tests have an example of each."""

EDGE_CASES: tuple[tuple[tuple[str, ...], Callable[[Op], bool], str], ...] = (
    (
        _EXTREMES,
        _is_float,
        "NaN wins the search for an extreme, where TFLite's kernel may pass over it.",
    ),
    (
        _SUMS,
        lambda op: op.operands[0].element == "i32" and not op.operands[0].quantization,
        "TOSA defines no result for a sum that overflows, where TFLite wraps around.",
    ),
    (
        ("tfl.pow",),
        lambda op: not _has_signed_base(op),
        "TOSA's `pow` is undefined for NaN, for infinity and for a root of a negative number.",
    ),
    (("tfl.resize_bilinear",), _is_float, "NaN and infinity spread to other pixels than in TFLite."),
)
"""The same for forms that go wrong only on NaN, on infinity or at the limits of a type."""


def _lowered_ops(diagnosis: Diagnosis) -> dict[str, list[Op]]:
    """By name. There are none where the converter's defects are not known."""
    if diagnosis.steps[-1].outcome == "failed" or not is_known(diagnosis.record.versions):
        return {}
    # What is left was not lowered, and what has no op was folded away.
    made = {op.origin: op for op in diagnosis.module(diagnosis.last).ops if not op.is_constant}
    lowered = (op for op in diagnosis.module(0).ops if op.origin in made and made[op.origin].dialect != "tfl")
    return grouped(lowered, lambda op: op.name)


def _failed(diagnosis: Diagnosis, ops: list[Op]) -> list[FailedOp]:
    return [FailedOp(op.name, op.origin, Fault("left", op.name), diagnosis.last, 0, op) for op in ops]


def explain_known_forms(diagnosis: Diagnosis) -> Iterator[Finding]:
    by_name = _lowered_ops(diagnosis)
    for name, is_present, explanation in DEFECTS:
        if ops := [op for op in by_name.get(name, ()) if is_present(op)]:
            yield diagnosis.finding(
                Cause.WRONG_VALUES,
                _failed(diagnosis, ops),
                f"Arm's converter lowers {code(name)} with no error, to wrong values. {explanation}",
                (
                    f"{located(ops[0])} has a form that version {KNOWN_VERSION} is known to miscompile.",
                    "It was found by its form. How far off this model is, `check()` (`--check`) measures.",
                ),
                "Write this op in another form. For float TOSA, lower the TensorFlow model with repairs.",
            )


def explain_edge_cases(diagnosis: Diagnosis) -> Iterator[Finding]:
    by_name = _lowered_ops(diagnosis)
    for names, is_present, explanation in EDGE_CASES:
        if ops := [op for name in names for op in by_name.get(name, ()) if is_present(op)]:
            yield diagnosis.finding(
                Cause.EDGE_CASE,
                _failed(diagnosis, ops),
                f"Arm's converter gets {code(ops[0].name)} right for ordinary numbers only. {explanation}",
                [f"{located(ops[0])} has that form."],
                "If the model can meet such values, give them to `check()`, or keep them out on the host.",
            )


def explain_wrapping(diagnosis: Diagnosis) -> Iterator[Finding]:
    made = grouped(diagnosis.module(diagnosis.last).ops, lambda op: op.origin)
    quantizers = (op for op in diagnosis.module(0).ops if op.name == "tfl.quantize" and op.origin)
    ops = [
        op
        for op in quantizers
        if _is_float(op) and op.results[0].quantization
        if (names := {one.name for one in made.get(op.origin, ())}).isdisjoint(_CLAMPS)
        and "tosa.cast" in names
    ]
    if ops:
        low, high = calibrated_range(ops[0])
        yield diagnosis.finding(
            Cause.EDGE_CASE,
            _failed(diagnosis, ops),
            "Arm's converter gets `tfl.quantize` right only within the calibrated range. "
            "TFLite saturates a float outside it, and in the TOSA it wraps around.",
            [f"{located(ops[0])} is right from {low:.4g} to {high:.4g}."],
            "Convert the model with `inference_input_type = tf.int8`, and with no op that stays float.",
        )
