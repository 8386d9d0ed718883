"""Elementwise ops, casts, reductions and matrix products."""

from collections.abc import Iterator
from itertools import permutations, product

from conformance.cases import BF16, BOOL, F16, F32, F64, I8, I16, I32, I64, U8, Case, Input, floats

_ODD = (7, 9)
# Sine and cosine come from a table of 16-bit numbers.
_TABLE_STEP = 5e-4
_BROADCASTS = [((3, 1, 5), (1, 7, 5)), ((2, 3, 5), (5,)), ((), (4, 9))]


def _names(text: str) -> list[str]:
    return text.split()


def unary() -> Iterator[Case]:
    lowered = "Ceil Cos Elu Erf Exp Floor Log Reciprocal Round Rsqrt Sigmoid Sin Tanh Softmax LogSoftmax"
    signed = _names("Abs Neg Relu Relu6 Sign Square")
    for op, dtype in [*product(_names(lowered) + signed, (F32, F16, BF16)), *product(signed, (I8, I32))]:
        yield Case(op, Input(_ODD, dtype), slack=_TABLE_STEP if op in ("Sin", "Cos") else 0)
    repaired = """Acos Acosh Asin Asinh Atan Atanh Cosh Erfc Expm1 Inv L2Loss Log1p Rint Selu Sinh Softplus
        Softsign Sqrt Tan"""
    for op in _names(repaired):
        yield Case(op, Input(_ODD))
    for op in _names("Sqrt Softplus Log1p"):
        yield Case(op, Input(_ODD, F16))
    for op in _names("IsFinite IsInf IsNan"):
        yield Case(op, Input(_ODD), gives=BOOL)
    for op, shape in product(("Softmax", "LogSoftmax"), [(5,), (2, 3, 7), (3, 1)]):
        yield Case(op, Input(shape))
    for op, shape in product(("Exp", "Relu"), [(), (2, 1, 3, 1, 2, 3)]):
        yield Case(op, Input(shape))
    yield from (Case("Abs", Input(_ODD, dtype)) for dtype in (F64, I64))
    yield from (Case("LeakyRelu", Input(_ODD), alpha=alpha) for alpha in (0.2, 0.0, 1.5, -0.5))
    yield Case("LeakyRelu", Input(_ODD, F16), alpha=0.2)
    yield Case("LogicalNot", Input(_ODD, BOOL))
    yield from (Case("Invert", Input(_ODD, dtype)) for dtype in (I8, I32, U8))


