"""Each case file, lowered by the stock passes."""

import pytest
from diagnosing import assert_all_explained, causes, explained, only, rerun, stopping
from support import CASES, case

import tfviz

MATMUL = "tf.BatchMatMulV2"
VARIABLE = ("unfrozen-variable", "tf.Placeholder")
LISTS = ("tensor-list", "tf.TensorListReserve")
WHERE = ("data-dependent-shape", "tf.Where")

EXPECTED = [
    ("inside-executor-islands.mlir", "tosa", "complete", []),
    ("shrink-axis-slice-then-matmul.mlir", "tosa", "complete", []),
    ("gelu-erf.mlir", "tosa", "complete", []),
    ("gelu-erf.mlir", "stablehlo", "complete", [("not-portable", "stablehlo.custom_call")]),
    ("int32-add.pbtxt", "stablehlo", "partial", [("dynamic-shape", "tf.AddV2")]),
    ("resource-placeholders.pbtxt", "tosa", "complete", [VARIABLE]),
    ("v1-ref-variable.pbtxt", "tosa", "complete", [VARIABLE]),
    ("entry-not-main.mlir", "tosa", "partial", [LISTS]),
    ("old-syntax-2021.mlir", "tosa", "partial", [("outside-spec", "tosa.sigmoid")]),
    ("square-attention", "tosa", "wrong", [("wrong-values", MATMUL)]),
    ("square-attention", "stablehlo", "complete", []),
    ("float-floor-mod", "tosa", "wrong", [("wrong-values", "tf.FloorMod")]),
    ("softmax-large-logits", "tosa", "wrong", [("wrong-values", "tf.LogSoftmax")]),
    ("saved-model-keras-dense", "stablehlo", "complete", []),
    ("saved-model-with-variables", "tosa", "complete", []),
    ("unfrozen-function-variables", "tosa", "complete", []),
    ("unfrozen-function-variables", "stablehlo", "complete", []),
    ("dynamic-batch-conv-flatten", "tosa", "partial", [("dynamic-shape", "tf.Shape")]),
    ("dynamic-batch-conv-flatten", "stablehlo", "partial", [("dynamic-shape", "tf.Reshape")]),
    ("where-then-top-k", "tosa", "partial", [WHERE, ("no-lowering", "tf.TopKV2")]),
    ("where-then-top-k", "stablehlo", "partial", [WHERE]),
    ("map-fn-tensor-list", "tosa", "partial", [LISTS, ("control-flow", "tf.While")]),
    ("map-fn-tensor-list", "stablehlo", "partial", [LISTS]),
    ("cond-on-input", "tosa", "partial", [("control-flow", "tf.If")]),
    ("runtime-assert", "tosa", "partial", [("control-flow", "tf.If")]),
    ("max-pool-3d", "tosa", "partial", [("no-lowering", "tf.MaxPool3D")]),
    ("batch-matmul-broadcast", "tosa", "partial", [("unsupported-form", MATMUL)]),
    ("strided-slice-uneven-step", "tosa", "partial", [("invalid-ir", "tf.StridedSlice")]),
]


def source(name):
    return CASES / name if "." in name else case(name).build()


@pytest.mark.parametrize(("name", "target", "status", "expected"), EXPECTED)
def test_case_has_its_status_causes_and_reproducers(name, target, status, expected):
    run = explained(source(name), target)
    assert run.status == status
    assert causes(run) == expected
    for finding in stopping(run):
        assert "TensorFlow 2.18" in finding.reproducer
        again = [cause for cause, op in causes(rerun(finding)) if op == finding.op]
        # Alone, an op takes as an argument the size that the model computed from its dynamic input.
        assert finding.cause in again or (finding.cause, again) == ("dynamic-shape", ["unsupported-form"])


@pytest.mark.parametrize(
    ("name", "phrase"),
    [
        ("batch-matmul-broadcast", "ranks differ (3 and 2)"),
        ("strided-slice-uneven-step", "cannot reshape 10 elements into 8"),
        ("where-then-top-k", "Fixed input shapes cannot help"),
        ("runtime-assert", "`tf.Assert`"),
    ],
)
def test_message_says_what_an_expert_would(name, phrase):
    assert phrase in tfviz.lower(source(name)).findings[0].message


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_dynamic_batch_names_the_input_and_its_advice_works(target):
    model = source("dynamic-batch-conv-flatten")
    finding = only(tfviz.lower(model, target))
    assert "`image`" in finding.message
    assert '`inputs={"image": (1, 6, 6, 1)}` (`--input image=1,6,6,1`)' in finding.next_step
    assert tfviz.lower(model, target, inputs={"image": (1, 6, 6, 1)}).status == "complete"


@pytest.mark.parametrize("target", ["stablehlo", pytest.param("llvm", marks=pytest.mark.needs_mlir_opt)])
def test_add_graph_with_shapes_is_complete(target):
    run = tfviz.lower(CASES / "int32-add.pbtxt", target, inputs={"lhs": (10,), "rhs": (10,)})
    assert (run.status, causes(run)) == ("complete", [])


def test_log_traces_the_invalid_cast_to_shape_inference():
    run = tfviz.load(CASES / "cast-on-index-tensor.log")
    assert_all_explained(run)
    finding = only(run)
    assert (finding.cause, finding.op, finding.step) == ("invalid-ir", "tf.Cast", "tf-shape-inference")
    assert "`tf-shape-inference` created `tf.Cast` from `tensor.cast`" in finding.message
    assert "tensor<?xindex>" in finding.message
    assert [op.name for op in run.steps[-1].diff().added] == ["tf.Cast"]


def test_shape_inference_on_an_index_tensor_shows_the_op_it_inserts():
    run = explained(CASES / "shape-inference-on-index-tensor.mlir", "stablehlo", passes="tf-shape-inference")
    assert [op.name for op in run.steps[-1].diff().added] == ["tensor.cast"]
