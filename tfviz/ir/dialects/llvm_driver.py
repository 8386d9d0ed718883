"""Generates an `llvm` function that calls the entry on given inputs and writes its results to stdout."""

import math
from collections.abc import Sequence
from importlib import resources

import numpy as np

from tfviz.ir.model import Op
from tfviz.ir.parsing.syntax import quote, spliced

DRIVER = "tfviz_driver"
_POINTER = "!llvm.ptr"


def with_driver(entry: Op, inputs: Sequence[np.ndarray], like: Sequence[np.ndarray]) -> str:
    """Returns the module of `entry` with the driver added. `like` gives the results' ranks and dtypes."""
    splices = [(entry.end, entry.end, f"\n{_Driver(entry.symbol, inputs, like).text}")]
    if declared := entry.module.functions.get("memrefCopy"):
        copying = resources.files(__package__).joinpath("memref_copy.mlir").read_text()
        splices.append((declared.start, declared.end, copying))
    return spliced(entry.module.text, splices)


def _descriptor(rank: int) -> str:
    return f"struct<(ptr, ptr, i64{f', array<{rank} x i64>' * 2 if rank else ''})>"


class _Driver:
    def __init__(self, entry: str, inputs: Sequence[np.ndarray], like: Sequence[np.ndarray]) -> None:
        self._lines: list[str] = []
        self._globals = [f"llvm.func @write(i32, {_POINTER}, i64) -> i64"]
        arguments = [argument for array in inputs for argument in self._arguments(array)]
        descriptors = [_descriptor(array.ndim) for array in like]
        returned = (
            f"!llvm.{descriptors[0]}" if len(like) == 1 else f"!llvm.struct<({', '.join(descriptors)})>"
        )
        names, types = (", ".join(argument[part] for argument in arguments) for part in (0, 1))
        results = self._add(f"llvm.call @{quote(entry)}({names}) : ({types}) -> {returned}")
        for index, array in enumerate(like):
            member = f"{index}, " if len(like) > 1 else ""
            self._write_result(f"llvm.extractvalue {results}[{member}{{}}] : {returned}", array)
        self.text = "\n".join([*self._globals, f"llvm.func @{DRIVER}() {{", *self._lines, "llvm.return", "}"])

    def _add(self, operation: str) -> str:
        name = f"%{len(self._lines)}"
        self._lines.append(f"{name} = {operation}")
        return name

    def _number(self, value: int, type: str = "i64") -> str:
        return self._add(f"llvm.mlir.constant({value} : {type}) : {type}")

    def _arguments(self, array: np.ndarray) -> list[tuple[str, str]]:
        """Returns the arguments that pass `array` as a memref: two pointers, an offset, sizes and strides."""
        name, data = f"@tfviz_input{len(self._globals)}", array.tobytes() + b"\0"
        escaped = "\\" + data.hex("\\")
        self._globals.append(f'llvm.mlir.global internal {name}("{escaped}") {{alignment = 64 : i64}}')
        address = self._add(f"llvm.mlir.addressof {name} : {_POINTER}")
        strides = [math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim)]
        return [(address, _POINTER)] * 2 + [
            (self._number(number), "i64") for number in (0, *array.shape, *strides)
        ]

    def _write_result(self, field: str, like: np.ndarray) -> None:
        """Emits code that writes a result's sizes and then its data.

        `field` is an `llvm.extractvalue` on the result's descriptor, with `{}` for the position.
        """
        length = self._number(like.itemsize)
        word = self._add(f"llvm.alloca {self._number(1)} x i64 : (i64) -> {_POINTER}")
        for axis in range(like.ndim):
            size = self._add(field.format(f"3, {axis}"))
            self._lines.append(f"llvm.store {size}, {word} : i64, {_POINTER}")
            self._write(word, self._number(8))
            length = self._add(f"llvm.mul {length}, {size} : i64")
        self._write(self._add(field.format(1)), length)

    def _write(self, address: str, length: str) -> None:
        self._add(
            f"llvm.call @write({self._number(1, 'i32')}, {address}, {length}) : (i32, {_POINTER}, i64) -> i64"
        )
