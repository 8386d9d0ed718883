"""Ops that a described backend does not take."""

from collections import Counter
from collections.abc import Iterator

from tfviz.diagnosis.backend_reproduction import backend_reproducer
from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.cutting import ending_before, starting_after
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp, source_of
from tfviz.diagnosis.wording import REPAIR, either, located
from tfviz.ir import Op, parse
from tfviz.probing.faults import Fault
from tfviz.probing.grouping import grouped
from tfviz.record.model import Cause, Finding
from tfviz.record.verdict import rejections
from tfviz.wording import code, listed, tally


@explanation()
def explain_lacking_ops(diagnosis: Diagnosis) -> Iterator[Finding]:
    record = diagnosis.record
    reasons = rejections(record, "backend")
    remaining = _left_by_repairs(diagnosis) if reasons else None
    for (name, reason), ops in grouped(reasons, lambda op: (op.name, reasons[op])).items():
        failed = [_failed(diagnosis, op) for op in ops]
        sources = list(dict.fromkeys(other.op for other in failed if other.op and other.op.name != name))
        origin = f" It comes from {listed(op.name for op in sources)}." if sources else ""
        alike = [tf for tf, made in diagnosis.target.specification.counterparts.items() if made == name]
        tried = dict.fromkeys([*alike, *(op.name for op in sources)])
        advice = f"Add {code(name)} in this form to the backend, or run it on the host."
        subject = f"this {code(name)}"
        if record.backend and record.backend.accelerator:
            advice = _advice_for_npu(diagnosis, ops, [other.op for other in failed if other.op])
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


def _advice_for_npu(diagnosis: Diagnosis, ops: list[Op], sources: list[Op]) -> str:
    cut = ending_before(diagnosis, sources) or starting_after(diagnosis, sources)
    if any(value.is_float for op in ops for value in (*op.operands, *op.results)):
        is_interface = all(op.name in ("tfl.quantize", "tfl.dequantize") for op in sources)
        quantizing = (
            "Quantize the whole model with TFLite's converter, with `tf.int8` as its `inference_input_type` "
            "and `inference_output_type`: an Ethos-U computes with integers alone."
        )
        return either(quantizing, cut) if cut and is_interface else quantizing
    return either(cut, "Run that layer on the host, or write it with other ops.")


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
