"""The result of `tfviz.compare`."""

import json
from dataclasses import asdict, astuple, fields
from typing import TYPE_CHECKING

from tfviz import files
from tfviz.api.frames import pandas
from tfviz.api.lowering import Lowering, written_or_returned
from tfviz.api.steps import Step
from tfviz.errors import InputError
from tfviz.ir.tracking.diff import Diff
from tfviz.record.comparison import ComparedOp, Pair
from tfviz.record.sharing import all_shareable
from tfviz.record.verdict import as_json
from tfviz.views import summary

if TYPE_CHECKING:
    import pandas as pd

    from tfviz.api.explorer import Explorer


class Comparison:
    """Two lowerings side by side, as `tfviz.compare` returns them.

    Attributes:
        first: The lowering on the left.
        second: The lowering on the right.

    Example:
        both = tfviz.compare(tfviz.lower("bert"), tfviz.lower("bert", repair=True))
        print(both.parting, both.table())
    """

    def __init__(self, first: Lowering, second: Lowering) -> None:
        for side in (first, second):
            if not isinstance(side, Lowering):
                raise InputError(
                    f"Cannot compare a {type(side).__name__}. Give two lowerings, from `lower` or `load`."
                )
        self.first, self.second = first, second

    @property
    def _pair(self) -> Pair:
        # A check gives a lowering a new record.
        return Pair(self.first._record, self.second._record)

    @property
    def _sources(self) -> files.Sources:
        return (*self.first._run.sources, *self.second._run.sources)

    @property
    def parting(self) -> tuple[Step, Step] | None:
        """The first step of each lowering at which the modules differ, or None. Idle passes do not count."""
        found = self._pair.parting
        return found and (self.first.steps[found[0]], self.second.steps[found[1]])

    def diff(self, first: Step | int | str = -1, second: Step | int | str = -1) -> Diff:
        """Returns the ops that differ between a step of the first lowering and one of the second.

        Args:
            first: A step of the first lowering, its index or its name. The default is its last.
            second: The same for the second lowering.
        """
        before = first if isinstance(first, Step) else self.first.steps[first]
        return self.second.diff(before, second)

    def table(self) -> "pd.DataFrame":
        """Returns a row for each op type: how many each last module has, and how many are left.

        The columns are `op`, `first`, `second`, `left_in_first` and `left_in_second`.
        """
        return pandas().DataFrame(
            map(astuple, self._pair.rows), columns=[field.name for field in fields(ComparedOp)]
        )

    def explore(self) -> "Explorer":
        """Returns the widget for the second lowering, with the first beside it."""
        from tfviz.api.explorer import Explorer

        return Explorer(Lowering, self.second, self.first._record)

    def to_html(self, path: files.PathLike | None = None) -> str | None:
        """Writes the explorer of both as one offline file.

        Args:
            path: The file to write. Without it, the text is returned.
        """
        from tfviz.views.report import to_html

        return written_or_returned(
            lambda: to_html(self.second._record, self.first._record, is_stock=False), path, self._sources
        )

    def to_json(self, path: files.PathLike | None = None) -> str | None:
        """Writes both verdicts, the first difference and the op counts, as JSON.

        Args:
            path: The file to write. Without it, the text is returned.
        """
        pair = self._pair
        first, second = map(as_json, all_shareable([pair.first, pair.second]))
        content = {"first": first, "second": second, "parting": pair.parting}
        return written_or_returned(
            lambda: json.dumps(content | {"ops": list(map(asdict, pair.rows))}, indent=2), path, self._sources
        )

    def __repr__(self) -> str:
        return summary.comparison_text(self._pair)

    def _repr_html_(self) -> str:
        return summary.comparison_html(self._pair)
