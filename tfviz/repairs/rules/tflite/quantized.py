"""Repairs of quantized ops, in integer TOSA. TensorFlow has no ops for this arithmetic."""

import math

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.attributes import integers, scalar
from tfviz.repairs.builder import Decline
from tfviz.repairs.rules.tflite import defects
from tfviz.repairs.rules.tflite.fixed_point import TABLE_BITS, UNIT, FixedPoint, Function, SignedLevels
from tfviz.repairs.rules.tflite.replacing import Substitute, replacing, tfl_ops

# Past this distance from the largest logit, an exponential is below the last of 16 bits.
_SOFTMAX_REACH = 12
_LARGEST_SCALE = 2048
_COMPARED_BITS = 8


def _gelu(x: np.ndarray) -> np.ndarray:
    return np.asarray(x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))))


def _gelu_by_tanh(x: np.ndarray) -> np.ndarray:
    return np.asarray(x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))


_TABULATED: dict[str, Function] = {
    "tfl.abs": np.abs,
    "tfl.elu": lambda x: np.where(x < 0, np.expm1(x), x),
    "tfl.exp": np.exp,
    "tfl.gelu": _gelu,
    "tfl.log": lambda x: np.log(np.maximum(x, 0)),
    "tfl.logistic": lambda x: 1 / (1 + np.exp(-x)),
    "tfl.rsqrt": lambda x: 1 / np.sqrt(np.maximum(x, 0)),
    "tfl.sqrt": lambda x: np.sqrt(np.maximum(x, 0)),
    "tfl.tanh": np.tanh,
}


def _is_quantized(op: Op) -> bool:
    return bool(op.operands[0].quantization)


@replacing("tfl.quantize", mends=[defects.wrapping_quantization])
def saturating_quantize(op: Op, substitute: Substitute) -> str | None:
    """Clamps a float to the calibrated range as it is quantized, and rescales one that is quantized."""
    tosa, levels, x = (
        FixedPoint(substitute.build),
        SignedLevels.of(op.results[0]),
        substitute.take(op.operands[0]),
    )
    if not x.is_float:
        old = SignedLevels.of(op.operands[0])
        return substitute.text(
            [tosa.rescale(x, old.scale / levels.scale, levels.element, old.zero, levels.zero)]
        )
    steps = tosa.apply("mul", x, 1 / levels.scale)
    low, high = (float(limit - levels.zero) for limit in levels.limits)
    whole = tosa.cast(tosa.op("clamp", [steps], steps.sizes, min_fp=low, max_fp=high), "i32")
    return substitute.text([tosa.cast(tosa.apply("add", whole, levels.zero), levels.element)])


@replacing("tfl.concatenation")
def rescaled_concatenation(op: Op, substitute: Substitute) -> str | None:
    """Brings the parts of a concatenation to the scale of its result."""
    [result] = op.results
    if result.quantization is None or all(x.quantization == result.quantization for x in op.operands):
        return None
    tosa, new = FixedPoint(substitute.build), SignedLevels.of(result)
    if new.element != "i8" or op.attribute("fused_activation_function", "NONE") != "NONE":
        raise Decline("it has different scales together with 16 bits or an activation")
    parts = [(substitute.take(x), SignedLevels.of(x)) for x in op.operands]
    rescaled = [
        x if old == new else tosa.rescale(x, old.scale / new.scale, "i8", old.zero, new.zero)
        for x, old in parts
    ]
    return substitute.text([tosa.concat(rescaled, op.attribute("axis") % substitute.build.rank(result))])


@replacing(*_TABULATED)
def function_tables(op: Op, substitute: Substitute) -> str | None:
    """Looks a function of one quantized value up in a table."""
    if not _is_quantized(op):
        return None
    tosa, x = FixedPoint(substitute.build), substitute.take(op.operands[0])
    old, new = SignedLevels.of(op.operands[0]), SignedLevels.of(op.results[0])
    if op.name == "tfl.abs":
        return substitute.text([tosa.to_levels(tosa.apply("abs", tosa.centred(x, old)), old.scale, new)])
    if old.element != new.element:
        raise Decline("its result has another width than its operand")
    function = _gelu_by_tanh if op.attribute("approximate") else _TABULATED[op.name]

    def tabulated(level: np.ndarray) -> np.ndarray:
        # TFLite puts the last of its 513 entries at the highest level, and not one past it.
        level = level - (level + 2**15) / 2**16 if x.element == "i16" else level
        return function((level - old.zero) * old.scale) / new.scale + new.zero

    found = tosa.look_up(x, tabulated)
    return substitute.text([found if x.element == "i8" else tosa.rescale(found, 2.0**-TABLE_BITS, "i16")])


