"""The geometry that convolutions and poolings share: a window that slides over the spatial axes."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tfviz.ir import Op, Value
from tfviz.probing.specs import OpSpec
from tfviz.repairs.builder import Builder
from tfviz.repairs.definition import defect
from tfviz.targets.legalizers import TOSA_LEGALIZER


@dataclass(frozen=True)
class Slide:
    """How the window moves along one axis."""

    size: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def reach(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def positions(self) -> int:
        return (self.before + self.size + self.after - self.reach) // self.stride + 1

    @property
    def is_idle(self) -> bool:
        return self.kernel == self.stride == 1 and not self.before + self.after


@defect(
    TOSA_LEGALIZER,
    "BiasAdd FusedBatchNormV3 Conv2DBackpropInput",
    OpSpec.of("BiasAdd", "2x5x3x5xf32", "5xf32", gives="2x5x3x5xf32", data_format="NCHW"),
)
def channels_first(op: Op) -> bool:
    """The lowering ignores `data_format`, and takes the last axis for the channels."""
    return op.attribute("data_format", "").startswith("NC") and len(op.results[0].sizes) != 2


def is_channels_first(build: Builder) -> bool:
    return str(build.attribute("data_format", "NHWC")).startswith(("NC", "CHANNELS_FIRST"))


def channels_last(build: Builder, x: Value) -> Value:
    return build.move_axis(x, 1, -1) if is_channels_first(build) else x


def in_own_layout(build: Builder, x: Value) -> Value:
    """From channels last back to the layout of the op under repair."""
    return build.move_axis(x, -1, 1) if is_channels_first(build) else x


def reordered(build: Builder, per_axis: Iterable[int]) -> list[int]:
    """A list with one entry for each axis of the op's layout, in the order of channels last."""
    values = [int(value) for value in per_axis]
    return [values[0], *values[2:], values[1]] if is_channels_first(build) else values


def slides(
    build: Builder, sizes: Sequence[int], kernel: Sequence[int], strides: Sequence[int] | None = None
) -> list[Slide]:
    """One for each axis, from the op's attributes. All arguments and the result have channels last."""
    ones, zeros = [1] * len(sizes), [0, 0] * len(sizes)
    strides = strides or reordered(build, build.attribute("strides"))
    dilations = reordered(build, build.attribute("dilations") or build.attribute("rates") or ones)
    explicit = build.attribute("explicit_paddings") or zeros
    sides = reordered(build, explicit[::2]), reordered(build, explicit[1::2])
    found = [Slide(*fields) for fields in zip(sizes, kernel, strides, dilations, *sides, strict=True)]
    return [_same(slide) for slide in found] if build.attribute("padding") == "SAME" else found


def padded(build: Builder, x: Value, along: Sequence[Slide], value: float = 0) -> Value:
    return build.pad(x, [(slide.before, slide.after) for slide in along], value)


def taps(build: Builder, x: Value, along: Sequence[Slide], value: float = 0) -> Iterator[Value]:
    """For each place in the window, what it sees at every position. `value` is the padding."""
    x = padded(build, x, along, value)
    shape = [slide.positions for slide in along]
    strides = [slide.stride for slide in along]
    for place in itertools.product(*(range(slide.kernel) for slide in along)):
        begin = [offset * slide.dilation for offset, slide in zip(place, along, strict=True)]
        end = [
            first + (count - 1) * step + 1 for first, count, step in zip(begin, shape, strides, strict=True)
        ]
        operands = [x, *(build.const(bounds) for bounds in (begin, end, strides))]
        yield build.op("tf.StridedSlice", operands, build.type(x).with_shape(shape))


def _same(slide: Slide) -> Slide:
    positions = -(-slide.size // slide.stride)
    total = max((positions - 1) * slide.stride + slide.reach - slide.size, 0)
    return Slide(slide.size, slide.kernel, slide.stride, slide.dilation, total // 2, total - total // 2)
