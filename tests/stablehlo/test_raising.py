"""StableHLO text on its way through the `tf` dialect."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

import tfviz
from conformance.stablehlo import module_cases
from conformance.sweep import Sweep, known_forms, module_subjects, raised_outcomes
from tfviz.ir import parse
from tfviz.ir.dialects.stablehlo import without_attributes
from tfviz.ir.parsing.syntax import quote_bytes, unquote_bytes
from tfviz.ir.tracking.name_stacks import NameStacks
from tfviz.repairs.catalogue import defects
from tfviz.sources import binaries
from tfviz.targets.legalizers import RAISER

CASES = {case.name: case for case in module_cases()}
# One for each way through the repairs that no defect's example takes.
REPAIRED = """gather of rows of each later batch, anywhere; gather of blocks, constant and outside;
scatter to add blocks, anywhere; scatter to subtract rows, anywhere; scatter to or rows, in range;
reduce_window add of float32 on a dilated base; reduce_window add of float32 padded as SAME;
convolution transposed and cropped past its input, depthwise; convolution in batch groups;
pad by [-2, -1], [1, -3] and [2, 1] with an input; dynamic_slice from starts of uint8; add bool;
dot_general zab,zbc of bfloat16 to float32; reduce xor of int32 over [0, 2]; remainder int8 at the limits;
batch_norm_training; JAX's sort at the limits; JAX's top_k at the limits; JAX's signbit; JAX's switch"""

CALLED = """
module {
  sdy.mesh @mesh = <["batch"=2]>
  func.func @main(%x: tensor<2x3xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"batch"}, {}]>}) -> tensor<2x3xf32> {
    %0 = stablehlo.composite "mine.twice" %x {decomposition = @twice} : (tensor<2x3xf32>) -> tensor<2x3xf32> loc("front"("m.py":1:2 to :9))
    %1 = sdy.sharding_constraint %0 <@mesh, [{"batch"}, {}]> : tensor<2x3xf32>
    %2 = stablehlo.custom_call @my_kernel(%1) : (tensor<2x3xf32>) -> tensor<2x3xf32> loc("kernel")
    %3 = chlo.square %2 : tensor<2x3xf32> -> tensor<2x3xf32> loc("back")
    return %3 : tensor<2x3xf32>
  }
  func.func private @twice(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
    %0 = stablehlo.add %x, %x : tensor<2x3xf32> loc("add")
    return %0 : tensor<2x3xf32>
  }
}"""  # noqa: E501


def not_right(subjects, outcomes):
    pairs = zip(subjects, outcomes, strict=True)
    return [(subject.case, outcome) for subject, outcome in pairs if outcome.state != "right"]


def test_each_defect_of_the_raising_pass_is_real_detected_and_repaired():
    known = [
        (defect.name, name) for defect in defects() if defect.owner is RAISER for name in defect.examples
    ]
    subjects = module_subjects([CASES[name] for _, name in known])
    for (defect, _), subject, outcome in zip(known, subjects, raised_outcomes(subjects), strict=True):
        # TensorFlow's kernel refuses what StableHLO defines, or gives something else.
        assert outcome.state in ("wrong", "not run") and defect in known_forms(subject, "tosa")
    assert not_right(subjects, Sweep("tosa").outcomes(subjects, repair=True)) == []


def test_what_the_raising_pass_leaves_or_fails_on_is_repaired():
    subjects = module_subjects([CASES[name] for name in re.split(r";\s", REPAIRED)])
    assert not_right(subjects, Sweep("tosa").outcomes(subjects, repair=True)) == []


def test_a_miscompile_makes_the_stock_lowering_wrong():
    run = tfviz.lower(CASES["shift_right_logical int32 by 3"].module(), "tosa")
    [finding] = run.findings
    assert (run.status, finding.step, finding.op) == ("wrong", RAISER.name, "stablehlo.shift_right_logical")
    assert "got it through" in finding.next_step
    assert tfviz.lower(finding.reproducer, "tosa").check().outcome == "mismatch"


def test_a_custom_call_is_left_with_a_reproducer_and_cuts_that_work():
    run = tfviz.lower(CALLED, "tosa", repair=True)
    [finding] = run.findings
    assert (run.status, run.leftover, run.coverage) == (
        "partial",
        {"stablehlo.custom_call": 1},
        pytest.approx(2 / 3),
    )
    assert "@my_kernel" in finding.message and "they were dropped: 3" in " ".join(run.notes)
    assert tfviz.lower(finding.reproducer, "tosa").leftover == run.leftover
    assert 'outputs=["front/add"]' in finding.next_step and 'inputs={"kernel": (2, 3)}' in finding.next_step
    x = np.full((2, 3), 3, "float32")
    assert tfviz.lower(CALLED, "tosa", outputs=["front/add"]).evaluate([x])["front/add"][0, 0] == 6
    back = tfviz.lower(CALLED, "tosa", inputs={"kernel": (2, 3)})
    assert (back.check().outcome, back.evaluate([x])["output"][0, 0]) == ("match", 9)


def test_your_own_repair_takes_a_custom_call():
    @tfviz.repair("stablehlo.custom_call")
    def my_kernel(op, build):
        return build.apply("Neg", *op.operands)

    assert tfviz.lower(CALLED, "tosa", repair=[my_kernel]).status == "complete"


def test_passes_that_do_not_raise_are_told_so():
    [finding] = tfviz.lower(CASES["tanh float32"].module(), "tosa", passes="tf-to-tosa-pipeline").findings
    passes = re.search(r"--passes='(.*)'", finding.next_step)[1]
    assert finding.cause == "missing-pass"
    assert tfviz.lower(CASES["tanh float32"].module(), "tosa", passes=passes).status == "complete"


def test_a_wrapper_inside_another_names_no_file():
    def wrapping(module):
        return f"""func.func @main(%x: tensor<f32>) -> tensor<f32> {{
          %0 = "tf.XlaCallModule"(%x) {{Sout = [#tf_type.shape<>], module = {module}, version = 9 : i64}}
            : (tensor<f32>) -> tensor<f32>
          return %0 : tensor<f32> }}"""

    with pytest.raises(tfviz.InputError, match="inside another"):
        tfviz.lower(wrapping(quote_bytes(wrapping(f'"{__file__}"').encode())))


def test_a_call_into_the_host_is_never_run():
    run = tfviz.lower(CALLED.replace("my_kernel", "xla_python_cpu_callback"), "stablehlo")
    assert "can act outside the model" in run.check().reason


@pytest.mark.parametrize(
    ("location", "stack"),
    [
        ('"jit(f)/jit(main)/Dense_0/dot"("f"("m.py":1:2))', "Dense_0/dot"),
        ('callsite("max" at "jit(f)/b/jit(relu)"("f"))', "b/relu/max"),
        ('callsite("jit(f)/a/jit(g)/c/max" at "jit(f)/b/jit(g)")', "b/g/c/max"),
        ('callsite("jit(f)/a/erf" at "jit(f)/b/erf")', "b/erf"),
        ('"add:"("jit(f)/add")', "add"),
        ('fused["m.py":3:4, "a at b"]', "a at b"),
        ("unknown", ""),
    ],
)
def test_name_stacks(location, stack):
    assert "/".join(NameStacks(parse("").aliases).of(f"loc({location})")) == stack


def test_attributes_go_wherever_they_stand_and_strings_stay():
    rng = np.random.default_rng(0)
    entries = ['a.k = #a<[{"x", "}"}]>', 'b = "a.k = 1, }"', "c = 2 : i32", 'a.k = "{"']
    for _ in range(50):
        chosen = list(rng.permutation(entries)[: rng.integers(5)])
        text, count = without_attributes(f'"x.y"() {{{", ".join(chosen)}}} : () -> ()\n', ["a.k"])
        kept = [entry for entry in chosen if not entry.startswith("a.k")]
        assert [f"{key} = {value}" for key, value in parse(text).ops[0].attributes.items()] == kept
        assert count == len(chosen) - len(kept)
        content = rng.bytes(rng.integers(9))
        assert unquote_bytes(quote_bytes(content)) == content


def test_an_older_export_of_pytorch_is_read():
    text = """func.func @main(%table: tensor<3x2xf32>, %ids: tensor<2xi64>) -> tuple<tensor<2x2xf32>> {
      %0 = stablehlo.convert %ids : (tensor<2xi64>) -> tensor<2xui32>
      %1 = "stablehlo.gather"(%table, %0) {slice_sizes = dense<[1, 2]> : tensor<2xi64>, dimension_numbers =
        #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0],
        index_vector_dim = 1>} : (tensor<3x2xf32>, tensor<2xui32>) -> tensor<2x2xf32>
      %2 = stablehlo.tuple %1 : tuple<tensor<2x2xf32>>
      return %2 : tuple<tensor<2x2xf32>> }"""
    table = np.arange(6, dtype="float32").reshape(3, 2)
    found = tfviz.lower(text, "tosa", repair=True).evaluate([table, np.int32([1, -1])])
    assert found["output"].tolist() == table[[1, 2]].tolist()


def test_an_artifact_that_the_wheel_reads_needs_no_jax(tmp_path, monkeypatch):
    monkeypatch.setattr(binaries, "OWN", SimpleNamespace(version=lambda name: ""))
    tfviz.lower(CASES["negate float32"].module(), "stablehlo").write(file := tmp_path / "own.mlirbc")
    x = np.ones((7, 9), "float32")
    assert (tfviz.lower(file, "tosa").evaluate({"x0": x})["output"] == -1).all()


def test_a_log_with_a_wrapped_program_says_who_opens_it(tmp_path):
    (log := tmp_path / "passes.log").write_text("""
// -----// IR Dump After LegalizeTF (tosa-legalize-tf) //----- //
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = "tf.XlaCallModule"(%x) {module = "", version = 9 : i64} : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}""")
    [finding] = tfviz.load(log).findings
    assert finding.cause == "wrapped-program" and "tfviz lower" in finding.next_step
