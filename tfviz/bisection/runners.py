"""Chooses what can run a module, by the dialects that it has."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from tfviz.checks import TENSORFLOW
from tfviz.engine import tools
from tfviz.engine.compiler import Compiler
from tfviz.errors import InputError, PassFailure
from tfviz.ir import parse
from tfviz.ir.dialects.stablehlo import DIALECTS
from tfviz.ir.editing.signatures import for_other_tools
from tfviz.targets import TARGETS
from tfviz.targets.llvm import TARGET as LLVM_TARGET
from tfviz.targets.runners.iree import IREE
from tfviz.targets.runners.model import Arrays, Invocation, NotRun, Runner, entry_of, one_by_one
from tfviz.targets.runners.tensorflow_kernels import TENSORFLOW_AND_XLA
from tfviz.wording import listed

# IREE takes these on tensors, also beside TOSA or StableHLO. `mlir-opt` takes them further to LLVM.
_UPSTREAM_DIALECTS = frozenset(
    "affine arith bufferization builtin cf complex func index linalg math memref scf tensor".split()  # noqa: SIM905
)


def runner_for(text: str) -> Runner:
    """Returns a runner for the module `text`. Raises `NotRun`, with the reason, where there is none."""
    module = parse(text)
    dialects = module.dialect_counts().keys()
    # The raising pass leaves its constants in the `arith` dialect.
    computing = {op.dialect for op in module.ops if not (op.is_structure or op.name == "arith.constant")}
    others = {dialect for dialect in computing - {"func"} if dialect.partition("_")[0] != "tf"}
    if computing and not others:
        return TENSORFLOW
    if "tf" in computing and others <= set(DIALECTS):
        return TENSORFLOW_AND_XLA
    for target in TARGETS.values():
        if dialects & {*target.marker_dialects} and not any(map(target.why_illegal, module.ops)):
            return target.runner
    takes_tensors = all(value.tensor for value in entry_of(module).arguments)
    readable = {
        dialect
        for target in TARGETS.values()
        if IREE in target.other_runners
        for dialect in target.specification.dialects
    }
    if takes_tensors and dialects <= _UPSTREAM_DIALECTS | readable:
        with suppress(InputError):
            IREE.identify()
            return IREE
    if others := set(dialects) - _UPSTREAM_DIALECTS - LLVM_TARGET.specification.dialects:
        remedy = " Install IREE, which does." if takes_tensors and others <= readable else ""
        raise NotRun(f"No runner here takes a module with {listed(sorted(dialects))} ops.{remedy}")
    if tools.find(tools.MLIR_OPT) is None:
        raise NotRun(tools.install_hint(tools.MLIR_OPT))
    return _THROUGH_LLVM


def _run_through_llvm(invocation: Invocation, folder: Path | None) -> list[Arrays]:
    """Finishes the way to the `llvm` dialect with that target's own passes, and runs the result."""
    passes = [each for each in LLVM_TARGET.passes if each.tool == tools.MLIR_OPT]
    text = Compiler(folder).attempt(for_other_tools(invocation.text), passes)
    if isinstance(text, PassFailure):
        raise NotRun(f"`mlir-opt` cannot take the module to LLVM: {text.diagnostic.splitlines()[0][:300]}")
    [results] = LLVM_TARGET.runner.run_each([replace(invocation, text=text)], folder)
    if isinstance(results, NotRun):
        raise results
    return results


_THROUGH_LLVM = replace(LLVM_TARGET.runner, run_each=partial(one_by_one, _run_through_llvm))
