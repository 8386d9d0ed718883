"""TensorFlow's own parser is the judge of upgraded text."""

import numpy as np
import pytest
from support import CASES

from tfviz.engine.compiler import Compiler
from tfviz.ir import parse
from tfviz.ir.old_syntax.upgrade import upgrade

OLD = """// func @comment(!tf.resource)
module attributes {tf.versions = {producer = 440 : i32}} {
  func @main(%v: tensor<!tf.resource<tensor<2xf32>>>, %i: tensor<2x!tf.uint8>) -> tensor<2xf32> {
    %one = constant dense<1.0> : tensor<2xf32>
    %x = "tf.Placeholder"() {note = "func @kept !tf.string", shape = #tf.shape<2>} : () -> tensor<2xf32>
    %sum = addf %one, %x : tensor<2xf32>
    %less = cmpf "olt", %sum, %x : tensor<2xf32>
    %y = call @helper(%sum) : (tensor<2xf32>) -> tensor<2xf32>
    return %y : tensor<2xf32>
  }
  func @helper(%x: tensor<2xf32>) -> tensor<2xf32> attributes {sym_visibility = "private"} {
    "std.return"(%x) : (tensor<2xf32>) -> ()
  }
  func @declared(tensor<2xf32>)
}
"""
GENERIC = """"module"() ( {
  "func"() ( {
  ^bb0(%x: tensor<f32>):  // no predecessors
    "std.return"(%x) : (tensor<f32>) -> ()
  }) {sym_name = "main", type = (tensor<f32>) -> tensor<f32>} : () -> ()
  "module_terminator"() : () -> ()
}) : () -> ()
"""


def upgraded(text):
    new, notes = upgrade(text)
    assert "2020 to 2022" in notes[0]
    assert new.count("\n") == text.count("\n")
    assert upgrade(new) == (new, ())
    return parse(Compiler().run(new, []))


def opaque(proto, type):
    digits = f"tftensor${proto}".encode().hex().upper()
    constant = f'"tf.Const"() {{value = opaque<"tf", "0x{digits}"> : {type}}} : () -> {type}'
    return upgraded(f"func @main() -> {type} {{\n  %0 = {constant}\n  return %0 : {type}\n}}").ops[2]


def test_functions_types_and_standard_ops():
    module = upgraded(OLD)
    assert {"arith.constant", "arith.addf", "arith.cmpf", "func.call"} <= set(module.counts())
    assert module.functions["helper"].body.startswith("func.func private")
    assert "tensor<2xui8>" in module.entry.body


def test_strings_and_comments_stay():
    new, _ = upgrade(OLD)
    assert new.startswith("// func @comment(!tf.resource)\n")
    assert '"func @kept !tf.string"' in new


def test_the_generic_form():
    assert upgraded(GENERIC).entry.symbol == "main"


def test_todays_text_is_untouched():
    for path in CASES.glob("*.mlir"):
        if path.name != "old-syntax-2021.mlir":
            assert upgrade(path.read_text()) == (path.read_text(), ())


@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "uint8"])
def test_opaque_constants_keep_their_values(dtype):
    values = (np.random.default_rng(0).random((3, 5)) * 200).astype(dtype)
    escaped = "".join(f"\\{byte:03o}" for byte in values.tobytes())
    element = {"float32": "f32", "float16": "f16", "int64": "i64", "uint8": "ui8"}[dtype]
    constant = opaque(f'dtype: DT_ANY tensor_content: "{escaped}"', f"tensor<3x5x{element}>")
    np.testing.assert_array_equal(constant.results[0].constant, values)


@pytest.mark.parametrize(
    ("proto", "type", "literal"),
    [
        ("int_val: 4 int_val: -7", "tensor<4xi32>", "[4, -7, -7, -7]"),
        ("float_val: 0.5", "tensor<9x9xf32>", "5.000000e-01"),
        ("", "tensor<2xi32>", "0"),
        ('string_val: "a\\"b" string_val: "func @f"', "tensor<2x!tf.string>", '["a\\22b", "func @f"]'),
    ],
)
def test_opaque_constants_with_listed_values(proto, type, literal):
    assert opaque(proto, type).attributes["value"].startswith(f"dense<{literal}>")


def test_a_constant_that_was_elided_says_so():
    new, notes = upgrade(
        '%0 = "tf.Const"() {value = opaque<"", "0xDEADBEEF"> : tensor<9xf32>} : () -> tensor<9xf32>'
    )
    assert "dense_resource<__elided__> : tensor<9xf32>" in new
    assert "elided" in notes[1]
