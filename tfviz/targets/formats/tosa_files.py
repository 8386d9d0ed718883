"""TOSA's flatbuffer and bytecode. Arm's tools write each without the weights, which are then put in."""

import mmap
import os
import re
import struct
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import flatbuffers
import numpy as np
from flatbuffers.number_types import Int32Flags
from flatbuffers.table import Table

from tfviz import limits
from tfviz.engine import tools
from tfviz.errors import InputError
from tfviz.ir import parse
from tfviz.ir.constants import blobs, bytecode
from tfviz.ir.constants.placement import require_placed
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.editing.signatures import named, names_under
from tfviz.targets.formats import tosa_tools
from tfviz.targets.formats.tosa_splats import with_small_splats

NAME_KEY = "tosa.tensor_name"
IDENTIFIER = b"TOSA"

# The places of fields in the tables of TOSA's schema.
_VERSION, _REGIONS, _BLOCKS, _TENSORS = 0, 1, 1, 2
_NAME, _SHAPE, _TYPE, _DATA, _OFFSET, _SIZE = 0, 1, 2, 3, 7, 8
_ALIGNMENT = 16
# The serializer names its own tensors so, whatever names are taken.
_GENERATED_NAME = re.compile(r"(layer|TosaInput|TosaOutput|TosaShape)_[0-9]+")


def write_bytecode(text: str, folder: Path | None) -> Iterator[bytes]:
    return bytecode.with_weights(text, folder, lambda module: tosa_tools.opt(module, "--emit-bytecode"))


def write_flatbuffer(text: str, folder: Path | None) -> Iterator[bytes]:
    module = parse(text)
    if len(module.functions) > 1:
        raise InputError(
            f"A TOSA flatbuffer holds one function, and this module has {len(module.functions)}. "
            "Write `.mlir` or `.mlirbc`, or lower a module with one function."
        )
    skeleton, digests = _serialized(_with_own_outputs(with_small_splats(text)), *tensor_names(text))
    tensors = [(place, tensor) for place, tensor in _tensors(skeleton) if _data(tensor) in digests]
    files = [Path(folder or "", digests[_data(tensor)]) for _, tensor in tensors]
    places = {(file, _shape(tensor)) for file, (_, tensor) in zip(files, tensors, strict=True)}
    weights = blobs.listed(text).items()
    require_placed(
        text,
        [
            literal
            for literal, type in weights
            if (blobs.file_of(literal, folder or Path()), type.sizes) in places
        ],
    )
    sizes = {file: file.stat().st_size for file in files}
    is_inside = (
        len(skeleton) + sum(size + 2 * _ALIGNMENT for size in sizes.values()) < limits.FLATBUFFER_BYTES
    )
    # Past its limit a flatbuffer cannot point at data. The schema then has an offset from the file's start.
    tables = [] if is_inside else [_pointing_outside(tensor, 2, 2) for _, tensor in tensors]
    head = bytearray(_padded(skeleton))
    lengths = (_ALIGNMENT + size + -size % _ALIGNMENT for size in sizes.values())
    starts = dict(
        zip(sizes, accumulate(lengths, initial=len(head) + sum(map(len, tables)) + _ALIGNMENT), strict=False)
    )
    for (place, tensor), file in zip(tensors, files, strict=True):
        if is_inside:
            field = _field(tensor, _DATA)
            struct.pack_into("<I", head, field, starts[file] - 4 - field)
        else:
            table = _pointing_outside(tensor, starts[file], sizes[file])
            struct.pack_into("<I", head, place, len(head) + struct.unpack_from("<I", table)[0] - place)
            head += table
    yield bytes(head)
    for file, size in sizes.items():
        # A vector's length stands just before its elements.
        yield struct.pack("<I", size if is_inside else 0).rjust(_ALIGNMENT, b"\0")
        yield file.read_bytes()
        yield bytes(-size % _ALIGNMENT)


