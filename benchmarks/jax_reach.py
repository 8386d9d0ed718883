"""Takes architectures from JAX to a checked `.tosa` file, and prints a table for the benchmarks page.

Usage: KERAS_BACKEND=jax python benchmarks/jax_reach.py [NAME...]
"""

import sys
import tempfile
import time
from pathlib import Path

from jax_models import MODELS

import tfviz


def main() -> None:
    print("| model | ops | stock | repaired | check | largest error | file | seconds |")
    print("| --- | --- | --- | --- | --- | --- | --- | --- |")
    for name in sys.argv[1:] or MODELS:
        source = MODELS[name]()
        stock = tfviz.lower(source, "tosa")
        started = time.perf_counter()
        run = tfviz.lower(source, "tosa", repair=True)
        check = run.check()
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "model.tosa")
            if run.status == "complete":
                run.write(file)
            size = f"{file.stat().st_size / 1e6:.1f} MB" if file.exists() else ""
        error = "" if check.max_error is None else f"{check.max_error:.1g}"
        cells = (name, f"{run.table().entered.sum():,}", f"{stock.status}, {stock.coverage:.0%}", run.status)
        cells += (check.outcome, error, size, f"{time.perf_counter() - started:.0f}")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
