"""Arm's programs, from the package tosa-tools."""

from collections.abc import Iterable
from pathlib import Path

from tfviz.engine import selection, tools, versions
from tfviz.errors import InputError

PACKAGE = "tosa-tools"
PROFILES = ("pro_fp", "pro_int")
EXTENSIONS = (
    *("int16", "int4", "bf16", "fp8e4m3", "fp8e5m2", "fft", "variable", "controlflow"),
    *("doubleround", "inexactround", "dynamic"),
)
PROFILE_OF_EXTENSION = {
    **dict.fromkeys(("int16", "int4", "doubleround", "inexactround"), "pro_int"),
    **dict.fromkeys(("bf16", "fp8e4m3", "fp8e5m2", "fft"), "pro_fp"),
}
"""The profile that each of these extensions needs. The other extensions go with either."""
LEVELS = ("8k", "none")


def program(name: str) -> str:
    if package := selection.require().distribution(PACKAGE):
        path = Path(str(package.locate_file(f"tosa_tools/bin/{name}")))
        if path.is_file():
            return str(path)
    raise InputError(f"The engine lacks Arm's `{name}`. `tfviz engine` says how to renew it.")


def identify() -> str:
    return f"{PACKAGE} {versions.installed(PACKAGE)}"


def attached_target(
    profiles: Iterable[str] = PROFILES, extensions: Iterable[str] = EXTENSIONS, level: str = LEVELS[0]
) -> str:
    settings = {"profiles": ",".join(profiles), "extensions": ",".join(extensions)}
    chosen = " ".join(f"{name}={value}" for name, value in settings.items() if value)
    return f"--tosa-attach-target={chosen} level={level} specification_version=1.0"


def opt(text: str, *flags: str, output: str = tools.WRITTEN) -> bytes:
    """Runs `tosa-opt` on `text`, and returns the file that it writes. Raises `PassFailure` if it fails."""
    command = [program("tosa-opt"), "--mlir-print-op-on-diagnostic=false", *flags, "-o", output]
    return tools.written(command, text)
