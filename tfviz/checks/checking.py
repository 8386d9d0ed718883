"""The check: the lowered module against the unrepaired source on TensorFlow."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tfviz import engine
from tfviz.checks.blame import Blame, runnable_text
from tfviz.checks.comparison import compare_all, relative_tolerance
from tfviz.checks.inputs import Feed, given_inputs
from tfviz.checks.reference import TENSORFLOW
from tfviz.checks.sampling import SIZE_CHOICES, candidates, sample_inputs
from tfviz.compilation.artifact import Artifact
from tfviz.compilation.driver import Progress
from tfviz.errors import InputError
from tfviz.ir import parse
from tfviz.ir.types import ELEMENT_OF_DTYPE
from tfviz.record.model import Check, Finding, OutputCheck, Record, Tensor
from tfviz.sources import Source
from tfviz.targets.runners.model import Arrays, Invocation, NotRun, Runner, Undefined
from tfviz.wording import some

_RANDOM_OPS = ("tf.Random", "tf.TruncatedNormal", "tf.Multinomial")
_WEIGHTS = {"real": " with its real weights", "missing": " with seeded random weights", "none": ""}
_MOST_INPUTS_LISTED = 6


@dataclass(frozen=True)
class _Trial:
    feed: Feed
    expected: Arrays
    """TensorFlow's outputs."""
    remark: str
    """How the inputs were adjusted."""


def check(
    record: Record, artifact: Artifact, runner: Runner, inputs: Any, seed: int, progress: Progress
) -> tuple[Check, tuple[Finding, ...]]:
    """The finding of a mismatch names the first op that goes wrong."""
    source = artifact.source
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"The seed is {seed!r}. Pass a whole number that is 0 or more.")
    given = {} if inputs is None else given_inputs(inputs, source.program.inputs)
    try:
        _require_runnable(record, source)
        return _compare(record, artifact, runner, given, int(seed), progress)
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
    record: Record, artifact: Artifact, runner: Runner, given: Feed, seed: int, progress: Progress
) -> tuple[Check, tuple[Finding, ...]]:
    source, judge, title = artifact.source, artifact.plan.target.runner, runner.identify()
    progress("loading the weights", 0, 4)
    with engine.same_worker():
        text = artifact.load(seed)
        progress("running the source", 1, 4)
        trials = _trials(source, text, given, seed, artifact.folder)
    progress("lowering with the weights", 2, 4)
    lowered = runnable_text(artifact.lower(record))
    progress(f"running the result on {title}", 3, 4)
    relative, names = relative_tolerance(text), [tensor.name for tensor in source.program.outputs]

    def compared(by: Runner) -> tuple[_Trial, tuple[OutputCheck, ...]]:
        """The first trial that differs, or else the one with the largest error."""
        invocation = Invocation(lowered, [list(one.feed.values()) for one in trials], trials[0].expected)
        [results] = by.run_each([invocation], artifact.folder)
        if isinstance(results, Undefined):
            return trials[0], (OutputCheck(names[0], False, None, 0.0, f"is undefined: {results}"),)
        if isinstance(results, NotRun):
            advice = (
                _advice(record)
                if by is judge
                else f" The module is valid: `check()` runs it on {judge.identify()}."
            )
            raise NotRun(f"{str(results).rstrip('.')}.{advice}", results.is_overrun)
        each = [
            (one, compare_all(x, one.expected, relative, names))
            for one, x in zip(trials, results, strict=True)
        ]
        return max(each, key=lambda pair: (not all(one.matches for one in pair[1]), _max_error(pair[1]) or 0))

    trial, outputs = compared(runner)
    method = (
        f"{title} ran the {record.target} module on the CPU, and "
        f"{TENSORFLOW.identify()} ran the source{_WEIGHTS[source.program.weights]}. "
        f"{' '.join(_describe(one.feed, given, seed, one.remark) for one in trials)} "
        f"Relative tolerance of floats: {relative:g}."
    )
    wrong = [output for output in outputs if not output.matches]
    if not wrong:
        return Check("match", _max_error(outputs), "", method + _caveat(trial.expected), outputs), ()
    if random := next((name for name in parse(text).counts() if name.startswith(_RANDOM_OPS)), None):
        raise NotRun(f"The model draws random numbers with {random}, so no two runs of it agree.")
    others = f" In all, {len(wrong)} of the {len(outputs)} outputs differ." if wrong[1:] else ""
    reason = f"Output {wrong[0].name} {wrong[0].problem}.{others}"
    progress("looking for the op that goes wrong", 3, 4)
    is_runners = runner is not judge and all(one.matches for one in compared(judge)[1])
    blame = Blame(record, artifact.plan, runner if is_runners else judge, artifact.folder)
    finding = blame.finding(text, list(trial.feed.values()), reason)
    if is_runners:
        reason += f" On {judge.identify()} it matches, so the fault is that of {title}."
    return Check("mismatch", _max_error(outputs), reason, method, outputs), (finding,)


def _max_error(outputs: tuple[OutputCheck, ...]) -> float | None:
    errors = [output.max_error for output in outputs if output.max_error is not None]
    return max(errors, default=None) if len(errors) == len(outputs) else None


def _trials(source: Source, text: str, given: Feed, seed: int, folder: Path) -> list[_Trial]:
    """A module with open sizes has to be right for more than one choice of them."""
    is_open = any(one.name not in given and None in (one.shape or ()) for one in source.program.inputs)
    obstacles = []
    for row in SIZE_CHOICES if is_open else SIZE_CHOICES[:1]:
        trials: list[_Trial] = []
        for sizes in row if is_open and not given else row[:1]:
            if len(trials) == 2:
                break
            try:
                trials.append(
                    _reference(source, text, sample_inputs(source.program, seed, sizes), given, seed, folder)
                )
            except NotRun as obstacle:
                obstacles.append(obstacle)
        if trials:
            return trials
    raise obstacles[0]


def _reference(source: Source, text: str, seeded: Feed, given: Feed, seed: int, folder: Path) -> _Trial:
    """On the first of the candidate inputs that gives no NaN, since NaN proves nothing."""
    attempts = []
    for feed, remark in candidates(seeded, given):
        expected = None
        # Op by op, forms run that the CPU has no kernel for, and a failure names its op.
        with suppress(InputError):
            expected = source.reference(feed, folder, seed)
        expected = TENSORFLOW.run(text, list(feed.values()), folder) if expected is None else expected
        attempts.append(_Trial(feed, expected, remark))
        if not _count_nans(expected):
            break
    return min(attempts, key=lambda attempt: _count_nans(attempt.expected))


def _advice(record: Record) -> str:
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
