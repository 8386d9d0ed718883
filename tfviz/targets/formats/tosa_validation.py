"""Asks Arm's validator whether a module is TOSA 1.0, which ops it refuses, and what the module needs."""

import re
from bisect import bisect_left
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from tfviz.engine import tools
from tfviz.errors import PassFailure
from tfviz.ir import Module, Op, parse
from tfviz.ir.analysis.form_keys import form_key
from tfviz.ir.constants import blobs
from tfviz.ir.dialects.variables import VARIABLE
from tfviz.ir.editing.building import ModuleBuilder
from tfviz.ir.editing.isolation import isolate
from tfviz.ir.editing.signatures import for_other_tools
from tfviz.ir.parsing.syntax import without_locations
from tfviz.targets.formats import tosa_tools
from tfviz.targets.formats.model import Description, Rejection, Validation, returned_inputs
from tfviz.targets.formats.tosa_spelling import FIXED_OPERANDS, has_computed_operand, respell
from tfviz.targets.formats.tosa_tools import EXTENSIONS, LEVELS, PROFILE_OF_EXTENSION, PROFILES

_VALIDATE = "--tosa-validate=strict-op-spec-alignment"
_SPLIT = "\n// -----\n"
_ERROR = re.compile(
    r"^(?:// -----)?(?:<stdin>:(\d+):\d+: )?.*?\berror: (?:'[\w.]+' op )?(?:illegal: )?(.*)", re.MULTILINE
)
_UNKNOWN_SIZES = "TOSA 1.0 has no unknown sizes or ranks"


@dataclass(frozen=True)
class _Environment:
    """What the validator may assume."""

    level: str
    profiles: Sequence[str] = PROFILES
    extensions: Sequence[str] = EXTENSIONS

    def complaints(self, text: str, *flags: str) -> str:
        attached = tosa_tools.attached_target(self.profiles, self.extensions, self.level)
        try:
            tosa_tools.opt(text, attached, _VALIDATE, *flags)
        except PassFailure as failure:
            return failure.diagnostic
        return ""


def validate(text: str, backend: Description | None = None) -> Validation:
    """Validates a module in TOSA 1.0 or 0.80. Of the `backend`, only its level counts."""
    module, widest = parse(blobs.elide(text)), _Environment((backend and backend.level) or LEVELS[0])
    validator = f"{tosa_tools.identify()}, for TOSA 1.0 at level {widest.level}"
    if any(op.dialect not in ("tosa", "func", "builtin") for op in module.ops):
        return Validation(validator, _rejections(module, widest))
    whole = for_other_tools(respell(module.text))

    def complaints_with(extensions: Sequence[str], profiles: Sequence[str] = PROFILES) -> str:
        return _Environment(widest.level, profiles, extensions).complaints(whole)

    has_floats = any(x.is_float for op in module.ops for x in op.results)
    likelier, other_profile = PROFILES if has_floats else PROFILES[::-1]
    # Most modules need no more than this, and then cost one run of the validator.
    if not complaints_with((), [likelier]):
        return Validation(validator, (), (likelier,))
    extensions: list[str] = []
    if complaints := complaints_with(()):
        if remaining := widest.complaints(whole):
            # A fault of the whole, such as too deep a nesting, is put down to the entry function.
            fallback = Rejection((module.entry or module.ops[0]).index, _reason(remaining))
            return Validation(validator, _rejections(module, widest) or (fallback,))
        extensions = [name for name in EXTENSIONS if re.search(rf"\b{name}\b", complaints)]
        extensions = list(EXTENSIONS) if complaints_with(extensions) else extensions
        for name in list(extensions):
            fewer = [other for other in extensions if other != name]
            extensions = fewer if fewer and not complaints_with(fewer) else extensions
    alone = [(likelier,), (other_profile,)] if extensions else [(other_profile,)]
    profiles = next(
        (candidate for candidate in alone if not complaints_with(extensions, candidate)), PROFILES
    )
    return Validation(validator, (), profiles, tuple(extensions))


def validate_without_tools(text: str) -> Validation:
    """Returns the faults that can be seen without Arm's validator."""
    reasons = ((op, _plain_fault(op)) for op in _judged_ops(parse(blobs.elide(text))))
    rejections = tuple(Rejection(op.index, reason) for op, reason in reasons if reason)
    return Validation("tfviz, for dialects and sizes alone", rejections)


