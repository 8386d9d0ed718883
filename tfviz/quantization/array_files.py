"""Reads the arrays of a `.npz` or `.npy` file in blocks, and without pickle."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from tfviz import files, limits
from tfviz.errors import InputError

_NPY_START, _ZIP_START = b"\x93NUMPY", b"PK"


class StoredArray:
    """An array in a `.npy` stream, which is read from its start to its end in blocks of rows."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        is_first_version = np.lib.format.read_magic(stream) == (1, 0)
        read = (
            np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        )
        self.shape, is_by_column, self._dtype = read(stream)
        if self._dtype.hasobject:
            raise InputError(
                f"{name} holds Python objects, which only pickle could read. Save one array of numbers."
            )
        self._stream = stream
        # The rows of such an array are scattered over the file.
        self._whole = self._read(self.shape[::-1]).T if is_by_column else None

    def __getitem__(self, rows: slice) -> np.ndarray:
        if self._whole is not None:
            return self._whole[rows]
        return self._read((len(range(self.shape[0])[rows]), *self.shape[1:]))

    def _read(self, shape: tuple[int, ...]) -> np.ndarray:
        size = math.prod(shape) * self._dtype.itemsize
        return np.frombuffer(self._stream.read(size), self._dtype).reshape(shape)


@contextmanager
def arrays_in(path: files.PathLike) -> Iterator[dict[str, StoredArray]]:
    """Yields the arrays of a `.npz` or `.npy` file by name. `numpy.load` would read each whole."""
    advice = "Write it with `numpy.savez(path, INPUT_NAME=samples)`."
    with files.reading(path, limits.CALIBRATION_BYTES) as stream:
        start = files.read_start(path, len(_NPY_START))
        if not start.startswith((_NPY_START, _ZIP_START)):
            raise InputError(f"{path} is not a .npz or a .npy file. {advice}")
        try:
            if start == _NPY_START:
                yield {"arr_0": StoredArray(stream, str(path))}
                return
            with zipfile.ZipFile(stream) as archive:
                members = archive.namelist()
                yield {
                    name.removesuffix(".npy"): StoredArray(archive.open(name), str(path)) for name in members
                }
        except InputError:
            raise
        except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
            raise InputError(f"{path} is damaged, cut short or holds no arrays. {advice}") from None
