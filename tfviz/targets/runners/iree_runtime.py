"""Runs in the worker: compiles lowered modules with IREE for this CPU, and calls them."""

import re
from pathlib import Path

import ml_dtypes  # noqa: F401  (teaches NumPy the name "bfloat16")
import numpy as np
from iree import runtime
from iree.compiler.tools import CompilerToolError, compile_str

from tfviz.ir.types import TensorType
from tfviz.targets.runners.linking import Unit, unit
from tfviz.targets.runners.model import Arrays, Invocation, NotRun, brief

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
_ERROR = re.compile(r"^(?:<stdin>:(\d+):\d+: |.*?)error: (.*)", re.MULTILINE)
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


def execute_each(invocations: list[Invocation], blob_folder: Path | None) -> list[list[Arrays] | str]:
    outcomes: dict[int, list[Arrays] | str] = {}
    units = {}
    for number, invocation in enumerate(invocations):
        try:
            units[number] = unit(invocation.text, number, blob_folder)
        except NotRun as error:
            outcomes[number] = str(error)
    batches = [list(units)]
    while batches:
        if not (batch := batches.pop()):
            continue
        try:
            program = _Executable(_compile([units[number] for number in batch]))
        except CompilerToolError as error:
            refused = _refusals(str(error), {number: units[number] for number in batch})
            outcomes |= refused
            rest = [number for number in batch if number not in refused]
            batches += [rest] if refused else [rest[::2], rest[1::2]]
            continue
        for number in batch:
            try:
                weights = units[number].weights
                calls = invocations[number].calls
                outcomes[number] = [program.call(units[number], [*inputs, *weights]) for inputs in calls]
            except (RuntimeError, ValueError, IndexError) as error:
                outcomes[number] = f"IREE stopped while running the module: {brief(str(error))}"
    return [outcomes[number] for number in range(len(invocations))]


def _compile(units: list[Unit]) -> bytes:
    text = "\n".join(each.functions for each in units)
    return compile_str(text, input_type="auto", target_backends=["llvm-cpu"], extra_args=_FLAGS)


def _refusals(diagnostics: str, units: dict[int, Unit]) -> dict[int, str]:
    """The units that the compiler's errors point at. None where it crashed without naming a line."""
    errors = _ERROR.findall(diagnostics)
    if len(units) == 1:
        reason = brief(errors[0][1]) if errors else "the compiler crashed"
        return dict.fromkeys(units, f"IREE cannot compile the module: {reason}")
    last_lines = np.cumsum([each.functions.count("\n") + 1 for each in units.values()])
    numbers = list(units)
    return {
        numbers[np.searchsorted(last_lines, int(line))]: f"IREE cannot compile the module: {brief(reason)}"
        for line, reason in reversed(errors)
        if line and 0 < int(line) <= last_lines[-1]
    }


def _device_dtype(type: TensorType) -> str:
    return _NARROWED.get(str(type.dtype), str(type.dtype))


class _Executable:
    """Uses the runtime's plain interface, because its NumPy one knows no bfloat16."""

    def __init__(self, binary: bytes) -> None:
        instance = runtime.VmInstance()
        self._device = runtime.get_device("local-sync")
        self._module = runtime.VmModule.copy_buffer(instance, binary)
        hal = runtime.create_hal_module(instance, self._device)
        self._context = runtime.VmContext(instance, modules=[hal, self._module])

    def call(self, unit: Unit, inputs: Arrays) -> Arrays:
        if len(inputs) != len(unit.argument_types):
            raise ValueError(f"it takes {len(unit.argument_types)} arguments, not {len(inputs)}")
        arguments = runtime.VmVariantList(len(inputs))
        for array, type in zip(inputs, unit.argument_types, strict=True):
            arguments.push_ref(self._to_device(np.asarray(array, _device_dtype(type), order="C")))
        results = runtime.VmVariantList(len(unit.result_types) + len(inputs))
        self._context.invoke(self._module.lookup_function(unit.entry), arguments, results)
        return [
            self._to_host(results.get_as_object(index, runtime.HalBufferView), type)
            for index, type in enumerate(unit.result_types)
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
        dtype = np.dtype(_device_dtype(type))
        if not np.prod(view.shape):
            return np.zeros(view.shape, type.dtype)
        unsigned = getattr(runtime.HalElementType, f"UINT_{8 * dtype.itemsize}")
        raw = runtime.HalBufferView(view.get_buffer(), view.shape, unsigned)
        bits = runtime.DeviceArray(self._device, raw).to_host()
        return (bits & 1 if dtype.kind == "b" else bits).view(dtype).astype(type.dtype)
