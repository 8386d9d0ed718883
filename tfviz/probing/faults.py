"""What went wrong with an op, and whether a probe shows the same thing."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from tfviz.errors import FailureKind, PassFailure
from tfviz.ir import Op, parse
from tfviz.ir.editing.holding import undeferred
from tfviz.ir.parsing.syntax import STRING, unquote, without_locations
from tfviz.record.model import Cause, StepRecord

_ERROR_LINE = re.compile(r"error: (.*)")
_BLAMED_OP = re.compile(r"'([\w.]+\.\w+)' op |legalize (?:operation|op) '([\w.]+)'")
_PLACE = re.compile(rf"({STRING})|:(\d+:\d+): error")
_PARTICULARS = re.compile(r"tensor<[^>]*>+|-?\d+")
_ALLOWED_TYPES = re.compile(r" of [^']{120,}, but got")
_LONGEST_COMPLAINT = 300


@dataclass(frozen=True)
class Fault:
    kind: Literal["left"] | FailureKind
    detail: str
    """The name of the op that is left, or the compiler's diagnostic."""

    @staticmethod
    def of(failed: StepRecord) -> "Fault":
        return Fault(failed.failure or "error", failed.diagnostic)

    @property
    def cause(self) -> Cause:
        """The cause that a finding has if a pass fails on an op in this way."""
        return {"crash": Cause.CRASH, "timeout": Cause.TIMEOUT}.get(self.kind, Cause.INVALID_IR)

    def shows_in(self, result: str | PassFailure) -> bool:
        """Returns whether a probe's result has this fault. Two errors may differ in their sizes and types."""
        if isinstance(result, str):
            return self.kind == "left" and self.detail in parse(result).counts()
        if self.kind == result.kind == "error":
            return self.gist == Fault("error", result.diagnostic).gist
        return self.kind == result.kind

    @property
    def gist(self) -> str:
        return _PARTICULARS.sub("#", complaint(self.detail)) if self.kind == "error" else self.kind

    def __str__(self) -> str:
        return f"{self.detail} is left" if self.kind == "left" else complaint(self.detail)


def complaint(diagnostic: str) -> str:
    """Returns the line of a diagnostic that says what is wrong, without its location."""
    error = _ERROR_LINE.search(diagnostic)
    line = error[1] if error else diagnostic.strip().partition("\n")[0]
    line = without_locations(line).removeprefix(": ").strip().rstrip(".")
    # The list of the types that an op allows can run to a thousand characters.
    line = _ALLOWED_TYPES.sub(" of an allowed type, but got", line)
    return line if len(line) <= _LONGEST_COMPLAINT else f"{line[:_LONGEST_COMPLAINT]}…"


def places_named(diagnostic: str) -> set[str]:
    """Returns the source nodes, or lines and columns, that the errors point at."""
    lines = (line for line in diagnostic.split("\n") if "error: " in line)
    return {unquote(name) or position for line in lines for name, position in _PLACE.findall(line)}


def named_in(ops: Sequence[Op], diagnostic: str) -> Op | None:
    """Returns the op at the location that a diagnostic starts with."""
    line = diagnostic.partition("\n")[0]
    named = (op for op in ops if op.origin and (f'"{op.origin}"' in line or f":{op.origin}:" in line))
    return min(
        named, key=lambda op: op.is_structure or op.is_constant or op.dialect == "tf_executor", default=None
    )


def blamed_op(diagnostic: str) -> str:
    """Returns the name of the op that an error is about, or "" if it names none."""
    match = _BLAMED_OP.search(complaint(diagnostic))
    return match[1] or match[2] if match else ""


def tf_ops_in(text: str) -> list[str]:
    """Returns the names of the ops that legalization should have removed."""
    return list(dict.fromkeys(op.name for op in parse(text).ops if is_tensorflow(op.name)))


def is_tensorflow(op_name: str) -> bool:
    return undeferred(op_name).startswith(("tf.", "tf_"))


def is_lowered(result: str | PassFailure) -> bool:
    if not isinstance(result, str) or tf_ops_in(result):
        return False
    # TOSA's shape inference adds this cast after an op that was lowered to the wrong shape.
    module = parse(result)
    return not ("tensor.cast" in module.counts() and "tosa" in module.dialect_counts())


def described(result: str | PassFailure) -> str:
    """Describes a probe's result in words that follow "it", such as "lowers"."""
    if isinstance(result, PassFailure):
        verb = {"error": "fails", "crash": "crashes the pass", "timeout": "runs out of time"}[result.kind]
        return f"{verb}: {complaint(result.diagnostic)}"
    left = tf_ops_in(result)
    return f"leaves {', '.join(f'`{name}`' for name in left[:4])}" if left else "lowers"
