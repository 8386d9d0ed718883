"""A model that was quantized in part, and whose TOSA computes with floats all the same."""

from collections.abc import Iterator

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.wording import QUANTIZE
from tfviz.ir import Op
from tfviz.ir.analysis.cost import is_product
from tfviz.record.model import Cause, Finding
from tfviz.targets.legalizers import TOSA_LEGALIZER
from tfviz.wording import tally

_IMITATIONS = ("tf.FakeQuantWithMinMax", "tf.QuantizeAndDequantize", "tf.Dequantize", "tfl.fake_quant")


@explanation()
def explain_float_result(diagnosis: Diagnosis) -> Iterator[Finding]:
    if diagnosis.target.legalizer is not TOSA_LEGALIZER:
        return
    source = diagnosis.module(0).ops
    imitations = [op for op in source if op.name.startswith(_IMITATIONS)]
    weighted = [op for op in source if op.dialect == "tfl" and _is_float_product(op) and _has_levels(op)]
    if not (culprits := imitations or weighted):
        return
    made = diagnosis.module(diagnosis.last).ops
    floats = [
        op
        for op in made
        if op.dialect == "tosa" and not op.is_constant and any(x.is_float for x in op.results)
    ]
    if not floats:
        return
    how = (
        "fake-quantized: it rounds its values" if imitations else "quantized only in part: it stores integers"
    )
    model = "the float model that this file was made from" if diagnosis.source_dialect == "tfl" else "it"
    products = tally(op.name for op in floats if _is_float_product(op))
    evidence = [f"Ops that give floats: {len(floats):,}."]
    if products:
        evidence.append(f"Among them: {products}.")
    yield Finding(
        Cause.STILL_FLOAT,
        culprits[0].name,
        sum(op.name == culprits[0].name for op in culprits),
        diagnosis.steps[diagnosis.legalizer].name,
        f"The model is {how}, and computes with floats. So does its TOSA.",
        tuple(evidence),
        f"For integer TOSA, quantize {model} with typical inputs: {QUANTIZE}.",
        origins=tuple(op.origin for op in culprits if op.origin),
    )


def _is_float_product(op: Op) -> bool:
    return is_product(op) and op.results[0].is_float


def _has_levels(op: Op) -> bool:
    """Returns whether an operand is quantized, or has just been dequantized."""
    makers = (x.producer for x in op.operands if x.producer and x.producer.name == "tfl.dequantize")
    return any(x.quantization for x in (*op.operands, *(maker.operands[0] for maker in makers)))
