"""A closed pipe, a hub that cannot be reached and a mirror of it, in real processes."""

import hashlib
import http.server
import os
import shutil
import socket
import subprocess
import sys
import threading

import pytest

from tests import tiny

PERPLEXITY = [sys.executable, "-m", "promptjax", "perplexity", "--input=in.csv"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny.write_csv(tmp_path / "in.csv", text=tiny.texts(3))


def test_a_closed_pipe_ends_with_one_message():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*PERPLEXITY, f"--model={tiny.MODELS / 'gpt2'}"]
    run = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert run.returncode == 141
    assert run.stderr.endswith("tokens\npromptjax: the reader of the output closed it early.\n")


@pytest.mark.parametrize("cached", [True, False])
def test_without_the_hub_only_a_cached_model_works(tmp_path, cached):
    if cached:
        repository, commit = tmp_path / "hub/models--some--model", "a" * 40
        shutil.copytree(tiny.MODELS / "gpt2", repository / "snapshots" / commit)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text(commit)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}", "no_proxy": "*"}
        run = subprocess.run(
            [*PERPLEXITY, "--model=some/model"],
            env=os.environ | hub | {"HF_HUB_CACHE": str(tmp_path / "hub")},
            capture_output=True,
            text=True,
        )
    if cached:
        assert (run.returncode, len(run.stdout.splitlines())) == (0, 3), run.stderr
    else:
        [message] = run.stderr.splitlines()
        assert run.returncode == 2
        assert "some/model is not in the cache, and the hub did not supply it" in message


class Mirror(http.server.BaseHTTPRequestHandler):
    """Has the tiny GPT-2, and answers for any other file with a bare 404."""

    def do_HEAD(self):
        file = tiny.MODELS / "gpt2" / self.path.rpartition("/")[2]
        self.body = file.read_bytes() if file.is_file() else b""
        self.send_response(200 if self.body else 404)
        self.send_header("Content-Length", str(len(self.body)))
        if self.body:
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(self.body).hexdigest())
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body)


def test_a_mirror_need_not_say_why_it_lacks_a_file(tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "*"}
        run = subprocess.run(
            [*PERPLEXITY, "--model=some/model"],
            env=os.environ | hub | {"HF_HUB_CACHE": str(tmp_path / "hub")},
            capture_output=True,
            text=True,
        )
        server.shutdown()
    assert (run.returncode, len(run.stdout.splitlines())) == (0, 3), run.stderr
