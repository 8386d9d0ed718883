"""Runs Vela in a worker. Each file gets a process of its own, since Vela crashes on some."""

import csv
import os
import re
import signal
import sys
from importlib import metadata
from pathlib import Path

from ethosu.vela import vela

from tfviz.targets.formats.model import Estimate

_KIB = 1024
_ON_THE_CPU = re.compile(r"CPU operators = ([1-9]\d*)")
_PARAGRAPH = re.compile(r"\n(?=\w+:\n)")
_MOST_REASON_CHARACTERS = 300


def compile_each(files: list[Path], accelerator: str) -> list[Estimate | str]:
    """Returns Vela's estimate for each TOSA file, or its reason against it. It writes beside the files."""
    return [_compile(file, accelerator) for file in files]


def _compile(file: Path, accelerator: str) -> Estimate | str:
    folder = file.with_suffix("")
    folder.mkdir()
    log, refusal = folder / "log", folder / "refusal"
    if not (child := os.fork()):
        try:
            with log.open("w") as stream:
                for descriptor in (1, 2):
                    os.dup2(stream.fileno(), descriptor)
            vela.main([str(file), "--accelerator-config", accelerator, "--output-dir", str(folder)])
        except BaseException as error:
            refusal.write_text(str(error), encoding="utf-8")
        finally:
            sys.stdout.flush()
            os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    said = log.read_text(encoding="utf-8", errors="replace")
    if status:
        return f"Vela crashes on it ({signal.Signals(-status).name if status < 0 else f'status {status}'})"
    summary = next(folder.glob("*_summary_*.csv"), None)
    if refusal.exists() or summary is None:
        return _reason(
            refusal.read_text(encoding="utf-8") if refusal.exists() else said.strip().rpartition("\n")[2]
        )
    if _ON_THE_CPU.search(said):
        return "Vela leaves it to the CPU"
    with summary.open(encoding="utf-8") as stream:
        return _estimate(next(csv.DictReader(stream)))


def _reason(message: str) -> str:
    # A validation error has a paragraph for each op, and those on its constants add nothing.
    paragraphs = _PARAGRAPH.split(
        message.removeprefix("Compilation failed:").replace("Validation error:", "")
    )
    own = [each for each in paragraphs if each.strip() and not each.startswith("Const:")] or paragraphs
    words = " ".join(" ".join(own).replace("\n - ", " ").split())
    return f"Vela says: {words[:_MOST_REASON_CHARACTERS].rstrip('.')}"


def _estimate(row: dict[str, str]) -> Estimate:
    def used(*memories: str) -> int:
        return round(sum(float(row[f"{memory}_memory_used"]) for memory in memories) * _KIB)

    return Estimate(
        f"Vela {metadata.version('ethos-u-vela')}",
        f"{row['system_config']}, {row['memory_mode']}",
        used("sram"),
        used("on_chip_flash", "off_chip_flash"),
        used("dram"),
        round(float(row["cycles_total"])),
    )