@replacing(*tfl_ops("equal not_equal greater greater_equal less less_equal"))
def quantized_comparisons(op: Op, substitute: Substitute) -> str | None:
    """Compares quantized values of two scales, after TFLite's own rescaling of both."""
    if not _is_quantized(op):
        return None
    tosa, rank = FixedPoint(substitute.build), substitute.build.rank(op.results[0])

    def rescaled(value: Value) -> Value:
        levels, x = SignedLevels.of(value), substitute.take(value)
        x = tosa.rescale(
            tosa.reshape(x, (1,) * (rank - len(x.sizes)) + x.sizes), 2**_COMPARED_BITS, "i32", levels.zero
        )
        return tosa.rescale(x, levels.scale, "i32")

    left, right = map(rescaled, op.operands[:: -1 if "less" in op.name else 1])
    name = op.name.removeprefix("tfl.").replace("less", "greater")
    compared = tosa.apply(name.removeprefix("not_"), left, right)
    return substitute.text([tosa.apply("logical_not", compared) if name == "not_equal" else compared])


@replacing("tfl.softmax", "tfl.log_softmax", mends=[defects.wrapping_softmax])
def integer_softmax(op: Op, substitute: Substitute) -> str | None:
    """Computes a quantized softmax or its logarithm with two tables, from and to 8 or 16 bits."""
    if not _is_quantized(op):
        return None
    tosa, x = FixedPoint(substitute.build), substitute.take(op.operands[0])
    step, new = (
        SignedLevels.of(op.operands[0]).scale * op.attribute("beta", 1.0),
        SignedLevels.of(op.results[0]),
    )
    if step <= 0:
        raise Decline("its `beta` is not positive")
    axis = len(x.sizes) - 1
    below = tosa.apply("sub", *(tosa.rescale(each, 1, "i32") for each in (x, tosa.reduce("max", x, axis))))
    near = tosa.apply("maximum", below, -min(math.ceil(_SOFTMAX_REACH / step), 2**16))
    index = tosa.rescale(near, step / _SOFTMAX_REACH * (2**16 - 1), "i16", added=2**15 - 1)
    powers = tosa.look_up(
        index, lambda level: np.exp((level - (2**15 - 1)) / (2**16 - 1) * _SOFTMAX_REACH) * (2**15 - 1)
    )
    # The sum of a row has to fit in 31 bits.
    dropped = max(x.sizes[axis].bit_length() - 9, 0)
    powers = tosa.halved(powers, dropped)
    total = tosa.reduce("sum", powers, axis)
    shift = tosa.headroom(total)
    fraction = tosa.apply("logical_left_shift", total, shift)
    if op.name == "tfl.softmax":
        halves = tosa.of_fraction(fraction, lambda sum: 0.5 / np.maximum(sum, 0.5))
        shares = tosa.product(tosa.apply("logical_left_shift", powers, shift), halves, 30)
        return substitute.text([tosa.to_levels(shares, 1 / UNIT, new)])
    unit = 2.0**-16
    terms = [
        tosa.rescale(
            tosa.of_fraction(fraction, lambda sum: -np.log(np.maximum(sum, 0.5))), 1 / UNIT / unit, "i32"
        ),
        tosa.apply("mul", shift, round(math.log(2) / unit)),
        tosa.const(round(math.log(UNIT / 2 ** (31 + dropped)) / unit), "i32", axis + 1),
    ]
    logarithms = tosa.rescale(below, step / unit, "i32")
    for term in terms:
        logarithms = tosa.apply("add", logarithms, term)
    return substitute.text([tosa.to_levels(logarithms, unit, new)])


