"""TensorFlow's compiler, kept in a worker process of an environment that need not be the user's."""

from tfviz.engine.client import call, same_worker, start, stop
from tfviz.engine.libraries import Libraries

__all__ = ["Libraries", "call", "same_worker", "start", "stop"]
