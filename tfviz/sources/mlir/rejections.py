"""Reads the diagnostic with which the wheel refuses MLIR text."""

import re

from tfviz.errors import InputError

_FOREIGN_DIALECT = re.compile(r"unregistered dialect|Dialect `\w+' not found")
_LONGEST_DIAGNOSTIC = 600


def is_foreign(diagnostic: str) -> bool:
    """Whether the text has a dialect that the wheel cannot parse, and so may well be valid."""
    return _FOREIGN_DIALECT.search(diagnostic) is not None


def rejection(name: str, diagnostic: str) -> InputError:
    diagnostic = re.sub(r"^.*?-:(\d+):(\d+): error:", r"line \1, column \2:", diagnostic.strip(), count=1)
    reason = diagnostic.partition("\n")[0][:_LONGEST_DIAGNOSTIC].rstrip(".")
    return InputError(
        f"TensorFlow rejects {name}: {reason}. Correct it, or view it as it is with `tfviz show`."
    )
