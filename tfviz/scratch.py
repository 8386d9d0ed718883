"""Manages temporary files. They hold real weights, so they are removed however the process ends.

All of them lie in one private folder. A killed process cannot remove that, so a janitor process waits for it
to end and then removes the folder. If the janitor is killed too, the next tfviz process does so. The janitor
runs this file as a script, so the file imports only the standard library.
"""

import atexit
import fcntl
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = "tfviz-"
_HOST_FILE = "host"
_DRAFT_LINK = "draft"
# Workers notice within this time that their caller has gone, and may write until then.
_LAST_WRITE_SECONDS = 1.0

_roots: dict[str, Path] = {}
"""The private folder inside each temporary directory that this process has used."""
_lock = threading.Lock()


def folder() -> tempfile.TemporaryDirectory[str]:
    """Return a new temporary folder, which is removed at the latest when this process ends."""
    return tempfile.TemporaryDirectory(prefix="", dir=_root(), ignore_cleanup_errors=True)


@contextmanager
def draft(path: Path) -> Iterator[None]:
    """Remove the file or folder at the absolute `path` when the block ends, or the process dies in it."""
    with ExitStack() as cleanup:
        # A full temporary folder must not keep the user from saving a result elsewhere.
        with suppress(OSError):
            Path(cleanup.enter_context(folder()), _DRAFT_LINK).symlink_to(path)
        try:
            yield
        finally:
            _remove_draft(path)


def adopt() -> None:
    """Use `TMPDIR` as it is, in a child process whose parent made that folder and removes it."""
    tempfile.tempdir = os.environ["TMPDIR"]
    _roots[tempfile.tempdir] = Path(tempfile.tempdir)


def _root() -> Path:
    parent = tempfile.gettempdir()
    with _lock:
        if parent not in _roots or not _roots[parent].is_dir():
            _remove_abandoned(Path(parent))
            _roots[parent] = _new_root(parent)
        return _roots[parent]


def _new_root(parent: str) -> Path:
    root, owner = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent)), os.getpid()
    atexit.register(lambda: _remove(root) if os.getpid() == owner else None)
    # Both descriptors stay open for the life of the process. The system closes them when it ends.
    watched, _ = os.pipe()
    subprocess.run(
        [sys.executable, "-I", "-S", __file__, root],
        stdin=watched,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )
    os.close(watched)
    # Some file systems have no locks. There the janitor is the only one who tidies up.
    with suppress(OSError):
        fcntl.flock(os.open(root, os.O_RDONLY), fcntl.LOCK_EX)
        (root / _HOST_FILE).write_text(socket.gethostname())
    return root


def _remove_abandoned(parent: Path) -> None:
    """Remove this user's folders that no process has locked. Another machine's locks cannot be seen."""
    for root in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError, ValueError):
            if root.lstat().st_uid != os.getuid() or (root / _HOST_FILE).read_text() != socket.gethostname():
                continue
            descriptor = os.open(root, os.O_RDONLY | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _remove(root)
            finally:
                os.close(descriptor)


def _remove(root: Path) -> list[Path]:
    """Removes `root` and the drafts that it has links to, and returns the paths of those."""
    drafts = []
    for link in root.glob(f"*/{_DRAFT_LINK}"):
        with suppress(OSError):
            drafts.append(link.readlink())
            _remove_draft(drafts[-1])
    shutil.rmtree(root, ignore_errors=True)
    return drafts


def _remove_draft(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _remove_once_input_closes(root: Path) -> None:
    # The fork orphans the janitor, so it survives when its parent's whole process tree is killed.
    if os.fork() == 0:
        sys.stdin.read()
        if root.exists():
            drafts = _remove(root)
            time.sleep(_LAST_WRITE_SECONDS)
            for path in drafts:
                _remove_draft(path)
            _remove(root)


if __name__ == "__main__":
    _remove_once_input_closes(Path(sys.argv[1]))
