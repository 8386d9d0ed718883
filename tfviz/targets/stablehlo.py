"""StableHLO."""

from tfviz.targets.formats import portable
from tfviz.targets.legalizers import XLA_LEGALIZER
from tfviz.targets.model import Specification, Target
from tfviz.targets.runners.iree import IREE
from tfviz.targets.runners.xla import XLA

STABLEHLO = Specification(
    "StableHLO",
    frozenset({"stablehlo", "func", *portable.HELPER_DIALECTS}),
    private_calls=("stablehlo.custom_call", "mhlo.custom_call"),
    validate=portable.validate,
    name_key=portable.NAME_KEY,
)

TARGET = Target(
    "stablehlo",
    "StableHLO",
    "tf-lower-to-mlprogram-and-hlo",
    XLA_LEGALIZER,
    STABLEHLO,
    XLA,
    converters={"mhlo": "hlo-legalize-to-stablehlo"},
    signs=("stablehlo", "mhlo", "chlo"),
    other_runners=(IREE,),
    binary_writers={".mlirbc": portable.write_artifact},
    order=10,
)
