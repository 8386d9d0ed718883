"""Runs passes in an `opt` program outside the wheel: upstream `mlir-opt`, or the user's own `tf-opt`."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from tfviz import limits, scratch
from tfviz.errors import InputError, PassFailure
from tfviz.ir.parsing.syntax import split_list
from tfviz.pipelines import MLIR_OPT
from tfviz.pipelines.commands import ProgramHelp

MLIR_OPT_SETTING = "TFVIZ_MLIR_OPT"
GIVEN, WRITTEN = "given", "written"

_VERSIONED = re.compile(r"mlir-opt(?:-mp)?-(\d+)(?:\.\d+)*")
# What LLVM prints once it has crashed says nothing about the model.
_CRASH_REPORT = re.compile(r"^(?:PLEASE submit a bug report|TensorFlow crashed|Stack dump)", re.MULTILINE)
LONGEST_DIAGNOSTIC = 20_000
_NEEDS_NESTING = re.compile(r"on a PassManager intended to run on 'builtin\.module'")
# `--help` indents other flags less, and the options of a pass more.
_LISTED_PASS = re.compile(r"^ {6}--([\w.-]+)", re.MULTILINE)
_LISTED_OPTION = re.compile(r"^ {2}--?([\w.-]+)([= ]<|)", re.MULTILINE)
_RESTRICTED = re.compile(r"restricted to '([\w.]+)'")
_HELP_SECONDS = 30


def find(tool: str) -> str | None:
    """Returns a program's path. For `mlir-opt` it tries `TFVIZ_MLIR_OPT`, PATH, and versioned names."""
    if tool != MLIR_OPT:
        return _which(tool)
    if setting := os.environ.get(MLIR_OPT_SETTING):
        return _which(setting)
    return next(filter(None, map(_which, [MLIR_OPT, *_versioned_names()])), None)


def install_hint(tool: str) -> str:
    """Returns why `find` gave nothing, and what to do about it."""
    if tool != MLIR_OPT:
        return f"`{tool}` is not a program that can be run. Give the path of a built `tf-opt`."
    if setting := os.environ.get(MLIR_OPT_SETTING):
        return (
            f"{MLIR_OPT_SETTING} is `{setting}`, which is not a program that can be run. Correct or unset it."
        )
    return (
        "`mlir-opt` is not on PATH. Install it with `apt install mlir-19-tools` or "
        f"`conda install -c conda-forge mlir`, or set {MLIR_OPT_SETTING} to its path."
    )


def pass_names(tool: str) -> frozenset[str] | None:
    """Returns the passes that the program's `--help` lists, or None if it is missing or lists none."""
    return listing(tool, ()).passes or None


def located(program: str) -> str:
    """Returns the user's `program` in a form that outlasts a change of the working folder."""
    if (path := find(program)) is None:
        missing = f"`{program}` is not a program that can be run. Give its path, or put it on PATH."
        raise InputError(install_hint(program) if program == MLIR_OPT else missing)
    return str(Path(path).absolute()) if os.sep in program else program


def listing(tool: str, arguments: tuple[str, ...]) -> ProgramHelp:
    """Returns what the `--help` of a program shows, when it follows `arguments`."""
    program = find(tool)
    files = [Path(word) for word in (program, *arguments) if word and Path(word).is_file()]
    return (
        _listing(program, arguments, tuple(file.stat().st_mtime_ns for file in files))
        if program
        else ProgramHelp()
    )


