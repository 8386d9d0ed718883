"""Lowers seeded graphs with repairs, and judges each written file against TensorFlow's eager results.

    python -m conformance.fuzz tosa 2000          # seeds 0 to 1999
    python -m conformance.fuzz stablehlo 1 17     # seed 17 alone

The exit status is 1 where a graph is complete and wrong, or a default check cries wolf.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Literal

from tfviz.engine.libraries import SETTINGS

if __name__ == "__main__":
    # TensorFlow reads them as it is imported.
    os.environ.update(SETTINGS)

import numpy as np
import tensorflow as tf

import tfviz
from conformance.graphs import RandomGraph
from tfviz.checks import compare_all
from tfviz.engine import private
from tfviz.ir import parse
from tfviz.targets.runners.model import Arrays, NotRun, entry_of
from tfviz.targets.runners.reference_model import run_file

Outcome = Literal["right", "right but for rounding", "not complete", "wrong"]
_CHECKED_EVERY = 5
_GRAPHS_IN_A_PROCESS = 400


def _tosa(run: tfviz.Lowering, folder: Path) -> Callable[[Arrays], Arrays]:
    run.write(folder / "model.tosa")
    run.write(folder / "model.mlir")
    entry = entry_of(parse((folder / "model.mlir").read_text()))
    return lambda inputs: run_file(folder / "model.tosa", entry, inputs)


def _stablehlo(run: tfviz.Lowering, folder: Path) -> Callable[[Arrays], Arrays]:
    run.write(folder / "model.mlirbc")
    artifact = (folder / "model.mlirbc").read_bytes()
    dtypes, shapes = (
        [tf.as_dtype(tensor.dtype) for tensor in run.outputs],
        [tensor.shape for tensor in run.outputs],
    )
    return lambda inputs: [
        tensor.numpy()
        for tensor in private.call_module(artifact, list(map(tf.constant, inputs)), dtypes, shapes)
    ]


_FILES = {"tosa": _tosa, "stablehlo": _stablehlo}


def judge(seed: int, target: str) -> tuple[Outcome, str]:
    """Where the file's results differ, a check on the same inputs says whether rounding explains that."""
    is_stablehlo = target == "stablehlo"
    graph = RandomGraph(seed, has_wide_types=is_stablehlo, may_be_open=is_stablehlo)
    function = tf.function(graph.__call__, autograph=False).get_concrete_function(*graph.specs)
    run = tfviz.lower(function, target, repair=True)
    if run.status != "complete":
        return "not complete", " ".join(finding.message for finding in run.findings[:2])
    outcome: Outcome = "right"
    with tempfile.TemporaryDirectory() as folder:
        call = _FILES[target](run, Path(folder))
        for kind, inputs in graph.inputs():
            expected = [np.asarray(tensor.numpy()) for tensor in graph(*map(tf.constant, inputs))]
            try:
                outputs = compare_all(call(inputs), expected)
            except (NotRun, tf.errors.OpError) as error:
                return "wrong", f"on {kind} values: {error}"
            if not all(output.matches for output in outputs):
                if not (check := run.check(inputs)) and "all NaN" not in check.reason:
                    return "wrong", f"on {kind} values: {check.reason}"
                outcome = "right but for rounding"
    if seed % _CHECKED_EVERY == 0 and (check := run.check()).outcome == "mismatch":
        return "wrong", f"on the check's own values: {check.reason}"
    return outcome, ""


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m conformance.fuzz", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("target", choices=_FILES)
    parser.add_argument("count", type=int)
    parser.add_argument("first", type=int, nargs="?", default=0)
    arguments = parser.parse_args()
    counts: Counter[Outcome] = Counter()
    seeds = range(arguments.first, arguments.first + arguments.count)
    # XLA keeps all that it has compiled, and a process that holds thousands of programs crashes.
    with get_context("spawn").Pool(1, maxtasksperchild=_GRAPHS_IN_A_PROCESS) as pool:
        results = pool.imap(partial(judge, target=arguments.target), seeds)
        for seed, (outcome, detail) in zip(seeds, results, strict=True):
            counts[outcome] += 1
            if detail:
                print(f"seed {seed} is {outcome}: {detail}", flush=True)
    print(", ".join(f"{count:,} {outcome}" for outcome, count in counts.most_common()))
    return int(bool(counts["wrong"]))


if __name__ == "__main__":
    sys.exit(main())
