import numpy as np
import pytest

from tfviz.checks.comparing.arrays import compare, compare_all
from tfviz.checks.inputs.given import given_inputs
from tfviz.errors import InputError
from tfviz.record.tensor import Tensor

VALUES = np.random.default_rng(0).standard_normal((4, 8)).astype("float32")
DECLARED = (Tensor("ids", (None, 2), "int32"), Tensor("scale", (), "float32"))


def matches(actual, expected):
    return compare("y", np.asarray(actual), np.asarray(expected), 1e-3).matches


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_the_tolerance_follows_the_scale_of_the_output(scale):
    assert matches((VALUES + 1e-5) * scale, VALUES * scale)
    assert not matches((VALUES + 1e-2) * scale, VALUES * scale)


def test_a_masks_fill_does_not_hide_an_error():
    masked = np.where(np.arange(8) < 2, VALUES, -1e9)
    assert not matches(masked + 0.1, masked)


def test_vanishing_probabilities_are_not_held_to_their_own_size():
    assert matches([1, 2e-20, 2e-30, 2e-35], [1, 1e-20, 1e-30, 1e-35])


@pytest.mark.parametrize("stray", [np.nan, np.inf])
def test_nan_and_infinity_must_be_where_tensorflow_has_them(stray):
    output = compare("y", np.array([1, stray]), np.array([1.0, 2.0]), 1e-3)
    assert (output.matches, output.max_error) == (False, None)
    assert output.problem.endswith("at [1], not 2")
    assert not matches([1.0, 2.0], [1, stray])
    assert matches([1, stray], [1, stray])


def test_integers_and_booleans_must_be_equal():
    assert compare("y", np.array([2**62 + 1]), np.array([2**62]), 1e-3).max_error == 1
    assert not matches(True, False)
    assert matches(np.int32([7]), np.int64([7]))


def test_a_shape_that_would_broadcast_and_a_missing_output_are_mismatches():
    first, second = compare_all([np.ones((1, 2))], [np.ones(2), np.ones(2)], 1e-3, ["a", "b"])
    assert (first.matches, first.problem) == (False, "has shape (1, 2), not (2,)")
    assert (second.name, second.matches, second.problem) == ("b", False, "is missing")


@pytest.mark.parametrize(("dtype", "error"), [("float64", 1e-6), ("float32", 1e-3), ("float16", 2e-2)])
def test_each_value_is_judged_by_its_own_type(dtype, error):
    expected = VALUES.astype(dtype)
    assert compare("y", (expected + error / 10).astype(dtype), expected).matches
    assert not compare("y", (expected + error * 10).astype(dtype), expected).matches


def test_a_large_offset_does_not_hide_an_error():
    assert not compare("y", -VALUES + 1e4, VALUES + 1e4).matches
    assert compare("y", np.nextafter(VALUES + 1e4, 0), VALUES + 1e4).matches


def test_given_inputs_take_the_models_dtypes():
    feed = given_inputs([[[1, 2]], 3], DECLARED)
    assert {name: array.dtype.name for name, array in feed.items()} == {"ids": "int32", "scale": "float32"}
    for single in ([[1, 2]], [[[1, 2]]], np.array([[1.0, 2.0]])):
        assert given_inputs(single, DECLARED[:1])["ids"].tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"id": [[1, 2]]}, "Choose from: ids, scale"),
        ({"ids": [1, 2]}, r"has shape \(2,\)"),
        ({"ids": [[1.5, 2]]}, "not int32"),
        ({"ids": [[2**40, 2]]}, "not int32"),
        ({"ids": [[1, 2], [3]]}, "not an array of numbers"),
        ({"scale": "3"}, "not an array of numbers"),
        ([[[1, 2]]], "has 2 inputs, but 1"),
    ],
)
def test_inputs_that_do_not_fit_are_refused(inputs, message):
    with pytest.raises(InputError, match=message):
        given_inputs(inputs, DECLARED)
