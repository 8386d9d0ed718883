"""Ops that a described backend does not take."""

from collections import Counter
from collections.abc import Iterator

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.cutting import between, ending_before, starting_after
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp, source_of
from tfviz.diagnosis.reproducers.backend_reproduction import backend_reproducer
from tfviz.diagnosis.wording import QUANTIZE, REPAIR, either, located, tally_of
from tfviz.ir import Op, parse
from tfviz.ir.analysis.cost import is_product
from tfviz.probing.faults import Fault
from tfviz.probing.grouping import grouped
from tfviz.record.model import Cause, Finding
from tfviz.record.quantized import has_quantized_values
from tfviz.record.verdict import rejections
from tfviz.wording import code, listed, tally


def float_model_finding(diagnosis: Diagnosis) -> Finding | None:
    """Returns the one finding for a model in floats on a backend that has none, or else None."""
    target, imported = diagnosis.target, diagnosis.module(0)
    if not (target.is_integer_only and target.can_quantize and imported.entry) or diagnosis.is_log:
        return None
    is_float = any(x.is_float for x in imported.entry.arguments) or any(
        is_product(op) and op.results[0].is_float for op in imported.ops
    )
    reasons = _on_floats(rejections(diagnosis.record, "backend"))
    computes = any(not op.is_structure for op in reasons)
    if has_quantized_values(imported) or not is_float or not computes or "tosa" in imported.dialect_counts():
        return None
    if diagnosis.steps[-1].outcome == "failed":
        return None
    refused = [_failed(diagnosis, op) for op in rejections(diagnosis.record)]
    left = diagnosis.take(lambda failed: True)
    first, reason = next(iter(reasons.items()))
    message = (
        f"{diagnosis.record.destination} computes with integers alone, and this model computes with floats."
    )
    return diagnosis.finding(
        Cause.NOT_ON_BACKEND,
        [_failed(diagnosis, first), *(failed for failed in refused if failed.left is not first), *left],
        message,
        [
            f"These ops use floats: {tally(op.name for op in reasons)}.",
            f"The first is {located(first)}: {reason}.",
            f"Also left: {tally_of(left)}. The quantized model takes another way, on which they may lower."
            if left
            else "",
        ],
        f"Quantize it, with typical inputs: {QUANTIZE}.",
        backend_reproducer(diagnosis, first, message),
        step=diagnosis.legalizer,
    )


def _on_floats(reasons: dict[Op, str]) -> dict[Op, str]:
    return {op: why for op, why in reasons.items() if any(x.is_float for x in (*op.operands, *op.results))}


@explanation()
def explain_lacking_ops(diagnosis: Diagnosis) -> Iterator[Finding]:
    record = diagnosis.record
    reasons = rejections(record, "backend")
    is_npu = record.backend is not None and bool(record.backend.accelerator)
    on_floats = _on_floats(reasons)
    if is_npu and on_floats:
        yield _floats_on_an_npu(diagnosis, on_floats)
        reasons = {op: why for op, why in reasons.items() if op not in on_floats}
    remaining = _left_by_repairs(diagnosis) if reasons else None
    for (name, reason), ops in grouped(reasons, lambda op: (op.name, reasons[op])).items():
        failed = [_failed(diagnosis, op) for op in ops]
        sources = list(dict.fromkeys(other.op for other in failed if other.op and other.op.name != name))
        origin = f" It comes from {listed(op.name for op in sources)}." if sources else ""
        alike = [tf for tf, made in diagnosis.target.specification.counterparts.items() if made == name]
        tried = dict.fromkeys([*alike, *(op.name for op in sources)])
        advice = f"Add {code(name)} in this form to the backend, or run it on the host."
        subject = f"this {code(name)}"
        if is_npu:
            cut = _larger_part(diagnosis, [other.op for other in failed if other.op])
            advice = either(cut, "Run that layer on the host, or write it with other ops.")
        if ops[0].is_function:
            subject, origin, sources = "the model as a whole, though it takes each layer alone", "", []
        elif ops[0].is_structure:
            subject, origin, sources = "an input that the model returns as it is", "", []
            advice = "Add that type to the backend, or leave the output out with `outputs` (`--output`)."
        if remaining is not None and not remaining[name, reason]:
            advice = f"Lower with {REPAIR}: in a probe, that left no such op."
        elif sources and all(op.dialect == "tf" for op in sources):
            advice += f" Or write a repair for {code(sources[0].name)} with `@tfviz.repair`."
        message = f"{record.destination} does not take {subject}: {reason}."
        given = ops[0].operands if ops[0].is_structure else ops[0].results
        yield diagnosis.finding(
            Cause.NOT_ON_BACKEND,
            failed,
            f"{message}{origin}",
            [
                f"The first is {located(ops[0])}, which gives {listed(value.type for value in given)}."
                if given
                else "",
                f"In the source: {tally(op.name for op in sources)}." if sources else "",
                *(note for source in tried for note in diagnosis.declined(source)),
            ],
            advice,
            "" if ops[0].is_function else backend_reproducer(diagnosis, ops[0], message),
            step=diagnosis.legalizer,
        )


