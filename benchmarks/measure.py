"""Time and peak memory of a command, with all its processes counted."""

import os
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import psutil

_SAMPLE_SECONDS = 0.1


def tree_memory(root: psutil.Process) -> int:
    """The proportional set size, which counts a page once however many forked processes share it."""
    total = 0
    with suppress(psutil.Error):
        for process in [root, *root.children(recursive=True)]:
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def measure(command: Sequence[str], cache: str = "", **options: Any) -> tuple[float, int, str]:
    """Seconds, peak bytes and standard output. Status 1 is a result in tfviz, so only others raise.

    tfviz's cache is the folder `cache`, or else an empty one.
    """
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryDirectory() as empty:
        options["env"] = {**options.get("env", os.environ), "TFVIZ_CACHE": cache or empty}
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, **options)
        root = psutil.Process(process.pid)
        peak = 0
        while process.returncode is None:
            sampled = time.perf_counter()
            peak = max(peak, tree_memory(root))
            # Reading the page tables of a large process is slow, and must not take a core from it.
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(_SAMPLE_SECONDS, 5 * (time.perf_counter() - sampled)))
        seconds = time.perf_counter() - started
        if process.returncode not in (0, 1):
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return seconds, peak, output.read()
