"""Reads MLIR text into a program. Runs in the worker."""

import re
from dataclasses import replace
from pathlib import Path

from tfviz import files, limits
from tfviz.engine.pass_runner import run_pipeline
from tfviz.errors import InputError, unknown
from tfviz.ir import Module, parse
from tfviz.ir.dialects.stablehlo import is_in, without_location_ranges
from tfviz.ir.editing.isolation import called
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.old_syntax.upgrade import upgrade
from tfviz.sources.inputs import shape_notes
from tfviz.sources.mlir import tosa
from tfviz.sources.mlir.arguments import EntryFunction, bind_arguments, without_references
from tfviz.sources.mlir.constants import Constants
from tfviz.sources.mlir.inference import inferable
from tfviz.sources.mlir.rejections import is_foreign, rejection
from tfviz.sources.mlir.results import add_results
from tfviz.sources.program import Program
from tfviz.sources.request import Choices, Export, Request
from tfviz.sources.stablehlo import reading as stablehlo
from tfviz.wording import some

_DUMP_BANNER = re.compile(r"^\W*IR Dump (After|Before)", re.MULTILINE)
_SECTION_MARK = re.compile(r"^[ \t]*// -----[ \t]*$", re.MULTILINE)
_FUNCTION = re.compile(r"^[ \t]*func\.func[ \t]+(?:\w+[ \t]+)?@([\w$.]+)", re.MULTILINE)
_UNPARSEABLE = "TensorFlow cannot parse this IR's dialects, so none of its own passes can run on it."


def load_program(request: Request, blob_folder: Path | None, seed: int) -> Program:
    text = request.location if request.format == "mlir-text" else files.read_text(request.location)
    return read_program(request.name, text, request.choices, blob_folder, seed, request.export)


def read_program(
    name: str,
    text: str,
    choices: Choices,
    blob_folder: Path | None = None,
    seed: int = 0,
    export: Export | None = None,
) -> Program:
    """Returns `text` as a program, with stand-ins, or with real weights if `blob_folder` is given."""
    # Text copied from a web page is often indented with no-break spaces.
    text, notes = upgrade(text.replace("\N{NO-BREAK SPACE}", " "))
    text, choices = _section(name, text, choices)
    constants = Constants(text, blob_folder, seed)
    text = without_location_ranges(constants.text)
    _require_one_module(name, text)
    if choices.signature is not None:
        text = _with_only(parse(text), choices.signature)
    entry, is_parseable = _entry(name, text, choices, export or Export(), blob_folder)
    return Program(
        name,
        "mlir",
        entry.text,
        entry.inputs,
        entry.outputs,
        weights="missing" if constants.elided else "real" if constants.stand_ins.count else "none",
        weight_bytes=constants.stand_ins.total_bytes,
        stand_ins=tuple(constants.stand_ins.values),
        variable_arguments=entry.variables,
        notes=(*notes, *constants.notes(), *entry.notes),
        parseable=is_parseable,
    )


def _entry(
    name: str, text: str, choices: Choices, export: Export, blob_folder: Path | None
) -> tuple[EntryFunction, bool]:
    """Returns the module with its inputs and outputs, and whether the wheel can parse it."""
    module = parse(text)
    dialects = module.dialect_counts().keys()
    entry = None
    if "tosa" in dialects and "tf" not in dialects:
        entry = tosa.read_entry(name, text, choices.inputs)
    elif is_in(module) and "tf" not in dialects:
        entry = stablehlo.read_entry(name, text, choices, export)
    if entry is None:
        return _tensorflow_entry(name, text, choices, blob_folder)
    if choices.outputs:
        raise unknown("output", choices.outputs[0], [tensor.name for tensor in entry.outputs])
    return entry, "tosa" not in dialects


