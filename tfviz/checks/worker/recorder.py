"""Runs in the worker: evaluates a source, and makes a probe of each form of op in it."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfviz.checks.blame.search import Execution, Probe
from tfviz.checks.worker.interpreter import Interpreter, Tensors, arrays
from tfviz.ir import Op, Value
from tfviz.ir.analysis.flow import IDENTITIES, SHAPE_READERS
from tfviz.ir.types import ELEMENT_OF_DTYPE, TensorType
from tfviz.probing.grouping import form_key
from tfviz.probing.specs import Operand, OpSpec, own_attributes
from tfviz.targets.runners.model import Arrays

# Larger float constants are weights: as arguments, they let the layers of a model share one probe.
_MOST_FIXED_FLOATS = 16
_MOST_FIXED_INTEGERS = 4096


@dataclass(frozen=True)
class _KernelCall:
    operands: Tensors
    results: Tensors


def probes(
    text: str, calls: list[Arrays], blob_folder: Path | None, cleared: list[int], with_producers: bool
) -> list[Probe]:
    """Returns the probes of the source `text`, in the order of execution.

    A probe has its first execution, and the one with the largest inputs. `cleared` has the index of each op
    that needs no probe.
    """
    recorder, skipped = _Recorder(text, blob_folder), set(cleared)
    recorder.skipped = set() if with_producers else skipped
    for inputs in calls:
        recorder.run(inputs)
    # Ops share a probe only if its module is the very same, since a fault may depend on a constant's value.
    sharing: dict[str, list[tuple[int, Op, Tensors]]] = {}
    for position, op in enumerate(recorder.calls):
        producers = [recorder.producer(value) for value in op.operands] if with_producers else []
        window = [*dict.fromkeys(filter(None, producers)), op]
        if op.index not in skipped and (len(window) > 1 or not with_producers):
            probe, arguments = recorder.module_of(window)
            sharing.setdefault(probe, []).append((position, op, arguments))
    found, forms = [], Counter(form_key(op, with_sizes=True) for op in recorder.calls)
    for probe, members in sharing.items():
        largest = max(members, key=lambda member: max(map(_magnitude, member[2]), default=0.0))
        executions = [
            Execution(position, op.origin, arrays(arguments), arrays(recorder.calls[op].results))
            for position, op, arguments in ([largest] if largest is members[0] else [members[0], largest])
        ]
        first = members[0][1]
        found.append(Probe(first.name, probe, forms[form_key(first, with_sizes=True)], executions))
    return found


def _magnitude(tensor: tf.Tensor) -> float:
    return float(np.abs(np.asarray(tensor.numpy())).max(initial=0))


class _Recorder(Interpreter):
    """Keeps the first call of each op that the compiler cannot fold to a constant."""

    def __init__(self, text: str, blob_folder: Path | None) -> None:
        super().__init__(text, blob_folder)
        self.calls: dict[Op, _KernelCall] = {}
        self.skipped: set[int] = set()
        # By identity, since tensors cannot be hashed. Holding them keeps each identity unique.
        self._fixed: dict[int, tf.Tensor] = {}

    def constant(self, op: Op) -> tf.Tensor:
        tensor = super().constant(op)
        self._fix([tensor])
        return tensor

    def compute(self, op: Op, operands: Tensors) -> Tensors:
        if op.name in IDENTITIES:
            return operands
        results = super().compute(op, operands)
        if op.name in SHAPE_READERS or all(id(operand) in self._fixed for operand in operands):
            self._fix(results)
        elif results and op.index not in self.skipped and all(map(_is_plain, [*operands, *results])):
            self.calls.setdefault(op, _KernelCall(operands, results))
        return results

    def producer(self, value: Value) -> Op | None:
        producer = _source_of(value).producer
        return producer if producer in self.calls else None

    def module_of(self, window: list[Op]) -> tuple[str, Tensors]:
        """Returns a module of the ops in `window` that gives the last one's results, and its arguments."""
        operands: dict[int, Operand] = {}
        tensors: dict[Operand, tf.Tensor] = {}
        for op in window:
            call = self.calls[op]
            for tensor in call.operands:
                values = arrays([tensor])[0] if id(tensor) in self._fixed else None
                tensors[operands.setdefault(id(tensor), Operand(TensorType.of(tensor), values))] = tensor
            taken = tuple(operands[id(tensor)] for tensor in call.operands)
            spec = OpSpec(op.name, taken, own_attributes(op), tuple(map(TensorType.of, call.results)))
            operands |= {
                id(tensor): Operand(spec.results[at], None, spec, at)
                for at, tensor in enumerate(call.results)
            }
        return spec.text(), [tensors[argument] for argument in spec.arguments()]

    def _fix(self, tensors: Tensors) -> None:
        for tensor in tensors:
            most = _MOST_FIXED_FLOATS if tensor.dtype.is_floating else _MOST_FIXED_INTEGERS
            if _is_plain(tensor) and tensor.shape.num_elements() <= most:
                self._fixed[id(tensor)] = tensor


def _source_of(value: Value) -> Value:
    value = value.inner
    while value.producer is not None and value.producer.name in IDENTITIES:
        value = value.producer.operands[value.position].inner
    return value


def _is_plain(tensor: tf.Tensor) -> bool:
    return tensor.dtype != tf.string and tensor.dtype.name in ELEMENT_OF_DTYPE
