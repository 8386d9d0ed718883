"""Older TOSA in the spelling of 1.0. Nothing that it computes changes.

MLIR moved to 1.0 one op at a time, so a module may mix spellings, and each op is looked at by itself.
Every op is in generic form afterwards, since the custom syntax changes from one release to the next.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from fractions import Fraction
from typing import Any

import numpy as np

from tfviz.errors import InputError
from tfviz.ir import Block, Module, Op, Value, parse
from tfviz.ir.attributes import decode, filled, integers, member, parameters, scalar, shape_constant
from tfviz.ir.constants import blobs
from tfviz.ir.editing.building import Attributes
from tfviz.ir.editing.isolation import alone
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.parsing.forms import dictionary
from tfviz.ir.types import TensorType
from tfviz.targets.formats.tosa_generic import ENUMS, has_newest_syntax, in_generic_form, spelled

_RENAMED = {
    "tosa.int_div": "tosa.intdiv",
    "tosa.div": "tosa.intdiv",
    "tosa.reduce_prod": "tosa.reduce_product",
    "tosa.reluN": "tosa.clamp",
}
BROADCASTING = {
    f"tosa.{name}"
    for name in """add sub mul pow int_div intdiv div maximum minimum equal greater greater_equal select
    logical_and logical_or logical_xor logical_left_shift logical_right_shift arithmetic_right_shift
    bitwise_and bitwise_or bitwise_xor""".split()  # noqa: SIM905
}
_ONLY_IN_1_0 = {"values", "perms", "min_val", "nan_mode"}
_ACCUMULATORS = {"i8": "i32", "i16": "i48"}
_OPERAND_COUNTS = {
    **dict.fromkeys(("reshape", "tile"), 2),
    **dict.fromkeys(("slice", "mul", "avg_pool2d", "negate", "pad"), 3),
    **dict.fromkeys(("matmul", "resize"), 4),
    **dict.fromkeys(("conv2d", "conv3d", "depthwise_conv2d", "transpose_conv2d", "rescale"), 5),
}
_NEEDED_ATTRIBUTES = {"const": "values", "const_shape": "values", "transpose": "perms", "clamp": "min_val"}
_LISTS = ("kernel", "stride", "pad", "dilation", "out_pad")
_LARGEST_SCALE = 2048

FIXED_OPERANDS = {"tosa.transpose": "permutation", "tosa.pad": "padding"}
"""Ops whose second operand must be a constant in 1.0. If it is not, the op keeps its old spelling."""


def respell(text: str) -> str:
    """Returns `text` as TOSA 1.0 in generic form. A module in 1.0 already is only made generic."""
    if is_current(parse(text)):
        return in_generic_form(text)
    module = parse(blobs.with_listed_booleans(text))
    rewriter = Rewriter(module)
    constants: dict[tuple[Block, str], Value] = {}
    dropped: set[tuple[Op, Value]] = set()
    spellings = [_Spelling(op, rewriter, constants) for op in module.ops if op.dialect == "tosa"]
    for spelling in spellings:
        # An op that lacks what 0.80 asks of it stays as it is, for the validator to refuse.
        with suppress(ValueError, LookupError, TypeError):
            if not has_computed_operand(spelling.op):
                spelling.update()
        dropped.update((spelling.op, value) for value in spelling.op.operands if value not in spelling.used)
    unused = (x.producer for _, x in dropped if x.is_constant and all((by, x) in dropped for by in x.users))
    absorbed = {op for op in unused if op and op.dialect == "tosa"}
    for op in absorbed:
        rewriter.erase(op)
    for spelling in spellings:
        if spelling.op not in absorbed and spelling.op.pieces:
            rewriter.modify(
                spelling.op,
                _RENAMED.get(spelling.op.name, spelling.name),
                spelling.operands,
                spelling.attributes,
            )
    return in_generic_form(rewriter.text())


def is_outdated(op: Op) -> bool:
    """Whether `op` is a TOSA op in a spelling from before 1.0."""
    return (
        op.dialect == "tosa"
        and not has_newest_syntax(op)
        and (op.name in _RENAMED or _has_old_form(op) or bool(_updated_attributes(op)))
    )


def is_line_outdated(line: str) -> bool:
    """Returns whether the op on a line that a diagnostic quotes has a syntax from before TOSA 1.0."""
    try:
        return any(map(is_outdated, alone(line).ops))
    except InputError:
        return False


def _has_old_form(op: Op) -> bool:
    name = op.name.removeprefix("tosa.")
    if name in _NEEDED_ATTRIBUTES:
        return _NEEDED_ATTRIBUTES[name] not in op.attributes
    if name == "pad" and op.operands[2:]:
        return op.operands[1].tensor is not None or op.operands[2].shape == ()
    return name in ("fully_connected", "reluN") or len(op.operands) < _OPERAND_COUNTS.get(name, 0)


def _updated_attributes(op: Op) -> dict[str, str]:
    """Returns the attributes whose type has changed: lists of sizes, axes, and enums that were strings."""
    updated: dict[str, str] = {}
    for key, text in op.attributes.items():
        if key in _LISTS and text.startswith("["):
            updated[key] = integers(op.attribute(key))
        elif key == "axis" and not text.endswith("i32"):
            updated[key] = scalar(op.attribute(key), "i32")
        elif key in ENUMS and text.startswith('"'):
            updated[key] = member(ENUMS[key], op.attribute(key))
    return updated


def has_computed_operand(op: Op) -> bool:
    return op.name in FIXED_OPERANDS and len(op.operands) > 1 and not op.operands[1].is_constant


def is_current(module: Module) -> bool:
    ops = (op for op in module.ops if op.dialect == "tosa")
    signs = [
        op.name == "tosa.const_shape" or has_newest_syntax(op) or bool(op.attributes.keys() & _ONLY_IN_1_0)
        for op in ops
    ]
    return (any(signs) or not signs) and not any(map(is_outdated, module.ops))


class _Spelling:
    """One op's name, operands and attributes, while they are converted to TOSA 1.0."""

    def __init__(self, op: Op, rewriter: Rewriter, constants: dict[tuple[Block, str], Value]) -> None:
        self.op, self.name = op, op.name
        self.operands, self.attributes = list(op.operands), dict(op.attributes)
        self._rewriter, self._constants = rewriter, constants
        self._used_before: list[Value] = []

    @property
    def used(self) -> list[Value]:
        return [*self.operands, *self._used_before]

    def update(self) -> None:
        if self.name in BROADCASTING:
            count = 2 if self.name == "tosa.mul" else len(self.operands)
            rank = max(map(_rank, self.operands[:count]))
            self.operands[:count] = [self.with_rank(x, rank) for x in self.operands[:count]]
        self.attributes |= {key: spelled(key, text) for key, text in self.attributes.items()}
        self.attributes |= _updated_attributes(self.op)
        if _has_old_form(self.op) and (change := _CHANGES.get(self.name.removeprefix("tosa."))):
            change(self)

    def take(self, name: str, default: Any = None) -> Any:
        """Removes the attribute `name`, and returns its value."""
        self.attributes.pop(name, None)
        return self.op.attribute(name, default)

    def to_shapes(self, *names: str) -> None:
        self.operands += [self.shape(self.take(name, [])) for name in names]

    def add_zero_points(self, **owners: Value) -> None:
        known = self.take_zero_points()
        self.operands += [self.number(known.get(name, 0), x.element) for name, x in owners.items()]

    def take_zero_points(self) -> dict[str, int]:
        """Removes the zero points, which were a dictionary, then a structure, and then plain attributes."""
        info = self.attributes.pop("quantization_info", "{}")
        stated = dictionary(info) if info.startswith("{") else parameters(info)
        stated |= {key: self.attributes.pop(key) for key in list(self.attributes) if key.endswith("_zp")}
        return {key.replace("input1", "input"): decode(text) for key, text in stated.items()}

    def reshaped(self, x: Value, sizes: tuple[int, ...]) -> Value:
        assert x.tensor is not None
        return self.add("tosa.reshape", [x, self.shape(sizes)], x.tensor.with_shape(sizes))

    def add(
        self, name: str, operands: list[Value], type: object, attributes: Attributes | None = None
    ) -> Value:
        """Inserts an op in front of this one."""
        self._used_before += operands
        return self._rewriter.before(self.op).add(name, operands, [type], attributes)[0]

    def shape(self, sizes: Iterable[int]) -> Value:
        return self._constant("tosa.const_shape", *shape_constant(sizes))

    def number(self, values: Any, element: str) -> Value:
        type = TensorType((np.size(values),), element.removeprefix("u"))
        # NumPy has no type of 48 bits.
        literal = filled(np.ravel(values), type if type.dtype else type.with_element("i64"))
        return self._constant("tosa.const", blobs.retyped(literal, type), type)

    def with_rank(self, x: Value, rank: int) -> Value:
        """Returns `x` with leading axes of size 1 up to `rank`. TOSA 0.80 adds them implicitly."""
        if x.tensor is None or not x.tensor.is_static or _rank(x) >= rank:
            return x
        return self.reshaped(x, (1,) * (rank - _rank(x)) + x.sizes)

    def _constant(self, name: str, values: str, type: object) -> Value:
        # A region may use nothing from outside, so each block has its own.
        key = self.op.block, values
        if key not in self._constants:
            [self._constants[key]] = self._rewriter.before(self.op).add(name, [], [type], {"values": values})
        return self._constants[key]


