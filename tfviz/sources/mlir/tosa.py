"""Imports the entry function of a TOSA module, of whatever age. Runs in the worker."""

from tfviz.errors import InputError, PassFailure
from tfviz.ir import Module, parse
from tfviz.ir.constants import blobs
from tfviz.ir.editing.custom_forms import with_custom_structure
from tfviz.ir.parsing.forms import is_plain
from tfviz.ir.tracking.relocation import position_of, relocated
from tfviz.ir.types import with_storage_types
from tfviz.sources.inputs import InputSpec, refine_all, shape_notes
from tfviz.sources.mlir.arguments import EntryFunction, as_tensor
from tfviz.sources.mlir.names import input_names, output_names
from tfviz.targets.formats import tosa_tools
from tfviz.targets.formats.tosa_spelling import is_outdated
from tfviz.wording import tally

_QUANTIZED = "Quantized types became the integers that they store. TOSA's ops state their own scales."


def read_entry(name: str, text: str, specs: tuple[InputSpec, ...]) -> EntryFunction | None:
    """Returns the module with a location for each op, or None if it has no function."""
    written = parse(text)
    module = parse(_in_readable_form(written))
    if module.entry is None or written.entry is None:
        return None
    origins = {op: op.origin or position_of(op) for op in module.ops if op.pieces and not op.is_structure}
    text = with_custom_structure(relocated(module, {op: [origin] for op, origin in origins.items()}))
    stored = with_storage_types(text)
    entry = parse(stored).entry
    assert entry is not None
    names = input_names(entry, written.entry)
    declared = tuple(map(as_tensor, names, (x.type for x in entry.arguments)))
    if refine_all(declared, specs) != declared:
        raise InputError(f"The inputs of @{entry.symbol} cannot be sized here. Edit their types in the text.")
    outputs = tuple(map(as_tensor, output_names(entry), (x.type for x in entry.terminator.operands)))
    notes = [_QUANTIZED] if stored != text else []
    if outdated := [op.name for op in module.ops if is_outdated(op) and not op.is_constant]:
        notes.append(f"These ops have a syntax from before TOSA 1.0, and are upgraded: {tally(outdated)}.")
    return EntryFunction(stored, declared, outputs, notes=(*notes, *shape_notes(declared, specs)))


def _in_readable_form(module: Module) -> str:
    """Has Arm's program print the module in generic form, if it has custom forms that only that can read."""
    custom = (op for op in module.ops if op.dialect == "tosa" and op.pieces and not op.is_generic)
    if all(op.is_structure or (is_plain(op.body) and not op.regions) for op in custom):
        return module.text
    flags = "--mlir-print-op-generic", "--mlir-print-debuginfo", "--allow-unregistered-dialect"
    try:
        return blobs.from_resources(tosa_tools.opt(blobs.as_resources(module.text), *flags).decode())
    except PassFailure:
        # It may be of an older release. The validator says so if it is not.
        return module.text
