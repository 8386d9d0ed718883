"""TOSA 1.0, and the TOSA 0.80 that TensorFlow's passes end with."""

from dataclasses import replace

from tfviz.targets.formats import tosa_files
from tfviz.targets.formats.tosa_spelling import respell
from tfviz.targets.formats.tosa_validation import validate
from tfviz.targets.legalizers import TOSA_LEGALIZER
from tfviz.targets.model import Respelling, Specification, Target
from tfviz.targets.runners.iree import IREE
from tfviz.targets.runners.reference_model import REFERENCE_MODEL

TOSA = Specification(
    "TOSA",
    frozenset({"tosa", "func"}),
    validate=lambda text, _: validate(text),
    name_key=tosa_files.NAME_KEY,
    has_unknown_sizes=False,
)

TARGET = Target(
    "tosa",
    "TOSA",
    "tf-standard-pipeline,tf-to-tosa-pipeline",
    TOSA_LEGALIZER,
    TOSA,
    REFERENCE_MODEL,
    signs=("tosa",),
    other_runners=(IREE,),
    respelling=Respelling("respell-as-tosa-1.0", respell),
    binary_writers={".tosa": tosa_files.write_flatbuffer, ".mlirbc": tosa_files.write_bytecode},
    order=0,
)
OLD_TARGET = replace(
    TARGET,
    name="tosa-0.80",
    title="TOSA 0.80",
    signs=(),
    respelling=None,
    binary_writers={},
    twin="tosa",
    order=30,
)
