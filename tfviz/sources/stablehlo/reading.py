"""Imports the entry function of a StableHLO module, with the user's sizes. Runs in the worker."""

from tfviz.errors import InputError
from tfviz.ir import Op, parse
from tfviz.ir.types import TensorType
from tfviz.record.tensor import Tensor
from tfviz.sources.inputs import refine_all, shape_notes, with_batch_size
from tfviz.sources.mlir.arguments import EntryFunction, as_tensor
from tfviz.sources.mlir.names import input_names, output_names
from tfviz.sources.request import Choices, Export
from tfviz.sources.stablehlo import preparing
from tfviz.sources.stablehlo.annotations import plain
from tfviz.sources.stablehlo.sizing import sized


def read_entry(name: str, text: str, choices: Choices, export: Export) -> EntryFunction | None:
    """Returns the module as it is explored, or None if it has no function or the wheel lacks its dialects."""
    text, notes = plain(text, export.platform)
    written = parse(text).entry
    if written is None or (result := preparing.printed(name, text)) is None:
        return None
    entry = _entry(result[0])
    names = export.inputs or input_names(entry, written)
    declared = tuple(map(as_tensor, names, (x.type for x in entry.arguments)))
    text, inputs, sizes = _with_sizes(name, preparing.inlined(name, result[0]), declared, choices)
    text = preparing.named(name, text)
    types = (x.type for x in _entry(text).terminator.operands)
    outputs = tuple(map(as_tensor, export.outputs or output_names(entry), types))
    return EntryFunction(text, inputs, outputs, notes=(*notes, *result[1], *(() if export.inputs else sizes)))


def _entry(text: str) -> Op:
    entry = parse(text).entry
    assert entry is not None
    return entry


def _with_sizes(
    name: str, text: str, declared: tuple[Tensor, ...], choices: Choices
) -> tuple[str, tuple[Tensor, ...], tuple[str, ...]]:
    """Returns the module with the sizes that the user chose, its inputs, and notes on those."""
    inputs = refine_all(declared, choices.inputs)
    notes = shape_notes(inputs, choices.inputs)
    if choices.fixes_batch:
        batched, chosen = with_batch_size(declared, choices.inputs)
        if batched != inputs and not _open_inputs(batched):
            try:
                return _fixed(name, text, batched), batched, chosen
            except InputError:
                # The first axis need not be a batch, and its symbol may have a constraint.
                pass
    if inputs == declared:
        return text, inputs, notes
    if still_open := _open_inputs(inputs):
        raise InputError(
            f"The sizes of {name} can only be fixed all at once, and these inputs still have open ones: "
            f"{'; '.join(map(str, still_open))}. Give each of them a whole shape."
        )
    return _fixed(name, text, inputs), inputs, notes


def _open_inputs(inputs: tuple[Tensor, ...]) -> list[Tensor]:
    return [tensor for tensor in inputs if tensor.shape is None or None in tensor.shape]


def _fixed(name: str, text: str, inputs: tuple[Tensor, ...]) -> str:
    entry = _entry(text)
    if sum(not function.is_private for function in entry.module.functions.values()) > 1:
        raise InputError(
            f"{name} has several public functions, and sizes can be fixed for only one. "
            f'Choose it: `signature="{entry.symbol}"` (`--signature {entry.symbol}`).'
        )
    pairs = zip(inputs, entry.arguments, strict=True)
    return sized(name, text, [TensorType(tensor.shape, x.element) for tensor, x in pairs])
