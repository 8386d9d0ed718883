"""Each step of a log against the whole modules that the tool itself prints."""

import random
import re
import subprocess
import sys
from pathlib import Path

import pytest
from printed_ir import lines_of, members_of

import tfviz
from tfviz.engine import tools
from tfviz.sources import logs
from tfviz.sources.logs import caveats
from tfviz.sources.logs.destination import reaches_target

MLIR_OPT = tools.find("mlir-opt")
AFTER, BEFORE = "--mlir-print-ir-after-all", "--mlir-print-ir-before-all"
CHANGE, SERIAL = "--mlir-print-ir-after-change", "--mlir-disable-threading"

# Two executables, a call to inline, and a constant that IREE evaluates in a module of its own and then packs.
MODEL = """\
func.func private @helper(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %0 = stablehlo.tanh %x : tensor<2x3xf32>
  return %0 : tensor<2x3xf32>
}
func.func @main(%x: tensor<2x4xf32>, %w: tensor<4x3xf32>) -> tensor<2x3xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
    : (tensor<2x4xf32>, tensor<4x3xf32>) -> tensor<2x3xf32>
  %1 = func.call @helper(%0) : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return %1 : tensor<2x3xf32>
}
func.func @scaled(%x: tensor<3xf32>) -> tensor<3xf32> {
  %c = stablehlo.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %0 = stablehlo.tanh %c : tensor<3xf32>
  %1 = stablehlo.multiply %x, %0 : tensor<3xf32>
  return %1 : tensor<3xf32>
}
"""


def dumps_in(log):
    return [
        section[: section.index("\n}\n") + 3] for section in re.split(r"// -----// IR Dump .*\n", log)[1:]
    ]


def read(folder, log):
    (folder / "passes.log").write_text(log)
    return logs.read(folder / "passes.log")


def iree_log(backend, *flags):
    command = [
        Path(sys.executable).with_name("iree-compile"),
        *("-", "-o=/dev/null", "--iree-hal-target-device=local", "--iree-llvmcpu-target-cpu=generic"),
        f"--iree-hal-local-target-device-backends={backend}",
    ]
    source = MODEL if backend == "vmvx" else MODEL[: MODEL.index("func.func @scaled")]
    return subprocess.run([*command, *flags], input=source, text=True, capture_output=True, check=True).stderr


@pytest.mark.parametrize("backend", ["vmvx", "llvm-cpu"])
@pytest.mark.slow
def test_iree_to_the_end(tmp_path, backend):
    held = dumps_in(iree_log(backend, AFTER, CHANGE, SERIAL, "--mlir-print-ir-module-scope"))
    record = read(tmp_path, iree_log(backend, AFTER, CHANGE, SERIAL))
    states = {member for text in held for member in members_of(text)}
    # Passes on functions and executables are regrouped, so a step may mix members of several moments.
    shapes = {tuple(re.match("[^({]*", member)[0] for member in members_of(text)[1:]) for text in held}
    for step in record.steps:
        members = members_of(step.ir)
        assert states.issuperset(members), step.name
        if caveats.INCOMPLETE not in step.notes:
            assert tuple(re.match("[^({]*", member)[0] for member in members[1:]) in shapes, step.name
    assert lines_of(record.steps[-1].ir) == lines_of(held[-1])
    [conversion] = [step for step in record.steps if step.name == "iree-hal-conversion"]
    assert lines_of(conversion.ir) in map(lines_of, held)
    assert not record.notes
    assert not reaches_target(record.steps)
    # Only the module in which IREE evaluates constants has no place.
    noted = [step.name for step in record.steps if any("left out" in note for note in step.notes)]
    assert ("iree-consteval-jit-globals" in noted) == (backend == "vmvx")
    assert not any("jit_eval" in step.ir for step in record.steps)


