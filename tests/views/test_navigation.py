"""The exported file's address, the steps of a comparison, and a search for what has gone."""

import re
from dataclasses import replace

import pytest
from exploring import LOOP, attention, chosen_step, lowered, record, step, tab
from playwright.sync_api import expect

import tfviz
from tfviz.record.comparison import Pair
from tfviz.views import report

pytestmark = pytest.mark.needs_browser

SMALL = attention(2)
# All that says which view is on the screen.
SEEN = """() => {
  const all = (selector, read) => [...document.querySelectorAll(selector)].map(read);
  return [
    all("[aria-selected=true], [aria-pressed=true], .side, .half.selected", (each) => each.textContent),
    all("select, input", (each) => each.value),
    all(".canvas", (each) => each.querySelector(".box.selected")?.dataset.name ?? ""),
    all(".main table, .main .code", (each) => each.className),
  ];
}"""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def seen(page):
    page.wait_for_selector("[aria-busy=false]")
    return page.evaluate(SEEN)


def travelled(page, way):
    """Goes `back` or `forward`, and returns what is then seen."""
    page.evaluate(f"new Promise((done) => {{ onpopstate = done; history.{way}(); }})")
    return seen(page)


def assert_each_view_comes_back(page, actions):
    """Each action is one entry in the history, and its address alone gives the same view in a new page."""
    views = [(seen(page), page.evaluate("location.href"))]
    for action in actions:
        action()
        views.append((seen(page), page.evaluate("location.href")))
        assert views[-1][0] != views[-2][0]
    assert [travelled(page, "back") for _ in actions] == [view for view, _ in views[-2::-1]]
    assert [travelled(page, "forward") for _ in actions] == [view for view, _ in views[1:]]
    for view, address in views[1:]:
        page.evaluate("(address) => history.replaceState(null, '', address)", address)
        page.reload()
        assert seen(page) == view, address


@pytest.mark.slow
def test_the_address_holds_the_whole_comparison(opened):
    page = opened(tfviz.compare(lowered(SMALL), lowered(SMALL, repair=True)).to_html())
    left, right = page.locator(".canvas").all()
    assert_each_view_comes_back(
        page,
        [
            lambda: press(page, "First difference"),
            lambda: left.locator(".op[data-name='tosa.tanh']").click(),
            lambda: right.locator(".op[data-name='tf.Tanh']").click(),
            lambda: press(page, "Ops"),
            lambda: page.locator(".ops td.left button").first.click(),
            lambda: press(page, "Text"),
            lambda: page.get_by_label("Step of the first").select_option("0"),
        ],
    )


def test_the_address_holds_the_colouring_and_the_steps_and_functions_of_a_diff(opened):
    page = opened(lowered(LOOP).to_html())
    assert_each_view_comes_back(
        page,
        [
            lambda: page.get_by_label("Colour by").select_option("bytes"),
            lambda: tab(page, "Diff").click(),
            lambda: page.get_by_label("From", exact=True).select_option("0"),
            lambda: press(page, "Graphs"),
            lambda: page.get_by_label("Function").first.select_option("@goes_on#1"),
            lambda: page.locator(".op[data-name='tf.Less']").click(),
        ],
    )
    tab(page, "Graph").click()
    expect(page.get_by_label("Colour by")).to_have_value("bytes")
    entries = page.evaluate("history.length")
    page.get_by_role("searchbox").press_sequentially("exp")
    expect(page).to_have_url(re.compile("search=exp$"))
    assert page.evaluate("history.length") == entries


