"""Repairs for the target `tflite`: the forms that its converter gets wrong, and the types that it lacks.

Any other op that the converter leaves gets the repair that TOSA has for it.
"""

import numpy as np

from tfviz.ir import Op, Value
from tfviz.probing.specs import OpSpec
from tfviz.repairs.analysis.ranges import bounds_of
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import ModelExample, Order, defect, rule, tf_ops
from tfviz.repairs.rules.arithmetic import activations, elementwise, fake_quantization
from tfviz.repairs.rules.arithmetic.formulas import is_power_of_two
from tfviz.repairs.rules.images import convolutions, resizing
from tfviz.repairs.rules.indexing import gathers
from tfviz.targets.legalizers import TFLITE_LEGALIZER

# The exponential of a larger number is infinite in float32.
_LARGEST_EXPONENT = 88.7
_SMALL = 1e-3
_TINY = np.array([[1e-9, -3e-9, 2e-8]], np.float32)
_KERNELS_EPSILON, _LARGEST_FUSED_EPSILON = 1e-12, 1e-3
_VECTOR, _FLAGS = "63xf32", "63xi1"
_WIDER = {"f16": "f32", "bf16": "f32", "i8": "i32", "ui8": "i32", "i16": "i32", "ui16": "i32"}
# In a wider integer type these give the same low bits.
_ON_ANY_NUMBER = tf_ops(
    """Abs Add AddN AddV2 ArgMax ArgMin BiasAdd BroadcastTo ConcatV2 Equal ExpandDims FloorDiv FloorMod
    GatherNd GatherV2 Greater GreaterEqual Less LessEqual Max Maximum Min Minimum MirrorPad Mul Neg NotEqual
    Pack Pad PadV2 Prod Relu Relu6 Reshape ReverseV2 Select SelectV2 Sign Slice Split SplitV Square
    SquaredDifference Squeeze StridedSlice Sub Sum Tile Transpose Unpack"""
)
_ON_FLOATS = tf_ops(
    """AvgPool BatchMatMulV2 BatchToSpaceND Ceil Conv2D Conv2DBackpropInput Conv3D Cos Cumsum
    DepthwiseConv2dNative Elu Erf Exp Floor FusedBatchNormV3 LeakyRelu Log LogSoftmax MatMul MaxPool Mean Pow
    RealDiv Reciprocal ResizeNearestNeighbor Round Rsqrt Sigmoid Sin Softmax SpaceToBatchND Sqrt Tanh"""
)


@defect(TFLITE_LEGALIZER, "Softplus", OpSpec.of("Softplus", _VECTOR, gives=_VECTOR))
def overflowing_softplus(op: Op) -> bool:
    """The converter computes `log(exp(x) + 1)`, so every number past 88.7 gives 88.7."""
    return bounds_of(op.operands[0]).high > _LARGEST_EXPONENT


@rule(mends=[overflowing_softplus])
def stable_softplus(op: Op, build: Builder) -> Value:
    """Computes a softplus that cannot overflow. Before quantizing it avoids a division, which stays float."""
    [x] = op.operands
    if build.target.is_for_quantizing:
        small = build.apply("Exp", build.mul(build.apply("Abs", x), -1))
        return build.add(build.apply("Relu", x), build.apply("Log", build.add(small, 1)))
    return activations.softplus.function(op, build)


@defect(
    TFLITE_LEGALIZER,
    "Expm1 Log1p",
    ModelExample(lambda tf, x: tf.math.expm1(x) * 1e9, (_TINY,)),
    ModelExample(lambda tf, x: tf.math.log1p(x) * 1e9, (_TINY,)),
)
def lost_small_numbers(op: Op) -> bool:
    """The converter computes `exp(x) - 1` and `log(1 + x)`, which lose the digits of a small `x`."""
    bounds = bounds_of(op.operands[0])
    return op.results[0].is_float and bounds.low < _SMALL and bounds.high > -_SMALL


