"""Each notebook's time and peak memory in JupyterLab on one CPU, as on Binder.

`python benchmarks/notebooks.py [FOLDER]` also puts a screenshot of each in FOLDER.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import nbformat
import psutil
from measure import tree_memory
from playwright.sync_api import Page

from tfviz.cli.lab import copy_notebooks

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))
from browsing import chromium, jupyter_lab, new_page  # noqa: E402

LONGEST_SECONDS = 900


def run(notebook: Path, page: Page, folder: str) -> tuple[float, int]:
    cells = [cell.source for cell in nbformat.read(notebook, 4).cells if cell.cell_type == "code"]
    copy_notebooks(Path(folder))
    os.environ["TFVIZ_CACHE"] = str(Path(folder, "cache"))
    with jupyter_lab(folder) as lab:
        (server,) = [child for child in psutil.Process().children() if "jupyterlab" in child.cmdline()]
        server.cpu_affinity(server.cpu_affinity()[:1])
        lab.run_all(page, "timed.ipynb", [*cells, "print('The', 'end')"])
        started = time.perf_counter()
        peak = 0
        while not page.get_by_text("The end", exact=True).count():
            if page.locator("[data-mime-type='application/vnd.jupyter.stderr'] >> text=Traceback").count():
                raise RuntimeError(f"{notebook.name} failed")
            if time.perf_counter() - started > LONGEST_SECONDS:
                raise TimeoutError(notebook.name)
            for _ in range(10):
                peak = max(peak, tree_memory(server))
                time.sleep(0.1)
        seconds = time.perf_counter() - started
        for pictures in sys.argv[1:]:
            page.wait_for_timeout(3000)
            page.screenshot(path=Path(pictures, f"{notebook.stem}.png"))
    return seconds, peak


def main() -> None:
    print("| notebook | time | peak memory |\n| --- | --- | --- |")
    with chromium() as browser:
        for notebook in sorted((ROOT / "notebooks").glob("*.ipynb")):
            with tempfile.TemporaryDirectory() as folder, new_page(browser, height=3000) as page:
                seconds, peak = run(notebook, page, folder)
            print(f"| {notebook.stem} | {seconds:.0f} s | {peak / 1e9:.2f} GB |", flush=True)


if __name__ == "__main__":
    main()
