"""TensorFlow's kernels, which run a tf-dialect module op by op."""

from functools import partial

from tfviz.engine import versions
from tfviz.targets.runners.model import Runner, in_worker

TENSORFLOW = Runner(
    "TensorFlow",
    lambda: f"TensorFlow {versions.installed('tensorflow')}",
    partial(in_worker, "TensorFlow", "tfviz.checks.worker.interpreter:evaluate_each"),
    partial(versions.of, "tensorflow"),
)
TENSORFLOW_AND_XLA = Runner(
    "TensorFlow and XLA",
    lambda: f"TensorFlow {versions.installed('tensorflow')} and its XLA",
    partial(in_worker, "TensorFlow", "tfviz.checks.worker.mixed:evaluate_each"),
    TENSORFLOW.packages,
)
"""The runner of a `tf` module that also holds StableHLO."""
