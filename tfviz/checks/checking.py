"""The check: the lowered module against the unrepaired source on TensorFlow."""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from tfviz.checks.blame import Blame, runnable_text
from tfviz.checks.comparison import compare_all, relative_tolerance
from tfviz.checks.inputs import Feed, given_inputs
from tfviz.checks.reference import TENSORFLOW
from tfviz.checks.sampling import candidates, sample_inputs
from tfviz.compilation.driver import Plan
from tfviz.errors import InputError
from tfviz.ir import parse
from tfviz.ir.types import ELEMENT_OF_DTYPE
from tfviz.record.model import Cause, Check, Finding, Record, Tensor
from tfviz.sources import Source
from tfviz.targets.runners.model import Arrays, NotRun
from tfviz.wording import some

_RANDOM_OPS = ("tf.Random", "tf.TruncatedNormal", "tf.Multinomial")
_WEIGHTS = {"real": " with its real weights", "missing": " with seeded random weights", "none": ""}
_MOST_INPUTS_LISTED = 6


def check(
    record: Record, source: Source, plan: Plan, inputs: Any = None, seed: int = 0
) -> tuple[Check, tuple[Finding, ...]]:
    """The finding of a mismatch names the first op that goes wrong."""
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed is {seed!r}. Pass a whole number that is 0 or more.")
    given = {} if inputs is None else given_inputs(inputs, source.program.inputs)
    try:
        _require_runnable(record, source)
        with tempfile.TemporaryDirectory(prefix="tfviz-check-") as folder:
            return _compare(record, source, plan, given, int(seed), Path(folder))
    except NotRun as reason:
        return Check(reason=str(reason), is_overrun=reason.is_overrun), ()


def _require_runnable(record: Record, source: Source) -> None:
    runnable_text(record)
    if not source.program.parseable:
        raise NotRun("The source is not in the tf dialect, so TensorFlow has no values to compare with.")
    for tensor in (*source.program.inputs, *source.program.outputs):
        if tensor.dtype == "string" or tensor.dtype not in ELEMENT_OF_DTYPE:
            raise NotRun(f"A compiled module takes and gives only numbers, not {tensor}.")


def _compare(
    record: Record, source: Source, plan: Plan, given: Feed, seed: int, folder: Path
) -> tuple[Check, tuple[Finding, ...]]:
    runner = plan.target.runner.identify()
    text = source.materialize(folder, seed)
    feed, expected, remark = _reference(source, text, given, seed, folder)
    lowered = runnable_text(record if text == source.program.ir else plan.again(record, text, folder))
    try:
        actual = plan.target.runner.run(lowered, list(feed.values()), folder, expected)
    except NotRun as obstacle:
        raise NotRun(f"{str(obstacle).rstrip('.')}.{_advice(record)}", obstacle.is_overrun) from None
    relative = relative_tolerance(text)
    outputs = compare_all(actual, expected, relative, [tensor.name for tensor in source.program.outputs])
    errors = [output.max_error for output in outputs if output.max_error is not None]
    max_error = max(errors, default=None) if len(errors) == len(outputs) else None
    method = (
        f"{runner} ran the {record.target} module on the CPU, and "
        f"{TENSORFLOW.identify()} ran the source{_WEIGHTS[source.program.weights]}. "
        f"{_describe(feed, given, seed, remark)} Relative tolerance of floats: {relative:g}."
    )
    wrong = [output for output in outputs if not output.matches]
    if not wrong:
        return Check("match", max_error, "", method + _caveat(expected), outputs), ()
    if random := next((name for name in parse(text).counts() if name.startswith(_RANDOM_OPS)), None):
        raise NotRun(f"The model draws random numbers with {random}, so no two runs of it agree.")
    if defect := next((one for one in record.findings if one.cause is Cause.RUNNER_DEFECT), None):
        raise NotRun(f"The values differ, but {runner} is no judge of `{defect.op}`: see its finding.")
    others = f" In all, {len(wrong)} of the {len(outputs)} outputs differ." if wrong[1:] else ""
    reason = f"Output {wrong[0].name} {wrong[0].problem}.{others}"
    finding = Blame(record, plan, folder).finding(text, list(feed.values()), reason)
    return Check("mismatch", max_error, reason, method, outputs), (finding,)


def _reference(source: Source, text: str, given: Feed, seed: int, folder: Path) -> tuple[Feed, Arrays, str]:
    """Inputs, TensorFlow's outputs for them, and how the inputs were adjusted. NaN proves nothing."""
    attempts = []
    for feed, remark in candidates(sample_inputs(source.program, seed), given):
        expected = None
        # Op by op, forms run that the CPU has no kernel for, and a failure names its op.
        with suppress(InputError):
            expected = source.reference(feed, folder, seed)
        expected = TENSORFLOW.run(text, list(feed.values()), folder) if expected is None else expected
        attempts.append((feed, expected, remark))
        if not _count_nans(expected):
            break
    return min(attempts, key=lambda attempt: _count_nans(attempt[1]))


def _advice(record: Record) -> str:
    for tensor in record.inputs:
        if tensor.shape is None or None in tensor.shape:
            return f" Unknown sizes are a common cause: give the input {tensor.name!r} a fixed shape."
    return "" if record.repair else " Repairs may help."


def _count_nans(arrays: Arrays) -> int:
    return sum(int(np.isnan(array).sum()) for array in arrays)


def _caveat(expected: Arrays) -> str:
    """What an agreement leaves open. One that compared no number is no match at all."""
    if not any(array.size for array in expected):
        raise NotRun("The model returns no values, so there is nothing to compare.")
    if any(array.size and np.isnan(array).all() for array in expected):
        raise NotRun("TensorFlow itself gives an output that is all NaN on these inputs. Pass valid ones.")
    nans = _count_nans(expected)
    return f" Both gave NaN for the same {nans:,} values." if nans else ""


def _describe(feed: Feed, given: Feed, seed: int, remark: str) -> str:
    sentences = []
    for opening, is_given in (("Your inputs", True), (f"Inputs from seed {seed}{remark}", False)):
        arrays = {name: array for name, array in feed.items() if (name in given) == is_given}
        listed = [str(Tensor(name, array.shape, array.dtype.name)) for name, array in arrays.items()]
        if listed:
            sentences.append(f"{opening} ({some(listed, _MOST_INPUTS_LISTED)}).")
    return " ".join(sentences) or "It has no inputs."
