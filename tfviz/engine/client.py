"""Calls functions in a worker process, so that a crash in TensorFlow never reaches the caller."""

import atexit
import os
import re
import select
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import psutil

from tfviz import limits
from tfviz.engine import selection, wire
from tfviz.engine.interpreter import PythonInterpreter
from tfviz.engine.libraries import SETTINGS, Libraries
from tfviz.engine.process import START_METHOD, Child, kill_all, process_tree, start_method
from tfviz.errors import InputError, UnknownName, WorkerError

_LOG_TAIL_BYTES = 4_000
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT)
# Libraries read these once, so a token or a proxy that the user sets later needs a new process.
_DOWNLOAD_SETTING = re.compile(r"HF_(?:TOKEN|HOME|ENDPOINT|HUB_CACHE|HUB_OFFLINE)|\w+_PROXY", re.IGNORECASE)


class _Killed(WorkerError):
    """Another process ended the worker, or the system did."""


def _changeable_settings() -> dict[str, str]:
    downloading = {name: os.environ[name] for name in os.environ if _DOWNLOAD_SETTING.fullmatch(name)}
    return downloading | {START_METHOD: start_method()}


class _Supervisor(Child):
    """The caller's end of `tfviz.engine.supervisor`."""

    def __init__(self, interpreter: PythonInterpreter) -> None:
        self.settings = _changeable_settings()
        super().__init__(interpreter, "tfviz.engine.supervisor", SETTINGS | self.settings)
        self.idle: list[_Worker] = []
        self.libraries = Libraries.NONE
        """What the next worker will have. A fork has all that the supervisor has loaded."""
        self._lock = threading.Lock()

    def ask(self, order: wire.Load | wire.Start | wire.End, descriptors: tuple[int, ...] = ()) -> int:
        """Sends an order, and returns the reply, or 0 if the order has none."""
        with self._lock:
            try:
                wire.send(self.connection, order)
                if descriptors:
                    socket.send_fds(self.connection, [b"+"], descriptors)
                if not isinstance(order, wire.End) and self.settings[START_METHOD] == "fork":
                    self.libraries = max(self.libraries, order.libraries)
                return 0 if isinstance(order, wire.Load) else wire.receive(self.connection, int)
            except (EOFError, OSError):
                self.end()
                raise _Killed(
                    "crash", "The TensorFlow process ended. Check free memory and run again.", True
                ) from None
            except BaseException:
                self.end()
                raise


