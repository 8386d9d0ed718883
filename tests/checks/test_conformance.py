"""A slice of the sweep: each known miscompile, and each repair of arithmetic."""

from functools import partial

import numpy as np
import pytest

from conformance.cases import EDGE_KINDS, F16, I32, Case, Input, floats
from conformance.sweep import Sweep, all_cases, examples_of, known_forms, subjects
from conformance.table import Column, page
from tfviz.repairs.catalogue import defects
from tfviz.targets import TARGETS
from tfviz.targets.legalizers import TOSA_LEGALIZER

# All others are simply wrong.
STOCK_STATES = {
    **dict.fromkeys(("broadcast batch", "inferred size", "padded transposed convolution"), "invalid"),
    "signed booleans": "invalid",
    "unchecked index": "undefined",
    # Only the reference model notices that the channels differ.
    "grouped channels": "not run",
    **dict.fromkeys(
        ("negative base", "undefined power", "undefined overflow", "unclamped shift"), "undefined"
    ),
}
LOOKALIKES = [
    ("MatMul(float32[3, 3]", "a=False, transpose_b=False"),
    ("FloorDiv(float32[7, 9], 0.25", ""),
    ("Cast(int32", "to float32"),
    ("Pow(float32[7, 9], 0.5", ""),
    ("BiasAdd(float32[2, 3, 4, 5]", ""),
    ("MirrorPad(float32[2, 5, 7, 3]", ""),
    ("StridedSlice(float32[6, 6], [0, 0], [0, 0], [1, -1]", ""),
    ("GatherV2(tf.Slice(float32[5, 7], [1, 0]", ""),
]
FORMULAS = """Acos Acosh ApproximateEqual Asin Asinh Atan Atan2 Atanh ClipByValue Cos Cosh Div DivNoNan Erfc
    Expm1 FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars Inv IsFinite IsInf IsNan L2Loss Log1p Mod MulNoNan
    Rint Sin Sinh Softplus Softsign Sqrt Tan TruncateDiv TruncateMod Xdivy Xlog1py Xlogy"""
OTHER_FORMS = [
    # TensorFlow's own kernel loses digits near 0.
    ("Selu(float32", ""),
    ("Pow(int32", ""),
    ("FloorMod(int8", ""),
    ("Softmax(float16", ""),
    ("Mean(bfloat16", ""),
    ("Cast(float16", "to bfloat16"),
    ("ResizeBilinear(int32", ""),
    ("FusedBatchNormV3(", "is_training=True, exponential"),
]


def pick(choices):
    named = [(repr(case).removeprefix("tf."), case) for case in all_cases()]
    return subjects(
        [next(c for name, c in named if name.startswith(start) and part in name) for start, part in choices]
    )


def not_right(swept, outcomes):
    return [
        (each.case, outcome)
        for each, outcome in zip(swept, outcomes, strict=True)
        if outcome.state != "right"
    ]


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_each_defect_is_real_detected_and_repaired(target):
    known = [
        (one.name, case) for one in defects() if one.concerns(TARGETS[target]) for case in examples_of(one)
    ]
    names, cases = zip(*known, strict=True)
    swept, sweep = subjects(cases), Sweep(target)
    assert [
        name for name, each in zip(names, swept, strict=True) if name not in known_forms(each, target)
    ] == []
    stock = sweep.outcomes(swept, repair=False)
    assert {name: outcome.state for name, outcome in zip(names, stock, strict=True)} == {
        name: STOCK_STATES.get(name, "wrong") if target == "tosa" else "wrong" for name in names
    }
    repaired = sweep.outcomes(swept, repair=True)
    assert not_right(swept, repaired) == []
    table = page(cases, [Column(target, False, stock), Column(target, True, repaired)])
    assert ("| `tf.FloorDiv` | **2 wrong** | 2 right |" in table) == (target == "tosa")


def test_a_defect_has_an_example_and_concerns_only_its_owner():
    assert all(defect.examples for defect in defects())
    cases = [case for one in defects() if one.owner is TOSA_LEGALIZER for case in examples_of(one)]
    own = {one.name for one in defects() if one.owner is TOSA_LEGALIZER}
    assert not any(own.intersection(known_forms(each, "stablehlo")) for each in subjects(cases))


