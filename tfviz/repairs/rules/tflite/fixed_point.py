"""Builds the integer arithmetic of quantized models in TOSA."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfviz.ir import Value
from tfviz.ir.attributes import integers, scalar
from tfviz.repairs.builder import Decline
from tfviz.repairs.rules.lowered.tosa_building import Tosa
from tfviz.sources.tflite.replacements import converted_type

TABLE_BITS = 7
"""A 16-bit table gives its interpolated entries with this many more bits."""
_SHIFTS = range(2, 63)
_INT16 = np.iinfo(np.int16)

Function = Callable[[np.ndarray], np.ndarray]


class SignedLevels(NamedTuple):
    """A tensor's quantization, with `uint8` shifted to `int8` as the converter holds it."""

    scale: float
    zero: int
    element: str

    @staticmethod
    def of(value: Value) -> "SignedLevels":
        own = value.quantization
        if own is None or len(own.scales) > 1:
            raise Decline(f"it needs one scale for each tensor, and has a {value.type[:60]}")
        zero = own.zero_points[0] - 128 * (own.storage == "ui8")
        return SignedLevels(own.scales[0], zero, converted_type(value).element)

    @property
    def limits(self) -> tuple[int, int]:
        half = 1 << (int(self.element[1:]) - 1)
        return -half, half - 1


class FixedPoint(Tosa):
    def rescale(self, x: Value, scale: float, element: str, subtracted: int = 0, added: int = 0) -> Value:
        """Returns `(x - subtracted) * scale + added`, rounded as in TFLite, and saturated to `element`."""
        # TOSA has zero points only for 8 bits.
        if subtracted and x.element != "i8":
            x, subtracted = self.apply("sub", self.cast(x, "i32"), subtracted), 0
        if added and element != "i8":
            return self.rescale(
                self.apply("add", self.rescale(x, scale, "i32", subtracted), added), 1, element
            )
        fraction, exponent = math.frexp(scale)
        # A sum of 48 bits takes a multiplier of 16.
        bits = 15 if x.element == "i48" else 31
        if bits - exponent not in _SHIFTS:
            raise Decline(f"it needs a factor of {scale:.3g}, which TOSA's `rescale` cannot hold")
        return self.op(
            "rescale",
            [x],
            self.build.shape(x),
            element,
            multiplier=integers([min(round(fraction * 2**bits), 2**bits - 1)], "i32"),
            shift=integers([bits - exponent], "i8"),
            input_zp=scalar(subtracted, "i32"),
            output_zp=scalar(added, "i32"),
            scale32=bits == 31,
            double_round=bits == 31,
            per_channel=False,
        )

    def centred(self, x: Value, levels: SignedLevels) -> Value:
        """Returns how many steps `x` is from its zero point, in 32 bits."""
        return self.rescale(x, 1, "i32", levels.zero)

    def to_levels(self, x: Value, unit: float, levels: SignedLevels) -> Value:
        """Quantizes the numbers `x * unit`."""
        return self.rescale(x, unit / levels.scale, levels.element, added=levels.zero)

    def product(self, x: Value, y: Value, shift: int) -> Value:
        """Returns `x * y / 2**shift`, rounded."""
        shape = np.broadcast_shapes(self.build.shape(x), self.build.shape(y))
        return self.op("mul", [x, y], shape, "i32", shift=scalar(shift, "i8"))

    def halved(self, x: Value, times: int, rounds: bool = True) -> Value:
        if not times:
            return x
        count = self.const(times, "i32", self.build.rank(x))
        return self.op("arithmetic_right_shift", [x, count], self.build.shape(x), round=rounds)

    def table(self, element: str, function: Function) -> Value:
        """Returns the table of `function`, which maps levels to levels of the type `element`."""
        with np.errstate(all="ignore"):
            if element == "i8":
                entries = np.nan_to_num(np.clip(function(np.arange(-128.0, 128)), -128, 127), nan=-128)
            else:
                entries = _interpolated_entries(function)
        return self.const(np.trunc(entries + np.copysign(0.5, entries)), element, 1)

    def look_up(self, x: Value, table: Value | Function) -> Value:
        """Returns the entries of `table` at `x`.

        An `int16` is interpolated between 513 entries, and gives an `int32` with `TABLE_BITS` more bits.
        """
        entries = table if isinstance(table, Value) else self.table(x.element, table)
        return self.op("table", [x, entries], self.build.shape(x), "i8" if x.element == "i8" else "i32")

    def of_fraction(self, x: Value, function: Function) -> Value:
        """Returns `function(x / 2**31) * UNIT` for a positive `int32`, where that is between 0 and 1."""
        index = self.rescale(self.apply("sub", self.halved(x, 15), 2**15), 1, "i16")
        return self.look_up(index, lambda level: function(level / 2**16 + 0.5) * _INT16.max)

    def headroom(self, x: Value) -> Value:
        """Returns how far each positive `int32` can be shifted to the left."""
        return self.apply("sub", self.apply("clz", x), 1)


UNIT = _INT16.max << TABLE_BITS
"""What stands for 1 in the result of `FixedPoint.of_fraction`."""


def _interpolated_entries(function: Function) -> np.ndarray:
    """Returns 513 entries. Each is moved by half the error that interpolation makes beside it."""
    values = np.clip(function(np.linspace(-(2**15), 2**15, 1025)), _INT16.min, _INT16.max)
    entries, middles = values[::2], values[1::2]
    errors = np.nan_to_num((entries[:-1] + entries[1:]) / 2 - middles)
    entries = np.clip(entries - np.append(errors, 0) / 2, _INT16.min, _INT16.max)
    entries = np.nan_to_num(entries, nan=_INT16.min)
    # TOSA defines no result where two neighbours differ by more than 16 bits can hold.
    for at in range(len(entries) - 2, -1, -1):
        entries[at] = np.clip(entries[at], entries[at + 1] - _INT16.max + 1, entries[at + 1] + _INT16.max - 1)
    return entries