class _Worker:
    def __init__(self, supervisor: _Supervisor, libraries: Libraries) -> None:
        self.supervisor, self.libraries = supervisor, max(libraries, supervisor.libraries)
        self._connection, theirs = socket.socketpair()
        self._log = tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115  (lives until `end`)
        with theirs:
            self.pid = supervisor.ask(wire.Start(self.libraries), (theirs.fileno(), self._log.fileno()))
        # The time that a worker takes to start does not count against a call's limit.
        with self._ending_on_error():
            if problem := wire.receive(self._connection, str):
                raise InputError(f"The engine is broken: {problem}. `tfviz engine` says how to renew it.")

    def exchange(self, call: wire.Call, timeout: float) -> wire.Reply:
        self._log.truncate(0)
        with self._ending_on_error():
            wire.send(self._connection, call)
            if not self._is_readable(timeout):
                raise WorkerError("timeout", f"Stopped after the time limit of {timeout:g} s.")
            return wire.receive(self._connection, wire.Reply)

    @contextmanager
    def _ending_on_error(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            log_tail = self._read_log(_LOG_TAIL_BYTES)
            raise _crash(self.end(), log_tail) from None
        except BaseException:
            self.end()
            raise

    def is_alive(self) -> bool:
        # An idle worker sends nothing, so a readable connection is a closed one.
        return not self._is_readable(0)

    def release(self) -> None:
        try:
            is_small = psutil.Process(self.pid).memory_info().rss <= limits.IDLE_WORKER_BYTES
        except psutil.Error:
            is_small = False
        if is_small:
            self.supervisor.idle.append(self)
        else:
            self.end()

    def end(self) -> int:
        self._connection.close()
        self._log.close()
        kill_all(process_tree(self.pid)[1:])
        with suppress(WorkerError):
            return self.supervisor.ask(wire.End(self.pid))
        return -signal.SIGKILL

    def _is_readable(self, timeout: float) -> bool:
        poll = select.poll()
        poll.register(self._connection, select.POLLIN)
        return bool(poll.poll(min(timeout * 1000, 2**31 - 1)))

    def _read_log(self, most_bytes: int) -> str:
        size = os.fstat(self._log.fileno()).st_size
        return os.pread(self._log.fileno(), most_bytes, max(0, size - most_bytes)).decode(errors="replace")


def _crash(code: int, log_tail: str) -> WorkerError:
    how = f"exited with status {code}"
    if code < 0:
        how = f"crashed with {signal.Signals(-code).name} ({signal.strsignal(-code)})"
    hint = " The system may have run out of memory." if code == -signal.SIGKILL else ""
    kind = _Killed if -code in _FROM_OUTSIDE else WorkerError
    return kind("crash", f"The process {how}.{hint}\n{log_tail}".strip(), bool(hint))


_supervisors: dict[PythonInterpreter, _Supervisor] = {}
_lock = threading.Lock()
_kept = threading.local()


def _running_supervisor(interpreter: PythonInterpreter) -> _Supervisor:
    with _lock:
        supervisor = _supervisors.get(interpreter)
        if supervisor and (supervisor.settings != _changeable_settings() or not supervisor.has_folder):
            supervisor.end()
        if supervisor is None or not supervisor.is_running:
            supervisor = _supervisors[interpreter] = _Supervisor(interpreter)
        return supervisor


def start(libraries: Libraries = Libraries.PASS_RUNNER) -> None:
    """Begins to import the `libraries` in the background, if the engine is at hand, and returns at once."""
    if selection.is_at_hand():
        # The first call reports whatever goes wrong here.
        with suppress(WorkerError, InputError, OSError):
            _running_supervisor(selection.require()).ask(wire.Load(libraries))


def stop() -> None:
    """Ends the worker processes. The next call starts new ones."""
    with _lock:
        while _supervisors:
            _supervisors.popitem()[1].end()


def call(
    function: str,
    *arguments: Any,
    returns: Any,
    timeout: float,
    needs: Libraries = Libraries.TENSORFLOW,
    interpreter: PythonInterpreter | None = None,
) -> Any:
    """Runs `module:function` in a worker that has loaded what it `needs`, and gives its result as `returns`.

    Arguments are decoded by the function's annotations, so they may be dataclasses, paths and NumPy
    arrays. A worker can be replaced between calls, so nothing may rely on state left in it. It belongs to
    the engine, which is installed first if need be, or else to `interpreter`. Threads may call in parallel.
    """
    interpreter = interpreter or selection.require()
    request = wire.Call(
        function, [msgspec.Raw(wire.encode(argument)) for argument in arguments], str(Path.cwd())
    )
    try:
        reply = _exchange(interpreter, needs, request, timeout)
    except _Killed:
        # The worker was killed from outside, which may have nothing to do with this call, so retry once.
        reply = _exchange(interpreter, needs, request, timeout)
    if reply.outcome == "unknown name":
        what, name, *choices = wire.decode(reply.value, list[str])
        raise UnknownName(what, name, choices)
    if reply.outcome == "bad input":
        raise InputError(wire.decode(reply.value, str))
    if reply.outcome == "raised":
        message, trace = wire.decode(reply.value, list[str])
        error = WorkerError("error", message)
        error.add_note(trace)
        raise error
    return wire.decode(reply.value, returns)


def _exchange(
    interpreter: PythonInterpreter, needs: Libraries, request: wire.Call, timeout: float
) -> wire.Reply:
    supervisor = _running_supervisor(interpreter)
    kept: list[_Worker] | None = getattr(_kept, "workers", None)
    worker = _take(kept or [], supervisor, needs) or _take(supervisor.idle, supervisor, needs)
    worker = worker or _Worker(supervisor, needs)
    reply = worker.exchange(request, timeout)
    if kept is None:
        worker.release()
    else:
        kept.append(worker)
    return reply


@contextmanager
def same_worker() -> Iterator[None]:
    """Keeps this thread's calls on one worker, however large it grows, so that a model is loaded once."""
    _kept.workers = []
    try:
        yield
    finally:
        for worker in vars(_kept).pop("workers"):
            worker.release()


def _take(workers: list[_Worker], supervisor: _Supervisor, needs: Libraries) -> _Worker | None:
    """Removes a suitable worker from `workers` and returns it. It ends the unsuitable ones that it meets."""
    with suppress(IndexError):
        while True:
            worker = workers.pop()
            if worker.supervisor is supervisor and worker.libraries >= needs and worker.is_alive():
                return worker
            worker.end()
    return None


def _forget_after_fork() -> None:
    global _supervisors, _lock
    _supervisors, _lock = {}, threading.Lock()


atexit.register(stop)
os.register_at_fork(after_in_child=_forget_after_fork)