def version_of(path: Path) -> tuple[int, int] | None:
    """Returns the major and the minor version that a flatbuffer states, or None if it is damaged."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            graph = Table(data, struct.unpack_from("<I", data)[0])
            version = Table(data, graph.Indirect(_field(graph, _VERSION)))
            major, minor = (version.GetSlot(4 + 2 * at, 0, Int32Flags) for at in (0, 1))
        except (struct.error, TypeError):
            return None
    return major, minor


def tensor_names(text: str) -> tuple[list[str], list[str]]:
    """Returns the names of the inputs and outputs. A repeated name is numbered, as names link the ops."""
    inputs, outputs = names_under(text, NAME_KEY)
    names: list[str] = []
    for wanted in (*inputs, *outputs):
        numbered = (f"{wanted}_{number}" for number in range(1, len(inputs) + len(outputs) + 1))
        unused = (name for name in numbered if name not in (*names, *inputs, *outputs))
        names.append(next(unused) if wanted in names else wanted)
    return names[: len(inputs)], names[len(inputs) :]


def _with_own_outputs(text: str) -> str:
    """Returns `text` with a copy of each result that is an input or a repeat, as a tensor has one name."""
    entry = parse(text).entry
    assert entry is not None
    rewriter, end = Rewriter(entry.module), entry.terminator
    point = rewriter.before(end)
    copies = [
        point.add("tosa.identity", [x], [x.type])[0] if x.producer is None or x in end.operands[:at] else x
        for at, x in enumerate(end.operands)
    ]
    rewriter.modify(end, operands=copies)
    return rewriter.text()


def _serialized(text: str, inputs: list[str], outputs: list[str]) -> tuple[bytes, dict[bytes, str]]:
    """Returns the flatbuffer with a marker for each weight's data, and the file of each marker."""
    # A name that the serializer might use itself goes in under another of its length, and the two then swap.
    aliases = {name: f"~{name[1:]}" for name in (*inputs, *outputs) if _GENERATED_NAME.fullmatch(name)}
    text = named(text, NAME_KEY, *([aliases.get(name, name) for name in each] for each in (inputs, outputs)))
    text, digests = blobs.with_markers(text)
    data = tosa_tools.opt(
        text,
        tosa_tools.attached_target(),
        f"--tosa-serialize=retain-graph-input-output-names tosa-flatbuffer-filename={tools.WRITTEN}",
        output=os.devnull,
    )
    pairs = [(_string(name), _string(alias)) for name, alias in aliases.items()]
    swaps = dict([*pairs, *((alias, name) for name, alias in pairs)])
    if swaps:
        data = re.sub(b"|".join(map(re.escape, swaps)), lambda found: swaps[found[0]], data)
    return data, digests


def _string(text: str) -> bytes:
    return struct.pack("<I", len(text)) + text.encode() + b"\0"


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % _ALIGNMENT)


def _field(table: Table, field: int) -> int:
    """Returns the offset of `field` in the file, or 0 if `table` leaves it out."""
    offset = table.Offset(4 + 2 * field)
    return offset and table.Pos + offset


def _children(table: Table, field: int) -> Iterator[tuple[int, Table]]:
    """Yields each table of a vector, with the place that points at it."""
    offset = table.Offset(4 + 2 * field)
    for place in range(table.VectorLen(offset)) if offset else ():
        pointer = table.Vector(offset) + 4 * place
        yield pointer, Table(table.Bytes, table.Indirect(pointer))


def _tensors(data: bytes) -> Iterator[tuple[int, Table]]:
    for _, region in _children(Table(data, struct.unpack_from("<I", data)[0]), _REGIONS):
        for _, block in _children(region, _BLOCKS):
            yield from _children(block, _TENSORS)


def _data(tensor: Table) -> bytes:
    return tensor.String(place) if (place := _field(tensor, _DATA)) else b""


def _shape(tensor: Table) -> tuple[int, ...]:
    offset = tensor.Offset(4 + 2 * _SHAPE)
    return tuple(tensor.GetVectorAsNumpy(Int32Flags, offset).tolist()) if offset else ()


def _pointing_outside(tensor: Table, offset: int, size: int) -> bytes:
    """Returns a flatbuffer whose root is `tensor` again, with its data elsewhere in the file."""
    builder = flatbuffers.Builder()
    name = builder.CreateString(tensor.String(_field(tensor, _NAME)))
    shape = builder.CreateNumpyVector(np.array(_shape(tensor), np.int32))
    builder.StartObject(_SIZE + 1)
    builder.PrependUint64Slot(_OFFSET, offset, 0)
    builder.PrependUint64Slot(_SIZE, size, 0)
    builder.PrependUOffsetTRelativeSlot(_NAME, name, 0)
    builder.PrependUOffsetTRelativeSlot(_SHAPE, shape, 0)
    builder.PrependUint32Slot(_TYPE, struct.unpack_from("<I", tensor.Bytes, _field(tensor, _TYPE))[0], 0)
    builder.Finish(builder.EndObject())
    return _padded(bytes(builder.Output()))
