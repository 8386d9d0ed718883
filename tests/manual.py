"""Reads the guides as a user follows them: files to save, and commands with what they print."""

import doctest
import re
import shlex
from dataclasses import dataclass

_BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
# These differ between machines: rounding errors, what calibration makes of those, versions and times.
_UNSTEADY = re.compile(r"(?:error|off by|scale) \d(?:\.?\d|e-)*|\d+\.\d+\.\d+|[\d,]+ ms")


@dataclass
class File:
    name: str
    text: str


@dataclass
class Command:
    line: str
    shown: str
    """What the guide says that it prints. `...` stands for any text."""

    @property
    def words(self):
        return shlex.split(self.line.replace("\\\n", " "))

    def agrees_with(self, printed):
        shown, printed = (_UNSTEADY.sub("N", " ".join(text.split())) for text in (self.shown, printed))
        return doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)


def actions_of(guide):
    for language, name, text in _BLOCK.findall(guide.read_text(encoding="utf-8")):
        if name:
            yield File(name, text)
        elif language == "console":
            yield from (Command(*found) for found in _COMMAND.findall(text))
