import numpy as np
import pytest
import tensorflow as tf
from importing import assert_computes, described, op_names, sample_inputs, weights
from support import case, traced

import tfviz
from tfviz.errors import InputError
from tfviz.ir import parse
from tfviz.sources import open_source

VARIABLE_OPS = {"tf.ReadVariableOp", "tf.VarHandleOp", "tf.ResourceGather", "tf.Placeholder"}
KERNEL, BIAS, TABLE = (tf.Variable(weights(*shape)) for shape in [(20, 20), (20,), (7, 20)])


@tf.function(autograph=False)
def dense(x):
    return tf.tanh(x @ KERNEL + BIAS)


def loop(body, x):
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, body(y)), (0, x))[1]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: dense(dense(x)),
        lambda x: tf.function(dense, jit_compile=True, autograph=False)(x),
        lambda x: tf.cond(x[0, 0] > x[0, 1], lambda: dense(x), lambda: x - BIAS),
        lambda x: tf.cond(x[0, 0] < x[0, 1], lambda: dense(x), lambda: x - BIAS),
        lambda x: loop(dense, x),
        lambda x: loop(lambda y: tf.cond(y[0, 0] > 0, lambda: loop(dense, y), lambda: y * BIAS), x),
        lambda x: tf.switch_case(tf.cast(x[0, 0] > 0, tf.int32), [lambda: x * BIAS, lambda: dense(x)]),
        lambda x: loop(lambda y: y + tf.gather(TABLE, [6, 2]) + tf.gather_nd(TABLE, [[1], [3]]), x),
        lambda x: x + tf.gather(KERNEL, tf.range(20), batch_dims=1) + tf.cast(tf.shape(TABLE)[0], tf.float32),
    ],
    ids=["nested", "jit", "then", "else", "while", "deep", "case", "gather", "batch-gather"],
)
def test_variables_are_frozen_wherever_they_are_read(function):
    concrete = traced(function, tf.TensorSpec([2, 20]))
    source = assert_computes(concrete, concrete)
    assert not op_names(source) & VARIABLE_OPS
    assert "resource" not in "".join(
        value.type for op in parse(source.program.ir).ops for value in op.operands
    )
    assert described(source.program.inputs) == ["x: 2x20 float32"]


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_captured_variables_lower_completely(target):
    assert tfviz.lower(case("unfrozen-function-variables").build(), target).status == "complete"


def test_a_written_variable_goes_in_as_an_argument_and_comes_out_as_a_result():
    total = tf.Variable([0.0, 0.0], name="total")
    scaled = tf.function(lambda x: x * total, autograph=False)

    def function(x):
        before = scaled(x)
        total.assign_add(x)
        between = loop(scaled, x)
        total.assign(total * 3)
        total.assign_sub(BIAS[:2])
        return total + 0, between, before

    def expected(x, start):
        last = (start + x) * 3 - BIAS[:2]
        return last, x * (start + x) ** 3, x * start, last

    program = assert_computes(traced(function, tf.TensorSpec([2])), expected).program
    assert described([program.inputs[-1], program.outputs[-1]]) == [
        "total: 2 float32",
        "total/new: 2 float32",
    ]
    assert not total.numpy().any()


def test_what_cannot_be_a_value_stays_a_resource_and_says_why():
    total = tf.Variable([0.0, 0.0], name="total")
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [2.0]), 0.0)
    function = traced(
        lambda x: loop(total.assign_add, x) + table.lookup(tf.constant("a")), tf.TensorSpec([2])
    )
    program = open_source(function).program
    assert [tensor.dtype for tensor in program.inputs] == ["float32", "resource", "resource"]
    assert "tensor<!tf_type.resource<tensor<2xf32>>>" in program.ir
    assert "`total` cannot be frozen: AssignAddVariableOp" in program.notes[-2]
    assert "LookupTableFindV2" in program.notes[-1]


def test_a_variable_passed_as_an_argument_is_an_argument():
    source = assert_computes(traced(lambda x, gain: x * gain, tf.TensorSpec([20]), BIAS), np.multiply)
    assert described(source.program.inputs) == ["x: 20 float32", "gain: 20 float32"]


def test_arguments_and_results_keep_their_order_and_names():
    def function(z, unused, a):
        return {"sum": z + a, "parts": (z, None, a), "again": z + a}

    specs = [tf.TensorSpec([2]), tf.TensorSpec([], tf.int32), tf.TensorSpec([])]
    source = assert_computes(traced(function, *specs), lambda z, _, a: [z + a, z, a, z + a])
    assert described(source.program.inputs) == ["z: 2 float32", "unused: scalar int32", "a: scalar float32"]
    assert [tensor.name for tensor in source.program.outputs] == ["again", "parts.0", "parts.2", "sum"]
    part = open_source(traced(function, *specs), outputs=["sum:0", "parts.2"]).program
    assert [one.name for one in (*part.inputs, *part.outputs)] == ["z", "a", "sum", "parts.2"]


