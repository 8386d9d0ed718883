"""What the Hub says when it refuses, from a server of the test's own."""

import http.server
import threading
from functools import partial

import huggingface_hub
import pytest

from tfviz.errors import InputError
from tfviz.sources.huggingface import recognise, repository


@pytest.mark.parametrize(
    ("status", "headers", "words"),
    [
        (429, {}, "rate limit"),
        (403, {"X-Error-Message": "The token lacks the scope repo.content.read"}, "lacks the scope"),
        (404, {"X-Error-Code": "RevisionNotFound"}, "no branch, tag or commit 'v9'"),
        (404, {"X-Error-Code": "RepoNotFound"}, "Check the spelling"),
    ],
)
def test_a_refusal_keeps_its_reason(status, headers, words, monkeypatch, tmp_path):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path}
        monkeypatch.setattr(
            huggingface_hub, "hf_hub_download", partial(huggingface_hub.hf_hub_download, **options)
        )
        with pytest.raises(InputError, match=words):
            repository.fetch_config(recognise("org/model@v9"))
        server.shutdown()
