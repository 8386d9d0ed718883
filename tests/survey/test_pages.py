"""The report and the widget, in a real browser."""

from dataclasses import replace

import pytest
from browsing import chromium, jupyter_lab, new_page, offline_page
from playwright.sync_api import expect
from surveying import HOSTILE, small_survey

from tfviz import limits
from tfviz.api.survey import Survey

pytestmark = pytest.mark.needs_browser

NAMES = "table.models tbody:visible .summary th"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "survey.html"
    small_survey().to_html(path)
    return path


def test_the_report_tells_the_whole_story_offline(browser, report):
    with offline_page(browser, report) as page:
        expect(page.locator(".card").first).to_contain_text("3 of 4 complete with repairs")
        expect(page.locator(".funnel b")).to_have_text(["4", "4", "4", "4", "1", "3", "3"])
        expect(page.locator(".next")).to_contain_text("Top blocker: tf.MatrixInverse")
        expect(page.locator("summary:visible code")).to_have_text(["tf.MatrixInverse"])
        expect(page.locator("[aria-pressed=true]")).to_have_text(["TOSA, repaired"] * 3)
        page.locator("#blockers").get_by_role("button", name="TOSA, stock").click()
        expect(page.locator("summary:visible code")).to_have_text(
            ["tf.Sqrt", "tf.MatMul", "tf.MatrixInverse"]
        )
        page.locator("summary", has_text="tf.MatMul").click()
        with page.expect_download() as download:
            page.locator("button:visible", has_text="Download").click()
        assert "tf.MatMul" in download.value.path().read_text()
        page.locator("#heat").get_by_role("button", name="TOSA, stock").click()
        expect(page.locator(".heat:visible td.miscompiled")).to_have_count(1)
        expect(page.locator("#method")).to_contain_text("tensorflow 2.18")
        expect(page.locator("img")).to_have_count(0)


def test_the_report_sorts_filters_and_opens_details_on_a_phone(browser, report):
    with offline_page(browser, report, width=400, color_scheme="dark") as page:
        page.locator(".models").get_by_role("button", name="Stock").click()
        expect(page.locator(NAMES)).to_have_text(
            ["missing.pb", "both.mlir", "sqrt.mlir", "transposing.mlir", HOSTILE]
        )
        page.get_by_label("Status").select_option("complete")
        page.get_by_label("Filter").fill("SQRT")
        expect(page.locator(NAMES)).to_have_text(["sqrt.mlir"])
        page.locator(NAMES).click()
        expect(page.locator(".details:visible")).to_contain_text("Match.")
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_the_filters_see_the_stock_columns_and_a_print_names_them(browser, report):
    with offline_page(browser, report, width=800) as page:
        assert page.locator(".scroll:has(.models)").evaluate("box => box.scrollWidth <= box.clientWidth")
        page.get_by_label("Status").select_option("wrong")
        page.get_by_label("Filter").fill("MatMul")
        expect(page.locator(NAMES)).to_have_text(["transposing.mlir"])
        expect(page.locator(".blocked:visible")).to_have_text("stock: tf.MatMul")
        page.emulate_media(media="print")
        expect(page.get_by_text("Filtered by “MatMul”, “wrong”: 1 of 5 rows.")).to_be_visible()


def test_a_row_of_the_report_opens_its_explorer(browser, report):
    with offline_page(browser, report) as page:
        page.locator(NAMES, has_text="both.mlir").click()
        explorer = page.frame_locator("iframe")
        explorer.get_by_role("tab", name="Findings").click()
        expect(explorer.get_by_text("tf.MatrixInverse").first).to_be_visible()
        expect(explorer.get_by_role("tab", name="Repairs")).to_be_visible()


def test_the_filter_and_a_rows_explorer_show_the_rows_check(browser, tmp_path):
    record = small_survey().record
    hostile, sqrt, *others = record.rows
    # A check on a shrunken config leaves the full-size lowering unchecked, as the stock one is here.
    shrunken = replace(hostile.result, lowering=hostile.stock.lowering, shrunken_check=True)
    mismatch = replace(sqrt.result, check=replace(sqrt.result.check, outcome="mismatch"))
    rows = (replace(hostile, result=shrunken), replace(sqrt, result=mismatch), *others)
    Survey(replace(record, rows=rows)).to_html(tmp_path / "a.html")
    with offline_page(browser, tmp_path / "a.html") as page:
        for words, names in {
            "mismatch": ["sqrt.mlir"],
            "not run": ["both.mlir", "missing.pb"],
            "Match": [HOSTILE, "transposing.mlir"],
        }.items():
            page.get_by_label("Filter").fill(words)
            expect(page.locator(NAMES)).to_have_text(names)
        page.locator(NAMES).first.click()
        header = page.frame_locator("iframe").locator("header").first
        expect(header).to_contain_text("match")
        expect(header).not_to_contain_text("not checked")


def test_the_report_keeps_its_explorers_within_their_budget(monkeypatch):
    whole = small_survey().to_html()
    assert whole.count('class="parts">') == 4 and "rows have one" not in whole
    one = len(whole.split('class="parts">')[3].partition("</script>")[0])
    monkeypatch.setattr(limits, "REPORTED_EXPLORER_BYTES", one)
    rows = small_survey().to_html().split("<tbody ")
    assert ["both.mlir" in row for row in rows if 'class="parts">' in row] == [
        True
    ] and "1 rows have one" in rows[0]


def test_the_report_is_whole_without_a_script(browser, report):
    with offline_page(browser, report, java_script_enabled=False) as page:
        expect(page.locator(".details:visible")).to_have_count(5)
        expect(page.locator(".heat:visible")).to_have_count(2)


def test_the_report_counts_what_was_imported_and_names_no_folder():
    report = small_survey().to_html()
    assert "<h1>4 TensorFlow models" in report
    assert small_survey().record.models[-1].source not in report


def test_a_survey_in_which_nothing_imported_has_every_view():
    record = small_survey().record
    nothing = Survey(replace(record, rows=record.rows[-1:]))
    assert "No model was lowered." in nothing.to_html()
    assert nothing.blockers().empty and nothing.matrix().shape == (1, 0)


@pytest.mark.slow
def test_a_row_of_the_widget_opens_its_explorer(browser, tmp_path):
    small_survey().save(tmp_path / "survey.tfviz")
    with jupyter_lab(tmp_path) as lab, new_page(browser) as page:
        lab.run_all(page, "survey.ipynb", ["import tfviz; tfviz.load('survey.tfviz').explore()"])
        page.locator(NAMES, has_text="missing.pb").click()
        expect(page.locator(".tfviz-survey .message")).to_contain_text("missing.pb cannot be opened")
        page.get_by_label("Status", exact=True).select_option("partial")
        page.locator(NAMES, has_text="both.mlir").click()
        expect(page.get_by_text("tosa-legalize-tf").first).to_be_visible(timeout=120_000)
