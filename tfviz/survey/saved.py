"""The file of a saved survey. docs/reference/saved-format.md describes it."""

from pathlib import Path
from typing import Any

import msgspec

from tfviz import files
from tfviz.errors import InputError
from tfviz.record.envelope import FileFormat
from tfviz.record.saved import RENAMED_TARGETS
from tfviz.survey.model import SurveyRecord
from tfviz.survey.sharing import located, shareable_survey
from tfviz.targets import TARGETS


def _name_the_old_tosa(content: dict[str, Any]) -> None:
    survey = content["survey"]
    survey["pipelines"] = {
        RENAMED_TARGETS.get(name, name): specs for name, specs in survey["pipelines"].items()
    }
    for row in survey["rows"]:
        row["target"] = RENAMED_TARGETS.get(row["target"], row["target"])


def _name_the_parts_of_steps(content: dict[str, Any]) -> None:
    for row in content["survey"]["rows"]:
        for result in filter(None, (row["result"], row.get("stock"))):
            result["steps"] = [{"name": name, "outcome": outcome} for name, outcome in result["steps"]]


FORMAT = FileFormat("tfviz-survey", "survey", (_name_the_old_tosa, _name_the_parts_of_steps))


def save(record: SurveyRecord, path: files.PathLike, sources: files.Sources) -> None:
    files.write_bytes(path, FORMAT.packed(survey=shareable_survey(record, folder_of(path))), sources)


def load(path: files.PathLike) -> SurveyRecord:
    if files.read_start(path, 1) and not FORMAT.starts(path):
        raise InputError(f"{path} is not a saved survey. Give a file from `Survey.save` or `--save`.")
    with FORMAT.read(files.read_bytes(path), path) as content:
        record = msgspec.convert(content["survey"], SurveyRecord, str_keys=True)
        bases = {record.backends[name].base if name in record.backends else name for name in record.targets}
        if {row.target for row in record.rows} != set(record.targets) or not set() < bases <= TARGETS.keys():
            raise ValueError("it has no rows, or an unknown target")
        return located(record, folder_of(path))


def folder_of(path: files.PathLike) -> Path:
    """Returns the folder of the file at `path`, from which the paths in that file lead."""
    return Path(path).expanduser().absolute().parent
