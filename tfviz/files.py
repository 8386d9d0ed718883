"""Reading the user's files within limits, and writing them whole or not at all."""

import gzip
import os
import secrets
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from tfviz import limits
from tfviz.errors import InputError

PathLike = str | os.PathLike[str]


GZIP_START = b"\x1f\x8b"
# In order of preference: the library's own ranking takes a short `3×5` for cp1252. The last fits every file.
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


@contextmanager
def reading(path: PathLike, limit: int = limits.SOURCE_FILE_BYTES) -> Iterator[BinaryIO]:
    file = Path(path).expanduser()
    try:
        _require_size(path, file.stat().st_size, limit)
        with file.open("rb") as stream:
            yield stream
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _require_size(path: PathLike, size: int, limit: int) -> None:
    if size > limit:
        raise InputError(
            f"{path} has {size / limits.MB:,.0f} MB or more, and the limit is {limit / limits.MB:,.0f} MB. "
            "Split it, or elide its large constants."
        )


def read_bytes(path: PathLike, limit: int = limits.SOURCE_FILE_BYTES) -> bytes:
    with reading(path, limit) as stream:
        content = stream.read()
    if not content:
        raise InputError(f"{path} is empty. Write or download it again.")
    return content


def read_start(path: PathLike, count: int) -> bytes:
    """The first bytes of a file, which tell its format. Empty for what is not a readable file."""
    try:
        # Reading from a pipe would take the bytes out of it.
        if not (file := Path(path).expanduser()).is_file():
            return b""
        with file.open("rb") as stream:
            return stream.read(count)
    except (OSError, ValueError):
        return b""


def read_text(path: PathLike, limit: int = limits.SOURCE_FILE_BYTES) -> str:
    return decoded(read_bytes(path, limit))


def decoded(content: bytes) -> str:
    """Without a byte-order mark, and with Unix line ends."""
    import charset_normalizer

    fitting = charset_normalizer.from_bytes(
        content, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    text = str(min(fitting, key=lambda one: _ENCODINGS.index(one.encoding)))
    return text.replace("\r\n", "\n").replace("\r", "\n")


@contextmanager
def as_plain_file(path: PathLike, keeps_packed: bool = False) -> Iterator[PathLike]:
    """`path`, or for `-`, a pipe or a gzipped file, a temporary file of its content."""
    file, is_input = Path(path).expanduser(), os.fspath(path) == "-"
    is_stream = is_input or (os.path.exists(file) and not (file.is_file() or file.is_dir()))  # noqa: PTH110
    if not is_stream and (keeps_packed or read_start(path, 2) != GZIP_START):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="tfviz-") as folder:
        copy = Path(folder, "standard input" if is_input else file.name.removesuffix(".gz") or "log")
        opened = (sys.stdin.buffer if is_input else file.open("rb")) if is_stream else gzip.open(file)  # noqa: SIM115
        try:
            with opened, copy.open("wb") as stream:
                while piece := opened.read(shutil.COPY_BUFSIZE):  # type: ignore[attr-defined]
                    stream.write(piece)
                    _require_size(path, stream.tell(), limits.SOURCE_FILE_BYTES)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{path} is gzipped, and cut short or damaged. Copy it again.") from None
        yield copy


def require_writable(path: PathLike) -> None:
    """Refuse a destination before the long work that would fill it."""
    file = Path(path).expanduser()
    try:
        is_folder = file.is_dir()
    except OSError as error:
        raise InputError(f"Cannot write {str(path)[:200]}: {error.strerror}. Choose another name.") from None
    if is_folder:
        raise InputError(f"Cannot write {path}: it is a folder. Give a file name.")
    if not file.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {file.parent} does not exist. Create it first.")


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only once the block ends without an error."""
    require_writable(path)
    file = Path(path).expanduser()
    draft = file.resolve().with_name(f".tfviz-{secrets.token_hex(6)}.tmp")
    try:
        if file.exists() and not file.is_file():
            # A device or a pipe, such as /dev/stdout, must be written to and never replaced.
            with file.open("wb") as stream:
                yield stream
            return
        with draft.open("wb") as stream:
            yield stream
        draft.replace(file.resolve())
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None
    finally:
        if draft.exists():
            draft.unlink()


def write_bytes(path: PathLike, content: bytes) -> None:
    with replacing(path) as stream:
        stream.write(content)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode())
