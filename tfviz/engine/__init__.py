"""TensorFlow's compiler, kept in a worker process."""

from tfviz.engine.client import call, same_worker, start, stop

__all__ = ["call", "same_worker", "start", "stop"]
