"""Reads the guides as a user follows them: files to save, and commands with what they print."""

import doctest
import re
import shlex
from dataclasses import dataclass
from math import isclose

_BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.DOTALL | re.MULTILINE)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_VERSION_OR_TIME = re.compile(r"\d+\.\d+\.\d+|[\d,]+ ms")
# These depend on rounding, and so on the machine.
_FIGURE = re.compile(r"(?<=error )\d(?:\.?\d|e-)*|(?<=off by )\d(?:\.?\d)*|(?<=scale )\d(?:\.?\d)*")
_CLOSE = {"rel_tol": 0.1, "abs_tol": 2e-5}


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
        shown, printed = (_VERSION_OR_TIME.sub("N", " ".join(text.split())) for text in (self.shown, printed))

        def as_shown(figure):
            close = (x for x in _FIGURE.findall(shown) if isclose(float(x), float(figure[0]), **_CLOSE))
            return min(close, key=lambda x: abs(float(x) - float(figure[0])), default=figure[0])

        return doctest.OutputChecker().check_output(shown, _FIGURE.sub(as_shown, printed), doctest.ELLIPSIS)


def actions_of(guide):
    for language, name, text in _BLOCK.findall(guide.read_text(encoding="utf-8")):
        if name:
            yield File(name, text)
        elif language == "console":
            yield from (Command(*found) for found in _COMMAND.findall(text))
