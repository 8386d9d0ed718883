import random
import re
from collections import Counter

import pytest
from generic import IREE_OPT, generic, mlir_opt, printed
from lowerings import network
from support import CASES

import tfviz
from tfviz.engine.compiler import Compiler
from tfviz.ir import parse
from tfviz.ir.editing.isolation import isolate
from tfviz.ir.editing.rewriter import Rewriter
from tfviz.ir.tracking.diff import diff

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


def mutated(draw, text):
    """`text` with one number changed, one value put for another, or two lines swapped."""
    lines = text.split("\n")
    at = draw.randrange(1, len(lines) - 3)
    kind = draw.choice([r"(?<![\w%#.])\d+", r"%\w+", None])
    if kind is None:
        lines[at : at + 2] = lines[at + 1], lines[at]
    elif places := list(re.finditer(kind, lines[at])):
        old = draw.choice(places)
        new = draw.choice(re.findall(kind, "\n".join(lines[max(at - 3, 0) : at + 1])))
        lines[at] = f"{lines[at][: old.start()]}{new}{lines[at][old.end() :]}"
    return "\n".join(lines)


@pytest.mark.parametrize(
    "target", ["tosa", "stablehlo", pytest.param("llvm", marks=pytest.mark.needs_mlir_opt)]
)
@pytest.mark.slow
def test_a_diff_is_empty_only_where_the_generic_forms_are_equal(target):
    steps = network(target, target != "llvm").steps
    program, step = (mlir_opt(), steps["convert-scf-to-cf"]) if target == "llvm" else (IREE_OPT, steps[-1])
    text = re.sub(r'dense<"0x\w+">', "dense<1.0>", step.ir)
    [custom], [truth] = printed(program, [text]), generic(program, [text])
    draw = random.Random(0)
    edits = [mutated(draw, custom) for _ in range(80)]
    edits = list(filter(None, printed(program, edits)))
    verdicts = Counter()
    for edit, edit_truth in zip(edits, generic(program, edits), strict=True):
        differs = edit_truth != truth
        assert bool(diff(parse(custom), parse(edit))) == differs, edit
        if differs:
            assert diff(parse(truth), parse(edit)) and diff(parse(custom), parse(edit_truth)), edit
        verdicts[differs] += 1
    assert verdicts[True] >= 3 and verdicts[False] >= 3


@pytest.mark.parametrize(
    ("custom", "attributes", "is_same"),
    [
        ("tosa.clamp %x {max_fp = 6.000000e+00 : f32}", "{max_fp = 6.0 : f32}", True),
        ("tosa.clamp %x {max_fp = 3.40282347E+38 : f32}", "{max_fp = 0x7F800000 : f32}", False),
        ("tosa.clamp %x {max_fp = 6.0 : f32}", "{max_fp = 6.0 : f32, min_fp = 0.0 : f32}", False),
        ("tosa.abs %x {nan_mode = IGNORE}", "{nan_mode = #tosa.nan_mode<IGNORE>}", True),
        ("stablehlo.reverse %x, dims = [0]", "<{dimensions = array<i64: 0>}>", True),
        ("stablehlo.reverse %x, dims = [0]", "<{dimensions = array<i64: 1>}>", False),
        ("stablehlo.slice %x [0:2]", "<{start_indices = array<i64: 1>}>", False),
    ],
)
def test_a_custom_form_equals_a_generic_one_only_with_the_same_values(custom, attributes, is_same):
    before, after = (
        parse(f"func.func @main(%x: {TYPE}) {{\n%0 = {op} : ({TYPE}) -> {TYPE}\nreturn\n}}")
        for op in (custom, f'"{custom.split()[0]}"(%x) {attributes}')
    )
    assert len(diff(before, after).changed) == len(diff(after, before).changed) == (0 if is_same else 1)


def test_a_repair_of_one_attribute_parts_two_lowerings():
    text = spelled([("Relu", 0, 0)]).replace("(%v0, %v0)", "(%v0)").replace(f"{TYPE}, ", "")
    stock, repaired = (tfviz.lower(text, "tosa-0.80", repair=repair) for repair in (False, True))
    assert [op.name for _, op in repaired.steps[-1].diff(stock.steps[-1]).changed] == ["tosa.clamp"]
    assert tfviz.compare(stock, repaired).parting is not None


def test_the_fewest_ops_count_as_moved():
    lines = spelled([("Mul", 0, 0), ("Sub", 0, 0), ("AddV2", 0, 0), ("Maximum", 0, 0)]).split("\n")
    change = diff(parse("\n".join(lines)), parse("\n".join([lines[0], *lines[2:5], lines[1], *lines[5:]])))
    assert ([op.name for _, op in change.moved], change.changed) == (["tf.Mul"], ())
    assert str(change).startswith("0 added, 0 removed, 0 changed, 1 moved")


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ('"my.loop"() ({\n^bb0(%x: f32):\n"my.end"() : () -> ()\n}) : () -> ()', "f32", "f16"),
        (
            "%0 = arith.constant dense_resource<w> : tensor<1xi8>\n"
            '{-# dialect_resources: {builtin: {w: "0x0100000007"}} #-}',
            "07",
            "08",
        ),
    ],
)
def test_what_stands_outside_the_text_of_ops_is_compared(text, old, new):
    assert len(diff(parse(text), parse(text.replace(old, new))).changed) == 1
