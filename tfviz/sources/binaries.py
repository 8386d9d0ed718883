"""Prints MLIR bytecode, StableHLO's artifacts and TOSA's flatbuffers as text."""

import mmap
import struct
from collections.abc import Callable
from pathlib import Path

from flatbuffers.table import Table

from tfviz import engine, files, limits
from tfviz.engine import Libraries, tools
from tfviz.engine.interpreter import OWN
from tfviz.errors import Failure, InputError
from tfviz.ir.dialects.stablehlo import find_artifact
from tfviz.ir.editing.grafting import EMPTY_MODULE
from tfviz.targets.formats import tosa_files, tosa_tools

_BYTECODE_START = b"ML\xefR"
_HEAD_BYTES = 64
# The place of that field in the schema of JAX's `Exported`.
_PLATFORMS = 9
_MOST_PLATFORMS = 8


def is_binary(head: bytes) -> bool:
    """Whether a file that starts with `head` is MLIR bytecode or a TOSA flatbuffer."""
    return head.startswith(_BYTECODE_START) or head[4:8] == tosa_files.IDENTIFIER


def holds_artifact(path: Path) -> bool:
    """Whether the file is a flatbuffer around a portable artifact, as `Exported.serialize` gives."""
    return _artifact_in(path) is not None


def platform_of(path: Path) -> int:
    """Returns the index of the CPU among the platforms that a serialized export lists, or else 0."""
    if is_binary(files.read_start(path, _HEAD_BYTES)):
        return 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        try:
            exported = Table(data, struct.unpack_from("<I", data)[0])
            field = exported.Offset(4 + 2 * _PLATFORMS)
            places = range(min(exported.VectorLen(field), _MOST_PLATFORMS)) if field else ()
            return [exported.String(exported.Vector(field) + 4 * at) for at in places].index(b"cpu")
        except (struct.error, TypeError, ValueError):
            return 0


def print_as_text(path: Path, destination: Path, name: str) -> None:
    """Writes the module of the binary file `path` as text. `name` is what messages call it."""
    head = files.read_start(path, _HEAD_BYTES)
    if head[4:8] == tosa_files.IDENTIFIER:
        _print_flatbuffer(path, destination, name)
    elif artifact := _artifact_in(path):
        _print_artifact(path, *artifact, destination, name)
    else:
        _print_bytecode(path, destination, name)


def _artifact_in(path: Path) -> tuple[tuple[int, int], str] | None:
    """Returns the span and the version of the portable artifact that a file is, or holds."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        is_bytecode = data[:4] == _BYTECODE_START
        found = find_artifact(data[:_HEAD_BYTES] if is_bytecode else data)  # type: ignore[arg-type]
        if found is None or 0 < found[0] < 4:
            return None
        # In a flatbuffer, a vector's length stands just before it.
        length = len(data) if is_bytecode else struct.unpack_from("<I", data, found[0] - 4)[0]
        return ((found[0], found[0] + length), found[1]) if found[0] + length <= len(data) else None


def _print_artifact(path: Path, span: tuple[int, int], version: str, destination: Path, name: str) -> None:
    reason = _refusal(lambda: _in_worker("with_wheel", path, span, destination))
    jaxlib = OWN.version("jaxlib")
    if reason and jaxlib:
        reason = _refusal(lambda: _in_worker("with_jaxlib", path, span, destination))
    if not reason:
        return
    readers = f"neither TensorFlow 2.18 nor your jaxlib {jaxlib} can" if jaxlib else "TensorFlow 2.18 cannot"
    raise InputError(
        f"{name} is a portable artifact of StableHLO {version}, which {readers} read. It may be cut short. "
        f"If not, run `pip install {'--upgrade ' if jaxlib else ''}jax` beside tfviz, which then reads it. "
        "Or save the module as text where it was exported: `exported.mlir_module()`."
    )


def _print_flatbuffer(path: Path, destination: Path, name: str) -> None:
    version = tosa_files.version_of(path)
    if version and version < (1, 0):
        raise InputError(
            f"{name} is a flatbuffer of TOSA {'.'.join(map(str, version))}, and Arm's tools read only "
            "1.0 and later. Export the model again, or print it as MLIR with the tools of that version."
        )
    flag = f"--tosa-deserialize=tosa-flatbuffer-filename={tools.GIVEN}"
    if reason := _refusal(lambda: _with_program(tosa_tools.program("tosa-opt"), [flag], path, destination)):
        reason = reason.rpartition("error: ")[2].replace(f" '{tools.GIVEN}'", "")
        raise InputError(f"Arm's tools cannot read {name}: {reason}. Write or download it again.")


def _print_bytecode(path: Path, destination: Path, name: str) -> None:
    flags = [tools.GIVEN, "--allow-unregistered-dialect"]
    readers = [lambda: _with_program(tosa_tools.program("tosa-opt"), flags, path, destination)]
    if mlir_opt := tools.find(tools.MLIR_OPT):
        readers.append(lambda: _with_program(mlir_opt, flags, path, destination))
    span = 0, path.stat().st_size
    readers.append(lambda: _in_worker("with_wheel", path, span, destination))
    if OWN.version("jaxlib"):
        readers.append(lambda: _in_worker("with_jaxlib", path, span, destination))
    if all(map(_refusal, readers)):
        raise InputError(
            f"{name} is MLIR bytecode that no program here can read. If the file is whole, print it as text "
            "with the `opt` program of the tool that wrote it."
        )


def _refusal(read: Callable[[], None]) -> str:
    try:
        read()
    except Failure as failure:
        return failure.diagnostic.strip().partition("\n")[0][:300].rstrip(".") or "it failed"
    return ""


def _with_program(program: str, flags: list[str], path: Path, destination: Path) -> None:
    command = [program, *flags, "--mlir-print-debuginfo", "-o", tools.WRITTEN]
    destination.write_bytes(tools.written(command, EMPTY_MODULE, given=path))


def _in_worker(function: str, path: Path, span: tuple[int, int], destination: Path) -> None:
    is_own = function == "with_jaxlib"
    engine.call(
        f"tfviz.sources.stablehlo.printers:{function}",
        path,
        span,
        destination,
        returns=None,
        timeout=limits.IMPORT_SECONDS,
        needs=Libraries.NONE if is_own else Libraries.PASS_RUNNER,
        interpreter=OWN if is_own else None,
    )
