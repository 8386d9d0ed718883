import random

import pytest
from support import CASES

from tfviz.errors import InputError
from tfviz.ir import parse
from tfviz.ir.parsing.syntax import quote, unquote

TRICKY = r"""
#loc1 = loc(fused["Split:", "a/b } \22 %x <"])
module {
  func.func @main(%arg0: tensor<4xf32>, %flag: tensor<i1>) -> tensor<2xf32> {  // "unclosed { comment
    %axis = "tf.Const"() <{value = dense<0> : tensor<i32>}> : () -> tensor<i32>
    %0:2 = "tf.Split"(%axis, %arg0) {note = "%arg0 } loc("} : (tensor<i32>, tensor<4xf32>)
        -> (tensor<2xf32>, tensor<2xf32>) loc(#loc1)
    %1 = "tf.IfRegion"(%flag) <{is_stateless = true}> ({
      %2 = tosa.add %0#0, %0#1 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
      "tf.Yield"(%2) : (tensor<2xf32>) -> ()
    }, {
      %2 = stablehlo.negate %0#1 : tensor<2xf32>
      "tf.Yield"(%2) : (tensor<2xf32>) -> ()
    }) : (tensor<i1>) -> tensor<2xf32>
    return %1 : tensor<2xf32>
  }
}
"""


def only(module, name):
    (op,) = [op for op in module.ops if op.name == name]
    return op


def test_results_operands_regions_and_locations():
    module = parse(TRICKY)
    split, branch, negate = (only(module, name) for name in ("tf.Split", "tf.IfRegion", "stablehlo.negate"))
    assert [value.type for value in split.results] == ["tensor<2xf32>"] * 2
    assert [value.name for value in split.operands] == ["%axis", "%arg0"]
    assert split.origin == 'a/b } " %x <'
    assert split.attributes == {"note": '"%arg0 } loc("'}
    assert negate.operands == [split.results[1]]
    assert (negate.parent, len(branch.regions), negate.function.symbol) == (branch, 2, "main")
    assert module.dialect_counts() == {"tf": 3, "tosa": 1, "stablehlo": 1}


def test_sizes_in_braces_are_not_a_region():
    module = parse("%1 = flow.tensor.splat %a : tensor<?x?xf32>{%b, %c}\n%2 = arith.addf %1, %1 : f32")
    assert [(op.name, op.regions) for op in module.ops] == [("flow.tensor.splat", []), ("arith.addf", [])]


def test_a_custom_form_with_named_values_has_them_as_its_literal():
    [op] = parse(
        "%0 = tosa.const_shape {values = dense<[2, 3]> : tensor<2xindex>} : () -> !tosa.shape<2>"
    ).ops
    assert op.literal == "dense<[2, 3]> : tensor<2xindex>"


def test_nesting_past_the_limit_is_refused():
    with pytest.raises(InputError, match="nest more than"):
        parse('"a.b"() ({\n' * 500 + "}) : () -> ()\n" * 500)


def test_text_cut_inside_the_module_is_refused():
    for end in range(TRICKY.index("func.func"), TRICKY.rindex("}"), 7):
        with pytest.raises(InputError, match="not valid MLIR"):
            parse(TRICKY[:end])


def test_text_cut_inside_a_label_is_refused():
    with pytest.raises(InputError, match="label is not complete"):
        parse("func.func @main() {\n^bb1(%arg1: tensor<1x224x224x3xf32>, %arg2: tensor<1x224x224")


@pytest.mark.parametrize("path", sorted(CASES.glob("*.mlir")), ids=lambda path: path.stem)
def test_damaged_text_is_read_or_refused(path):
    text = path.read_text()
    draw = random.Random(0)
    refused = 0
    for _ in range(200):
        place = draw.randrange(len(text))
        damaged = (
            text[:place] + draw.choice(['"', "{", "}", "(", ")", "%", "\n", "<", ""]) + text[place + 1 :]
        )
        try:
            module = parse(damaged)
        except InputError:
            refused += 1
        else:
            for op in module.ops:
                assert len(op.result_types) == len(op.results)
                assert isinstance(op.attributes, dict)
    assert 0 < refused < 200


def test_any_name_survives_quoting():
    draw = random.Random(0)
    for _ in range(200):
        name = "".join(draw.choices('a"\\\n\t%é日{}0A', k=draw.randint(0, 8)))
        assert unquote(quote(name)) == name
