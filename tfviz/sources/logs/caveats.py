"""The notes on steps for which a log does not show the whole module."""

from collections.abc import Sequence

from tfviz.ir.editing.grafting import Outline
from tfviz.sources.logs.dumps import Dump
from tfviz.wording import counted, some

_ADVICE = "For whole modules, add `--mlir-print-ir-module-scope --mlir-disable-threading`."
_MOST_NAMES = 3

INCOMPLETE = f"Some steps hold only the ops that the log has shown by then. {_ADVICE}"
ALONE = f"The log does not show where its last dumps belong, so each is shown alone. {_ADVICE}"


def left_out(dumps: Sequence[Dump]) -> str:
    names = some(dict.fromkeys(dump.banner.name for dump in dumps), _MOST_NAMES)
    return (
        f"The log does not show the place in the module of {counted(len(dumps), 'dump')} ({names}). "
        f"Such dumps are left out, and the step after them includes their changes. {_ADVICE}"
    )


def guessed(parts: Sequence[Outline]) -> str:
    return f"Several ops are named {_names(parts)}. Which of them a dump shows is a guess. {_ADVICE}"


def namesakes(dumps: Sequence[Dump]) -> tuple[str, ...]:
    """Returns a note if a function is dumped alone whose name a module and one inside it both have."""
    shared: set[str] = set()
    for frame in (part for dump in dumps for part in dump.part.walk()):
        inner = {part.symbol for child in frame.children if child.children for part in child.walk()}
        shared |= inner & {child.symbol for child in frame.children if child.is_function}
    parts = [dump.part for dump in dumps if dump.part.is_function and dump.part.symbol in shared]
    return (guessed(parts),) if parts else ()


def unexplained(parts: Sequence[Outline]) -> str:
    return f"The log does not show which pass made {_names(parts)}, or what else it changed. {_ADVICE}"


def outdated(pass_name: str) -> str:
    return f"The log shows only part of the result of {pass_name}. The rest is as it was before. {_ADVICE}"


def _names(parts: Sequence[Outline]) -> str:
    return some(dict.fromkeys(f"@{part.symbol}" if part.symbol else part.name for part in parts), _MOST_NAMES)