def _larger_part(diagnosis: Diagnosis, ops: list[Op]) -> str:
    """Returns advice to keep the part of the model before `ops` or after them, whichever has more ops."""
    cuts = [ending_before(diagnosis, ops), starting_after(diagnosis, ops)]
    if ops and ops[0].index < len(ops[0].module.ops) - ops[-1].index:
        cuts.reverse()
    return cuts[0] or cuts[1]


def _floats_on_an_npu(diagnosis: Diagnosis, reasons: dict[Op, str]) -> Finding:
    failed = [_failed(diagnosis, op) for op in reasons]
    sources, (first, reason) = list(dict.fromkeys(x.op for x in failed if x.op)), next(iter(reasons.items()))
    ops = tally(op.name for op in reasons)
    message = f"{diagnosis.record.destination} computes with integers alone. These ops use floats: {ops}."
    advice = f"Quantize the whole float model, with no layer left out: {QUANTIZE}."
    if "quantize" in diagnosis.record.arguments:
        first_step = (
            "Take these layers out of `keep_float`." if "keep-float" in diagnosis.record.arguments else ""
        )
        advice = either(
            first_step, "Write these layers with ops that TFLite quantizes, or run them on the host."
        )
    if cut := _without_float_ends(diagnosis, sources):
        advice = either(advice, cut)
    return diagnosis.finding(
        Cause.NOT_ON_BACKEND,
        failed,
        message,
        [
            f"The first is {located(first)}. {reason}.",
            f"In the source: {tally(op.name for op in sources)}." if sources else "",
        ],
        advice,
        backend_reproducer(diagnosis, first, message),
        step=diagnosis.legalizer,
    )


def _without_float_ends(diagnosis: Diagnosis, ops: list[Op]) -> str:
    """Returns advice to cut `ops` off, if they only quantize inputs and dequantize all the outputs."""
    first = [op for op in ops if op.name == "tfl.quantize" and op.operands[0].producer is None]
    last = [
        op for op in ops if op.name == "tfl.dequantize" and all(x.is_structure for x in op.results[0].users)
    ]
    if len(first) + len(last) != len(ops) or len(last) not in (0, len(diagnosis.record.outputs)):
        return ""
    inputs, outputs = [op.results[0] for op in first], [op.operands[0] for op in last]
    opening = "Keep only the integer part with"
    return between(diagnosis, opening, inputs, outputs) if last else starting_after(diagnosis, first, opening)


def _failed(diagnosis: Diagnosis, op: Op) -> FailedOp:
    # Repairs make other ops of the model's own, so this looks at the module before them.
    source = source_of(op, diagnosis.lineage, diagnosis.last, diagnosis.unrepaired)
    return FailedOp(
        op.name, op.origin, Fault("left", op.name), diagnosis.last, diagnosis.unrepaired, source, op
    )


def _left_by_repairs(diagnosis: Diagnosis) -> Counter[tuple[str, str]] | None:
    """Returns the ops and reasons that the backend would refuse after repairs, or None if not tried."""
    if diagnosis.record.repair or "tf" not in diagnosis.module(diagnosis.entering).dialect_counts():
        return None
    if (done := diagnosis.lowered(diagnosis.steps[diagnosis.entering].ir, True)) is None:
        return None
    ops = parse(done.steps[-1].ir).ops
    left = Counter((ops[rejection.op].name, rejection.reason) for rejection in done.rejections("backend"))
    return None if done.validation is None else left
