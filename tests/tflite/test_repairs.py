"""Forms that Arm's converter leaves, fails on or lowers to invalid TOSA, and that repairs get through."""

import sys

import numpy as np
import pytest
import quantizing
import tensorflow as tf
import tflite_files
from tflite_files import FlatModel, schema, table

import tfviz
from conformance.tflite.cases import all_models
from conformance.tflite.sweep import sweep_file
from tfviz.ir import parse
from tfviz.ir.attributes import dense_array
from tfviz.ir.dialects.variables import with_state_as_values
from tfviz.repairs.definition import rule
from tfviz.targets.runners.reference_model import REFERENCE_MODEL

pytestmark = pytest.mark.skipif(sys.platform == "darwin", reason="Arm's converter has no build for macOS")
ROWS = [tf.TensorSpec((4, 3), name="x")]


def repaired(file, repairs, **options):
    run = tfviz.lower(file, repair=True, **options)
    assert (run.status, set(run.repairs)) == ("complete", set(repairs.split())), run
    assert run.check().outcome == "match", run
    return run


@pytest.fixture(scope="module")
def cases():
    return {repr(case): case for case in all_models()}


@pytest.mark.parametrize(
    ("name", "number_format"),
    [
        ("arg_min to int64", "int8"),
        ("cast from bool to float32", "float"),
        ("cast from float32 to uint8", "float"),
        ("less", "uint8"),
        ("abs", "int8"),
        ("rsqrt", "int16"),
        ("log_softmax", "int8"),
        ("l2_normalization", "int8"),
        ("batch_matmul that broadcasts", "int16"),
        ("resize_nearest_neighbor to (33, 5)", "int8"),
        ("unpack", "uint8"),
        ("scatter_nd", "uint8"),
        ("slice from an input", "int8"),
        ("if", "float"),
    ],
)
@pytest.mark.slow
def test_a_sample_of_the_sweep_is_mended(name, number_format, cases, tmp_path):
    case = cases[f"tfl.{name}"]
    (file := tmp_path / "a.tflite").write_bytes(case.converted(number_format))
    swept = sweep_file(case, number_format, file)
    assert swept.stock.state != "right" == swept.repaired.state and not swept.is_news, str(swept)
    assert number_format == "float" or tfviz.lower(file, repair=True).profiles == ("pro_int",)


@pytest.mark.parametrize("is_quantized", [False, True])
def test_a_fused_lstm_keeps_its_state_between_calls(is_quantized, tmp_path):
    file = tflite_files.lstm(tmp_path / "a.tflite", is_quantized)
    run = repaired(file, "unrolled-lstm" + " variables-in-bytes" * is_quantized)
    assert run.profiles == (("pro_int",) if is_quantized else ("pro_fp",))
    assert run.last_check.functions[0].has_state and "successive calls" in run.last_check.method
    # An outside oracle for the second call: a state that was dropped would give the first result again.
    interpreter = tf.lite.Interpreter(str(file))
    interpreter.allocate_tensors()
    x = np.full((2, 3, 5), 30 if is_quantized else 0.5, run.inputs[0].dtype)
    text, initial = with_state_as_values(parse(run.steps[-1].ir))
    state, results = list(map(dense_array, initial)), []
    for _ in range(2):
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        found, *state = REFERENCE_MODEL.run(text, [x, *state])
        results.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
        np.testing.assert_allclose(found, results[-1], atol=1 if is_quantized else 1e-5)
    assert not np.allclose(*results, atol=2 if is_quantized else 0.01)


def test_a_streaming_model_is_checked_over_several_calls_and_a_cut_keeps_its_state(tmp_path):
    module = tf.Module()
    module.total, module.calls = tf.Variable(tf.zeros((4, 3))), tf.Variable(-70_000)

    def step(x):
        earlier = tf.identity(module.total)
        module.total.assign(earlier * 0.5 + x)
        return {"y": tf.tanh(earlier), "calls": module.calls.assign_add(1_000)}

    traced = tf.function(step, autograph=False).get_concrete_function(*ROWS)
    (file := tmp_path / "a.tflite").write_bytes(
        tf.lite.TFLiteConverter.from_concrete_functions([traced], module).convert()
    )
    run = tfviz.lower(file, repair=True)
    assert run.check().outcome == "match" and run.last_check.functions[0].has_state, run
    assert "variables-in-bytes" in run.repairs and run.evaluate(np.ones((4, 3), "f4"))["calls"] == -69_000

    @rule(stage="converted")
    def forgetful(patch):
        writes = [
            op for op in patch.module.ops if op.name == "tosa.variable_write" and op.operands[0].is_float
        ]
        for op in writes:
            patch.rewriter.erase(op)
        return len(writes)

    assert tfviz.lower(file, repair=[forgetful]).check().outcome == "mismatch"
    cut = tfviz.lower(file, repair=True, outputs="y")
    assert [one.name for one in cut.inputs] == ["x"] and len(cut.steps[-1].ops("tosa.variable_write")) == 1
    # The first call gives zeros, so only a later one can show anything.
    assert cut.check().outcome == "match"


