import numpy as np
import pytest
import tensorflow as tf
from repair_cases import Case, Draw, assert_complete, assert_repaired, assert_text_repaired, lower
from support import CASES, case

from tfviz.ir import parse
from tfviz.ir.model import outside_values
from tfviz.runner import Job, run
from tfviz.targets import TARGETS
from tfviz.targets.runners.model import Invocation

BOTH = ["tosa", "stablehlo"]


def index(number):
    return np.int32(number)


def branches(draw):
    weights = draw.floats(3, 3)

    def choose(x, y):
        return tf.cond(tf.reduce_sum(x) > 0, lambda: (x @ weights, y), lambda: (tf.transpose(x), x + y))

    def switch(which, x):
        return tf.switch_case(which, [lambda: x + 1, lambda: x * x, lambda: tf.sqrt(x * x + 1)])

    x, y = draw.floats(3, 3), draw.floats(3, 3)
    return [
        *(Case(choose, sign * x, y) for sign in (1, -1)),
        *(Case(switch, index(which), draw.floats(2)) for which in (-1, 0, 1, 2)),
    ]


def loops(draw):
    weights = draw.floats(4, 4)

    def grow(x, y):
        return tf.while_loop(
            lambda v: tf.reduce_sum(v) < 100, lambda v: [tf.abs(v @ weights) * 2 + y * y], [x]
        )

    def repeat(times, x):
        return tf.while_loop(lambda i, v: i < times, lambda i, v: (i + 1, tf.tanh(v) + x), (0, x))

    return [
        Case(grow, draw.floats(2, 4), draw.floats(4)),
        *(Case(repeat, index(times), draw.floats(3)) for times in (0, 5)),
    ]


def lists(draw):
    def scan(x):
        return tf.scan(lambda a, row: tf.cond(row[0] > 0, lambda: a + row, lambda: a * row), x, reverse=True)

    def nested(x):
        return tf.map_fn(lambda table: tf.map_fn(lambda row: row - tf.reduce_max(table), table), x)

    def array(x, at):
        empty = tf.TensorArray(tf.float32, 4, element_shape=x.shape[1:], clear_after_read=False)
        written = empty.unstack(x).write(at, -x[0])
        return written.read(3 - at), written.stack(), written.gather([2, 0]), written.concat()

    return [
        Case(lambda x: tf.map_fn(lambda row: row - tf.reduce_max(row), x), draw.floats(*draw.shape(3))),
        Case(lambda x: tf.map_fn(lambda n: n * n, x), draw.ints(-9, 9, 4)),
        Case(lambda x: tf.foldl(lambda a, row: a * 0.5 + row, x), draw.floats(4, *draw.shape(1))),
        # These two are too long to unroll.
        Case(scan, draw.floats(90, 3) / 2),
        Case(nested, draw.floats(70, 3, 4)),
        Case(array, draw.floats(4, 2, 3), index(1)),
    ]


def test_branches_become_cond_if():
    lowered = assert_repaired(branches(Draw(1)), "switch-case", "inner-branches", "tosa-control-flow")
    assert parse(lowered.text).counts()["tosa.cond_if"] == 6


@pytest.mark.parametrize("target", BOTH)
def test_loops(target):
    assert_repaired(loops(Draw(2)), target=target)


@pytest.mark.parametrize("target", BOTH)
def test_tensor_lists(target):
    assert_repaired(lists(Draw(3)), "tensor-lists", target=target)


def test_regions_see_only_their_arguments():
    module = parse(lower([*loops(Draw(4)), *branches(Draw(4))[:1]]).text)
    holders = [op for op in module.ops if op.name in ("tosa.while_loop", "tosa.cond_if")]
    assert len(holders) == 4
    for op in holders:
        for [block] in (region.blocks for region in op.regions):
            assert set(outside_values(block.ops)) <= set(block.arguments)


@pytest.mark.parametrize(
    ("name", "target"), [("cond-on-input", "tosa"), *(("map-fn-tensor-list", t) for t in BOTH)]
)
def test_cases(name, target):
    function = case(name).build()
    lowered = lower(function, target)
    assert_complete(lowered)
    x = Draw(5).floats(*function.inputs[0].shape)
    invocation = Invocation(lowered.text, [[x], [-x]])
    [[[first], [second]]] = TARGETS[target].runner.run_each([invocation], None)
    np.testing.assert_allclose([first, second], [function(tf.constant(x)), function(tf.constant(-x))], 1e-5)


