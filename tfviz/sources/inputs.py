"""What the user says about a model's inputs, in every spelling that people type."""

import operator
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tfviz.errors import InputError, unknown
from tfviz.ir.types import DTYPE_OF_ELEMENT, ELEMENT_OF_DTYPE, Shape
from tfviz.record.tensor import Tensor

_OTHER_DTYPE_NAMES = {"float": "float32", "double": "float64", "half": "float16", "int": "int32"}
_UNKNOWN_SIZES = {"?", "-1", "none"}
_LARGEST_SIZE = 2**31 - 1


@dataclass(frozen=True)
class InputSpec:
    """What the user says about one input. A `shape` or `dtype` of None leaves that to the source."""

    name: str
    shape: Shape | None = None
    dtype: str | None = None

    def __str__(self) -> str:
        if self.shape is None and self.dtype is None:
            return self.name
        sizes = ["*"] if self.shape is None else ["?" if size is None else str(size) for size in self.shape]
        return f"{self.name}={','.join(sizes) or 'scalar'}{f':{self.dtype}' if self.dtype else ''}"

    def refine(self, declared: Tensor) -> Tensor:
        """Returns `declared` with its unknown sizes filled in. Raises an error if the two conflict."""
        if self.dtype not in (None, declared.dtype):
            raise InputError(
                f"Input {declared.name!r} is {declared.dtype}, not {self.dtype}. Leave the dtype out."
            )
        if self.shape is None or declared.shape is None:
            return Tensor(declared.name, declared.shape if self.shape is None else self.shape, declared.dtype)
        pairs = list(zip(self.shape, declared.shape, strict=False))
        if len(self.shape) != len(declared.shape) or any(None not in p and p[0] != p[1] for p in pairs):
            raise InputError(
                f"{self} does not fit the source's input {declared}. "
                "Keep its rank and its fixed sizes; only a size shown as ? can be chosen."
            )
        shape = tuple(given if fixed is None else fixed for given, fixed in pairs)
        return Tensor(declared.name, shape, declared.dtype)


def plain_name(name: str) -> str:
    """Returns a tensor's name without the optional `:0`."""
    return name.strip().removesuffix(":0")


def parse_input(text: str) -> InputSpec:
    """Read `NAME=SHAPE[:DTYPE]`, or a name alone."""
    name, equals, description = text.partition("=")
    if not plain_name(name):
        raise InputError(f"The input {text!r} has no name. Write NAME=SHAPE[:DTYPE], such as x=1,3:float32.")
    if equals and not description.strip():
        raise InputError(f"The input {text!r} has no shape. Write {name}=1,3, or {name}=scalar.")
    return _spec(name, description if equals else None)


def parse_translate_flags(
    arrays: str | None, shapes: str | None, data_types: str | None
) -> tuple[InputSpec, ...]:
    """Read `--tf-input-arrays`, `--tf-input-shapes` and `--tf-input-data-types` of tf-mlir-translate."""
    names = [plain_name(name) for name in (arrays or "").split(",") if name.strip()]
    sized = [None] * len(names) if not shapes else [_parse_shape(part) for part in shapes.split(":")]
    typed = [None] * len(names) if not data_types else [_parse_dtype(part) for part in data_types.split(",")]
    for flag, values, separator in (("shapes", sized, ":"), ("data-types", typed, ",")):
        if len(values) != len(names):
            raise InputError(
                f"--tf-input-arrays names {len(names)} inputs, but --tf-input-{flag} has {len(values)}. "
                f"Give one for each input, separated by {separator!r}."
            )
    return as_specs(map(InputSpec, names, sized, typed))


def as_specs(inputs: Any) -> tuple[InputSpec, ...]:
    """Read `inputs`: a mapping of names to shapes, or a list of `NAME=SHAPE` and named TensorSpecs."""
    if inputs is None:
        return ()
    if isinstance(inputs, Mapping):
        specs = [_spec(str(name), value) for name, value in inputs.items()]
    elif isinstance(inputs, Iterable) and not isinstance(inputs, str):
        specs = [_listed_spec(item) for item in inputs]
    else:
        specs = [_listed_spec(inputs)]
    names = [spec.name for spec in specs]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"The input {name!r} is given twice. Give it once.")
    return tuple(specs)


def as_names(outputs: str | Iterable[str] | None) -> tuple[str, ...]:
    """Read `outputs`: a list of names, or one text with commas."""
    names = outputs.split(",") if isinstance(outputs, str) else outputs or ()
    if not isinstance(names, Iterable) or not all(isinstance(name, str) for name in names):
        raise InputError(f"Cannot read the outputs {outputs!r}. Give a list of names, such as ['logits'].")
    return tuple(plain_name(name) for name in names if name.strip())


