"""Reads every kind of model that tfviz supports into one `Program` type."""

from tfviz.sources.opening import open_source
from tfviz.sources.program import Program
from tfviz.sources.source import Source
from tfviz.sources.tflite.source import TfliteSource

__all__ = ["Program", "Source", "TfliteSource", "open_source"]
