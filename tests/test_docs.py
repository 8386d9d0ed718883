import re
import runpy

import pytest
from support import ROOT

PAGES = sorted((ROOT / "docs" / "reference").glob("*.md"))
# An example that needs the user's own files or a large download is fenced as `py`.
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def marks(page):
    return pytest.mark.needs_mlir_opt if '"llvm"' in "".join(EXAMPLE.findall(page.read_text())) else ()


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=marks(page))
        for page in PAGES
        if EXAMPLE.search(page.read_text())
    ],
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # AutoGraph reads a function's source, so the examples need a file.
    script = tmp_path / "examples.py"
    script.write_text("\n".join(EXAMPLE.findall(page.read_text())))
    assert "tfviz" in runpy.run_path(str(script))


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md")]
    assert [page for page in pages if f"]({page}" not in readme] == []


def test_the_table_of_repairs_is_current():
    table = runpy.run_path(str(ROOT / "docs" / "repair_table.py"))
    assert table["PAGE"].read_text() == table["page"](), "Run: python docs/repair_table.py"
