"""Runs a module of the llvm dialect in MLIR's own JIT, which comes with mlir-opt."""

import io
import math
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from tfviz import limits, scratch
from tfviz.engine import tools
from tfviz.ir import parse
from tfviz.ir.constants import blobs
from tfviz.ir.dialects.llvm_driver import DRIVER, with_driver
from tfviz.targets.runners.model import (
    Arrays,
    Invocation,
    NotRun,
    Refused,
    Runner,
    brief,
    entry_of,
    one_by_one,
)


def _program() -> Path:
    """Returns the JIT's program, which LLVM 20 renamed."""
    if found := tools.find(tools.MLIR_OPT):
        opt = Path(found).resolve()
        for name in ("mlir-runner", "mlir-cpu-runner"):
            if (program := opt.with_name(opt.name.replace("mlir-opt", name))).is_file() and program != opt:
                return program
    raise NotRun("No `mlir-runner` or `mlir-cpu-runner` lies next to `mlir-opt`. Install the tools of MLIR.")


def _execute(invocation: Invocation, blob_folder: Path | None) -> list[Arrays]:
    return [_call(invocation.text, inputs, invocation.like, blob_folder) for inputs in invocation.calls]


def _call(text: str, inputs: Arrays, like: Arrays, blob_folder: Path | None) -> Arrays:
    program, module = _program(), parse(text)
    text = with_driver(entry_of(module), inputs, like)
    with scratch.folder() as folder, Path(folder, "module.mlir").open("w", encoding="utf-8") as file:
        file.writelines(blobs.expand(text, blob_folder) if blob_folder else [text])
        file.flush()
        command = [str(program), file.name, "-O2", "-e", DRIVER, "--entry-point-result=void"]
        try:
            finished = subprocess.run(command, capture_output=True, timeout=limits.RUN_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise NotRun(f"{program.name} ran past the time limit of {error.timeout:g} s.", True) from None
    if finished.returncode:
        reason = "it crashed" if finished.returncode < 0 else brief(finished.stderr.decode(errors="replace"))
        raise (Refused if finished.returncode > 0 else NotRun)(
            f"{program.name} cannot run the module: {reason}"
        )
    output = io.BytesIO(finished.stdout)
    return [_read(output, array) for array in like]


def _read(output: io.BytesIO, like: np.ndarray) -> np.ndarray:
    shape = np.frombuffer(output.read(8 * like.ndim), np.int64).tolist()
    data = np.frombuffer(output.read(math.prod(shape) * like.itemsize), np.uint8)
    return (data & 1 if like.dtype.kind == "b" else data).view(like.dtype).reshape(shape)


JIT = Runner("jit", lambda: _program().name, partial(one_by_one, _execute))
