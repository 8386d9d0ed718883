"""Which valid ops a described backend does not take, and why."""

from tfviz.errors import InputError
from tfviz.ir import Op, Value, parse
from tfviz.ir.isolation import isolate
from tfviz.ir.rewriter import Rewriter
from tfviz.ir.types import DTYPE_OF_ELEMENT
from tfviz.targets.formats.model import Rejection, Validation
from tfviz.targets.model import Target


def lacking_ops(target: Target, text: str, validation: Validation | None) -> tuple[Rejection, ...]:
    """What the validator refused is left out, as no backend has it."""
    backend, outside = target.backend, target.specification.outside_profiles
    if backend is None and target.rule is None:
        return ()
    reasons = {one.op: one.reason for one in outside(text, backend)} if backend and outside else {}
    for op in parse(text).ops:
        if op.dialect == target.legalizer.dialects[0] and _is_judged(op) and (why := _why(target, op)):
            reasons[op.index] = why
    invalid = {one.op for one in validation.rejections} if validation else set()
    return tuple(Rejection(index, reasons[index]) for index in sorted(reasons.keys() - invalid))


def lacks(target: Target, name: str) -> bool:
    """Whether the backend has no form at all of what the `tf` op of that name becomes."""
    counterpart = target.specification.counterparts.get(name)
    return counterpart is not None and bool(_why_not_any(target, counterpart))


def lacks_unary(target: Target, op: Op) -> bool:
    """As `lacks`, for an op that keeps its operand and its type. The backend's own rule is asked too."""
    counterpart = target.specification.counterparts.get(op.name)
    if counterpart is None or target.rule is None or not op.is_generic or op.is_wrapped:
        return lacks(target, op.name)
    rewriter = Rewriter(parse(isolate([op])))
    [alone] = [one for one in rewriter.module.ops if one.name == op.name]
    rewriter.rename(alone, counterpart)
    return lacks(target, op.name) or bool(_by_rule(target, parse(rewriter.text()).ops[alone.index]))


def data_of(target: Target, op: Op) -> list[Value]:
    """The tensors that an op computes with, and gives."""
    values = (*op.operands[: target.specification.data_operands.get(op.name)], *op.results)
    return [value for value in values if value.tensor is not None]


def _is_judged(op: Op) -> bool:
    """A constant is judged with the ops that use it."""
    is_used = any(not user.is_structure for value in op.results for user in value.users)
    return not op.is_structure and not (op.is_constant and is_used)


def _why(target: Target, op: Op) -> str:
    backend = target.backend
    if backend is None:
        return _by_rule(target, op)
    if not op.is_constant and (reason := _why_not_any(target, op.name)):
        return reason
    data = data_of(target, op)
    for value in data if backend.dtypes is not None else ():
        if value.element not in (backend.dtypes or ()):
            return f"`dtypes` does not list {DTYPE_OF_ELEMENT.get(value.element, value.element)}"
    rank = max((len(value.shape or ()) for value in data), default=0)
    if backend.max_rank is not None and rank > backend.max_rank:
        return f"it has {rank} axes, and `max_rank` is {backend.max_rank}"
    return _by_rule(target, op)


def _why_not_any(target: Target, name: str) -> str:
    backend, needed = target.backend, target.specification.extension_of.get(name)
    if backend is None:
        return ""
    if name in backend.without:
        return "it is listed in `without`"
    if backend.ops is not None and name not in backend.ops:
        return "`ops` does not list it"
    if needed and backend.extensions is not None and needed not in backend.extensions:
        return f"`extensions` does not list {needed}"
    return ""


def _by_rule(target: Target, op: Op) -> str:
    if target.rule is None or op.is_constant:
        return ""
    try:
        reason = target.rule(op)
    except Exception as error:
        raise InputError(
            f"The rule of {target.label} raised {type(error).__name__} on {op.name}: {error}. Correct it."
        ) from error
    if reason is not None and not isinstance(reason, str):
        raise InputError(
            f"The rule of {target.label} gave {reason!r:.60} for {op.name}. "
            "Return the reason why the backend lacks an op, or None where it has it."
        )
    return (reason or "").rstrip(".")