def test_a_loop_that_reads_outer_values_and_fills_a_list(tmp_path):
    def scanned(x):
        def body(at, items):
            return at + 1, items.write(at, tf.tanh(x[at]))

        empty = tf.TensorArray(tf.float32, 4, element_shape=(3,))
        return tf.while_loop(lambda at, _: at < 4, body, (0, empty))[1].stack()

    run = tfviz.lower(quantizing.convert(tmp_path / "a.tflite", scanned, ROWS, "float"), repair=True)
    assert {"list-updates", "isolated-loops"} <= run.repairs.keys() and run.check().outcome == "match", run


def test_sizes_are_asked_for_and_then_folded(tmp_path):
    def doubled(x):
        return tf.image.resize(x, tf.shape(x)[1:3] * 2)

    file = quantizing.convert(
        tmp_path / "a.tflite", doubled, [tf.TensorSpec((1, None, None, 2), name="x")], "float"
    )
    run = tfviz.lower(file, repair=True)
    assert [one.cause for one in run.findings] == ["dynamic-shape"] and "--input x=" in run.findings[
        0
    ].next_step
    assert not any("repair" in note for note in run.notes)
    run = tfviz.lower(file, repair=True, inputs={"x": (1, 3, 5, 2)})
    assert run.outputs[0].shape == (1, 6, 10, 2) and run.check().outcome == "match"


