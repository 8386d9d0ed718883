"""The file format of a reproducer: one module, and comments that say how to run it and what goes wrong."""

import shlex
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from tfviz.engine import versions
from tfviz.ir import parse
from tfviz.ir.constants.elision import Elider
from tfviz.ir.parsing.syntax import bare_lines
from tfviz.pipelines import MLIR_OPT, Pass, pipeline_text
from tfviz.probing.privacy import ShareableModule
from tfviz.record.folders import FolderRemover
from tfviz.record.sharing import KEPT_DIRECTIVE
from tfviz.targets import TARGETS
from tfviz.wording import counted

_MOST_FAULT_LINES = 12


def reproducer(
    module: ShareableModule, passes: Sequence[Pass], target: str, fault: str, flags: str | None = ""
) -> str:
    """Returns a standalone `.mlir` file for a bug report.

    The caller has confirmed that `passes` show `fault` on `module`. `flags` go on the end of the tfviz
    command, such as `--check` for wrong values. None means that no tfviz command shows the fault.
    """
    comments = []
    if not passes or not all(pass_.tool for pass_ in passes):
        comments.append(f"TensorFlow {versions.installed('tensorflow')}")
    # No flag of tf-opt runs TFLite's converter.
    if not any(pass_.is_converter for pass_ in passes):
        comments.append(f"RUN: {_run_line(passes)}")
    if flags is not None and _can_lower(module.text, passes, target):
        comments.append(f"{_tfviz_command(passes, target)} {flags}")
    return with_header(module, fault, comments)


def _can_lower(text: str, passes: Sequence[Pass], target: str) -> bool:
    """Returns whether `tfviz lower` takes the module as far as `passes`. `--then` needs a pass to name."""
    if not passes or not passes[0].is_appended:
        return True
    return any(each.name for each in passes) and not any(map(TARGETS[target].why_illegal, parse(text).ops))


def with_header(module: ShareableModule, fault: str, comments: Sequence[str]) -> str:
    """Returns `module` without locations, under comment lines that give `fault` and then `comments`."""
    described = f"Fault: {Elider().prose(fault.strip())}".splitlines()[:_MOST_FAULT_LINES]
    lines = [f"// {line}" for line in (*described, *comments)]
    if module.kept:
        lines.append(
            f"{KEPT_DIRECTIVE} the fault needs the model's own values in {counted(module.kept, 'constant')}. "
            "Look at them before you share this file."
        )
    lines += bare_lines(module.text)
    return FolderRemover()("".join(f"{line.rstrip()}\n" for line in lines))


def _program(pass_: Pass) -> tuple[str, ...]:
    """Returns the name of the program that runs a pass, and the program's other arguments."""
    return Path(pass_.tool).name or "tf-opt", *pass_.settings


def _pipeline_flag(passes: Sequence[Pass]) -> str:
    return f"--pass-pipeline={shlex.quote(f'builtin.module({pipeline_text(passes)})')}"


def _run_line(passes: Sequence[Pass]) -> str:
    commands: list[str] = []
    # A pass with no name stands for a second run of the program, which verifies what the first printed.
    for (program, has_name), group in groupby(passes, lambda pass_: (_program(pass_), bool(pass_.name))):
        together = list(group)
        words = [shlex.join(program) + ("" if commands else " %s")]
        if has_name and together[0].tool and not any(pass_.anchor for pass_ in together):
            # Only the program knows which of its passes run on functions, and it nests flags itself.
            words += [pass_.flag for pass_ in together]
        elif has_name:
            words.append(_pipeline_flag(together))
        if together[0].tool:
            words.append("--allow-unregistered-dialect")
        commands.append(" ".join(words))
    return " | ".join(commands) or "tf-opt %s"


def _tfviz_command(passes: Sequence[Pass], target: str) -> str:
    # tfviz verifies what a program prints without being asked to.
    passes = [pass_ for pass_ in passes if pass_.name] or passes
    appended = [pass_ for pass_ in passes if pass_.is_appended]
    own = [pass_ for pass_ in passes if pass_ not in appended]
    words = [shlex.join(["tfviz", "lower", "reproducer.mlir", "--to", target])]
    if own or not appended:
        words.append(f"--passes={shlex.quote(pipeline_text(own))}")
    brings_mlir_opt = target in TARGETS and TARGETS[target].ends_in_mlir_opt
    outside = [pass_ for pass_ in own if pass_.tool and not (pass_.tool == MLIR_OPT and brings_mlir_opt)]
    if outside:
        words.append(f"--tool {shlex.quote(_program(outside[0])[0])}")
    for program, group in groupby(appended, _program):
        words.append(f"--then {shlex.quote(f'{shlex.join(program)} {_pipeline_flag(list(group))}')}")
    return " ".join(words)
