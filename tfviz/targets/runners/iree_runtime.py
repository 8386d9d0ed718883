"""Runs in the worker: compiles lowered modules with IREE for this CPU, and calls them."""

import re
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np
from iree import runtime
from iree.compiler.tools import CompilerToolError, compile_str

from tfviz.ir import parse
from tfviz.ir.editing.signatures import for_other_tools
from tfviz.ir.types import TensorType
from tfviz.targets.formats.tosa_spelling import respell
from tfviz.targets.runners.model import (
    Arrays,
    Invocation,
    NotRun,
    Outcomes,
    as_arguments,
    as_replies,
    brief,
    entry_of,
    one_by_one,
    tensor_types,
    with_weights_as_arguments,
)

_FLAGS = [
    "--iree-llvmcpu-target-cpu=host",
    "--mlir-print-op-on-diagnostic=false",
    # The module runs once, and these would double the time that it takes to compile.
    "--iree-opt-const-eval=false",
    "--iree-opt-const-expr-hoisting=false",
    "--iree-opt-data-tiling=false",
    "--iree-llvmcpu-enable-ukernels=none",
    "--iree-llvmcpu-debug-symbols=false",
]
_ERROR = re.compile(r"error: (.*)")
# IREE computes in single precision unless told otherwise, and its CPU library has no double.
_NARROWED = {"float64": "float32", "complex128": "complex64"}
_ELEMENT_TYPES = {
    "bool": "BOOL_8",
    "bfloat16": "BFLOAT_16",
    "complex64": "COMPLEX_64",
    **{f"float{bits}": f"FLOAT_{bits}" for bits in (16, 32)},
    **{f"int{bits}": f"SINT_{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"UINT_{bits}" for bits in (8, 16, 32, 64)},
}


def execute_each(invocations: list[Invocation], blob_folder: Path | None) -> Outcomes:
    return as_replies(one_by_one(_execute, invocations, blob_folder))


def _execute(invocation: Invocation, blob_folder: Path | None) -> list[Arrays]:
    entry = entry_of(parse(invocation.text))
    types = tensor_types(entry.terminator.operands)
    text, weights = with_weights_as_arguments(for_other_tools(respell(invocation.text)), blob_folder)
    try:
        program = _Executable(compile_str(text, target_backends=["llvm-cpu"], extra_args=_FLAGS))
    except CompilerToolError as error:
        reason = brief(found[1]) if (found := _ERROR.search(str(error))) else "the compiler crashed"
        raise NotRun(f"IREE cannot compile the module: {reason}") from None
    try:
        return [
            program.call(entry.symbol, as_arguments(each, entry) + weights, types)
            for each in invocation.calls
        ]
    except (RuntimeError, ValueError, IndexError) as error:
        raise NotRun(f"IREE stopped while running the module: {brief(str(error))}") from None


def _device_dtype(dtype: object) -> str:
    return _NARROWED.get(str(dtype), str(dtype))


class _Executable:
    """Uses the runtime's plain interface, because its NumPy one knows no bfloat16."""

    def __init__(self, binary: bytes) -> None:
        instance = runtime.VmInstance()
        self._device = runtime.get_device("local-sync")
        self._module = runtime.VmModule.copy_buffer(instance, binary)
        hal = runtime.create_hal_module(instance, self._device)
        self._context = runtime.VmContext(instance, modules=[hal, self._module])

    def call(self, function: str, inputs: Arrays, types: list[TensorType]) -> Arrays:
        arguments = runtime.VmVariantList(len(inputs))
        for array in inputs:
            arguments.push_ref(self._to_device(np.asarray(array, _device_dtype(array.dtype))))
        results = runtime.VmVariantList(len(types))
        self._context.invoke(self._module.lookup_function(function), arguments, results)
        return [
            self._to_host(results.get_as_object(index, runtime.HalBufferView), type)
            for index, type in enumerate(types)
        ]

    def _to_device(self, array: np.ndarray) -> runtime.HalBufferView:
        return self._device.allocator.allocate_buffer_copy(
            memory_type=runtime.MemoryType.DEVICE_LOCAL,
            allowed_usage=runtime.BufferUsage.DEFAULT | runtime.BufferUsage.MAPPING,
            device=self._device,
            buffer=array.view(f"u{array.itemsize}"),
            element_type=getattr(runtime.HalElementType, _ELEMENT_TYPES[array.dtype.name]),
        )

    def _to_host(self, view: runtime.HalBufferView, type: TensorType) -> np.ndarray:
        dtype = np.dtype(_device_dtype(type.dtype))
        if not np.prod(view.shape):
            return np.zeros(view.shape, type.dtype)
        unsigned = getattr(runtime.HalElementType, f"UINT_{8 * dtype.itemsize}")
        raw = runtime.HalBufferView(view.get_buffer(), view.shape, unsigned)
        bits = runtime.DeviceArray(self._device, raw).to_host()
        return (bits & 1 if dtype.kind == "b" else bits).view(dtype)
