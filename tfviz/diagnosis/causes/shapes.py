"""Ops that an unknown size strands, grouped by where that size comes from."""

from collections.abc import Iterator, Sequence

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.counterfactuals import could_lower, given, take_stranded
from tfviz.diagnosis.cutting import ending_before
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.dynamism import is_dynamic, is_selection
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.diagnosis.reproducers.reproduction import reproducer_of
from tfviz.diagnosis.wording import complaints, either, inputs_option, located, tally_of
from tfviz.ir import Op, Value
from tfviz.ir.analysis.fitting import fitting_shape
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.types import TensorType
from tfviz.pipelines import parse_passes
from tfviz.record.model import Cause, Finding
from tfviz.sources.mlir.arguments import listed_names
from tfviz.wording import code, joined, listed

# For the first axis and for the others. A later pair is tried where the model rejects an earlier one.
_GUESSED_SIZES = ((1, 16), (16, 16), (1, 224))
MASKING = (
    "Keep sizes fixed: mask with `tf.where(condition, x, y)` in place of selecting, and pass sizes as "
    "Python values."
)
_SUPPRESSION = (
    "Suppress boxes on the host, or with the padded form, which a repair lowers: "
    "`tf.raw_ops.NonMaxSuppressionV4(..., pad_to_max_output_size=True)`."
)
_PROPAGATION = "tf-shape-inference,canonicalize,tf-shape-inference,canonicalize"


@explanation("tf")
def explain_sizes_from_data(diagnosis: Diagnosis) -> Iterator[Finding]:
    dynamism = diagnosis.dynamism
    roots = {root for failed in diagnosis.open for root in dynamism.roots(failed.op) if isinstance(root, Op)}
    ops = sorted(filter(dynamism.is_sized_by_data, roots), key=lambda op: (not is_selection(op), op.index))
    own = diagnosis.close(failed for op in ops for failed in diagnosis.open if failed.op is op)
    stranded = take_stranded(diagnosis, ops)
    if not (taken := [*own, *stranded]):
        return
    examples = {op.name: op for op in reversed(ops)}
    yield diagnosis.finding(
        Cause.DATA_DEPENDENT_SHAPE,
        taken,
        f"The size of what comes out of {listed(op.name for op in ops)} depends on the values that go in, "
        "and is known only at run time. Fixed input shapes cannot help.",
        [
            *map(_types_of, reversed(examples.values())),
            f"That unknown size reaches {tally_of(stranded)}." if stranded else "",
            *complaints(taken),
            *diagnosis.declined(ops[0].name),
        ],
        either(
            ending_before(diagnosis, ops), _SUPPRESSION if "NonMaxSuppression" in ops[0].name else MASKING
        ),
        reproducer_of(diagnosis, taken[0]),
        op=ops[0].name,
    )


def _types_of(op: Op) -> str:
    takes, gives = (listed(value.type for value in values) for values in (op.operands, op.results))
    return f"{located(op)} takes {takes}, and gives {gives}."


