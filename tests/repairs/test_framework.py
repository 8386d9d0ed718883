"""What holds for every repair, a user's own included."""

import numpy as np
import pytest
import tensorflow as tf
from repair_cases import Case, Draw, assert_repaired, lower

import tfviz
from tfviz.engine.compiler import Compiler
from tfviz.errors import InputError
from tfviz.ir import parse
from tfviz.ir.constants import blobs
from tfviz.repairs import Decline, apply, built_in, repair
from tfviz.runner import Job, run
from tfviz.targets import TARGETS

MODULE = """
func.func @main(%x: tensor<2x3xf32>, %y: tensor<4xf32>) -> (tensor<2x3xf32>, tensor<4xf32>) {
  %0 = "tf.Tanh"(%x) : (tensor<2x3xf32>) -> tensor<2x3xf32> loc("block/first")
  %1 = "tf.Tanh"(%y) : (tensor<4xf32>) -> tensor<4xf32> loc("block/second")
  return %0, %1 : tensor<2x3xf32>, tensor<4xf32>
}
"""


def applied(function, text=MODULE):
    return apply("main", text, TARGETS["tosa"], Compiler(), [repair("tf.Tanh", name="mine")(function)])


def through_sigmoid(op, build):
    return build.sub(build.mul(build.apply("Sigmoid", build.mul(op.operands[0], 2)), 2), 1)


def test_a_repair_is_a_step_that_keeps_locations():
    [step] = applied(through_sigmoid).steps
    assert (step.name, step.kind, step.rewrites) == ("mine", "repair", 2)
    sigmoids = [op.origin for op in parse(step.ir).ops if op.name == "tf.Sigmoid"]
    assert sigmoids == ["block/first", "block/second"]


def test_own_repairs_go_first_and_the_built_in_ones_mend_what_they_emit():
    @repair("tf.Cumsum")
    def triangle(op, build):
        size = build.shape(op.operands[0])[1]
        ones = build.const(np.triu(np.ones((size, size))), "f32")
        return build.op("tf.Einsum", [op.operands[0], ones], op.results[0].type, equation="ij,jk->ik")

    cases = [Case(lambda x: tf.cumsum(x, 1), Draw().floats(2, 5))]
    assert set(assert_repaired(cases, repair=[triangle]).fired) == {"triangle", "einsum"}


def test_an_op_that_is_declined_halfway_leaves_nothing_behind():
    def only_matrices(op, build):
        result = through_sigmoid(op, build)
        if build.rank(result) != 2:
            raise Decline("it is no matrix")
        return result

    repaired = applied(only_matrices)
    counts = parse(repaired.steps[0].ir).counts()
    assert (counts["tf.Tanh"], counts["tf.Sigmoid"]) == (1, 1)
    assert list(map(str, repaired.declined)) == ["The repair mine left 1 × tf.Tanh: it is no matrix."]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda op, build: 1 / 0, "it raised ZeroDivisionError"),
        (lambda op, build: 3.0, "it must return 1 value(s) from the builder"),
        (lambda op, build: build.cast(op.operands[0], "i32"), "in place of a tensor<4xf32>"),
        (lambda op, build: build.known(op.operands[0], "x"), "its x operand is not a constant"),
        (lambda op, build: op.results[0], "by its own result"),
        (lambda op, build: build.op("tf.AddV2", op.operands, op.results[0].type), "compiler rejected"),
    ],
)
def test_a_faulty_repair_changes_nothing_and_says_why(function, reason):
    repaired = applied(function)
    assert not repaired.steps
    assert reason in "\n".join(map(str, repaired.declined))


def test_a_repair_that_never_settles_is_stopped():
    repaired = applied(lambda op, build: build.apply("Tanh", op.operands[0]))
    assert "mine was dropped: it still had ops to rewrite after 16 rounds" in str(repaired.declined[0])


def test_weights_in_blobs_pass_through_unread(tmp_path):
    literal = blobs.store(np.arange(6, dtype="float32").reshape(2, 3), tmp_path)
    weight = f'%w = "tf.Const"() <{{value = {literal}}}> : () -> tensor<2x3xf32>\n  %0 ='
    [step] = applied(through_sigmoid, MODULE.replace("%0 =", weight).replace('"(%x)', '"(%w)')).steps
    assert literal in step.ir
    assert "Placeholder" not in step.ir


def test_large_index_tables_serve_the_run_with_real_weights_too():
    size = 1 << 15
    order = Draw().rng.permutation(size)

    def shuffled(x):
        return tf.scatter_nd(order[:, None], x, [size]), tf.gather(order, tf.argmax(x))

    function = tf.function(shuffled).get_concrete_function(tf.TensorSpec([size]))
    check = run(Job(function, repair=True)).checked().record.check
    assert check.outcome == "match", check.reason


def test_without_the_switch_nothing_is_repaired():
    lowered = lower([Case(tf.cumsum, Draw().floats(3))], repair=False)
    assert (lowered.fired, lowered.verdict.leftover) == ({}, {"tf.Cumsum": 1})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: repair(through_sigmoid), "Name the ops"),
        (lambda: repair("Tanh"), "with their dialect"),
        (lambda: repair("tf.Tanh", targets="tossa"), "tosa"),
        (lambda: repair("tf.Tanh", stage="middle"), "main"),
    ],
)
def test_a_wrong_definition_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_built_in_repairs_have_their_own_names_and_a_description():
    names = [one.name for one in built_in()]
    assert len(set(names)) == len(names)
    assert all(one.function.__doc__ for one in built_in())


def test_a_slip_in_a_built_in_repair_is_reported(monkeypatch):
    monkeypatch.setattr("tfviz.repairs.rules.arithmetic.elementwise.square_root", None)
    with pytest.warns(RuntimeWarning, match="internal error: TypeError"):
        repaired = apply("main", MODULE.replace("Tanh", "Sqrt"), TARGETS["tosa"], Compiler())
    assert [(one.repair, one.op, one.count) for one in repaired.declined] == [("sqrt", "tf.Sqrt", 2)]


def test_an_own_repair_that_raises_is_reported_though_a_built_in_one_takes_the_op():
    broken = tfviz.repair("tf.Sqrt", name="broken")(lambda op, build: 1 / 0)
    run = tfviz.lower(tf.sqrt, inputs={"x": (2,)}, repair=[broken])
    assert run.status == "complete" and "ZeroDivisionError" in " ".join(run.notes)