def binary() -> Iterator[Case]:
    for op in _names("AddV2 Sub Mul Maximum Minimum SquaredDifference FloorDiv FloorMod RealDiv"):
        domain = "nonzero" if op in ("FloorDiv", "FloorMod", "RealDiv") else "any"
        integers = {"RealDiv": (), "SquaredDifference": (I32,)}.get(op, (I8, I16, I32))
        for dtype in (F32, F16, *integers):
            yield Case(op, Input(_ODD, dtype), Input(_ODD, dtype, domain))
        for left, right in _BROADCASTS:
            yield Case(op, Input(left), Input(right, F32, domain))
    for op, dtype in product(("AddV2", "Mul", "Maximum"), (BF16, I64, U8)):
        # Repairs compute int64 in 32 bits, and say so.
        yield Case(op, *[Input(_ODD, dtype, "moderate" if dtype == I64 else "any")] * 2)
    for op, dtype in product(_names("Add Div Mod TruncateDiv TruncateMod"), (F32, I32)):
        yield Case(op, Input(_ODD, dtype), Input(_ODD, dtype, "nonzero"))
    for op in _names("Atan2 DivNoNan MulNoNan Xdivy Xlogy Xlog1py"):
        yield Case(op, Input(_ODD), Input((9,)))
    for op, divisor in product(("FloorDiv", "FloorMod"), (4, -3)):
        yield Case(op, Input(_ODD, I32), divisor)
        yield Case(op, Input(_ODD), float(divisor))
    yield from (Case("FloorDiv", Input(_ODD), divisor) for divisor in (41.0, 0.1))
    yield from (Case("Pow", Input(_ODD), exponent) for exponent in (2.0, 3.0, -1.0, -2.0, 0.0, 21.0))
    yield from (Case("Pow", Input(_ODD, F32, "positive"), exponent) for exponent in (0.5, -0.5, 1.7))
    yield from (Case("Pow", Input(_ODD, F32, range(3)), exponent) for exponent in (0.5, -0.5))
    yield Case("Pow", Input(_ODD, F32, "positive"), Input((9,), F32, "moderate"))
    yield Case("Pow", Input(_ODD), Input(_ODD, F32, range(-3, 6)))
    yield Case("Pow", 2.0, Input(_ODD))
    yield Case("Pow", Input(_ODD, F16), Input(_ODD, F16, range(4)))
    yield Case("Pow", Input(_ODD, I32, "moderate"), Input(_ODD, I32, range(5)))
    yield from (
        Case("AddN", *[Input(_ODD, dtype)] * count) for dtype, count in ((F32, 2), (F32, 5), (I32, 3))
    )
    yield from (
        Case("ClipByValue", Input(_ODD, dtype), low, high)
        for dtype, low, high in ((F32, -1.0, 2.5), (I32, -2, 3))
    )
    for shape, layout in [
        ((4, 5), "NHWC"),
        ((2, 3, 4, 5), "NHWC"),
        ((2, 5, 3, 5), "NCHW"),
        ((2, 5, 3, 4), "NCHW"),
    ]:
        yield Case("BiasAdd", Input(shape), floats(5), data_format=layout)
    yield Case("FloorDiv", Input(_ODD), 0.25)


def logic() -> Iterator[Case]:
    for op in _names("Equal NotEqual Greater GreaterEqual Less LessEqual"):
        for dtype in (F32, F16, I8, I32, U8):
            yield Case(op, Input(_ODD, dtype), Input(_ODD, dtype), gives=BOOL)
        yield Case(op, floats(3, 1, 5), floats(7, 1), gives=BOOL)
    yield Case("ApproximateEqual", Input(_ODD), Input(_ODD), gives=BOOL, tolerance=0.7)
    for op, right in product(_names("LogicalAnd LogicalOr Equal NotEqual"), [_ODD, (9,)]):
        yield Case(op, Input(_ODD, BOOL), Input(right, BOOL))
    for op, dtype in product(_names("BitwiseAnd BitwiseOr BitwiseXor"), (I8, I32, U8)):
        yield Case(op, Input(_ODD, dtype), Input((9,), dtype))
    for op, dtype in product(("LeftShift", "RightShift"), (I8, I32, U8)):
        yield Case(op, Input(_ODD, dtype), Input((9,), dtype, range(8)))
    for shapes in [
        [_ODD] * 3,
        [(9,), _ODD, _ODD],
        [(7, 1), (), (1, 9)],
        [(), _ODD, (9,)],
        [(2, 1, 3), (3,), (4, 1)],
    ]:
        yield Case("SelectV2", Input(shapes[0], BOOL), Input(shapes[1]), Input(shapes[2]), gives=F32)
    for shape in [(5, 5), (5,), ()]:
        yield Case("Select", Input(shape, BOOL), floats(5, 5), floats(5, 5), gives=F32)
    yield from (
        Case("SelectV2", Input(_ODD, BOOL), *[Input(_ODD, dtype)] * 2, gives=dtype) for dtype in (I32, BOOL)
    )


