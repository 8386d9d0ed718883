"""Chromium and JupyterLab for the browser tests, the explorer's benchmark and the README's screenshot."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import nbformat
import psutil
from playwright.sync_api import expect, sync_playwright

# Only a failing test waits this long, and a loaded machine needs it to import TensorFlow.
PATIENCE_SECONDS = 120
expect.set_options(timeout=PATIENCE_SECONDS * 1000 / 4)

_LAB_SETTINGS = {
    # Cells outside the window are otherwise not in the page.
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false"},
}


def installed_chromium():
    """`TFVIZ_CHROMIUM`, or a Chromium on PATH. The headless shell comes first, as it opens pages faster."""
    on_path = map(shutil.which, ("chromium-headless-shell", "chromium", "chromium-browser"))
    return os.environ.get("TFVIZ_CHROMIUM") or next(filter(None, on_path), None)


@contextmanager
def chromium():
    """The installed Chromium, or Playwright's own. It reaches only 127.0.0.1."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=installed_chromium(),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        yield browser
        browser.close()


@contextmanager
def new_page(browser, width=1400, height=900, **options):
    """A page in a profile of its own. An uncaught JavaScript error in it fails the block."""
    viewport = {"width": width, "height": height}
    permissions = ["clipboard-read", "clipboard-write"]
    with browser.new_context(viewport=viewport, permissions=permissions, **options) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000 / 4)
        page = context.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error.stack or error.message))
        try:
            yield page
        finally:
            assert not errors, "\n".join(errors)


@contextmanager
def offline_page(browser, file, **options):
    """`file`, opened with no network. A request for anything else, or a console error, fails the block."""
    address = Path(file).resolve().as_uri()
    with new_page(browser, offline=True, **options) as page:
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.goto(address)
        yield page
        assert [
            url
            for url in requests
            if url.partition("#")[0] != address and not url.startswith(("blob:", "data:"))
        ] == []
        assert complaints == []


@dataclass(frozen=True)
class Lab:
    folder: Path
    url: str
    token: str

    def run_all(self, page, name, cells):
        """Write a notebook of code `cells`, open it, and choose Run All Cells."""
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
        notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        nbformat.write(notebook, self.folder / name)
        page.goto(f"{self.url}lab/workspaces/{Path(name).stem}/tree/{name}?token={self.token}")
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        page.wait_for_function(f"{kernel}?.status === 'idle'", timeout=PATIENCE_SECONDS * 1000, polling=200)
        command(page, "notebook:run-all-cells")


def command(page, name, **arguments):
    """Run one of JupyterLab's commands, such as `docmanager:save`, without waiting for it."""
    page.evaluate("([name, args]) => { window.jupyterapp.commands.execute(name, args); }", [name, arguments])


@contextmanager
def jupyter_lab(folder):
    """A JupyterLab on the loopback address that serves `folder` and ignores the user's own settings."""
    home = Path(folder) / ".jupyter"
    places = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    (home / "labconfig").mkdir(parents=True)
    (home / "labconfig/default_setting_overrides.json").write_text(json.dumps(_LAB_SETTINGS))
    # The server of Binder's image announces port 0 as it was given, and not the one that it got.
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [
        *("--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1", f"--port={port}"),
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    with (home / "log").open("w") as log:
        server = psutil.Popen(
            [sys.executable, "-m", "jupyterlab", *options],
            cwd=folder,
            env={**os.environ, **dict.fromkeys(places, str(home)), "JUPYTER_TOKEN": secrets.token_hex(16)},
            stdout=log,
            stderr=subprocess.STDOUT,
        )
    try:
        announced = _announcement(server, home)
        yield Lab(Path(folder), announced["url"], announced["token"])
    finally:
        if server.poll() is None:
            family = [server, *server.children(recursive=True)]
            server.terminate()
            for survivor in psutil.wait_procs(family, timeout=10)[1]:
                survivor.kill()


def _announcement(server, home):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        if "is running at" in (home / "log").read_text():
            # Some servers log that before they have written the file.
            with suppress(FileNotFoundError, json.JSONDecodeError):
                return json.loads((home / f"jpserver-{server.pid}.json").read_text())
        time.sleep(0.1)
    raise RuntimeError(f"JupyterLab did not start:\n{(home / 'log').read_text()}")
