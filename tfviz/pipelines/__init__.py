"""Pass lists: how people spell them, and what the wheel has."""

from tfviz.pipelines.model import Pass, pipeline_text
from tfviz.pipelines.resolving import MLIR_OPT, Pipeline, parse_passes, resolve
from tfviz.pipelines.textual import from_spec

__all__ = ["MLIR_OPT", "Pass", "Pipeline", "from_spec", "parse_passes", "pipeline_text", "resolve"]
