"""XLA's CPU backend, in the TensorFlow wheel."""

from functools import partial

from tfviz.engine import versions
from tfviz.targets.runners.model import Runner, in_worker

XLA = Runner(
    "xla",
    lambda: f"XLA (TensorFlow {versions.installed('tensorflow')})",
    partial(in_worker, "XLA", "tfviz.targets.runners.xla_runtime:execute_each"),
    partial(versions.of, "tensorflow"),
)
