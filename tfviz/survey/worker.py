"""The process that runs a survey's tasks, one after another. `pool` starts and watches it."""

import gc
import socket
from contextlib import suppress
from multiprocessing.connection import wait

from tfviz import engine
from tfviz.engine import process, wire
from tfviz.ir import parse
from tfviz.survey.model import Task
from tfviz.survey.pool import IDLE_SECONDS
from tfviz.survey.tasks import stages

_ALLOCATIONS_BETWEEN_COLLECTIONS = 500_000


def serve(connection: socket.socket) -> None:
    engine.start()
    # Parsed modules are large and full of cycles: collecting once after each task is much cheaper.
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    with suppress(EOFError, OSError):
        while wait([connection], 2 * IDLE_SECONDS):
            for result in stages(wire.receive(connection, Task)):
                wire.send(connection, result)
            wire.send(connection, None)
            parse.cache_clear()
            gc.collect()


if __name__ == "__main__":
    serve(process.attach())
