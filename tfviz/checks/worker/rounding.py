"""Runs in the worker: tells a fault from rounding that the model amplifies.

The source runs again, and goes on from the lowered module's own value after each op. So each op is judged on
the operands that it really got, and a value that tips a later floor or quantization does no harm. What
still differs is compared with runs with noise of the size of rounding.
"""

import math
from contextlib import suppress
from pathlib import Path

import ml_dtypes
import numpy as np
import tensorflow as tf

from tfviz.checks.comparing.arrays import (
    HALVES,
    NOISE_FACTOR,
    SUBNORMAL,
    Difference,
    difference,
    last_place,
    verdict,
)
from tfviz.checks.comparing.rounding import Faults, RoundingQuery
from tfviz.checks.comparing.taps import Inner, watched
from tfviz.checks.worker.interpreter import Interpreter, Scope, Tensors, arrays
from tfviz.checks.worker.tracing import undefined_elements
from tfviz.ir import Op
from tfviz.ir.analysis.flow import IDENTITIES, flow_of
from tfviz.ir.types import DTYPE_OF_ELEMENT
from tfviz.repairs.analysis.digits import QUOTIENTS, STEPS, is_product, last_digit_matters
from tfviz.repairs.analysis.moves import moved
from tfviz.repairs.definition import tf_ops
from tfviz.targets.runners import kernels
from tfviz.targets.runners.model import NotRun

_NEVER_ROUNDING = (
    *STEPS,
    *IDENTITIES,
    *tf_ops("Abs Neg Maximum Minimum Max Min Relu Relu6 ClipByValue MaxPool MaxPool3D TopKV2 Pad PadV2"),
)
# The target, or TensorFlow's own kernel, bounds the error of these by that of a result of 1.
_ABSOLUTE = tf_ops(
    """Tanh Elu Selu Sin Cos Erf Erfc Log LogSoftmax Dequantize FakeQuantWithMinMaxArgs
    FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel"""
)
_BY_ELEMENT = (*STEPS, *tf_ops("Mul RealDiv Div DivNoNan Pow Atan2"))
# These round once, so any implementation gives nearly the same result.
_ONE_STEP = tf_ops(
    "Add AddV2 BiasAdd Sub Mul RealDiv Div DivNoNan Reciprocal Square Sqrt Rsqrt Cast LeakyRelu"
)
_SINGLE = float(np.finfo(np.float32).eps)
_NOISY_RUNS = 8
_NOISE_FACTOR_OF_HALVES = 2
# A value that differs in more than this share of its elements is no good to go on from.
_MOST_TIPPED = 0.1


def faults(query: RoundingQuery, folder: Path | None) -> Faults | str:
    """Return the differences that rounding does not explain, or the reason why the source cannot be run."""
    resynced = _ResyncedInterpreter(query, folder)
    try:
        expected = resynced.values()
    except NotRun as reason:
        return str(reason)
    found = {key: resynced.difference(key, values) for key, values in expected.items()}
    discrepancies = {
        key: _Discrepancy(error, expected[key]) for key, error in found.items() if error.is_wrong.any()
    }
    for seed in range(_NOISY_RUNS):
        if not discrepancies:
            break
        with suppress(NotRun):
            noisy = _Noisy(query, folder, resynced.taken, set(discrepancies), seed).values()
            discrepancies = {
                key: discrepancy
                for key, discrepancy in discrepancies.items()
                if not discrepancy.is_explained_by(noisy.get(key))
            }
    problems = {
        key: verdict("", resynced.actual[key], expected[key], found[key]).problem for key in discrepancies
    }
    inner = {key: problem for key, problem in problems.items() if key >= 0}
    return Faults(inner, [-1 - key for key in problems if key < 0])


