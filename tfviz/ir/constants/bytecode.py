"""Puts weights into MLIR bytecode that was written without them, so that they never pass through text.

The layout is that of https://mlir.llvm.org/docs/BytecodeFormat/.
"""

import io
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import numpy as np

from tfviz.ir.attributes import filled
from tfviz.ir.constants import blobs
from tfviz.ir.constants.placement import require_placed
from tfviz.ir.parsing.parser import parse
from tfviz.ir.types import TensorType

_MAGIC_BYTES = 4
_ENTRIES, _ENTRY_SIZES = 2, 3
_IS_ALIGNED = 0x80


def with_weights(text: str, folder: Path | None, emit: Callable[[str], bytes]) -> Iterator[bytes]:
    """Yields the bytecode of `text` with the weights from `folder`. `emit` converts text to bytecode.

    `emit` is called twice, each time with a different splat in place of each weight. The entries that differ
    between the two results are the weights, and get the real data.
    """
    # A one-byte type has too few values to give each weight its own splat, so those go through text.
    weights = {literal: type for literal, type in blobs.listed(text).items() if _width(type) > 1}
    if folder is None or not weights:
        yield emit("".join(blobs.expand(text, folder)) if folder else text)
        return
    plain = (op.results[0].constant for op in parse(text).ops if op.is_constant and op.results)
    taken = {values.flat[0].tobytes() for values in plain if values is not None and values.size}
    markers = [{literal: _marker(type, taken) for literal, type in weights.items()} for _ in range(2)]
    first, second = (
        _Bytecode(emit("".join(blobs.expand(_marked(text, weights, marker_of), folder))))
        for marker_of in markers
    )
    # An entry ends with the length of its data, and the data.
    endings = {
        literal: [_number(len(marker_of[literal])) + marker_of[literal] for marker_of in markers]
        for literal in weights
    }
    filling: dict[int, tuple[bytes, Path]] = {}
    unplaced = set(weights)
    for at, (entry, other) in enumerate(zip(first.entries, second.entries, strict=True)):
        if entry == other:
            continue
        for literal, (ending, other_ending) in endings.items():
            if entry.endswith(ending) and other.endswith(other_ending):
                file = blobs.file_of(literal, folder)
                filling[at] = entry.removesuffix(ending) + _number(file.stat().st_size), file
                unplaced.discard(literal)
    require_placed(text, blobs.listed(text).keys() - unplaced)
    yield from first.filled(filling)


def _width(type: TensorType) -> int:
    return np.dtype(type.dtype).itemsize if type.dtype else 0


def _marker(type: TensorType, taken: set[bytes]) -> bytes:
    """Returns the bytes of a small number that is not in `taken`, and adds them to it."""
    numbers = (number.to_bytes(_width(type), "little") for number in count(len(taken) + 1))
    taken.add(marker := next(number for number in numbers if number not in taken))
    return marker


def _marked(text: str, weights: dict[str, TensorType], markers: dict[str, bytes]) -> str:
    splats = {
        literal: filled(np.frombuffer(markers[literal], type.dtype)[0], type)
        for literal, type in weights.items()
    }
    return blobs.replaced(text, splats)


class _Bytecode:
    """A bytecode file split into sections, with the section of attributes and types split into entries."""

    def __init__(self, data: bytes) -> None:
        stream = io.BytesIO(data)
        stream.seek(_MAGIC_BYTES)
        _read_number(stream)
        self._header = data[: data.index(0, stream.tell()) + 1]
        stream.seek(len(self._header))
        self._sections: dict[int, bytes] = {}
        while kind := stream.read(1):
            if kind[0] & _IS_ALIGNED:
                raise ValueError("the bytecode has an aligned section, which cannot be moved")
            self._sections[kind[0]] = stream.read(_read_number(stream))
        listing, content = (io.BytesIO(self._sections[kind]) for kind in (_ENTRY_SIZES, _ENTRIES))
        self._numbers = [_read_number(listing), _read_number(listing)]
        self._places: list[int] = []
        self.entries: list[bytes] = []
        while listing.tell() < len(self._sections[_ENTRY_SIZES]):
            # Each group has a dialect, a count of entries, and for each entry `size << 1 | flag`.
            self._numbers += [_read_number(listing), _read_number(listing)]
            for _ in range(self._numbers[-1]):
                self._places.append(len(self._numbers))
                self._numbers.append(_read_number(listing))
                self.entries.append(content.read(self._numbers[-1] >> 1))

    def filled(self, filling: dict[int, tuple[bytes, Path]]) -> Iterator[bytes]:
        """Yields the file in pieces. Each entry in `filling` is replaced by a prefix and a file's bytes."""
        numbers = list(self._numbers)
        for at, (opening, file) in filling.items():
            place = self._places[at]
            numbers[place] = (len(opening) + file.stat().st_size) << 1 | numbers[place] & 1
        yield self._header
        for kind, content in (self._sections | {_ENTRY_SIZES: b"".join(map(_number, numbers))}).items():
            if kind != _ENTRIES:
                yield bytes([kind]) + _number(len(content)) + content
                continue
            yield bytes([kind]) + _number(sum(numbers[place] >> 1 for place in self._places))
            for at, entry in enumerate(self.entries):
                yield from (filling[at][0], filling[at][1].read_bytes()) if at in filling else (entry,)


def _number(value: int) -> bytes:
    """Encodes an MLIR varint: the trailing zero bits of the first byte count the bytes that follow."""
    length = max(-(-value.bit_length() // 7), 1)
    if length > 8:
        return b"\0" + value.to_bytes(8, "little")
    return ((value << 1 | 1) << (length - 1)).to_bytes(length, "little")


def _read_number(stream: io.BytesIO) -> int:
    first = stream.read(1)
    if not first[0]:
        return int.from_bytes(stream.read(8), "little")
    length = (first[0] & -first[0]).bit_length()
    return int.from_bytes(first + stream.read(length - 1), "little") >> length
