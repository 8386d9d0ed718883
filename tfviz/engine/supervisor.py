"""The supervisor process. It imports TensorFlow once and forks a worker whenever one is needed.

It never runs an op or a pass itself, because a fork made after that would hang. Where a fork is unsafe, it
imports nothing, and starts each worker as a new program.
"""

import os
import resource
import signal
import socket
import sys
from contextlib import suppress
from typing import NoReturn

from tfviz.engine import process, wire, worker
from tfviz.engine.interpreter import OWN
from tfviz.engine.libraries import Libraries, load


def supervise(control: socket.socket, may_fork: bool) -> NoReturn:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(EOFError, OSError):
        while True:
            order = wire.receive(control, wire.Load | wire.Start | wire.End)
            if isinstance(order, wire.End):
                wire.send(control, _reap(order.pid))
                continue
            if may_fork:
                load(order.libraries)
            if isinstance(order, wire.Start):
                _, (connection, log), _, _ = socket.recv_fds(control, 1, 2)
                if may_fork:
                    pid = _fork(control, connection, log, order.libraries)
                else:
                    pid = _spawn(connection, log, order.libraries)
                os.close(connection)
                os.close(log)
                wire.send(control, pid)
    process.end_group()


def _fork(control: socket.socket, connection: int, log: int, libraries: Libraries) -> int:
    if pid := os.fork():
        return pid
    try:
        control.close()
        os.dup2(log, sys.stdout.fileno())
        os.dup2(log, sys.stderr.fileno())
        worker.serve(socket.socket(fileno=connection), libraries)
    finally:
        os._exit(0)


def _spawn(connection: int, log: int, libraries: Libraries) -> int:
    os.set_inheritable(connection, True)
    command = OWN.tfviz_command(worker.__name__, str(connection), str(libraries.value))
    to_log = [(os.POSIX_SPAWN_DUP2, log, stream.fileno()) for stream in (sys.stdout, sys.stderr)]
    return os.posix_spawn(command[0], command, os.environ, file_actions=to_log)


def _reap(pid: int) -> int:
    os.kill(pid, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


if __name__ == "__main__":
    to_caller = process.attach()
    to_caller.set_inheritable(False)
    supervise(to_caller, os.environ[process.START_METHOD] == "fork")
