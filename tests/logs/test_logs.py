"""Logs that mlir-opt, iree-opt and TensorFlow's own pass manager really print."""

import re
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from printed_ir import members_of
from support import CASES

from tfviz.engine import tools
from tfviz.errors import InputError
from tfviz.ir import parse
from tfviz.ir.tracking.diff import diff
from tfviz.record.verdict import assess
from tfviz.sources import logs
from tfviz.sources.logs.caveats import INCOMPLETE

MLIR_OPT = tools.find("mlir-opt")
IREE_OPT = str(Path(sys.executable).with_name("iree-opt"))

MODULE = """\
module attributes {tf.versions = {producer = 1 : i32}} {
  func.func private @unused(%a: tensor<4xf32>) -> tensor<4xf32> {
    return %a : tensor<4xf32>
  }
  func.func @twice(%a: tensor<4xf32>) -> tensor<4xf32> {
    %0 = tosa.abs %a : (tensor<4xf32>) -> tensor<4xf32>
    %1 = tosa.abs %a : (tensor<4xf32>) -> tensor<4xf32>
    %2 = tosa.add %0, %1 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
    return %2 : tensor<4xf32>
  }
  func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
    %0 = call @twice(%a) : (tensor<4xf32>) -> tensor<4xf32>
    %1 = tosa.exp %0 : (tensor<4xf32>) -> tensor<4xf32>
    return %1 : tensor<4xf32>
  }
}
"""
# Leading zeros of floats verify, but have no lowering.
FAILING = MODULE.replace("tosa.exp", "tosa.clz")
SPECS = (
    "func.func(sccp)",
    "symbol-dce",
    "func.func(cse)",
    "func.func(tosa-to-linalg)",
    "func.func(canonicalize)",
    "symbol-dce",
    "func.func(linalg-fuse-elementwise-ops)",
)
AFTER, BEFORE = "--mlir-print-ir-after-all", "--mlir-print-ir-before-all"
SERIAL = "--mlir-disable-threading"


def printed(*flags, specs=SPECS, module=MODULE, tool=MLIR_OPT):
    """Both streams, as `2>&1` gives them."""
    command = [tool, f"--pass-pipeline=builtin.module({','.join(specs)})", *flags]
    return subprocess.run(
        command, input=module, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ).stdout


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        (tmp_path / "passes.log").write_bytes(text.encode())
        return logs.read(tmp_path / "passes.log")

    return read_text


@pytest.fixture(scope="module")
def truth():
    """The module after each prefix of the passes, from a run of its own."""
    return [printed(specs=SPECS[:count]) for count in range(len(SPECS) + 1)]


def assert_snapshots(steps, texts):
    assert len(steps) == len(texts)
    for step, text in zip(steps, texts, strict=True):
        shown, held = members_of(step.ir), members_of(text)
        # Threads dump functions in any order, and the log has not shown their module yet.
        assert sorted(shown) == sorted(held) if INCOMPLETE in step.notes else shown == held, step.name


@pytest.mark.needs_mlir_opt
@pytest.mark.parametrize(
    "flags",
    [
        [BEFORE],
        [BEFORE, AFTER],
        [BEFORE, AFTER, "--mlir-print-debuginfo"],
        [BEFORE, AFTER, "--mlir-print-ir-after-change"],
        [BEFORE, AFTER, "--mlir-timing", "--mlir-pass-statistics"],
        [BEFORE, SERIAL, "--mlir-print-ir-module-scope"],
        [BEFORE, AFTER, SERIAL, "--mlir-print-ir-module-scope", "--mlir-print-debuginfo"],
        [BEFORE, AFTER, "--mlir-print-op-generic"],
    ],
    ids=" ".join,
)
def test_each_step_is_the_whole_module_after_its_pass(read, truth, flags):
    record = read(printed(*flags))
    assert record.pipeline == SPECS
    assert [step.outcome for step in record.steps[1:]] == [
        "changed" if before != after else "unchanged" for before, after in pairwise(truth)
    ]
    if "--mlir-print-op-generic" not in flags:
        assert_snapshots(record.steps, truth)
    assert not record.notes


@pytest.mark.needs_mlir_opt
@pytest.mark.parametrize("flags", [[], ["--mlir-print-debuginfo"], [SERIAL, "--mlir-print-ir-module-scope"]])
def test_a_log_of_results_starts_after_its_first_pass(read, truth, flags):
    record = read(printed(AFTER, *flags))
    assert_snapshots(record.steps, truth[1:])
    assert (record.steps[0].name, record.steps[0].kind) == ("sccp", "import")
    assert "starts after sccp" in record.steps[0].notes[0]
    assert record.target == "llvm"