@rule(mends=[lost_small_numbers])
def small_numbers(op: Op, build: Builder) -> Value | None:
    """Keeps the digits of `expm1` and `log1p` near 0."""
    if build.target.is_for_quantizing:
        return None
    return (elementwise.expm1 if op.name == "tf.Expm1" else elementwise.log1p).function(op, build)


@defect(
    TFLITE_LEGALIZER,
    "Square",
    ModelExample(lambda tf, x: tf.nn.l2_normalize(x, -1, 1e-4), (_TINY * 1e5,)),
    ModelExample(lambda tf, x: x / tf.sqrt(tf.reduce_sum(tf.square(x), -1, True)), (_TINY,)),
)
def replaced_epsilon(op: Op) -> bool:
    """The converter fuses an L2 normalization, whose kernel has its own epsilon and not the model's."""
    [x] = op.operands
    for total in (user for user in op.results[0].users if user.name == "tf.Sum"):
        axes = total.operands[1].constant
        if axes is None or not x.shape or (axes.reshape(-1) % len(x.shape)).tolist() != [len(x.shape) - 1]:
            continue
        for user in total.results[0].users:
            epsilon = user.operands[-1].constant if user.name == "tf.Maximum" else None
            if epsilon is not None and not (epsilon.size == 1 and epsilon.item() < _LARGEST_FUSED_EPSILON):
                continue
            is_own = epsilon is not None and np.isclose(epsilon.item(), _KERNELS_EPSILON, 1e-3, 0)
            roots = [user] if epsilon is None else user.results[0].users
            if not is_own and any(_scales(root, x) for root in roots):
                return True
    return False


def _scales(root: Op, x: Value) -> bool:
    """Whether `x` is multiplied by the reciprocal root `root`, or divided by the root."""
    names = {"tf.Rsqrt": ("tf.Mul",), "tf.Sqrt": ("tf.RealDiv", "tf.Div")}.get(root.name, ())
    return any(user.name in names and x in user.operands for result in root.results for user in result.users)


@rule(mends=[replaced_epsilon])
def unfused_normalization(op: Op, build: Builder) -> Value | None:
    """Spells the square as a product, which the converter does not fuse."""
    return None if build.target.is_for_quantizing else build.mul(op.operands[0], op.operands[0])


@defect(TFLITE_LEGALIZER, "FloorDiv", OpSpec.of("FloorDiv", _VECTOR, 0.1, gives=_VECTOR))
def exact_quotient(op: Op) -> bool:
    """TFLite's kernel divides in 64 bits, and TensorFlow's rounds to 32 first: 1.0 // 0.1 is 9 and not 10."""
    return op.results[0].element == "f32" and not is_power_of_two(op.operands[1].constant)


@rule(mends=[exact_quotient])
def rounded_floor_division(op: Op, build: Builder) -> Value:
    """The floor of a quotient, whose divisor is hidden so that the converter makes no product of it."""
    x, y = op.operands
    hidden = build.select(build.apply("Equal", x, x), y, x) if y.is_constant else y
    return build.apply("Floor", build.div(x, hidden))


@defect(
    TFLITE_LEGALIZER,
    "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars",
    OpSpec.of("FakeQuantWithMinMaxArgs", _VECTOR, gives=_VECTOR, min=-1.0, max=3.0, num_bits=16),
    is_refused=True,
)
def many_levels(op: Op) -> bool:
    """The converter makes a quantized type of more than 8 bits, which the interpreter has no kernel for."""
    return op.attribute("num_bits", 8) > 8 and not op.operands[0].is_constant


@defect(
    TFLITE_LEGALIZER,
    "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars",
    OpSpec.of("FakeQuantWithMinMaxArgs", _VECTOR, gives=_VECTOR, min=0.0, max=6.0, narrow_range=True),
)
def few_levels(op: Op) -> bool:
    """The interpreter clamps to all 256 levels, whatever `narrow_range` and `num_bits` say."""
    bits = op.attribute("num_bits", 8)
    return (bits < 8 or (bits == 8 and op.attribute("narrow_range", False))) and not op.operands[
        0
    ].is_constant


