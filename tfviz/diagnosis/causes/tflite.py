"""Ops of a `.tflite` file that Arm's converter leaves or fails on."""

from collections.abc import Iterator

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.cutting import ending_before, starting_after
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.dynamism import is_dynamic
from tfviz.diagnosis.failed_ops import listing_order, source_of
from tfviz.diagnosis.reproducers.tflite_reproduction import tflite_reproducer
from tfviz.diagnosis.wording import REPAIR, either, inputs_option, located, tally_of
from tfviz.ir import Op, Value
from tfviz.probing.faults import Fault
from tfviz.probing.grouping import grouped
from tfviz.record.model import Cause, Finding
from tfviz.targets.formats.tflite_converter import CUSTOM, PATTERNS, is_known
from tfviz.wording import code, joined

_FLEX = "Flex"
_GUESSED_SIZE = 16
_CAUSES = {"crash": Cause.CRASH, "timeout": Cause.TIMEOUT}
_REWRITE = "Write it with other ops, and convert the model again."


@explanation("tfl")
def explain_failure(diagnosis: Diagnosis) -> Iterator[Finding]:
    """Explains a failure that setting ops aside did not get past."""
    step = diagnosis.steps[-1]
    if step.outcome != "failed":
        return
    ops = [op for op in diagnosis.module(diagnosis.last).ops if op.origin and not op.is_constant]
    named = [op for op in ops if f'"{op.origin}"' in step.diagnostic][:1]
    how = f", and names {located(named[0])}" if named else ""
    diagnosis.cause_of_stop = _CAUSES.get(str(step.failure), Cause.FAILED_PASS)
    taken = diagnosis.take(lambda failed: True)
    was_searched = step.failure in ("error", "crash")
    yield Finding(
        diagnosis.cause_of_stop,
        named[0].name if named else "",
        len(named),
        step.name,
        f"Arm's converter gave no module{how}.",
        (
            *_errors(step.diagnostic),
            *(["Setting the model's ops aside did not get it through."] if was_searched else ()),
            f"Not lowered: {tally_of(taken)}.",
        ),
        either(_cut(diagnosis, named), "Report it to Arm, with the file."),
        origins=tuple(op.origin for op in named),
        reproducer=_reproducer(diagnosis, next(iter(named), None), Fault.of(step)),
    )


def _errors(diagnostic: str) -> list[str]:
    said = [line[:400] for line in diagnostic.splitlines()]
    return ([line for line in said if "error" in line.lower()] or said)[:2]


@explanation("tfl")
def explain_culprits(diagnosis: Diagnosis) -> Iterator[Finding]:
    culprits = [failed for failed in diagnosis.open if failed.fault.kind != "left"]
    for (name, kind), group in grouped(culprits, lambda failed: (failed.name, failed.fault.kind)).items():
        first, ops = group[0], [failed.op for failed in group if failed.op]
        yield diagnosis.finding(
            _CAUSES.get(kind, Cause.FAILED_PASS),
            diagnosis.close(group),
            f"Arm's converter {'crashes' if kind == 'crash' else 'fails'} on {code(name)}. "
            "That op was set aside, so that the rest could lower.",
            [_types(first.op) if first.op else "", first.complaint(), *diagnosis.declined(name)],
            either(_cut(diagnosis, ops), _REWRITE),
            _reproducer(diagnosis, first.op, first.fault),
        )


def _reproducer(diagnosis: Diagnosis, op: Op | None, fault: Fault) -> str:
    return tflite_reproducer(diagnosis, op, lambda _, converted: fault.shows_in(converted), str(fault))


