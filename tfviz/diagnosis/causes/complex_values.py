"""Ops on complex values, where the target has none. However each of them fails, that is the one cause."""

from collections import Counter
from collections.abc import Iterator

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.causes.outside_spec import as_failed
from tfviz.diagnosis.causes.shapes import advice_on_sizes
from tfviz.diagnosis.cutting import between
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.dynamism import is_dynamic
from tfviz.diagnosis.failed_ops import listing_order
from tfviz.diagnosis.wording import REPAIR, either, located, tally_of
from tfviz.ir import Op, Value, parse
from tfviz.record.model import Cause, Finding
from tfviz.record.verdict import rejections
from tfviz.repairs.rules.arithmetic.complex_numbers import complex_parts, is_complex
from tfviz.targets import stablehlo

_AS_PARTS = (
    "Take and return the real and imaginary parts as two float tensors, by `tf.complex`, `tf.math.real` and "
    f"`tf.math.imag`, and lower with {REPAIR}."
)
_OTHER_TARGET = (
    f'Lower with `target="{stablehlo.TARGET.name}"` (`--to {stablehlo.TARGET.name}`), '
    "which has complex numbers."
)


def refused_ops(diagnosis: Diagnosis) -> list[Op]:
    """Returns the ops of the last snapshot that have complex values and that the validator refused."""
    is_lacking = complex_parts.serves(diagnosis.target)
    return [op for op in rejections(diagnosis.record, "validator") if is_lacking and _has_complex(op)]


@explanation("tf")
def explain_complex_values(diagnosis: Diagnosis) -> Iterator[Finding]:
    if not complex_parts.serves(diagnosis.target):
        return
    own = diagnosis.take(lambda failed: _has_complex(failed.op) or _has_complex(failed.left))
    diagnosis.explained_rejections.update(refused_ops(diagnosis))
    own += [as_failed(diagnosis, op) for op in refused_ops(diagnosis)]
    if not own:
        return
    own.sort(key=listing_order)
    first = own[0].op or own[0].left
    yield diagnosis.finding(
        Cause.NO_LOWERING,
        own,
        f"{diagnosis.target.specification.name} has no complex numbers, so it cannot hold {tally_of(own)}.",
        [
            f"The first is {located(first)}." if first else "Each takes or gives a complex value.",
            *(
                str(declined)
                for declined in diagnosis.record.declined
                if declined.repair == complex_parts.name
            ),
        ],
        _advice(diagnosis),
        step=diagnosis.legalizer,
    )


def _has_complex(op: Op | None) -> bool:
    return op is not None and any(map(is_complex, (*op.operands, *op.results, *op.arguments)))


def _advice(diagnosis: Diagnosis) -> str:
    if not diagnosis.record.repair and (repaired := diagnosis.with_repairs):
        steps = repaired.steps
        if steps and not any(map(_has_complex, parse(steps[-1].ir).ops)):
            return f"Lower with {REPAIR}: in a probe, `{complex_parts.name}` left no complex value."
    entry = diagnosis.module(diagnosis.unrepaired).entry
    if entry is None:
        return _OTHER_TARGET
    if any(map(is_complex, (*entry.arguments, *entry.terminator.operands))):
        return either(_AS_PARTS, _OTHER_TARGET)
    is_open = any(is_complex(x) and is_dynamic(x) for op in entry.walk() for x in op.results)
    if is_open and (sizing := advice_on_sizes(diagnosis)):
        return either(sizing if diagnosis.record.repair else f"{sizing} Add {REPAIR}.", _OTHER_TARGET)
    opening = "Do the complex work on the host, and lower the real part with"
    return either(between(diagnosis, opening, *_largest_real_part(entry)), _OTHER_TARGET)


def _largest_real_part(entry: Op) -> tuple[list[Value], list[Value]]:
    """Returns the inputs and the outputs of the longest stretch of ops that has no complex op."""
    # How many complex ops lie on the way to each op. Those that depend on no input have no entry.
    depths: dict[Op | None, int] = {None: 0}
    real = []
    for op in entry.terminator.block.ops[:-1]:
        before = [depths[x.producer] for inner in op.walk() for x in inner.operands if x.producer in depths]
        if before:
            has_complex = any(map(_has_complex, op.walk()))
            depths[op] = max(before) + has_complex
            if not has_complex:
                real.append(op)
    counts = Counter(depths[op] for op in real if op.name != "tf.Identity")
    if not counts:
        return [], []
    [(depth, _)] = counts.most_common(1)
    part = dict.fromkeys(op for op in real if depths[op] == depth)
    others = depths.keys() - part - {None}
    inputs = [x for op in part for x in op.operands if x.producer in others]
    return inputs, [x for op in part for x in op.results if any(user not in part for user in x.users)]
