"""transformers models as sources. Importing this package imports neither transformers nor TensorFlow."""

from tfviz.sources.huggingface.architectures import ARCHITECTURES
from tfviz.sources.huggingface.configs import pinned
from tfviz.sources.huggingface.references import ModelRef, is_model, recognise
from tfviz.sources.huggingface.repository import current_commit
from tfviz.sources.huggingface.tracing import trace

__all__ = ["ARCHITECTURES", "ModelRef", "current_commit", "is_model", "pinned", "recognise", "trace"]
