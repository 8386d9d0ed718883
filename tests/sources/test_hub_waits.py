"""A Hub that is busy, played by a server of the test's own."""

import http.server
import threading
import time
from email.utils import formatdate
from functools import partial
from types import SimpleNamespace

import huggingface_hub
import pytest
import urllib3

from tfviz import limits
from tfviz.errors import InputError
from tfviz.sources.huggingface import checkpoints, recognise, repository

CONTENT, MODEL = b'{"model_type": "bert"}', recognise("org/model")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Gives each of `refusals[method]` in turn, and then the file. Waits are noted and take no time."""
    hub = SimpleNamespace(refusals={"HEAD": [], "GET": []}, asked=[], waits=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            hub.asked.append(self.path)
            found = {"X-Repo-Commit": "a" * 40, "ETag": '"1"', "Content-Length": len(CONTENT)}
            status, headers = (hub.refusals[self.command] or [(200, found)]).pop(0)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            if (self.command, status) == ("GET", 200):
                self.wfile.write(CONTENT)

        do_GET = do_HEAD

    monkeypatch.setattr(urllib3.util.retry, "time", SimpleNamespace(time=time.time, sleep=hub.waits.append))
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path}
        monkeypatch.setattr(
            huggingface_hub, "hf_hub_download", partial(huggingface_hub.hf_hub_download, **options)
        )
        yield hub
        server.shutdown()


def test_each_way_to_ask_for_a_wait_is_heeded(hub):
    hub.refusals["HEAD"] += [
        (429, {"Retry-After": "7"}),
        (503, {"Retry-After": formatdate(time.time() + 60, usegmt=True)}),
        (429, {"Retry-After": "soon", "RateLimit": '"api";r=9;t=200, "resolvers";r=0;t=55'}),
    ]
    hub.refusals["GET"] += [(429, {"Retry-After": "0"})]
    assert repository.fetch_config(MODEL).read_bytes() == CONTENT
    assert hub.waits == [7, pytest.approx(60, abs=10), 55, 1]
    assert not huggingface_hub.get_session().get_adapter("http://").max_retries.status_forcelist


@pytest.mark.parametrize("status", [429, 503])
def test_a_long_wait_is_an_error_that_says_when_to_try_again(hub, status):
    hub.refusals["HEAD"] += [(status, {"Retry-After": "3600"})]
    with pytest.raises(InputError, match=rf"answered {status} .* Try again in 60 minutes, at \d\d:\d\d"):
        checkpoints._weight_files(MODEL)
    assert (len(hub.asked), hub.waits) == (1, [])


def test_short_waits_add_up_to_the_limit(hub):
    hub.refusals["HEAD"] += [(429, {"Retry-After": "100"})] * 9
    with pytest.raises(InputError, match="Try again in 100 s"):
        repository.fetch_config(MODEL)
    assert 0 < sum(hub.waits) <= limits.HUB_WAIT_SECONDS


def test_an_earlier_download_serves_in_place_of_a_long_wait(hub):
    path = repository.fetch_config(MODEL)
    hub.refusals["HEAD"] += [(429, {"Retry-After": "3600"})]
    assert repository.fetch_config(MODEL) == path
