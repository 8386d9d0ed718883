"""`Survey`: the tables, reports and widget of a survey's record."""

import json
from typing import TYPE_CHECKING

from tfviz import files
from tfviz.api.lowering import Lowering, written_or_returned
from tfviz.errors import unknown
from tfviz.runner import run
from tfviz.survey import comparison, saved, tables
from tfviz.survey.model import SurveyRecord, Task
from tfviz.survey.tasks import job_of
from tfviz.views.survey import text

if TYPE_CHECKING:
    import pandas as pd

    from tfviz.api.survey_explorer import SurveyExplorer


class Survey:
    """What came of lowering many models."""

    def __init__(self, record: SurveyRecord) -> None:
        self.record = record

    def table(self) -> "pd.DataFrame":
        """A row for each model and target."""
        import pandas as pd

        return pd.DataFrame(tables.model_rows(self.record)).astype({"max_error": float})

    def matrix(self, stock: bool = False) -> "pd.DataFrame":
        """Models by ops: how many are left, 0 where all lowered, and NA where the model has none."""
        import pandas as pd

        ops, rows = tables.leftover_by_op(self.record, stock)
        keys = [(row.model.name, row.target) for row in self.record.rows]
        index = pd.MultiIndex.from_tuples(keys, names=["model", "target"])
        return pd.DataFrame(rows, index=index, columns=ops).astype("Int64")

    def blockers(self, stock: bool = False) -> "pd.DataFrame":
        """For each target, the ops that stop models, ranked by how many they stop."""
        import pandas as pd

        return pd.DataFrame(tables.blocker_rows(self.record, stock), columns=tables.BLOCKER_COLUMNS)

    def compare(self, earlier: "Survey | files.PathLike") -> "pd.DataFrame":
        """The rows that differ from those of an earlier survey, the worse ones first."""
        import pandas as pd

        return pd.DataFrame(map(tables.change_row, self._changes(earlier)), columns=tables.CHANGE_COLUMNS)

    def comparison_text(self, earlier: "Survey | files.PathLike") -> str:
        return text.comparison_text(self._changes(earlier))

    def lowering(self, model: str, target: str | None = None) -> Lowering:
        """Lower one of the models again as the survey did, this time with every snapshot."""
        record = self.record
        by_name = {listed.name: listed for listed in record.models}
        if model not in by_name:
            raise unknown("model", model, by_name)
        if target not in (None, *record.targets):
            raise unknown("target", str(target), record.targets)
        task = Task(by_name[model], target or record.targets[0], record.passes, record.repair)
        return Lowering(run(job_of(task)))

    def explore(self) -> "SurveyExplorer":
        """A table to sort and filter, in which a row opens that model's explorer."""
        from tfviz.api.survey_explorer import SurveyExplorer

        return SurveyExplorer(self.record, lambda model, target: self.lowering(model, target).explore())

    def to_html(self, path: files.PathLike | None = None) -> str | None:
        """One offline file. Like `to_csv` and `to_json`, it gives the text where there is no path."""
        from tfviz.views.survey.report import to_html

        return written_or_returned(to_html(self.record), path)

    def to_csv(self, path: files.PathLike | None = None) -> str | None:
        return written_or_returned(tables.as_csv(self.record), path)

    def to_json(self, path: files.PathLike | None = None) -> str | None:
        return written_or_returned(json.dumps(tables.as_json(self.record), indent=2), path)

    def save(self, path: files.PathLike) -> None:
        saved.FORMAT.write(path, survey=self.record)

    def __repr__(self) -> str:
        return text.as_text(self.record)

    def _repr_html_(self) -> str:
        from tfviz.views.survey.report import notebook_html

        return notebook_html(self.record, interactive=False)

    def _changes(self, earlier: "Survey | files.PathLike") -> list[comparison.Change]:
        return comparison.compare(
            earlier.record if isinstance(earlier, Survey) else saved.load(earlier), self.record
        )
