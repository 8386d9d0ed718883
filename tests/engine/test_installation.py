"""The real uv installs small wheels from an index on this machine. `tests/separate` has the real pins."""

import io
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import psutil
import pytest

from tfviz.cli import main
from tfviz.engine import installation, uv
from tfviz.errors import InputError

WHEEL = "small-1.0-py3-none-any.whl"
INSTALL = """
import pathlib, resource, sys
from tfviz.engine import installation
installation.PINS = pathlib.Path(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, [int(sys.argv[2])] * 2)
installation.install()
"""


def wheel():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("small.py", "#" * 3_000_000)
        archive.writestr("small-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: small\nVersion: 1.0\n")
        archive.writestr("small-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("small-1.0.dist-info/RECORD", "")
    return content.getvalue()


class Index(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Authorization")))
        self.server.is_open.wait(30)
        body = wheel() if self.path.endswith(".whl") else f'<a href="/{WHEEL}">{WHEEL}</a>'.encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def index(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Index)
    server.requests, server.is_open, server.handle_error = [], threading.Event(), lambda *_: None
    server.is_open.set()
    server.address = f"127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "UV_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    (tmp_path / "pins.txt").write_text("small==1.0\n")
    monkeypatch.setattr(installation, "PINS", tmp_path / "pins.txt")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "my data"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv"))
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_RETRIES", "0")
    monkeypatch.setenv("PIP_INDEX_URL", f"http://me:secret@{server.address}/simple")
    installation._key.cache_clear()
    yield server
    installation._key.cache_clear()
    server.is_open.set()
    server.shutdown()


@pytest.fixture
def without_trial(monkeypatch):
    """An environment of one small package cannot import TensorFlow."""
    monkeypatch.setattr(installation, "_try_to_start", lambda engine: "")


def left():
    return sorted(place.name for place in installation.home().iterdir() if place.name != "lock")


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_it_follows_pips_index_and_says_what_it_does_without_the_password(index, without_trial, capsys):
    shown = []
    with installation.reporting_to(lambda *progress: shown.append(progress)):
        engine = installation.install()
    said = capsys.readouterr().err
    assert engine.version("small") == "1.0" and left() == [installation.folder().name]
    assert subprocess.run(engine.command("-c", "import small")).returncode == 0
    assert index.requests[0] == ("/simple/small/", "Basic bWU6c2VjcmV0")
    assert str(installation.folder()) in said and f"http://{index.address}/simple" in said
    assert "secret" not in said and "MB" in shown[0][0]
    assert main(["engine", "remove"]) == 0 and left() == []


def test_it_follows_the_proxy_in_pips_file(index, without_trial, tmp_path, monkeypatch):
    # The proxy is the same server, which then sees whole addresses.
    settings = f"\ufeff[global]\r\nproxy = http://{index.address}\r\n"
    (tmp_path / "pip.conf").write_text(f"{settings}[install]\r\nindex_url = http://{index.address}/mine\r\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("UV_INDEX", f"http://{index.address}/mine")
    monkeypatch.delenv("PIP_INDEX_URL")
    installation.install()
    assert index.requests[0][0] == f"http://{index.address}/mine/small/"
    assert uv.pip_settings()["index-url"].endswith("/mine")


def test_uvs_own_settings_come_first_but_those_of_the_users_environment_do_not_count(monkeypatch):
    monkeypatch.setenv("UV_INDEX_URL", "uv's")
    monkeypatch.setenv("UV_OVERRIDE", "overrides.txt")
    monkeypatch.delenv("UV_DEFAULT_INDEX", raising=False)
    variables = uv.uv_variables({"index-url": "pip's"})
    assert variables["UV_INDEX_URL"] == "uv's" and not {"UV_DEFAULT_INDEX", "UV_OVERRIDE"} & set(variables)


def test_two_at_once_install_it_once(index, without_trial, capsys):
    index.is_open.clear()
    with ThreadPoolExecutor() as threads:
        first = threads.submit(installation.install)
        wait_until(lambda: index.requests)
        second = threads.submit(installation.install)
        wait_until(lambda: "Waiting for another process" in capsys.readouterr().err)
        index.is_open.set()
        assert first.result() == second.result()
    assert "Installing" not in capsys.readouterr().err and len(left()) == 1


def test_an_engine_that_lost_its_python_is_made_again(index, without_trial):
    python = installation.install().python
    python.unlink()
    python.symlink_to("removed")
    assert installation.installed() is None
    assert installation.install().python.exists() and len(left()) == 1


def test_an_engine_that_does_not_start_is_not_kept(index):
    with pytest.raises(InputError, match=r"does not start on this machine: ModuleNotFoundError"):
        installation.install()
    assert left() == []


def test_an_engine_is_not_in_use_until_it_has_been_tried(index, monkeypatch):
    def interrupt(engine):
        assert engine.python.exists() and installation.installed() is None
        raise KeyboardInterrupt

    monkeypatch.setattr(installation, "_try_to_start", interrupt)
    with pytest.raises(KeyboardInterrupt):
        installation.install()
    assert left() == []


def test_no_network(index, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_INDEX_URL", f"http://me:secret@127.0.0.1:{closed.getsockname()[1]}/simple")
        with pytest.raises(InputError, match=r"Check the network.*tfviz engine install") as raised:
            installation.install()
    assert left() == [] and "secret" not in str(raised.value)


def test_a_full_disk_is_seen_before_the_download(index, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**8))
    with pytest.raises(InputError, match=r"only 100 MB free.\n.*XDG_DATA_HOME"):
        installation.install()
    assert left() == [] and not index.requests


def test_a_disk_that_fills_up_meanwhile(index):
    done = subprocess.run([sys.executable, "-c", INSTALL, installation.PINS, "1000000"], capture_output=True)
    assert b"folders on a larger disk" in done.stderr and left() == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupt_leaves_neither_files_nor_uv(index, number):
    index.is_open.clear()
    with psutil.Popen(
        [sys.executable, "-c", INSTALL, installation.PINS, "-1"], stderr=subprocess.PIPE
    ) as user:
        wait_until(lambda: index.requests)
        children = user.children(recursive=True)
        assert left() != [] and children
        user.send_signal(number)
        said = user.stderr.read()
    wait_until(lambda: not left())
    wait_until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    assert number == signal.SIGKILL or b"`tfviz engine install` to start again" in said
