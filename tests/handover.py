"""Today's tools, as their users run them. None of it goes through tfviz."""

import subprocess
import sys
from pathlib import Path

import numpy as np

PROGRAMS = Path(sys.executable).parent
_TARGET = "profiles=pro_int,pro_fp extensions=controlflow,bf16,int16 level=8k specification_version=1.0"


def output(program, *arguments):
    done = subprocess.run([PROGRAMS / program, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:2000]
    return done.stdout


def validated(path):
    """The module as Arm's validator prints it."""
    if path.suffix == ".tosa":
        output("tosa-translate", "--deserialize", path, "-o", path := path.with_suffix(".read"))
    return output(
        "tosa-opt", path, f"--tosa-attach-target={_TARGET}", "--tosa-validate=strict-op-spec-alignment"
    )


def on_iree(path, *inputs, results=1):
    folder = path.parent
    flags = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=host"]
    output("iree-compile", *flags, path, "-o", folder / "module.vmfb")
    for at, array in enumerate(inputs):
        np.save(folder / f"in{at}.npy", array)
    output(
        "iree-run-module",
        f"--module={folder / 'module.vmfb'}",
        "--function=main",
        *(f"--input=@{folder}/in{at}.npy" for at in range(len(inputs))),
        *(f"--output=@{folder}/out{at}.npy" for at in range(results)),
    )
    return [np.load(folder / f"out{at}.npy") for at in range(results)]


def on_reference_model(path, inputs, outputs):
    """`inputs` maps names to arrays, and `outputs` lists names."""
    for at, array in enumerate(inputs.values()):
        np.save(path.parent / f"in{at}.npy", array)
    lists = {
        "ifm_name": inputs,
        "ifm_file": [f"in{at}.npy" for at in range(len(inputs))],
        "ofm_name": outputs,
        "ofm_file": [f"out{at}.npy" for at in range(len(outputs))],
    }
    places = [f"--tosa_file={path.name}", f"--flatbuffer_dir={path.parent}", f"--output_dir={path.parent}"]
    output("tosa_reference_model", *places, *(f"--{key}={','.join(one)}" for key, one in lists.items()))
    return [np.load(path.parent / name) for name in lists["ofm_file"]]
