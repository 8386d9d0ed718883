"""Mistakes in a pipeline: the finding names them, and what it offers works."""

import subprocess

import pytest
from diagnosing import causes, constant, explained, function, offered_passes, one_op, only, rerun
from support import CASES

import tfviz
from tfviz.diagnosis.causes.entry import NEEDS_MAIN
from tfviz.engine import tools
from tfviz.engine.compiler import Compiler
from tfviz.pipelines import parse_passes
from tfviz.targets import TARGETS

ISLANDS = CASES / "inside-executor-islands.mlir"
VECTOR = "tensor<3xf32>"
HANDLE = "tensor<!tf_type.resource>"
VARIABLE = f"tensor<!tf_type.resource<{VECTOR}>>"
TWO_VARIABLES = function(
    f"%x: {VECTOR}",
    VECTOR,
    f'%a = "tf.Placeholder"() : () -> {HANDLE} loc("gain")',
    f'%b = "tf.Placeholder"() : () -> {HANDLE} loc("offset")',
    f'%gain = "tf.ReadVariableOp"(%a) : ({HANDLE}) -> {VECTOR}',
    f'%offset = "tf.ReadVariableOp"(%b) : ({HANDLE}) -> {VECTOR}',
    f'%scaled = "tf.Mul"(%x, %gain) : ({VECTOR}, {VECTOR}) -> {VECTOR}',
    f'%y = "tf.AddV2"(%scaled, %offset) : ({VECTOR}, {VECTOR}) -> {VECTOR}',
)


@pytest.mark.parametrize(
    ("passes", "phrase"),
    [
        (
            "--tf-to-tosa-pipeline",
            "Missing before it: `tf-executor-graph-pruning` and `tf-executor-island-coars",
        ),
        ("--tf-to-tosa-pipeline --tf-standard-pipeline", "out of order"),
        ("--tf-executor-island-coarsening --tosa-legalize-tf", "`canonicalize` is missing"),
    ],
)
def test_legalizing_inside_islands_blames_the_pipeline(passes, phrase):
    finding = only(explained(ISLANDS, passes=passes))
    assert finding.cause == "inside-executor"
    assert phrase in finding.message
    assert "Mean" not in finding.message
    assert tfviz.lower(ISLANDS, passes=offered_passes(finding)).status == "complete"
    assert finding.reproducer.count("tf_executor.island") <= 2
    assert only(rerun(finding)).cause == "inside-executor"


def test_an_op_with_no_lowering_is_not_excused_by_its_island():
    text = ISLANDS.read_text().replace("tf.Tanh", "tf.Digamma")
    run = explained(text, passes="tf-to-tosa-pipeline")
    assert causes(run) == [("inside-executor", "tf_executor.island"), ("no-lowering", "tf.Digamma")]


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_v1_control_flow_is_not_taken_for_a_missing_pass(target):
    text = function(
        f"%x: {VECTOR}, %p: tensor<i1>",
        VECTOR,
        "%y = tf_executor.graph {",
        f"%no, %yes, %c0 = tf_executor.Switch %x, %p : {VECTOR}",
        f'%e, %c1 = tf_executor.island wraps "tf.Exp"(%yes) : ({VECTOR}) -> {VECTOR}',
        f"%m, %index, %c2 = tf_executor.Merge %e, %no : {VECTOR}",
        f"tf_executor.fetch %m : {VECTOR} }}",
    )
    finding = only(explained(text, target))
    assert finding.cause == "control-flow"
    assert "lower_control_flow=False" in finding.next_step
    assert "tf_executor.Switch" in finding.reproducer


@pytest.mark.needs_mlir_opt
def test_mlir_opt_rejecting_the_executor_gets_the_way_to_llvm(tmp_path):
    program = tools.find(tools.MLIR_OPT)
    log = tmp_path / "mlir-opt.log"
    log.write_text(subprocess.run([program, ISLANDS], capture_output=True, text=True).stderr)
    for run in (explained(ISLANDS, "llvm", passes="canonicalize", tool=program), tfviz.load(log)):
        finding = only(run)
        assert finding.cause == "wrong-tool"
        assert "`tf_executor`" in finding.message
        assert "--to llvm" in finding.next_step
    assert tfviz.lower(ISLANDS, "llvm").status == "complete"


def test_missing_mlir_opt_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv(tools.MLIR_OPT_SETTING, str(tmp_path / "absent"))
    finding = only(explained(ISLANDS, "llvm"))
    assert finding.cause == "missing-tool"
    assert tools.MLIR_OPT_SETTING in finding.next_step


@pytest.mark.needs_mlir_opt
def test_a_leftover_op_is_the_one_cause_of_a_failed_bufferization():
    run = explained(one_op("MatrixDeterminant", ["3x3xf32"], "f32"), "llvm")
    assert run.status == "failed"
    assert causes(run) == [("no-lowering", "tf.MatrixDeterminant")]
    assert "`one-shot-bufferize` failed" in only(run).evidence[-1]


def test_pasted_resource_placeholders_are_named_with_both_warnings():
    finding = only(explained(TWO_VARIABLES))
    assert finding.cause == "unfrozen-variable"
    assert "`gain` and `offset`" in finding.message
    assert "`cse`" in finding.message
    assert any("`tf-promote-resources-to-args` does nothing" in line for line in finding.evidence)


def test_a_log_shows_where_cse_merged_two_variables(tmp_path):
    log = tmp_path / "cse.log"
    log.write_text(
        "".join(
            f"// -----// IR Dump After Pass ({name}) //----- //\n"
            f"{Compiler().run(TWO_VARIABLES, parse_passes(name))}\n"
            for name in ("tf-promote-resources-to-args", "cse")
        )
    )
    finding = tfviz.load(log).findings[0]
    assert (finding.cause, finding.step) == ("unfrozen-variable", "cse")
    assert "`gain` and `offset`" in finding.message
    assert "merged distinct variables" in finding.message


