"""Reproducers for Arm's converter. It reads only flatbuffers, so each holds one in its comments."""

import base64
import gzip
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tfviz import engine, limits, scratch
from tfviz.diagnosis.diagnosis import Diagnosis
from tfviz.diagnosis.dynamism import is_dynamic
from tfviz.errors import InputError, PassFailure, WorkerError
from tfviz.ir import Module, Op, parse
from tfviz.ir.constants.elision import Elider
from tfviz.probing.privacy import ShareableModule
from tfviz.probing.reproducer import with_header
from tfviz.targets.formats.tflite_converter import PACKAGE, convert

# Each try reads the whole model and starts the converter.
COST_OF_A_TRY = 10
# Packed, a megabyte of ones takes about 20 lines.
_LARGEST_FILE_BYTES = 50 * limits.MB
_LINE_LENGTH = 96

Shows = Callable[[Module, str | PassFailure], bool]
"""Tells whether there is the fault, given a `tfl` module and what the converter made of it."""


@dataclass(frozen=True)
class _OneOpModel:
    content: bytes
    module: ShareableModule
    converted: str | PassFailure


def tflite_reproducer(
    diagnosis: Diagnosis, op: Op | None, shows: Shows, fault: str, is_of_values: bool = False
) -> str:
    """Returns a reproducer of `op` alone, or an empty string if the converter does not show the fault on it.

    Ones in place of the weights could hide a fault that `is_of_values`, so there they become inputs.
    """
    if op is None or not op.origin or op.regions or op.callees or not diagnosis.record.is_named:
        return ""
    choices = ["inputs" if is_of_values else "ones"]
    if any(value.is_constant for value in op.operands):
        choices.append("kept")
    for weights in choices:
        model = _one_op_model(diagnosis, op, weights)
        if model is not None and shows(parse(model.module.text), model.converted):
            return _as_file(diagnosis, model, fault, is_of_values)
    return ""


def _one_op_model(diagnosis: Diagnosis, op: Op, weights: str) -> _OneOpModel | None:
    record, prober = diagnosis.record, diagnosis.prober
    if prober is None or prober.is_spent:
        return None
    prober.charge("", COST_OF_A_TRY)
    with scratch.folder() as folder:
        file = Path(folder, "reproducer.tflite")
        try:
            text, kept = engine.call(
                "tfviz.sources.tflite.isolating:isolate_op",
                Path(record.source),
                record.arguments.get("signature"),
                op.origin,
                weights,
                not any(map(is_dynamic, (*op.operands, *op.results))),
                file,
                returns=tuple[str, int],
                timeout=limits.IMPORT_SECONDS,
            )
        except (InputError, WorkerError):
            # The file has changed since it was lowered, or TensorFlow cannot import the op alone.
            return None
        if not text or file.stat().st_size > _LARGEST_FILE_BYTES:
            return None
        converted: str | PassFailure
        try:
            converted = convert(file, Path(folder))
        except PassFailure as failure:
            converted = failure
        return _OneOpModel(file.read_bytes(), ShareableModule(text, kept), converted)


def _as_file(diagnosis: Diagnosis, model: _OneOpModel, fault: str, is_of_values: bool) -> str:
    # Base 32 has no slashes, which would be taken for folders when the file is shared.
    encoded = base64.b32encode(gzip.compress(model.content, mtime=0)).decode()
    comments = [
        f"{PACKAGE} {diagnosis.record.versions.get(PACKAGE, '')}",
        "The converter reads only flatbuffers. The first command unpacks the one that the module shows.",
        "RUN: sed -n 's|^// TFLITE: ||p' %s | base32 -d | gunzip > reproducer.tflite",
        f"RUN: {PACKAGE} reproducer.tflite --text",
        f"tfviz lower reproducer.tflite --to {diagnosis.target.name}{' --check' if is_of_values else ''}",
    ]
    if is_of_values:
        comments.append("Confirmed: the op has the faulty form, and it lowers. Its values were not compared.")
    comments += [f"TFLITE: {line}" for line in textwrap.wrap(encoded, _LINE_LENGTH)]
    shown = ShareableModule(Elider().module(model.module.text), model.module.kept)
    return with_header(shown, fault.replace("`", ""), comments)