def test_each_side_of_a_comparison_is_named_and_has_steps_to_choose(opened):
    first, second = (lowered(SMALL, passes=passes) for passes in ("cse,tosa-legalize-tf", "tosa-legalize-tf"))
    page = opened(tfviz.compare(first, second).to_html())
    expect(page.locator(".side-title")).to_have_text(["First: with cse", "Second: without cse"])
    expect(page.locator(".steps h2")).to_have_text("Steps of the second")
    expect(chosen_step(page)).to_have_text(second.steps[-1].name)
    page.get_by_label("Step of the first").select_option("1")
    step(page, "import").click()
    expect(page.get_by_label("Step of the second")).to_have_value("0")
    expect(page.get_by_label("Step of the first")).to_have_value("1")
    # The second still has the two spare ops that cse removes.
    expect(page.locator(".compare-tab .bar .delta.added")).to_have_text("+2 added")
    expect(page.locator(".side section:has-text('Added') .op-count")).to_have_text(["tf.Tanh+2"])
    page.keyboard.press("ArrowRight")
    expect(page.get_by_label("Step of the second")).to_have_value("1")
    page.evaluate("location.hash = 'tab=compare&left-step=99&left-op=99999'")
    expect(page.get_by_role("button", name="At the end")).to_have_attribute("aria-pressed", "true")


def test_a_pair_of_steps_that_the_file_left_out_is_not_shown_as_equal(opened, monkeypatch):
    monkeypatch.setattr(report, "_COMPARED_OPS", 0)
    page = opened(lowered(SMALL, repair=True).to_html())
    tab(page, "Repairs").click()
    expect(page.locator(".side-title")).to_have_text(["First: without repairs", "Second: with repairs"])
    expect(page.get_by_label("Step of the first").locator("option").first).to_be_disabled()
    step(page, "import").click()
    expect(page.locator(".compare-tab .bar")).to_contain_text("not compared in this file")
    expect(page.locator(".canvas .added, .canvas .removed, .bar .delta")).to_have_count(0)
    press(page, "Text")
    expect(page.get_by_role("tabpanel")).to_contain_text("leaves out the diff")


@pytest.mark.parametrize(
    ("first", "second", "titles"),
    [
        ({}, {}, ("", "")),
        ({"source": "a.pb"}, {"source": "b.pb"}, ("a.pb", "b.pb")),
        ({}, {"target": "stablehlo", "pipeline": ()}, ("to tosa", "to stablehlo")),
        ({"pipeline": ("a", "b")}, {"pipeline": ("b", "a")}, ("a before b", "b before a")),
        ({"pipeline": ("a{n=1}",)}, {"pipeline": ("a{n=2}",)}, ("with a{n=1}", "with a{n=2}")),
        ({"pipeline": ("a", "a")}, {"pipeline": ("a",)}, ("with one more a", "without one more a")),
        ({}, {"arguments": {"input": ["x=1x8"]}}, ("default inputs", "x=1x8")),
        ({"versions": {"tf": "2.17"}}, {"versions": {"tf": "2.18"}}, ("tf 2.17", "tf 2.18")),
    ],
)
def test_a_side_is_named_by_what_differs(first, second, titles):
    assert Pair(*(replace(record(SMALL), **changes) for changes in (first, second))).titles == titles


def test_a_search_says_which_steps_have_an_op_that_has_gone_and_leads_there(opened):
    run = lowered(SMALL)
    page = opened(run.to_html())
    last = run.steps["tosa-legalize-tf"].index - 1
    notice, box = page.locator(".other-steps"), page.get_by_role("searchbox")
    box.fill("tf.softmax")
    expect(notice).to_have_text(
        f"tf.softmax is not in this step. It is in steps 0 (import) to {last} ({run.steps[last].name}), "
        f"and gone after step {last + 1} (tosa-legalize-tf)."
    )
    notice.get_by_title("Show this step's diff").click()
    expect(page.locator(".half.removed.selected")).to_contain_text("tf.Softmax")
    tab(page, "Graph").click()
    box.press("Enter")
    expect(chosen_step(page)).to_have_text(run.steps[last].name)
    expect(page.locator(".box.selected")).to_have_attribute("data-name", "tf.Softmax")
    expect(notice).to_be_hidden()
    # A source node is no op's name, so every step has to be read for it.
    box.fill("layer_1/attention/again")
    press(page, "Search the text of every step")
    expect(notice).to_contain_text("(cse).")
    press(page, "0 (import)")
    expect(page.locator(".box.selected .caption")).to_have_text("again")
    box.fill("nowhere")
    box.press("Enter")
    expect(notice).to_have_text("nowhere is not in this step, nor in any other.")
