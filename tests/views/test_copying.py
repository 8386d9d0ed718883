"""What "Copy as" and the IR tab give. Each copied script is run."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from exploring import MARKUP, attention, dense_graph, step, tab
from playwright.sync_api import expect
from support import CASES, traced

import tfviz
from tfviz.cli import main
from tfviz.record.sharing import shareable
from tfviz.sources import huggingface
from tfviz.views.commands import as_command, as_python

BLANK = re.compile(r"\.\.\.(?=,  # Fill in: )")
NPU = 'name = "NPU"\nbase = "tosa"\nwithout = ["sigmoid"]'
RELU = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = "tf.Relu"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}"""


@pytest.fixture(autouse=True, scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secret project")
    (folder / "dense.pbtxt").write_text(dense_graph())
    (folder / "npu.toml").write_text(NPU)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        yield folder


def executed(script, *values):
    """Runs `script` with `values` in its blanks, beside variables that it must not take for them."""
    places = iter(range(len(values)))
    names = {"values": values, "model": RELU, "backend": "tosa", "inputs": None}
    exec(BLANK.sub(lambda _: f"values[{next(places)}]", script) if values else script, names)
    return names["run"]


def assert_reproduces(run, script, *values):
    """The script refuses to run with a blank, and with `values` in them it gives `run` and its file."""
    assert len(BLANK.findall(script)) == len(values)
    if values:
        with pytest.raises(tfviz.InputError, match=r"`\.\.\.`|Ellipsis"):
            executed(script)
    again = executed(script, *values)
    assert [step.ir for step in again.steps] == [step.ir for step in run.steps]
    assert (again.target, again.status, again.last_check.outcome) == (run.target, "complete", "match")
    run.write("expected.mlir")
    file = Path(re.search(r'run.write\("(.*)"\)', script)[1])
    assert file.read_text() == Path("expected.mlir").read_text()
    file.unlink()


@pytest.mark.parametrize(
    ("source", "target", "options"),
    [
        (RELU, "stablehlo", {}),
        ("dense.pbtxt", "npu.toml", {"inputs": {"product": (2, 20)}, "outputs": "hidden"}),
        ("dense.pbtxt", tfviz.Backend("It's\u2028 mine", dtypes=["fp32", "int8"], max_rank=4), {}),
        (RELU, "tosa", {"repair": ["narrow-floats"]}),
    ],
    ids=["text", "cut", "backend", "lossy"],
)
def test_what_can_be_spelled_runs_as_it_is(source, target, options):
    run = tfviz.lower(source, target, **options)
    script = run.explore()._python()
    assert_reproduces(run, script)
    assert executed(script.partition("run.check")[0])._record.backend == run._record.backend


def test_the_command_checks_and_writes(capsys):
    run = tfviz.lower("dense.pbtxt", "npu.toml", inputs={"product": (2, 20)})
    run.check(seed=3, tolerance=0.01)
    run.write("expected.mlir")
    assert main([*shlex.split(as_command(run._record))[1:], "--save", "again.tfviz"]) == 0
    assert Path("dense-NPU.mlir").read_text() == Path("expected.mlir").read_text()
    assert tfviz.load("again.tfviz").last_check.arguments == {"seed": 3, "tolerance": 0.01}


def test_a_live_model_a_rule_a_repair_and_arrays_are_blanks():
    function = traced(lambda x: x + 1, (4,))
    own = tfviz.repair("tf.AddV2", name="own")(lambda op, build: None)
    backend = tfviz.Backend.read("npu.toml", rule=lambda op: None)
    run, arrays = tfviz.lower(function, backend, repair=[own]), {"x": np.ones(4, "float32")}
    run.check(arrays)
    assert_reproduces(run, run.explore()._python(), function, backend.rule, own, arrays)
    assert as_command(run._record) == ""


def test_a_config_or_its_folder_is_never_taken_for_an_architecture(folder):
    import transformers

    sizes = {"hidden_size": 8, "num_attention_heads": 2, "intermediate_size": 8, "vocab_size": 10}
    config = transformers.BertConfig(num_hidden_layers=1, max_position_embeddings=32, **sizes)
    run = tfviz.lower(config, passes="symbol-dce")
    script = as_python(run._record).partition("run.check")[0]
    with pytest.raises(tfviz.InputError, match=r"`source` still has `\.\.\.`"):
        executed(script)
    assert executed(script, config).steps[-1].ir == run.steps[-1].ir
    assert all(line.startswith("# ") for line in as_command(run._record).splitlines())

    # A survey gives its models in this form. Without its folders, this path is an architecture's name.
    config.save_pretrained(folder / "bert")
    run = tfviz.lower(huggingface.recognise(folder / "bert"), passes="symbol-dce")
    assert executed(as_python(run._record).partition("run.check")[0]).steps[-1].ir == run.steps[-1].ir
    with pytest.raises(tfviz.InputError, match="still has"):
        executed(as_python(shareable(run._record)))


def test_a_shared_script_has_no_folder_and_no_text_and_takes_no_file_of_the_same_name(folder):
    run = tfviz.lower(folder / "dense.pbtxt", folder / "npu.toml")
    assert_reproduces(run, as_python(run._record))
    shared = shareable(shareable(run._record))
    assert "secret" not in as_python(shared) + as_command(shared)
    assert_reproduces(run, as_python(shared), folder / "dense.pbtxt")
    assert "tf.Relu" not in as_python(shareable(tfviz.lower(RELU)._record))


def test_a_log_is_opened_by_its_path_and_for_its_target(folder):
    log = folder / "dump.log"
    log.write_bytes((CASES / "hoisted-op.log").read_bytes())
    run = tfviz.load(log, "stablehlo")
    shared = shareable(run._record)
    for again in (executed(as_python(run._record)), executed(as_python(shared), log)):
        assert (again.target, again.steps[-1].ir) == ("stablehlo", run.steps[-1].ir)
    assert "secret" not in repr(shared.arguments)


def test_no_name_escapes_from_a_comment():
    own = tfviz.repair("tf.Softmax", name="own")(lambda op, build: None)
    record = tfviz.lower(attention(1), repair=[own], passes="cse")._record
    hostile = f"{MARKUP}\nprint(1 / 0); echo ran\r"
    record = type(record)(**vars(record) | {"source": hostile, "arguments": {"output": [hostile]}})
    with pytest.raises(tfviz.InputError, match="still has"):
        executed(as_python(record))
    shell = subprocess.run(["sh", "-c", as_command(record)], capture_output=True, check=True)
    assert shell.stdout + shell.stderr == b""


@pytest.mark.needs_browser
@pytest.mark.slow
def test_a_report_marks_text_with_stand_ins_or_elided_constants_and_no_other(opened):
    def downloaded(page):
        expect(page.locator("[aria-busy=false]")).to_be_visible()
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").click()
        return download.value.path().read_text()

    page = opened(tfviz.lower("dense.pbtxt").to_html(), width=450)
    tab(page, "IR").click()
    mark = "// Not the real module: its weights are stand-ins.\n"
    assert downloaded(page).startswith(mark)
    step(page, "import").click()
    text = downloaded(page)
    assert text.startswith(mark)
    expect(page.locator(".weight-mark")).to_be_in_viewport(ratio=1)
    page.locator(".row:has(.weight-mark)").evaluate("(row) => getSelection().selectAllChildren(row)")
    page.get_by_label("IR text").focus()
    page.keyboard.press("Control+c")
    assert page.evaluate("navigator.clipboard.readText()").startswith(mark)

    table = (
        f'%c = "tf.Const"() {{value = dense<{list(range(100))}> : tensor<100xi32>}} : () -> tensor<100xi32>'
    )
    constant = f"func.func @main() -> tensor<100xi32> {{\n{table}\nreturn %c : tensor<100xi32>\n}}"
    for source, start in (
        (constant, "// Not the real module: some of its constants are elided."),
        (RELU, "module"),
    ):
        page = opened(tfviz.lower(source).to_html())
        tab(page, "IR").click()
        assert downloaded(page).startswith(start)


@pytest.mark.needs_browser
@pytest.mark.needs_mlir_opt
def test_stand_ins_that_have_become_globals_are_marked_too(opened):
    page = opened(tfviz.lower("dense.pbtxt", "llvm", inputs={"x": (1, 20)}).to_html())
    tab(page, "IR").click()
    expect(page.get_by_role("note")).to_contain_text("its weights are stand-ins")
