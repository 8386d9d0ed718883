"""Ops that move elements, by constants or by indices."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from conformance.cases import BOOL, F32, I32, I64, U8, Input, floats
from conformance.stablehlo.cases import ModuleCase, body, op_case, tensor

# Each has a name, the operand's shape, that of the indices, the axis of their coordinates, the axes that
# those index, the window's sizes, the axes that it drops, the values' axes within it, and the batch axes.
_INDEXINGS = (
    ("rows", (5, 3), (4, 1), 1, [0], (1, 3), [0], [1], {}),
    ("rows by scalars", (5, 3), (2, 2), 2, [0], (1, 3), [0], [2], {}),
    ("one row", (5, 3), (1,), 0, [0], (1, 3), [0], [0], {}),
    ("columns", (3, 5), (4, 1), 1, [1], (3, 1), [1], [0], {}),
    ("columns as rows", (3, 5), (3, 1), 1, [1], (3, 1), [1], [1], {}),
    ("elements", (4, 4), (3, 2), 1, [0, 1], (1, 1), [0, 1], [], {}),
    ("elements by swapped coordinates", (4, 4), (3, 2), 1, [1, 0], (1, 1), [0, 1], [], {}),
    ("elements by columns of coordinates", (4, 4), (2, 2), 0, [0, 1], (1, 1), [0, 1], [], {}),
    ("a middle axis", (2, 5, 2), (2, 2, 1), 2, [1], (2, 1, 2), [1], [0, 3], {}),
    ("outer axes", (4, 3, 4), (3, 2), 1, [0, 2], (1, 3, 1), [0, 2], [1], {}),
    ("parts of rows", (5, 4), (3, 1), 1, [0], (1, 2), [0], [1], {}),
    ("kept rows", (5, 3), (3, 1), 1, [0], (1, 3), [], [1, 2], {}),
    ("blocks", (5, 5), (2, 2), 1, [0, 1], (2, 3), [], [1, 2], {}),
    ("one block", (5, 5), (2,), 0, [0, 1], (2, 3), [], [0, 1], {}),
    ("one block by swapped coordinates", (5, 5), (2,), 0, [1, 0], (2, 2), [], [0, 1], {}),
    ("bands", (6, 3), (2, 1), 1, [0], (2, 3), [], [1, 2], {}),
    ("an element of each row", (4, 4), (4, 1, 1), 2, [1], (1, 1), [1], [], {0: 0}),
    ("rows of each batch", (3, 3, 3), (3, 3, 1), 2, [1], (1, 1, 3), [1], [2], {0: 0}),
    ("rows of each later batch", (3, 3, 3), (3, 3, 1), 2, [0], (1, 1, 3), [0], [2], {1: 1}),
)


def layouts() -> Iterator[ModuleCase]:
    x = floats(3, 4, 5)
    for axes, shape, result in (
        ([2, 0], (3, 3), (3, 2, 3)),
        ([1], (3,), (3, 3, 2)),
        ([0, 1], (1, 3), (3, 3)),
        ([], (), (2, 3)),
        ([1, 0], (3, 3), (3, 3)),
    ):
        for dtype in (F32, BOOL):
            yield op_case(
                "broadcast_in_dim",
                f"{dtype}{list(shape)} on {axes}",
                [Input(shape, dtype)],
                tensor(result, dtype),
                broadcast_dimensions=axes,
            )
    yield op_case("broadcast", "", [x], tensor((2, 3, 4, 5), F32), broadcast_sizes=[2])
    for dtype, axis in product((F32, I32, U8), (0, 1)):
        yield op_case("iota", f"{dtype} along {axis}", [], tensor((3, 3), dtype), iota_dimension=axis)
    for starts, stops, steps in (([0, 1, 2], [3, 3, 5], [1, 1, 1]), ([0, 0, 1], [3, 4, 5], [2, 3, 3])):
        result = tensor([len(range(*each)) for each in zip(starts, stops, steps, strict=True)], F32)
        yield op_case(
            "slice", f"by {steps}", [x], result, start_indices=starts, limit_indices=stops, strides=steps
        )
    yield op_case("transpose", "", [x], tensor((5, 3, 4), F32), permutation=[2, 0, 1])
    yield from (
        op_case("reverse", str(axes), [x], tensor(x.shape, F32), dimensions=axes) for axes in ([2, 0], [])
    )
    yield op_case("concatenate", "", [x, np.zeros((3, 0, 5), F32), x], tensor((3, 8, 5), F32), dimension=1)
    yield op_case("optimization_barrier", "", [x, x], [tensor(x.shape, F32)] * 2)
    widths = (
        ([1, 0], [2, 1], [0, 0]),
        ([-1, 2], [1, -2], [0, 0]),
        ([0, 1], [0, 0], [1, 2]),
        ([-2, -1], [1, -3], [2, 1]),
    )
    for (low, high, between), (name, value) in product(
        widths, {"0": np.array(0, F32), "an input": floats()}.items()
    ):
        result = [
            a + b + size + (size - 1) * c for size, a, b, c in zip((3, 4), low, high, between, strict=True)
        ]
        settings = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": between}
        yield op_case(
            "pad",
            f"by {low}, {high} and {between} with {name}",
            [floats(3, 4), value],
            tensor(result, F32),
            **settings,
        )


def dynamic_slices() -> Iterator[ModuleCase]:
    x = floats(5, 6)
    starts = {
        "in range": [Input((), I32, range(4))] * 2,
        "anywhere": [Input((), I32, range(-6, 12))] * 2,
        "of int64": [Input((), I64, range(-6, 12))] * 2,
        "of uint8": [Input((), U8, range(256))] * 2,
        "past the end": [np.array(4, I32), np.array(-1, I32)],
    }
    for name, indices in starts.items():
        yield op_case(
            "dynamic_slice", f"from starts {name}", [x, *indices], tensor((2, 3), F32), slice_sizes=[2, 3]
        )
        yield op_case(
            "dynamic_update_slice", f"from starts {name}", [x, floats(2, 3), *indices], tensor(x.shape, F32)
        )


def _indices(shape: tuple[int, ...]) -> dict[str, Input | np.ndarray]:
    constant = np.random.default_rng(0).integers(0, 3, shape).astype(I32)
    return {
        "in range": Input(shape, I32, range(3)),
        "anywhere": Input(shape, I32, range(-3, 8)),
        "constant": constant,
        "constant and outside": np.asarray(constant * 4 - 1),
    }


def _values_shape(
    indices: tuple[int, ...], vector_axis: int, window: list[int], window_axes: list[int]
) -> list[int]:
    batch, spans = (size for axis, size in enumerate(indices) if axis != vector_axis), iter(window)
    rank = len(indices) - (vector_axis < len(indices)) + len(window)
    return [next(spans if axis in window_axes else batch) for axis in range(rank)]


def gathers() -> Iterator[ModuleCase]:
    for name, shape, positions, vector_axis, mapped, sizes, dropped, window_axes, batches in _INDEXINGS:
        window = [size for axis, size in enumerate(sizes) if axis not in (*dropped, *batches)]
        numbers = (
            f"#stablehlo.gather<offset_dims = {window_axes}, collapsed_slice_dims = {dropped}, "
            f"operand_batching_dims = {[*batches]}, start_indices_batching_dims = {[*batches.values()]}, "
            f"start_index_map = {mapped}, index_vector_dim = {vector_axis}>"
        )
        result = tensor(_values_shape(positions, vector_axis, window, window_axes), F32)
        for where, indices in _indices(positions).items():
            yield op_case(
                "gather",
                f"of {name}, {where}",
                [floats(*shape), indices],
                result,
                dimension_numbers=numbers,
                slice_sizes=sizes,
            )


def scatters() -> Iterator[ModuleCase]:
    for name, shape, positions, vector_axis, mapped, sizes, dropped, window_axes, batches in _INDEXINGS:
        window = [size for axis, size in enumerate(sizes) if axis not in (*dropped, *batches)]
        numbers = (
            f"#stablehlo.scatter<update_window_dims = {window_axes}, inserted_window_dims = {dropped}, "
            f"input_batching_dims = {[*batches]}, scatter_indices_batching_dims = {[*batches.values()]}, "
            f"scatter_dims_to_operand_dims = {mapped}, index_vector_dim = {vector_axis}>"
        )
        updates = tuple(_values_shape(positions, vector_axis, window, window_axes))
        regions = {"add": (body("add", F32), F32), "overwrite": (body("", F32), F32)}
        if name == "rows":
            regions |= {op: (body(op, F32), F32) for op in ("multiply", "minimum", "maximum", "subtract")}
            regions |= {op: (body(op, BOOL), BOOL) for op in ("and", "or")}
            regions["subtract from the update"] = body("subtract", F32, "%b, %a"), F32
        for (verb, (region, dtype)), (where, indices) in product(
            regions.items(), _indices(positions).items()
        ):
            if verb == "add" or name == "rows" or where == "in range":
                operands = [Input(shape, dtype, "moderate"), indices, Input(updates, dtype, "moderate")]
                yield op_case(
                    "scatter",
                    f"to {verb} {name}, {where}",
                    operands,
                    tensor(shape, dtype),
                    region,
                    scatter_dimension_numbers=numbers,
                )


def sorts() -> Iterator[ModuleCase]:
    for direction, axis, dtype in (("LT", 1, F32), ("GT", 0, F32), ("GT", 1, I32)):
        key, other = tensor((), dtype), tensor((), I32)
        region = (
            f"^bb0(%a: {key}, %b: {key}, %c: {other}, %d: {other}):\n"
            f"%e = stablehlo.compare {direction}, %a, %b : ({key}, {key}) -> tensor<i1>\n"
            "stablehlo.return %e : tensor<i1>"
        )
        results = [tensor((4, 6), dtype), tensor((4, 6), I32)]
        operands = [Input((4, 6), dtype), Input((4, 6), I32)]
        yield op_case(
            "sort",
            f"{dtype} by {direction} along {axis}",
            operands,
            results,
            region,
            dimension=axis,
            is_stable=True,
        )