def run(tool: str, text: str, pipeline_text: str, timeout: float, settings: Sequence[str] = ()) -> str:
    """Returns `text` after the passes, with its locations.

    `pipeline_text` has no `builtin.module(...)` around it. `settings` are the program's other arguments.
    """
    program = find(tool)
    if program is None:
        raise PassFailure("error", install_hint(tool))
    flags = ["--mlir-print-debuginfo", "--allow-unregistered-dialect"]
    try:
        return _output(
            [program, *settings, f"--pass-pipeline=builtin.module({pipeline_text})", *flags], text, timeout
        )
    except PassFailure as failure:
        if not _NEEDS_NESTING.search(failure.diagnostic):
            raise
        restricted = _RESTRICTED.search(failure.diagnostic)
    # Only the program knows which of its passes run on functions.
    specs = split_list(pipeline_text)
    if len(specs) == 1:
        anchor = restricted[1] if restricted else "func.func"
        nested = f"--pass-pipeline=builtin.module({anchor}({pipeline_text}))"
        return _output([program, *settings, nested, *flags], text, timeout)
    for spec in specs:
        text = run(tool, text, spec, timeout, settings)
    return text


def as_bytecode(text: str) -> bytes:
    if (program := find(MLIR_OPT)) is None:
        raise PassFailure("error", install_hint(MLIR_OPT))
    return written([program, "--allow-unregistered-dialect", "--emit-bytecode", "-o", WRITTEN], text)


def written(
    command: list[str],
    text: str,
    name: str = "",
    environment: Mapping[str, str] = os.environ,
    given: Path | None = None,
) -> bytes:
    """Runs `command` on `text`, with `given` as the file `GIVEN`, and returns the file `WRITTEN`."""
    with scratch.folder() as folder:
        if given:
            Path(folder, GIVEN).symlink_to(given.absolute())
        _output(
            [str(Path(command[0]).absolute()), *command[1:]],
            text,
            limits.IMPORT_SECONDS,
            folder,
            name,
            environment,
        )
        return Path(folder, WRITTEN).read_bytes()


@cache
def _listing(program: str, arguments: tuple[str, ...], modified: tuple[int, ...]) -> ProgramHelp:
    """Asks for the help. `modified` is in the cache's key, as users rebuild their programs."""
    try:
        shown = _output([program, *arguments, "--help"], "", _HELP_SECONDS)
    except PassFailure:
        return ProgramHelp()
    options = dict(_LISTED_OPTION.findall(shown))
    valued = frozenset(name for name, value in options.items() if value)
    return ProgramHelp(frozenset(_LISTED_PASS.findall(shown)), frozenset(options), valued)


def _output(
    command: list[str],
    text: str,
    timeout: float,
    folder: str | None = None,
    name: str = "",
    environment: Mapping[str, str] = os.environ,
) -> str:
    name = name or Path(command[0]).name
    try:
        finished = subprocess.run(
            command,
            input=text,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            cwd=folder,
            # Naming the frames of a crash takes longer than most passes.
            env={**environment, "LLVM_DISABLE_SYMBOLIZATION": "1"},
        )
    except subprocess.TimeoutExpired:
        raise PassFailure("timeout", f"{name} ran past the time limit of {timeout:g} s.") from None
    except OSError as error:
        raise PassFailure("error", f"{command[0]} cannot be started: {error.strerror}.") from None
    diagnostic = _CRASH_REPORT.split(finished.stderr)[0].strip()[:LONGEST_DIAGNOSTIC]
    if finished.returncode < 0:
        raise PassFailure(
            "crash", f"{name} crashed with signal {-finished.returncode}.\n{diagnostic}".strip()
        )
    if finished.returncode:
        raise PassFailure("error", diagnostic or f"{name} exited with status {finished.returncode}.")
    if not finished.stdout.strip() and folder is None:
        raise PassFailure("error", f"{name} printed no module. Check that it is an MLIR `opt` program.")
    return finished.stdout


def _which(program: str) -> str | None:
    return shutil.which(os.path.expanduser(program))  # noqa: PTH111  (Path would drop a leading "./")


def _versioned_names() -> list[str]:
    names = (file.name for folder in os.get_exec_path() for file in Path(folder).glob(f"{MLIR_OPT}-*"))
    versions = {name: int(match[1]) for name in names if (match := _VERSIONED.fullmatch(name))}
    return sorted(versions, key=versions.__getitem__, reverse=True)