def function(name, *ops, private=False):
    """A function with work for `cse` and `canonicalize`, and then `ops` of the math dialect."""
    lines = [f"func.func {'private ' * private}@{name}(%x: f32) -> f32 {{", "%one = arith.constant 1.0 : f32"]
    lines += ["%a = math.exp %x : f32", "%b = math.exp %x : f32", "%c = arith.addf %a, %b : f32"]
    lines += ["%v0 = arith.mulf %c, %one : f32"]
    lines += [f"%v{index + 1} = math.{op} %v{index} : f32" for index, op in enumerate(ops)]
    return "\n".join([*lines, f"return %v{len(ops)} : f32", "}"])


def module(*members, name=""):
    return "\n".join([f"module {name} {{", *members, "}"])


def random_module(draw, prefix, depth):
    ops = ("sin", "cos", "sqrt", "tanh")
    members = [
        function(f"{prefix}{index}", *draw.choices(ops, k=2), private=index > 0 and draw.random() < 0.5)
        for index in range(draw.randint(1, 3))
    ]
    members += [random_module(draw, f"{prefix}m{index}_", depth - 1) for index in range(2 if depth else 0)]
    draw.shuffle(members)
    return module(*members, name=draw.choice(["", f"@{prefix}module"]))


def mlir_opt(source, specs, *flags):
    command = [MLIR_OPT, f"--pass-pipeline=builtin.module({','.join(specs)})", SERIAL, *flags]
    return subprocess.run(command, input=source, text=True, capture_output=True, check=True)


@pytest.mark.needs_mlir_opt
@pytest.mark.parametrize("seed", range(8))
def test_passes_on_nested_modules_give_what_each_prefix_of_the_pipeline_gives(tmp_path, seed):
    draw = random.Random(seed)
    depth = 1 + seed % 2
    source = random_module(draw, "f", depth)
    # These add declarations, remove functions, and turn them into another dialect's.
    passes = ["func.func(cse)", "func.func(canonicalize)", "convert-math-to-libm", "symbol-dce"]
    specs = ["sccp"]
    for spec in [*draw.sample(passes, 4), "convert-func-to-llvm"]:
        level = draw.randint(1, depth)
        specs += ["builtin.module(" * level + spec + ")" * level]
        # MLIR merges the nested passes between two passes on the whole module.
        specs += ["sccp"] if len(specs) == 3 else []
    truth = [lines_of(mlir_opt(source, specs[:count]).stdout) for count in range(len(specs) + 1)]
    for flags in ([AFTER], [BEFORE, AFTER], [BEFORE]):
        run = mlir_opt(source, specs, *flags)
        steps = read(tmp_path, run.stderr + run.stdout).steps
        assert lines_of(steps[-1].ir) == truth[-1], flags
        assert "unlogged passes" not in [step.name for step in steps]
        held = {line for lines in truth for line in lines}
        assert all(held.issuperset(lines_of(step.ir)) for step in steps), flags
        if len({spec.count("builtin.module") for spec in specs} - {0}) == 1:
            assert [lines_of(step.ir) for step in steps] == truth[BEFORE not in flags :], flags


@pytest.mark.needs_mlir_opt
def test_twins_each_get_their_own_dumps(tmp_path):
    source = module(*[module(function("f", "sin"))] * 2)
    specs = ["sccp", "builtin.module(func.func(cse))", "builtin.module(func.func(canonicalize))"]
    steps = read(tmp_path, mlir_opt(source, specs, AFTER).stderr).steps
    truth = [mlir_opt(source, specs[:count]).stdout for count in (1, 2, 3)]
    assert [lines_of(step.ir) for step in steps] == list(map(lines_of, truth))
    assert "is a guess" in steps[-1].notes[0]


