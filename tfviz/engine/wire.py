"""What crosses the process boundary: plain records as MessagePack, with NumPy arrays as raw bytes."""

import struct
from pathlib import Path
from socket import MSG_WAITALL, socket
from typing import Any, Literal

import msgspec

from tfviz.engine.libraries import Libraries

_LENGTH = struct.Struct("!Q")


class Load(msgspec.Struct, tag=True):
    """Tells the supervisor to import libraries. It has no reply."""

    libraries: Libraries


class Start(msgspec.Struct, tag=True):
    """Asks the supervisor for a worker. The worker's connection and log follow, and the reply is its pid."""

    libraries: Libraries


class End(msgspec.Struct, tag=True):
    """Tells the supervisor to end a worker. The reply is its exit code."""

    pid: int


class Call(msgspec.Struct):
    function: str
    arguments: list[msgspec.Raw]
    working_folder: str


class Reply(msgspec.Struct):
    outcome: Literal["returned", "bad input", "unknown name", "raised"]
    value: msgspec.Raw


def encode(value: Any) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_to_plain)


def decode(data: Any, expected: Any) -> Any:
    return msgspec.msgpack.decode(data, type=expected, dec_hook=_from_plain)


def send(connection: socket, value: Any) -> None:
    data = encode(value)
    connection.sendall(_LENGTH.pack(len(data)))
    connection.sendall(data)


def receive(connection: socket, expected: Any) -> Any:
    (length,) = _LENGTH.unpack(_read(connection, _LENGTH.size))
    return decode(_read(connection, length), expected)


def _read(connection: socket, length: int) -> bytearray:
    data = bytearray(length)
    unfilled = memoryview(data)
    while unfilled:
        received = connection.recv_into(unfilled, 0, MSG_WAITALL)
        if not received:
            raise EOFError
        unfilled = unfilled[received:]
    return data


def _to_plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    import numpy as np

    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return [value.dtype.name, value.shape, value.tobytes()]
    raise TypeError(f"{type(value).__name__} cannot be sent to or from the worker")


def _from_plain(expected: Any, value: Any) -> Any:
    if expected is Path:
        return Path(value)
    import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
    import numpy as np

    dtype, shape, data = value
    return np.frombuffer(data, dtype).reshape(shape).copy()