def _rank(x: Value) -> int:
    return (x.tensor and x.tensor.rank) or 0


def _const(spelling: _Spelling) -> None:
    spelling.attributes = {"values": spelling.attributes["value"]}


def _reshape(spelling: _Spelling) -> None:
    # Only the old spelling may leave one size to be worked out.
    written = spelling.take("new_shape", [])
    spelling.operands.append(spelling.shape(spelling.op.results[0].sizes or written))


def _slice(spelling: _Spelling) -> None:
    start, written = spelling.take("start", []), spelling.take("size", [])
    spelling.operands += [spelling.shape(start), spelling.shape(spelling.op.results[0].sizes or written)]


def _transpose(spelling: _Spelling) -> None:
    if (order := spelling.operands.pop().constant) is not None:
        spelling.attributes["perms"] = integers(order, "i32")


def _pad(spelling: _Spelling) -> None:
    x, widths, *given = spelling.operands
    zero_point = spelling.take_zero_points().get("input_zp", 0)
    value = given[0].constant if given else zero_point
    fill = spelling.with_rank(given[0], 1) if value is None else spelling.number(value, x.element)
    if widths.tensor is not None:
        widths = spelling.shape(np.ravel([] if widths.constant is None else widths.constant))
    spelling.operands = [x, widths, fill]


