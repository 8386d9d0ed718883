"""Elementwise ops, reductions and products."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from conformance.cases import BF16, BOOL, EDGE_KINDS, F16, F32, I8, I16, I32, KINDS, U8, Input, floats
from conformance.stablehlo.cases import ModuleCase, body, neutral, op_case, tensor

_SHAPE = (7, 9)
_ON_FLOATS = """abs cbrt ceil exponential exponential_minus_one floor logistic negate round_nearest_afz
    round_nearest_even sign tanh"""
_ON_POSITIVES = "log log_plus_one rsqrt sqrt"
_SINE_TABLE_STEP = 0.02
_VALUES = {"": KINDS, " at the limits": EDGE_KINDS}


def _same(
    op: str, form: str, *operands: Input | np.ndarray, gives: str = "", **settings: object
) -> ModuleCase:
    return op_case(op, form, operands, tensor(_SHAPE, gives or str(operands[-1].dtype)), **settings)


def unary() -> Iterator[ModuleCase]:
    for suffix, kinds in _VALUES.items():
        yield from (_same(op, f"float32{suffix}", floats(*_SHAPE), kinds=kinds) for op in _ON_FLOATS.split())
        yield from (
            _same(op, f"float32{suffix}", Input(_SHAPE, F32, "positive"), kinds=kinds)
            for op in _ON_POSITIVES.split()
        )
        yield _same("is_finite", f"float32{suffix}", floats(*_SHAPE), gives=BOOL, kinds=kinds)
        for op, dtype in product(
            ("abs", "negate", "sign", "not", "popcnt", "count_leading_zeros"), (I32, I8)
        ):
            yield _same(op, f"{dtype}{suffix}", Input(_SHAPE, dtype), kinds=kinds)
    yield from (
        _same(op, F32, Input(_SHAPE, F32, "moderate"), slack=_SINE_TABLE_STEP) for op in ("sine", "cosine")
    )
    yield _same("tan", F32, floats(*_SHAPE), kinds=("small",), slack=_SINE_TABLE_STEP)
    yield _same("not", BOOL, Input(_SHAPE, BOOL))
    for exponent, mantissa in ((5, 10), (8, 7), (8, 23), (4, 3)):
        bits = {"exponent_bits": f"{exponent} : i32", "mantissa_bits": f"{mantissa} : i32"}
        yield _same("reduce_precision", f"e{exponent}m{mantissa}", floats(*_SHAPE), **bits)


def binary() -> Iterator[ModuleCase]:
    for suffix, kinds in _VALUES.items():
        for op, dtype in product(
            ("add", "subtract", "multiply", "maximum", "minimum", "divide", "remainder"), (F32, I32, I8, U8)
        ):
            divisor = Input(_SHAPE, dtype, "nonzero" if kinds == KINDS else "any")
            yield _same(op, f"{dtype}{suffix}", Input(_SHAPE, dtype), divisor, kinds=kinds)
        yield _same("atan2", f"float32{suffix}", floats(*_SHAPE), floats(*_SHAPE), kinds=kinds)
        for direction, order in product(("EQ", "NE", "LT", "LE", "GT", "GE"), ("FLOAT", "TOTALORDER")):
            settings = {
                "comparison_direction": f"#stablehlo<comparison_direction {direction}>",
                "compare_type": f"#stablehlo<comparison_type {order}>",
            }
            yield _same(
                "compare",
                f"{direction} {order}{suffix}",
                floats(*_SHAPE),
                floats(*_SHAPE),
                gives=BOOL,
                kinds=kinds,
                **settings,
            )
        yield _same("clamp", f"by tensors{suffix}", *[floats(*_SHAPE)] * 3, kinds=kinds)
        yield op_case(
            "clamp",
            f"by scalars{suffix}",
            [np.array(0, F32), floats(*_SHAPE), np.array(6, F32)],
            tensor(_SHAPE, F32),
            kinds=kinds,
        )
    for op, (dtype, divisor) in product(
        ("divide", "remainder"), ((I32, 3), (I32, -7), (I32, 8), (F32, 3), (F32, -0.25))
    ):
        yield _same(op, f"{dtype} by {divisor}", Input(_SHAPE, dtype), np.full(_SHAPE, divisor, dtype))
    for op in ("add", "multiply", "maximum", "minimum", "and", "or", "xor"):
        yield _same(op, BOOL, Input(_SHAPE, BOOL), Input(_SHAPE, BOOL))
    yield from (_same(op, I32, Input(_SHAPE, I32), Input(_SHAPE, I32)) for op in ("and", "or", "xor"))
    for direction, dtype in product(("EQ", "LT", "GE"), (BOOL, I32, U8)):
        settings = {"comparison_direction": f"#stablehlo<comparison_direction {direction}>"}
        yield _same("compare", f"{direction} {dtype}", *[Input(_SHAPE, dtype)] * 2, gives=BOOL, **settings)
    for op, dtype in product(("shift_left", "shift_right_arithmetic", "shift_right_logical"), (I32, I8, U8)):
        yield _same(op, f"{dtype} by 3", Input(_SHAPE, dtype), np.full(_SHAPE, 3, dtype))
        yield _same(op, f"{dtype} by any amount", Input(_SHAPE, dtype), Input(_SHAPE, dtype, range(-3, 40)))
    yield _same("power", F32, Input(_SHAPE, F32, "moderate"), Input(_SHAPE, F32, range(-3, 4)))
    yield _same(
        "power", "int32 to positive powers", Input(_SHAPE, I32, range(-3, 4)), np.full(_SHAPE, 3, I32)
    )
    yield _same("power", "int32 to any power", *[Input(_SHAPE, I32, range(-3, 4))] * 2)
    for shape in ((), _SHAPE):
        yield _same(
            "select", f"by a condition of rank {len(shape)}", Input(shape, BOOL), *[floats(*_SHAPE)] * 2
        )


def conversions() -> Iterator[ModuleCase]:
    pairs = [(F32, I32), (F32, BOOL), (F32, F16), (F32, BF16), (F32, I8), (F32, U8), (F16, BF16), (BF16, F32)]
    pairs += [
        (I32, F32),
        (I32, I8),
        (I32, U8),
        (I32, BOOL),
        (I8, I16),
        (U8, F32),
        (U8, I8),
        (BOOL, F32),
        (BOOL, I32),
    ]
    for source, result in pairs:
        x = Input(_SHAPE, source, "positive" if result == U8 and source == F32 else "any")
        kinds = KINDS[:-1] if source == F32 and result in (I8, U8) else KINDS
        yield _same("convert", f"{source} to {result}", x, gives=result, kinds=kinds)
    for result in (I32, I8, U8):
        yield _same(
            "convert", f"float32 to {result} at the limits", floats(*_SHAPE), gives=result, kinds=EDGE_KINDS
        )
    yield _same("bitcast_convert", "float32 to int32", floats(*_SHAPE), gives=I32)


def reductions() -> Iterator[ModuleCase]:
    shape = (3, 4, 5)

    def reduce(
        op: str, dtype: str, axes: list[int], form: str, initial: Input | np.ndarray, **settings: object
    ) -> ModuleCase:
        result = tensor([size for axis, size in enumerate(shape) if axis not in axes], dtype)
        x = Input(shape, dtype, "moderate")
        return op_case(
            "reduce",
            f"{op} of {dtype} over {axes}{form}",
            [x, initial],
            result,
            body(op, dtype),
            dimensions=axes,
            **settings,
        )

    for op, dtype in product(("add", "multiply", "maximum", "minimum"), (F32, I32)):
        yield from (reduce(op, dtype, axes, "", neutral(op, dtype)) for axes in ([1], [2, 0], []))
        yield reduce(op, dtype, [1], " from 2", np.array(2, dtype))
        yield reduce(op, dtype, [1], " from an input", Input((), dtype, "moderate"))
    for op in ("maximum", "minimum"):
        yield reduce(op, F32, [1], " at the limits", neutral(op, F32), kinds=EDGE_KINDS)
    for op in ("and", "or", "xor", "add", "maximum", "multiply"):
        yield reduce(op, BOOL, [1], "", neutral(op, BOOL))
        yield reduce(op, BOOL, [1], " from its opposite", np.array(~neutral(op, BOOL)))
    yield from (reduce(op, I32, [0, 2], "", neutral(op, I32)) for op in ("and", "or", "xor"))
    vectors = [floats(4), floats(4), floats(4), Input((4,), F32, "positive")]
    settings = {"epsilon": "1.0e-03 : f32", "feature_index": 1}
    yield op_case("batch_norm_inference", "", [floats(*shape), *vectors], tensor(shape, F32), **settings)
    results = [tensor(shape, F32), *[tensor([4], F32)] * 2]
    yield op_case("batch_norm_training", "", [floats(*shape), *vectors[:2]], results, **settings)
    yield op_case(
        "map",
        "",
        [floats(*shape)] * 2,
        tensor(shape, F32),
        body("subtract", F32, "%b, %a"),
        dimensions=[0, 1, 2],
    )


def products() -> Iterator[ModuleCase]:
    equations = """ab,bc ab,cb ba,bc a,a a,ab ab,b a,b ,ab zab,zbc azb,czb abz,zbc abc,bcd abc,cbd abc,dcb
        yzab,zybc za,za zab,zb abcd,ed""".split()  # noqa: SIM905
    sizes = dict(zip("abcdeyz", (3, 3, 3, 4, 2, 2, 2), strict=True))
    types = [(F32, F32)]
    for equation in equations:
        left, right = equation.split(",")
        shared = [label for label in left if label in right]
        batch = [label for label in shared if label in "yz"]
        numbers = [
            f"{side}_{kind}_dimensions = {[labels.index(label) for label in chosen]}"
            for kind, chosen in (("batching", batch), ("contracting", [x for x in shared if x not in batch]))
            for side, labels in (("lhs", left), ("rhs", right))
        ]
        result = [sizes[label] for label in (*batch, *(x for x in left + right if x not in shared))]
        others = [
            (I8, I32),
            (I32, I32),
            (BF16, F32),
            (F16, F32),
            (F16, F16),
            (F32, F16),
            (BOOL, BOOL),
            (U8, I32),
        ]
        for dtype, gives in types + (others if equation in ("ab,bc", "zab,zbc") else []):
            operands = [
                Input(tuple(sizes[label] for label in side), dtype, "moderate") for side in (left, right)
            ]
            dimensions = f"#stablehlo.dot<{', '.join(numbers)}>"
            yield op_case(
                "dot_general",
                f"{equation} of {dtype} to {gives}",
                operands,
                tensor(result, gives),
                dot_dimension_numbers=dimensions,
            )
    for left, right, result in (
        ((2, 3), (3, 4), (2, 4)),
        ((3,), (3,), ()),
        ((2, 3), (3,), (2,)),
        ((3,), (3, 4), (4,)),
    ):
        yield op_case(
            "dot",
            f"{left} by {right}",
            [Input(side, F32, "moderate") for side in (left, right)],
            tensor(result, F32),
        )
    halves = [Input((2, 3), F16), Input((3, 4), F16)]
    yield op_case("dot", "of float16 to float32", halves, tensor((2, 4), F32))