@replacing("tfl.l2_normalization")
def integer_normalization(op: Op, substitute: Substitute) -> str | None:
    """Computes a quantized L2 normalization with a table of inverse roots."""
    if not _is_quantized(op) or op.attribute("fused_activation_function", "NONE") != "NONE":
        return None
    tosa, levels = FixedPoint(substitute.build), SignedLevels.of(op.operands[0])
    x = tosa.centred(substitute.take(op.operands[0]), levels)
    if x.sizes[-1] * (2 * levels.limits[1] + 1) ** 2 >= 2**31:
        raise Decline("the sum of its squares may not fit in 32 bits")
    total = tosa.apply("maximum", tosa.reduce("sum", tosa.apply("mul", x, x), len(x.sizes) - 1), 1)
    # Shifting the values by some bits shifts the sum of their squares by twice as many.
    shift = tosa.halved(tosa.headroom(total), 1, rounds=False)
    fraction = tosa.apply("logical_left_shift", total, tosa.apply("add", shift, shift))
    halves = tosa.of_fraction(fraction, lambda sum: 0.5 / np.sqrt(np.maximum(sum, 0.25)))
    normalized = tosa.product(tosa.apply("logical_left_shift", x, shift), halves, 16)
    return substitute.text([tosa.to_levels(normalized, 2**1.5 / UNIT, SignedLevels.of(op.results[0]))])


@replacing("tfl.batch_matmul", mends=[defects.batches_not_broadcast])
def integer_batch_matmul(op: Op, substitute: Substitute) -> str | None:
    """Repeats the batches of a quantized matrix product until both operands have them all."""
    if not _is_quantized(op):
        return None
    tosa, shape = FixedPoint(substitute.build), substitute.build.shape(op.results[0])
    left, right = map(SignedLevels.of, op.operands)
    if left.element != right.element:
        raise Decline("its operands have different widths")

    def stacked(value: Value, is_adjoint: bool) -> Value:
        x = tosa.reshape(substitute.take(value), (1,) * (len(shape) - len(value.sizes)) + value.sizes)
        times = [*(new // old for old, new in zip(x.sizes[:-2], shape, strict=False)), 1, 1]
        if set(times) != {1}:
            x = tosa.op("tile", [x], np.multiply(x.sizes, times).tolist(), multiples=integers(times))
        batch, rows, columns = (x := tosa.reshape(x, (math.prod(shape[:-2]), *x.sizes[-2:]))).sizes
        order = [x, tosa.const([0, 2, 1], "i32", 1)] if is_adjoint else []
        return tosa.op("transpose", order, (batch, columns, rows), x.element) if order else x

    pair = list(map(stacked, op.operands, (op.attribute("adj_x"), op.attribute("adj_y"))))
    zeros = {"a_zp": scalar(left.zero, "i32"), "b_zp": scalar(right.zero, "i32")}
    sums = tosa.op(
        "matmul", pair, (pair[0].sizes[0], *shape[-2:]), "i32" if left.element == "i8" else "i48", **zeros
    )
    result = tosa.to_levels(sums, left.scale * right.scale, SignedLevels.of(op.results[0]))
    return substitute.text([tosa.reshape(result, shape)])


@replacing("tfl.resize_nearest_neighbor", mends=[defects.rounded_pixel_position])
def nearest_pixel_before(op: Op, substitute: Substitute) -> str | None:
    """Moves the samples of a quantized resize by half a pixel. An NPU may lack the gather that floats get."""
    if not _is_quantized(op) or not defects.rounded_pixel_position(op):
        return None
    x, shape = substitute.take(op.operands[0]), substitute.build.shape(op.results[0])
    scales, offsets, borders = [], [], []
    for old, new in zip(x.sizes[1:3], shape[1:3], strict=True):
        units, step = (2 * size // math.gcd(old, new) for size in (new, old))
        # TFLite finds the pixel in float32.
        picked = np.floor(np.arange(new, dtype=np.float32) * (np.float32(old) / np.float32(new)))
        if units > _LARGEST_SCALE or step >= 16 * units or (picked != np.arange(new) * old // new).any():
            return None
        scales += [units, step]
        offsets.append(1 - units // 2)
        borders.append((new - 1) * step - (old - 1) * units + offsets[-1])
    places = {"scale": integers(scales), "offset": integers(offsets), "border": integers(borders)}
    return substitute.text(
        [FixedPoint(substitute.build).op("resize", [x], shape, mode="NEAREST_NEIGHBOR", **places)]
    )