def outside_profiles(text: str, backend: Description) -> tuple[Rejection, ...]:
    if backend.profiles is None and backend.extensions is None:
        return ()
    extensions = EXTENSIONS if backend.extensions is None else backend.extensions
    profiles = backend.profiles or PROFILES
    # The validator refuses every op if it is given an extension without its profile.
    usable = [name for name in extensions if PROFILE_OF_EXTENSION.get(name, profiles[0]) in profiles]
    narrow = _Environment(backend.level or LEVELS[0], profiles, usable)
    module = parse(blobs.elide(text))
    return tuple(
        replace(
            rejection, reason=f"with its `profiles` and `extensions`, the validator says: {rejection.reason}"
        )
        for rejection in (*_rejections(module, narrow), *_of_returned_inputs(module, narrow))
    )


def _of_returned_inputs(module: Module, environment: _Environment) -> list[Rejection]:
    """Judges each input that is returned as it is, through an identity, as the validator sees only ops."""
    entry = module.entry
    if entry is None or not (returned := returned_inputs(entry)):
        return []
    builder = ModuleBuilder()
    copies = [builder.add("tosa.identity", [builder.argument(x.type)], [x.type])[0] for x in returned]
    refused = _rejections(parse(builder.text(copies)), environment)
    return [replace(rejection, op=entry.terminator.index) for rejection in refused[:1]]


def _reason(complaints: str) -> str:
    error = _ERROR.search(complaints)
    reason = error[2] if error else complaints.partition("\n")[0]
    return reason.partition(", did you mean")[0].strip().rstrip(".")


def _rejections(module: Module, environment: _Environment) -> tuple[Rejection, ...]:
    """Judges each form of op alone, because the validator stops at the first fault."""
    reasons: dict[Op, str] = {}
    forms: dict[Hashable, list[Op]] = {}
    for op in _judged_ops(module):
        if fault := _plain_fault(op):
            reasons[op] = fault
        elif not op.regions:
            forms.setdefault(form_key(op, with_sizes=True), []).append(op)
    for ops, reason in zip(
        forms.values(), _judged([ops[0] for ops in forms.values()], environment), strict=True
    ):
        reasons |= dict.fromkeys(ops if reason else (), reason)
    return tuple(Rejection(op.index, reasons[op]) for op in sorted(reasons, key=lambda op: op.index))


def _judged_ops(module: Module) -> list[Op]:
    """Returns the ops that are judged alone. A variable is judged with those that read and write it."""
    own = (op for op in module.ops if op.dialect == "tosa" and not op.is_structure and op.name != VARIABLE)
    return [op for op in own if not _is_parameter(op)]


def _plain_fault(op: Op) -> str:
    if has_computed_operand(op):
        return f"its {FIXED_OPERANDS[op.name]} must be a constant"
    is_static = all(x.tensor is None or x.tensor.is_static for x in (*op.operands, *op.results))
    return "" if is_static else _UNKNOWN_SIZES


def _is_parameter(op: Op) -> bool:
    """Returns whether `op` is a constant that is judged with its users, as 1.0 may make it an attribute."""
    users = [user for x in op.results for user in x.users]
    return op.is_constant and bool(users) and not any(user.is_structure for user in users)


def _judged(ops: list[Op], environment: _Environment) -> list[str]:
    """Returns the validator's reason against each op, or "" where it has none."""
    if not ops:
        return []
    text = respell(without_locations(_SPLIT.join(isolate([op], returns=False) for op in ops)))
    complaints = environment.complaints(text, "--split-input-file")
    ends = list(accumulate((chunk + _SPLIT).count("\n") for chunk in text.split(_SPLIT)))
    errors = reversed([error for error in _ERROR.finditer(complaints) if error[1]])
    reasons = {bisect_left(ends, int(error[1])): _reason(error[0]) for error in errors}
    if complaints and len(ops) > 1 and (not reasons or len(complaints) > tools.LONGEST_DIAGNOSTIC / 2):
        return _judged(ops[: len(ops) // 2], environment) + _judged(ops[len(ops) // 2 :], environment)
    return [
        reasons.get(index, "" if reasons or not complaints else _reason(complaints))
        for index in range(len(ops))
    ]