def _tensorflow_entry(
    name: str, text: str, choices: Choices, blob_folder: Path | None
) -> tuple[EntryFunction, bool]:
    """Returns the entry function of a `tf` module, or of one whose dialects tfviz does not know."""
    written = parse(without_references(parse(text)))
    printed = _reprinted(name, written.text, blob_folder)
    module = parse(printed or written.text)
    if module.entry is not None and written.entry is not None:
        entry = bind_arguments(
            module.entry, module.entry if written.entry.is_generic else written.entry, choices.inputs
        )
    elif choices.inputs:
        raise InputError(f"{name} has no function, so it has no inputs. Leave them out.")
    else:
        entry = EntryFunction(module.text)
    if printed and entry.text != printed:
        printed = _reprinted(name, entry.text, blob_folder)
    notes = (*entry.notes, *shape_notes(entry.inputs, choices.inputs))
    outputs = entry.outputs
    was_graph_def = "tf.Placeholder" in module.counts()
    if printed and not outputs and (was_graph_def or choices.outputs) and (function := parse(printed).entry):
        completed, outputs = add_results(function, choices.outputs)
        printed = _reprinted(name, completed, blob_folder)
        if outputs and not choices.outputs:
            names = ", ".join(tensor.name for tensor in outputs)
            notes += (f"@{function.symbol} returned nothing, so it now returns what nothing uses: {names}.",)
    elif choices.outputs:
        raise unknown("output", choices.outputs[0], [tensor.name for tensor in outputs])
    if printed is None:
        notes += (_UNPARSEABLE,)
    elif choices.inputs or _needs_shape_inference(parse(printed)):
        printed = _reprinted(name, inferable(printed), blob_folder)
    return replace(entry, text=printed or entry.text, outputs=outputs, notes=notes), printed is not None


def _needs_shape_inference(module: Module) -> bool:
    """Whether a `tf` module has static inputs but unknown sizes, as when no shapes were inferred."""
    entry = module.entry
    is_static = entry is not None and all(x.tensor and x.tensor.is_static for x in entry.arguments)
    return is_static and module.has_unknown_sizes and "tf" in module.dialect_counts()


def _section(name: str, text: str, choices: Choices) -> tuple[str, Choices]:
    """Selects one module of a lit test, by its number or by a function that only it has."""
    sections = _SECTION_MARK.split(text)
    symbols = {str(at): _FUNCTION.findall(section) for at, section in enumerate(sections, 1)}
    if sum(map(bool, symbols.values())) < 2:
        return text, choices
    wanted = (choices.signature or "").removeprefix("@")
    found = [at for at, own in symbols.items() if own and wanted in (at, *own)]
    if len(found) != 1:
        first = next(at for at in symbols if symbols[at])
        listing = some([f"{at} (@{own[0]})" for at, own in symbols.items() if own])
        raise InputError(
            f"{name} is a test file whose sections are separate modules: {listing}. "
            f'Choose one by its number: `signature="{first}"` (`--signature {first}`).'
        )
    # Blank lines stand for the sections before, so that line numbers are those of the file.
    skipped = "\n" * sum(section.count("\n") for section in sections[: int(found[0]) - 1])
    return skipped + sections[int(found[0]) - 1], replace(
        choices, signature=None if wanted in symbols else wanted
    )


def _with_only(module: Module, symbol: str) -> str:
    """Returns the module with only the function `symbol` and those that it calls."""
    public = {
        name: function
        for name, function in module.functions.items()
        if function.regions and not function.is_private
    }
    if (chosen := public.pop(symbol.removeprefix("@"), None)) is None:
        raise unknown("signature", symbol, public)
    rewriter, needed = Rewriter(module), called(module, chosen.walk())
    for function in module.functions.values():
        if function is not chosen and function not in needed:
            rewriter.erase(function)
    return rewriter.text()


def _require_one_module(name: str, text: str) -> None:
    if len(text) > limits.WEIGHTLESS_IR_BYTES:
        raise InputError(
            f"{name} is {len(text) / limits.MB:,.0f} MB without its weights, and the limit is "
            f"{limits.WEIGHTLESS_IR_BYTES / limits.MB:,.0f} MB. Lower a part of it."
        )
    if len(_DUMP_BANNER.findall(text)) > 1:
        raise InputError(f"{name} is a log of IR dumps. Open it with `tfviz show` or tfviz.load.")
    if not parse(text).ops:
        raise InputError(f"{name} holds no MLIR, only blank lines or comments. Give a module or a function.")


def _reprinted(name: str, text: str, blob_folder: Path | None) -> str | None:
    """Returns `text` as TensorFlow prints it, with locations, or None if it cannot parse the dialects."""
    succeeded, result = run_pipeline(text, "", blob_folder)
    if succeeded:
        return result
    if is_foreign(result):
        return None
    raise rejection(name, result)