def _convolution(spelling: _Spelling) -> None:
    x, kernel, _ = spelling.operands
    spelling.add_zero_points(input_zp=x, weight_zp=kernel)
    spelling.attributes.setdefault("acc_type", _ACCUMULATORS.get(x.element, "f32"))
    spelling.take("out_shape")


def _transposed_convolution(spelling: _Spelling) -> None:
    op = spelling.op
    if set(op.attribute("dilation", [1])) != {1}:
        raise ValueError("TOSA 1.0 has no dilated transposed convolution")
    spelling.take("dilation")
    if len(cropped := op.attribute("out_pad")) == 2:
        # Until 2022 it stated only how much to crop at the top and on the left.
        sizes = zip(
            *(x.sizes[1:3] for x in (*op.operands[:2], *op.results)), op.attribute("stride"), strict=True
        )
        totals = [result - (size - 1) * stride - kernel for size, kernel, result, stride in sizes]
        widths = (
            width for crop, total in zip(cropped, totals, strict=True) for width in (-crop, total + crop)
        )
        spelling.attributes["out_pad"] = integers(widths)
    _convolution(spelling)


def _fully_connected(spelling: _Spelling) -> None:
    """Spells it as a convolution of images of one pixel."""
    x, kernel, bias = spelling.operands
    [result] = spelling.op.results
    images = [spelling.reshaped(each, (each.sizes[0], 1, 1, each.sizes[1])) for each in (x, kernel)]
    spelling.operands = [*images, bias]
    _convolution(spelling)
    spelling.attributes |= {
        "pad": integers([0] * 4),
        "stride": integers([1, 1]),
        "dilation": integers([1, 1]),
    }
    type = TensorType((result.sizes[0], 1, 1, result.sizes[1]), result.element)
    product = spelling.add("tosa.conv2d", spelling.operands, type, spelling.attributes)
    spelling.name, spelling.attributes = "tosa.reshape", {}
    spelling.operands = [product, spelling.shape(result.sizes)]


