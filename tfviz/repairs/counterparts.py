"""Each `tfl` op as the TensorFlow ops that it equals, so that the repairs and analyses of those serve it."""

import math
import re
from collections.abc import Callable, Sequence

import numpy as np

from tfviz.ir import Op, Value
from tfviz.ir.types import TensorType
from tfviz.repairs.builder import Builder, Decline

_Formula = Callable[[Builder, Op, list[Value], TensorType], Value]

# These have the operands of their `tf` op, and its name in snake case. Any attributes follow the colon.
_ALIKE = """
    abs add_n arg_max arg_min atan2 bitwise_xor broadcast_to ceil cos div elu equal exp expand_dims fill
    floor floor_div floor_mod gather_nd greater greater_equal less less_equal log log_softmax logical_and
    logical_not logical_or matrix_diag matrix_set_diag maximum minimum mul neg not_equal pow range rank
    relu relu6 reshape reverse_v2 right_shift round rsqrt scatter_nd select select_v2 shape sign sin slice
    split split_v sqrt square squared_difference sub tanh tile transpose zeros_like unsorted_segment_sum
    unsorted_segment_max unsorted_segment_min unsorted_segment_prod
    bucketize:boundaries cumsum:exclusive,reverse depth_to_space:block_size space_to_depth:block_size
    leaky_relu:alpha mean:keep_dims sum:keep_dims one_hot:axis pack:axis unpack:axis squeeze:squeeze_dims
    resize_bilinear:align_corners,half_pixel_centers resize_nearest_neighbor:align_corners,half_pixel_centers
    reverse_sequence:seq_dim,batch_dim
    strided_slice:begin_mask,end_mask,ellipsis_mask,new_axis_mask,shrink_axis_mask"""
_RENAMED = {
    "add": "AddV2",
    "batch_matmul": "BatchMatMulV2:adj_x,adj_y",
    "batch_to_space_nd": "BatchToSpaceND",
    "dynamic_update_slice": "XlaDynamicUpdateSlice",
    "logistic": "Sigmoid",
    "padv2": "PadV2",
    "space_to_batch_nd": "SpaceToBatchND",
    "topk_v2": "TopKV2",
    **{f"reduce_{name}": f"{name.title()}:keep_dims" for name in ("all", "any", "max", "min", "prod")},
}
_DIRECT = _RENAMED | {
    name: f"{name.title().replace('_', '')}:{keys}"
    for name, _, keys in (entry.partition(":") for entry in _ALIKE.split())
}
_CLAMPS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}

KEEPING_LEVELS = frozenset(
    f"tfl.{name}"
    for name in """
    arg_max arg_min batch_to_space_nd broadcast_to concatenation depth_to_space dynamic_update_slice
    embedding_lookup expand_dims fill gather gather_nd matrix_diag matrix_set_diag maximum minimum mirror_pad
    pack pad padv2 reduce_max reduce_min reshape resize_nearest_neighbor reverse_sequence reverse_v2
    scatter_nd select select_v2 shape slice space_to_depth split split_v squeeze strided_slice tile topk_v2
    transpose unpack""".split()  # noqa: SIM905
)
"""The ops that do to the stored integers of a quantized tensor just what they do to its numbers."""


def constant_of(value: Value) -> np.ndarray | None:
    """Returns a small constant that is not quantized. A file in float16 has each behind a `dequantize`."""
    op = value.producer
    stored = op.operands[0] if op and op.name == "tfl.dequantize" else value
    return None if stored.quantization else stored.constant


def has_counterpart(op: Op) -> bool:
    return op.dialect == "tfl" and op.name[4:] in _DIRECT.keys() | _FORMULAS.keys()


def counterpart(
    build: Builder, op: Op, operands: Sequence[Value], types: Sequence[TensorType]
) -> list[Value]:
    """Builds the `tf` ops that compute what the `tfl` op `op` does, and returns their results.

    Args:
        build: Where to build them.
        op: An op for which `has_counterpart` is true.
        operands: The values to take in the place of its tensor operands.
        types: The types to give in the place of its result types.
    """
    name, operands = op.name[4:], list(operands)
    if op.attribute("offset"):
        raise Decline("its end is given as an offset")
    if name in _FORMULAS:
        results = [_FORMULAS[name](build, op, operands, types[0])]
    else:
        own, _, keys = _DIRECT[name].partition(":")
        own = "RealDiv" if own == "Div" and types[0].is_float else own
        attributes = {key: op.attribute(key) for key in keys.split(",") if key in op.attributes}
        results = build.ops(f"tf.{own}", operands, types, **attributes)
    return [activated(build, results[0], op.attribute("fused_activation_function", "NONE")), *results[1:]]


