"""TOSA 1.0: its spelling, its validator, and the repairs of what the specification forbids."""

import numpy as np
import pytest
import tensorflow as tf
from diagnosing import stopping
from handover import on_reference_model, validated
from repair_cases import Case, Draw, assert_repaired
from support import traced

import tfviz
from tfviz.targets.formats.tosa_spelling import respell


def odd_pool(x):
    return tf.nn.max_pool2d(x, 2, 2, "VALID", name="pool")


def lowered(function, *shape, dtype="float32", **options):
    return tfviz.lower(traced(function, tf.TensorSpec(shape, dtype, "x")), **options)


def test_the_last_step_respells_with_a_diff_and_lineage(tmp_path):
    run = lowered(lambda x: tf.nn.relu(tf.reshape(x, [3, 2], name="shaped")) + tf.fill([3, 2], 2.0), 2, 3)
    step, legalizer = run.steps[-1], run.steps["tosa-legalize-tf"]
    assert (step.name, step.kind, run.status, run.profiles, run.extensions) == (
        "respell-as-tosa-1.0",
        "tfviz",
        "complete",
        ("pro_fp",),
        (),
    )
    change = step.diff()
    assert [op.name for op in change.added] == ["tosa.const_shape"]
    assert [op.name for _, op in change.changed] == ["tosa.const", "tosa.reshape", "tosa.clamp"]
    assert [op.name for op in step.came_from(*step.ops("tosa.reshape"))] == ["tf.Reshape"]
    assert run.explore().step.index == legalizer.index
    assert respell(step.ir) == step.ir
    (tmp_path / "last.mlir").write_text(step.ir)
    assert "tosa.clamp" in validated(tmp_path / "last.mlir")


@pytest.mark.parametrize("target", ["tosa", "tosa-0.80"])
def test_what_the_validator_refuses_is_left_over_for_both_targets(target, tmp_path):
    run = lowered(odd_pool, 1, 4, 5, 2, target=target)
    assert (run.status, run.leftover) == ("partial", {"tosa.max_pool2d": 1})
    [finding] = stopping(run)
    assert (finding.cause, finding.origins) == ("outside-spec", ("pool",))
    assert "divisible" in finding.message and "`strides` made it valid" in finding.next_step
    assert tfviz.lower(finding.reproducer, target).leftover == run.leftover
    run.save(tmp_path / "run.tfviz")
    assert tfviz.load(tmp_path / "run.tfviz").leftover == run.leftover
    (tmp_path / "last.mlir").write_text(run.steps[-1].ir)
    assert tfviz.load(tmp_path / "last.mlir").leftover == run.leftover


def test_every_refused_op_is_found_in_one_run():
    def model(x):
        return tf.cast(odd_pool(odd_pool(x)) > 0, tf.float32), tf.sqrt(x)

    run = lowered(model, 1, 7, 7, 2)
    assert run.leftover == {"tosa.max_pool2d": 2, "tosa.cast": 1, "tf.Sqrt": 1}
    assert sorted(one.cause for one in stopping(run)) == ["no-lowering", "outside-spec", "outside-spec"]


@pytest.mark.parametrize(
    ("function", "specs", "reason"),
    [
        (
            tf.transpose,
            [tf.TensorSpec([4, 6]), tf.TensorSpec([2], "int32")],
            "permutation must be a constant",
        ),
        (lambda x: x * 0.3, [tf.TensorSpec(None)], "no unknown sizes"),
        (tf.nn.softmax, [tf.TensorSpec([None, 4])], "no unknown sizes"),
    ],
)
def test_what_no_repair_can_make_valid_says_why(function, specs, reason):
    run = tfviz.lower(tf.function(function, autograph=False).get_concrete_function(*specs), repair=True)
    [finding] = stopping(run)
    assert (run.status, finding.cause, reason in finding.message) == ("partial", "outside-spec", True)


def test_the_result_names_the_profiles_and_extensions_that_it_needs():
    branch = lowered(lambda x: tf.cond(x[0] > 0, lambda: x + 1, lambda: x - 1), 3, dtype="int32", repair=True)
    assert (branch.profiles, branch.extensions) == (("pro_int",), ("controlflow",))
    assert "Extensions: controlflow" in " ".join(repr(branch).split())
    assert lowered(tf.exp, 3, dtype="bfloat16").extensions == ("bf16",)


def test_an_open_batch_size_of_a_graph_becomes_one_for_tosa(tmp_path):
    function = tf.function(lambda x: {"y": tf.nn.softmax(x)}).get_concrete_function(
        tf.TensorSpec([None, 4], name="x")
    )
    tf.saved_model.save(tf.Module(), tmp_path / "saved", signatures=function)
    (tmp_path / "graph.pb").write_bytes(function.graph.as_graph_def().SerializeToString())
    for source in (tmp_path / "saved", tmp_path / "graph.pb", function.graph.as_graph_def()):
        run = tfviz.lower(source)
        assert (run.status, run.inputs[0].shape, run.check().outcome) == ("complete", (1, 4), "match")
        assert any("Chose x: 1x4" in note for note in run.notes)
        assert tfviz.lower(source, inputs=["x=?,4"]).status == "partial"
        assert tfviz.lower(source, "stablehlo").inputs[0].shape == (None, 4)


