"""Puts the ops of each `tf.XlaCallModule` in its place. Runs in the worker."""

from dataclasses import replace
from pathlib import Path

from tfviz import files
from tfviz.errors import InputError
from tfviz.ir import Op, parse
from tfviz.ir.dialects.stablehlo import WRAPPER, without_location_ranges
from tfviz.ir.editing.holding import hold, release
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.sources.mlir.arguments import as_tensor
from tfviz.sources.mlir.constants import Constants
from tfviz.sources.mlir.inference import inferable
from tfviz.sources.preparing.standins import StandIns
from tfviz.sources.program import Program
from tfviz.sources.stablehlo import preparing
from tfviz.sources.stablehlo.annotations import plain
from tfviz.sources.stablehlo.sizing import sized
from tfviz.wording import counted

_OUT_OF_ISLANDS = (
    "func.func(tf-executor-graph-pruning,tf-executor-to-functional-conversion),inline,symbol-dce"
)


def open_wrappers(program: Program, texts: dict[str, Path], blob_folder: Path | None) -> Program:
    """Returns `program` with its wrappers opened. The `module` of each is its key in `texts`."""
    name, stand_ins = program.name, StandIns(len(program.stand_ins))
    # A hidden wrapper is not asked for its shapes, which the wheel could not tell without its program.
    text = preparing.required(name, inferable(_held(program.ir)), f"tf-shape-inference,{_OUT_OF_ISLANDS}")
    notes: list[str] = []
    count = 0
    while wrapper := next((op for op in parse(text).ops if op.name.startswith(WRAPPER)), None):
        inner = Constants(files.read_text(texts[wrapper.attribute("module")]), blob_folder, 0, stand_ins).text
        entry, said = _inner_entry(name, wrapper, without_location_ranges(inner))
        text = preparing.required(name, _replaced(wrapper, entry), "tf-shape-inference")
        notes, count = [*notes, *said], count + 1
    text = preparing.named(name, release(text))
    main = parse(text).entry
    assert main is not None
    inferred = map(as_tensor, (x.name for x in program.outputs), (x.type for x in main.terminator.operands))
    opened = f"{counted(count, f'`{WRAPPER}` op')} held StableHLO, whose ops are shown in its place."
    return replace(
        program,
        ir=text,
        outputs=tuple(inferred),
        weights="real" if stand_ins.count and program.weights == "none" else program.weights,
        weight_bytes=program.weight_bytes + stand_ins.total_bytes,
        stand_ins=(*program.stand_ins, *stand_ins.values),
        notes=(*program.notes, opened, *dict.fromkeys(notes)),
    )


def _held(text: str) -> str:
    module = parse(text)
    return hold(module, [op for op in module.ops if op.name == WRAPPER])


def _inner_entry(name: str, wrapper: Op, text: str) -> tuple[Op, tuple[str, ...]]:
    """Returns the entry function of a wrapper's program, inlined and sized for its operands, and notes."""
    platforms = [platform.upper() for platform in wrapper.attribute("platforms", [])]
    text, notes = plain(text, platforms.index("CPU") if "CPU" in platforms else 0)
    result = preparing.printed(name, text)
    entry = result and parse(preparing.inlined(name, result[0])).entry
    if any(op.name.startswith(WRAPPER) for op in parse(text).ops):
        raise InputError(f"{name} has a `{WRAPPER}` inside another. Export the inner model by itself.")
    if not result or not entry or len(entry.arguments) != len(wrapper.operands):
        raise InputError(
            f"The `{WRAPPER}` at {wrapper.origin} of {name} has side effects, or sharding by hand. "
            "Export the model for one device, without prints or callbacks."
        )
    types = [x.tensor for x in wrapper.operands if x.tensor and x.tensor.is_static]
    if len(types) == len(wrapper.operands) and not all(
        x.tensor and x.tensor.is_static for x in entry.arguments
    ):
        entry = parse(sized(name, entry.module.text, types)).entry
    entry = parse(preparing.named(name, entry.module.text)).entry if entry else None
    assert entry is not None
    return entry, (*notes, *result[1])


def _replaced(wrapper: Op, entry: Op) -> str:
    """Returns the module of `wrapper` with the ops of `entry` in its place."""
    inner = parse(entry.module.aliases.expand(entry.module.text[entry.start : entry.end])).ops[0]
    rewriter = Rewriter(wrapper.module)
    point = rewriter.before(wrapper)
    arguments = [point.cast(x, own.type) for x, own in zip(wrapper.operands, inner.arguments, strict=True)]
    results = point.inline(inner.regions[0].blocks[0], arguments)
    rewriter.replace(
        wrapper, [point.cast(x, old.type) for x, old in zip(results, wrapper.results, strict=True)]
    )
    return rewriter.text()