@pytest.mark.needs_mlir_opt
def test_passes_that_changed_only_some_functions_line_up(read, truth):
    steps = read(printed(AFTER, "--mlir-print-ir-after-change")).steps
    assert [step.name for step in steps][:3] == ["symbol-dce", "cse", "tosa-to-linalg"]
    assert_snapshots([*steps[:3], steps[-1]], [*truth[2:5], truth[-1]])


@pytest.mark.needs_mlir_opt
def test_a_gap_in_the_log_is_blamed_on_no_pass(read):
    steps = read(printed("--mlir-print-ir-before=symbol-dce", "--mlir-print-ir-after=symbol-dce")).steps
    assert [step.name for step in steps] == [
        "import",
        "symbol-dce",
        *["unlogged passes", "symbol-dce"],
        "unlogged passes",
    ]


@pytest.mark.needs_mlir_opt
def test_the_last_pass_has_no_step_without_its_result(read):
    steps = read(printed(BEFORE, "-o", "/dev/null")).steps
    assert steps[-1].name == "symbol-dce"
    assert steps[-1].notes == ("The log ends before the result of linalg-fuse-elementwise-ops.",)


@pytest.mark.needs_mlir_opt
@pytest.mark.parametrize(
    "flags",
    [[AFTER], [AFTER, SERIAL], [BEFORE, AFTER], [BEFORE, SERIAL], [BEFORE, "--mlir-print-ir-after-failure"]],
)
def test_a_failed_pass_keeps_its_diagnostic(read, flags):
    record = read(printed(*flags, module=FAILING))
    *earlier, last = record.steps
    assert (last.name, last.outcome) == ("tosa-to-linalg", "failed")
    assert "failed to legalize operation 'tosa.clz'" in last.diagnostic
    assert not any(step.diagnostic or step.outcome == "failed" for step in earlier)
    assert parse(last.ir).counts()["tosa.clz"] == 1
    assert assess(record).status == "failed"


@pytest.mark.needs_mlir_opt
@pytest.mark.parametrize("flags", [[AFTER], [BEFORE, AFTER]])
def test_a_tree_of_dumps(tmp_path, truth, flags):
    printed(*flags, f"--mlir-print-ir-tree-dir={tmp_path}")
    assert_snapshots(logs.read(tmp_path).steps, truth if BEFORE in flags else truth[1:])


@pytest.mark.needs_mlir_opt
@pytest.mark.parametrize(
    "banner",
    [
        r"*** IR Dump \1 \2 ***",
        r"// *** IR Dump \1 mlir::(anonymous namespace)::\2 ***",
        r"// -----// IR Dump \1 \2 //----- //",
        r"// -----// IR Dump \1 \2Pass: \3{top-down=true} //----- //",
    ],
)
def test_banners_of_other_years(read, banner):
    log = printed(BEFORE, AFTER, specs=["symbol-dce", "func.func(cse)", "canonicalize"])
    steps = read(re.sub(r"// -----// IR Dump (\w+) (\w+) \((\S+)\).*", banner, log)).steps
    assert [step.name for step in steps] == ["import", "symbol-dce", "cse", "canonicalize"]


@pytest.mark.needs_mlir_opt
@pytest.mark.parametrize(
    "spoil",
    [
        lambda log: "\ufeff" + log.replace("\n", "\r\n"),
        lambda log: "$ mlir-opt model.mlir\n" + log.replace("\n", "\n\n") + "$ \n",
        lambda log: re.sub("(?m)^ +", "", log),
        lambda log: re.sub("(?m)^", "    ", log),
        lambda log: re.sub(r"(// -----.*)", "\x1b[1m\\1\x1b[0m", log),
        lambda log: log.replace("{\n", "{\n2024-01-02 03:04:05.6: I dso_loader.cc:49] Opened {\n"),
    ],
)
def test_logs_as_people_save_and_paste_them(read, truth, spoil):
    assert_snapshots(read(spoil(printed(BEFORE, AFTER))).steps, truth)


@pytest.mark.needs_mlir_opt
def test_a_crash_that_cuts_a_dump_short(read):
    log = printed(BEFORE, AFTER, specs=["symbol-dce", "cse"])
    record = read(
        log[: log.index("tosa.add", log.index("After CSE"))] + "\nStack dump:\n0. Program arguments\n"
    )
    assert (record.steps[-1].name, record.steps[-1].outcome) == ("cse", "failed")
    assert "crashed" in record.steps[-1].diagnostic
    assert record.notes == ("The dump after cse is cut short or mixed with another, so it is left out.",)


