"""Evidence from lowering an op alone and varied."""

from dataclasses import replace

import pytest
from diagnosing import as_log, assert_all_explained, causes, constant, explained, function, one_op, only
from support import CASES, case

import tfviz
from tfviz.diagnosis import diagnose
from tfviz.diagnosis.diagnosis import VALIDATOR_RUNS, Diagnosis
from tfviz.engine.compiler import Compiler
from tfviz.pipelines import parse_passes
from tfviz.probing import prober
from tfviz.runner import Job, run
from tfviz.targets.legalizers import TOSA_LEGALIZER

ZEROS, ONES = ([0, 0], "2xi32"), ([1, 1], "2xi32")


def sliced(source, result, begin=ZEROS, end=ZEROS, strides=ONES, **masks):
    names = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    attributes = ", ".join(f"{name}_mask = {masks.get(f'{name}_mask', 0)}" for name in names)
    return one_op("StridedSlice", [source, begin, end, strides], result, attributes)


ELLIPSIS = sliced("2x3x4xf32", "2x3x2xf32", end=([0, 2], "2xi32"), ellipsis_mask=1, begin_mask=2)
POOLING = 'ksize = [1, 1, 2, 2], strides = [1, 1, 2, 2], padding = "VALID", data_format = "NCHW"'

FORMS = {
    "ellipsis": (ELLIPSIS, "unsupported-form", "with `ellipsis_mask = 1`."),
    "new axis": (
        sliced("4xf32", "1x4xf32", new_axis_mask=1, begin_mask=2, end_mask=2),
        "invalid-ir",
        "with `new_axis_mask = 1`",
    ),
    "two at once": (
        sliced(
            "2x3x6xf32",
            "2x3x3xf32",
            ([0, 1], "2xi32"),
            strides=([1, 2], "2xi32"),
            ellipsis_mask=1,
            end_mask=2,
        ),
        "unsupported-form",
        "with `ellipsis_mask = 1` and where `strides` is `[1, 2]`",
    ),
    "omitted attributes": (
        one_op("StridedSlice", ["2x3xf32", ZEROS, ONES, ONES], "1x1xf32"),
        "crash",
        "without `begin_mask`",
    ),
    "empty operand": (
        one_op("ConcatV2", ["0x2xf32", "3x2xf32", (0, "i32")], "3x2xf32"),
        "invalid-ir",
        "with the empty `tensor<0x2xf32>`",
    ),
    "layout": (one_op("AvgPool", ["1x3x8x8xf32"], "1x3x4x4xf32", POOLING), "unsupported-form", '"NCHW"'),
    "negative axis": (
        one_op("Pack", ["2x3xf32"] * 2, "2x3x2xf32", "axis = -1"),
        "unsupported-form",
        "`axis = -1`",
    ),
    "run-time operand": (
        one_op("Slice", ["3x4xf32", "2xi32", ([2, 2], "2xi32")], "2x2xf32"),
        "unsupported-form",
        "`begin` is not a constant",
    ),
    "element type": (
        one_op("Elu", ["3xf16"], "3xf16"),
        "invalid-ir",
        "`f16` elements",
    ),
    "index type": (one_op("GatherNd", ["3x4xf32", "2x2xi64"], "2xf32"), "invalid-ir", "`i64` elements"),
    "transposed": (
        one_op("BatchMatMulV2", ["2x2x3x4xf32", "2x2x5x4xf32"], "2x2x3x5xf32", "adj_y = true"),
        "invalid-ir",
        "with `adj_y = true`",
    ),
    "no pattern": (one_op("Digamma", ["3xf32"], "3xf32"), "no-lowering", "no lowering for `tf.Digamma`"),
}


@pytest.mark.parametrize("name", FORMS)
def test_variations_find_what_holds_an_op_back(name):
    text, cause, phrase = FORMS[name]
    finding = only(explained(text))
    assert finding.cause == cause
    assert phrase in finding.message


