"""The user's calibration data: checked against the model's inputs, and kept on disk."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from tfviz import limits, scratch
from tfviz.errors import InputError, out_of_space, unknown
from tfviz.progress import Progress
from tfviz.quantization.array_files import arrays_in
from tfviz.record.tensor import Tensor
from tfviz.sources.inputs import plain_name
from tfviz.wording import counted, listed

FORMS = (
    "an array whose first axis counts samples, a dict of those by input name, or an iterable of single inputs"
)
_BLOCK_BYTES = 16 * limits.MB
# With fewer samples, calibration cannot spare any.
_LEAST_TO_HOLD_OUT = 16
_HELD_OUT_SHARE = 4
_MOST_HELD_OUT = 200


@dataclass(frozen=True)
class SampleFiles:
    """Samples on disk: a file of raw values for each input, in the model's order."""

    folder: Path
    inputs: tuple[Tensor, ...]
    """The inputs with the shapes that the samples have."""
    count: int
    """How many calls of the model they fill."""
    per_call: int = 1
    """How many samples one call takes, where they were given as rows of a batch."""

    def __getitem__(self, index: int) -> list[np.ndarray]:
        """Returns the arguments of one call."""
        arrays = []
        for at, tensor in enumerate(self.inputs):
            size, dtype = math.prod(_sizes(tensor)), np.dtype(tensor.dtype)
            values = np.fromfile(self.folder / str(at), dtype, size, offset=index * size * dtype.itemsize)
            arrays.append(values.reshape(_sizes(tensor)))
        return arrays

    @property
    def held_out(self) -> list[int]:
        """The calls that measure accuracy and do not calibrate. They are spread, as data may be sorted."""
        if self.count * self.per_call < _LEAST_TO_HOLD_OUT or self.count == 1:
            return []
        count = max(min(self.count // _HELD_OUT_SHARE, _MOST_HELD_OUT // self.per_call), 1)
        return [(2 * at + 1) * self.count // (2 * count) for at in range(count)]

    @property
    def calibrating(self) -> list[int]:
        return sorted(set(range(self.count)) - set(self.held_out))

    @property
    def measuring(self) -> list[int]:
        return self.held_out or self.calibrating


class Samples:
    """Calibration data that has been read once. It can serve again, as an iterable of dicts."""

    def __init__(self, calibration: Any, inputs: Sequence[Tensor], progress: Progress) -> None:
        self._folder = scratch.folder()
        folder = Path(self._folder.name)
        try:
            with ExitStack() as stack:
                streams = (stack.enter_context((folder / str(at)).open("wb")) for at in range(len(inputs)))
                spools = {tensor.name: _Spool(tensor, next(streams)) for tensor in inputs}
                _fill(spools, calibration, progress)
        except OSError as error:
            raise out_of_space(error) or error from None
        shaped, per_call = zip(*((spool.tensor, spool.per_call) for spool in spools.values()), strict=True)
        self.files = SampleFiles(folder, shaped, _count(spools), max(per_call))

    def __iter__(self) -> Iterator[dict[str, np.ndarray]]:
        names = [tensor.name for tensor in self.files.inputs]
        return (dict(zip(names, self.files[at], strict=True)) for at in range(self.files.count))


def require_readable(calibration: Any) -> None:
    """Refuses what cannot be calibration data for any model, before the model is loaded."""
    if calibration is None:
        raise InputError(
            "Quantizing needs typical inputs, to find the range of each value. Pass them as `calibration` "
            f"(`--calibration FILE.npz`): {FORMS}."
        )
    if isinstance(calibration, str | os.PathLike):
        with arrays_in(calibration):
            pass
    elif not (callable(calibration) or isinstance(calibration, Iterable)) or isinstance(calibration, bytes):
        raise InputError(f"`calibration` is of the type {type(calibration).__name__}. Pass {FORMS}.")


class _Spool:
    """Checks the samples of one input, and writes them to a file."""

    def __init__(self, tensor: Tensor, stream: IO[bytes]) -> None:
        if tensor.shape is None or tensor.dtype in ("string", "resource", "variant"):
            raise InputError(
                f"Calibration cannot feed {tensor}. Give it a shape with `inputs`, or cut it off."
            )
        self.tensor, self._declared, self._stream = tensor, tensor, stream
        self.values, self.per_call = 0, 1
        self.ends: set[float] = set()
        """The least and the largest value of each block."""

    @property
    def calls(self) -> float:
        return self.values / math.prod(_sizes(self.tensor)) if self.values else 0

    def add_all(self, array: Any) -> Iterator[None]:
        """Adds an array whose first axis counts samples. It yields after each block."""
        self._require_shape(tuple(array.shape), is_single=False)
        rows = max(_BLOCK_BYTES // max(math.prod(array.shape[1:]) * 8, 1), 1)
        for start in range(0, array.shape[0], rows):
            self._write(np.asarray(array[start : start + rows]))
            yield

    def add_one(self, value: Any) -> None:
        """Adds one item of an iterable, which may lack the batch axis or hold several samples."""
        array = _as_array(value, self.tensor)
        self._require_shape(array.shape, is_single=True)
        self._write(array)

    def _require_shape(self, given: tuple[int, ...], is_single: bool) -> None:
        shape = self.tensor.shape or ()
        batch = tuple(size or 1 for size in shape[:1])
        # Each reading is the shape of one call, if the array holds calls, or rows of a batch.
        rows = [(*batch, *given[1:])] if shape and given else []
        readings = [given[1:], *rows] if given else []
        if is_single:
            readings = [*rows, given, *readings, (*batch, *given)]
        fitting = [reading for reading in readings if _fits(reading, shape)]
        if not fitting:
            wanted = shape[1:] if shape[:1] in ((1,), (None,)) else shape
            sizes = ", ".join(["N"] * (not is_single) + [str(size or "?") for size in wanted])
            earlier = ", as the samples before it have" if self.values else ""
            raise InputError(
                f"The calibration data for {self.tensor.name!r} has the shape {given}, and the model takes "
                f"{self._declared}. Give it the shape ({sizes}){earlier}."
            )
        self.tensor = replace(self.tensor, shape=fitting[0])
        self.per_call = max(fitting[0][0], 1) if len(given) <= len(shape) and shape else 1

    def _write(self, array: np.ndarray) -> None:
        name, dtype = self.tensor.name, np.dtype(self.tensor.dtype)
        if _kind(array.dtype) != _kind(dtype):
            raise InputError(
                f"The calibration data for {name!r} is {array.dtype.name}, and the model takes {dtype.name}. "
                "Convert it, and scale it as the model expects."
            )
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
        is_bad = ~np.isfinite(converted) if _kind(dtype) == "float" else converted != array
        if is_bad.any():
            place = (self.values + int(np.argmax(is_bad))) // math.prod(_sizes(self.tensor))
            is_nan = _kind(dtype) == "float" and not np.isfinite(array).all()
            what = "NaN or an infinity" if is_nan else f"a value that {dtype.name} cannot hold"
            raise InputError(
                f"Sample {place} of the calibration data for {name!r} has {what}. Correct or drop it."
            )
        if converted.size and len(self.ends) < 2:
            self.ends |= {converted.min().item(), converted.max().item()}
        self.values += converted.size
        self._stream.write(converted.tobytes())


def _fill(spools: dict[str, _Spool], calibration: Any, progress: Progress) -> None:
    first = next(iter(spools.values()), None)
    if first is None:
        raise InputError("The model has no inputs, so there is nothing to calibrate. Leave `quantize` out.")
    for _ in _blocks(spools, calibration):
        size = sum(spool.values * np.dtype(spool.tensor.dtype).itemsize for spool in spools.values())
        if size > limits.CALIBRATION_BYTES or first.calls > limits.CALIBRATION_SAMPLES:
            raise InputError(
                f"The calibration data is past the limit of {limits.CALIBRATION_SAMPLES:,} samples or "
                f"{limits.CALIBRATION_BYTES / limits.MB:,.0f} MB. A few hundred samples are usually enough."
            )
        progress(f"reading sample {int(first.calls):,}", 0, 1)


def _blocks(spools: dict[str, _Spool], calibration: Any) -> Iterator[None]:
    if isinstance(calibration, str | os.PathLike):
        with arrays_in(calibration) as arrays:
            yield from _blocks(spools, arrays)
    elif isinstance(calibration, Mapping):
        for name, values in _by_input(calibration, spools).items():
            spool = spools[name]
            yield from spool.add_all(values if hasattr(values, "shape") else _as_array(values, spool.tensor))
    elif hasattr(calibration, "shape"):
        yield from _blocks(spools, _in_order([calibration], spools))
    else:
        for item in _items(calibration):
            lists_inputs = isinstance(item, list | tuple) and (
                len(spools) > 1 or any(np.shape(part) for part in item if hasattr(part, "shape"))
            )
            given = item if isinstance(item, Mapping) else _in_order(item if lists_inputs else [item], spools)
            for name, value in _by_input(given, spools).items():
                spools[name].add_one(value)
            yield


def _items(calibration: Any) -> Iterator[Any]:
    try:
        return iter(calibration() if callable(calibration) else calibration)
    except TypeError as error:
        raise InputError(f"`calibration` gives no samples ({error}). Pass {FORMS}.") from None


def _in_order(values: Sequence[Any], spools: Mapping[str, _Spool]) -> dict[str, Any]:
    if len(values) != len(spools):
        advice = "Leave out the labels" if len(values) > len(spools) else "Give a dict of them by name"
        raise InputError(
            f"The calibration data has {counted(len(values), 'array')} for each sample, and the model takes "
            f"{listed(spools)}. {advice}."
        )
    return dict(zip(spools, values, strict=True))


def _by_input(given: Mapping[str, Any], spools: Mapping[str, _Spool]) -> Mapping[str, Any]:
    # `numpy.savez` gives these names to arrays that have none.
    if list(given) == [f"arr_{at}" for at in range(len(given))] and given.keys() != spools.keys():
        return _in_order(list(given.values()), spools)
    given = {name if name in spools else plain_name(str(name)): value for name, value in given.items()}
    if strangers := [name for name in given if name not in spools]:
        raise InputError(f"In the calibration data: {unknown('input', str(strangers[0]), spools)}")
    if missing := [name for name in spools if name not in given]:
        raise InputError(f"The calibration data lacks the input {listed(missing)}. Add it.")
    return given


def _count(spools: Mapping[str, _Spool]) -> int:
    counts = {name: spool.calls for name, spool in spools.items()}
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{count:g} for {name!r}" for name, count in counts.items())
        raise InputError(
            f"The inputs have different numbers of calibration samples: {found}. Make them equal."
        )
    first = next(iter(spools.values()))
    if not first.values:
        raise InputError("The calibration data is empty, as a generator is once it has run. Give samples.")
    if not (count := int(first.calls)):
        found = counted(round(first.calls * first.per_call), "sample")
        raise InputError(f"The calibration data has {found}, and one call takes {first.per_call}. Give more.")
    if all(len(spool.ends) < 2 for spool in spools.values()):
        raise InputError(
            "The calibration data has one value throughout, so it shows no range. Give real inputs."
        )
    return count


def _as_array(value: Any, tensor: Tensor) -> np.ndarray:
    try:
        return np.asarray(value)
    except ValueError:
        raise InputError(
            f"The calibration samples for {tensor.name!r} differ in shape. Make each fit {tensor}."
        ) from None


def _fits(given: tuple[int, ...], shape: tuple[int | None, ...]) -> bool:
    return len(given) == len(shape) and all(
        size in (None, own) for size, own in zip(shape, given, strict=True)
    )


def _sizes(tensor: Tensor) -> tuple[int, ...]:
    return tuple(size or 0 for size in tensor.shape or ())


def _kind(dtype: np.dtype) -> str:
    return "float" if "float" in dtype.name else {"u": "i"}.get(dtype.kind, dtype.kind)
