"""Prints bytecode as text. Each function runs in a worker that has its library, and raises if that fails."""

import sys
from pathlib import Path


def with_wheel(path: Path, span: tuple[int, int], destination: Path) -> None:
    from tfviz.engine import pass_runner

    destination.write_text(pass_runner.print_bytecode(path.read_bytes()[slice(*span)]), "utf-8")


def with_jaxlib(path: Path, span: tuple[int, int], destination: Path) -> None:
    # A worker that is also the engine's hides JAX and SciPy from TensorFlow.
    for name in [name for name, module in sys.modules.items() if module is None]:
        del sys.modules[name]
    from jax.extend.mlir import deserialize_portable_artifact
    from jax.interpreters.mlir import make_ir_context

    with make_ir_context() as context:
        module = deserialize_portable_artifact(path.read_bytes()[slice(*span)], context)
        destination.write_text(module.operation.get_asm(enable_debug_info=True), "utf-8")
