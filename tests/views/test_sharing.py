"""The exported file on loops, comparisons and colours, and as a thing to pass on."""

import base64
import gzip
import re

import pytest
from exploring import LAYERS, LOOP, attention, chosen_step, lowered, scope, step, tab
from playwright.sync_api import expect
from support import CASES

import tfviz

pytestmark = pytest.mark.needs_browser

CALLS = """
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = func.call @inner(%x) : (tensor<4xf32>) -> tensor<4xf32> loc("first")
  %b = func.call @inner(%a) : (tensor<4xf32>) -> tensor<4xf32> loc("second")
  return %b : tensor<4xf32>
}
func.func private @inner(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = "tf.Exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def test_blocks_and_branches_are_drawn_and_a_counter_is_no_input(opened):
    page = opened(lowered(LOOP, "llvm").to_html())
    step(page, "convert-scf-to-cf").click()
    blocks = lowered(LOOP, "llvm").steps["convert-scf-to-cf"].ir.count("  ^bb") + 1
    expect(page.locator(".scope.basic-block")).to_have_count(blocks)
    expect(page.locator(".box.input")).to_have_count(1)
    expect(page.locator(".canvas")).to_contain_text("true")
    expect(page.locator(".op[data-name='arith.cmpi'] .caption").first).to_contain_text("slt")
    tab(page, "Diff").click()
    expect(page.locator(".half.added", has_text="^bb1")).not_to_have_count(0)
    step(page, "reconcile-unrealized-casts").click()
    tab(page, "Graph").click()
    expect(page.locator(".op[data-name='llvm.call'] .caption").first).to_contain_text("@malloc")
    expect(page.locator(".op[data-name='llvm.icmp'] .caption").first).to_contain_text(
        re.compile("slt.*◆ = 4")
    )


def test_islands_are_drawn_where_they_are_left(opened):
    text = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = tf_executor.graph {
        %y, %c = tf_executor.island wraps "tf.Exp"(%x) : (tensor<4xf32>) -> tensor<4xf32>
        tf_executor.fetch %y : tensor<4xf32>
      }
      return %0 : tensor<4xf32>
    }"""
    page = opened(lowered(text, passes="tosa-legalize-tf").to_html())
    expect(page.locator(".canvas")).to_contain_text("island")


def test_following_an_op_selects_what_it_became_and_a_log_admits_its_guesses(opened):
    page = opened(tfviz.lower(CASES / "called-twice.mlir").to_html())
    step(page, "import").click()
    page.get_by_role("searchbox").fill("tf.Tanh")
    page.keyboard.press("Enter")
    step(page, "tosa-legalize-tf").click()
    expect(page.locator(".box.selected").first).to_have_attribute("data-name", "tosa.tanh")
    expect(page.locator(".guess")).to_have_count(0)
    page = opened(tfviz.load(CASES / "cast-on-index-tensor.log").to_html())
    page.get_by_role("searchbox").fill("tf.Cast")
    page.keyboard.press("Enter")
    expect(page.locator(".guess").first).to_be_visible()


def test_a_comparison_searches_and_selects_on_the_left_and_leaves_a_loop_body(opened):
    page = opened(tfviz.compare(lowered(LOOP), lowered(LOOP, "stablehlo")).to_html())
    expect(page.locator(".outcome")).to_contain_text(["partial", "complete"])
    left = page.locator(".canvas").first
    left.locator(".op.left .frame").click(position={"x": 10, "y": 8})
    expect(left.locator(".box.selected")).to_have_attribute("data-name", "tf.While")
    page.get_by_role("searchbox").fill("tosa.exp")
    page.keyboard.press("Enter")
    expect(left.locator(".box.selected")).to_have_attribute("data-name", "tosa.exp")
    press(page, "‹ Back")
    expect(left.locator(".box.selected")).to_have_attribute("data-name", "tf.While")
    press(page, "Ops")
    expect(page.get_by_role("tabpanel").locator("tbody tr").first).to_contain_text("tf.While")
    press(page, "Text")
    press(page, "First difference")
    expect(page.locator(".half.added").first).to_be_visible()


def test_closed_scopes_sum_their_cost(opened):
    page = opened(lowered().to_html())
    page.get_by_label("Colour by").select_option("products")
    # Two products of 2x2x3x3x4 in each layer.
    expect(scope(page, "net/layer_3")).to_contain_text("288")
    expect(page.locator(".colour-legend")).to_contain_text("2.3 k")
    page.get_by_label("Colour by").select_option("error")
    expect(page.locator(".colour-legend")).to_contain_text("Run a check first")


def test_the_result_of_a_call_counts_once_toward_the_bytes(opened, tmp_path):
    x = "tensor<8xf32>"
    (tmp_path / "a.mlir").write_text(
        f"func.func @main(%x: {x}) -> {x} {{\n%0 = call @f(%x) : ({x}) -> {x}\nreturn %0 : {x}\n}}\n"
        f"func.func private @f(%x: {x}) -> {x} {{\n%0 = math.tanh %x : {x}\nreturn %0 : {x}\n}}"
    )
    page = opened(tfviz.load(tmp_path / "a.mlir").to_html())
    page.get_by_label("Colour by").select_option("bytes")
    expect(page.locator(".colour-legend strong")).to_contain_text(": 32 B")


