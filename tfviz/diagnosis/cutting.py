"""Advice on where to end or start a model, by nodes that `outputs` and `inputs` take."""

import json
import shlex
from collections.abc import Collection, Iterable

from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.wording import inputs_option
from tfviz.ir import Op, Value
from tfviz.ir.dialects.stablehlo import DIALECTS
from tfviz.ir.types import Shape
from tfviz.record.verdict import counted_ops, own_dialects
from tfviz.wording import code


def ending_before(diagnosis: Diagnosis, ops: Collection[Op]) -> str:
    """Returns advice to end the model before `ops`, or "" if nothing would be left or a node has no name."""
    later = _downstream(ops)
    taken = [x for op in later for x in op.operands if x.producer and x.producer not in later]
    return _advice(diagnosis, "End the model before it with", "output", [x for x in taken if _is_computed(x)])


def starting_after(
    diagnosis: Diagnosis, ops: Collection[Op], opening: str = "Start the model after it with"
) -> str:
    given = [
        x
        for op in ops
        for x in op.results
        if any(user not in ops and not user.is_structure for user in x.users)
    ]
    return _advice(diagnosis, opening, "input", given)


def between(diagnosis: Diagnosis, opening: str, inputs: list[Value], outputs: list[Value]) -> str:
    """Returns advice to keep what computes `outputs` from `inputs`, or "" if one of them has no name."""
    ending = _advice(diagnosis, "and" if inputs else opening, "output", outputs)
    if not inputs or not ending:
        return ending
    start = _advice(diagnosis, opening, "input", inputs)
    return start and f"{start.removesuffix('.')} {ending}"


def _downstream(ops: Iterable[Op]) -> dict[Op, None]:
    found = list(ops)
    seen = dict.fromkeys(found)
    for op in found:
        new = [user for x in op.results for user in x.users if user not in seen]
        found += new
        seen |= dict.fromkeys(new)
    return seen


def _is_computed(value: Value) -> bool:
    return value.producer is not None and not all(x.is_constant for x in value.producer.operands)


def _advice(diagnosis: Diagnosis, opening: str, kind: str, values: list[Value]) -> str:
    entry = diagnosis.module(0).entry
    known = (
        {
            op.origin: op
            for op in counted_ops(entry.module, own_dialects(diagnosis.record))
            if op.function is entry
        }
        if entry and not diagnosis.is_log
        else {}
    )
    shapes: dict[str, Shape | None] = {}
    for value in values:
        # A pass may have made this op, under the name of a node that gives another value.
        source = known.get(value.producer.origin) if value.producer else None
        own = source.results[value.position : value.position + 1] if source else []
        if not (source and source.origin and own and own[0].tensor and value.tensor):
            return ""
        if own[0].tensor.element != value.tensor.element or value.holds(""):
            return ""
        is_plain = own[0].type == value.type and not value.element.startswith(("complex", "ui32", "ui64"))
        if source.dialect in DIALECTS and not (is_plain and source.parent is entry):
            return ""
        name = f"{source.origin}:{value.position}" if value.position else source.origin
        shapes[name] = value.tensor.shape
    if not shapes:
        return ""
    if kind == "input":
        return f"{opening} {inputs_option(shapes)}."
    flags = " ".join(f"--output {shlex.quote(name)}" for name in shapes)
    return f"{opening} {code(f'outputs={json.dumps(list(shapes))}')} ({code(flags)})."