@rule(mends=[many_levels, few_levels])
def spelled_out_levels(op: Op, build: Builder) -> Value:
    """Writes a fake quantization as arithmetic and rounding."""
    return fake_quantization.fake_quant.function(op, build)


@defect(
    TFLITE_LEGALIZER,
    "ReverseV2",
    OpSpec.of("ReverseV2", "3x3x3xf32", [2, 0], gives="3x3x3xf32"),
    OpSpec.of("ReverseV2", "3x3xf32", np.zeros(0, np.int32), gives="3x3xf32"),
    is_refused=True,
)
def scattered_axes(op: Op) -> bool:
    """The interpreter reverses only axes that lie side by side, and crashes where there is none."""
    axes, shape = op.operands[1].constant, op.operands[0].shape
    if axes is None or not shape:
        return False
    return not axes.size or np.ptp(axes % len(shape)) >= axes.size


@rule(mends=[scattered_axes])
def single_reversals(op: Op, build: Builder) -> Value:
    """Reverses one axis at a time."""
    x = op.operands[0]
    for axis in build.known(op.operands[1], "axis").tolist():
        x = build.reverse(x, [axis])
    return x


@defect(
    TFLITE_LEGALIZER,
    "SpaceToBatchND BatchToSpaceND",
    OpSpec.of("SpaceToBatchND", "2x6x6x3xf32", [3], [[0, 3]], gives="6x3x6x3xf32"),
    is_refused=True,
)
def partial_blocks(op: Op) -> bool:
    """The interpreter needs a block size for every axis between the batch and the channels."""
    x, blocks = op.operands[:2]
    return len(x.shape or ()) in (3, 4) and bool(blocks.sizes) and blocks.sizes[0] != len(x.shape or ()) - 2


@rule(mends=[partial_blocks], order=Order.COMPOSITE)
def blocks_by_reshaping(op: Op, build: Builder) -> Value:
    """Moves blocks between space and batch with reshapes and a transpose."""
    own = convolutions.space_to_batch if op.name == "tf.SpaceToBatchND" else convolutions.batch_to_space
    return own.function(op, build)


@defect(TFLITE_LEGALIZER, "GatherNd", *gathers.ignored_policy.examples, is_refused=True)
def stopping_index(op: Op) -> bool:
    """The interpreter stops at an index that `bad_indices_policy` says to ignore."""
    return gathers.ignored_policy(op)


@rule(mends=[stopping_index], order=Order.COMPOSITE)
def guarded_gather_nd(op: Op, build: Builder) -> Value:
    """Gathers by coordinates from the flattened tensor."""
    return gathers.gather_nd.function(op, build)


@defect(TFLITE_LEGALIZER, "Equal", OpSpec.of("Equal", "63xui8", "63xui8", gives=_FLAGS), is_refused=True)
def bytes_without_a_scale(op: Op) -> bool:
    """The interpreter takes `uint8` operands for quantized ones, and aborts as they have no scale."""
    return op.operands[0].element == "ui8"


@defect(TFLITE_LEGALIZER, "Cast", OpSpec.of("Cast", _VECTOR, gives="63xbf16"), is_refused=True)
def unregistered_cast(op: Op) -> bool:
    """The converter writes a version of `CAST` for `bfloat16` that its own interpreter does not have."""
    return {op.operands[0].element, op.results[0].element} > {"bf16"}


@rule(
    *_ON_ANY_NUMBER, *_ON_FLOATS, owner=TFLITE_LEGALIZER, mends=[bytes_without_a_scale], order=Order.STRUCTURE
)
def wider_types(op: Op, build: Builder) -> list[Value] | None:
    """Computes in `float32` or `int32` an op on a narrower type, for which TFLite has no kernel."""
    narrow = next((x.element for x in (*op.results, *op.operands) if x.element in _WIDER), "")
    if not narrow or (op.name in _ON_FLOATS and _WIDER[narrow] != "f32"):
        return None
    operands = [build.cast(x, _WIDER[narrow]) if x.element == narrow else x for x in op.operands]
    types = [
        build.type(x).with_element(_WIDER[narrow]) if x.element == narrow else x.type for x in op.results
    ]
    results = build.like(operands, types)
    return [build.cast(new, old.element) for new, old in zip(results, op.results, strict=True)]


