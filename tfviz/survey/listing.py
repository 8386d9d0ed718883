"""The models of a survey, from arguments and from text and CSV files."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfviz import files, limits
from tfviz.errors import InputError, unknown
from tfviz.runner.source_files import files_of_model
from tfviz.sources.huggingface import ARCHITECTURES, recognise
from tfviz.sources.inputs import as_names, as_specs
from tfviz.survey.model import Model
from tfviz.survey.sheets import Listing, is_sheet, read_sheet, tab_joined

_TABLE_SUFFIXES = (".csv", ".tsv")
_FIELDS = ("model", "inputs", "outputs", "signature")
_INPUT_START = re.compile(r"[\s;,]+(?=[A-Za-z_][^\s=;,]*=)")
# A name with no shape, such as `past_length`. In `2 x 3` and `2 x None`, the words belong to the shape.
_BARE_NAME_START = re.compile(
    r"(?<![\s;,=:(\[]),?[\s;]+(?!x\s+(?:[\d?-]|none\b)|none\b)(?=[a-z_])", re.IGNORECASE
)
_BARE_SHAPE = re.compile(r"[(\[]?[\d?][\d\s,x×?-]*[)\]]?")
_COMMENT = re.compile(r"(^|\s)#.*")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LIST_BYTES = 10 * limits.MB


def read_models(models: Any, inputs: Any = None) -> tuple[tuple[Model, ...], tuple[str, ...]]:
    """Returns the distinct models, uniquely named, and notes on the lists. `inputs` is the default."""
    shared, notes = tuple(map(str, as_specs(inputs))), list[str]()
    listed = (model for item in as_items(models) for model in _expand(item, notes))
    distinct = list(dict.fromkeys(replace(model, inputs=model.inputs or shared) for model in listed))
    if not distinct:
        raise InputError('There are no models to survey. Name some, or ask for "all" architectures.')
    for note in notes:
        warnings.warn(note, stacklevel=4)
    return _uniquely_named(distinct), tuple(notes)


def as_items(models: Any) -> list[Any]:
    """Returns the `models` argument of a survey as a list, be it one item or several."""
    is_single = isinstance(models, str | Mapping) or not isinstance(models, Iterable)
    return [models] if is_single else list(models)


def files_of_models(items: list[Any]) -> files.Sources:
    """Returns the list files among `items`, and the files of every model that `items` name."""
    listed = [model.source for item in items for model in _expand(item, [])]
    return tuple(file for source in (*filter(_is_list, items), *listed) for file in files_of_model(source))


def _is_list(item: Any) -> bool:
    return isinstance(item, str | os.PathLike) and os.fspath(item).lower().endswith(
        (".txt", *_TABLE_SUFFIXES)
    )


def _expand(item: Any, notes: list[str]) -> Iterable[Model]:
    if isinstance(item, Mapping):
        return [_from_fields(item)]
    name = os.fspath(item) if isinstance(item, os.PathLike) else item
    if not isinstance(name, str):
        return [_model(item)]
    if name.lower() == "all":
        return map(_model, ARCHITECTURES)
    if _is_list(name):
        return _read_list(Path(name).expanduser(), notes)
    return [_model(name)]


def _from_fields(fields: Mapping[str, Any]) -> Model:
    for key in fields:
        if key not in _FIELDS:
            raise unknown("field of a model", str(key), _FIELDS)
    if "model" not in fields:
        raise InputError(f"{dict(fields)!r:.80} names no model. Add the key 'model'.")
    return _described(_model(fields["model"]), fields)


def _described(model: Model, fields: Mapping[str, Any], place: str = "") -> Model:
    """Returns `model` with the entry's `fields`. A bad field sets `problem`, and fails only this model."""
    inputs = fields.get("inputs")
    written = _split_inputs(inputs) if isinstance(inputs, str) else inputs
    try:
        if problem := fields.get("problem"):
            raise InputError(problem)
        if isinstance(inputs, str) and _BARE_SHAPE.fullmatch(inputs):
            raise InputError(f"The shape {inputs!r} has no name. Write NAME=SHAPE, such as input_ids=1x32.")
        specs, outputs = as_specs(written), as_names(fields.get("outputs"))
    except InputError as error:
        typed = tuple(written or ()) if isinstance(inputs, str) else (str(inputs),)
        return replace(model, inputs=typed, problem=f"{place}{error}")
    return replace(
        model, inputs=tuple(map(str, specs)), outputs=outputs, signature=fields.get("signature") or None
    )


def _split_inputs(text: str) -> list[str]:
    shaped = _INPUT_START.split(text.strip())
    return [spec for part in shaped for spec in _BARE_NAME_START.split(part) if spec]