def test_after_a_mismatch_the_colours_show_where_the_error_starts(opened):
    @tfviz.repair("tf.Softmax")
    def damaged(op, build):
        return build.apply("Sigmoid", *op.operands) if "layer_1" in op.origin else None

    run = tfviz.lower(attention(3), repair=[damaged])
    assert run.check().outcome == "mismatch"
    page = opened(run.to_html())
    expect(page.get_by_label("Colour by")).to_have_value("error")
    press(page, "Close all")
    scope(page, "net").click()
    for layer, levels in enumerate(["[01]", "4", "[34]"]):
        expect(scope(page, f"net/layer_{layer}")).to_have_class(re.compile(f"level-{levels}"))


def test_the_address_survives_a_reload_and_back(opened):
    page = opened(lowered().to_html())
    step(page, "cse").click()
    page.get_by_role("searchbox").fill("layer_6/mix/softmax")
    page.keyboard.press("Enter")
    expect(page.locator(".box.selected")).to_have_count(1)
    tab(page, "IR").click()
    expect(page).to_have_url(re.compile(r"#step=8&tab=ir&function=.*&op=\d+"))
    page.reload()
    expect(tab(page, "IR")).to_have_attribute("aria-selected", "true")
    page.go_back()
    expect(chosen_step(page)).to_have_text("cse")
    expect(page.locator(".box.selected")).to_have_attribute("data-name", "tf.Softmax")
    page.evaluate("location.hash = 'step=999&tab=none&op=-1&function=x'")
    expect(chosen_step(page)).to_have_text("tosa-legalize-tf")


def test_the_whole_module_is_copied_and_downloaded_under_a_name_of_its_own(opened):
    run = lowered(attention(60))
    page = opened(run.to_html())
    tab(page, "IR").click()
    names = set()
    for name in ("import", "cse"):
        step(page, name).click()
        expect(page.locator("[aria-busy=false]")).to_be_visible()
        with page.expect_download() as download:
            press(page, "Download")
        names.add(download.value.suggested_filename)
        text = download.value.path().read_text()
        assert tfviz.lower(text, passes="symbol-dce").steps[0].counts == run.steps[name].counts
    press(page, "Copy")
    assert page.evaluate("navigator.clipboard.readText()") == text and len(names) == 2


def test_a_report_has_none_of_the_authors_folders(tmp_path):
    source = tmp_path / "secret-project" / "net.mlir"
    source.parent.mkdir()
    source.write_text(LOOP)
    text = tfviz.lower(source).to_html()
    parts = [
        gzip.decompress(base64.b64decode(one)).decode() for one in re.findall("data-part=.*?>(.*?)<", text)
    ]
    assert "net.mlir" in parts[0] and not any("secret-project" in one for one in (text, *parts))


def test_search_marks_a_call_and_back_returns_to_the_one_that_was_entered(opened):
    page = opened(lowered(CALLS, passes="tosa-legalize-tf").to_html())
    page.get_by_role("searchbox").fill("tosa.exp")
    expect(page.locator(".op.found[data-name='func.call']")).to_have_count(2)
    page.keyboard.press("Escape")
    expect(page.get_by_role("searchbox")).not_to_be_focused()
    page.locator(".op[data-name='func.call']", has_text="second").locator(".chip").click()
    press(page, "‹ Back")
    expect(page.locator(".box.selected .caption")).to_have_text("second")


def test_search_in_a_diff_finds_what_was_removed(opened):
    page = opened(lowered().to_html())
    tab(page, "Diff").click()
    page.get_by_role("searchbox").fill("tf.Softmax")
    expect(page.locator(".finder")).to_contain_text(f"{LAYERS}")
    page.keyboard.press("Enter")
    expect(page.locator(".half.removed.selected")).to_contain_text("tf.Softmax")


def test_layers_with_gaps_are_listed_and_more_opens(opened):
    text = attention(3).replace("layer_1/", "layer_7/").replace("layer_2/", "layer_11/")
    expect(opened(lowered(text).to_html()).locator(".place")).to_contain_text(re.compile(r"\{0, ?7, ?11\}"))
    page = opened(lowered(LOOP, "llvm").to_html())
    page.get_by_role("button", name=re.compile(r"and \d+ more")).click()
    expect(page.locator(".side")).to_contain_text("llvm.intr.exp")


def test_another_tools_log_is_offered_no_tf_opt_command(opened):
    page = opened(tfviz.load(CASES / "hoisted-op.log").to_html())
    press(page, "Copy as…")
    expect(page.locator(".popup").first).to_contain_text("tfviz")
    expect(page.locator(".popup").first).not_to_contain_text("tf-opt")


def test_without_scripts_it_says_to_trust_the_page(browser, tmp_path):
    lowered().to_html(tmp_path / "report.html")
    with browser.new_context(java_script_enabled=False) as context:
        page = context.new_page()
        page.goto((tmp_path / "report.html").as_uri())
        assert "Trust HTML" in page.locator("#explorer").inner_text()


@pytest.mark.parametrize("name", ["Graph", "Diff", "Compare"])
def test_it_fits_450_pixels(opened, name):
    page = opened(tfviz.compare(lowered(), lowered(repair=True)).to_html(), width=450)
    tab(page, name).click()
    expect(page.locator("[aria-busy=false]")).to_be_visible()
    parts = page.locator("[role=tab], header button, header .badge, h1, .bar button")
    boxes = [box for part in parts.all() if (box := part.bounding_box())]
    assert all(box["x"] >= 0 and box["x"] + box["width"] <= 450 for box in boxes)
    press(page, "Full screen")
    page.wait_for_function("() => document.fullscreenElement?.id === 'explorer'")
