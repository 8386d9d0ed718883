"""transformers models as sources. Importing this package imports neither transformers nor TensorFlow."""

from tfviz.sources.huggingface.architectures import ARCHITECTURES
from tfviz.sources.huggingface.configs import pinned
from tfviz.sources.huggingface.references import ModelRef, is_model, recognise
from tfviz.sources.huggingface.repository import fetch_config
from tfviz.sources.huggingface.tracing import trace

__all__ = ["ARCHITECTURES", "ModelRef", "fetch_config", "is_model", "pinned", "recognise", "trace"]
