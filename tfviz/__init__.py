"""Explore how TensorFlow models lower through MLIR to TOSA, StableHLO, TFLite and LLVM."""

from tfviz import startup  # noqa: F401
from tfviz.api.comparison import Comparison
from tfviz.api.functions import compare, explore, load, lower, survey
from tfviz.api.lowering import CheckResult, Lowering
from tfviz.api.steps import Step
from tfviz.api.survey import Survey
from tfviz.errors import InputError, TfvizError
from tfviz.record.model import Finding
from tfviz.repairs import Builder, Decline, Repair, repair
from tfviz.targets import Backend
from tfviz.version import __version__

__all__ = [
    "Backend",
    "Builder",
    "CheckResult",
    "Comparison",
    "Decline",
    "Finding",
    "InputError",
    "Lowering",
    "Repair",
    "Step",
    "Survey",
    "TfvizError",
    "__version__",
    "compare",
    "explore",
    "load",
    "lower",
    "repair",
    "survey",
]