def casts() -> Iterator[Case]:
    pairs = [*permutations((F32, F16, I8, I32, BOOL), 2), (F32, BF16), (BF16, F32), (F16, BF16), (I32, BF16)]
    pairs += [(I32, I64), (I64, F32), (F32, F64), (I16, I32), (U8, F32), (U8, I32), (I32, U8)]
    for source, result in pairs:
        # A float outside the range of an integer type has no defined cast.
        domain = "moderate" if result in (I8, F16) and source != I8 and result != I32 else "any"
        yield Case("Cast", Input(_ODD, source, domain), gives=result, Truncate=False)
    yield Case("Cast", Input(_ODD, I32), gives=I16, Truncate=False)
    yield Case("Cast", Input(_ODD, F32, range(256)), gives=U8, Truncate=False)
    ranges = [(-6.0, 6.0, 8, False), (0.0, 6.0, 8, True), (-1.1, 3.3, 8, False), (1.0, 5.0, 8, False)]
    for low, high, bits, is_narrow in [*ranges, (-1.1, 3.3, 16, True), (-6.0, 6.0, 4, False)]:
        common = {"num_bits": bits, "narrow_range": is_narrow}
        # A value halfway between two levels may go to either, by the last bit of the scale.
        common["slack"] = (high - low) / (2**bits - 2)
        yield Case("FakeQuantWithMinMaxArgs", Input(_ODD), min=low, max=high, **common)
        yield Case("FakeQuantWithMinMaxVars", Input(_ODD), low, high, **common)
    yield Case(
        "FakeQuantWithMinMaxVars",
        Input(_ODD),
        Input((), F32, range(-4, 0)),
        Input((), F32, range(5, 9)),
        slack=12 / 254,
    )


def reductions() -> Iterator[Case]:
    forms = [([1], False), ([-1], True), ([0, 2], False), ([2, 0], True), ([0, 1, 2], False), ([], False)]
    for op in _names("Sum Prod Mean Max Min All Any"):
        dtypes = (BOOL,) if op in ("All", "Any") else (F32, F16, I8, I32)
        domain = "moderate" if op in ("Prod", "Mean") else "any"
        for axes, keep in forms:
            yield Case(
                op, Input((3, 5, 2) if op != "Prod" else (2, 3, 2), dtypes[0], domain), axes, keep_dims=keep
            )
        for dtype in dtypes[1:]:
            yield Case(op, Input((9, 3), dtype, "moderate" if dtype == F16 else domain), 1, keep_dims=False)
    yield from (
        Case("Mean", Input((2, 4100), dtype, range(1, 9)), 1, keep_dims=False) for dtype in (F16, BF16)
    )
    for op, (shape, axis) in product(("ArgMax", "ArgMin"), [((9,), 0), ((3, 7), 1), ((3, 7, 2), -2)]):
        yield Case(op, Input(shape), axis, gives=I32)
    for dtype, result in [(I32, I32), (I8, I32), (F16, I32), (F32, I64), (BOOL, I32)]:
        yield Case("ArgMax", Input(_ODD, dtype), 0, gives=result)


def products() -> Iterator[Case]:
    yield Case("BatchMatMulV3", Input((2, 3, 5), I8), Input((5, 7), I8), gives=I32)
    yield Case("BatchMatMulV3", Input((2, 5, 3), I8), Input((2, 5, 7), I8), gives=I32, adj_x=True)
    for first, second in product((False, True), repeat=2):
        yield Case("MatMul", floats(3, 3), floats(3, 3), transpose_a=first, transpose_b=second)
        yield Case("BatchMatMulV2", floats(2, 3, 3), floats(2, 3, 3), adj_x=first, adj_y=second)
    yield Case("MatMul", floats(3, 5), floats(7, 5), transpose_b=True)
    yield Case("BatchMatMulV2", floats(2, 3, 5), floats(2, 7, 5), adj_y=True)
    for dtype in (F32, F16, BF16, I32):
        yield Case("MatMul", Input((3, 5), dtype, "moderate"), Input((5, 7), dtype, "moderate"))
    batches = [
        ((2,), (2,)),
        ((2, 3), (2, 3)),
        ((1,), (4,)),
        ((4,), (1,)),
        ((2, 1), (1, 2)),
        ((2,), ()),
        ((3,), (2, 3)),
    ]
    for left, right in batches:
        yield Case("BatchMatMulV2", floats(*left, 3, 5), floats(*right, 5, 7))
    for op in ("BatchMatMul", "BatchMatMulV3"):
        yield Case(op, floats(2, 3, 3), floats(2, 3, 3), adj_y=True)
