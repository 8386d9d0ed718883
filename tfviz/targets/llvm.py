"""The `llvm` dialect: TensorFlow's passes as far as linalg, and then `mlir-opt`."""

from collections.abc import Iterator
from pathlib import Path

from tfviz.engine import tools
from tfviz.ir.constants import bytecode
from tfviz.targets.legalizers import XLA_LEGALIZER
from tfviz.targets.model import Specification, Target
from tfviz.targets.runners.jit import JIT

LLVM = Specification("LLVM", frozenset({"llvm"}))

_PASSES = """
    tf-standard-pipeline, tf-functional-control-flow-to-regions, inline,
    xla-legalize-tf{device-type=XLA_CPU_JIT use-tf2xla-fallback=true},
    mhlo-test-unfuse-batch-norm, canonicalize, hlo-legalize-sort, mhlo-legalize-control-flow,
    hlo-legalize-to-linalg, canonicalize, symbol-dce,
    one-shot-bufferize{bufferize-function-boundaries=true allow-return-allocs-from-loops=true
        function-boundary-type-conversion=identity-layout-map},
    convert-linalg-to-loops, expand-strided-metadata, lower-affine, convert-scf-to-cf, convert-math-to-llvm,
    convert-math-to-libm, convert-arith-to-llvm, finalize-memref-to-llvm, convert-func-to-llvm,
    convert-cf-to-llvm, reconcile-unrealized-casts"""


def _write_bytecode(text: str, folder: Path | None) -> Iterator[bytes]:
    return bytecode.with_weights(text, folder, tools.as_bytecode)


TARGET = Target(
    "llvm",
    "LLVM",
    _PASSES,
    XLA_LEGALIZER,
    LLVM,
    JIT,
    converters={
        **dict.fromkeys(XLA_LEGALIZER.dialects, "hlo-legalize-to-linalg"),
        "*": "convert-func-to-llvm",
    },
    marker_dialects=("llvm", "linalg", "memref", "affine", "hal", "vm"),
    ends_in_mlir_opt=True,
    binary_writers={".mlirbc": _write_bytecode},
    order=20,
)
