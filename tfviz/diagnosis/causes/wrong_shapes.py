"""Ops that lower with no error to a result of the wrong shape, and so break the ops that use it.

TOSA's shape inference then fails on a user, or patches the type with a `tensor.cast`.
"""

from collections.abc import Hashable, Iterator, Sequence

from tfviz.diagnosis.advice import repair_advice
from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.diagnosis.reproducers.reproduction import Reproduction, as_file
from tfviz.diagnosis.wording import complaints, either, located, tally_of
from tfviz.ir import Op, parse
from tfviz.ir.analysis.form_keys import form_key
from tfviz.ir.editing.isolation import is_separable, isolate
from tfviz.pipelines import Pass, parse_passes
from tfviz.probing.faults import Fault
from tfviz.probing.prober import Prober
from tfviz.probing.search import SearchResult, search
from tfviz.record.model import Cause, Finding
from tfviz.targets.legalizers import legalizer_of
from tfviz.wording import code, joined

_PATCH = "tensor.cast"
_FARTHEST_PRODUCER = 4


@explanation("tf")
def explain_wrong_shapes(diagnosis: Diagnosis) -> Iterator[Finding]:
    prober, legalizer = diagnosis.prober, legalizer_of(diagnosis.steps[diagnosis.legalizer].name)
    if prober is None or legalizer is None or not legalizer.shape_inference:
        return
    passes = (
        *diagnosis.passes(diagnosis.legalizer - 1, diagnosis.legalizer),
        *parse_passes(legalizer.shape_inference),
    )
    shapes = _Shapes(diagnosis, prober, passes)
    groups: dict[Hashable, tuple[dict[Op, None], list[FailedOp]]] = {}
    for failed in diagnosis.open:
        if culprit := shapes.culprit(failed):
            culprits, victims = groups.setdefault((culprit.name, shapes.aspects(culprit)), ({}, []))
            culprits[culprit] = None
            victims.append(failed)
    for culprits, victims in groups.values():
        fault = Fault("left", _PATCH)
        own = [
            FailedOp(op.name, op.origin, fault, diagnosis.legalizer, diagnosis.entering, op)
            for op in culprits
        ]
        diagnosis.failed_ops += own
        first = next(iter(culprits))
        found = Reproduction(isolate([first]), passes, True, shapes.has_wrong_type)
        outcome = shapes.outcome(first)
        subject = f"{code(first.name)} {joined(cure.trait for cure in outcome.cures)}".strip()
        summary = f"gives {code(shapes.wrong_type(first))} where {code(first.results[0].type)} is due"
        yield diagnosis.finding(
            Cause.INVALID_IR,
            [*own, *diagnosis.close(victims)],
            f"`{legalizer.name}` lowers {subject} to a result of the wrong shape. The values are wrong too, "
            f"and it leaves {tally_of(victims)} behind.",
            [
                f"Lowered alone, {located(first)} {summary}.",
                *outcome.evidence(),
                *complaints(victims),
            ],
            either(repair_advice(diagnosis, first.name, found), outcome.advice or "Write it with other ops."),
            as_file(diagnosis, found, f"{first.name} {summary}".replace("`", "")),
        )


class _Shapes:
    """Probes of single ops for the shape that they lower to."""

    def __init__(self, diagnosis: Diagnosis, prober: Prober, passes: tuple[Pass, ...]) -> None:
        self._diagnosis, self._prober, self._passes = diagnosis, prober, passes
        self._wrong_types: dict[Hashable, str] = {}
        self._outcomes: dict[Hashable, SearchResult] = {}
        self._is_own_fault: dict[Hashable, bool] = {}
        self._not_lowered = {failed.op for failed in diagnosis.failed_ops if failed.name.startswith("tf.")}

    def culprit(self, failed: FailedOp) -> Op | None:
        """Returns the op of `failed`, or its nearest producer, that lowers to the wrong shape."""
        op = failed.op
        if op is None or (failed.name != _PATCH and self._fails_alone(failed, op)):
            return None
        level = [op]
        for _ in range(_FARTHEST_PRODUCER + 1):
            for op in level:
                if op not in self._not_lowered and self.wrong_type(op):
                    return op
            producers = (value.producer for op in level for value in op.operands)
            level = list(dict.fromkeys(op for op in producers if op and not op.is_constant))
        return None

    def _fails_alone(self, failed: FailedOp, op: Op) -> bool:
        if not failed.name.startswith("tf.") or failed.fault.kind == "timeout" or not _is_plain(op):
            return True
        key = form_key(op), failed.fault.gist
        if key not in self._is_own_fault and not self._prober.is_spent:
            result = self._prober.run(isolate([op]), self._diagnosis.probing_passes(failed))
            self._is_own_fault[key] = failed.fault.shows_in(result)
        return self._is_own_fault.get(key, True)

    def wrong_type(self, op: Op) -> str:
        """Returns the type that the lowering of `op` really has, or "" if that is the right one."""
        key = form_key(op, with_sizes=True)
        is_static = all(value.tensor and value.tensor.is_static for value in (*op.operands, *op.results))
        if key not in self._wrong_types and is_static and _is_plain(op) and not self._prober.is_spent:
            result = self._prober.run(isolate([op]), self._passes)
            patches = [op for op in parse(result).ops if op.name == _PATCH] if isinstance(result, str) else []
            types = (patch.operands[0].type for patch in patches)
            self._wrong_types[key] = next((type for type in types if type not in op.result_types), "")
        return self._wrong_types.get(key, "")

    def has_wrong_type(self, text: str, passes: Sequence[Pass]) -> bool:
        result = self._prober.run(text, passes)
        return isinstance(result, str) and _PATCH in parse(result).counts()

    def outcome(self, op: Op) -> SearchResult:
        key = form_key(op)
        if key not in self._outcomes:
            self._outcomes[key] = search(self._prober, op, self._passes)
        return self._outcomes[key]

    def aspects(self, op: Op) -> tuple[str, ...]:
        return tuple(cure.aspect for cure in self.outcome(op).cures)


def _is_plain(op: Op) -> bool:
    return op.dialect == "tf" and is_separable(op) and not (op.regions or op.callees)
