"""Variables that were not frozen into constants, and inputs that were never bound to arguments."""

import re
from collections.abc import Iterator

from tfviz.diagnosis.causes.definition import explanation
from tfviz.diagnosis.counterfactuals import take_stranded
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.failed_ops import FailedOp
from tfviz.diagnosis.reproducers.reproduction import reproducer_of
from tfviz.diagnosis.wording import either, tally_of
from tfviz.ir import Module, Op, Value, parse
from tfviz.ir.editing.building import ModuleBuilder
from tfviz.ir.types import TensorType
from tfviz.pipelines import Pass
from tfviz.probing.privacy import ShareableModule
from tfviz.probing.reproducer import reproducer
from tfviz.record.model import Cause, Finding
from tfviz.wording import code, listed

_VARIABLE_OP = re.compile(r"tf\.(?:\w*Variable\w*|Var[A-Z]\w*|Resource\w+)$")
_PLACEHOLDER = "tf.Placeholder"
_FREEZE = (
    "Freeze the variables: lower the SavedModel, the Keras model or the `tf.function` itself, which tfviz "
    "freezes on import, or export the graph with `convert_variables_to_constants_v2`."
)
_PROMOTION = (
    "`tf-promote-resources-to-args` does nothing for a resource-typed `tf.Placeholder`: it follows only "
    "resources that are arguments of `@main` or results of `tf.VarHandleOp`."
)
_MERGING = (
    "`cse` merges resource-typed `tf.Placeholder` ops, because nothing but their locations tells them apart. "
    "Distinct variables then read one value, with no error."
)


@explanation("tf", needs_target=False)
def explain_variable_arguments(diagnosis: Diagnosis) -> Iterator[Finding]:
    # A variable that the model writes stays a resource, and is explained with the ops that use it.
    record = diagnosis.record
    tensors = [
        tensor
        for tensor in record.inputs
        if tensor.name in record.variable_arguments and tensor.dtype != "resource"
    ]
    names = tuple(tensor.name for tensor in tensors)
    if not names:
        return
    message = (
        f"The variable {listed(names)} has no value in the source, so it became an argument of the module."
        if len(names) == 1
        else f"The variables {listed(names)} have no values in the source, so each became an argument "
        "of its own. Had they stayed resource-typed Placeholders, `cse` would have merged them."
    )
    yield Finding(
        Cause.UNFROZEN_VARIABLE,
        _PLACEHOLDER,
        len(names),
        diagnosis.steps[0].name,
        message,
        (f"Now among the inputs: {listed(tensors)}.", _PROMOTION, *([_MERGING] if len(names) > 1 else [])),
        either("Feed the values as inputs.", _FREEZE),
        origins=names,
        reproducer=_merging_reproducer(diagnosis, names),
    )


def _merging_reproducer(diagnosis: Diagnosis, names: tuple[str, ...]) -> str:
    """Returns a reproducer of what the stock passes do to variables that are Placeholders."""
    builder, reads = ModuleBuilder(), []
    for _ in names[:2]:
        handle = builder.add(_PLACEHOLDER, [], [TensorType.resource()])
        reads += builder.add("tf.ReadVariableOp", handle, [TensorType(None, "f32")])
    text = builder.text(reads)
    passes = (Pass("tf-promote-resources-to-args"), Pass("cse"))
    result = None if diagnosis.prober is None else diagnosis.prober.run(text, passes)
    if not isinstance(result, str) or len(_resource_placeholders(parse(result))) != 1:
        return ""
    fault = "no variable is promoted to an argument" + (", and cse merges the two" if len(reads) > 1 else "")
    return reproducer(ShareableModule(text), passes, diagnosis.target.name, fault)


@explanation("tf", needs_target=False)
def explain_variables(diagnosis: Diagnosis) -> Iterator[Finding]:
    own = diagnosis.take(_is_variable_op)
    if not own:
        return
    makers = {failed.op for failed in own}
    unsized = take_stranded(diagnosis, makers)
    first = diagnosis.module(0)
    placeholders = _resource_placeholders(first)
    names = diagnosis.record.variable_arguments or [
        _name(value) for op in first.ops if _touches_variable(op) for value in _handles(op)
    ]
    message = f"{diagnosis.title} has no mutable state, and these variables are not frozen: {listed(names)}."
    evidence = [
        f"The ops that hold, read or write them: {tally_of(own)}.",
        _PROMOTION if placeholders else "",
    ]
    merging = _merging_step(diagnosis) if len(placeholders) > 1 else None
    if merging is not None:
        message += (
            f" {code(diagnosis.steps[merging].name)} merged distinct variables, so the values are wrong."
        )
        left = len(_resource_placeholders(diagnosis.module(merging)))
        evidence += [f"Of {len(placeholders)} resource-typed Placeholders, it kept {left}.", _MERGING]
    elif len(placeholders) > 1:
        message += " Do not run `cse` on this module: it would merge them."
        evidence.append(_MERGING)
    is_written = any(re.search("Assign|Apply|Scatter|_store", failed.name) for failed in own)
    own.sort(key=lambda failed: (failed.name != _PLACEHOLDER, failed.op is None))
    yield diagnosis.finding(
        Cause.UNFROZEN_VARIABLE,
        [*own, *unsized],
        message,
        evidence,
        "The model writes to its variables. Take their values as inputs, and return the new ones as outputs."
        if is_written
        else _FREEZE,
        reproducer_of(diagnosis, own[0]),
        step=merging,
    )


@explanation("tf", needs_target=False)
def explain_placeholders(diagnosis: Diagnosis) -> Iterator[Finding]:
    if taken := diagnosis.take(lambda failed: failed.name == _PLACEHOLDER):
        names = [_name(failed.left.results[0]) for failed in taken if failed.left]
        yield diagnosis.finding(
            Cause.UNBOUND_INPUT,
            taken,
            f"The inputs {listed(names)} are still `tf.Placeholder` ops. Only arguments can be lowered.",
            ["The importer makes an argument only of a node that is named as an input."],
            "Name every input with `--tf-input-arrays` when you import the graph, or give the module to "
            "`tfviz lower`, which makes them arguments.",
            reproducer_of(diagnosis, taken[0]),
        )


def _is_variable_op(failed: FailedOp) -> bool:
    op = failed.left or failed.op
    return op is not None and (op.dialect == "ml_program" or _touches_variable(op))


def _touches_variable(op: Op) -> bool:
    if op.dialect != "tf":
        return False
    if op.name == _PLACEHOLDER:
        return op.results[0].holds("resource")
    is_reference = any(value.element.endswith("ref") for value in (*op.operands, *op.results))
    return is_reference or bool(_VARIABLE_OP.match(op.name))


def _handles(op: Op) -> list[Value]:
    """Returns the variables that `op` defines, or else those among its operands that are arguments."""
    if not op.operands:
        return op.results
    operands = (value.inner for value in op.operands)
    return [value for value in operands if value.producer is None and value.holds("resource")]


def _name(value: Value) -> str:
    op = value.producer
    if op is None:
        return value.name
    return op.attribute("shared_name") or op.node or f"line {op.line}"


def _resource_placeholders(module: Module) -> list[Op]:
    ops = (op for op in module.ops if op.name == _PLACEHOLDER and op.results[0].holds("resource"))
    return [op for op in ops if op.results[0].users]


def _merging_step(diagnosis: Diagnosis) -> int | None:
    for index, step in enumerate(diagnosis.steps):
        if index and step.name.lower() == "cse":
            before, after = (
                len(_resource_placeholders(diagnosis.module(step_index))) for step_index in (index - 1, index)
            )
            if after < before:
                return index
    return None
