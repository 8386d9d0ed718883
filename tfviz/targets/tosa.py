"""TOSA 1.0, and the TOSA 0.80 that TensorFlow's passes end with."""

from dataclasses import replace

from tfviz.targets.formats import tosa_files
from tfviz.targets.formats.tosa_spelling import respell
from tfviz.targets.formats.tosa_validation import outside_profiles, validate, validate_without_tools
from tfviz.targets.legalizers import RAISER, TOSA_LEGALIZER
from tfviz.targets.model import Respelling, Specification, Target
from tfviz.targets.runners.iree import IREE
from tfviz.targets.runners.reference_model import REFERENCE_MODEL

_OPS = """
    abs add argmax arithmetic_right_shift avg_pool2d bitwise_and bitwise_not bitwise_or bitwise_xor cast
    ceil clamp clz concat cond_if conv2d conv3d cos custom depthwise_conv2d equal erf exp fft2d floor
    gather greater greater_equal identity intdiv log logical_and logical_left_shift logical_not logical_or
    logical_right_shift logical_xor matmul max_pool2d maximum minimum mul negate pad pow reciprocal
    reduce_all reduce_any reduce_max reduce_min reduce_product reduce_sum rescale reshape resize reverse
    rfft2d rsqrt scatter select sigmoid sin slice sub table tanh tile transpose transpose_conv2d variable
    variable_read variable_write while_loop"""
_DATA_OPERANDS = {
    **dict.fromkeys(("avg_pool2d", "negate", "pad", "rescale", "table"), 1),
    **dict.fromkeys(("matmul", "mul"), 2),
    **dict.fromkeys(("conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d"), 3),
}

TOSA = Specification(
    "TOSA",
    frozenset({"tosa", "func"}),
    validate=lambda text, means, backend: validate(text, backend) if means else validate_without_tools(text),
    name_key=tosa_files.NAME_KEY,
    has_unknown_sizes=False,
    highest_rank=6,
    ops=frozenset(f"tosa.{name}" for name in _OPS.split()),
    counterparts={
        "tf.Erf": "tosa.erf",
        "tf.Exp": "tosa.exp",
        "tf.GatherV2": "tosa.gather",
        "tf.IfRegion": "tosa.cond_if",
        "tf.Sigmoid": "tosa.sigmoid",
        "tf.Tanh": "tosa.tanh",
        "tf.WhileRegion": "tosa.while_loop",
    },
    data_operands={f"tosa.{name}": count for name, count in _DATA_OPERANDS.items()},
    extension_of=dict.fromkeys(("tosa.cond_if", "tosa.while_loop"), "controlflow"),
    outside_profiles=outside_profiles,
)

TARGET = Target(
    "tosa",
    "TOSA",
    "tf-standard-pipeline,tf-to-tosa-pipeline",
    TOSA_LEGALIZER,
    TOSA,
    REFERENCE_MODEL,
    marker_dialects=("tosa",),
    other_runners=(IREE,),
    respelling=Respelling("respell-as-tosa-1.0", respell),
    binary_writers={".tosa": tosa_files.write_flatbuffer, ".mlirbc": tosa_files.write_bytecode},
    takes_tflite=True,
    raiser=RAISER,
    order=0,
)
OLD_TARGET = replace(
    TARGET,
    name="tosa-0.80",
    title="TOSA 0.80",
    marker_dialects=(),
    respelling=None,
    binary_writers={},
    takes_tflite=False,
    twin="tosa",
    order=30,
)