@rule("tf.Tan", owner=TFLITE_LEGALIZER, order=Order.COMPOSITE)
def tangent(op: Op, build: Builder) -> Value:
    """`sin(x) / cos(x)`."""
    [x] = op.operands
    return build.div(build.apply("Sin", x), build.apply("Cos", x))


@rule("tf.Relu6", "tf.Abs", "tf.Invert", owner=TFLITE_LEGALIZER)
def integer_forms(op: Op, build: Builder) -> Value | None:
    """Spells `relu6`, `abs` and `invert` of integers with `minimum`, `maximum` and differences."""
    [x] = op.operands
    if x.element not in ("i32", "i64"):
        return None
    if op.name == "tf.Relu6":
        return build.apply("Minimum", build.apply("Maximum", x, 0), 6)
    return build.sub(-1, x) if op.name == "tf.Invert" else build.apply("Maximum", x, build.sub(0, x))


@defect(
    TFLITE_LEGALIZER,
    "RealDiv Div Reciprocal Inv Xdivy",
    OpSpec.of("RealDiv", _VECTOR, _VECTOR, gives=_VECTOR),
    is_edge_case=True,
)
def clamped_infinity(op: Op) -> bool:
    """TFLite's kernels for `+`, `-`, `*` and `/` give the largest float for an infinity, as in 1 / 0."""
    divisor = bounds_of(op.operands[-1])
    return op.results[0].is_float and divisor.low <= 0 <= divisor.high and not _is_guarded(op.results[0])


def _is_guarded(value: Value, depth: int = 2) -> bool:
    """Whether a select decides on every use of `value`, as in a formula that avoids a division by zero."""
    return (
        depth > 0
        and bool(value.users)
        and all(
            user.name == "tf.SelectV2" or (len(user.results) == 1 and _is_guarded(user.results[0], depth - 1))
            for user in value.users
        )
    )


@defect(TFLITE_LEGALIZER, "Sign", OpSpec.of("Sign", _VECTOR, gives=_VECTOR), is_edge_case=True)
def sign_of_nan(op: Op) -> bool:
    """TFLite's kernel gives 0 for NaN."""
    return op.results[0].is_float


@defect(
    TFLITE_LEGALIZER,
    "LogicalNot",
    OpSpec.of(
        "LogicalNot",
        OpSpec.of("Identity", OpSpec.of("Less", _VECTOR, _VECTOR, gives=_FLAGS), gives=_FLAGS),
        gives=_FLAGS,
    ),
    is_edge_case=True,
)
def merged_again(op: Op) -> bool:
    """The converter makes `x >= y` of `not x < y` even across an identity, which differs for NaN."""
    kept = op.operands[0].producer
    compared = kept.operands[0].producer if kept and kept.name == "tf.Identity" else None
    return bool(
        compared and compared.name.startswith(("tf.Less", "tf.Greater")) and compared.operands[0].is_float
    )


@defect(TFLITE_LEGALIZER, "ResizeBilinear", *resizing.spreading_pixels.examples, is_edge_case=True)
def other_neighbours(op: Op) -> bool:
    """TFLite's kernel weighs pixels otherwise at the border, so NaN and infinity spread otherwise."""
    return op.operands[0].is_float


BELOW_A_STEP = (lost_small_numbers, replaced_epsilon)
"""These defects show only on numbers that quantizing rounds to zero. Their repairs would cost accuracy."""
UNMENDED = (unregistered_cast, clamped_infinity, sign_of_nan, merged_again, other_neighbours)
"""The defects that no repair mends."""
