"""Arm's converter from TFLite to TOSA 1.0, and what is known of it without running it."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

from tfviz.engine import selection, tools, versions
from tfviz.errors import InputError, PassFailure
from tfviz.ir import Module
from tfviz.ir.constants import blobs
from tfviz.targets.formats.model import Rejection

PACKAGE = "tosa-converter-for-tflite"
CUSTOM = "tosa.custom"
"""What the converter makes of a custom op. The validator accepts it, but its meaning is not defined."""

KNOWN_VERSION = "2026.2"
"""The version of the converter whose patterns and defects are known."""
PATTERNS = frozenset(
    f"tfl.{name}"
    for name in """
    abs add add_n arg_max arg_min atan2 average_pool_2d batch_matmul batch_to_space_nd bitwise_xor
    broadcast_to bucketize cast ceil concatenation conv_2d conv_3d cos depth_to_space depthwise_conv_2d
    dequantize div elu equal exp expand_dims fake_quant fill floor floor_div floor_mod fully_connected
    gather gather_nd gelu greater greater_equal hard_swish imag l2_normalization leaky_relu less
    less_equal log log_softmax logical_and logical_not logical_or logistic max_pool_2d maximum mean
    minimum mirror_pad mul neg not_equal one_hot pack pad padv2 pow prelu quantize rank real reduce_all
    reduce_any reduce_max reduce_min reduce_prod relu relu6 relu_0_to_1 relu_n1_to_1 reshape
    resize_bilinear resize_nearest_neighbor reverse_v2 rfft2d round rsqrt scatter_nd select select_v2
    shape sign sin slice softmax space_to_batch_nd space_to_depth sparse_to_dense split split_v sqrt
    square squared_difference squeeze strided_slice sub sum tanh tile transpose transpose_conv unpack
    while zeros_like
    """.split()  # noqa: SIM905
)

_DEBUG_WARNING = re.compile(r"\[WARNING\] Debug info.*\n?")
_MODULE = PACKAGE.replace("-", "_")


def require() -> None:
    if not versions.installed(PACKAGE):
        advice = f"Run: {selection.require().python} -m pip install {PACKAGE}"
        if sys.platform == "darwin":
            advice = "It has no build for macOS: use Linux, such as Docker"
        raise InputError(f"A .tflite file needs Arm's {PACKAGE} in the engine. {advice}.")


def is_known(used: Mapping[str, str]) -> bool:
    return used.get(PACKAGE, "").startswith(f"{KNOWN_VERSION}.")


def convert(file: Path, folder: Path) -> str:
    """Returns `file` in TOSA, with its large constants in `folder`. Raises `PassFailure` if that fails."""
    flags = [str(file), "--text", "--emit-debug-info", "-o", tools.WRITTEN]
    python = selection.require()
    try:
        command = python.command("-m", f"{_MODULE}.cli", *flags)
        text = tools.written(command, "", PACKAGE, python.environment()).decode()
    except PassFailure as failure:
        said = _DEBUG_WARNING.sub("", failure.diagnostic.replace(str(file), file.name)).strip()
        raise PassFailure(failure.kind, said, failure.is_overrun) from None
    return blobs.lighten(text, folder).replace(str(file), file.name)


def custom_ops(module: Module) -> tuple[Rejection, ...]:
    return tuple(
        Rejection(op.index, "TOSA does not say what a custom op computes")
        for op in module.ops
        if op.name == CUSTOM
    )
