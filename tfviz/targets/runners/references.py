"""Which runner defines the values of a source's module."""

from collections.abc import Container

from tfviz.ir.dialects.stablehlo import DIALECTS
from tfviz.targets.runners.model import Runner
from tfviz.targets.runners.reference_model import REFERENCE_MODEL
from tfviz.targets.runners.tensorflow_kernels import TENSORFLOW, TENSORFLOW_AND_XLA
from tfviz.targets.runners.xla import XLA

# The first of these dialects that a module has decides.
_REFERENCES = {"tf": TENSORFLOW, "tosa": REFERENCE_MODEL, "stablehlo": XLA, "chlo": XLA}


def reference_for(dialects: Container[str]) -> Runner | None:
    """Returns the reference of a module with ops of these `dialects`, or None if none of them has one."""
    if "tf" in dialects and any(dialect in dialects for dialect in DIALECTS):
        return TENSORFLOW_AND_XLA
    return next((runner for dialect, runner in _REFERENCES.items() if dialect in dialects), None)