@pytest.mark.parametrize("specs", [[], [tf.TensorSpec([])], [tf.TensorSpec([]), tf.TensorSpec([])]])
def test_scalar_inputs_and_none_at_all(specs):
    source = assert_computes(traced(lambda *xs: BIAS + sum(xs), *specs), lambda *xs: BIAS + sum(xs))
    arguments = parse(source.program.ir).entry.regions[0].blocks[0].arguments
    assert [value.type for value in arguments] == ["tensor<f32>"] * len(specs)


def test_only_open_sizes_can_be_chosen():
    function = case("dynamic-batch-conv-flatten").build()
    assert "image: ?x6x6x1 float32" in open_source(function).program.notes[0]
    sized = tfviz.lower(function, inputs={"image": (1, 6, 6, 1)})
    assert (sized.status, described(sized.outputs)) == ("complete", ["output: 1x18 float32"])
    with pytest.raises(InputError, match=r"does not fit the source's input image: \?x6x6x1"):
        open_source(function, inputs={"image": (1, 7, 6, 1)})
    with pytest.raises(InputError, match=r"Unknown input 'picture'. Choose from: image"):
        open_source(function, inputs={"picture": (1, 6, 6, 1)})
    with pytest.raises(InputError, match=r"Unknown output 'y'. Choose from: output"):
        open_source(function, outputs="y")
    with pytest.raises(InputError, match="has signatures"):
        open_source(function, signature="serve")


@pytest.mark.parametrize(("body", "shape"), [(dense, "3x20"), (lambda y: tf.concat([y, y], 0), "?x20")])
def test_a_chosen_size_passes_through_a_loop_only_if_the_loop_keeps_it(body, shape):
    function = traced(lambda x: loop(body, x), tf.TensorSpec([None, 20]))
    source = assert_computes(function, function, inputs={"x": (3, 20)})
    assert described(source.program.outputs) == [f"output: {shape} float32"]


def test_a_function_without_a_signature_is_traced_with_the_inputs():
    @tf.function(autograph=False)
    def embed(ids, scale=2.0):
        return tf.gather(TABLE, ids) * scale

    with pytest.raises(InputError, match=r"inputs=\{'ids': \(1, 3\)\}"):
        open_source(embed)
    with pytest.raises(InputError, match="Choose from: ids, scale"):
        open_source(embed, inputs={"tokens": (4,)})
    with pytest.raises(InputError, match=r"Cannot trace embed: .*int32"):
        open_source(embed, inputs={"ids": "4:float32"})
    assert_computes(embed, embed, inputs={"ids": "3x50:DT_INT32"})
    assert described(open_source(embed, inputs={"ids": (9,)}).program.inputs) == ["ids: 9 int32"]


def test_plain_functions_and_modules():
    assert_computes(lambda *xs: xs[0] - xs[1], np.subtract, inputs={"b": (2,), "a": (2,)})
    assert_computes(case("saved-model-with-variables").Scale(), lambda x: x * [2, 3])


def test_weights_are_read_when_they_are_asked_for(tmp_path):
    gain = tf.Variable([2.0, 3.0])
    source = open_source(traced(lambda x: x * gain, tf.TensorSpec([2])))
    gain.assign([5.0, 7.0])
    assert "dense<[5.000000e+00, 7.000000e+00]>" in source.materialize(tmp_path)


def test_ir_names_nodes_and_is_the_same_for_each_trace():
    def function(x):
        with tf.name_scope("block"):
            return loop(dense, dense(x))

    first, second = (open_source(traced(function, tf.TensorSpec([2, 20]))).program.ir for _ in range(2))
    assert first == second
    assert "block/matmul" in {op.origin for op in parse(first).ops}
    assert ".py" not in first


@pytest.mark.parametrize(
    "source", [None, 3, b"x", {"a": 1}, np.zeros(2), tf.constant(1), tf.Module(), tf.Module]
)
def test_what_is_no_model_is_refused(source):
    with pytest.raises(InputError, match="Cannot lower"):
        open_source(source)


def test_a_function_without_results_is_refused():
    with pytest.raises(InputError, match="returns no tensor"):
        open_source(traced(lambda x: None, tf.TensorSpec([2])))


def test_samples_are_seeded_and_valid():
    def function(ids, as_floats, positive, mask):
        rows = tf.gather(TABLE, tf.reshape(ids, [-1])), tf.one_hot(tf.cast(as_floats, tf.int32), 3)
        return *rows, tf.math.log(positive), tf.cast(mask, "bool")

    specs = [tf.TensorSpec([None, 50], tf.int64), *[tf.TensorSpec([2, 50])] * 3]
    source = open_source(traced(function, *specs))
    ids, as_floats, positive, mask = sample_inputs(source.program, 3).values()
    assert (ids.dtype, ids.shape, set(ids.flat)) == (np.int64, (2, 50), set(range(7)))
    assert set(as_floats.flat) == {0, 1, 2}
    assert positive.min() > 0
    assert mask[:, 0].all() and not mask[:, -1].any()
    assert (sample_inputs(source.program, 3)["ids"] == ids).all()
    assert (sample_inputs(source.program, 4)["ids"] != ids).any()