def test_forms_that_only_look_alike_are_right_and_not_blamed():
    swept = pick(LOOKALIKES)
    assert [each.case for each in swept if known_forms(each, "tosa")] == []
    assert not_right(swept, Sweep("tosa").outcomes(swept, repair=False)) == []


@pytest.mark.slow
def test_formulas_keep_five_digits():
    swept = pick((f"{op}(float32", "") for op in FORMULAS.split())
    assert not_right(swept, Sweep("tosa", tolerance=2e-5).outcomes(swept, repair=True)) == []


def test_forms_that_the_legalizer_trips_on_are_repaired():
    swept = pick(OTHER_FORMS)
    assert not_right(swept, Sweep("tosa").outcomes(swept, repair=True)) == []


UNARY = """Sqrt Expm1 Log1p Erfc Sinh Cosh Asinh Acosh Atanh Atan Asin Acos Softplus Softsign Round Relu Relu6
    Sign Sin Log Rsqrt"""
BINARY = """Atan2 MulNoNan DivNoNan Xlogy Xdivy FloorDiv TruncateDiv FloorMod Mod Pow Maximum Minimum"""
INTEGER = "AddV2 Sub Mul SquaredDifference LeftShift RightShift"


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
@pytest.mark.slow
def test_repairs_hold_at_nan_infinity_and_the_limits_of_a_type(target):
    x, whole, image = floats(64), Input((8, 8), I32), floats(1, 9, 7, 2)
    edge = partial(Case, kinds=EDGE_KINDS)
    cases = [*(edge(op, x) for op in UNARY.split()), *(edge(op, x, x) for op in BINARY.split())]
    cases += [edge(op, x, gives="bool") for op in ("IsNan", "IsInf", "IsFinite")]
    cases += [edge(op, x, x, gives="bool") for op in ("Less", "LessEqual", "ApproximateEqual")]
    cases += [edge(op, x, divisor) for op in ("FloorMod", "FloorDiv") for divisor in (7.0, -0.25, 1e-30)]
    cases += [edge(op, whole, whole) for op in INTEGER.split()]
    cases += [edge(op, Input((64,), dtype)) for op in ("Neg", "Abs") for dtype in (I32, "int8")]
    cases += [edge(op, whole, 1) for op in ("Sum", "Mean", "Cumsum")] + [edge("FloorMod", whole, -7)]
    cases += [edge(op, floats(9, 7), 1, gives=I32) for op in ("ArgMax", "ArgMin")]
    cases += [edge(op, image, [4, 11]) for op in ("ResizeBilinear", "ResizeBicubic", "ResizeArea")]
    scales = np.float32([0.5, 1.5]), np.float32([0, 0])
    cases += [edge("ScaleAndTranslate", image, [4, 11], *scales, kernel_type="triangle")]
    swept = subjects(cases)
    assert not_right(swept, Sweep(target).outcomes(swept, repair=True)) == []


@pytest.mark.slow
def test_random_shapes_and_attributes():
    rng = np.random.default_rng(0)
    resizes, others = [], []
    for mode in [0, 1, 2] * 3:
        old, new = rng.integers(1, 9, (2, 2)).tolist()
        modes = {"align_corners": mode == 1, "half_pixel_centers": mode == 2}
        resizes.append(Case("ResizeNearestNeighbor", floats(1, *old, 2), new, **modes))
    for mode, dtype in [("REFLECT", I32), ("SYMMETRIC", F16), ("REFLECT", "float32")]:
        shape = tuple(rng.integers(4, 7, rng.integers(1, 4)).tolist())
        others.append(Case("MirrorPad", Input(shape, dtype), rng.integers(0, 4, (len(shape), 2)), mode=mode))
        divisor = Input(shape[rng.integers(len(shape)) :], dtype, "nonzero")
        others += [Case(op, Input(shape, dtype), divisor) for op in ("FloorDiv", "FloorMod")]
    swept, sweep = subjects(resizes + others), Sweep("tosa")
    stock = sweep.outcomes(swept[: len(resizes)], repair=False)
    assert [bool(known_forms(each, "tosa")) for each in swept[: len(resizes)]] == [
        outcome.state == "wrong" for outcome in stock
    ]
    assert not_right(swept, sweep.outcomes(swept, repair=True)) == []