@pytest.mark.parametrize("target", ["tosa", "stablehlo"])
def test_a_variable_that_is_written_cannot_be_frozen(target):
    text = function(
        f"%x: {VECTOR}",
        VECTOR,
        f'%v = "tf.VarHandleOp"() {{container = "", shared_name = "total"}} : () -> {VARIABLE}',
        f'"tf.AssignAddVariableOp"(%v, %x) : ({VARIABLE}, {VECTOR}) -> ()',
        f'%y = "tf.ReadVariableOp"(%v) : ({VARIABLE}) -> {VECTOR}',
    )
    finding = only(explained(text, target))
    assert finding.cause == "unfrozen-variable"
    assert "`total`" in finding.message
    assert "writes" in finding.next_step


STACK = function(
    f"%x: {VECTOR}",
    VECTOR,
    constant("%size", 4, "i32"),
    f'%s = "tf.StackV2"(%size) {{elem_type = f32, stack_name = "s"}} : (tensor<i32>) -> {HANDLE}',
    f'%top = "tf.StackPushV2"(%s, %x) : ({HANDLE}, {VECTOR}) -> {VECTOR}',
    f'%y = "tf.StackPopV2"(%s) : ({HANDLE}) -> {VECTOR}',
    name="other",
)
ARRAY = function(
    f"%x: {VECTOR}",
    VECTOR,
    constant("%one", 1, "i32"),
    '%a:2 = "tf.TensorArrayV3"(%one) {dtype = f32, element_shape = #tf_type.shape<3>}'
    f" : (tensor<i32>) -> ({HANDLE}, tensor<f32>)",
    f'%y = "tf.TensorArrayReadV3"(%a#0, %one, %a#1) : ({HANDLE}, tensor<i32>, tensor<f32>) -> {VECTOR}',
    name="other",
)
READ = function(
    f"%v: {VARIABLE}", VECTOR, f'%y = "tf.ReadVariableOp"(%v) : ({VARIABLE}) -> {VECTOR}', name="other"
)


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (CASES / "entry-not-main.mlir", "tf-tensor-list-ops-decomposition"),
        (STACK, "tf-stack-ops-decomposition"),
        (ARRAY, "tf-tensor-array-ops-decomposition"),
        (READ, "tf-promote-resources-to-args"),
    ],
    ids=lambda value: value if str(value).startswith("tf-") else "",
)
def test_a_pass_that_needs_main_is_found_by_renaming(source, name):
    run = explained(source, passes=["symbol-dce", name, "tosa-legalize-tf"])
    finding = run.findings[0]
    assert (finding.cause, finding.step) == ("entry-not-main", name)
    assert [one.cause for one in run.findings].count("entry-not-main") == 1
    assert rerun(finding).findings[0].cause == "entry-not-main"
    assert name in NEEDS_MAIN


def test_an_idle_pass_with_nothing_to_do_is_not_blamed_on_the_name():
    text = one_op("Tanh", ["3xf32"], "3xf32").replace("@main", "@other")
    assert causes(explained(text, passes="tf-tensor-list-ops-decomposition,tosa-legalize-tf")) == []


UNINFERRED = function(
    "%x: tensor<3x3xf32>",
    "tensor<*xf32>",
    '%t = "tf.Tanh"(%x) : (tensor<3x3xf32>) -> tensor<*xf32>',
    '%y = "tf.Softmax"(%t) : (tensor<*xf32>) -> tensor<*xf32>',
)


@pytest.mark.parametrize(
    ("source", "target", "passes", "phrase"),
    [
        (UNINFERRED, "tosa", "tosa-legalize-tf", "if `tf-shape-inference` ran"),
        (UNINFERRED, "tosa", "tosa-legalize-tf,tf-shape-inference", "only after it"),
        (one_op("Tanh", ["3xf32"], "3xf32"), "stablehlo", "xla-legalize-tf", "`hlo-legalize-to-stablehlo`"),
        (
            one_op("Erfinv", ["3xf32"], "3xf32"),
            "stablehlo",
            "xla-legalize-tf,hlo-legalize-to-stablehlo",
            "fallback",
        ),
        pytest.param(
            one_op("Tanh", ["3xf32"], "3xf32"),
            "llvm",
            "xla-legalize-tf,hlo-legalize-to-linalg",
            "`one-shot-bufferize`",
            marks=pytest.mark.needs_mlir_opt,
        ),
    ],
    ids=["no inference", "late inference", "mhlo", "no fallback", "linalg"],
)
def test_a_missing_pass_is_named_and_the_offered_pipeline_completes(source, target, passes, phrase):
    finding = only(explained(source, target, passes=passes))
    assert finding.cause == "missing-pass"
    assert phrase in finding.message
    assert tfviz.lower(source, target, passes=offered_passes(finding)).status == "complete"


def test_no_op_is_blamed_where_no_legalizer_ran():
    finding = only(explained(ISLANDS, passes="tf-standard-pipeline"))
    assert finding.cause == "missing-pass"
    assert "`tosa-legalize-tf`" in finding.message


def test_the_passes_of_another_target_suggest_that_target():
    assert "--to tosa" in only(explained(ISLANDS, "stablehlo", passes=TARGETS["tosa"].passes)).next_step


def test_the_pass_that_emptied_a_module_is_named():
    text = one_op("Tanh", ["3xf32"], "3xf32").replace("func.func @main", "func.func private @hidden")
    finding = only(explained(text, passes="cse,symbol-dce"))
    assert (finding.cause, finding.step) == ("empty-module", "symbol-dce")
