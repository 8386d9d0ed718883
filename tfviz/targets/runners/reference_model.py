"""TOSA's reference model, which runs the same flatbuffer that `write` gives."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from tfviz import limits, scratch
from tfviz.engine import versions
from tfviz.errors import TfvizError
from tfviz.ir import Op, parse
from tfviz.ir.constants import blobs
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.editing.signatures import for_other_tools
from tfviz.ir.types import TensorType
from tfviz.targets.formats import tosa_files, tosa_tools
from tfviz.targets.formats.tosa_spelling import respell
from tfviz.targets.runners.model import (
    Arrays,
    Invocation,
    NotRun,
    Refused,
    Runner,
    Undefined,
    as_arguments,
    as_last_arguments,
    brief,
    entry_of,
    float_weights,
    one_by_one,
    tensor_types,
)

_NAME = "TOSA's reference model"
# Each complaint is a line that names a place in the model's source, and then the message.
_COMPLAINT = re.compile(r"^(?:REQUIRE|ERROR_IF|LEVEL_CHECK|ASSERTION|FATAL).* AT .*\n(.+)", re.MULTILINE)
# The reference model copies a constant several times as it reads a flatbuffer. It reads an input in half the
# time and memory, so the float weights of a larger model are given as inputs.
_MOST_BUILT_IN_BYTES = 100_000_000
# It computes on one core, so calls run side by side if each has room for 3 copies of the weights.
_MOST_AT_ONCE = 2
_MEMORY_PER_WEIGHT = 3
# Past this, a second call would add gigabytes to the peak of the whole check.
_MOST_BYTES_AT_ONCE = 4_000_000_000
_SETTINGS = {
    # With a debugger on its PATH, it would spend seconds on a backtrace of each failure.
    "PATH": "",
    # glibc then reuses freed blocks of up to 32 MB, where it would map and clear new pages for each.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
}


def _execute(invocation: Invocation, blob_folder: Path | None) -> list[Arrays]:
    entry = entry_of(parse(_entry_alone(for_other_tools(respell(invocation.text)))))
    calls = [as_arguments(inputs, entry) for inputs in invocation.calls]
    weights = float_weights(entry) if blob_folder else []
    weight_bytes = sum(blobs.file_of(op.literal, blob_folder or Path()).stat().st_size for op in weights)
    with scratch.folder() as name:
        folder, weight_files = Path(name), []
        if weight_bytes > _MOST_BUILT_IN_BYTES:
            entry = entry_of(parse(as_last_arguments(entry, weights)))
            for at, op in enumerate(weights):
                weight_files.append(f"weight{at}.npy")
                np.save(folder / weight_files[-1], np.asarray(blobs.load(op, blob_folder)))
        try:
            with (folder / "model.tosa").open("wb") as stream:
                stream.writelines(tosa_files.write_flatbuffer(entry.module.text, blob_folder))
        except TfvizError as error:
            raise NotRun(f"The module cannot be serialized: {brief(str(error))}") from None
        room = min(psutil.virtual_memory().available, _MOST_BYTES_AT_ONCE)
        at_once = _MOST_AT_ONCE if _MEMORY_PER_WEIGHT * _MOST_AT_ONCE * weight_bytes < room else 1
        return _run_calls(folder / "model.tosa", entry, calls, weight_files, at_once)


def _entry_alone(text: str) -> str:
    module = parse(text)
    rewriter = Rewriter(module)
    for function in set(module.functions.values()) - {module.entry}:
        rewriter.erase(function)
    return rewriter.text()


def run_file(file: Path, entry: Op, inputs: Arrays) -> Arrays:
    """Returns the results of the flatbuffer `file`, which was made of the function `entry`.

    The file's folder holds the inputs and the results while it runs.
    """
    return _run_calls(file, entry, [as_arguments(inputs, entry)], [], 1)[0]


def _run_calls(
    file: Path, entry: Op, calls: list[Arrays], weight_files: list[str], at_once: int
) -> list[Arrays]:
    """Runs each call in a process of its own, `at_once` at a time. `weight_files` follow its inputs."""
    names, types = tosa_files.tensor_names(entry.module.text), tensor_types(entry.terminator.operands)
    results = []
    for start in range(0, len(calls), at_once):
        with ExitStack() as stack:
            deadline = time.monotonic() + limits.RUN_SECONDS
            folders = [file.parent / f"call{slot}" for slot in range(min(at_once, len(calls) - start))]
            processes = [
                stack.enter_context(_started(file, folder, names, inputs, weight_files))
                for folder, inputs in zip(folders, calls[start:], strict=False)
            ]
            for process, folder in zip(processes, folders, strict=True):
                results.append(_results(process, folder, types, deadline))
    return results


@contextmanager
def _started(
    file: Path, folder: Path, names: tuple[list[str], list[str]], inputs: Arrays, weight_files: list[str]
) -> Iterator[subprocess.Popen[str]]:
    """Starts the reference model on one call, with its files in `folder`. On exit both are gone."""
    folder.mkdir()
    try:
        description = {
            "tosa_file": f"../{file.name}",
            "ifm_name": names[0],
            "ifm_file": [f"input{at}.npy" for at in range(len(inputs))]
            + [f"../{name}" for name in weight_files],
            "ofm_name": names[1],
            "ofm_file": [f"output{at}.npy" for at in range(len(names[1]))],
        }
        (folder / "test.json").write_text(json.dumps(description))
        for at, array in enumerate(inputs):
            np.save(folder / f"input{at}.npy", array)
        # The level is the validator's to judge, as a backend may have none.
        flags = [f"--test_desc={folder / 'test.json'}", "--tosa_level=NONE", "--terminate_early"]
        command = [tosa_tools.program("tosa_reference_model"), *flags]
        with subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            env=os.environ | _SETTINGS,
        ) as process:
            try:
                yield process
            finally:
                process.kill()
    finally:
        shutil.rmtree(folder)


def _results(
    process: subprocess.Popen[str], folder: Path, types: list[TensorType], deadline: float
) -> Arrays:
    """Waits for `process`, and returns the arrays that it wrote to `folder`."""
    try:
        stdout, stderr = process.communicate(timeout=deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        raise NotRun(f"{_NAME} ran past the time limit of {limits.RUN_SECONDS:g} s.", True) from None
    files = [folder / f"output{at}.npy" for at in range(len(types))]
    if process.returncode or not all(file.exists() for file in files):
        said = stderr + stdout
        reason = brief(found[1] if (found := _COMPLAINT.search(said)) else said.strip().rpartition("\n")[2])
        if "REQUIRE() fails" in said:
            raise Undefined(f"TOSA defines no result for these inputs ({reason})")
        if found:
            raise Refused(f"{_NAME} stopped: {reason}.")
        raise NotRun(f"{_NAME} stopped: {reason}.", process.returncode == -signal.SIGKILL)
    return [_loaded(np.load(file), type) for file, type in zip(files, types, strict=True)]


def _loaded(array: np.ndarray, type: TensorType) -> np.ndarray:
    """Returns `array` as `type`. NumPy's files have no name for bfloat16, and hold it as raw bytes."""
    return (array.view(type.dtype) if array.dtype.kind == "V" else array.astype(type.dtype)).reshape(
        type.sizes
    )


REFERENCE_MODEL = Runner(
    "reference-model",
    lambda: f"{_NAME} ({tosa_tools.identify()})",
    partial(one_by_one, _execute),
    partial(versions.of, tosa_tools.PACKAGE),
)
