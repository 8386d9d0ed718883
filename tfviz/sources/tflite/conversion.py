"""Takes a module in the `tfl` dialect through Arm's converter, by way of the file that it stands for."""

from collections.abc import Sequence
from pathlib import Path

from tfviz import engine, limits, scratch
from tfviz.engine import Libraries
from tfviz.errors import InputError, PassFailure, WorkerError
from tfviz.ir import Module, Op, parse
from tfviz.ir.attributes import encode
from tfviz.ir.constants import blobs
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.sources.program import FileEdit
from tfviz.sources.tflite.replacements import (
    custom_name,
    operand_places,
    replacements_in,
    with_held_ops,
)
from tfviz.targets.formats import tflite_converter

_EDITS = "tfviz.edits"
_Edits = tuple[FileEdit, ...]


class TfliteConversion:
    """The chosen part of a model as a file, and what edits and the converter have made of it so far.

    A module says which edits its file has had, in an attribute. An op that a repair replaced, or that is
    set aside, becomes a custom op in the file, and takes the place of that op in the converter's result.
    """

    def __init__(self) -> None:
        self._folder = scratch.folder()
        self.file = self._file_after(())
        self._edited: dict[_Edits, tuple[str, int] | str] = {}
        self._converted: dict[str, str | PassFailure] = {}

    def edit(self, text: str, edit: FileEdit) -> tuple[str, int]:
        """Implements `Converter.edit` for a `.tflite` file."""
        edits = (*_edits_of(parse(text)), edit)
        if edits not in self._edited:
            try:
                self._edited[edits] = engine.call(
                    "tfviz.sources.tflite.editing:edit_file",
                    *(self._file_after(edits[:-1]), edit, self._file_after(edits)),
                    returns=tuple[str, int] | str,
                    timeout=limits.IMPORT_SECONDS,
                )
            except WorkerError as error:
                self._edited[edits] = f"TFLite did not finish: {str(error).splitlines()[0]}"
        if isinstance(result := self._edited[edits], str):
            raise InputError(result)
        if not result[1]:
            return text, 0
        rewriter = Rewriter(parse(result[0]))
        rewriter.set_attributes(rewriter.module.ops[0], {_EDITS: encode(edits)})
        return rewriter.text(), result[1]

    def convert(self, text: str, aside: Sequence[Op], folder: Path | None) -> str:
        """Implements `Converter.convert` with Arm's converter."""
        module = parse(text)
        held = [*replacements_in(module), *aside]
        converted = self._convert_file(_edits_of(module), held)
        converted = with_held_ops(converted, held) if held else converted
        if folder is None:
            return converted
        for weight in blobs.listed(converted):
            if not (link := blobs.file_of(weight, folder)).exists():
                link.hardlink_to(blobs.file_of(weight, Path(self._folder.name)))
        return converted

    def _convert_file(self, edits: _Edits, held: list[Op]) -> str:
        places = [(op.origin, custom_name(at), operand_places(op)) for at, op in enumerate(held)]
        if (key := repr((edits, places))) not in self._converted:
            file = self._file_after(edits)
            with scratch.folder() as folder:
                if held:
                    original, file = file, Path(folder, file.name)
                    engine.call(
                        "tfviz.sources.tflite.holding:write_held",
                        *(original, places, file),
                        returns=None,
                        timeout=limits.IMPORT_SECONDS,
                        needs=Libraries.PASS_RUNNER,
                    )
                try:
                    self._converted[key] = tflite_converter.convert(file, Path(self._folder.name))
                except PassFailure as failure:
                    self._converted[key] = failure
        if isinstance(result := self._converted[key], PassFailure):
            raise result
        return result

    def _file_after(self, edits: _Edits) -> Path:
        # The converter puts the file's name into locations, so all versions have the same.
        folder = Path(self._folder.name, *edits)
        folder.mkdir(exist_ok=True)
        return folder / "model.tflite"


def _edits_of(module: Module) -> _Edits:
    return tuple(module.ops[0].attribute(_EDITS, ()))