def test_a_variation_that_folds_the_op_away_is_no_cure():
    # With a constant operand, or an axis of size 1, nothing would be left to lower.
    text = one_op("Cumsum", ["1x4xf32", (1, "i32")], "1x4xf32")
    assert causes(explained(text)) == [("no-lowering", "tf.Cumsum")]


def test_a_custom_op_takes_the_ops_that_its_unknown_shape_strands():
    text = function(
        "%x: tensor<3xf32>",
        "tensor<3xf32>",
        '%own = "tf.MyOwnOp"(%x) : (tensor<3xf32>) -> tensor<*xf32>',
        '%y = "tf.Softmax"(%own) : (tensor<*xf32>) -> tensor<3xf32>',
    )
    finding = only(explained(text, "stablehlo"))
    assert (finding.cause, finding.ops) == ("no-lowering", {"tf.MyOwnOp": 1, "tf.Softmax": 1})
    assert any("custom op" in line for line in finding.evidence)


def test_one_dynamic_input_is_one_finding_and_excuses_no_other_fault():
    kind = "tensor<?x4xf32>"
    lines = [constant("%axis", 1, "i32"), '%v0 = "tf.Digamma"(%sized) : (tensor<4xf32>) -> tensor<4xf32>']
    lines.append(f'%v1 = "tf.AddV2"(%batch, %v0) : ({kind}, tensor<4xf32>) -> {kind}')
    for index in range(1, 81):
        lines.append(f'%v{index + 1} = "tf.Cumsum"(%v{index}, %axis) : ({kind}, tensor<i32>) -> {kind}')
    lines.append(f'%y = "tf.MyOwnOp"(%v81) : ({kind}) -> tensor<?x4xi32>')
    text = function(f"%sized: tensor<4xf32>, %batch: {kind}", "tensor<?x4xi32>", *lines)
    found = explained(text, "stablehlo")
    assert causes(found) == [("dynamic-shape", "tf.Cumsum"), ("no-lowering", "tf.MyOwnOp")]
    assert found.findings[0].count == 80
    assert "`batch`" in found.findings[0].message
    assert "`sized`" not in found.findings[0].message


def test_a_size_that_an_operand_gives_is_data_dependent():
    finding = only(explained(one_op("Reshape", ["3x4xf32", "2xi32"], "?x?xf32"), "stablehlo"))
    assert (finding.cause, finding.op) == ("data-dependent-shape", "tf.Reshape")


def test_the_op_that_lowers_to_a_wrong_shape_is_blamed_and_not_its_user():
    text = function(
        "%q: tensor<4x8x12xf32>, %k: tensor<4x8x12xf32>",
        "tensor<1x4x8x8xf32>",
        constant("%shape", [1, 4, 8, 8], "4xi32"),
        '%s = "tf.BatchMatMulV2"(%q, %k) {adj_y = true}'
        " : (tensor<4x8x12xf32>, tensor<4x8x12xf32>) -> tensor<4x8x8xf32>",
        '%y = "tf.Reshape"(%s, %shape) : (tensor<4x8x8xf32>, tensor<4xi32>) -> tensor<1x4x8x8xf32>',
    )
    finding = only(explained(text))
    assert (finding.cause, finding.op) == ("invalid-ir", "tf.BatchMatMulV2")
    assert "`adj_y = true`" in finding.message
    assert "tf.Reshape" in finding.ops
    assert "tf.Reshape" not in finding.reproducer


def test_an_op_that_a_late_pass_makes_is_traced_to_it():
    text = function(
        "%x: tensor<2x3xf32>",
        "tensor<3x2xf32>",
        constant("%order", [1, 0], "2xi32"),
        '%y = "tf.Transpose"(%x, %order) : (tensor<2x3xf32>, tensor<2xi32>) -> tensor<3x2xf32>',
    )
    finding = only(explained(text, passes="tosa-legalize-tf,tosa-to-arith"))
    assert (finding.cause, finding.op, finding.step) == ("stray-op", "arith.constant", "tosa-to-arith")
    assert "created `arith.constant` from `tosa.const`" in finding.message