def refine_all(declared: Iterable[Tensor], specs: Iterable[InputSpec]) -> tuple[Tensor, ...]:
    """Returns the declared inputs in their order, each refined by the spec that names it."""
    tensors = {tensor.name: tensor for tensor in declared}
    for spec in specs:
        if spec.name not in tensors:
            raise unknown("input", spec.name, tensors)
        tensors[spec.name] = spec.refine(tensors[spec.name])
    return tuple(tensors.values())


def with_batch_size(
    declared: Iterable[Tensor], specs: tuple[InputSpec, ...]
) -> tuple[tuple[Tensor, ...], tuple[str, ...]]:
    """Returns the inputs as `refine_all` does, with a batch size for those without a spec, and notes.

    The batch size is that of the first input that the user gave a shape, or else 1.
    """
    refined = refine_all(declared, specs)
    sized = {spec.name for spec in specs if spec.shape is not None}
    batch = next((tensor.shape[0] for tensor in refined if tensor.name in sized and tensor.shape), 1)
    is_open = {t.name for t in refined if t.name not in sized and t.shape and t.shape[0] is None}
    inputs = tuple(
        replace(t, shape=(batch, *t.shape[1:])) if t.name in is_open and t.shape else t for t in refined
    )
    notes = shape_notes([tensor for tensor in inputs if tensor.name not in is_open], specs)
    if is_open:
        chosen = "; ".join(str(tensor) for tensor in inputs if tensor.name in is_open)
        notes += (f"The model leaves its batch size open. Chose {chosen}. Name a shape to change it.",)
    return inputs, notes


def shape_notes(inputs: Iterable[Tensor], specs: Iterable[InputSpec]) -> tuple[str, ...]:
    """Say which shapes came from the source rather than from the user."""
    given = {spec.name for spec in specs if spec.shape is not None}
    taken = [str(tensor) for tensor in inputs if tensor.name not in given]
    return (f"Input shapes are those that the source declares: {'; '.join(taken)}.",) if taken else ()


def dropped_notes(names: Iterable[str]) -> tuple[str, ...]:
    """Returns a note that lists the inputs `names`, which a cut has left unused. Empty if there are none."""
    dropped = ", ".join(names)
    return (f"Nothing uses these inputs, so they are left out: {dropped}.",) if dropped else ()


def _listed_spec(item: Any) -> InputSpec:
    if isinstance(item, InputSpec):
        return item
    if isinstance(item, str):
        return parse_input(item)
    if isinstance(getattr(item, "name", None), str):
        return _spec(item.name, item)
    raise InputError(f"The input {item!r} has no name. Map names to shapes, such as inputs={{'x': (1, 3)}}.")


def _spec(name: str, value: Any) -> InputSpec:
    if isinstance(value, str):
        shape, _, dtype = value.partition(":")
        return InputSpec(plain_name(name), _parse_shape(shape), _parse_dtype(dtype))
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        dtype = getattr(value.dtype, "name", value.dtype)
        return InputSpec(plain_name(name), _as_shape(value.shape), _parse_dtype(dtype))
    if isinstance(value, Mapping):
        raise InputError(
            f"The input {name!r} is a nested structure, and `inputs` takes one shape for each name. "
            "Trace or export the model on that structure first, and give the result."
        )
    return InputSpec(plain_name(name), _as_shape(value))


def _as_shape(value: Any) -> Shape | None:
    # A TensorShape of unknown rank cannot be iterated.
    if value is None or getattr(value, "rank", 0) is None:
        return None
    sizes = value if isinstance(value, Iterable) else [value]
    return tuple(_size(size, value) for size in sizes)


def _parse_shape(text: str) -> Shape | None:
    inner = text.strip().lower()
    if inner[:1] + inner[-1:] in ("[]", "()"):
        inner = inner[1:-1].strip().removesuffix(",")
    if inner == "*":
        return None
    if inner in ("", "scalar"):
        return ()
    return tuple(_size(size, text) for size in re.split(r"\s*[,x×]\s*|\s+", inner))


def _size(size: Any, shape: Any) -> int | None:
    if str(size).strip().lower() in _UNKNOWN_SIZES:
        return None
    try:
        number = int(size) if isinstance(size, str) else operator.index(size)
    except (TypeError, ValueError):
        number = -1
    if not 0 <= number <= _LARGEST_SIZE or isinstance(size, bool):
        raise InputError(
            f"Cannot read the shape {shape!r}: {size!r} is not a size from 0 to {_LARGEST_SIZE:,}. "
            "Write it like 3,5 or 3x5, with ? for an unknown size."
        )
    return number


def _parse_dtype(text: str) -> str | None:
    name = text.strip().lower().removeprefix("dt_").removeprefix("tf.")
    name = _OTHER_DTYPE_NAMES.get(name) or DTYPE_OF_ELEMENT.get(name, name)
    if name and name not in ELEMENT_OF_DTYPE:
        raise unknown("dtype", text, ELEMENT_OF_DTYPE)
    return name or None