@pytest.mark.needs_mlir_opt
def test_a_tool_that_refuses_its_input(read):
    [step] = read(printed(AFTER, module=(CASES / "inside-executor-islands.mlir").read_text())).steps
    assert step.outcome == "failed"
    assert "Dialect `tf_executor' not found" in step.diagnostic


def test_an_error_in_a_comment_or_a_string_is_none(read):
    text = '// a.mlir:1:1: error: no\nmodule attributes {tf.note = "b: error: no"} {\n}\n'
    assert read(text).steps[0].outcome == "changed"


def test_iree_nests_modules_and_functions_in_executables(read):
    specs = ["iree-tosa-input-transformation-pipeline", "iree-flow-transformation-pipeline"]
    specs[1:1] = ["inline", "iree-dispatch-creation-pipeline"]
    specs += ["flow.executable(builtin.module(canonicalize,func.func(cse,linalg-generalize-named-ops)))"]
    log = printed(BEFORE, AFTER, SERIAL, specs=specs, tool=IREE_OPT)
    record = read(log)
    assert not record.notes
    assert [step.name for step in record.steps[-3:]] == ["canonicalize", "cse", "linalg-generalize-named-ops"]
    assert parse(record.steps[-1].ir).counts()["flow.executable"] == 2
    assert_snapshots(record.steps[-1:], [log[log.rindex("\n\n#map") :]])


def test_the_cast_that_shape_inference_leaves():
    record = logs.read(CASES / "cast-on-index-tensor.log")
    before, after = record.steps
    changes = diff(parse(before.ir), parse(after.ir))
    assert ([op.name for op in changes.added], changes.removed) == (["tf.Cast"], ())
    assert (after.name, after.outcome) == ("tf-shape-inference", "failed")
    assert after.diagnostic.startswith("model.mlir:5:10: error: 'tf.Cast' op operand #0")
    assert record.target == "stablehlo"


def test_old_syntax_in_a_log_is_upgraded(read):
    old = (CASES / "old-syntax-2021.mlir").read_text()
    record = read(f"// *** IR Dump Before CSE ***\n{old}\n// *** IR Dump After CSE Failed ***\n{old}")
    assert "func.func @main" in record.steps[0].ir
    assert record.steps[1].outcome == "failed"
    assert len(record.notes) == 1


def test_weights_are_elided_but_their_change_shows(read):
    def dump(when, digit):
        constant = f'%0 = arith.constant dense<"0x{digit * 2**17}"> : tensor<16384xf32>'
        return f"*** IR Dump {when} Canonicalizer ***\nfunc.func @main() {{\n  {constant}\n  return\n}}\n"

    record = read(dump("Before", "A") + dump("After", "B"))
    assert record.steps[1].outcome == "changed"
    assert len(record.steps[1].ir) < 1000


def test_a_module_in_tosa_is_one_step(read):
    record = read(MODULE)
    assert (len(record.steps), record.target, assess(record).status) == (1, "tosa", "complete")
    assert not logs.is_log(MODULE)


def test_numbered_files_without_banners(tmp_path):
    for name in ("model.10.vm.mlir", "model.2.abi.mlir", "model.1.input.mlir", "other.1.input.mlir"):
        (tmp_path / name).write_text(MODULE)
    record = logs.read(tmp_path)
    assert [step.name for step in record.steps] == ["input", "abi", "vm"]
    assert "other 1 .mlir files" in record.notes[0]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Traceback (most recent call last):\n", "has no `IR Dump` banner and is not a module"),
        ("// nothing\n", "There is no op"),
        ("// *** IR Dump After CSE ***\nmodule {\n", "No dump in .* is whole"),
    ],
)
def test_bad_files_are_refused(read, text, problem):
    with pytest.raises(InputError, match=problem):
        read(text)


def test_a_folder_without_dumps_is_refused(tmp_path):
    with pytest.raises(InputError, match="no numbered"):
        logs.read(tmp_path)


def test_reading_imports_no_tensorflow():
    code = (
        "import sys, tfviz.sources.logs as logs; logs.read(sys.argv[1]); print('tensorflow' in sys.modules)"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", code, CASES / "cast-on-index-tensor.log"], text=True
    )
    assert output == "False\n"


def test_the_dump_folder_of_tensorflow():
    """TensorFlow 2.18 wrote these files under TF_DUMP_GRAPH_PREFIX, while compiling `tf.exp`."""
    steps = logs.read(Path(__file__).with_name("bridge-dumps")).steps
    assert [step.spec for step in steps[1:]] == [
        "func.func(tf-executor-graph-pruning)",
        "func.func(tf-executor-island-coarsening)",
        "func.func(tf-materialize-passthrough-op)",
    ]
    assert ["island wraps" in step.ir for step in steps] == [True, True, False, False]