@explanation("tf")
def explain_dynamic_inputs(diagnosis: Diagnosis) -> Iterator[Finding]:
    def inputs_of(failed: FailedOp) -> set[Value]:
        return {root for root in diagnosis.dynamism.roots(failed.op) if isinstance(root, Value)}

    reached = [failed for failed in diagnosis.open if inputs_of(failed)]
    entry = diagnosis.module(diagnosis.entering).entry
    if not reached or entry is None:
        return
    arguments = entry.arguments
    sizes, text = _sized_module(diagnosis, arguments)
    if text is None:
        freed, evidence = could_lower(diagnosis, reached), []
    else:
        counterfactual = given(diagnosis, reached, text)
        counterfactual.pass_on_the_rest()
        freed = counterfactual.freed
        tried = joined(f"{code(_name(diagnosis, value))} as {code(type)}" for value, type in sizes.items())
        evidence = counterfactual.evidence(f"With {tried}")
    if not freed:
        return
    freed.sort(key=lambda failed: (failed.fault.kind == "left", not failed.name.startswith("tf.")))
    blamed = [value for value in arguments if any(value in inputs_of(failed) for failed in freed)]
    taken = diagnosis.close(freed)
    named = joined(f"{code(_name(diagnosis, value))} ({code(value.type)})" for value in blamed)
    subject = f"The input {named} has" if len(blamed) == 1 else f"The inputs {named} have"
    yield diagnosis.finding(
        Cause.DYNAMIC_SHAPE,
        taken,
        f"{subject} unknown sizes, which block {tally_of(taken)}.",
        [
            "Each has a dynamic type, or an operand that is computed from such a size.",
            *evidence,
            *complaints(taken),
        ],
        _sizing_advice(diagnosis, arguments, sizes),
        reproducer_of(diagnosis, freed[0]),
        op=freed[0].name,
        step=diagnosis.legalizer if freed[0].fault.kind == "left" else freed[0].step,
    )


def advice_on_sizes(diagnosis: Diagnosis) -> str:
    """Returns advice on which input sizes to give, or "" if no input has an unknown size."""
    entry = diagnosis.module(diagnosis.entering).entry
    if entry is None or not any(map(is_dynamic, entry.arguments)):
        return ""
    return _sizing_advice(diagnosis, entry.arguments, _sized_module(diagnosis, entry.arguments)[0])


def _sized_module(
    diagnosis: Diagnosis, arguments: Sequence[Value]
) -> tuple[dict[Value, TensorType], str | None]:
    """Returns static types for the dynamic arguments, and the module that the legalizer would then get."""
    guesses = [
        {
            value: _sized(_hinted(diagnosis, value), *guess)
            for value in arguments
            if value.tensor and is_dynamic(value)
        }
        for guess in _GUESSED_SIZES
    ]
    if diagnosis.prober is None:
        return guesses[0], None
    for sizes in guesses:
        text = diagnosis.prober.run(_with_sizes(sizes), parse_passes(_PROPAGATION))
        if isinstance(text, str):
            return sizes, text
    return guesses[0], None


def _hinted(diagnosis: Diagnosis, argument: Value) -> TensorType:
    """Returns the argument's type with the sizes that the model's own ops need, which repairs may hide."""
    assert argument.tensor is not None
    entry = diagnosis.module(diagnosis.unrepaired).entry
    own = entry.arguments[argument.position : argument.position + 1] if entry else []
    return TensorType(fitting_shape(own[0] if own else argument), argument.tensor.element)


def _sized(type: TensorType, first: int, other: int) -> TensorType:
    shape = (None, None) if type.shape is None else type.shape
    return type.with_shape(
        (other if axis else first) if size is None else size for axis, size in enumerate(shape)
    )


def _with_sizes(sizes: dict[Value, TensorType]) -> str:
    rewriter = Rewriter(next(iter(sizes)).block.ops[0].module)
    for value, type in sizes.items():
        rewriter.resize_argument(value, type)
    return rewriter.text()


def _name(diagnosis: Diagnosis, argument: Value) -> str:
    count = len(argument.block.arguments)
    names = [tensor.name for tensor in diagnosis.record.inputs]
    if len(names) != count and argument.block.owner is not None:
        names = listed_names(argument.block.owner, "inputs", [""] * count)
    return (names[argument.position] if len(names) == count else "") or argument.name.lstrip("%")


def _sizing_advice(diagnosis: Diagnosis, arguments: Sequence[Value], sizes: dict[Value, TensorType]) -> str:
    # A transformers model is fed exactly the inputs that are named.
    named = arguments if diagnosis.record.source_kind == "transformers" else list(sizes)
    types = {_name(diagnosis, value): sizes.get(value, value.tensor) for value in named}
    shapes = {name: type.sizes for name, type in types.items() if type is not None}
    return f"Give the sizes that you will run with, such as {inputs_option(shapes)}."