def test_strides_that_leave_pixels_over():
    draw, cases = Draw(1), []
    for _ in range(12):
        size, stride, padding = draw.number(1, 4), draw.number(2, 5), draw.choice("SAME", "VALID")
        kernel = draw.floats(size, size, 2, 2)
        function = draw.choice(
            lambda x, k=kernel, s=stride, p=padding: tf.nn.conv2d(x, k, s, p),
            lambda x, k=kernel, s=stride, p=padding: tf.nn.depthwise_conv2d(x, k, [1, s, s, 1], p),
            lambda x, k=size, s=stride, p=padding: tf.nn.avg_pool2d(x, k, s, p),
            lambda x, k=size, s=stride, p=padding: tf.nn.max_pool2d(x, k, s, p),
        )
        cases.append(Case(function, draw.floats(1, draw.number(4, 12), draw.number(4, 12), 2)))
    assert_repaired(cases, "strides")


def test_element_types_that_an_op_lacks():
    draw = Draw(2)
    small, whole = draw.ints(-128, 128, 4, 5, dtype="int8"), draw.ints(-9, 9, 4, 5)
    cases = [
        Case(lambda x: tf.cast(x, "float32"), draw.bools(6)),
        Case(lambda x: tf.cast(x, "bool"), np.array([0, -0.0, 0.25, -3, np.nan], "float32")),
        Case(lambda x, y: (x + y, x * y, x - y, x > y, tf.maximum(x, y), tf.abs(x)), small, small[::-1]),
        Case(lambda x: (tf.argmax(x, 1), tf.reduce_prod(x, 1), tf.nn.relu6(x), x @ tf.transpose(x)), whole),
        Case(lambda x: tf.nn.max_pool2d(x, 2, 2, "SAME"), draw.ints(-(2**30), 2**30, 1, 5, 5, 2)),
        Case(lambda x, y: (tf.gather(x, [2, 0]), x == y), draw.bools(3, 2), draw.bools(3, 2)),
        Case(lambda x: tf.concat([x + number for number in range(70)], 0), draw.floats(2)),
    ]
    names = "boolean-casts narrow-arithmetic integer-argmax integer-products integer-clamp matmul-types"
    assert_repaired(cases, *names.split(), "integer-pooling", "boolean-tables", "long-lists")


def test_resize_scales_past_the_limits():
    draw = Draw(3)
    sizes = [((40, 3), (2, 5)), ((2, 2), (600, 3)), ((7, 2), (1031, 2))]
    cases = [
        Case(
            lambda x, new=new, mode=mode: tf.raw_ops.ResizeBilinear(images=x, size=new, **mode),
            draw.floats(1, *old, 1),
        )
        for old, new in sizes
        for mode in ({}, {"align_corners": True}, {"half_pixel_centers": True})
    ]
    assert_repaired(cases, "resize-bilinear")


def test_powers_of_any_base():
    edges = np.array([-3, -2, -1, -0.5, -0.0, 0, 0.5, 1, 2, 3, 40, np.inf, -np.inf], "float32")
    cases = [
        Case(tf.pow, edges[:, None], edges),
        *(Case(lambda x, y=y: x**y, edges) for y in (3.0, -2.0, -0.5, 41.0)),
    ]
    assert_repaired(cases, "float-power")
    cube = lowered(lambda x: x**3.0, 8)
    assert (cube.status, cube.check().outcome) == (
        "wrong",
        "mismatch",
    ) and "undefined" in cube.last_check.reason
    assert lowered(lambda x: tf.abs(x) ** 3.0, 8).status == "complete"


def test_sine_cosine_and_the_int8_product_are_tosas_own():
    draw = Draw(4)
    left, right = draw.ints(-128, 128, 2, 3, 4, dtype="int8"), draw.ints(-128, 128, 5, 4, dtype="int8")
    cases = [
        Case(lambda x: (tf.sin(x), tf.cos(x)), draw.floats(9) * 1e4),
        Case(lambda x, y: tf.matmul(x, y, transpose_b=True, output_type=tf.int32), left, right),
    ]
    text = assert_repaired(cases, "trigonometric", "int8-matmul").text
    assert (
        '"tosa.sin"' in text and '"tosa.cos"' in text and "tosa.cast" not in text and "tosa.table" not in text
    )


def test_quantized_ops_keep_their_zero_points(tmp_path):
    (tmp_path / "old.mlir").write_text("""
        func.func @main(%x: tensor<1x1x2xi8>) -> tensor<1x1x1xi8> {
          %w = "tosa.const"() <{value = dense<[[[3], [5]]]> : tensor<1x2x1xi8>}> : () -> tensor<1x2x1xi8>
          %0 = tosa.matmul %x, %w {quantization_info = #tosa.matmul_quant<a_zp = -2, b_zp = 1>}
            : (tensor<1x1x2xi8>, tensor<1x2x1xi8>) -> tensor<1x1x1xi32>
          %1 = tosa.rescale %0 {double_round = false, input_zp = 0 : i32, output_zp = 7 : i32, scale32 = true,
            multiplier = array<i32: 1073741824>, shift = array<i8: 31>, per_channel = false}
            : (tensor<1x1x1xi32>) -> tensor<1x1x1xi8>
          return %1 : tensor<1x1x1xi8>
        }""")
    run = tfviz.load(tmp_path / "old.mlir")
    run.write(path := tmp_path / "new.tosa")
    [result] = on_reference_model(path, {"input_0": np.array([[[4, 8]]], "int8")}, ["output_0"])
    assert (run.profiles, result.item()) == (("pro_int",), ((4 + 2) * (3 - 1) + (8 + 2) * (5 - 1)) // 2 + 7)
