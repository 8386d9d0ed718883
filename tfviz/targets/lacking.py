"""Which ops a described backend does not take, and why."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tfviz.errors import InputError
from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.editing.isolation import isolate
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import DTYPE_OF_ELEMENT
from tfviz.targets.formats import vela
from tfviz.targets.formats.model import Means, Rejection, Validation, returned_inputs
from tfviz.targets.model import Target

_Needs = dict[str, str]
"""The reason in words for each of `Rejection.needs`, or "" if another need's reason covers it."""


def with_backend(
    target: Target,
    text: str,
    validation: Validation | None,
    means: Means = Means.TENSORFLOW,
    folder: Path | None = None,
) -> Validation | None:
    """Returns the `validation` of the module `text`, with the rejections of the target's backend added.

    `folder` has the module's weights, which only an NPU's compiler reads.
    """
    if validation is None:
        return None
    if target.accelerator:
        return _compiled(target, parse(text), validation, folder)
    return replace(
        validation, rejections=(*validation.rejections, *_refused(target, text, validation, means))
    )


def _compiled(target: Target, module: Module, validation: Validation, folder: Path | None) -> Validation:
    vela.require(target.accelerator)
    illegal = (op.index for op in module.ops if target.why_illegal(op))
    faulty = {*illegal, *(rejection.op for rejection in validation.rejections)}
    reasons, estimate = vela.judge(module.text, target.accelerator, faulty, folder)
    refused = (
        Rejection(index, reason, needs=(form_of(module.ops[index].name),), owner="backend")
        for index, reason in sorted(reasons.items())
    )
    return replace(validation, rejections=(*validation.rejections, *refused), estimate=estimate)


def _refused(target: Target, text: str, validation: Validation, means: Means) -> tuple[Rejection, ...]:
    """Returns the ops that the backend does not take, each with every reason.

    An op that the validator refused has to change its form, so it counts only if the backend has none.
    """
    backend, outside = target.backend, target.specification.outside_profiles
    if backend is None and target.rule is None:
        return ()
    module = parse(text)
    invalid = {rejection.op for rejection in validation.rejections}
    profiled = outside(text, backend) if backend and outside and means else ()
    by_profiles = {rejection.op: rejection.reason for rejection in profiled}
    lacking = []
    for op in module.ops:
        needs: _Needs = {}
        if op.dialect == target.legalizer.dialects[0] and _is_judged(op):
            needs = {} if op.is_constant else _needs_of_any_form(target, op.name)
            if op.index not in invalid:
                needs |= _needs_of_values(target, data_of(target, op))
                needs |= _needs_of_rule(target, op, is_refused=bool(needs))
        elif op.parent is not None and op.parent is module.entry and op is op.parent.terminator:
            needs = _needs_of_values(target, returned_inputs(op.parent))
        if op.index in by_profiles and op.index not in invalid and not _missing_extension(target, op.name):
            needs.setdefault(form_of(op.name), by_profiles[op.index])
        if needs:
            reason = ", and ".join(filter(None, needs.values()))
            lacking.append(Rejection(op.index, reason, needs=tuple(needs), owner="backend"))
    return tuple(lacking)


def form_of(name: str) -> str:
    """Returns the name of the need for one form of an op, as opposed to the op as such."""
    return f"form of {name}"


def lacks(target: Target, name: str) -> bool:
    """Returns whether the backend wholly lacks the op that the `tf` op `name` lowers to."""
    counterpart = target.specification.counterparts.get(name)
    return counterpart is not None and bool(_needs_of_any_form(target, counterpart))


def lacks_unary(target: Target, op: Op) -> bool:
    """Returns `lacks` for a unary elementwise `op`, but also asks the backend's rule."""
    counterpart = target.specification.counterparts.get(op.name)
    if counterpart is None or target.rule is None or not op.is_generic or op.is_wrapped:
        return lacks(target, op.name)
    rewriter = Rewriter(parse(isolate([op])))
    [alone] = [candidate for candidate in rewriter.module.ops if candidate.name == op.name]
    rewriter.rename(alone, counterpart)
    return lacks(target, op.name) or bool(_by_rule(target, parse(rewriter.text()).ops[alone.index]))


def data_of(target: Target, op: Op) -> list[Value]:
    """Returns the op's tensor operands and results, without parameters such as zero points."""
    values = (*op.operands[: target.specification.data_operands.get(op.name)], *op.results)
    return [value for value in values if value.tensor is not None]


def _is_judged(op: Op) -> bool:
    """Returns whether `op` is checked by itself. A constant is checked with the ops that use it."""
    is_used = any(not user.is_structure for value in op.results for user in value.users)
    return not op.is_structure and not (op.is_constant and is_used)


def _needs_of_any_form(target: Target, name: str) -> _Needs:
    backend, needs = target.backend, {}
    if backend and name in backend.without:
        needs[name] = "it is listed in `without`"
    if backend and backend.ops is not None and name not in backend.ops:
        needs[name] = "`ops` does not list it"
    if extension := _missing_extension(target, name):
        needs[f"extension {extension}"] = f"`extensions` does not list {extension}"
    return needs


def _missing_extension(target: Target, name: str) -> str:
    listed = target.backend.extensions if target.backend else None
    needed = target.specification.extension_of.get(name, "")
    return "" if listed is None or needed in listed else needed


def _needs_of_values(target: Target, values: list[Value]) -> _Needs:
    backend, needs = target.backend, dict[str, str]()
    if backend is None:
        return needs
    for value in values:
        if backend.dtypes is not None and value.element not in backend.dtypes:
            dtype = DTYPE_OF_ELEMENT.get(value.element, value.element)
            needs[f"dtype {dtype}"] = f"`dtypes` does not list {dtype}"
    rank = max((len(value.shape or ()) for value in values), default=0)
    if backend.max_rank is not None and rank > backend.max_rank:
        # A backend that supports a rank must support all lower ranks too.
        needs |= {f"rank {lower}": "" for lower in range(backend.max_rank + 1, rank)}
        needs[f"rank {rank}"] = f"it has {rank} axes, and `max_rank` is {backend.max_rank}"
    return needs


def _needs_of_rule(target: Target, op: Op, is_refused: bool) -> _Needs:
    # A rule may rely on the rest of the description, and so raise on an op that the rest refuses.
    with suppress(*([InputError] if is_refused else [])):
        if reason := _by_rule(target, op):
            return {form_of(op.name): reason}
    return {}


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
