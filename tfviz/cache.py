"""The cache of imported models and survey results. It is private to the user, and limited in size."""

import gzip
import hashlib
import os
import re
import secrets
import stat
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from tfviz import files, limits
from tfviz.errors import InputError

FOLDER_SETTING = "TFVIZ_CACHE"

_PACKAGE = Path(__file__).parent
_ONLY_SHOWING = ("api", "cli", "views")
_KEY = re.compile("[0-9a-f]{64}")
# Larger files are known by their size and times, as reading them would take longer than lowering them.
_MOST_BYTES_HASHED = 16 * limits.MB
# Some file systems count time in steps as long as this, so a second change within one would not show.
_TIME_STEP_SECONDS = 2


class Cache:
    """Values by key. When they outgrow the limit, those that were used longest ago are removed."""

    def __init__(self, folder: files.PathLike | None = None) -> None:
        """Opens the cache in `folder`, else in `TFVIZ_CACHE`, else in the user's cache folder."""
        self._most_bytes = limits.cache_bytes()
        self.folder = Path(folder or usual_folder()).expanduser().absolute() / f"user-{os.getuid()}"
        if self._most_bytes:
            try:
                self._make_private()
            except OSError as error:
                raise InputError(
                    f"Cannot keep results in {self.folder}: {error.strerror}. "
                    "Choose another cache folder, or turn the cache off."
                ) from None

    def read(self, key: str, type: Any) -> Any:
        """Returns the value of `key` as a `type`, or None if there is none or it is damaged."""
        if not self._most_bytes:
            return None
        try:
            stored_key, content = msgspec.msgpack.decode(gzip.decompress((self.folder / key).read_bytes()))
            os.utime(self.folder / key)
            return msgspec.msgpack.decode(content, type=type) if stored_key == key else None
        except (OSError, EOFError, zlib.error, msgspec.DecodeError, TypeError, ValueError):
            return None

    def write(self, key: str, value: object) -> None:
        content = gzip.compress(msgspec.msgpack.encode([key, msgspec.msgpack.encode(value)]), compresslevel=1)
        if len(content) <= self._most_bytes:
            self._make_room(self._most_bytes - len(content))
            files.write_bytes(self.folder / key, content)

    def _make_private(self) -> None:
        self.folder.mkdir(mode=stat.S_IRWXU, parents=True, exist_ok=True)
        # Another user could read the models in such a folder, or put a false entry there.
        if self.folder.lstat().st_uid != os.getuid() or self.folder.stat().st_uid != os.getuid():
            raise PermissionError(0, "It belongs to another user")
        if stat.S_IMODE(self.folder.stat().st_mode) != stat.S_IRWXU:
            self.folder.chmod(stat.S_IRWXU)
        if not os.access(self.folder, os.W_OK):
            raise PermissionError(0, "Permission denied")

    def _make_room(self, most_bytes: int) -> None:
        entries = []
        for file in self.folder.glob("*"):
            # Another process may be removing entries too.
            with suppress(OSError):
                if _KEY.fullmatch(file.name):
                    entries.append((file, file.stat()))
        total = 0
        for file, status in sorted(entries, key=lambda entry: -entry[1].st_mtime_ns):
            if (total := total + status.st_size) > most_bytes:
                with suppress(OSError):
                    file.unlink()


def usual_folder() -> str:
    import platformdirs

    return os.environ.get(FOLDER_SETTING) or platformdirs.user_cache_dir("tfviz")


def key_of(*parts: Any) -> str:
    """Returns the key for a value that follows from `parts` and from tfviz's code."""
    return hashlib.sha256(msgspec.msgpack.encode([*parts, _own_code()])).hexdigest()


def fingerprint(path: Path) -> Any:
    """Returns a value that changes whenever the content of a file or a folder does."""
    if path.is_dir():
        inside = sorted(file for file in path.rglob("*") if file.is_file())
        return [[str(file.relative_to(path)), fingerprint(file)] for file in inside]
    status = path.stat()
    if status.st_size <= _MOST_BYTES_HASHED and path.is_file():
        return hashlib.sha256(path.read_bytes()).hexdigest()
    if abs(time.time() - status.st_ctime) < _TIME_STEP_SECONDS:
        return secrets.token_hex()
    # A copy can keep the modification time, but nothing can set the time of the last change of status.
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def fingerprints(paths: Iterable[Path]) -> list[Any]:
    return [fingerprint(path) for path in paths]


@cache
def _own_code() -> list[Any]:
    """Returns fingerprints of tfviz's code, since in a checkout it changes while the version does not."""
    modules = sorted(_PACKAGE.rglob("*.py"))
    return fingerprints(file for file in modules if file.relative_to(_PACKAGE).parts[0] not in _ONLY_SHOWING)