@explanation("tfl")
def explain_open_inputs(diagnosis: Diagnosis) -> Iterator[Finding]:
    entry = diagnosis.module(diagnosis.entering).entry
    arguments = zip(diagnosis.record.inputs, entry.arguments if entry else (), strict=False)
    inputs = {value: tensor for tensor, value in arguments if is_dynamic(value)}
    stranded = diagnosis.take(
        lambda failed: failed.op and not inputs.keys().isdisjoint(diagnosis.dynamism.roots(failed.op))
    )
    if stranded:
        shapes = {x.name: tuple(size or _GUESSED_SIZE for size in x.shape or ()) for x in inputs.values()}
        yield diagnosis.finding(
            Cause.DYNAMIC_SHAPE,
            stranded,
            f"Unknown sizes of the inputs ({joined(map(str, inputs.values()))}) block {tally_of(stranded)}.",
            ["Each has a dynamic type, or an operand that is computed from such a size."],
            f"Give the sizes that you will run with, as in {inputs_option(shapes)}"
            f"{'' if diagnosis.record.repair else f', and lower with {REPAIR}'}.",
            _reproducer(diagnosis, stranded[0].op, stranded[0].fault),
            step=diagnosis.last,
        )


@explanation("tfl")
def explain_left_ops(diagnosis: Diagnosis) -> Iterator[Finding]:
    groups = list(grouped(sorted(diagnosis.open, key=listing_order), lambda failed: failed.name).values())
    own = [group for group in groups if not listing_order(group[0]) and group[0].name.startswith("tf")]
    # Constants and casts are left only beside an op that is.
    for group in groups:
        if own and group not in own:
            own[0].extend(group)
    has_patterns = is_known(diagnosis.record.versions)
    for group in own or groups:
        first, name = group[0], group[0].name
        ops = [failed.op for failed in group if failed.op and failed.name == name]
        lowered = diagnosis.module(diagnosis.entering).counts()[name] - len(ops)
        if lowered > 0 or (has_patterns and name in PATTERNS):
            cause, message = (
                Cause.UNSUPPORTED_FORM,
                f"Arm's converter lowers {code(name)}, but not in this form.",
            )
        else:
            cause = Cause.NO_LOWERING
            doubt = "" if has_patterns else ", or none for this form"
            message = f"Arm's converter has no lowering for {code(name)}{doubt}."
        yield diagnosis.finding(
            cause,
            diagnosis.close(group),
            message,
            [
                _types(first.left) if first.left else "",
                f"{lowered} others of its type lowered." if lowered > 0 else "",
                *diagnosis.declined(name),
            ],
            either(_cut(diagnosis, ops), _REWRITE),
            _reproducer(diagnosis, first.op, first.fault),
            step=diagnosis.last,
        )


@explanation("tfl")
def explain_custom_ops(diagnosis: Diagnosis) -> Iterator[Finding]:
    found = (op for op in diagnosis.module(diagnosis.last).ops if op.name == CUSTOM)
    for name, ops in grouped(found, lambda op: str(op.attribute("operator_name"))).items():
        sources = [source for op in ops if (source := source_of(op, diagnosis.lineage, diagnosis.last, 0))]
        kind = "one of TensorFlow's own ops" if name.startswith(_FLEX) else "a custom op"
        yield Finding(
            Cause.NO_LOWERING,
            CUSTOM,
            len(ops),
            diagnosis.steps[-1].name,
            f"{code(name)} is {kind}, so the file has only its name. The converter passes that on.",
            (f"The first is {located(ops[0])}.",),
            either(_cut(diagnosis, sources), _REWRITE),
            origins=tuple(op.origin for op in ops),
            reproducer=_reproducer(diagnosis, next(iter(sources), None), Fault("left", CUSTOM)),
        )


def _cut(diagnosis: Diagnosis, ops: list[Op]) -> str:
    return ending_before(diagnosis, ops) or starting_after(diagnosis, ops) if ops else ""


def _types(op: Op) -> str:
    def stored(values: list[Value]) -> str:
        return joined(code(x.tensor.stored if x.tensor else x.type) for x in values) or "nothing"

    return f"{located(op)} takes {stored(op.operands)}, and gives {stored(op.results)}."
