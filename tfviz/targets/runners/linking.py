"""Joins lowered modules into one, since most of a small compilation's time is its start."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tfviz.ir import Value, blobs, parse
from tfviz.ir.rewriter import Rewriter
from tfviz.ir.syntax import without_locations
from tfviz.ir.types import TensorType
from tfviz.targets.runners.model import NotRun, entry_of


@dataclass(frozen=True)
class Unit:
    """The functions of one module, under names that no other unit has."""

    entry: str
    functions: str
    argument_types: tuple[TensorType, ...]
    weights: list[np.ndarray]
    """The entry takes them as its last arguments."""
    result_types: tuple[TensorType, ...]


def unit(text: str, number: int, blob_folder: Path | None) -> Unit:
    """Large weights become arguments, which spares the compiler gigabytes of hexadecimal."""
    module = parse(text)
    entry = entry_of(module)
    if entry.terminator.name != "func.return":
        raise NotRun(f"The entry function ends in {entry.terminator.name}, which is not an op of the target.")
    rewriter = Rewriter(module)
    # Integers may be shapes or indices that have to stay constant.
    weights = [op for op in entry.regions[0].blocks[0].ops if blobs.is_blob(op) and op.results[0].is_float]
    for op in weights:
        rewriter.replace(op, [rewriter.add_argument(entry, op.results[0].type)])
    # IREE's runtime crashes on an argument that nothing uses, so each is handed back after the results.
    rewriter.add_results(entry, entry.arguments)
    rewriter = Rewriter(parse(rewriter.text()))
    names = {symbol: f"unit{number}_{index}" for index, symbol in enumerate(module.functions)}
    rewriter.rename_symbols(names)
    functions = without_locations("\n".join(op.source for op in parse(rewriter.text()).functions.values()))
    return Unit(
        names[entry.symbol],
        "".join(blobs.expand(functions, blob_folder)) if blob_folder else functions,
        _tensor_types([*entry.arguments, *(op.results[0] for op in weights)]),
        [np.asarray(blobs.load(op, blob_folder)) for op in weights],
        _tensor_types(entry.terminator.operands),
    )


def _tensor_types(values: Sequence[Value]) -> tuple[TensorType, ...]:
    types = []
    for value in values:
        if value.tensor is None or value.tensor.dtype in (None, "string"):
            raise NotRun(f"IREE cannot pass a value of type {value.type} to or from the module.")
        types.append(value.tensor)
    return tuple(types)
