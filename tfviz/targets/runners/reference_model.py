"""TOSA's reference model, which runs the same flatbuffer that `write` gives."""

import json
import os
import re
import signal
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from tfviz import limits, scratch
from tfviz.errors import TfvizError
from tfviz.ir import Op, parse
from tfviz.ir.rewriter import Rewriter
from tfviz.ir.signatures import for_other_tools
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
    brief,
    entry_of,
    one_by_one,
    tensor_types,
)

_NAME = "TOSA's reference model"
# Each complaint is a line that names a place in the model's source, and then the message.
_COMPLAINT = re.compile(r"^(?:REQUIRE|ERROR_IF|LEVEL_CHECK|ASSERTION|FATAL).* AT .*\n(.+)", re.MULTILINE)


def _execute(invocation: Invocation, blob_folder: Path | None) -> list[Arrays]:
    entry = entry_of(parse(_entry_alone(for_other_tools(respell(invocation.text)))))
    with scratch.folder() as name:
        folder = Path(name)
        try:
            with (folder / "model.tosa").open("wb") as stream:
                stream.writelines(tosa_files.write_flatbuffer(entry.module.text, blob_folder))
        except TfvizError as error:
            raise NotRun(f"The module cannot be serialized: {brief(str(error))}") from None
        return [run_file(folder / "model.tosa", entry, arrays) for arrays in invocation.calls]


def _entry_alone(text: str) -> str:
    module = parse(text)
    rewriter = Rewriter(module)
    for function in set(module.functions.values()) - {module.entry}:
        rewriter.erase(function)
    return rewriter.text()


def run_file(file: Path, entry: Op, inputs: Arrays) -> Arrays:
    """`entry` is the function that the flatbuffer was made of. The file's folder gets the arrays too."""
    folder, (input_names, output_names) = file.parent, tosa_files.tensor_names(entry.module.text)
    description = {
        "tosa_file": file.name,
        "ifm_name": input_names,
        "ifm_file": [f"input{at}.npy" for at in range(len(input_names))],
        "ofm_name": output_names,
        "ofm_file": [f"output{at}.npy" for at in range(len(output_names))],
    }
    (folder / "test.json").write_text(json.dumps(description))
    for at, array in enumerate(as_arguments(inputs, entry)):
        np.save(folder / f"input{at}.npy", array)
    command = [tosa_tools.program("tosa_reference_model"), f"--test_desc={folder / 'test.json'}"]
    try:
        # The level is the validator's to judge, as a backend may have none.
        # With a debugger on its PATH, it would spend seconds on a backtrace of each failure.
        finished = subprocess.run(
            [*command, "--tosa_level=NONE", "--terminate_early"],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=limits.RUN_SECONDS,
            env=os.environ | {"PATH": ""},
        )
    except subprocess.TimeoutExpired as error:
        raise NotRun(f"{_NAME} ran past the time limit of {error.timeout:g} s.", True) from None
    types = tensor_types(entry.terminator.operands)
    files = [folder / f"output{at}.npy" for at in range(len(types))]
    if finished.returncode or not all(file.exists() for file in files):
        said = finished.stderr + finished.stdout
        reason = brief(found[1] if (found := _COMPLAINT.search(said)) else said.strip().rpartition("\n")[2])
        if "REQUIRE() fails" in said:
            raise Undefined(f"TOSA defines no result for these inputs ({reason})")
        if found:
            raise Refused(f"{_NAME} stopped: {reason}.")
        raise NotRun(f"{_NAME} stopped: {reason}.", finished.returncode == -signal.SIGKILL)
    return [_loaded(np.load(file), type) for file, type in zip(files, types, strict=True)]


def _loaded(array: np.ndarray, type: TensorType) -> np.ndarray:
    """NumPy's files have no name for bfloat16."""
    return (array.view(type.dtype) if array.dtype.kind == "V" else array.astype(type.dtype)).reshape(
        type.sizes
    )


REFERENCE_MODEL = Runner(
    "reference-model",
    lambda: f"{_NAME} ({tosa_tools.identify()})",
    partial(one_by_one, _execute),
    (tosa_tools.PACKAGE,),
)
