"""Downloads that fail, from a hub and a proxy on loopback."""

import functools
import http.server
import os
import shutil
import threading

import huggingface_hub
import pytest

from promptjax.errors import UnreachableError
from promptjax.models.checkpoint import open_checkpoint
from tests import tiny

COMMIT = "a" * 40


class Handler(http.server.BaseHTTPRequestHandler):
    """It sends none of the bytes that it promises, and lets nobody through."""

    def do_GET(self):
        self.send_response(200)
        for header in [("X-Repo-Commit", COMMIT), ("ETag", "b"), ("Content-Length", "99")]:
            self.send_header(*header)
        self.end_headers()

    def do_HEAD(self):
        self.do_GET()

    def do_CONNECT(self):
        self.send_error(407)

    def log_message(self, *_):
        pass


@pytest.fixture(params=["http", "https"], ids=["broken off", "proxy"])
def cause(request, tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"127.0.0.1:{server.server_port}"
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv("all_proxy", f"http://{address}")
        endpoint = f"{request.param}://{address}"
        download = functools.partial(
            huggingface_hub.hf_hub_download, endpoint=endpoint, token=False
        )
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda _: None)
        huggingface_hub.close_session()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield {"http": "closed connection", "https": "407"}[request.param]
        server.shutdown()
        huggingface_hub.close_session()


def test_the_cause_is_named_and_the_cache_serves_what_it_has(cause, tmp_path):
    with pytest.raises(UnreachableError, match=cause):
        open_checkpoint("some/bert")

    cached = tmp_path / "models--some--bert"
    snapshot = shutil.copytree(
        tiny.MODELS / "bert", cached / "snapshots" / COMMIT, dirs_exist_ok=True
    )
    (cached / "refs").mkdir(exist_ok=True)
    (cached / "refs" / "main").write_text(COMMIT)
    checkpoint = open_checkpoint("some/bert")
    assert (checkpoint.revision, checkpoint.tokenizer_folder()) == (COMMIT, snapshot)
    assert checkpoint.tensors()

    (snapshot / "model.safetensors").unlink()
    with pytest.raises(UnreachableError, match=cause):
        open_checkpoint("some/bert").tensors()
