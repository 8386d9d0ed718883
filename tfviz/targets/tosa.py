"""TOSA."""

from tfviz.targets.legalizers import TOSA_LEGALIZER
from tfviz.targets.model import Specification, Target
from tfviz.targets.runners.iree import IREE

TOSA = Specification("TOSA", frozenset({"tosa", "func"}))

TARGET = Target(
    "tosa",
    "TOSA",
    "tf-standard-pipeline,tf-to-tosa-pipeline",
    TOSA_LEGALIZER,
    TOSA,
    IREE,
    signs=("tosa",),
    order=0,
)
