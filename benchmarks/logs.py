"""Time and memory to open logs of growing size: `python benchmarks/logs.py`."""

import subprocess
import sys
import tempfile
from pathlib import Path

from measure import measure

LAYERS = (22, 66, 220)
TYPE = "tensor<8x8xf32>"
# From tensors to loops and on to the llvm dialect, with the usual clean-ups between.
PASSES = (
    "canonicalize,cse,convert-elementwise-to-linalg,canonicalize,cse,"
    "one-shot-bufferize{bufferize-function-boundaries},canonicalize,cse,convert-linalg-to-loops,canonicalize,cse,"
    "convert-scf-to-cf,canonicalize,cse,convert-math-to-llvm,convert-arith-to-llvm,canonicalize,cse,"
    "finalize-memref-to-llvm,convert-func-to-llvm,convert-cf-to-llvm,reconcile-unrealized-casts,canonicalize,cse"
)


def layer(number: int) -> str:
    names = ("arith.mulf", "arith.addf", "arith.subf")
    ops = [f"%v{at + 1} = {names[at % 3]} %v{at}, %v{at // 2} : {TYPE}" for at in range(20)]
    return "\n".join(
        [f"func.func @layer{number}(%v0: {TYPE}) -> {TYPE} {{", *ops, f"return %v20 : {TYPE}", "}\n"]
    )


def main() -> None:
    print("| log | time | peak memory |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "dumps.log")
        for layers in LAYERS:
            command = [
                "mlir-opt-19",
                f"--pass-pipeline=builtin.module({PASSES})",
                "--mlir-print-ir-after-all",
            ]
            with log.open("w") as dumps:
                subprocess.run(
                    command,
                    input="".join(map(layer, range(layers))),
                    text=True,
                    stdout=subprocess.DEVNULL,
                    stderr=dumps,
                    check=True,
                )
            seconds, peak, _ = measure([sys.executable, "-m", "tfviz", "show", str(log)])
            print(
                f"| {log.stat().st_size / 1e6:.0f} MB | {seconds:.1f} s | {peak / 1e9:.2f} GB |", flush=True
            )


if __name__ == "__main__":
    main()
