"""StableHLO."""

from tfviz.targets.legalizers import XLA_LEGALIZER
from tfviz.targets.model import Specification, Target
from tfviz.targets.runners.iree import IREE

# The specification counts CHLO, and shape computations in these dialects, as its own.
STABLEHLO = Specification(
    "StableHLO",
    frozenset({"stablehlo", "chlo", "func", "shape", "arith", "tensor"}),
    private_calls=("stablehlo.custom_call", "mhlo.custom_call"),
)

TARGET = Target(
    "stablehlo",
    "StableHLO",
    "tf-lower-to-mlprogram-and-hlo",
    XLA_LEGALIZER,
    STABLEHLO,
    IREE,
    converters={"mhlo": "hlo-legalize-to-stablehlo"},
    signs=("stablehlo", "mhlo", "chlo"),
    order=10,
)
