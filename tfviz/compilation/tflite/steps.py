"""Reads the converter's dumps as steps, with locations."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from tfviz import scratch
from tfviz.compilation.tflite import tidying
from tfviz.engine.compiler import Compiler
from tfviz.errors import InputError, PassFailure
from tfviz.ir import Module, parse
from tfviz.ir.editing.holding import release
from tfviz.ir.tracking.identity import Ancestry
from tfviz.ir.tracking.relocation import relocated
from tfviz.pipelines.registry import TFLITE_CONVERTER
from tfviz.record.lineage import mapping_between
from tfviz.record.model import StepRecord
from tfviz.record.quantized import is_recurrent
from tfviz.sources import logs
from tfviz.sources.logs.folders import dump_files
from tfviz.sources.logs.timeline import UNLOGGED
from tfviz.wording import listed

_UNDUMPED = "other passes of the converter"
# While a dump has these, it shows how the module was handed over.
_WRAPPERS = ("tf.MlirPassthroughOp", "tf_executor.graph")


@dataclass(frozen=True)
class Stop:
    """How the converter failed."""

    step: str
    """The name of the pass, or that of the converter if it failed before the first or after the last."""
    failure: PassFailure


def converter_steps(text: str, compiler: Compiler) -> tuple[list[StepRecord], Stop | None]:
    """Runs the converter on the module `text`. Returns a step for each pass that ended, and any failure.

    The last module has exact locations. Those of the modules before it are inferred from the diffs.
    """
    with scratch.folder() as dumps:
        try:
            result = release(compiler.convert(text, Path(dumps)))
        except PassFailure as failure:
            return _steps(Path(dumps), release(text), None), Stop(_last_started(Path(dumps)), failure)
        whole = StepRecord(TFLITE_CONVERTER, "pass", "changed", result, TFLITE_CONVERTER)
        # With the weights, nothing is dumped.
        return _steps(Path(dumps), release(text), result) or [whole], None


def notes_on_file(source: str, converted: str) -> Iterator[str]:
    """Yields what the caller of a converted model must know, beside its inputs and outputs."""
    module = parse(source)
    if others := [
        name
        for name, op in module.functions.items()
        if op is not module.entry and op.regions and not op.is_private
    ]:
        yield f"The file has only the entry function. Lower {listed(others)} with `signature`."
    if any(map(is_recurrent, parse(converted).ops)):
        yield "The written file has two `SUB` ops before each fused LSTM, which clear its state in each call."


def _steps(dumps: Path, entering: str, result: str | None) -> list[StepRecord]:
    passes = list(_tidied(_logged(dumps)))
    last = max((at for at, (_, text) in enumerate(passes) if text), default=-1)
    steps, before = [], entering
    for at, (name, text) in enumerate(passes):
        step = StepRecord(name, "pass", "unchanged", before, TFLITE_CONVERTER)
        if text:
            exact = result if at == last else None
            before, ancestry = _followed(parse(before), exact or text, is_located=bool(exact))
            step = replace(step, outcome="changed", ir=before, ancestry=ancestry)
        steps.append(step)
    if result and last < 0 and steps:
        steps[-1] = replace(steps[-1], ir=result)
    return steps


def _last_started(dumps: Path) -> str:
    with suppress(InputError):
        passes = [file.banner for file in dump_files(dumps)[0] if not file.is_result]
        if passes and passes[-1].is_before:
            return passes[-1].name
    return TFLITE_CONVERTER


def _logged(dumps: Path) -> Sequence[StepRecord]:
    try:
        return [step for step in logs.read(dumps).steps if step.kind == "pass" and step.outcome != "failed"]
    except InputError:
        # The converter stopped before its first pass.
        return []


def _tidied(steps: Sequence[StepRecord]) -> Iterator[tuple[str, str]]:
    """Yields the name of each pass and its module, or "" where it changed nothing."""
    unwrapped = (at for at, step in enumerate(steps) if not any(name in step.ir for name in _WRAPPERS))
    first = next(unwrapped, len(steps))
    own_fills: set[str] | None = None
    for at, step in enumerate(steps):
        if step.name == tidying.UNFOLDING:
            own_fills = tidying.fill_types(steps[at - 1].ir)
        elif at < first or (at > first and step.outcome != "changed"):
            yield _UNDUMPED if step.name == UNLOGGED else step.name, ""
        else:
            text = step.ir if own_fills is None else tidying.refolded(step.ir, own_fills)
            yield _UNDUMPED if step.name == UNLOGGED else step.name, release(tidying.unwrapped(text))


def _followed(before: Module, text: str, is_located: bool) -> tuple[str, Ancestry]:
    """Returns the module `text` with locations, and its ancestry. An op gets the origins of its sources."""
    bare = parse(relocated(parse(text), {}) if is_located else text)
    sources = mapping_between(before, bare).sources
    made_from = [sources.get(op.index, []) for op in bare.ops]
    if not is_located:
        origins = (list(dict.fromkeys(name for old in olds for name in old.origins)) for olds in made_from)
        text = relocated(bare, dict(zip(bare.ops, origins, strict=True)))
    pairs = zip(parse(text).ops, made_from, strict=True)
    return text, {
        op.end_line: tuple(old.end_line for old in olds) for op, olds in pairs if olds and op.pieces
    }
