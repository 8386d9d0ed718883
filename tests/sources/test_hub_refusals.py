"""What the Hub is asked, and what it says when it refuses, from a server of the test's own."""

import http.server
import threading
from functools import partial

import huggingface_hub
import pytest

from tfviz.errors import InputError
from tfviz.sources.huggingface import pinned, recognise, repository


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


def test_a_revision_and_a_subfolder_reach_the_hub(monkeypatch, tmp_path):
    config, commit, asked = b'{"model_type": "bert"}', "a" * 40, []

    class Serving(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_response(200)
            for header in {"X-Repo-Commit": commit, "ETag": '"1"', "Content-Length": len(config)}.items():
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(config)

    with http.server.HTTPServer(("127.0.0.1", 0), Serving) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        options = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path}
        monkeypatch.setattr(
            huggingface_hub, "hf_hub_download", partial(huggingface_hub.hf_hub_download, **options)
        )
        model = pinned(recognise("org/model@v9/encoder"))
        assert repository.fetch_config(model).read_bytes() == config
        server.shutdown()
    assert (asked[0], model.revision) == ("/org/model/resolve/v9/encoder/config.json", commit)
