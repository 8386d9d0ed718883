"""Asserts, stray constants and custom calls."""

import numpy as np
import pytest
import tensorflow as tf
from repair_cases import Case, Draw, assert_complete, assert_repaired, assert_text_repaired, lower
from support import CASES, case

from tfviz import repairs
from tfviz.engine.compiler import Compiler
from tfviz.ir import parse
from tfviz.targets import TARGETS


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_an_assert_is_dropped_with_a_note(target):
    lowered = lower(case("runtime-assert").build(), target)
    assert_complete(lowered, "asserts")
    assert "A runtime check was dropped" in lowered.notes
    assert parse(lowered.text).dialect_counts() == {target: 1}


def test_checks_and_prints_leave_the_values_alone():
    def guarded(x, ids):
        tf.debugging.assert_less(ids, 9, message='a "quoted" {message}')
        tf.debugging.assert_near(x, x)
        tf.print("largest:", tf.reduce_max(x))
        inner = lambda: (tf.debugging.assert_non_negative(ids), x * 2)[1]  # noqa: E731
        return tf.cond(x[0] < 9, inner, lambda: -x) + tf.cast(ids, tf.float32)

    draw = Draw(1)
    lowered = assert_repaired([Case(guarded, draw.floats(4), draw.ints(0, 9, 4))], "asserts")
    assert "3 runtime checks were dropped" in lowered.notes
    assert "no longer prints" in lowered.notes


def test_a_branch_that_writes_a_variable_stays():
    text = """
    func.func @main(%p: tensor<i1>, %v: tensor<!tf_type.resource<tensor<f32>>>, %x: tensor<f32>) {
      "tf.IfRegion"(%p) ({
        "tf.AssignVariableOp"(%v, %x) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
        "tf.Yield"() : () -> ()
      }, {
        "tf.Yield"() : () -> ()
      }) {is_stateless = false} : (tensor<i1>) -> ()
      return
    }"""
    [step] = repairs.apply("main", text, TARGETS["stablehlo"], Compiler()).steps
    assert step.name == "explicit-state"
    assert parse(step.ir).counts()["tf.IfRegion"] == 1


def test_stray_constants_become_tosa():
    text = """func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
      %unused = arith.constant dense<1.0> : tensor<f32>
      %order = arith.constant dense<[1, 0]> : tensor<2xi32> loc("order")
      %y = tosa.transpose %x, %order : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32>
      return %y : tensor<3x2xf32>
    }"""
    [step] = repairs.apply("late", text, TARGETS["tosa"], Compiler()).steps
    _, constant, transpose, _ = parse(step.ir).ops
    assert (constant.name, constant.origin) == ("tosa.const", "order")
    assert constant.attributes["value"] == "dense<[1, 0]> : tensor<2xi32>"
    assert transpose.operands[1] is constant.results[0]


def test_gelu_needs_no_custom_call():
    text = (CASES / "gelu-erf.mlir").read_text()
    lowered = assert_text_repaired(text, [[Draw(2).floats(2, 4)]], "custom-calls", target="stablehlo")
    assert set(parse(lowered.text).dialect_counts()) == {"stablehlo"}


def test_erf_and_top_k():
    draw = Draw(3)
    awkward = np.float32([0, 1e-30, -1e-4, 3.9, -3.91, 1e30, -np.inf, np.nan])
    cases = [
        Case(lambda x: tf.math.erf(x), np.linspace(-5, 5, 2001, dtype="float32")),
        Case(lambda x: tf.math.erf(x), awkward),
        Case(lambda x: tf.math.erf(x), np.float32(0.3)),
        Case(lambda x: tuple(tf.math.top_k(x, 3)), draw.floats(2, 3, 7)),
        Case(lambda x: tuple(tf.math.top_k(x, 6)), draw.ints(0, 3, 2, 9)),
    ]
    lowered = assert_repaired(cases, "custom-calls", target="stablehlo", tolerance=5e-7)
    assert "custom_call" not in lowered.text