def _average_pool(spelling: _Spelling) -> None:
    _both_zero_points(spelling)
    spelling.attributes.setdefault("acc_type", "f32" if spelling.operands[0].is_float else "i32")


def _clamp(spelling: _Spelling) -> None:
    [x] = spelling.operands
    for end in ("min", "max"):
        whole, fractional = spelling.take(f"{end}_int", 0), spelling.take(f"{end}_fp", 0)
        spelling.attributes[f"{end}_val"] = scalar(fractional if x.is_float else whole, x.element)


def _resize(spelling: _Spelling) -> None:
    if "output_size" not in spelling.attributes:
        spelling.to_shapes("scale", "offset", "border")
        return
    # Until 2022 it stated the step between samples, as a float or in fixed point.
    x, unit = spelling.operands[0], 1 << spelling.take("shift", 0)
    floats = zip(spelling.take("stride_fp"), spelling.take("offset_fp"), strict=True)
    whole = zip(spelling.take("stride"), spelling.take("offset"), strict=True)
    axes = [_as_fractions(*pair) for pair in floats] if x.is_float else [(unit, *pair) for pair in whole]
    sizes = zip(axes, x.sizes[1:3], spelling.take("output_size"), strict=True)
    borders = [(new - 1) * step - (old - 1) * units + offset for (units, step, offset), old, new in sizes]
    scales = [number for axis in axes for number in axis[:2]]
    spelling.operands += map(spelling.shape, (scales, [axis[2] for axis in axes], borders))


def _as_fractions(step: float, offset: float) -> tuple[int, int, int]:
    """Returns a common denominator of the two numbers, and their numerators."""
    fractions = [Fraction(number).limit_denominator(_LARGEST_SCALE) for number in (step, offset)]
    units = math.lcm(*(fraction.denominator for fraction in fractions))
    return units, int(fractions[0] * units), int(fractions[1] * units)


def _rescale(spelling: _Spelling) -> None:
    if len(spelling.operands) == 1:
        spelling.operands += [
            spelling.number(
                spelling.take("multiplier"), "i32" if spelling.op.attribute("scale32") else "i16"
            ),
            spelling.number(spelling.take("shift"), "i8"),
        ]
    _both_zero_points(spelling)
    rounding = "DOUBLE_ROUND" if spelling.take("double_round") else "SINGLE_ROUND"
    spelling.attributes.setdefault("rounding_mode", member("tosa.rounding_mode", rounding))
    for end, x in (("input", spelling.op.operands[0]), ("output", spelling.op.results[0])):
        spelling.attributes.setdefault(f"{end}_unsigned", str(x.element.startswith("ui")).lower())


def _both_zero_points(spelling: _Spelling) -> None:
    spelling.add_zero_points(input_zp=spelling.operands[0], output_zp=spelling.op.results[0])


_CHANGES: dict[str, Callable[[_Spelling], None]] = {
    **dict.fromkeys(("const", "const_shape"), _const),
    "reshape": _reshape,
    "slice": _slice,
    "tile": lambda spelling: spelling.to_shapes("multiples"),
    "transpose": _transpose,
    "pad": _pad,
    "mul": lambda spelling: spelling.operands.append(spelling.number(spelling.take("shift", 0), "i8")),
    "matmul": lambda spelling: spelling.add_zero_points(a_zp=spelling.operands[0], b_zp=spelling.operands[1]),
    **dict.fromkeys(("conv2d", "conv3d", "depthwise_conv2d"), _convolution),
    "transpose_conv2d": _transposed_convolution,
    "fully_connected": _fully_connected,
    "avg_pool2d": _average_pool,
    "negate": _both_zero_points,
    **dict.fromkeys(("clamp", "reluN"), _clamp),
    "resize": _resize,
    "rescale": _rescale,
}