def test_repair_is_recommended_only_where_it_works():
    assert "`repair=True`" in only(tfviz.lower(ELLIPSIS)).next_step
    assert tfviz.lower(ELLIPSIS, repair=True).status == "complete"
    assert "`repair=True`" not in only(tfviz.lower(one_op("MyOwnOp", ["3xf32"], "3xf32"))).next_step


def test_names_from_a_model_stay_inside_their_quotation():
    text = one_op("Cumsum", ["?x4xf32", (1, "i32")], "?x4xf32").replace(
        "-> tensor<?x4xf32> {", '-> tensor<?x4xf32> attributes {tf.entry_function = {inputs = "a` $(b)"}} {'
    )
    finding = only(tfviz.lower(text, "stablehlo"))
    assert finding.message.count("`") % 2 == finding.next_step.count("`") % 2 == 0


@pytest.mark.slow
def test_probing_is_bounded_and_every_op_type_still_gets_a_turn(monkeypatch):
    kind = "tensor<3xf32>"
    lines = [f'%v{n + 1} = "tf.MyOwnOp"(%v{n}) {{n = {n + 1}}} : ({kind}) -> {kind}' for n in range(200)]
    text = function(f"%v0: {kind}", kind, *lines, f'%y = "tf.MyOtherOp"(%v200) : ({kind}) -> {kind}')
    record = run(Job(text, "stablehlo", passes="xla-legalize-tf")).record
    attempts = []
    attempt = Compiler.attempt
    monkeypatch.setattr(Compiler, "attempt", lambda *given: attempts.append(given) or attempt(*given))
    monkeypatch.setattr(prober, "_BUDGET", 30)
    findings = diagnose(replace(record, findings=()), Compiler())
    assert len(attempts) < 45
    assert sum(finding.count for finding in findings) == 201
    assert {finding.op for finding in findings if finding.reproducer} == {"tf.MyOwnOp", "tf.MyOtherOp"}


@pytest.mark.parametrize(
    ("source", "passes"),
    [
        ("dynamic-batch-conv-flatten", None),
        ("max-pool-3d", None),
        ("batch-matmul-broadcast", None),
        ("square-attention", None),
        ("where-then-top-k", None),
        ("map-fn-tensor-list", None),
        ("inside-executor-islands.mlir", "tf-to-tosa-pipeline"),
        ("entry-not-main.mlir", "tf-tensor-list-ops-decomposition,tosa-legalize-tf"),
    ],
)
def test_a_dump_log_gets_the_same_causes_without_probes(source, passes, tmp_path):
    live = tfviz.lower(CASES / source if passes else case(source).build(), passes=passes)
    logged = tfviz.load(as_log(live, tmp_path / "dump.log"))
    assert_all_explained(logged)
    assert causes(logged) == causes(live)
    assert not any(finding.reproducer for finding in logged.findings)


def test_a_log_with_no_evidence_says_unknown(tmp_path):
    text = one_op("MatrixDeterminant", ["3x3xf32"], "f32")
    log = as_log(tfviz.lower(text, "stablehlo", passes="xla-legalize-tf"), tmp_path / "dump.log")
    assert causes(tfviz.load(log)) == [("unknown", "tf.MatrixDeterminant")]


