"""The file format of a reproducer: one module, and comments that say how to run it and what goes wrong."""

import shlex
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

from tfviz.engine import versions
from tfviz.ir.elision import Elider
from tfviz.ir.syntax import bare_lines
from tfviz.pipelines import Pass, pipeline_text
from tfviz.probing.privacy import ShareableModule
from tfviz.record.folders import FolderRemover
from tfviz.record.sharing import KEPT_DIRECTIVE
from tfviz.wording import counted

_MOST_FAULT_LINES = 12


def reproducer(
    module: ShareableModule, passes: Sequence[Pass], target: str, fault: str, flags: str = ""
) -> str:
    """A standalone `.mlir` file for a bug report. The caller has confirmed that `module` shows `fault`.

    `flags` go on the end of the tfviz command, such as `--check` for wrong values.
    """
    command = ["tfviz", "lower", "reproducer.mlir", "--to", target]
    comments = [
        *f"Fault: {Elider().prose(fault.strip())}".splitlines()[:_MOST_FAULT_LINES],
        f"TensorFlow {versions.installed('tensorflow')}",
        f"RUN: {_run_line(passes)}",
        f"{shlex.join(command)} --passes={shlex.quote(pipeline_text(passes))} {flags}",
    ]
    lines = [f"// {line}" for line in comments]
    if module.kept:
        lines.append(
            f"{KEPT_DIRECTIVE} the fault needs the model's own values in {counted(module.kept, 'constant')}. "
            "Look at them before you share this file."
        )
    lines += bare_lines(module.text)
    return FolderRemover()("".join(f"{line.rstrip()}\n" for line in lines))


def _run_line(passes: Sequence[Pass]) -> str:
    commands: list[str] = []
    for tool, group in groupby(passes, lambda each: each.tool):
        pipeline = shlex.quote(f"builtin.module({pipeline_text(group)})")
        source = "" if commands else " %s"
        commands.append(f"{shlex.quote(Path(tool).name or 'tf-opt')}{source} --pass-pipeline={pipeline}")
    return " | ".join(commands) or "tf-opt %s"