def test_a_size_that_data_decides_is_not_folded(tmp_path):
    def model(x):
        return tf.reshape(tf.range(tf.argmax(x[0], output_type=tf.int32) + 1), [tf.shape(x)[0] // 4, -1])

    specs = [tf.TensorSpec((None, 3), name="x")]
    run = tfviz.lower(
        quantizing.convert(tmp_path / "a.tflite", model, specs, "float"), repair=True, inputs={"x": (4, 3)}
    )
    assert run.status == "partial" and "tfl.range" in run.leftover and None in run.outputs[0].shape


def test_int64_is_narrowed_only_where_it_fits_or_is_asked_for(tmp_path):
    file = quantizing.convert(tmp_path / "a.tflite", lambda x: tf.argmax(x, 1) * 2, ROWS, "float")
    run = tfviz.lower(file, repair=True)
    assert run.outputs[0].dtype == "int32" and "Inputs and outputs of type int64 are now int32." in run.notes
    assert run.check().outcome == "match"
    file = quantizing.convert(tmp_path / "b.tflite", lambda x: x + 1, [tf.TensorSpec([3], tf.int64)], "float")
    assert tfviz.lower(file, repair=True).status == "partial"
    assert tfviz.lower(file, repair=["narrow-integers"]).check().outcome == "match"


def test_a_sparse_weight_is_stored_in_full(tmp_path):
    flat = FlatModel()
    x, weight = flat.input("x", (2, 3), "float32"), flat.constant(np.float32([5, 7]))
    rows = table("DimensionMetadata", format=schema.DimensionType.DENSE, denseSize=2)
    columns = table("DimensionMetadata", format=schema.DimensionType.SPARSE_CSR)
    columns.arraySegmentsType = columns.arrayIndicesType = schema.SparseIndexVector.Int32Vector
    columns.arraySegments, columns.arrayIndices = (
        table("Int32Vector", values=x) for x in ([0, 1, 2], [2, 0])
    )
    flat.graph.tensors[weight].shape = [2, 3]
    flat.graph.tensors[weight].sparsity = table(
        "SparsityParameters", traversalOrder=[0, 1], dimMetadata=[rows, columns]
    )
    dense = flat.op("DENSIFY", [weight], [flat.tensor("dense", (2, 3), "float32")])
    file = flat.save(
        tmp_path / "a.tflite", flat.op("ADD", [x, *dense], [flat.tensor("y", (2, 3), "float32")], "Add")
    )
    assert repaired(file, "dense-weights").evaluate(np.zeros((2, 3), "f4"))["y"].tolist() == [
        [0, 0, 5],
        [7, 0, 0],
    ]


@pytest.mark.parametrize("is_hybrid", [False, True])
def test_int4_weights_are_widened(is_hybrid, tmp_path):
    flat, levels = FlatModel(), np.arange(-7, 9).reshape(2, 8).clip(max=7)
    pairs = (levels.reshape(-1, 2) & 15).astype("uint8")
    x, kernel = flat.input("x", (1, 8), "float32"), flat.constant(pairs[:, 0] | pairs[:, 1] << 4, (0.5, 0))
    flat.graph.tensors[kernel].shape, flat.graph.tensors[kernel].type = [2, 8], schema.TensorType.INT4
    if not is_hybrid:
        [kernel] = flat.op("DEQUANTIZE", [kernel], [flat.tensor("kernel", (2, 8), "float32")])
    y = flat.op("FULLY_CONNECTED", [x, kernel, -1], [flat.tensor("y", (1, 2), "float32")], "FullyConnected")
    run = tfviz.lower(flat.save(tmp_path / "a.tflite", y), repair=True)
    assert run.evaluate(np.ones((1, 8), "f4"))["y"].tolist() == [(levels.sum(1) * 0.5).tolist()]
    assert run.check().outcome == "match", run


def test_an_open_batch_size_reaches_repaired_ops_in_loops_and_branches(tmp_path):
    def model(x):
        looped = tf.while_loop(lambda at, _: at < 2, lambda at, y: (at + 1, tf.nn.gelu(y)), (0, x))[1]
        return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.round(looped * 9), lambda: looped)

    file = quantizing.convert(tmp_path / "a.tflite", model, [tf.TensorSpec((None, 3))], "float")
    run = repaired(file, "known-sizes as-tensorflow inlined-branches")
    assert run.outputs[0].shape == (1, 3)


def test_the_default_quantized_export_saturates(tmp_path):
    specs, kernel = [tf.TensorSpec((None, 3))], np.eye(3, dtype="f4") * 2
    file = quantizing.convert(
        tmp_path / "a.tflite",
        lambda x: x @ kernel,
        specs,
        "mixed",
        lambda random: [random.random((9, 3), "f4")],
    )
    [found] = (
        repaired(file, "known-sizes saturating-quantize").evaluate(np.float32([[-0.1, 0.5, 1.1]])).values()
    )
    np.testing.assert_allclose(found, [[0, 1, 2]], atol=0.05)
    # TFLite's own kernel overflows on these, so it can be no reference.
    run, extreme = tfviz.lower(file, repair=True), np.float32([[-np.inf, 3e38, -3e38]])
    np.testing.assert_allclose(*run.evaluate(extreme).values(), [[0, 2, 0]], atol=0.05)
    assert "TFLite defines no result" in run.check(extreme).reason and run.status == "complete"


def test_ops_keep_their_names_where_the_importer_drops_one(tmp_path):
    flat = FlatModel()
    x = [flat.input("x", (2, 3), "float32")]
    for name, shape in (("flat", [6]), ("idle", [6])):
        x = flat.op("RESHAPE", [*x, flat.constant(np.int32(shape))], [flat.tensor(name, shape, "float32")])
    file = flat.save(tmp_path / "a.tflite", flat.op("ROUND", x, [flat.tensor("y", [6], "float32")]))
    run = repaired(file, "as-tensorflow")
    assert [op.origin for op in run.steps[0].ops() if op.origin] == ["flat", "y"]


def test_an_op_on_which_the_converter_fails_is_found_set_aside_and_repaired(tmp_path):
    file = tflite_files.uneven_concatenation(tmp_path / "a.tflite")
    stock = tfviz.lower(file)
    assert (stock.status, stock.leftover, stock.coverage) == ("partial", {"tfl.concatenation": 1}, 0.5)
    [finding] = stock.findings
    assert (finding.cause, finding.origins) == ("failed-pass", ("joined",))
    assert "`rescaled-concatenation`" in finding.next_step
    run = repaired(file, "rescaled-concatenation")
    run.save(tmp_path / "a.tfviz")
    assert tfviz.load(tmp_path / "a.tfviz").to_json() == run.to_json()


def test_a_users_repair_and_a_backends_needs_reach_the_ops_of_a_file(tmp_path):
    @tfviz.repair("tf.Cumsum")
    def by_a_product(op, build):
        return build.matmul(op.operands[0], build.const(np.triu(np.ones((3, 3))), "f32"))

    file = quantizing.convert(tmp_path / "a.tflite", lambda x: tf.tanh(tf.cumsum(x, 1)), ROWS, "float")
    run = tfviz.lower(file, tfviz.Backend("No tanh", without=["tanh"]), repair=[by_a_product])
    assert run.status == "complete" and run.steps[-1].ops("tosa.matmul") and run.check().outcome == "match"
