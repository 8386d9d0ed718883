"""Which of TensorFlow's ops do nothing but compute.

TensorFlow calls some ops stateless that read files, write them, look at the clock or draw random numbers.
An op can name a file, an address or a program only by a string. So one that takes a string, or has an
attribute of free text, counts as reaching outside the model unless it is listed here. So does one that takes
nothing at all.
"""

import re
from functools import cache
from typing import Any

from tfviz.engine.op_registry import op_definition

# The number of the dtype `string` in TensorFlow's protocol buffers.
_STRING = 7
# These take strings as data.
_ON_TEXT = re.compile(
    r"String.*|(Static)?Regex.*|Unicode.*|Substr|.*Join|Parse.*|.*Summary(V2)?|Fingerprint|SparseCrossV2"
    r"|Decode(AndCropJpeg|Base64|Bmp|CSV|Compressed|Gif|Image|JSONExample|Jpeg|PaddedRaw|Png|Raw|Wav)"
    r"|Encode(Base64|Jpeg)|ExtractJpegShape|DeserializeManySparse|AsString|Sharded(Filename|Filespec)"
)
# These free-text attributes only select how the op computes.
_SETTINGS = re.compile(
    r"(data|src|dst)_format|(activation|fill)_mode|padding|interpolation|kernel_type|equation|fused_ops|op_names"
    r"|dimension_numbers|precision_config|(manual_)?sharding|bad_indices_policy|set_operation|input_order"
    r"|row_partition_types|frame_name|message|metadata"
)
_HARMLESS_WITHOUT_OPERANDS = re.compile(
    r"(Host)?Const|Placeholder(V2)?|FakeParam|OptionalNone|EmptyTensorMap|ControlTrigger"
)
# These access the outside world without taking a string.
_REACHING_OUT = re.compile(r"Debug.*|.*Dataset.*|Collective.*|Infeed.*")
# These draw random numbers without having an attribute `seed`.
_UNSEEDED = re.compile(
    r"Stateful(Uniform|StandardNormal|TruncatedNormal|Random).*|NonDeterministicInts|Rng(ReadAnd)?Skip"
    r"|ExtractGlimpse(V2)?|SdcaOptimizer(V2)?|RiscRandomUniform"
)
# These have state or call functions, but touch nothing beyond the model's own variables and arrays.
_SELF_CONTAINED = re.compile(
    r"Assert|CheckNumerics(V2)?|NoOp|If|While|Case|(Stateful)?PartitionedCall|BatchFunction|ReadVariableOp"
    r"|VariableShape|Assign(Add|Sub)?VariableOp|Resource(Gather|Scatter|Apply|SparseApply|StridedSlice).*"
    r"|TensorArray.*"
)
# Passes must see these to unpack or lower them, and TensorFlow has no CPU kernel that could fold them.
_FOR_COMPILERS = re.compile(r"Xla.*|TPU.*|MlirPassthroughOp")


def draws_random_numbers(name: str) -> bool:
    """Whether two runs of the op, by its name in a GraphDef, may differ on the same operands."""
    definition = op_definition(name)
    if definition is None:
        return False
    return bool(_UNSEEDED.fullmatch(name)) or any(attribute.name == "seed" for attribute in definition.attr)


@cache
def is_harmless(name: str) -> bool:
    """Whether the op touches nothing outside the model, and draws no random numbers."""
    definition = op_definition(name)
    if definition is None:
        return False
    if _SELF_CONTAINED.fullmatch(name):
        return True
    return not (definition.is_stateful or draws_random_numbers(name) or _may_reach_out(definition))


def is_pure(name: str) -> bool:
    """Whether the op computes its results from its operands alone."""
    if not is_harmless(name):
        return False
    definition = op_definition(name)
    return not definition.is_stateful and not any(operand.is_ref for operand in definition.input_arg)


def is_wrongly_folded(name: str) -> bool:
    """Whether TensorFlow's passes would run the op on constant operands, though it is not harmless."""
    definition = op_definition(name)
    if definition is None or definition.is_stateful or _FOR_COMPILERS.fullmatch(name):
        return False
    return not is_harmless(name)


def _may_reach_out(definition: Any) -> bool:
    if _REACHING_OUT.fullmatch(definition.name):
        return True
    if not definition.input_arg:
        return not _HARMLESS_WITHOUT_OPERANDS.fullmatch(definition.name)
    if _ON_TEXT.fullmatch(definition.name):
        return False
    return any(operand.type == _STRING for operand in definition.input_arg) or any(
        "string" in attribute.type and not attribute.allowed_values.list.s
        for attribute in definition.attr
        if not _SETTINGS.fullmatch(attribute.name)
    )
