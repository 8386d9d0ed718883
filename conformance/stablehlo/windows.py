"""Pools and convolutions."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from conformance.cases import BF16, EDGE_KINDS, F32, I8, I32, Input
from conformance.stablehlo.cases import ModuleCase, body, neutral, op_case, tensor

_IMAGE = (2, 7, 7, 4)
_NONE, _ONE = (0, 0), (1, 1)
_POOLS: dict[str, dict[str, Any]] = {
    "of 2 by 2": {"sizes": [1, 2, 2, 1], "strides": [1, 2, 2, 1]},
    "padded as SAME": {"sizes": [1, 3, 3, 1], "strides": [1, 2, 2, 1], "padding": [_NONE, _ONE, _ONE, _NONE]},
    "padded in front": {
        "sizes": [1, 2, 2, 1],
        "strides": [1, 2, 2, 1],
        "padding": [_NONE, (1, 0), (1, 0), _NONE],
    },
    "padded unevenly": {"sizes": [1, 3, 3, 1], "padding": [_NONE, (2, 0), (0, 2), _NONE]},
    "padded past the window": {"sizes": [1, 2, 2, 1], "padding": [_NONE, (2, 3), _NONE, _NONE]},
    "cropped": {"sizes": [1, 2, 2, 1], "padding": [_NONE, (-1, 0), (1, -2), _NONE]},
    "with channels first": {
        "sizes": [1, 1, 3, 2],
        "strides": [1, 1, 2, 2],
        "padding": [_NONE, _NONE, _ONE, _NONE],
    },
    "across channels": {"sizes": [1, 1, 1, 3], "padding": [_NONE, _NONE, _NONE, _ONE]},
    "across the batch": {"sizes": [2, 2, 2, 1]},
    "dilated": {"sizes": [1, 2, 3, 1], "dilations": [1, 3, 2, 1]},
    "on a dilated base": {"sizes": [1, 2, 3, 1], "base": [1, 2, 3, 1], "strides": [1, 1, 2, 1]},
    "as a scan": {"sizes": [1, 7, 1, 1], "padding": [_NONE, (6, 0), _NONE, _NONE]},
    "as a reversed scan": {"sizes": [1, 7, 1, 1], "padding": [_NONE, (0, 6), _NONE, _NONE]},
    "of one axis": {"shape": (9,), "sizes": [5], "strides": [2], "padding": [(2, 1)]},
    "of three axes": {"shape": (1, 4, 4, 4, 2), "sizes": [1, 2, 2, 2, 1], "strides": [1, 2, 2, 2, 1]},
}
_CONVOLUTIONS: dict[str, dict[str, Any]] = {
    "plain": {},
    "strided": {"strides": [2, 3]},
    "padded as SAME": {"padding": [_ONE, _ONE]},
    "strided and padded in front": {"strides": [2, 2], "padding": [(1, 0), (2, 0)]},
    "cropped": {"padding": [(-1, 1), (0, -2)]},
    "transposed and cropped past its input": {"base": [2, 3], "padding": [(-1, 1), (2, -2)]},
    "transposed by an even kernel": {"sizes": [4, 4], "base": [2, 2], "padding": [(2, 2), (2, 2)]},
    "transposed by tiles": {"sizes": [2, 2], "base": [2, 2], "padding": [_ONE, _ONE]},
    "transposed and cropped": {"base": [2, 2], "padding": [_ONE, _ONE]},
    "dilated": {"dilations": [2, 3], "padding": [(2, 2), (3, 3)]},
    "dilated and strided": {"dilations": [2, 2], "strides": [2, 1]},
    "reversed": {"reversal": [True, False]},
    "transposed as VALID": {"base": [2, 2], "padding": [(2, 2), (2, 2)]},
    "transposed as SAME": {"base": [2, 2], "padding": [(2, 1), (2, 1)]},
    "transposed and padded behind": {"base": [2, 2], "padding": [(1, 2), (1, 2)]},
    "transposed along one axis": {"base": [1, 3], "padding": [_ONE, (0, 1)]},
    "transposed and strided": {"base": [2, 2], "strides": [3, 1], "padding": [(2, 2), (2, 2)]},
    "transposed and dilated": {"base": [2, 2], "dilations": [2, 2], "padding": [(4, 4), (4, 4)]},
    "transposed and reversed": {"base": [2, 2], "padding": [(2, 2), (2, 2)], "reversal": [True, True]},
}
_GROUPINGS: dict[str, dict[str, Any]] = {
    "": {},
    ", in 2 groups": {"groups": 2},
    ", depthwise": {"groups": 4},
    ", depthwise with a multiplier": {"groups": 4, "made": 8},
}


def _window(rank: int, stated: dict[str, Any]) -> dict[str, Any]:
    defaults = {"strides": [1] * rank, "padding": [_NONE] * rank, "base": [1] * rank, "dilations": [1] * rank}
    return defaults | stated


def _counts(shape: Sequence[int], window: dict[str, Any]) -> list[int]:
    parts = (window[key] for key in ("sizes", "strides", "padding", "base", "dilations"))
    return [
        ((length - 1) * base + sum(padding) - (size - 1) * dilation) // stride + 1
        for length, size, stride, padding, base, dilation in zip(shape, *parts, strict=True)
    ]


def _pool(name: str, op: str, dtype: str = F32, initial: float | None = None, **settings: Any) -> ModuleCase:
    shape = _POOLS[name].get("shape", _IMAGE)
    window = _window(len(shape), _POOLS[name])
    start = neutral(op, dtype) if initial is None else np.array(initial, dtype)
    form = f"{op} of {dtype} {name}" + ("" if initial is None else f", from {initial}")
    return op_case(
        "reduce_window",
        form + (", at the limits" if settings else ""),
        [Input(shape, dtype, "moderate"), start],
        tensor(_counts(shape, window), dtype),
        body(op, dtype),
        window_dimensions=window["sizes"],
        window_strides=window["strides"],
        base_dilations=window["base"],
        window_dilations=window["dilations"],
        padding=np.array(window["padding"]),
        **settings,
    )


def pools() -> Iterator[ModuleCase]:
    yield from (_pool(name, op) for name, op in product(_POOLS, ("maximum", "add")))
    for name in ("of 2 by 2", "as a scan"):
        yield from (_pool(name, op) for op in ("minimum", "multiply"))
        yield from (_pool(name, op, I32) for op in ("maximum", "add"))
        yield _pool(name, "maximum", initial=0.5)
        yield _pool(name, "maximum", kinds=EDGE_KINDS)
    yield _pool("of 2 by 2", "add", initial=2)


def _convolution(
    form: str,
    stated: dict[str, Any],
    layout: str = "b01f,01io,b01f",
    groups: int = 1,
    made: int = 4,
    batches: int = 1,
    dtypes: tuple[str, str] = (F32, F32),
) -> ModuleCase:
    labels = layout.split(",")
    rank = len(labels[0]) - 2
    window = _window(rank, {"sizes": [3] * rank} | stated)
    spatial = ([7] * rank, window["sizes"], _counts([7] * rank, window))
    others = ({"b": 2, "f": 4}, {"i": 4 // groups, "o": made}, {"b": 2 // batches, "f": made})
    shapes = [
        tuple(sizes[int(label)] if label.isdecimal() else named[label] for label in own)
        for own, sizes, named in zip(labels, spatial, others, strict=True)
    ]
    spelled = "[{}]x[{}]->[{}]".format(*(", ".join(own) for own in labels))
    reversal = ", ".join(map(str, window.get("reversal", []))).lower()
    return op_case(
        "convolution",
        form,
        [Input(shape, dtypes[0], "moderate") for shape in shapes[:2]],
        tensor(shapes[2], dtypes[1]),
        dimension_numbers=f"#stablehlo.conv<{spelled}>",
        window_strides=window["strides"],
        padding=np.array(window["padding"], int).reshape(rank, 2),
        lhs_dilation=window["base"],
        rhs_dilation=window["dilations"],
        feature_group_count=groups,
        batch_group_count=batches,
        **({"window_reversal": f"array<i1: {reversal}>"} if reversal else {}),
    )


def convolutions() -> Iterator[ModuleCase]:
    for (name, stated), (suffix, grouping) in product(_CONVOLUTIONS.items(), _GROUPINGS.items()):
        yield _convolution(name + suffix, stated, **grouping)
    for layout in ("bf01,oi01,bf01", "b10f,01io,b01f", "b01f,10oi,f10b", "0bf1,i0o1,1f0b", "b01f,01oi,b01f"):
        for name in ("strided and padded in front", "transposed as SAME", "transposed as VALID"):
            yield _convolution(f"{name}, as {layout}", _CONVOLUTIONS[name], layout)
        yield _convolution(f"depthwise, as {layout}", {}, layout, groups=4, made=8)
    lines = {
        "causal": {"padding": [(4, 0)], "dilations": [2]},
        "transposed": {"base": [2], "padding": [(2, 1)]},
        "reversed": {"reversal": [True]},
    }
    for (name, stated), layout, groups in product(lines.items(), ("b0f,0io,b0f", "bf0,oi0,bf0"), (1, 4)):
        yield _convolution(f"{name}, as {layout}, in {groups} groups", stated, layout, groups)
    volumes = {"strided": {"strides": [2, 1, 2], "padding": [_ONE] * 3}, "dilated": {"dilations": [2, 1, 2]}}
    for (name, stated), groups in product(volumes.items(), (1, 2)):
        yield _convolution(f"{name}, of three axes, in {groups} groups", stated, "b012f,012io,b012f", groups)
    yield _convolution("of no axes", {}, "bf,io,bf")
    yield _convolution("in batch groups", {}, batches=2)
    for dtypes in ((BF16, F32), (I8, I32)):
        yield _convolution("of {} to {}".format(*dtypes), {}, dtypes=dtypes)