class _Discrepancy:
    """A value that differs, and how far noise has moved it so far."""

    def __init__(self, found: Difference, expected: np.ndarray) -> None:
        self._found, self._expected = found, expected
        self._noise = np.zeros(expected.shape)
        self._most_tipped = 0
        self._factor = _NOISE_FACTOR_OF_HALVES if expected.dtype.name in HALVES else NOISE_FACTOR

    def is_explained_by(self, noisy: np.ndarray | None) -> bool:
        if noisy is None or noisy.shape != self._expected.shape:
            return True
        errors, allowed = difference(noisy, self._expected).errors, self._found.allowed
        self._noise = np.maximum(self._noise, errors)
        self._most_tipped = max(self._most_tipped, int((errors > allowed).sum()))
        left = self._found.errors[self._found.errors > allowed + self._factor * self._noise]
        # Noise tips some values over a step, but not just the same ones.
        return not left.size or (
            left.size <= 2 * self._most_tipped and left.max() <= 2 * self._noise.max() < math.inf
        )


class _ResyncedInterpreter(Interpreter):
    """Runs the source, going on from the lowered module's values. Outputs have the keys -1, -2 and so on."""

    def __init__(self, query: RoundingQuery, folder: Path | None) -> None:
        super().__init__(query.text, folder)
        self.actual = query.inner | {-1 - at: array for at, array in enumerate(query.outputs)}
        self.taken: set[int] = set()
        self._query = query
        self._keys = {watched(self.module)[key]: key for key in query.inner}
        self._own: Inner = {}
        self._exact: set[Op] = set()

    def values(self) -> Inner:
        """Returns what each op gives on the lowered module's operands, where the shapes agree."""
        outputs = {-1 - at: array for at, array in enumerate(self.run(self._query.inputs))}
        return {
            key: array
            for key, array in (self._own | outputs).items()
            if self.actual[key].shape == array.shape
        }

    def difference(self, key: int, expected: np.ndarray, holds_last_place: bool = True) -> Difference:
        strictness = self._query.strictness if key >= 0 and expected.itemsize > 2 else 1
        return difference(self.actual[key], expected, self._query.tolerance, strictness, holds_last_place)

    def evaluate(self, op: Op, operands: Tensors, scope: Scope) -> Tensors:
        if self._query.holds_last_digits and self._must_be_exact(op, operands):
            self._exact.add(op)
        results = list(super().evaluate(op, operands, scope))
        for at, value in enumerate(op.results):
            if (key := self._keys.get(value)) is None:
                continue
            [own], actual = arrays([results[at]]), self.actual[key]
            if own.shape == actual.shape:
                own = np.where(self._free_elements(op, operands, own.shape), actual.astype(own.dtype), own)
                is_taken = op not in self._exact and self._takes(key, own)
                results[at] = tf.constant(actual.astype(own.dtype) if is_taken else own)
            self._own[key] = own
        return results

    def _takes(self, key: int, own: np.ndarray) -> bool:
        if self.difference(key, own, holds_last_place=False).is_wrong.sum() <= _MOST_TIPPED * own.size:
            self.taken.add(key)
        return key in self.taken

    def _must_be_exact(self, op: Op, operands: Tensors) -> bool:
        """Returns whether `op` is a quotient whose last digit matters, or leads from one to where it does."""
        if not any(map(last_digit_matters, op.results)) or op.results[0].element not in ("f32", "f64"):
            return False
        # The order of a sum is free, so only that of whole numbers is exact.
        terms = arrays(operands) if op.name in tf_ops("Mean Sum Cumsum AddN") else []
        if not all((term % 1 == 0).all() and np.abs(term).sum() < 2**24 for term in terms):
            return False
        sources = (source for x in op.operands for source in flow_of(self.module).sources(x))
        return op.name in QUOTIENTS or any(source.producer in self._exact for source in sources)

    def _free_elements(self, op: Op, operands: Tensors, shape: tuple[int, ...]) -> np.ndarray:
        """Returns a mask of the elements whose result is undefined, or depends on a subnormal number."""
        given = arrays(
            [
                tensor
                for tensor in operands
                if tensor.dtype.is_floating and tensor.shape.num_elements() <= math.prod(shape)
            ]
        )
        if given and (undefined := undefined_elements(op, given)) is not None and undefined.any():
            return undefined
        found = np.zeros(shape, bool)
        if op.name not in _BY_ELEMENT and len(operands) != 1:
            return found
        for array in given:
            # TensorFlow takes a subnormal number for 0, and the targets may or may not.
            with suppress(ValueError):
                found |= (array != 0) & (np.abs(array.astype(float)) < SUBNORMAL)
        return found


