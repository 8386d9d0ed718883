"""Starts and ends child processes. Each runs a module of tfviz and talks to its parent over a socket."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import psutil

from tfviz import scratch
from tfviz.engine.interpreter import OWN, PythonInterpreter
from tfviz.errors import InputError

START_METHOD = "TFVIZ_START_METHOD"

_PARENT_POLL_SECONDS = 0.2


class Child:
    """The parent's handle on a child process that runs `module`. That module must call `attach`."""

    def __init__(
        self,
        interpreter: PythonInterpreter,
        module: str,
        settings: Mapping[str, str],
        needs_api: bool = False,
    ) -> None:
        # A killed process cannot tidy up, so its temporary files go where they can be found.
        self._scratch = scratch.folder()
        # An import must not depend on the user's keras.json, which could change every layer's dtype.
        places = dict.fromkeys(("TMPDIR", "KERAS_HOME"), self._scratch.name)
        self.connection, theirs = socket.socketpair()
        with theirs:
            self.process = psutil.Popen(
                interpreter.tfviz_command(
                    module, str(theirs.fileno()), str(os.getpid()), needs_api=needs_api
                ),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env={**interpreter.environment(), **settings, **places},
                # Its own process group: Ctrl-C reaches the parent alone, and one signal ends the group.
                start_new_session=True,
            )

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    @property
    def has_folder(self) -> bool:
        """Whether its temporary folder still exists. Some systems clear those after a few days."""
        return Path(self._scratch.name).is_dir()

    def memory(self) -> int:
        """Returns the resident memory of the child and all its descendants, in bytes."""
        total = 0
        for process in process_tree(self.process.pid):
            with suppress(psutil.Error):
                total += process.memory_info().rss
        return total

    def kill(self) -> None:
        if self.process.returncode is None:
            kill_all(process_tree(self.process.pid))
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def end(self) -> None:
        self.kill()
        self.process.wait()
        self.connection.close()
        self._scratch.cleanup()


def start_method() -> str:
    """Returns how workers are started: `fork` or `spawn`. On macOS, a download after a fork may crash."""
    method = os.environ.get(START_METHOD, "").strip().lower() or (
        "spawn" if sys.platform == "darwin" else "fork"
    )
    if method not in ("fork", "spawn"):
        raise InputError(f"{START_METHOD} is {method!r}. Set it to fork or spawn.")
    return method


def process_tree(pid: int) -> list[psutil.Process]:
    """Returns a process followed by its descendants, or nothing if it has ended."""
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def kill_all(processes: list[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def attach() -> socket.socket:
    """Returns the child's end of the connection, and makes its process group end when the parent does."""
    descriptor, parent = map(int, sys.argv[1:])
    scratch.adopt()
    end_with(parent)
    return socket.socket(fileno=descriptor)


def tethered(command: list[str]) -> list[str]:
    """Returns a command that runs `command`, and ends it if this process dies. Start it in a new session."""
    return OWN.tfviz_command("tfviz.engine.tether", str(os.getpid()), *command)


def end_with(parent: int) -> None:
    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_PARENT_POLL_SECONDS)
        end_group()

    threading.Thread(target=watch, daemon=True).start()


def end_group() -> NoReturn:
    os.killpg(0, signal.SIGKILL)
    os._exit(0)
