"""Says which step created an op, and from what."""

from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.wording import located
from tfviz.ir import Op
from tfviz.ir.analysis.census import census
from tfviz.wording import code, joined


def creation(diagnosis: Diagnosis, step: int, op: Op) -> tuple[int, str]:
    """Returns the step that made `op` and a sentence that says so, or 0 and "" if the source had it."""
    index, sources = _by_location(diagnosis, step, op) or diagnosis.lineage.creation(step, op)
    if not index:
        return 0, ""
    maker = diagnosis.steps[index]
    source = f" from {joined(map(located, sources))}" if sources else ""
    kind = "step" if maker.kind == "tfviz" else maker.kind
    return index, f"The {kind} {code(maker.name)} created {code(op.name)}{source}."


def _by_location(diagnosis: Diagnosis, step: int, op: Op) -> tuple[int, list[Op]] | None:
    """Finds the step and the sources of `op` by location, which works if one step made all such ops."""
    counts = [census(earlier.ir).counts[op.name] for earlier in diagnosis.steps[: step + 1]]
    index = next((index for index, count in enumerate(counts) if count), 0)
    if not index or max(counts) > counts[index]:
        return None
    if not op.origin:
        alike = (other for other in diagnosis.module(index).ops if other.name == op.name)
        return diagnosis.lineage.creation(index, next(alike, op)) if counts[index] == 1 else None
    stayed = {other.name for other in op.module.ops if other.origin == op.origin}
    near = [
        old for old in diagnosis.module(index - 1).ops if old.origin in op.origins and not old.is_structure
    ]
    sources = [old for old in near if old.name not in stayed and old.is_constant == op.is_constant]
    return index, sources or near[-1:]


def provenance(diagnosis: Diagnosis, step: int, op: Op | None) -> str:
    """Returns the sentence of `creation` if the source had no op of this name, and else ""."""
    if op is None or op.name in diagnosis.module(0).counts():
        return ""
    return creation(diagnosis, step, op)[1]
