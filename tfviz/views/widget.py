"""The viewer as a notebook widget, and the survey's table as one."""

import anywidget
import traitlets

from tfviz.views import assets
from tfviz.views.survey import report

NO_OP = -1


class Viewer(anywidget.AnyWidget):
    _esm = assets.script(assets.STATIC / "widget.js")
    _css = assets.stylesheet()
    opening = traitlets.Bytes().tag(sync=True)
    """The parts that the first picture needs. The browser asks for the others."""
    selection = traitlets.Tuple(traitlets.Int(), traitlets.Int(), default_value=(0, NO_OP)).tag(sync=True)
    """The step, and the `Op.index` in its module."""


class PassDragging(anywidget.AnyWidget):
    """Lets the rows of the pass editor around it be dragged, and shows one that was added."""

    _esm = assets.script(assets.STATIC / "passes.js")

    added = traitlets.Int(0).tag(sync=True)


class SurveyTable(anywidget.AnyWidget):
    _esm = assets.script(report.STATIC / "widget.js")
    markup = traitlets.Unicode().tag(sync=True)
    selected = traitlets.Int(-1).tag(sync=True)
    message = traitlets.Unicode().tag(sync=True)