@pytest.mark.parametrize("target", BOTH)
def test_an_entry_that_is_not_main(target):
    text = (CASES / "entry-not-main.mlir").read_text()
    inputs = [Draw(6).floats(3), Draw(7).floats(3)]
    lowered = assert_text_repaired(text, [inputs], "entry-name", "tensor-lists", target=target)
    assert list(parse(lowered.text).functions) == ["main"]
    assert "@pair_up is now @main" in lowered.notes


def test_islands_are_dissolved_where_the_passes_leave_them():
    source = CASES / "inside-executor-islands.mlir"
    repaired = run(Job(source, passes="--tf-to-tosa-pipeline", repair=True)).checked().record
    assert "executor-islands" in [step.name for step in repaired.steps]
    assert repaired.check.outcome == "match"
    assert "executor-islands" not in lower(source).fired


def test_a_function_that_must_not_be_inlined():
    text = """
    func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
      %y = "tf.PartitionedCall"(%x) {f = @exp, config = "", config_proto = "", executor_type = ""}
        : (tensor<3xf32>) -> tensor<3xf32>
      return %y : tensor<3xf32>
    }
    func.func private @exp(%x: tensor<3xf32>) -> tensor<3xf32> attributes {tf._noinline = true} {
      %y = "tf.Exp"(%x) : (tensor<3xf32>) -> tensor<3xf32>
      return %y : tensor<3xf32>
    }"""
    lowered = lower(text)
    assert_complete(lowered, "calls")
    assert parse(lowered.text).dialect_counts() == {"tosa": 1}


@pytest.mark.parametrize("target", BOTH)
def test_a_growing_list_is_declined(target):
    def append(x):
        return tf.TensorArray(tf.float32, 1, dynamic_size=True).write(0, x).write(2, x).stack()

    lowered = lower([Case(append, Draw().floats(3))], target)
    assert lowered.verdict.status != "complete"
    assert "the list grows as the model runs" in lowered.notes


def test_a_loop_whose_shapes_change_is_declined():
    def double(x):
        twice = lambda v: [tf.concat([v, v], 0)]  # noqa: E731
        return tf.while_loop(lambda v: tf.reduce_sum(v * v) < 99, twice, [x], [tf.TensorShape([None])])

    lowered = lower([Case(double, Draw().floats(3))])
    assert lowered.verdict.status != "complete"
    assert "static shapes" in lowered.notes


@pytest.mark.parametrize("target", BOTH)
def test_the_loops_and_arrays_of_tensorflow_1(target):
    graph = tf.Graph()
    tf.compat.v1.disable_control_flow_v2()
    try:
        with graph.as_default():
            x = tf.compat.v1.placeholder("float32", (6, 4), "x")
            tf.map_fn(lambda row: -row, tf.scan(lambda total, row: tf.tanh(total + row), x))
    finally:
        tf.compat.v1.enable_control_flow_v2()
    record = run(Job(graph.as_graph_def(), target, repair=True)).checked().record
    assert "tensor-arrays" in [step.name for step in record.steps]
    assert record.check.outcome == "match"


def test_state_goes_in_and_out():
    text = """!pair = tensor<2xf32>
    !variable = tensor<!tf_type.resource<!pair>>
    func.func @main(%x: !pair, %total: !variable) -> !pair {
      "tf.AssignAddVariableOp"(%total, %x) : (!variable, !pair) -> ()
      %0 = "tf.ReadVariableOp"(%total) : (!variable) -> !pair
      %1 = "tf.AddV2"(%0, %0) : (!pair, !pair) -> !pair
      return %1 : !pair
    }"""
    lowered = lower(text)
    assert_complete(lowered, "explicit-state")
    assert "The caller keeps the state" in lowered.notes
    results = TARGETS["tosa"].runner.run(lowered.text, [[3, 4], [10, 20]])
    np.testing.assert_array_equal(results, [[26, 48], [13, 24]])
