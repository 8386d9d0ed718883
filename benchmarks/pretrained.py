"""Repairs, checks and writes pretrained checkpoints, then gives each file to the tools that users have.

Name checkpoints on the command line to run only those. The first run downloads about 3 GB.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import measure

from tfviz.targets.formats import tosa_tools

CHECKPOINTS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "microsoft/resnet-50",
    "openai/whisper-tiny",
    "google-t5/t5-small",
    "distilbert/distilgpt2",
    "google/vit-base-patch16-224",
    "google-bert/bert-base-cased",
    "FacebookAI/xlm-roberta-base",
)
FILES = {"tosa": "out.tosa", "stablehlo": "out.mlirbc"}
PROGRAMS = Path(sys.executable).parent


def succeeds(*command: object) -> bool:
    return subprocess.run(list(map(str, command)), check=False, capture_output=True).returncode == 0


def is_accepted(module: Path) -> bool:
    """Arm's tools read a flatbuffer back and validate it. IREE then compiles that, as it does an artifact."""
    if module.suffix == ".tosa":
        flatbuffer, module = module, module.with_suffix(".mlirbc")
        reading = f"--tosa-deserialize=tosa-flatbuffer-filename={flatbuffer}"
        validating = [tosa_tools.attached_target(), "--tosa-validate=strict-op-spec-alignment"]
        if not succeeds(
            PROGRAMS / "tosa-opt", os.devnull, reading, *validating, "--emit-bytecode", "-o", module
        ):
            return False
    flags = ["--iree-hal-target-backends=llvm-cpu", "--iree-llvmcpu-target-cpu=host"]
    return succeeds(PROGRAMS / "iree-compile", *flags, module, "-o", module.with_suffix(".vmfb"))


def row(checkpoint: str, target: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        module = Path(folder, FILES[target])
        options = ["--to", target, "--repair", "--check", "--json", "-o", str(module)]
        seconds, peak, output = measure([str(PROGRAMS / "tfviz"), "lower", checkpoint, *options])
        result = json.loads(output)
        check = result["check"]
        return [
            checkpoint,
            target,
            result["status"],
            f"{check['outcome']} {check['reason']}".strip(),
            "" if check["max_error"] is None else f"{check['max_error']:.1e}",
            f"{seconds:.0f} s",
            f"{peak / 1e9:.1f} GB",
            f"{module.stat().st_size / 1e6:.0f} MB" if module.exists() else "none",
            "yes" if is_accepted(module) else "no",
        ]


def main() -> int:
    print("| checkpoint | target | status | check | largest error | time | peak memory | file | accepted |")
    print("| --- " * 9 + "|")
    has_failed = False
    for checkpoint in sys.argv[1:] or CHECKPOINTS:
        for target in FILES:
            cells = row(checkpoint, target)
            print(f"| {' | '.join(cells)} |", flush=True)
            has_failed |= (cells[2], cells[3], cells[-1]) != ("complete", "match", "yes")
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
