"""Makes the shareable form of a survey, and finds its models' files again when it is loaded."""

import os
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

from tfviz.ir.constants.elision import Elider
from tfviz.record import saved
from tfviz.record.folders import FolderRemover, names_folders, shared_path
from tfviz.record.sharing import with_shareable_reproducer, with_strings
from tfviz.survey.model import Model, Result, SurveyRecord


def shareable_survey(record: SurveyRecord, folder: Path | None = None) -> SurveyRecord:
    """Returns `record` without the author's folders. Its paths lead from `folder`, or the working folder."""
    paths = [path for model in record.models for path in (model.stem, model.place)]
    paths += [backend.file for backend in record.backends.values()]
    without_folders, elider = FolderRemover([*paths, *(step.tool for step in record.passes or ())]), Elider()
    names, stems = shared_names(record), Counter(map(shared_stem, record.models))

    @cache
    def prose(text: str) -> str:
        return without_folders(elider.prose(text))

    @cache
    def shared_model(model: Model) -> Model:
        name, stem = names[model.name], shared_stem(model)
        namesakes = {other.place for other in record.models if stems[stem] > 1 and shared_stem(other) == stem}
        # A short name that fits several files would lead to the wrong one.
        place = _shared_place(model, folder or Path.cwd(), is_ambiguous=len(namesakes) > 1)
        return replace(with_strings(model, without_folders), name=name).at(place)

    def shared_result(result: Result) -> Result:
        if record.has_shareable_results and result.steps:
            # Only the error that stopped a check does not come from the lowering.
            return replace(result, check=replace(result.check, reason=prose(result.check.reason)))
        findings = tuple(
            with_shareable_reproducer(finding, elider, without_folders) for finding in result.findings
        )
        lowering = result.lowering and saved.packed(
            saved.unpacked(result.lowering, "A lowering of the survey")
        )
        return with_strings(replace(result, findings=findings, lowering=lowering), prose)

    rows = tuple(
        replace(
            row,
            model=shared_model(row.model),
            result=shared_result(row.result),
            stock=row.stock and shared_result(row.stock),
        )
        for row in record.rows
    )
    return replace(with_strings(replace(record, rows=()), prose), rows=rows, has_shareable_results=True)


def shared_stem(model: Model) -> str:
    """Returns the `stem` of `model` without the author's folders."""
    return shared_path(model.stem)


def shared_names(record: SurveyRecord) -> dict[str, str]:
    """Maps each model's name to a unique one without folders, whatever the order of the list."""
    names = {model.name: model.name for model in record.models if not names_folders(model.name)}
    taken = set(names)
    for model in sorted(record.models, key=lambda model: model.name):
        if model.name not in names:
            name = plain = shared_stem(model) + model.name.removeprefix(model.stem).partition(" #")[0]
            number = 1
            while name in taken:
                number += 1
                name = f"{plain} #{number}"
            names[model.name] = name
            taken.add(name)
    return names


def _shared_place(model: Model, folder: Path, is_ambiguous: bool) -> str:
    """Returns the path from `folder` to the model if it shows no folder that the user did not type."""
    if not model.place:
        return ""
    path, shown = os.path.relpath(model.place, folder), shared_path(model.place)
    allowed = set(Path(shown).parts)
    if not names_folders(model.name):
        allowed |= set(Path(model.stem).parts)
        if Path(model.place).is_relative_to(Path.cwd()):
            shown = os.path.relpath(model.place)
            allowed |= set(Path(shown).parts)
        elif model.place.endswith(f"/{model.stem}"):
            shown = model.stem
    if set(Path(path).parts) <= {"..", *allowed}:
        return path
    return "" if is_ambiguous else shown


def located(record: SurveyRecord, folder: Path) -> SurveyRecord:
    """Returns `record` with the absolute path of each model that is in `folder` or the working folder."""

    @cache
    def found(model: Model) -> Model:
        places = (os.path.abspath(base / model.place) for base in (folder, Path.cwd()) if model.place)  # noqa: PTH100
        return model.at(next(filter(os.path.exists, places), model.place))

    return replace(record, rows=tuple(replace(row, model=found(row.model)) for row in record.rows))
