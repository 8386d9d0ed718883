"""`Survey`: the tables, reports and widget of a survey's record."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from tfviz import files
from tfviz.api.frames import pandas
from tfviz.api.lowering import Lowering, written_or_returned
from tfviz.errors import InputError, unknown
from tfviz.record.folders import shared_path
from tfviz.repairs import lossy
from tfviz.runner import Run, run
from tfviz.runner.source_files import files_of_model, files_of_opened
from tfviz.survey import comparison, kept, saved, tables
from tfviz.survey.blockers import require_ranking
from tfviz.survey.model import Row, SurveyRecord, Task
from tfviz.survey.running import Surveyed
from tfviz.survey.tasks import job_of
from tfviz.targets import TargetChoice, target_named
from tfviz.views.survey import text

if TYPE_CHECKING:
    import pandas as pd

    from tfviz.api.survey_explorer import SurveyExplorer


class Survey:
    """The results of lowering many models, as `tfviz.survey` and `tfviz.load` return them.

    Example:
        survey = tfviz.survey(["bert", "t5"], ["tosa", "stablehlo"])
        survey.to_html("coverage.html")
    """

    def __init__(self, surveyed: Surveyed | SurveyRecord) -> None:
        self._surveyed = surveyed if isinstance(surveyed, Surveyed) else Surveyed(surveyed)
        self.record, self._sources = self._surveyed.record, self._surveyed.sources

    def table(self) -> "pd.DataFrame":
        """Returns a row for each model and target."""
        frame = pandas().DataFrame(tables.model_rows(self.record, Path.cwd()))
        types = {"max_error": "float64", "mac_coverage": "float64", "crossings": "Int64"}
        types |= dict.fromkeys(tables.ESTIMATE_COLUMNS, "Int64")
        return frame.astype(
            {name: types[own] for name in frame if (own := str(name).removeprefix("stock_")) in types}
        )

    def matrix(self, stock: bool = False) -> "pd.DataFrame":
        """Returns models by ops: how many are left, 0 where all lowered, and NA where there are none.

        Args:
            stock: After a survey with repairs, True describes the lowerings without them.
        """
        ops, rows = tables.leftover_by_op(self.record, stock)
        keys = [(row.model.name, row.target) for row in self.record.rows]
        index = pandas().MultiIndex.from_tuples(keys, names=["model", "target"])
        return pandas().DataFrame(rows, index=index, columns=ops).astype("Int64")

    def blockers(self, stock: bool = False, by: str = "models") -> "pd.DataFrame":
        """Returns, for each target, the ops that stop models.

        Args:
            stock: After a survey with repairs, True describes the lowerings without them.
            by: What ranks them: "models", "ops", "macs" or "crossings".
        """
        rows = tables.blocker_rows(self.record, stock, require_ranking(by))
        return (
            pandas()
            .DataFrame(rows, columns=tables.BLOCKER_COLUMNS)
            .astype({"macs": "Int64", "crossings": "Int64"})
        )

    def ops(self, stock: bool = False) -> "pd.DataFrame":
        """Returns the target's ops that each model uses, with their dtypes and ranks.

        Args:
            stock: After a survey with repairs, True describes the lowerings without them.
        """
        rows = tables.usage_rows(self.record, stock)
        return pandas().DataFrame(rows, columns=tables.USAGE_COLUMNS).astype({"macs": "Int64"})

    def compare(self, earlier: "Survey | files.PathLike") -> "pd.DataFrame":
        """Returns the rows that differ from those of an earlier survey, the worse ones first.

        Args:
            earlier: A survey, or the path of a saved one.
        """
        changes = comparison.compare(_as_survey(earlier).record, self.record)
        return pandas().DataFrame(map(tables.change_row, changes), columns=tables.CHANGE_COLUMNS)

    def lowering(self, model: str, target: TargetChoice | None = None) -> Lowering:
        """Lowers one of the models again as the survey did, this time with every snapshot.

        Args:
            model: Its name in the table.
            target: Its target, where the survey has several.
        """
        record, row = self.record, self._row(model, target)
        backend, code = record.backends.get(row.target), self._surveyed.own_code.get(row.target)
        names = tuple(name for name in record.repair_with if name in lossy())
        if row.model.problem:
            raise InputError(row.model.problem)
        if row.model.has_files and not Path(row.model.place).is_absolute():
            if not row.result.lowering:
                raise InputError(
                    f"The file of {row.model.name} is neither beside the saved survey nor in the working "
                    "folder. Give its path to `lower`."
                )
            return self._kept_lowering(row)
        if code is None and (names != record.repair_with or (backend and backend.has_rule)):
            if not row.result.lowering:
                raise InputError(
                    "A saved survey does not hold your own repairs or rule. Give them to `lower`."
                )
            return self._kept_lowering(row)
        base = backend.base if backend else row.target
        lowered = run(
            job_of(Task(row.model, base, record.passes, record.repair, False, backend, names, code))
        )
        if lowered.was_interrupted:
            raise KeyboardInterrupt
        return Lowering(replace(lowered, sources=(*lowered.sources, *self._sources)))

    def explore(self) -> "SurveyExplorer":
        """Returns a table to sort and filter, in which a row opens that model's explorer."""
        from tfviz.api.survey_explorer import SurveyExplorer

        return SurveyExplorer(self.record, lambda model, target: self.lowering(model, target).explore())

    def to_html(
        self,
        path: files.PathLike | None = None,
        *,
        compare: "Survey | files.PathLike | None" = None,
        by: str = "models",
    ) -> str | None:
        """Writes the report as one offline file.

        Args:
            path: The file to write. Without it, the text is returned.
            compare: An earlier survey or its path. The report then starts with what changed.
            by: What ranks the blockers, as for `blockers`.
        """
        from tfviz.views.survey.report import to_html

        earlier = None if compare is None else _as_survey(compare)
        baseline, sources = (earlier.record, earlier._sources) if earlier else (None, ())
        return written_or_returned(
            lambda: to_html(self.record, baseline, require_ranking(by), self._surveyed.cache),
            path,
            (*self._sources, *sources),
        )

    def to_csv(self, path: files.PathLike | None = None) -> str | None:
        """Writes `table()` as CSV.

        Args:
            path: The file to write. Without it, the text is returned.
        """
        folder = Path.cwd() if path is None else saved.folder_of(path)
        return written_or_returned(lambda: tables.as_csv(self.record, folder), path, self._sources)

    def to_json(self, path: files.PathLike | None = None) -> str | None:
        """Writes the results of each model as JSON.

        Args:
            path: The file to write. Without it, the text is returned.
        """
        return written_or_returned(
            lambda: json.dumps(tables.as_json(self.record), indent=2), path, self._sources
        )

    def save(self, path: files.PathLike) -> None:
        """Saves the survey in a file that `tfviz.load` opens without TensorFlow.

        Args:
            path: The file to write.
        """
        saved.save(self.record, path, self._sources)

    def __repr__(self) -> str:
        return text.as_text(self.record)

    def _repr_html_(self) -> str:
        from tfviz.views.survey.report import notebook_html

        return notebook_html(self.record, interactive=False)

    def _kept_lowering(self, row: Row) -> Lowering:
        return Lowering(Run(kept.lowering_of(row.result, row.model.name), sources=self._sources))

    def _row(self, model: str, target: TargetChoice | None) -> Row:
        targets, rows = self.record.targets, {(row.model.name, row.target): row for row in self.record.rows}
        label = (
            str(target) if target in targets else targets[0] if target is None else target_named(target).label
        )
        if label not in targets:
            raise unknown("target", label, targets)
        if (model, label) not in rows and (shared_path(model), label) in rows:
            # The name that the model had before the survey was saved.
            stem = shared_path(model)
            if sum(other.stem == stem for other in self.record.models) == 1:
                row = rows[stem, label]
                place = Path(model).expanduser().absolute()
                return replace(row, model=row.model.at(str(place))) if place.exists() else row
        if (model, label) not in rows:
            raise unknown("model", model, (known.name for known in self.record.models))
        return rows[model, label]


def opened_survey(path: files.PathLike) -> Survey:
    """Opens the survey that was saved at `path`."""
    record = saved.load(path)
    models = (file for model in record.models for file in files_of_model(model.source))
    return Survey(Surveyed(record, sources=(*files_of_opened(path), *models)))


def _as_survey(survey: Survey | files.PathLike) -> Survey:
    return survey if isinstance(survey, Survey) else opened_survey(survey)
