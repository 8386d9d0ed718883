import random

import pytest
from support import CASES

import tfviz
from tfviz.engine.compiler import Compiler
from tfviz.ir import parse
from tfviz.ir.diff import diff
from tfviz.ir.isolation import isolate
from tfviz.ir.rewriter import Rewriter

TYPE = "tensor<2xf32>"


def random_program(draw, length=25):
    """Each op as its name and the places of its operands; place 0 is the argument."""
    names = ["AddV2", "Mul", "Sub", "Maximum"]
    return [(draw.choice(names), index, draw.randint(0, index)) for index in range(length)]


def spelled(program, prefix="%v", located=False):
    lines = [
        f'{prefix}{index + 1} = "tf.{name}"({prefix}{left}, {prefix}{right}) : ({TYPE}, {TYPE}) -> {TYPE}'
        + (f' loc("node{index}")' if located else "")
        for index, (name, left, right) in enumerate(program)
    ]
    body = "\n".join([*lines, f"return {prefix}{len(program)} : {TYPE}"])
    return f"func.func @main({prefix}0: {TYPE}) -> {TYPE} {{\n{body}\n}}"


@pytest.mark.parametrize("located", [False, True])
def test_renumbering_is_no_change_and_one_insertion_is_one_change(located):
    draw = random.Random(0)
    for _ in range(40):
        program = random_program(draw)
        before = parse(spelled(program, located=located))
        assert not diff(before, parse(spelled(program, "%other", located)))
        op = draw.choice([op for op in before.ops if op.dialect == "tf"])
        rewriter = Rewriter(before)
        rewriter.replace_uses(op.operands[0], rewriter.before(op).add("tf.Neg", op.operands[:1], [TYPE])[0])
        change = diff(before, parse(rewriter.text()))
        assert ([op.name for op in change.added], change.removed, change.changed) == (["tf.Neg"], (), ())


def test_swapped_operands_and_new_attributes_are_changes():
    before = spelled([("Mul", 0, 0), ("Sub", 0, 1)], located=True)
    for after in (before.replace("(%v0, %v1)", "(%v1, %v0)"), before.replace("%v1) :", "%v1) {a = 1} :")):
        change = diff(parse(before), parse(after))
        assert ([op.name for _, op in change.changed], change.added, change.removed) == (["tf.Sub"], (), ())


def test_the_cast_that_shape_inference_inserts_is_in_its_diff():
    run = tfviz.lower(CASES / "shape-inference-on-index-tensor.mlir", passes="tf-shape-inference")
    assert [op.name for op in run.steps[1].diff().added] == ["tensor.cast"]


def test_any_ops_that_are_isolated_make_a_valid_module():
    draw = random.Random(1)
    for _ in range(20):
        ops = draw.sample([op for op in parse(spelled(random_program(draw))).ops if op.dialect == "tf"], 3)
        assert parse(Compiler().run(isolate(ops), [])).dialect_counts() == {"tf": 3}