class _Finished(Exception):
    """Ends a run that has given all the values that were wanted of it."""


class _Noisy(_ResyncedInterpreter):
    """A run with noise of the size of rounding. It gives the `wanted` values, and may leave out others."""

    def __init__(
        self, query: RoundingQuery, folder: Path | None, taken: set[int], wanted: set[int], seed: int
    ) -> None:
        super().__init__(query, folder)
        self.taken, self._wanted = taken, wanted
        self._generator = np.random.default_rng(seed)
        # A single value has to be tried on both sides.
        self._sign = {0: 1, 1: -1}.get(seed, 0)
        # A result with an absolute error may be just 0.
        self._is_coarse = seed == 2

    def values(self) -> Inner:
        with suppress(_Finished):
            return super().values()
        return self._own

    def evaluate(self, op: Op, operands: Tensors, scope: Scope) -> Tensors:
        if self._wanted <= self._own.keys():
            raise _Finished
        key = self._keys.get(op.results[0]) if len(op.results) == 1 and not op.regions else None
        is_known = key in self.taken and key not in self._wanted and not op.callees
        if key is None or not is_known or last_digit_matters(op.results[0]):
            return super().evaluate(op, operands, scope)
        # The run would go on from the lowered module's value, whatever the noise.
        return [tf.constant(self.actual[key].astype(DTYPE_OF_ELEMENT[op.results[0].element]))]

    def _takes(self, key: int, own: np.ndarray) -> bool:
        return key in self.taken

    def compute(self, op: Op, operands: Tensors) -> Tensors:
        # XLA may hand on more digits than a 16-bit value has.
        is_exact = (
            op.operands[0].element not in ("f16", "bf16")
            if op.name == "tf.Cast"
            else op.name in _NEVER_ROUNDING
        )
        gives_floats = any(x.is_float for x in op.results)
        if is_exact or op in self._exact or moved(op) or not gives_floats or not kernels.is_pure(op):
            return super().compute(op, operands)
        if operands and (op.name not in _ONE_STEP or op.results[0].element not in ("f16", "bf16")):
            # The error of a sum grows with the root of the number of its terms.
            digits = math.sqrt(max(self._terms(op, operands), 1))
            operands = [self._with_noise(operands[0], digits, 0), *operands[1:]]
        return [self._with_noise(result, 1, op.name in _ABSOLUTE) for result in super().compute(op, operands)]

    def _terms(self, op: Op, operands: Tensors) -> float:
        """Return about how many terms are summed for each element of the op's result."""
        shape = op.results[0].sizes or super().compute(op, operands)[0].shape
        count = max(math.prod(shape), 1)
        sizes = [tensor.shape.num_elements() for tensor in operands if tensor.dtype.is_floating] or [1]
        return math.sqrt(math.prod(sizes) / count) if is_product(op) else max(sizes) / count

    def _with_noise(self, tensor: tf.Tensor, digits: float, least: float) -> tf.Tensor:
        if not tensor.dtype.is_floating:
            return tensor
        [values] = arrays([tensor])
        own = float(ml_dtypes.finfo(values.dtype).eps)
        # Sums of bfloat16 are taken in 32 bits. Those of float16 need not be.
        unit = {"bfloat16": _SINGLE, "float16": own / 4}.get(values.dtype.name, own)
        step = max(own, digits * (unit if self._query.has_doubles else max(unit, _SINGLE)))
        signs = self._sign or self._generator.integers(0, 2, values.shape, np.int8) * 2 - 1
        with np.errstate(all="ignore"):
            wide = values.astype(float)
            change = np.where(np.isfinite(wide), signs * step * np.maximum(np.abs(wide), least), 0)
            if values.dtype.name in HALVES:
                change = signs * step / own * np.maximum(last_place(values), least * own / 2)
            if least and self._is_coarse:
                change = np.where(np.abs(wide) < step, -wide, change)
            return tf.constant((wide + change).astype(values.dtype))
