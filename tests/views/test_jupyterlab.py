"""The widget in a running JupyterLab. The tests share one notebook, since a kernel is slow to start."""

import json
import re

import pytest
from browsing import PATIENCE_SECONDS, chromium, command, jupyter_lab, new_page
from exploring import LAYERS, attention, chosen_step, scope, step, tab
from playwright.sync_api import expect

pytestmark = pytest.mark.needs_browser

PATIENT = {"timeout": PATIENCE_SECONDS * 1000}
CELLS = [
    'import tfviz\nrun = tfviz.lower("net.mlir")\nfirst = run.explore()\nfirst',
    "second = run.explore()\nsecond",
    "empty = tfviz.explore()\nempty",
    'run.steps[-1].graph("net/layer_2")',
]
IN_KERNEL = """async (code) => {
  const { kernel } = window.jupyterapp.shell.currentWidget.sessionContext.session;
  const reply = await kernel.requestExecute({ code: "", user_expressions: { code } }).done;
  const { data, evalue } = reply.content.user_expressions.code;
  return data?.["text/plain"] ?? evalue;
}"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    (folder / "net.mlir").write_text(attention())
    (folder / "open.mlir").write_text(attention(1).replace("<2x", "<?x"))
    return folder


@pytest.fixture(scope="module")
def page(folder):
    with jupyter_lab(folder) as lab, chromium() as browser, new_page(browser, 1600, 1100) as page:
        lab.run_all(page, "explore.ipynb", CELLS)
        expect(page.locator(".tfviz[aria-busy=false]")).to_have_count(2, **PATIENT)
        expect(output(page, 3).locator("img")).to_be_visible(**PATIENT)
        yield page


def output(page, cell):
    return page.locator(".jp-Cell").nth(cell).locator(".jp-OutputArea")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def test_stepping_searching_and_selecting_reach_python_and_no_other_explorer(page):
    first, second = output(page, 0), output(page, 1)
    scope(first, "net/layer_0/mix").click()
    expect(first.locator(".op[data-name='tosa.exp']")).to_have_count(1)
    step(first, "import").click()
    page.keyboard.press("ArrowDown")
    expect(chosen_step(first)).to_have_text("cse")
    # These are also JupyterLab's keys for making cells and headings.
    cells = page.locator(".jp-CodeCell").count()
    for key in ("b", "2"):
        page.keyboard.press(key)
    expect(first.locator(".half.removed").first).to_contain_text("tf.Tanh")
    assert page.locator(".jp-CodeCell").count() == cells
    tab(first, "Graph").click()
    first.get_by_role("searchbox").fill("layer_6/mix/softmax")
    page.keyboard.press("Enter")
    expect(first.locator(".box.selected")).to_have_attribute("data-name", "tf.Softmax")
    selection = page.evaluate(IN_KERNEL, "first.step.name, first.op.origin, second.op")
    assert selection == "('cse', 'net/layer_6/mix/softmax', None)"
    expect(second.locator(".box.selected")).to_have_count(0)
    expect(second.locator(".op[data-name='tosa.exp']")).to_have_count(0)

    page.evaluate(IN_KERNEL, "setattr(first, 'op', run.steps[0].ops('net/layer_1/attention/again')[0])")
    expect(chosen_step(first)).to_have_text("import")
    expect(first.locator(".box.selected .caption")).to_have_text("again")


def test_passes_can_be_switched_off_moved_and_added(page):
    second = output(page, 1)
    press(second, "Passes")
    rows = second.locator(".tfviz-passes .widget-vbox > .widget-hbox")
    expect(rows.nth(14).get_by_role("textbox")).to_have_value("func.func(tosa-legalize-tf)")
    rows.nth(14).get_by_role("checkbox").uncheck()
    rows.nth(0).get_by_title("Remove").click()
    expect(rows).to_have_count(18)
    rows.nth(6).get_by_title("Move up").click()
    expect(rows.nth(5).get_by_role("textbox")).to_have_value("func.func(cse)")
    rows.nth(0).get_by_role("textbox").fill("no-such-pass")
    press(second, "Lower")
    expect(second.get_by_role("alert")).to_contain_text("Unknown pass 'no-such-pass'")
    expect(second.locator("header")).to_contain_text("75.0%")

    rows.nth(0).get_by_role("textbox").fill("symbol-dce")
    press(second, "Lower")
    expect(second.locator("header .coverage-figure strong")).to_have_text("0.0%", **PATIENT)
    expect(step(second, "cse").locator(".index")).to_have_text("6")
    second.get_by_placeholder("A pass, a pipeline or tf-opt flags").fill("--tosa-legalize-tf")
    press(second, "Add")
    press(second, "Lower")
    expect(second.locator("header")).to_contain_text("75.0%", **PATIENT)
    assert page.evaluate(IN_KERNEL, "second.lowering.passes[-1]") == "'func.func(tosa-legalize-tf)'"


def test_an_added_pass_comes_into_view_and_is_dragged_and_a_check_keeps_the_edits(page):
    second = output(page, 1)
    rows = second.locator(".tfviz-passes .widget-vbox > .widget-hbox")
    second.get_by_placeholder("A pass, a pipeline or tf-opt flags").fill("sccp")
    page.keyboard.press("Enter")
    expect(rows.last.get_by_role("textbox")).to_have_value("sccp")
    expect(rows.last).to_be_in_viewport()
    expect(second.locator(".tfviz-stale")).to_be_visible()
    rows.last.locator(".tfviz-grip").drag_to(rows.nth(-3))
    expect(rows.nth(-3).get_by_role("textbox")).to_have_value("sccp")
    press(second, "Check")
    expect(second.locator("[data-finding=check]")).to_be_visible(**PATIENT)
    expect(rows.nth(-3).get_by_role("textbox")).to_have_value("sccp")
    tab(second, "Graph").click()


def test_the_repair_switch_shows_before_and_after_and_the_result_checks(page):
    first = output(page, 0)
    first.get_by_label("Repair", exact=True).check()
    expect(first.locator(".outcome")).to_contain_text([f"▲ {LAYERS} left", "complete"], **PATIENT)
    press(first, "Check")
    expect(first.locator("header .badge")).to_have_text(["complete", "match"], **PATIENT)
    expect(first.locator("[data-finding=check] tbody .badge")).to_have_text("match")


def test_an_empty_explorer_starts_from_its_controls(page):
    empty = output(page, 2)
    press(empty, "Lower")
    expect(empty.get_by_role("alert")).to_contain_text("no model")
    empty.get_by_label("Model").fill("open.mlir")
    empty.get_by_label("Target").select_option("stablehlo")
    empty.get_by_label("Inputs").fill("x = 5, 2, 3, 4")
    page.keyboard.press("Enter")
    expect(empty.locator("h1")).to_have_text("open.mlir→StableHLO", **PATIENT)
    expect(empty.locator(".inputs")).to_contain_text("5x2x3x4")
    expect(empty.locator(".op[data-name^='stablehlo.']").first).to_be_visible()


def test_a_check_from_python_reaches_the_header(page):
    page.evaluate(IN_KERNEL, "empty.lowering.check()")
    expect(output(page, 2).locator("header .badge")).to_have_text(["complete", "match"], **PATIENT)


def test_end_here_cuts_the_model_at_the_selected_op(page):
    empty = output(page, 2)
    empty.get_by_role("searchbox").fill("stablehlo.tanh")
    page.keyboard.press("Enter")
    press(empty, "End here")
    expect(empty.get_by_label("Outputs")).to_have_value(re.compile("net/layer_0/attention/"))
    expect(empty.locator("header")).to_contain_text("values not checked", **PATIENT)
    expect(empty.locator(".op[data-name='stablehlo.dot_general']")).to_have_count(0)


def test_the_dark_theme_reaches_the_graph(page):
    command(page, "apputils:change-theme", theme="JupyterLab Dark")
    expect(output(page, 1).locator(".canvas")).to_have_css("background-color", "rgb(33, 33, 33)")
    expect(output(page, 1).locator(".op.left .frame").first).to_have_css("stroke", "rgb(255, 128, 104)")


def test_the_saved_notebook_has_a_static_summary_and_no_warning(page, folder):
    page.evaluate("window.jupyterapp.commands.execute('docmanager:save').then(() => null)")
    cells = json.loads((folder / "explore.ipynb").read_text())["cells"]
    outputs = [each for cell in cells for each in cell["outputs"]]
    assert {each["output_type"] for each in outputs} == {"execute_result", "display_data"}
    summary = "".join(outputs[1]["data"]["text/html"])
    assert "tf.BatchMatMulV2" in summary and "<script" not in summary
    expect(output(page, 0).locator(".tfviz-fallback")).to_be_hidden()


def test_after_a_restart_it_says_what_to_do_and_a_reopened_notebook_has_the_summary(page):
    page.evaluate("window.jupyterapp.shell.currentWidget.sessionContext.restartKernel().then(() => null)")
    step(output(page, 2), "import").click()
    tab(output(page, 2), "IR").click()
    expect(output(page, 2).get_by_text("Run the cell again")).to_be_visible(**PATIENT)
    page.evaluate("window.jupyterapp.commands.execute('docmanager:save').then(() => null)")
    page.reload()
    fallback = output(page, 0).locator(".tfviz-fallback")
    expect(fallback).to_be_visible(**PATIENT)
    expect(fallback).to_contain_text("Run this cell again")
    expect(fallback).to_contain_text("tf.BatchMatMulV2")
