"""What the `tfviz` command does before it imports the rest of the package, which takes most of a second."""

import os
import sys
from types import TracebackType


def _report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    """Prints one line instead of a traceback for an interrupt."""
    if kind is KeyboardInterrupt:
        print("tfviz: interrupted", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, trace)


def prepare_command() -> None:
    """Acts for the `tfviz` command only. Other programs keep their tracebacks, and start no process."""
    if sys.argv and (sys.argv[0].rpartition(os.sep)[2] == "tfviz" or sys.orig_argv[1:3] == ["-m", "tfviz"]):
        sys.excepthook = _report
        if sys.argv[1:2] == ["lower"] and {"-h", "--help"}.isdisjoint(sys.argv):
            from tfviz import engine

            # The engine loads its pass runner while this process imports.
            engine.start()


prepare_command()
