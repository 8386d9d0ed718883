"""The engine that tfviz keeps in the user's data folder. It appears and disappears in one rename."""

import fcntl
import hashlib
import platform
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from tfviz import limits, scratch
from tfviz.engine.interpreter import PythonInterpreter
from tfviz.engine.process import start_method
from tfviz.engine.uv import Uv, UvFailure
from tfviz.errors import InputError, out_of_space
from tfviz.progress import Progress

PYTHONS = ("3.11", "3.12")
"""The versions of Python that both tfviz and TensorFlow 2.18 support."""
PINS = Path(__file__).with_name("requirements.txt")
DOWNLOAD_MB = 800
INSTALLED_MB = 2_500

_CONTENT = "TensorFlow 2.18, transformers 4.57 and Arm's TOSA tools"
_DRAFT = "draft-"
_BYTECODE = "bytecode"
_OTHER_WAY = "Or set TFVIZ_ENGINE to a Python that has the packages of " + str(PINS)

_progress: ContextVar[Progress | None] = ContextVar("progress", default=None)


def home() -> Path:
    """Returns the folder that holds the engines, one for each set of pins."""
    import platformdirs

    return Path(platformdirs.user_data_dir("tfviz"), "engines")


def folder() -> Path:
    return home() / _key()


def installed() -> PythonInterpreter | None:
    """Returns the engine, or None if it is not installed or has lost the Python that it was made from."""
    engine = _interpreter_in(folder())
    return engine if engine.python.exists() else None


def all_folders() -> list[Path]:
    """Returns the engine's folder, and those that other releases of tfviz have made."""
    return sorted(
        place
        for place in home().glob("*")
        if (place / "pyvenv.cfg").is_file() and not place.name.startswith(_DRAFT)
    )


@contextmanager
def reporting_to(progress: Progress) -> Iterator[None]:
    """Makes an installation within the block report to `progress`, as well as on standard error."""
    token = _progress.set(progress)
    try:
        yield
    finally:
        _progress.reset(token)


def install() -> PythonInterpreter:
    """Returns the engine, and makes it first unless it exists or another process is making it."""
    # A bad setting must not cost a download.
    start_method()
    try:
        with _locked():
            return installed() or _make()
    except KeyboardInterrupt:
        if installed() is None:
            _say("The engine was not installed. Run `tfviz engine install` to start again.")
        raise
    except OSError as error:
        raise _failure(f"{error.strerror or error}", is_full=bool(out_of_space(error))) from None
    except UvFailure as failure:
        raise _failure(str(failure), failure.is_disk_full) from None


def remove() -> list[Path]:
    """Removes every engine that tfviz has made, and returns their folders."""
    if not home().is_dir():
        return []
    with _locked():
        places = all_folders()
        for place in (*places, *home().glob("python")):
            _discard(place)
    return places


@cache
def _key() -> str:
    # A home folder may be shared by machines of several kinds.
    return f"{sys.platform}-{platform.machine()}-{hashlib.sha256(PINS.read_bytes()).hexdigest()[:10]}"


@contextmanager
def _locked() -> Iterator[None]:
    home().mkdir(parents=True, exist_ok=True)
    with (home() / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            _say(waiting := f"Waiting for another process that is working on the engine in {home()}.")
            _show(waiting, 0)
            fcntl.flock(lock, fcntl.LOCK_EX)
        # Only a power cut leaves one of these.
        for draft in home().glob(f"{_DRAFT}*"):
            shutil.rmtree(draft, ignore_errors=True)
        yield


def _new_draft() -> Path:
    return home() / f"{_DRAFT}{secrets.token_hex(4)}"


def _discard(place: Path) -> None:
    with scratch.draft(draft := _new_draft()):
        place.rename(draft)


def _make() -> PythonInterpreter:
    place, uv = folder(), Uv(home())
    python = uv.find_python(PYTHONS)
    _say(
        f"Installing tfviz's engine in {place}. This is needed once, and leaves your own packages as they "
        f"are.\nIt downloads {_CONTENT} from {uv.index}: about {DOWNLOAD_MB:,} MB, which take "
        f"{INSTALLED_MB:,} MB on disk."
        + ("" if python else f" uv downloads Python {PYTHONS[-1]} too, as it found no suitable one.")
    )
    if (free := shutil.disk_usage(home()).free / limits.MB) < INSTALLED_MB:
        raise _failure(f"its disk has only {free:,.0f} MB free", is_full=True)

    def report(line: str, written: int) -> None:
        if line:
            _say(f"  {line}")
        done = min(round(written / limits.MB), INSTALLED_MB)
        _show(
            f"installing the engine, once: {done:,} of about {INSTALLED_MB:,} MB unpacked. It downloads "
            f"{DOWNLOAD_MB:,} MB ({_CONTENT}) from {uv.index} to {place}",
            done,
        )

    with scratch.draft(draft := _new_draft()):
        uv.make_environment(draft, python or PYTHONS[-1], report)
        uv.install(draft, PINS, report)
        _show("starting the engine for the first time", INSTALLED_MB)
        if problem := _try_to_start(_interpreter_in(draft)):
            raise InputError(
                f"The engine does not start on this machine: {problem.rstrip('.')}. {_OTHER_WAY}."
            )
        # Compiled modules are kept under the path of their source, which is about to change.
        compiled = draft / _BYTECODE / draft.relative_to(draft.anchor)
        if compiled.is_dir():
            compiled.rename(compiled.with_name(place.name))
        if place.exists():
            _discard(place)
        draft.rename(place)
    _say("The engine is installed. `tfviz engine` shows it, and `tfviz engine remove` removes it.")
    return _interpreter_in(place)


def _interpreter_in(place: Path) -> PythonInterpreter:
    libraries = tuple(map(str, place.glob("lib/python*/site-packages")))
    return PythonInterpreter(place / "bin" / "python", libraries, place / _BYTECODE)


def _try_to_start(engine: PythonInterpreter) -> str:
    """Returns why the engine cannot import its libraries, or "". It compiles their modules on the way."""
    trial = subprocess.run(
        engine.tfviz_command("tfviz.engine.libraries"),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        env=engine.environment(),
        errors="replace",
    )
    if trial.returncode < 0:
        return f"it crashed with {signal.Signals(-trial.returncode).name}"
    return (trial.stderr.strip().rpartition("\n")[2] or "it gave no reason") if trial.returncode else ""


def _failure(reason: str, is_full: bool) -> InputError:
    advice = (
        f"Free {INSTALLED_MB:,} MB, or set XDG_DATA_HOME and UV_CACHE_DIR to folders on a larger disk"
        if is_full
        else "Check the network, the proxy and the package index that pip or uv is set to use"
    )
    return InputError(
        f"Cannot install the engine in {home()}: {reason.rstrip('.')}.\n"
        f"{advice}, and then run `tfviz engine install`. {_OTHER_WAY}."
    )


def _say(text: str) -> None:
    from tqdm import tqdm

    # This keeps a progress bar below the text.
    tqdm.write(text, sys.stderr)
    sys.stderr.flush()


def _show(text: str, megabytes: int) -> None:
    if progress := _progress.get():
        progress(text, megabytes, INSTALLED_MB)
