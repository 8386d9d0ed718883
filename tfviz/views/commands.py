"""A record's request, spelled as Python and as a shell command."""

import json
import re
import shlex

from tfviz.record.model import Record
from tfviz.repairs import lossy
from tfviz.sources.inputs import parse_input

_LONGEST_CALL = 88


class _Variable(str):
    """A name from the user's own program."""


def as_python(record: Record) -> str:
    if record.source_kind == "log":
        target = f", {_literal(_target(record))}" if record.backend else ""
        return f"import tfviz\n\nrun = tfviz.load({_literal(record.source)}{target})"
    given = record.arguments
    options = {
        "passes": given.get("passes"),
        "inputs": dict(map(_input, given.get("input", []))) or None,
        "outputs": given.get("output"),
        "signature": given.get("signature"),
        "tags": given.get("tags"),
        "repair": _repairs(record) or record.repair or None,
        "tool": given.get("tool"),
    }
    arguments = [_literal(record.source) if record.is_named else "model", _literal(_target(record))]
    arguments += [f"{name}={_literal(value)}" for name, value in options.items() if value is not None]
    call = f"run = tfviz.lower({', '.join(arguments)})"
    if len(call) > _LONGEST_CALL:
        call = "\n".join(["run = tfviz.lower(", *(f"    {argument}," for argument in arguments), ")"])
    settings = record.check.arguments
    listed = [
        "inputs" if name == "inputs" else f"{name}={_literal(value)}" for name, value in settings.items()
    ]
    return f"import tfviz\n\n{call}" + (f"\nrun.check({', '.join(listed)})" if _was_checked(record) else "")


def as_command(record: Record) -> str:
    # A path that starts with a dash would be read as a flag.
    source = f"./{record.source}" if record.source.startswith("-") else record.source
    # The command line cannot take a rule in Python.
    if record.backend and record.backend.has_rule:
        return ""
    target = ["--to", record.backend.file or "BACKEND.toml"] if record.backend else []
    if record.source_kind == "log":
        return shlex.join(["tfviz", "show", source, *target])
    words = ["tfviz", "lower", source if record.is_named else "MODEL", *(target or ["--to", record.target])]
    chosen = [one if one in lossy() else "REPAIRS.py" for one in record.arguments.get("repair-with", ())]
    for flag, values in (record.arguments | {"repair-with": list(dict.fromkeys(chosen))}).items():
        words += [f"--{flag}={value}" for value in ([values] if isinstance(values, str) else values)]
    # The command line cannot take the user's own inputs.
    if _was_checked(record) and "inputs" not in record.check.arguments:
        words += ["--check", *(f"--{name}={value}" for name, value in record.check.arguments.items())]
    return shlex.join(words + ["--repair"] * record.repair)


def _target(record: Record) -> str:
    if record.backend is None:
        return record.target
    return (not record.backend.has_rule and record.backend.file) or _Variable("backend")


def _repairs(record: Record) -> list[object]:
    names = record.arguments.get("repair-with", ())
    return [name if name in lossy() else _Variable(re.sub(r"\W", "_", name)) for name in names]


def _was_checked(record: Record) -> bool:
    return record.check.outcome != "not run"


def _input(text: str) -> tuple[str, object]:
    spec = parse_input(text)
    return spec.name, text.partition("=")[2] if spec.dtype else spec.shape


def _literal(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_literal(key)}: {_literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return json.dumps(value, ensure_ascii=False) if type(value) is str else str(value)
