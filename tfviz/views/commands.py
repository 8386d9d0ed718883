"""The request behind a record, with its check and its write, as Python and as a shell command.

What a record cannot spell, such as a live model, is never given a name that could mean something else. In
Python it is `...`, which tfviz refuses, and a command that lacks it is commented out.
"""

import json
import re
import shlex
from dataclasses import asdict, dataclass
from pathlib import PurePath

from tfviz.ir.constants.elision import Elider
from tfviz.record.model import Record
from tfviz.record.sharing import SHORTENED
from tfviz.record.verdict import is_valid
from tfviz.repairs import lossy
from tfviz.sources.inputs import parse_input
from tfviz.targets import TARGETS
from tfviz.targets.formats.model import Description

_LONGEST_LINE = 88
_LONGEST_SOURCE_TEXT = 4_000
_OPTIONS = (
    "passes",
    "input",
    "output",
    "signature",
    "tags",
    "tool",
    "then",
    "quantize",
    "calibration",
    "keep-float",
)
_KEYWORDS = {"input": "inputs", "output": "outputs", "keep-float": "keep_float"}
_LIVE_SOURCES = {
    "transformers": "the transformers model or config",
    "keras": "the Keras model",
    "function": "the function",
    "jax": "the jitted or exported function",
    "saved-model": "the model with the signature",
}


@dataclass(frozen=True)
class _Blank:
    """A value that the user must fill in."""

    description: str


@dataclass(frozen=True)
class _PythonCall:
    function: str
    positional: list[object]
    keywords: dict[str, object]
    """Those that are None are left out."""


def file_stem(record: Record) -> str:
    """Returns a name, without a suffix, for the files that are made from `record`."""
    return re.sub(r"[^\w.-]+", "-", f"{PurePath(record.source).stem[:60]}-{record.destination}").strip("-.")


def as_python(record: Record, source: object = None, module_file: str = "") -> str:
    """Returns a script that lowers, checks and writes what `record` shows.

    `source` is what was lowered. Short MLIR text is spelled out, so pass it only where nothing is shared.
    `module_file` is the file to write, by default one that is named after the source.
    """
    if record.source_kind == "log":
        target = _target(record) if record.backend else record.arguments.get("to")
        calls = [_PythonCall("run = tfviz.load", [_log(record), *filter(None, [target])], {})]
    else:
        calls = [
            _PythonCall("run = tfviz.lower", [_source(record, source), _target(record)], _options(record))
        ]
    if _has_module(record):
        settings: dict[str, object] = dict(record.check.arguments)
        if "inputs" in settings:
            settings["inputs"] = _Blank("the arrays that were checked, by input name")
        calls.append(_PythonCall("run.check", [], settings))
        calls.append(_PythonCall("run.write", [module_file or _module_file(record)], {}))
    return "\n".join(["import tfviz", "", *map(_spelled, calls)])


def as_command(record: Record, module_file: str = "") -> str:
    """Returns the lowering as a shell command, or nothing for a backend with a rule, which needs Python."""
    if record.backend and record.backend.has_rule:
        return ""
    blanks: dict[str, str] = {}

    def word(value: object, placeholder: str) -> str:
        if isinstance(value, _Blank):
            blanks[placeholder] = value.description
            return placeholder
        return str(value)

    is_log = record.source_kind == "log"
    source = word(_log(record), "LOG") if is_log else word(_source(record, None), "MODEL")
    if "MODEL" in blanks and not record.is_named:
        blanks["MODEL"] = f"the path of a saved copy of {blanks['MODEL']}"
    # A path that starts with a dash would be read as a flag.
    words = ["tfviz", "show" if is_log else "lower", f"./{source}" if source.startswith("-") else source]
    if record.backend and record.backend.accelerator:
        words += ["--to", word(record.backend.accelerator, "TARGET")]
    elif record.backend:
        described = _Blank(f"the .toml file of the backend {_quoted(record.backend.name)}")
        words += ["--to", word(_backend_file(record) or described, "BACKEND.toml")]
    elif not is_log or "to" in record.arguments:
        words += ["--to", record.target]
    for flag in _OPTIONS:
        value = _option(record, flag)
        values = value if isinstance(value, list) else filter(None, [value])
        words += [f"--{flag}={word(item, flag.upper())}" for item in values]
    repairs = _repairs(record)
    own = [repair.description for repair in repairs if isinstance(repair, _Blank)]
    own_file = _Blank(f"a file that defines {' and '.join(own)}")
    chosen = (word(own_file, "REPAIRS.py") if isinstance(repair, _Blank) else repair for repair in repairs)
    words += [f"--repair-with={name}" for name in dict.fromkeys(chosen)]
    if record.repair:
        words.append("--repair")
    comments = []
    if _has_module(record):
        settings = dict(record.check.arguments)
        if settings.pop("inputs", None):
            comments.append("This check draws its inputs. Only Python takes the arrays that were checked.")
        words += ["--check", *(f"--{name}={value}" for name, value in settings.items())]
        file = module_file or _module_file(record)
        words += ["-o", f"./{file}" if file.startswith("-") else file]
    if not blanks:
        return "\n".join([*(f"# {comment}" for comment in comments), shlex.join(words)])
    comments += [f"Fill in {placeholder}: {description}." for placeholder, description in blanks.items()]
    comments += ["Then run this without the #:", *shlex.join(words).splitlines()]
    return "\n".join(f"# {comment}" for comment in comments)