def test_the_list_of_tosa_patterns_is_true_of_the_elementwise_ops():
    unary = (
        "Abs Ceil Cos Elu Erf Erfc Exp Floor Log Log1p Neg Reciprocal Relu Round Rsqrt Selu Sign Sin Sqrt Tan"
    )
    binary = "Add Atan2 Div FloorDiv Maximum Mod Pow RealDiv SquaredDifference Xlogy"
    texts = {name: one_op(name, ["3xf32"], "3xf32") for name in unary.split()}
    texts |= {name: one_op(name, ["3xf32"] * 2, "3xf32") for name in binary.split()}
    texts |= {
        name: one_op(name, ["3xi32"] * 2, "3xi32") for name in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")
    }
    texts |= {name: one_op(name, ["3xi1"] * 2, "3xi1") for name in ("LogicalAnd", "LogicalOr")}
    texts["Invert"] = one_op("Invert", ["3xi32"], "3xi32")
    texts["PadV2"] = one_op("PadV2", ["3xf32", ([[1, 1]], "1x2xi32"), (1.0, "f32")], "5xf32")
    passes = parse_passes("tosa-legalize-tf")
    lowered = {name for name, text in texts.items() if '"tf.' not in Compiler().run(text, passes)}
    assert lowered == {name for name in texts if f"tf.{name}" in TOSA_LEGALIZER.patterns}


def test_a_log_that_starts_at_the_legalizer_does_not_miss_it(tmp_path):
    lowered = tfviz.lower(one_op("Digamma", ["3xf32"], "3xf32")).steps[-1].ir
    log = tmp_path / "dump.log"
    log.write_text(f"// -----// IR Dump After TosaLegalizeTFPass (tosa-legalize-tf) //----- //\n{lowered}")
    assert causes(tfviz.load(log)) == [("no-lowering", "tf.Digamma")]


def test_a_log_that_stops_halfway_does_not_blame_a_missing_tool(tmp_path):
    passes = "xla-legalize-tf,hlo-legalize-to-linalg"
    halfway = tfviz.lower(one_op("Tanh", ["3xf32"], "3xf32"), "llvm", passes=passes)
    finding = only(tfviz.load(as_log(halfway, tmp_path / "dump.log")))
    assert finding.cause == "missing-pass"
    assert finding.message.startswith("The log ends before LLVM")


def test_an_unknown_size_is_followed_out_of_a_branch():
    rows = "tensor<?x1xi64>"
    branch = f'{{ %r = "tf.Where"(%x) : (tensor<8xi1>) -> {rows}\n "tf.Yield"(%r) : ({rows}) -> () }}'
    text = function(
        "%p: tensor<i1>, %x: tensor<8xi1>",
        rows,
        constant("%axis", 0, "i32"),
        f'%r = "tf.IfRegion"(%p) ({branch}, {branch}) {{is_stateless = true}} : (tensor<i1>) -> {rows}',
        f'%y = "tf.Cumsum"(%r, %axis) : ({rows}, tensor<i32>) -> {rows}',
    )
    finding = only(explained(text, "stablehlo", passes="xla-legalize-tf,hlo-legalize-to-stablehlo"))
    assert (finding.cause, finding.op) == ("data-dependent-shape", "tf.Where")
    assert "tf.Cumsum" in finding.ops


def test_a_slip_in_the_diagnosis_keeps_the_run_and_says_so(monkeypatch):
    monkeypatch.setattr("tfviz.diagnosis.causes.single_ops.search", None)
    with pytest.warns(RuntimeWarning, match="internal error"):
        finding = only(explained(one_op("Digamma", ["3xf32"], "3xf32")))
    assert (finding.cause, finding.op) == ("unknown", "tf.Digamma")
    assert "TypeError" in finding.evidence[0]


def test_trials_of_repairs_and_of_the_validator_count_against_the_budget(monkeypatch):
    record = tfviz.lower(one_op("Softplus", ["3xf32"], "3xf32"))._record
    text, diagnosis = record.steps[0].ir, Diagnosis(record, Compiler())
    assert diagnosis.lowered(text, True).validation is not None
    assert diagnosis.prober.spent > VALIDATOR_RUNS
    monkeypatch.setattr(prober, "_BUDGET", diagnosis.prober.spent)
    assert diagnosis.lowered(text, False) is None and diagnosis.with_repairs is None
