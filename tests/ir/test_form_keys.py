"""One key says which ops have the same form, in any dialect."""

from diagnosing import one_op

from tfviz.ir import parse
from tfviz.ir.analysis.form_keys import form_key


def keys(text):
    op = parse(text).entry.terminator.operands[0].producer
    return form_key(op), form_key(op, with_sizes=True)


def same(first, second):
    return [one == other for one, other in zip(keys(first), keys(second), strict=True)]


def test_weights_never_count_and_sizes_only_on_request():
    def product(weight, size=3):
        return one_op("Mul", [f"{size}xf32", (weight, f"{size}xf32")], f"{size}xf32")

    assert same(product(1.0), product(2.0)) == [True, True]
    assert same(product(1.0), product(1.0, 4)) == [True, False]
    assert same(product(1.0), one_op("Mul", ["3xf32", "3xf32"], "3xf32")) == [False, False]


def test_an_axis_counts_by_its_sign_or_exactly():
    def total(axis):
        return one_op("Sum", ["2x2x2x2xf32", (axis, "i32")], "2x2x2xf32")

    assert same(total(2), total(3)) == [True, False]
    assert same(total(3), total(-1)) == [False, False]


def test_the_values_of_a_tosa_shape_count():
    def sliced(start):
        return f"""func.func @main(%x: tensor<4xf32>) -> tensor<1xf32> {{
          %at = tosa.const_shape {{values = dense<{start}> : tensor<1xindex>}} : () -> !tosa.shape<1>
          %y = tosa.slice %x, %at, %at : (tensor<4xf32>, !tosa.shape<1>, !tosa.shape<1>) -> tensor<1xf32>
          return %y : tensor<1xf32>
        }}"""

    assert same(sliced(1), sliced(9)) == [True, False]
