from contextlib import ExitStack

import pytest
from browsing import chromium, offline_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def opened(browser, tmp_path):
    with ExitStack() as pages:

        def open_(text, **options):
            file = tmp_path / "report.html"
            file.write_text(text, encoding="utf-8")
            page = pages.enter_context(offline_page(browser, file, **options))
            page.wait_for_selector("[aria-busy=false]")
            return page

        yield open_