def _model(source: Any, folder: Path | None = None) -> Model:
    """Returns the model that `source` names. A relative path is first looked for in `folder`."""
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    if not isinstance(source, str):
        if reference := recognise(source):
            return Model(reference.name, reference)
        raise InputError(
            f"A survey runs in other processes, so it cannot take a live {type(source).__name__}. "
            "Save the model and give its path, or give a transformers model's `.config`."
        )
    name = source.strip()
    if not name or _CONTROL_CHARACTER.search(name):
        raise InputError(
            f"{source!r:.60} is empty or holds a control character, so it is no model's name or path. "
            "Correct it; MLIR text must be in a file."
        )
    beside = os.path.join(folder, name) if folder else name  # noqa: PTH118
    place = beside if os.path.exists(beside) else name  # noqa: PTH110  (Path raises for a name too long)
    if reference := recognise(place):
        return Model(reference.name if reference.kind == "architecture" else name, reference)
    return Model(name, os.path.abspath(os.path.expanduser(place)))  # noqa: PTH100, PTH111


def _read_list(path: Path, notes: list[str]) -> list[Model]:
    text = files.read_text(path, _LIST_BYTES)
    try:
        is_table = path.suffix.lower() in _TABLE_SUFFIXES or is_sheet(text, path.parent)
        sheet = read_sheet(text) if is_table else _read_lines(text)
    except InputError as error:
        raise InputError(f"{path}, {error}") from None
    models = [_listed_model(path, line, fields) for line, fields in sheet.entries]
    if not models:
        raise InputError(f"{path} lists no models. Write one on each line.")
    if sheet.remarks:
        notes.append(f"{path.name}: {' '.join(sheet.remarks)}")
    return models


def _read_lines(text: str) -> Listing:
    entries = (_COMMENT.sub("", tab_joined(line)).strip() for line in text.split("\n"))
    return Listing([(number, {"model": entry}) for number, entry in enumerate(entries, 1) if entry])


def _listed_model(path: Path, line: int, fields: dict[str, str]) -> Model:
    name, *inputs = _name_and_inputs(fields)
    place, source = f"{path.name}, line {line}", fields.get("path") or name
    try:
        if not source:
            raise InputError(
                "the model's cell is empty, as below a merged cell. Fill it in, or delete the row."
            )
        if _CONTROL_CHARACTER.search(source):
            raise InputError(
                f"{source!r:.60} holds a line break or a control character. Give one model a row."
            )
        model = _model(source, path.parent)
        if source.startswith("#") and not os.path.exists(model.place):  # noqa: PTH110
            raise InputError(
                f"{source!r:.60} is no model, and a table has no comments. Correct or delete the row."
            )
    except InputError as error:
        return Model(place, "", problem=f"{place}: {error}")
    stated = fields.get("inputs", "")
    # The cell may have been edited, so the name's shorter spelling stands only where both say the same.
    is_implied = _without_usual_types(inputs) == _without_usual_types(_split_inputs(stated))
    fields = fields | {"inputs": " ".join(inputs) if is_implied or not stated else stated}
    named = replace(model, name=name) if name and fields.get("path") else model
    return _described(named, fields, f"{place}: ")


def _name_and_inputs(fields: dict[str, str]) -> list[str]:
    # A survey's own table tells the entries of one model apart by their inputs, and then by a number.
    entry, path = re.sub(r" #\d+$", "", fields["model"]), fields.get("path")
    if path and Path(path).name == Path(entry).name:
        return [entry]
    # The first input may have no shape. The name ends with that of its file, or else has no spaces.
    if path is not None and (parts := re.fullmatch(rf"(.*?{re.escape(Path(path).name)}/*) (.+)", entry)):
        inputs = _split_inputs(parts[2])
        if all(_is_among(spec.partition("=")[0], fields.get("inputs", "")) for spec in inputs):
            return [parts[1], *inputs]
    return _INPUT_START.split(entry)


def _is_among(name: str, inputs: str) -> bool:
    """Whether `inputs` has the input `name`, or a part of it such as `past_key_values.0`."""
    return bool(re.search(rf"(^| ){re.escape(name)}(\.\d+)*([= ]|$)", inputs))


def _without_usual_types(specs: Iterable[str]) -> set[str]:
    return {spec.removesuffix(":float32").removesuffix(":int32") for spec in specs}


def _uniquely_named(models: list[Model]) -> tuple[Model, ...]:
    uses = Counter(model.name for model in models)
    named: dict[str, Model] = {}
    for model in models:
        name = stem = " ".join((model.name, *model.inputs)) if uses[model.name] > 1 else model.name
        number = 1
        while name in named:
            number += 1
            name = f"{stem} #{number}"
        named[name] = replace(model, name=name)
    return tuple(named.values())