def activated(build: Builder, x: Value, activation: str) -> Value:
    """Returns `x` after one of TFLite's fused activations, such as "RELU6"."""
    if activation == "NONE":
        return x
    if activation == "TANH":
        return build.apply("Tanh", x)
    if activation not in _CLAMPS:
        raise Decline(f"it has the activation {activation}")
    low, high = _CLAMPS[activation]
    above = build.apply("Maximum", x, low)
    return above if high is None else build.apply("Minimum", above, high)


def _cast(build: Builder, op: Op, operands: list[Value], type: TensorType) -> Value:
    [x] = operands
    # TFLite saturates a float, where the repairs of `uint8` would wrap it around.
    if x.is_float and type.element == "ui8":
        x = build.apply("Minimum", build.apply("Maximum", x, 0), 255)
    return build.op("tf.Cast", [x], type)


def _gelu(build: Builder, op: Op, operands: list[Value], _: TensorType) -> Value:
    [x] = operands
    if op.attribute("approximate"):
        cubic = build.mul(x, build.add(build.mul(build.mul(x, x), 0.044715), 1))
        step = build.apply("Tanh", build.mul(cubic, math.sqrt(2 / math.pi)))
    else:
        step = build.apply("Erf", build.mul(x, math.sqrt(0.5)))
    return build.mul(build.mul(x, 0.5), build.add(step, 1))


def _l2_normalization(build: Builder, op: Op, operands: list[Value], _: TensorType) -> Value:
    [x] = operands
    norm = build.apply("Sqrt", build.reduce("Sum", build.mul(x, x), [-1], keepdims=True))
    return build.div(x, build.apply("Maximum", norm, 1e-6))


def _pool(build: Builder, op: Op, operands: list[Value], type: TensorType) -> Value:
    window = [1, op.attribute("filter_height"), op.attribute("filter_width"), 1]
    strides = [1, op.attribute("stride_h"), op.attribute("stride_w"), 1]
    name = "tf.MaxPool" if op.name == "tfl.max_pool_2d" else "tf.AvgPool"
    return build.op(name, operands, type, ksize=window, strides=strides, padding=op.attribute("padding"))


def _normalization(build: Builder, op: Op, operands: list[Value], type: TensorType) -> Value:
    numbers = {key: op.attribute(key) for key in ("bias", "alpha", "beta")}
    return build.op("tf.LRN", operands, type, depth_radius=op.attribute("radius"), **numbers)


def _padded(build: Builder, op: Op, operands: list[Value], type: TensorType) -> Value:
    levels = op.operands[0].quantization
    if levels is None or type.is_float:
        return build.op("tf.Pad", operands, type)
    zero = build.const(levels.zero_points[0] - 128 * (levels.storage == "ui8"), type.element)
    return build.op("tf.PadV2", [*operands, zero], type)


def _softmax(build: Builder, op: Op, operands: list[Value], type: TensorType) -> Value:
    beta = op.attribute("beta", 1.0)
    return build.op("tf.Softmax", [operands[0] if beta == 1 else build.mul(operands[0], beta)], type)


def _mirrored(build: Builder, op: Op, operands: list[Value], type: TensorType) -> Value:
    return build.op("tf.MirrorPad", operands, type, mode=re.findall("[A-Z]+", op.attributes["mode"])[-1])


_FORMULAS: dict[str, _Formula] = {
    "average_pool_2d": _pool,
    "cast": _cast,
    "concatenation": lambda build, op, parts, type: (
        build.op("tf.ConcatV2", [*parts, build.const(op.attribute("axis"))], type) if parts[1:] else parts[0]
    ),
    "dequantize": _cast,
    "embedding_lookup": lambda build, op, given, type: build.take(given[1], given[0]),
    "gather": lambda build, op, given, type: build.op(
        "tf.GatherV2",
        [*given, build.const(op.attribute("axis", 0))],
        type,
        batch_dims=op.attribute("batch_dims", 0),
    ),
    "gelu": _gelu,
    "hard_swish": lambda build, op, given, type: build.mul(
        given[0], build.mul(activated(build, build.add(given[0], 3), "RELU6"), 1 / 6)
    ),
    "l2_normalization": _l2_normalization,
    "local_response_normalization": _normalization,
    "max_pool_2d": _pool,
    "mirror_pad": _mirrored,
    "pad": _padded,
    "prelu": lambda build, op, given, type: build.select(
        build.apply("GreaterEqual", given[0], 0), given[0], build.mul(*given)
    ),
    "relu_0_to_1": lambda build, op, given, type: activated(build, given[0], "RELU_0_TO_1"),
    "relu_n1_to_1": lambda build, op, given, type: activated(build, given[0], "RELU_N1_TO_1"),
    "softmax": _softmax,
}
