"""The `tfviz` command."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from tfviz.cli import commands
from tfviz.cli.arguments import parse_arguments
from tfviz.cli.engine import engine
from tfviz.cli.lab import lab
from tfviz.errors import InputError, TfvizError, out_of_space
from tfviz.views.summary import printable

_COMMANDS = {
    "engine": engine,
    "lab": lab,
    "lower": commands.lower,
    "show": commands.show,
    "survey": commands.survey,
}
_INTERRUPTED = 130


def main(words: Sequence[str] | None = None) -> int:
    """Runs a command. Returns 0 for `complete`, 1 for any other status, and 2 for bad input."""
    if words is None:
        # Leaving by an exception removes half-written and temporary files.
        signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        warnings.formatwarning = lambda message, *_, **__: printable(f"tfviz: warning: {message}\n")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parse_arguments(sys.argv[1:] if words is None else words)
    try:
        status = _COMMANDS[arguments.command](arguments)
        sys.stdout.flush()
        return status
    except TfvizError as error:
        print(printable(f"tfviz: error: {error}"), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("tfviz: interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except OSError as error:
        message = out_of_space(error) or f"{str(error)[:300]}. Check that path, and TMPDIR."
        print(printable(f"tfviz: error: {message}"), file=sys.stderr)
        return 2
