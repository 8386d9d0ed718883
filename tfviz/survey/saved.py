"""The file of a saved survey. docs/surveys.md describes it."""

import msgspec

from tfviz import files
from tfviz.errors import InputError
from tfviz.record.envelope import FileFormat
from tfviz.survey.model import SurveyRecord
from tfviz.targets import TARGETS

FORMAT = FileFormat("tfviz-survey", "survey")


def load(path: files.PathLike) -> SurveyRecord:
    if files.read_start(path, 1) and not FORMAT.starts(path):
        raise InputError(f"{path} is not a saved survey. Give a file from `Survey.save` or `--save`.")
    with FORMAT.read(path) as content:
        record = msgspec.convert(content["survey"], SurveyRecord)
        if (
            not record.rows
            or not {row.target for row in record.rows} == set(record.targets) <= TARGETS.keys()
        ):
            raise ValueError("it has no rows, or an unknown target")
        return record