def _module_file(record: Record) -> str:
    target = TARGETS[record.target]
    # The text of a module that stands for a file has no weights, and Vela reads only flatbuffers.
    is_file = (target.stands_for_file or record.estimate is not None) and is_valid(record)
    return file_stem(record) + (next(iter(target.binary_writers)) if is_file else ".mlir")


def _has_module(record: Record) -> bool:
    return record.source_kind != "log" and record.steps[-1].outcome != "failed"


def _is_shortened(record: Record, what: str) -> bool:
    return what in record.arguments.get(SHORTENED, ())


def _log(record: Record) -> object:
    if "file" in record.arguments and not _is_shortened(record, "file"):
        return record.arguments["file"]
    return _Blank(f"the path of {_quoted(record.source)}")


def _source(record: Record, source: object) -> object:
    name = _quoted(record.source)
    if record.is_named:
        return _Blank(f"the path of {name}") if _is_shortened(record, "source") else record.source
    # A saved notebook keeps this text, so it must not hold weights.
    if isinstance(source, str) and len(source) <= _LONGEST_SOURCE_TEXT and Elider().module(source) == source:
        return source
    kind = _LIVE_SOURCES.get(record.source_kind)
    return _Blank(f"{kind} {name}" if kind else f"the {name[1:-1]}")


def _target(record: Record) -> object:
    backend = record.backend
    if backend is None or backend.accelerator:
        return record.destination
    rule = _Blank(f"the rule of the backend {_quoted(backend.name)}") if backend.has_rule else None
    if file := _backend_file(record):
        return _PythonCall("tfviz.Backend.read", [file], {"rule": rule}) if rule else file
    defaults = asdict(Description(backend.name, backend.base))
    limits = {
        key: list(value) if isinstance(value, tuple) else value
        for key, value in asdict(backend).items()
        if value != defaults[key] and key not in ("has_rule", "file")
    }
    return _PythonCall("tfviz.Backend", [backend.name, backend.base], limits | {"rule": rule})


def _backend_file(record: Record) -> str:
    """Returns the path of the backend's file, where that path serves as a target."""
    file = record.backend.file if record.backend else ""
    return file if file.lower().endswith(".toml") and not _is_shortened(record, "backend") else ""


def _options(record: Record) -> dict[str, object]:
    options = {_KEYWORDS.get(flag, flag): _option(record, flag) for flag in _OPTIONS}
    if isinstance(inputs := options["inputs"], list):
        options["inputs"] = dict(map(_input, inputs))
    return options | {"repair": _repairs(record) or record.repair or None}


def _option(record: Record, flag: str) -> object:
    value = record.arguments.get(flag)
    if flag == "calibration" and value is None and "quantize" in record.arguments:
        return _Blank("the calibration data")
    if _is_shortened(record, flag):
        return _Blank(f"{_quoted(value)}, with the folders that were left out")
    return value


def _repairs(record: Record) -> list[object]:
    names = record.arguments.get("repair-with", ())
    return [name if name in lossy() else _Blank(f"your repair {_quoted(name)}") for name in names]


def _input(text: str) -> tuple[str, object]:
    spec = parse_input(text)
    return spec.name, text.partition("=")[2] if spec.dtype else spec.shape


def _quoted(value: object) -> str:
    """Returns `value` on one line, so that it cannot end a comment."""
    return json.dumps(value, ensure_ascii=False)


def _spelled(value: object, indent: str = "") -> str:
    """Returns `value` as Python. A call or a list that is long, or has a blank, gets a line for each item."""
    if isinstance(value, _PythonCall):
        opening, closing = f"{value.function}(", ")"
        items = [("", item) for item in value.positional]
        items += [(f"{name}=", item) for name, item in value.keywords.items() if item is not None]
    elif isinstance(value, list):
        opening, closing, items = "[", "]", [("", item) for item in value]
    elif isinstance(value, dict):
        opening, closing, items = "{", "}", [(f"{_quoted(key)}: ", item) for key, item in value.items()]
    else:
        return _literal(value)
    inner = f"{indent}    "
    texts = [prefix + _spelled(item, inner) for prefix, item in items]
    remarks = [f"  # Fill in: {item.description}" if isinstance(item, _Blank) else "" for _, item in items]
    line = f"{opening}{', '.join(texts)}{closing}"
    if not any(remarks) and "\n" not in line and len(indent + line) <= _LONGEST_LINE:
        return line
    lines = (f"{inner}{text},{remark}" for text, remark in zip(texts, remarks, strict=True))
    return "\n".join([opening, *lines, f"{indent}{closing}"])


def _literal(value: object) -> str:
    if isinstance(value, _Blank):
        return "..."
    if not isinstance(value, str):
        return str(value)
    is_plain = value.replace("\n", "").isprintable() and "\\" not in value and "'" not in value
    return f"'''{value}'''" if "\n" in value and is_plain else _quoted(value)