@pytest.mark.needs_mlir_opt
def test_a_dump_that_fits_two_places_is_left_out(tmp_path):
    source = module(module(function("f", "sin")), module(function("f", "cos")))
    specs = ["sccp", "builtin.module(func.func(convert-math-to-llvm))", "cse"]
    run = mlir_opt(source, specs, AFTER)
    steps = read(tmp_path, run.stderr).steps
    assert [step.name for step in steps] == ["sccp", "cse"]
    assert lines_of(steps[-1].ir) == lines_of(run.stdout)
    assert "2 dumps (convert-math-to-llvm)" in steps[-1].notes[0]

    # With no module after them, the dumps are all there is to show.
    log = mlir_opt(source, specs[:2], AFTER).stderr
    _, *steps = read(tmp_path, log).steps
    assert [(step.ir, step.notes) for step in steps] == [
        (text, (caveats.ALONE,)) for text in dumps_in(log)[1:]
    ]


@pytest.mark.needs_mlir_opt
def test_a_log_that_starts_inside_a_module_says_what_it_lacks(tmp_path):
    source = module(module(function("f"), name="@a"), module(function("g"), name="@b"), function("main"))
    run = mlir_opt(source, ["builtin.module(cse)", "canonicalize"], AFTER)
    first, second = read(tmp_path, run.stderr).steps
    assert members_of(first.ir) == members_of(mlir_opt(source, ["builtin.module(cse)"]).stdout)[:3]
    assert caveats.INCOMPLETE in first.notes
    assert (lines_of(second.ir), second.notes) == (lines_of(run.stdout), ())


def test_a_pass_that_only_ran_the_failed_one_gets_no_finding(tmp_path):
    source = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = stablehlo.custom_call @foo(%x) : (tensor<4xf32>) -> tensor<4xf32>
      return %0 : tensor<4xf32>
    }"""
    command = [Path(sys.executable).with_name("iree-compile"), "-", "--compile-to=input", AFTER]
    (tmp_path / "a.log").write_text(
        subprocess.run(command, input=source, text=True, capture_output=True).stderr
    )
    run = tfviz.load(tmp_path / "a.log")
    assert [step.outcome for step in run.steps[-2:]] == ["failed", "failed"]
    assert [finding.cause for finding in run.findings] == ["invalid-ir", "not-portable"]
    assert f"{run.steps[-2].name} failed:\n" in str(run) and "--passes" not in str(run)


@pytest.mark.needs_mlir_opt
def test_a_dump_that_a_thread_prints_inside_another(tmp_path):
    source = module(module(function("f"), name="@a"), module(function("g"), name="@b"))
    run = mlir_opt(source, ["sccp", "builtin.module(cse)"], AFTER)
    root, first, second = re.split(r"(?=// -----// IR Dump)", run.stderr)[1:]
    banner, body = first.split("\n", 1)
    record = read(tmp_path, f"{root}{banner}\n{second}{body}")
    assert [step.name for step in record.steps] == ["sccp", "cse"]
    assert lines_of(record.steps[-1].ir) == lines_of(run.stdout)
    assert not record.notes


@pytest.mark.needs_mlir_opt
@pytest.mark.parametrize(
    ("specs", "is_reached"), [(["cse"], False), (["convert-math-to-llvm", "convert-func-to-llvm"], True)]
)
def test_a_target_is_reached_by_its_dialect(tmp_path, specs, is_reached):
    assert reaches_target(read(tmp_path, mlir_opt(function("main"), specs, AFTER).stderr).steps) == is_reached


def test_a_function_whose_name_an_inner_module_has_too_is_a_guess(tmp_path):
    function = "func.func @f() {\n  return\n}\n"
    banner = "// -----// IR Dump After CSE (cse) //----- //\n"
    whole = f"module {{\n{function}module @inner {{\n{function}}}\n}}\n"
    (log := tmp_path / "a.log").write_text(banner + whole + banner + function + banner + whole)
    assert any("Several ops are named @f" in note for note in tfviz.load(log).notes)
    log.write_text(banner + whole + banner + whole)
    assert not any("guess" in note for note in tfviz.load(log).notes)
