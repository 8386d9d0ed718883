"""Logs with no dump: an importer lists the ops that it could not legalize, or a tool refuses older TOSA."""

import re
import shlex
from collections.abc import Iterator

from tfviz import repairs
from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.dynamism import SELECTIONS
from tfviz.diagnosis.wording import REPAIR
from tfviz.record.model import Cause, Finding
from tfviz.targets import tosa
from tfviz.targets.formats.tosa_spelling import is_line_outdated
from tfviz.wording import code

_LISTED = re.compile(r"^\s+([\w.]+) \(count: (\d{1,9})\)", re.MULTILINE)
_REFUSED_TOSA = re.compile(r"^(.*?):\d+:\d+: error: .*?'(tosa\.\w+)'.*\n(.*)", re.MULTILINE)


@explanation("tf", needs_target=False)
def explain_older_tosa(diagnosis: Diagnosis) -> Iterator[Finding]:
    step = diagnosis.steps[-1]
    refused = _REFUSED_TOSA.search(step.diagnostic) if diagnosis.is_log and not diagnosis.last else None
    if refused is None or not is_line_outdated(refused[3]):
        return
    diagnosis.cause_of_stop = Cause.OUTSIDE_SPEC
    command = shlex.join(["tfviz", "lower", refused[1].strip(), "--to", tosa.TARGET.name, "-o", "new.mlir"])
    yield Finding(
        Cause.OUTSIDE_SPEC,
        refused[2],
        1,
        step.name,
        f"The module is TOSA from before 1.0, and the tool refuses the old syntax of {code(refused[2])}.",
        ("The line that the error quotes has the older operands or attributes.",),
        f"Bring it to TOSA 1.0 with {code(command)}, and give the tool that file.",
    )


@explanation("tf", needs_target=False)
def explain_listed_ops(diagnosis: Diagnosis) -> Iterator[Finding]:
    step = diagnosis.steps[-1]
    _, is_listing, rest = step.diagnostic.partition("illegal operations still remain")
    if not is_listing or not diagnosis.is_log or diagnosis.open:
        return
    for name, count in _LISTED.findall(rest):
        cause, reason = Cause.NO_LOWERING, "The tool has no lowering for it, or none for this form."
        advice = "Give the model to `tfviz lower`, which probes each op."
        if name.startswith(SELECTIONS):
            cause, reason = (
                Cause.DATA_DEPENDENT_SHAPE,
                "The size of its result depends on the values that go in.",
            )
            advice = "Keep sizes fixed, or give the model to `tfviz lower`, which says where to cut it."
        elif any(name in repair.ops for repair in repairs.built_in()):
            advice = f"Give the model to `tfviz lower` with {REPAIR}, which has a rewrite for this op."
        diagnosis.cause_of_stop = cause
        message = f"{count} {code(name)} remained after legalization. {reason}"
        evidence = ("The log lists it, and has no dump to probe.",)
        yield Finding(cause, name, int(count), step.name, message, evidence, advice, {name: int(count)})
