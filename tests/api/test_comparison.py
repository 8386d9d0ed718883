"""Two lowerings side by side, and what an op costs."""

import json

import pytest
from exploring import LAYERS, attention, lowered

import tfviz
from tfviz.cli import main
from tfviz.ir import parse
from tfviz.ir.analysis.cost import multiply_accumulates


def test_it_gives_both_verdicts_where_they_part_and_the_ops():
    comparison = tfviz.compare(lowered(), lowered(repair=True))
    assert "partial" in repr(comparison) and "complete" in repr(comparison)
    assert [step.kind for step in comparison.parting] == ["pass", "repair"]
    top = comparison.table().iloc[0].to_dict()
    assert top == {
        "op": "tf.BatchMatMulV2",
        "first": LAYERS,
        "second": 0,
        "left_in_first": LAYERS,
        "left_in_second": 0,
    }


def test_equal_lowerings_never_part_and_two_versions_part_at_the_import():
    assert tfviz.compare(lowered(), tfviz.lower(attention())).parting is None
    assert [step.index for step in tfviz.compare(lowered(), lowered(attention(2))).parting] == [0, 0]
    with pytest.raises(tfviz.InputError, match="Give two lowerings"):
        tfviz.compare(lowered(), "other.tfviz")


def test_a_diff_with_a_step_of_another_run_is_between_those_modules():
    one, other = lowered(attention(2)), lowered(attention(3))
    for change in (other.steps[0].diff(one.steps[0]), other.diff(one.steps[0], other.steps[0])):
        assert {op.origin.split("/")[1] for op in change.added} == {"layer_2"}
        assert (len(change.added), change.removed) == (5, ())


def test_the_command_compares_two_saved_files(tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("a.tfviz", "b.tfviz", "both.html")]
    lowered().save(paths[0])
    lowered(target="stablehlo").save(paths[1])
    main(["show", paths[0], "--compare", paths[1], "--html", paths[2]])
    assert "The first difference" in capsys.readouterr().out
    main(["show", paths[0], "--compare", paths[1], "--json"])
    content = json.loads(capsys.readouterr().out)
    assert (content["first"]["status"], content["second"]["status"]) == ("partial", "complete")
    assert 'data-part="comparison"' in (tmp_path / "both.html").read_text()


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
@pytest.mark.parametrize(
    ("op", "operands", "result", "expected"),
    [
        ('MatMul"(%x, %y) {transpose_a = true}', ("5x2", "5x7"), "2x7", 70),
        ('BatchMatMulV2"(%x, %y)', ("3x2x5", "3x5x7"), "3x2x7", 210),
        (
            'Conv2D"(%x, %y) {strides = [1, 2, 2, 1], padding = "SAME"}',
            ("1x8x8x3", "3x3x3x4"),
            "1x4x4x4",
            1728,
        ),
        (
            'DepthwiseConv2dNative"(%x, %y) {strides = [1, 1, 1, 1], padding = "VALID"}',
            ("1x4x4x3", "3x3x3x2"),
            "1x2x2x6",
            216,
        ),
    ],
)
def test_a_product_costs_the_same_in_every_dialect(op, operands, result, expected, target):
    x, y, z = (f"tensor<{shape}xf32>" for shape in (*operands, result))
    text = (
        f'func.func @main(%x: {x}, %y: {y}) -> {z} {{\n%z = "tf.{op} : ({x}, {y}) -> {z}\nreturn %z : {z}\n}}'
    )
    run = tfviz.lower(text, target, repair=True)
    assert {sum(map(multiply_accumulates, parse(step.ir).ops)) for step in run.steps} == {expected}
